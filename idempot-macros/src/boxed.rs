//! `#[async_trait]` goes before us, and leaves a plain `fn` that returns a boxed `async` block.

use syn::{
    Block, Expr, FnArg, GenericArgument, GenericParam, Ident, ItemFn, Pat, PathArguments,
    ReturnType, Stmt, Type, TypeParamBound, WherePredicate, parse_quote,
};

use crate::options::{Options, Value};

/// What it takes to box the method again.
pub(crate) struct Boxing {
    output: ReturnType,
    pin: Box<Expr>,
}

impl Boxing {
    /// Makes such a method an `async fn` again, and leaves any other function as it is.
    pub(crate) fn undo(function: &mut ItemFn, options: &Options) -> Option<Self> {
        let mut lifetimes = function.sig.generics.lifetimes();
        lifetimes.find(|each| each.lifetime.ident == "async_trait")?;
        let ([Stmt::Expr(Expr::Call(call), None)], ReturnType::Type(_, boxed)) =
            (&function.block.stmts[..], &function.sig.output)
        else {
            return None;
        };
        let Some(Expr::Async(future)) = call.args.first() else {
            return None;
        };
        let (returned, pin) = (future_output(boxed)?.clone(), call.func.clone());

        *function.block = future.block.clone();
        allow_unused(&mut function.block, options);
        if let Some(Value::Argument(name)) = options.value("transaction") {
            forget_lifetime(function, name);
        }
        function.sig.asyncness = Some(Default::default());
        let output = std::mem::replace(&mut function.sig.output, parse_quote!(-> #returned));
        Some(Self { output, pin })
    }

    pub(crate) fn redo(self, function: &mut ItemFn) {
        let (pin, block) = (self.pin, &function.block);
        function.block = parse_quote!({ #pin(async move #block) });
        (function.sig.asyncness, function.sig.output) = (None, self.output);
    }
}

/// `T` in `Pin<Box<dyn Future<Output = T> + …>>`.
fn future_output(ty: &Type) -> Option<&Type> {
    let path = match ty {
        Type::Path(ty) => &ty.path,
        Type::TraitObject(object) => match object.bounds.first()? {
            TypeParamBound::Trait(future) => &future.path,
            _ => return None,
        },
        _ => return None,
    };
    let PathArguments::AngleBracketed(arguments) = &path.segments.last()?.arguments else {
        return None;
    };
    match arguments.args.first()? {
        GenericArgument::Type(inner) => future_output(inner),
        GenericArgument::AssocType(output) => Some(&output.ty),
        _ => None,
    }
}

/// The block binds each argument again. One that only an option uses is not unused.
fn allow_unused(block: &mut Block, options: &Options) {
    for statement in &mut block.stmts {
        if let Stmt::Local(local) = statement
            && let Pat::Ident(binding) = &local.pat
            && options.uses(&binding.ident)
        {
            local.attrs.push(parse_quote!(#[allow(unused_variables)]));
        }
    }
}

/// Removes the lifetime that `#[async_trait]` has named for an argument which the trait lacks.
fn forget_lifetime(function: &mut ItemFn, argument: &Ident) {
    let named = function
        .sig
        .inputs
        .iter_mut()
        .find_map(|input| match input {
            FnArg::Typed(typed) => match (&*typed.pat, &mut *typed.ty) {
                (Pat::Ident(name), Type::Reference(reference)) if name.ident == *argument => {
                    reference.lifetime.take()
                }
                _ => None,
            },
            FnArg::Receiver(_) => None,
        });
    let (Some(named), generics) = (named, &mut function.sig.generics) else {
        return;
    };
    generics.params = std::mem::take(&mut generics.params)
        .into_iter()
        .filter(|each| !matches!(each, GenericParam::Lifetime(each) if each.lifetime == named))
        .collect();
    let clause = generics.make_where_clause();
    clause.predicates = std::mem::take(&mut clause.predicates)
        .into_iter()
        .filter(|each| !matches!(each, WherePredicate::Lifetime(each) if each.lifetime == named))
        .collect();
}
