//! A plain function or method: its body becomes the operation of a run.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{FnArg, ReturnType, parse_quote};

use super::expressions::borrowed;
use super::handler::local;
use crate::item::{Item, Role, find_ident};
use crate::options::{Options, Setting, Value};

pub(super) fn expand(options: &Options, item: &Item, private: &TokenStream) -> TokenStream {
    let (run, context, connection) = (local("__run"), local("__context"), local("__connection"));
    let value = |name| options.expression(name).map(borrowed);
    let (with, key) = (value("with"), value("key"));
    let mut prepared = quote!(#private::run(#with, #key));
    if let Some(fingerprint) = value("fingerprint") {
        prepared = quote!(#private::compare(#prepared, #fingerprint));
    }
    let scope = value("scope").map(|scope| quote!(.scope(#scope)));
    let setters = options.0.iter().filter_map(Setting::setter);
    let failures = matches!(options.value("keep"), Some(Value::Word(word)) if word == "all")
        .then(|| quote!(.keep_failures()));

    let transaction = match item.connection() {
        Some(connection) => {
            quote_spanned!(connection.span()=> #private::transaction::<#connection>())
        }
        None => quote!(::core::option::Option::None),
    };
    let lend = item
        .connection()
        .map(|_| quote!(let mut #context = #context; let mut #connection = #context.connection();));
    let supplied = item.arguments.iter().map(|argument| {
        let typed = &argument.typed;
        match argument.role {
            Role::Given => TokenStream::new(),
            Role::Attempt => quote!(let #typed = #context.attempt();),
            Role::Connection(_) => quote!(let #typed = &mut *#connection;),
        }
    });

    let mut function = item.function.clone();
    let receiver = function.sig.receiver().cloned().map(FnArg::Receiver);
    function.sig.inputs = receiver
        .into_iter()
        .chain(
            item.given()
                .map(|argument| FnArg::Typed(argument.typed.clone())),
        )
        .collect();
    // Named where it can be, so that `?` and `return` in the body convert as they would without us.
    let (returned, span) = match &function.sig.output {
        ReturnType::Type(_, returned) if find_ident(returned, "impl").is_some() => {
            (quote!(_), returned.span())
        }
        ReturnType::Type(_, returned) => (quote!(#returned), returned.span()),
        ReturnType::Default => (quote!(()), function.sig.ident.span()),
    };
    let (statements, result) = (&function.block.stmts, local("__result"));
    let body = quote! {
        move |#context| async move {
            #[allow(unreachable_code, clippy::diverging_sub_expression, clippy::empty_loop)]
            if false {
                let #result: #returned = loop {};
                return #result;
            }
            #lend
            #(#supplied)*
            #(#statements)*
        }
    };
    let execute = quote_spanned!(span=> #private::execute::<#returned, _, _>(#run, #transaction, #body).await);
    function.block = parse_quote!({
        let #run = #prepared #scope #(#setters)* #failures;
        #execute
    });
    quote!(#function)
}
