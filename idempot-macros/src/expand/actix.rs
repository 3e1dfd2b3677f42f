//! actix-web: a handler with one extractor, which runs the user's own side by side, as actix does.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Attribute, LitStr, Meta, Result};

use super::handler::{Handler, local};
use crate::check;
use crate::item::is_named;

const METHOD_MACROS: [&str; 10] = [
    "connect", "delete", "get", "head", "options", "patch", "post", "put", "query", "trace",
];

pub(super) fn expand(handler: &Handler<'_>) -> Result<TokenStream> {
    let Handler {
        item,
        private,
        context,
        options,
        ..
    } = handler;
    let function = &item.function;
    let mut shown = Vec::new();
    for method in function.attrs.iter().flat_map(route_methods) {
        check::route_method(options, &method.value(), method.span())?;
        shown.push(method.value());
    }

    let (incoming, request) = (local("__incoming"), local("__request"));
    let (value, error) = (local("__value"), local("__error"));
    let (pattern, extraction) = item.given().rev().fold(
        (quote!(()), quote!(#private::ok(()))),
        |(pattern, rest), argument| {
            let (name, ty) = (&argument.local, &argument.typed.ty);
            (
                quote!((#name, #pattern)),
                quote!(#private::try_join(#incoming.argument::<#ty>(), #rest)),
            )
        },
    );

    let (visibility, name, generics) = (
        &function.vis,
        &function.sig.ident,
        handler.generics(&quote!(#private::Argument)),
    );
    let where_clause = &generics.where_clause;
    let (attributes, nested, sibling, route) = (
        handler.wrapper_attributes(),
        handler.nested(),
        handler.sibling(),
        handler.route_for(&shown),
    );
    let from_app = options.get("with").is_none();
    let evaluate = handler.evaluate(&quote!(#incoming.call()));
    let invoke = handler.invoke(
        |output| quote_spanned!(handler.return_span()=> #private::respond(#output, &#request)),
    );
    Ok(quote! {
        #(#attributes)*
        #[allow(private_bounds, clippy::multiple_bound_locations)]
        #visibility async fn #name #generics(#incoming: #private::Incoming) -> #private::HttpResponse #where_clause {
            #nested
            let mut #incoming = match #incoming.begin(#route, #from_app) {
                ::core::result::Result::Ok(#value) => #value,
                ::core::result::Result::Err(#error) => return #private::HttpResponse::from_error(#error),
            };
            let #pattern = match #extraction.await {
                ::core::result::Result::Ok(#value) => #value,
                ::core::result::Result::Err(#error) => return #incoming.reject(#error),
            };
            #evaluate
            let #request = #incoming.request();
            #incoming.run(#private::Box::new(move |#context| #private::Box::pin(async move #invoke))).await
        }

        #sibling
    })
}

/// The methods that a route macro names, each with the span to blame.
fn route_methods(attribute: &Attribute) -> Vec<LitStr> {
    let Meta::List(list) = &attribute.meta else {
        return Vec::new();
    };
    if let Some(method) = METHOD_MACROS.iter().find(|name| is_named(attribute, name)) {
        let at = list.path.segments.last().map(|last| last.ident.span());
        return Vec::from_iter(at.map(|at| LitStr::new(method, at)));
    }
    if !is_named(attribute, "route") {
        return Vec::new();
    }
    let tokens: Vec<_> = list.tokens.clone().into_iter().collect();
    let method = |setting: &[TokenTree]| match setting {
        [TokenTree::Ident(name), _, value] if name == "method" => {
            syn::parse2(value.to_token_stream()).ok()
        }
        _ => None,
    };
    tokens.windows(3).filter_map(method).collect()
}
