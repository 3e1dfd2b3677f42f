//! The expressions of `with`, `scope`, `key` and `fingerprint`, which only borrow the arguments.

use proc_macro2::TokenStream;
use quote::quote_spanned;
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, Pat, PatIdent};

/// A reference to the value. The members of a tuple are borrowed too, so that none is moved.
pub(super) fn borrowed(expression: &Expr) -> TokenStream {
    match expression {
        Expr::Tuple(tuple) if !tuple.elems.is_empty() => {
            let members = tuple.elems.iter().map(borrowed);
            quote_spanned!(tuple.span()=> &(#(#members,)*))
        }
        Expr::Path(_)
        | Expr::Field(_)
        | Expr::MethodCall(_)
        | Expr::Call(_)
        | Expr::Index(_)
        | Expr::Macro(_) => {
            quote_spanned!(expression.span()=> &#expression)
        }
        other => quote_spanned!(other.span()=> &(#other)),
    }
}

/// The pattern as it matches a reference to its argument.
pub(super) fn by_reference(pattern: &Pat) -> Pat {
    struct ByReference;

    impl VisitMut for ByReference {
        fn visit_pat_ident_mut(&mut self, binding: &mut PatIdent) {
            (binding.by_ref, binding.mutability) = (None, None);
            visit_mut::visit_pat_ident_mut(self, binding);
        }

        fn visit_pat_mut(&mut self, pattern: &mut Pat) {
            while let Pat::Reference(reference) = pattern {
                *pattern = (*reference.pat).clone();
            }
            visit_mut::visit_pat_mut(self, pattern);
        }
    }

    let mut pattern = pattern.clone();
    ByReference.visit_pat_mut(&mut pattern);
    pattern
}
