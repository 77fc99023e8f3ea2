//! A site's strings, which may have parts that only the compiler knows.

use crate::fields::Name;
use proc_macro2::{Delimiter, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use ringtape_format::template::literally;
use syn::Expr;

/// The most characters that are kept of a value's source.
const MAX_SOURCE: usize = 40;

#[derive(Default)]
pub struct Text {
    /// Each constant, after the text that leads up to it.
    pieces: Vec<(String, TokenStream)>,
    pub tail: String,
}

impl Text {
    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty() && self.tail.is_empty()
    }

    /// Adds a field's name: to a format string, or else to the list of names.
    pub fn push_name(&mut self, name: &Name, is_format: bool) {
        match name {
            Name::Text(name) => {
                let name = name.replace(['\n', '\0'], " ");
                self.tail += &if is_format { literally(&name) } else { name };
            }
            Name::Constant(name) => {
                self.pieces.push((std::mem::take(&mut self.tail), quote!(#name, #is_format)));
            }
        }
    }

    /// A constant `&str`.
    pub fn to_constant(&self, private: &TokenStream) -> TokenStream {
        let tail = &self.tail;
        if self.pieces.is_empty() {
            return quote!(#tail);
        }
        let pieces = self.pieces.iter().map(|(text, name)| quote!((#text, #name)));
        quote!({
            const __RINGTAPE_TEXT: #private::Joined<'_> =
                #private::Joined(&[#(#pieces,)* (#tail, "", false)]);
            #private::Joined::text(&const { __RINGTAPE_TEXT.bytes::<{ __RINGTAPE_TEXT.size() }>() })
        })
    }
}

/// How a value is written, for `stats` to name it. Literals are data, and are left out.
pub fn source_of(value: &Expr) -> String {
    let mut source = String::new();
    write_source(value.to_token_stream(), &mut source);
    if let Some((cut, _)) = source.char_indices().nth(MAX_SOURCE) {
        source.replace_range(cut.., "…");
    }
    source
}

fn write_source(tokens: TokenStream, out: &mut String) {
    for token in tokens {
        match token {
            TokenTree::Group(group) => {
                let (open, close) = match group.delimiter() {
                    Delimiter::Parenthesis => ("(", ")"),
                    Delimiter::Brace => ("{", "}"),
                    Delimiter::Bracket => ("[", "]"),
                    Delimiter::None => ("", ""),
                };
                out.push_str(open);
                write_source(group.stream(), out);
                out.push_str(close);
            }
            TokenTree::Punct(sign) => out.push(sign.as_char()),
            // The part of a tuple.
            TokenTree::Literal(index) if out.ends_with('.') && !out.ends_with("..") => {
                out.push_str(&index.to_string());
            }
            word => {
                if out.ends_with(|last: char| last.is_alphanumeric() || last == '_' || last == ',')
                {
                    out.push(' ');
                }
                out.push_str(&if let TokenTree::Ident(name) = word {
                    name.to_string()
                } else {
                    "…".into()
                });
            }
        }
    }
}
