//! poem: an `Endpoint` in place of `#[handler]`'s, whose future owns the request.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Attribute, Error, Ident, ItemFn, Result, parse_quote};

use super::handler::{Handler, local};
use crate::item::is_named;

pub(super) fn expand(handler: &Handler<'_>) -> Result<TokenStream> {
    let Handler {
        item,
        private,
        context,
        options,
        ..
    } = handler;
    // Where `#[handler]` has gone first, it hands us the function without itself.
    let Some(consumed) = item.attribute("handler").map(Attribute::path) else {
        let message = "`#[idempotent]` goes above `#[handler]`; put `#[handler]` below this line";
        return Err(Error::new(Span::call_site(), message));
    };

    let (request, incoming) = (local("__request"), local("__incoming"));
    let mut steps: Vec<_> = item
        .given()
        .map(|argument| {
            let (name, ty) = (&argument.local, &argument.typed.ty);
            let extract = quote_spanned!(ty.span()=> <#ty as #private::Argument>::extract);
            quote!(let #name = #extract(#incoming.request, &mut #incoming.body).await?;)
        })
        .collect();
    // poem has no body limit of its own, so the handle's is put on as soon as it can be known.
    let call = quote!(&mut #incoming.call);
    let early = needed_by_with(handler).filter(|needed| *needed < steps.len());
    if let Some(needed) = early {
        let with = handler.evaluate_some(&call, |name| name == "with", needed);
        steps.insert(needed, quote!(#with #incoming.limit_body();));
    }
    let evaluate =
        handler.evaluate_some(&call, |name| early.is_none() || name != "with", usize::MAX);
    let invoke =
        handler.invoke(|output| quote_spanned!(handler.return_span()=> #private::respond(#output)));
    let (route, from_data) = (handler.route(), options.get("with").is_none());

    let name = &item.function.sig.ident;
    let mut generics = item.function.sig.generics.clone();
    // The handler may go on in a task of its own.
    for parameter in generics.type_params_mut() {
        parameter.bounds.push(parse_quote!('static));
    }
    let (parameters, arguments, where_clause) = generics.split_for_impl();
    let nested = nested(handler);
    let (definition, sibling) = (definition(handler), sibling(handler, &nested));
    Ok(quote! {
        #definition

        impl #parameters #private::Endpoint for #name #arguments #where_clause {
            type Output = #private::Response;

            fn call(
                &self,
                #request: #private::Request,
            ) -> impl ::core::future::Future<Output = #private::Result<#private::Response>> + ::core::marker::Send {
                // The user's import of the attribute is not an unused one.
                #[allow(unused_imports)]
                use #consumed as _;
                #nested
                #private::serve(#request, #route, #from_data, |#incoming| #private::Box::pin(async move {
                    #(#steps)*
                    #evaluate
                    ::core::result::Result::Ok(#private::Handler(#private::Box::new(
                        move |#context| #private::Box::pin(async move #invoke),
                    )))
                }))
            }
        }

        #sibling
    })
}

/// How many of the arguments come before `with` has all that it may use.
fn needed_by_with(handler: &Handler<'_>) -> Option<usize> {
    // As text, since a format string can use a variable too.
    let with = handler
        .options
        .expression("with")?
        .to_token_stream()
        .to_string();
    let is_used = |name: &Ident| with.contains(&name.unraw().to_string());
    let arguments = (1..).zip(handler.item.given());
    let used = arguments.filter(|(_, argument)| argument.bindings().iter().any(is_used));
    Some(used.last().map_or(0, |(count, _)| count))
}

/// The type that routes name, made as `#[handler]`'s is: `name`, or `name::<T>::default()`.
fn definition(handler: &Handler<'_>) -> TokenStream {
    let function = &handler.item.function;
    let (visibility, name, generics) = (&function.vis, &function.sig.ident, &function.sig.generics);
    let docs = handler
        .wrapper_attributes()
        .filter(|attribute| is_named(attribute, "doc"));
    let head = quote!(#(#docs)* #[allow(non_camel_case_types)] #visibility struct #name);
    if generics.params.is_empty() {
        return quote!(#head;);
    }
    let (parameters, arguments, where_clause) = generics.split_for_impl();
    let types = generics.type_params().map(|parameter| &parameter.ident);
    quote! {
        #head #parameters #where_clause {
            types: ::core::marker::PhantomData<fn(#(&#types),*)>,
        }

        impl #parameters ::core::default::Default for #name #arguments #where_clause {
            fn default() -> Self {
                Self { types: ::core::marker::PhantomData }
            }
        }
    }
}

/// The user's function, which keeps its other attributes as it does under `#[handler]`.
fn nested(handler: &Handler<'_>) -> Option<ItemFn> {
    let mut function = handler.nested()?;
    let others = handler
        .wrapper_attributes()
        .filter(|attribute| !is_named(attribute, "handler") && !is_named(attribute, "doc"));
    function.attrs.splice(..0, others.cloned());
    Some(function)
}

/// `<name>_unprotected`. It calls a nested copy, since beside the endpoint's unit struct no variable
/// could have the handler's name, as in `fn login(Json(login): …)`.
fn sibling(handler: &Handler<'_>, nested: &Option<ItemFn>) -> TokenStream {
    let function = &handler.item.function;
    let (visibility, name, output) = (&function.vis, &function.sig.ident, &function.sig.output);
    let (sibling, generics) = (handler.sibling_name(), &function.sig.generics);
    let where_clause = &generics.where_clause;
    let turbofish = handler.turbofish();
    let arguments = handler.item.arguments.iter();
    let (names, types): (Vec<_>, Vec<_>) = arguments
        .map(|argument| (&argument.local, &argument.typed.ty))
        .unzip();
    quote! {
        #[cfg(test)]
        #[allow(warnings)]
        #[doc(hidden)]
        #visibility async fn #sibling #generics(#(#names: #types),*) #output #where_clause {
            #nested
            #name #turbofish(#(#names),*).await
        }
    }
}
