//! axum: a handler with one extractor, which runs the user's own in their order.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;

use super::handler::{Handler, local};

pub(super) fn expand(handler: &Handler<'_>) -> TokenStream {
    let Handler {
        item,
        private,
        context,
        options,
        ..
    } = handler;
    let (incoming, value, response) = (local("__incoming"), local("__value"), local("__response"));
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
    let leading = leading.iter().map(|argument| {
        let ty = &argument.typed.ty;
        (*argument, quote!(argument::<#ty>()))
    });
    let last = last.map(|argument| {
        let ty = &argument.typed.ty;
        let parser = quote!({
            #[allow(unused_imports)]
            use #private::NotJson as _;
            #private::Last::<#ty>::parser()
        });
        (argument, quote!(last_argument::<#ty>(#parser)))
    });
    let extractions = leading.chain(last).map(|(argument, extract)| {
        let name = &argument.local;
        quote! {
            let #name = match #incoming.#extract.await {
                ::core::result::Result::Ok(#value) => #value,
                ::core::result::Result::Err(#response) => return #response,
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
    let invoke =
        handler.invoke(|output| quote_spanned!(handler.return_span()=> #private::respond(#output)));
    quote! {
        #(#attributes)*
        #[allow(private_bounds, clippy::multiple_bound_locations)]
        #visibility async fn #name #generics(
            #incoming: #private::Incoming<impl #(#bounds)* #last_bound>,
        ) -> #private::Response #where_clause {
            #nested
            let mut #incoming = #incoming.begin(#route, #from_extension);
            #(#extractions)*
            #evaluate
            #incoming.run(#private::Box::new(move |#context| #private::Box::pin(async move #invoke))).await
        }

        #sibling
    }
}
