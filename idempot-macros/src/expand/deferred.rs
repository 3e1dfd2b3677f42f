//! Where something else must act on the function first, the attribute comes again after it.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Attribute, FnArg, ItemFn};

/// `ours` is the attribute, as it is to come again.
pub(super) fn expand(ours: &TokenStream, function: &ItemFn) -> Option<TokenStream> {
    after_cfg(ours, function).or_else(|| after_utoipa(ours, function))
}

/// Only the compiler can tell whether an argument under `#[cfg]` exists, so it is given a function
/// for each answer.
fn after_cfg(ours: &TokenStream, function: &ItemFn) -> Option<TokenStream> {
    let mut with = function.clone();
    let (index, cfg) = with
        .sig
        .inputs
        .iter_mut()
        .enumerate()
        .find_map(|(index, input)| Some((index, take_cfg(input)?)))?;
    let condition = &cfg.meta.require_list().ok()?.tokens;

    let mut without = function.clone();
    let inputs = std::mem::take(&mut without.sig.inputs).into_iter();
    without.sig.inputs = inputs
        .enumerate()
        .filter_map(|(at, input)| (at != index).then_some(input))
        .collect();
    Some(quote!(#cfg #ours #with #[cfg(not(#condition))] #ours #without))
}

fn take_cfg(input: &mut FnArg) -> Option<Attribute> {
    let FnArg::Typed(typed) = input else {
        return None;
    };
    let is_cfg = |attribute: &Attribute| attribute.path().is_ident("cfg");
    let position = typed.attrs.iter().position(is_cfg)?;
    Some(typed.attrs.remove(position))
}

/// `#[utoipa::path]` reads the arguments, which our wrapper no longer has.
fn after_utoipa(ours: &TokenStream, function: &ItemFn) -> Option<TokenStream> {
    let is_utoipa = |attribute: &Attribute| {
        let names = attribute.path().segments.iter().map(|each| &each.ident);
        names.eq(["utoipa", "path"].iter())
    };
    let position = function.attrs.iter().position(is_utoipa)?;
    let mut function = function.clone();
    let utoipa = function.attrs.remove(position);
    Some(quote!(#utoipa #ours #function))
}
