//! What `#[timed]` must know of a function: what its signature shows of its value, and who
//! owns its arguments.

use crate::hygiene::local;
use proc_macro2::Span;
use quote::ToTokens;
use syn::{
    FnArg, GenericArgument, ItemFn, Pat, PathArguments, PathSegment, ReturnType, Stmt, Type,
    TypeParamBound, parse_quote, punctuated::Punctuated, visit_mut::VisitMut,
};

/// The bounds that a future still meets inside a `SpanFuture`.
const KEPT_BOUNDS: [&str; 5] = ["Future", "IntoFuture", "Send", "Sync", "Unpin"];

/// What a function's signature shows of the value that it returns.
pub enum Shape {
    Async,
    /// The function returns `()` or `!`.
    Nothing,
    /// `impl Future`, with this output if that is spelled out.
    Opaque(Option<Type>),
    /// As `Opaque`, in a pinned box.
    BoxedOpaque(Option<Type>),
    /// Any other type with `impl Trait` in it, which only the body tells.
    Hidden,
    /// A type that the compiler can be asked about.
    Named,
}

impl Shape {
    pub fn of(function: &ItemFn) -> Self {
        let declared = returned(function, |_| ());
        let boxed =
            inside(last_segment(&declared), "Pin").and_then(|it| inside(last_segment(it), "Box"));
        let is_named = returned(function, infer_opaque).to_token_stream().to_string()
            == declared.to_token_stream().to_string();
        match (bare(&declared), boxed.map(bare)) {
            _ if function.sig.asyncness.is_some() => Self::Async,
            (Type::Never(_), _) => Self::Nothing,
            (Type::Tuple(tuple), _) if tuple.elems.is_empty() => Self::Nothing,
            (Type::ImplTrait(it), _) => {
                future_output(&it.bounds).map_or(Self::Hidden, Self::Opaque)
            }
            (_, Some(Type::ImplTrait(it))) => {
                future_output(&it.bounds).map_or(Self::Hidden, Self::BoxedOpaque)
            }
            _ if is_named => Self::Named,
            _ => Self::Hidden,
        }
    }
}

/// The type that the function returns, after `adjust`.
pub fn returned(function: &ItemFn, adjust: impl FnOnce(&mut Type)) -> Type {
    let mut returned = match &function.sig.output {
        ReturnType::Default => parse_quote!(()),
        ReturnType::Type(_, returned) => (**returned).clone(),
    };
    adjust(&mut returned);
    returned
}

/// Makes `kind` a type that a variable can have, by leaving each `impl Trait` and `!` to be inferred.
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

/// The type without the brackets that a macro or its author has put around it.
pub fn bare(kind: &Type) -> &Type {
    match kind {
        Type::Group(group) => bare(&group.elem),
        Type::Paren(paren) => bare(&paren.elem),
        _ => kind,
    }
}

/// Whether the type can be a name for a boxed future.
pub fn may_be_box(kind: &Type) -> bool {
    let is_alias = |name: String| {
        name.starts_with(char::is_uppercase) && !["Result", "Option"].contains(&&*name)
    };
    matches!(bare(kind), Type::Macro(_))
        || last_segment(kind).is_some_and(|it| is_alias(it.ident.to_string()))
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
    if !traits.clone().all(|it| KEPT_BOUNDS.iter().any(|kept| it.ident == kept)) {
        return None;
    }
    let future = traits.clone().find(|it| it.ident == "Future")?;
    let output = arguments(future).find_map(|argument| match argument {
        GenericArgument::AssocType(it) if it.ident == "Output" => Some(it.ty.clone()),
        _ => None,
    });
    // The `Future` of `futures` 0.1 has an `Item`.
    (output.is_some() || arguments(future).next().is_none()).then_some(output)
}

/// Has a future or a closure own all arguments and drop them last to first, as a function does. Returns
/// the statements that its body starts with. Without `may_rename`, the function keeps the arguments
/// that it takes apart.
pub fn move_inputs(function: &mut ItemFn, may_rename: bool) -> Vec<Stmt> {
    let mut moves = Vec::new();
    for (index, input) in function.sig.inputs.iter_mut().enumerate() {
        let pattern = match input {
            FnArg::Receiver(syn::Receiver { self_token, .. }) => {
                moves.push(parse_quote!(let _ = &#self_token;));
                continue;
            }
            FnArg::Typed(typed) if !typed.attrs.is_empty() => continue,
            FnArg::Typed(typed) => &mut *typed.pat,
        };
        match pattern.clone() {
            Pat::Ident(plain) if plain.by_ref.is_none() && plain.subpat.is_none() => {
                let name = &plain.ident;
                moves.push(parse_quote!(#[allow(clippy::redundant_locals)] let #plain = #name;));
                *pattern = parse_quote!(#name);
            }
            other if may_rename => {
                let name = local(format_args!("argument_{index}"), Span::call_site());
                moves.push(parse_quote!(#[allow(unused_mut)] let mut #name = #name;));
                moves.push(parse_quote!(let #other = #name;));
                *pattern = parse_quote!(#name);
            }
            _ => {}
        }
    }
    moves
}
