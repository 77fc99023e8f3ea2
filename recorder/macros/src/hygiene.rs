//! Keeping the names in the code that a macro emits apart from the caller's.

use proc_macro2::{Ident, Span};

/// A variable of the code that a macro emits. Hygiene keeps it apart from the caller's variables, and
/// the prefix from constants, which a pattern would take it for.
pub fn local(name: impl std::fmt::Display, place: Span) -> Ident {
    Ident::new(&format!("__ringtape_{name}"), Span::mixed_site().located_at(place))
}
