//! `#[timed]`: a span around a function's body.

use crate::{
    fields::is_captured,
    labels,
    message::Message,
    options::{Options, argument},
    site::Site,
};
use proc_macro2::{Span, TokenStream};
use quote::ToTokens;
use syn::{
    Error, Expr, FnArg, Ident, ItemFn, LitStr, Pat, Path, Result, Token,
    ext::IdentExt,
    parse::{ParseStream, Parser},
    parse_quote,
};

pub fn expand(arguments: TokenStream, mut function: ItemFn) -> Result<TokenStream> {
    if let Some(constness) = function.sig.constness {
        return Err(Error::new_spanned(constness, "a `const fn` cannot be timed"));
    }
    let kind = if function.sig.asyncness.is_some() { "AsyncSpan" } else { "Span" };
    let arguments = labels::to_front(arguments);
    let span = (|input: ParseStream<'_>| span(kind, &function, input)).parse2(arguments)?;
    let guard = Ident::new("_timed", Span::mixed_site());
    function.block.stmts.insert(0, parse_quote!(let #guard = #span;));
    Ok(function.into_token_stream())
}

/// Takes what `span!` takes, with the name optional and `=` allowed for `:`.
fn span(kind: &str, function: &ItemFn, input: ParseStream<'_>) -> Result<TokenStream> {
    let (mut root, mut name): (Path, Option<Expr>) = (parse_quote!(::ringtape), None);
    let mut options = Options::default();
    while !(input.is_empty() || starts_values(function, name.is_some(), input)) {
        let has_key = input.peek2(Token![=]) || input.peek2(Token![:]) && !input.peek2(Token![::]);
        if !has_key {
            name = Some(argument(input)?);
            continue;
        }
        let key = Ident::parse_any(input)?;
        input.parse::<proc_macro2::Punct>()?;
        match key.to_string().as_str() {
            "crate" => root = argument(input)?,
            "name" => name = Some(argument(input)?),
            _ => options.set(&key, input)?,
        }
    }
    options.check("span")?;
    let level = Ident::new("Info", Span::call_site());
    Site::new(&root, options, Some(&level)).span(kind, name, Message::parse_optional(input)?)
}

/// Whether the fields or the message come next, and not the name or an option.
fn starts_values(function: &ItemFn, has_name: bool, input: ParseStream<'_>) -> bool {
    let Ok(word) = Ident::parse_any(&input.fork()) else {
        let is_quoted_key = input.peek(LitStr) && input.peek2(Token![=]);
        return has_name || is_quoted_key || input.peek(Token![%]) || input.peek(Token![?]);
    };
    if input.peek2(Token![=]) {
        return !["crate", "name", "target", "level", "labels"].iter().any(|option| word == option);
    } else if input.peek2(Token![:]) && !input.peek2(Token![::]) {
        return is_captured(input);
    }
    let is_parameter = |parameter: &FnArg| match parameter {
        FnArg::Receiver(_) => word == "self" && input.peek2(Token![.]),
        FnArg::Typed(typed) => matches!(&*typed.pat, Pat::Ident(name) if name.ident == word),
    };
    has_name || function.sig.inputs.iter().any(is_parameter)
}
