//! What `#[timed]` must know of a function: whether it makes a future, what that yields, and who
//! owns its arguments.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use std::collections::HashSet;
use syn::{
    Expr, FnArg, GenericArgument, ItemFn, Pat, PathArguments, PathSegment, ReturnType, Stmt, Type,
    TypeParamBound, parse_quote, punctuated::Punctuated, visit_mut::VisitMut,
};

/// The bounds that a future still meets inside a `SpanFuture`.
const KEPT_BOUNDS: [&str; 5] = ["Future", "IntoFuture", "Send", "Sync", "Unpin"];

pub enum Shape {
    Plain,
    Async,
    /// It returns `impl Future`, with this output if that is spelled out.
    Opaque(Option<Type>),
    /// Likewise for a future in a pinned box, as the methods of `#[async_trait]` do.
    Boxed(Option<Type>),
}

impl Shape {
    pub fn of(function: &ItemFn) -> Self {
        if function.sig.asyncness.is_some() {
            return Self::Async;
        }
        let returned = returned(function, |_| ());
        if let Type::ImplTrait(opaque) = bare(&returned) {
            return future_output(&opaque.bounds).map_or(Self::Plain, Self::Opaque);
        }
        let named = last_segment(&returned);
        if let Some(alias) = named.filter(|it| it.ident.to_string().ends_with("BoxFuture")) {
            // Only those of `futures` are known to end with their output, and have a lifetime first.
            let has_lifetime =
                matches!(arguments(alias).next(), Some(GenericArgument::Lifetime(_)));
            if has_lifetime || ends_with_boxed_block(function) {
                return Self::Boxed(None);
            }
        }
        let boxed = inside(named, "Pin").and_then(|it| inside(last_segment(it), "Box")).map(bare);
        let output = match boxed {
            Some(Type::TraitObject(object)) => future_output(&object.bounds),
            Some(Type::ImplTrait(opaque)) => future_output(&opaque.bounds),
            _ => None,
        };
        output.or(ends_with_boxed_block(function).then_some(None)).map_or(Self::Plain, Self::Boxed)
    }
}

/// The type that it returns, after `adjust`.
pub fn returned(function: &ItemFn, adjust: impl FnOnce(&mut Type)) -> Type {
    let mut returned = match &function.sig.output {
        ReturnType::Default => parse_quote!(()),
        ReturnType::Type(_, returned) => (**returned).clone(),
    };
    adjust(&mut returned);
    returned
}

/// Makes it a type that a variable can have, by leaving each `impl Trait` and `!` to be inferred.
pub fn infer_opaque(kind: &mut Type) {
    struct Inferring;
    impl VisitMut for Inferring {
        fn visit_type_mut(&mut self, kind: &mut Type) {
            match kind {
                Type::ImplTrait(_) => *kind = parse_quote!(_),
                _ => syn::visit_mut::visit_type_mut(self, kind),
            }
        }
    }
    match bare(kind) {
        Type::Never(_) => *kind = parse_quote!(_),
        _ => Inferring.visit_type_mut(kind),
    }
}

/// Without the brackets that a macro or its author has put around it.
pub fn bare(kind: &Type) -> &Type {
    match kind {
        Type::Group(group) => bare(&group.elem),
        Type::Paren(paren) => bare(&paren.elem),
        _ => kind,
    }
}

fn last_segment(kind: &Type) -> Option<&PathSegment> {
    if let Type::Path(path) = bare(kind) { path.path.segments.last() } else { None }
}

fn arguments(segment: &PathSegment) -> impl Iterator<Item = &GenericArgument> {
    let bracketed = match &segment.arguments {
        PathArguments::AngleBracketed(bracketed) => Some(&bracketed.args),
        _ => None,
    };
    bracketed.into_iter().flatten()
}

/// The `T` of `name<T>`.
fn inside<'a>(segment: Option<&'a PathSegment>, name: &str) -> Option<&'a Type> {
    match arguments(segment.filter(|it| it.ident == name)?).next()? {
        GenericArgument::Type(kind) => Some(kind),
        _ => None,
    }
}

/// `None` unless the bounds are those of a future that can be wrapped.
fn future_output<P>(bounds: &Punctuated<TypeParamBound, P>) -> Option<Option<Type>> {
    let traits = bounds.iter().filter_map(|bound| match bound {
        TypeParamBound::Trait(bound) => bound.path.segments.last(),
        _ => None,
    });
    traits.clone().all(|it| KEPT_BOUNDS.iter().any(|kept| it.ident == kept)).then_some(())?;
    let future = traits.clone().find(|it| it.ident == "Future")?;
    let output = arguments(future).find_map(|argument| match argument {
        GenericArgument::AssocType(it) if it.ident == "Output" => Some(it.ty.clone()),
        _ => None,
    });
    // That of `futures` 0.1 has an `Item`.
    (output.is_some() || arguments(future).next().is_none()).then_some(output)
}

/// Whether its value is `Box::pin(async …)` or `async { … }.boxed()`, whatever its type is called.
fn ends_with_boxed_block(function: &ItemFn) -> bool {
    let is_block = |expr: Option<&Expr>| matches!(expr, Some(Expr::Async(_)));
    match function.block.stmts.last() {
        Some(Stmt::Expr(Expr::Call(call), None)) => {
            let Expr::Path(called) = &*call.func else { return false };
            let names = called.path.segments.iter().rev().map(|it| it.ident.to_string());
            names.take(2).eq(["pin", "Box"]) && is_block(call.args.first())
        }
        Some(Stmt::Expr(Expr::MethodCall(call), None)) => {
            (call.method == "boxed" || call.method == "boxed_local")
                && is_block(Some(&call.receiver))
        }
        _ => false,
    }
}

/// Has the future own all arguments and drop them last to first, as an `async fn` does. Returns the
/// statements for before the `span`, and for before the body. Unless it `may_rename` them, the
/// function keeps those that it takes apart.
pub fn move_inputs(
    function: &mut ItemFn,
    may_rename: bool,
    span: &TokenStream,
) -> (Vec<Stmt>, Vec<Stmt>) {
    let (mut outer, mut inner) = (Vec::new(), Vec::new());
    for (index, input) in function.sig.inputs.iter_mut().enumerate() {
        let pattern = match input {
            FnArg::Receiver(syn::Receiver { self_token, .. }) => {
                inner.push(parse_quote!(let _ = &#self_token;));
                continue;
            }
            FnArg::Typed(typed) if !typed.attrs.is_empty() => continue,
            FnArg::Typed(typed) => &mut *typed.pat,
        };
        match pattern.clone() {
            Pat::Ident(plain) if plain.by_ref.is_none() && plain.subpat.is_none() => {
                let name = &plain.ident;
                let used = words(span)
                    .contains(&name.to_string())
                    .then(|| quote!(#[allow(unused_variables)]));
                inner.push(
                    parse_quote!(#used #[allow(clippy::redundant_locals)] let #plain = #name;),
                );
                *pattern = parse_quote!(#name);
            }
            other if may_rename => {
                let name = format_ident!("argument_{index}", span = Span::mixed_site());
                let is_in_span = !words(&other).is_disjoint(&words(span));
                let before = if is_in_span { &mut outer } else { &mut inner };
                before.push(parse_quote!(#[allow(unused_mut)] let mut #name = #name;));
                before.push(parse_quote!(let #other = #name;));
                *pattern = parse_quote!(#name);
            }
            _ => {}
        }
    }
    (outer, inner)
}

/// Those of some code that may name a variable, also inside its strings.
fn words(code: &impl ToTokens) -> HashSet<String> {
    let text = code.to_token_stream().to_string();
    let words = text.split(|it: char| !it.is_alphanumeric() && it != '_');
    words.filter(|it| !["", "_", "mut", "ref"].contains(it)).map(String::from).collect()
}
