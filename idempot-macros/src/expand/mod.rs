//! Emits the glue for each target.

mod actix;
mod axum;
mod expressions;
mod function;
mod handler;
mod poem;
mod rocket;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Error, ItemFn, Result};

use self::handler::Handler;
use crate::check;
use crate::item::{Item, is_named, without_supplied};
use crate::options::Options;

#[derive(Clone, Copy)]
pub(crate) enum Target {
    Function,
    Axum,
    Actix,
    Poem,
    Rocket,
}

impl Target {
    /// The path by which users reach this attribute.
    fn home(self) -> TokenStream {
        match self {
            Self::Function => quote!(::idempot),
            Self::Axum => quote!(::idempot_axum),
            Self::Actix => quote!(::idempot_actix),
            Self::Poem => quote!(::idempot_poem),
            Self::Rocket => quote!(::idempot_rocket),
        }
    }
}

pub(crate) fn attribute(target: Target, options: TokenStream, tokens: TokenStream) -> TokenStream {
    let Ok(function) = syn::parse2::<ItemFn>(tokens.clone()) else {
        // What a framework's own attribute leaves, where it has gone first, is no function.
        let message = match target {
            Target::Poem => "`#[idempotent]` goes on an `async fn`, above `#[handler]`",
            Target::Rocket => "`#[idempotent]` goes on an `async fn`, above its route attribute",
            _ => "`#[idempotent]` goes on an `async fn` with a body",
        };
        let error = Error::new(proc_macro2::Span::call_site(), message);
        return [error.into_compile_error(), tokens].into_iter().collect();
    };
    if let Some(reordered) = below_utoipa(target, &options, &function) {
        return reordered;
    }
    // The user's item stays, so that no error follows from the first.
    expand(target, options, function.clone()).unwrap_or_else(|error| {
        let mut function = without_supplied(function);
        function
            .attrs
            .retain(|attribute| !is_named(attribute, "idempotent"));
        [error.into_compile_error(), function.into_token_stream()]
            .into_iter()
            .collect()
    })
}

fn expand(target: Target, options: TokenStream, function: ItemFn) -> Result<TokenStream> {
    let options = Options::parse(options)?;
    let item = Item::new(function, &options)?;
    let home = target.home();
    let private = quote!(#home::__private);
    let handler =
        || check::handler(&options, &item).map(|()| Handler::new(&options, &item, private.clone()));
    match target {
        Target::Function => {
            check::function(&options, &item)?;
            Ok(function::expand(&options, &item, &private))
        }
        Target::Axum => Ok(axum::expand(&handler()?)),
        Target::Actix => actix::expand(&handler()?),
        Target::Poem => poem::expand(&handler()?),
        Target::Rocket => rocket::expand(&handler()?),
    }
}

/// `#[utoipa::path]` reads the arguments, so it goes first and we come again after it.
fn below_utoipa(target: Target, options: &TokenStream, function: &ItemFn) -> Option<TokenStream> {
    let is_utoipa = |attribute: &syn::Attribute| {
        let path = attribute.path();
        path.segments.len() == 2
            && path.segments[0].ident == "utoipa"
            && path.segments[1].ident == "path"
    };
    let position = function.attrs.iter().position(is_utoipa)?;
    let (mut function, home) = (function.clone(), target.home());
    let utoipa = function.attrs.remove(position);
    Some(quote!(#utoipa #[#home::idempotent(#options)] #function))
}
