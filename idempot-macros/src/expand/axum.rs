//! axum: a handler with one extractor, which runs the user's own in their order.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Error, Result, ReturnType};

use super::handler::{Handler, local};
use crate::source;
use crate::tokens::can_be_named;

pub(super) fn expand(handler: &Handler<'_>) -> Result<TokenStream> {
    // It calls the handler with the arguments that it was written with, and only in a debug build.
    if cfg!(debug_assertions) && source::is_below("debug_handler") {
        let message = "`#[idempotent]` goes above `#[debug_handler]`; swap the two";
        return Err(Error::new(Span::call_site(), message));
    }
    let Handler {
        item,
        private,
        context,
        options,
        ..
    } = handler;
    let (incoming, via, value) = (local("__incoming"), local("__via"), local("__value"));
    let mut leading: Vec<_> = item.given().collect();
    let last = leading.pop();

    // The state's type is not known here, so each argument is a bound that the router has to meet.
    // The path is spelled out so that all of it has the argument's span.
    let bounds = leading.iter().map(|argument| {
        let ty = &argument.typed.ty;
        quote_spanned!(ty.span()=> ::idempot_axum::__private::Argument<#ty> +)
    });
    let last_bound = last.map_or_else(
        || quote!(#private::LastArgument<()>),
        |argument| {
            let ty = &argument.typed.ty;
            quote_spanned!(ty.span()=> ::idempot_axum::__private::LastArgument<#ty>)
        },
    );
    // Each future is awaited where it is made: an `async` helper would be compiled for each type.
    let leading = leading.iter().map(|argument| {
        let ty = &argument.typed.ty;
        let extraction = quote!(#private::argument::<#ty, _>(&#via, #incoming.parts()));
        (
            *argument,
            extraction,
            quote!(#private::IntoResponse::into_response),
        )
    });
    let last = last.map(|argument| {
        let ty = &argument.typed.ty;
        let request = quote!(#incoming.take_request());
        let extraction = quote!(#private::last_argument::<#ty, _>(&#via, #request));
        (argument, extraction, quote!(#incoming.reject))
    });
    let extractions = leading.chain(last).map(|(argument, extraction, reject)| {
        let name = &argument.local;
        quote! {
            let #name = match #extraction.await {
                ::core::result::Result::Ok(#value) => #value,
                ::core::result::Result::Err(#value) => return #private::outgoing(#reject(#value)),
            };
        }
    });

    let function = &item.function;
    let (visibility, name, generics) = (
        &function.vis,
        &function.sig.ident,
        handler.generics(&quote!(::core::marker::Send)),
    );
    let where_clause = &generics.where_clause;
    let (attributes, nested, sibling, route) = (
        handler.wrapper_attributes(),
        handler.nested(),
        handler.sibling(),
        handler.route(),
    );
    let from_extension = options.get("with").is_none();
    let evaluate = handler.evaluate(&quote!(#incoming.call()));
    // A type that cannot be returned is reported where it is written.
    let returned = Span::mixed_site().located_at(handler.return_span());
    let respond = quote_spanned!(returned=> ::idempot_axum::__private::respond);
    let run = if item.takes_attempt() || item.connection().is_some() {
        let invoke =
            handler.invoke(|output| quote_spanned!(handler.return_span()=> #respond(#output)));
        let start = quote!(move |#context| #private::Box::pin(async move #invoke));
        quote!(#private::Handler::WithContext(#private::Box::new(#start)))
    } else {
        let future = handler.call();
        quote!(#private::Handler::ready(#future, #respond))
    };
    // The wrapper's signature names the handler's types, for crates that make an API's document.
    let inputs = item.given().rfold(quote!(()), |rest, argument| {
        let ty = &argument.typed.ty;
        quote!((#ty, #rest))
    });
    let output = match &function.sig.output {
        ReturnType::Default => quote!(()),
        ReturnType::Type(_, ty) if can_be_named(ty.to_token_stream()) => quote!(#ty),
        ReturnType::Type(..) => quote!(#private::Response),
    };
    Ok(quote! {
        #(#attributes)*
        #[allow(private_interfaces, clippy::type_complexity)]
        #[allow(private_bounds, clippy::multiple_bound_locations)]
        #visibility async fn #name #generics(
            #incoming: #private::Incoming<impl #(#bounds)* #last_bound, #inputs>,
        ) -> #private::Outgoing<#output> #where_clause {
            #nested
            let (#via, mut #incoming) = #incoming.begin(#route, #from_extension);
            #(#extractions)*
            #evaluate
            #private::outgoing(#incoming.run(#run).await)
        }

        #sibling
    })
}
