//! The text of a format string that is written as a literal, a `concat!` or a `stringify!`.

use syn::{Expr, ExprUnary, Lit, Macro, Token, UnOp, punctuated::Punctuated};

/// `None` if only the compiler can tell, as with `env!` or a macro of the program's own.
pub fn text_of(expression: &Expr) -> Option<String> {
    match expression {
        Expr::Group(group) => text_of(&group.expr),
        Expr::Lit(literal) => match &literal.lit {
            Lit::Str(text) => Some(text.value()),
            Lit::Char(letter) => Some(letter.value().into()),
            Lit::Bool(truth) => Some(truth.value.to_string()),
            Lit::Int(number) => Some(number.base10_digits().into()),
            _ => None,
        },
        Expr::Unary(ExprUnary { op: UnOp::Neg(_), expr, .. }) => {
            Some(format!("-{}", text_of(expr)?))
        }
        Expr::Macro(call) if is_standard(&call.mac, "stringify") => {
            Some(call.mac.tokens.to_string())
        }
        Expr::Macro(call) if is_standard(&call.mac, "concat") => {
            let parts = call.mac.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated);
            parts.ok()?.iter().map(text_of).collect()
        }
        _ => None,
    }
}

/// Whether it calls the standard library's macro of this name.
pub fn is_standard(call: &Macro, name: &str) -> bool {
    match &Vec::from_iter(call.path.segments.iter().map(|segment| &segment.ident))[..] {
        [last] => *last == name,
        [first, last] => (*first == "std" || *first == "core") && *last == name,
        _ => false,
    }
}

/// Whether a string is sure to be usable in a `static`, going by how it is written.
pub fn is_constant(expression: &Expr) -> bool {
    match expression {
        Expr::Group(group) => is_constant(&group.expr),
        Expr::Paren(inner) => is_constant(&inner.expr),
        Expr::Lit(_) => true,
        Expr::Macro(call) => ["module_path", "concat", "stringify", "env", "file"]
            .iter()
            .any(|name| is_standard(&call.mac, name)),
        // A type's own constant may depend on `Self` or a parameter, which a `static` cannot.
        Expr::Path(path) => {
            let mut names = path.path.segments.iter().rev().map(|it| it.ident.to_string());
            path.qself.is_none()
                && names.next().is_some_and(|name| !name.contains(char::is_lowercase))
                && names.all(|module| !module.starts_with(char::is_uppercase))
        }
        _ => false,
    }
}
