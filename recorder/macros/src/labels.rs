//! `labels: (venue = v, …)` on totals and spans.

use crate::extra::Extra;
use crate::hygiene::local;
use proc_macro2::{Delimiter, Span, TokenStream, TokenTree};
use quote::{format_ident, quote, quote_spanned};
use syn::{
    Error, Expr, Ident, LitStr, Result, Token,
    ext::IdentExt,
    parse::{Parse, ParseStream},
    punctuated::Punctuated,
    spanned::Spanned,
};

pub struct Labels {
    pub span: Span,
    /// The labels, as they were written.
    all: Vec<Label>,
}

struct Label {
    key: String,
    /// `display` after `%`, `debug` after `?`.
    method: Option<Ident>,
    value: Expr,
}

fn sigil(input: ParseStream<'_>) -> Result<Option<Ident>> {
    Ok(match input.parse::<Option<Token![%]>>()? {
        Some(sign) => Some(Ident::new("display", sign.span)),
        None => input.parse::<Option<Token![?]>>()?.map(|sign| Ident::new("debug", sign.span)),
    })
}

/// `venue = v`, `"a key" = v` or `order.venue`, with `%` or `?` before the value if the user likes.
impl Parse for Label {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let (method, span) = (sigil(input)?, input.span());
        let expected = || Error::new(span, "expected a label, such as `venue = v`");
        let (key, itself) = if input.peek(LitStr) {
            (input.parse::<LitStr>()?.value(), None)
        } else {
            let path =
                Punctuated::<_, Token![.]>::parse_separated_nonempty_with(input, Ident::parse_any);
            let path = path.map_err(|_| expected())?;
            let names = Vec::from_iter(path.iter().map(|name| name.unraw().to_string()));
            (names.join("."), syn::parse2(quote!(#path)).ok())
        };
        if key.is_empty() || key.contains(char::is_control) {
            return Err(Error::new(span, "a label's key must be one line, and not empty"));
        } else if method.is_none() && input.parse::<Option<Token![=]>>()?.is_some() {
            return Ok(Self { key, method: sigil(input)?, value: input.parse()? });
        }
        let itself = itself.filter(|_| input.is_empty() || input.peek(Token![,]));
        Ok(Self { key, method, value: itself.ok_or_else(expected)? })
    }
}

impl Parse for Labels {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        if !input.peek(syn::token::Paren) {
            return Err(input.error("expected labels in parentheses: `labels: (venue = v)`"));
        }
        let list;
        let span = syn::parenthesized!(list in input).span.join();
        let all = Vec::from_iter(list.parse_terminated(Label::parse, Token![,])?);
        for (at, Label { key, value, .. }) in all.iter().enumerate() {
            if all[..at].iter().any(|earlier| earlier.key == *key) {
                return Err(Error::new_spanned(value, format!("the label `{key}` is given twice")));
            }
        }
        Ok(Self { span, all })
    }
}

/// Moves `labels: (…)` to the front of a macro's arguments, as it may stand anywhere among them.
pub fn to_front(arguments: TokenStream) -> TokenStream {
    let mut tokens = Vec::from_iter(arguments);
    let is = |at: usize, sign| matches!(&tokens[at], TokenTree::Punct(it) if it.as_char() == sign);
    let start = (1..tokens.len().saturating_sub(2)).find(|&at| {
        is(at - 1, ',')
            && matches!(&tokens[at], TokenTree::Ident(name) if name == "labels")
            && is(at + 1, ':')
            && matches!(&tokens[at + 2], TokenTree::Group(it) if it.delimiter() != Delimiter::None)
    });
    if let Some(start) = start {
        // The comma before `labels: (…)` comes to stand after it.
        tokens[start - 1..start + 3].rotate_left(1);
        tokens[..start + 3].rotate_right(4);
    }
    tokens.into_iter().collect()
}

fn variable(index: usize) -> Ident {
    local(format_args!("label_{index}"), Span::call_site())
}

impl Labels {
    /// What a span's records hold of the labels.
    pub fn extras(&self, private: &TokenStream) -> impl Iterator<Item = Extra> {
        self.all.iter().enumerate().map(move |(index, label)| {
            let variable = variable(index);
            let value = quote!(#private::label::Label::recorded(#variable));
            Extra { name: label.key.clone(), is_label: true, value }
        })
    }

    /// Evaluates the labels once, then `body` with their series in [`series`]. The code needs the
    /// static `__RINGTAPE_METRIC` for the name.
    pub fn around(&self, private: &TokenStream, kind: &str, body: TokenStream) -> TokenStream {
        let room = quote!(&mut #private::label::Formatted::new());
        let prepared = self.all.iter().map(|Label { method, value, .. }| {
            let place = Span::mixed_site().located_at(value.span());
            match method {
                Some(method) => quote_spanned!(place=> (#room).#method(&(#value))),
                None => quote_spanned!(place=> (&&&#private::label::Probe(&(#value))).label(#room)),
            }
        });
        let mut sorted = Vec::from_iter(self.all.iter().map(|label| &label.key).zip(0..));
        sorted.sort();
        let (keys, values): (Vec<&String>, Vec<_>) =
            sorted.into_iter().map(|(key, index)| (key, variable(index))).unzip();
        let (count, variables) = (keys.len(), (0..keys.len()).map(variable));
        let (kind, series) = (format_ident!("{kind}"), series());
        quote!({
            #[allow(unused_imports)]
            use #private::label::{AsItIs as _, ByDebug as _, ByDisplay as _};
            static __RINGTAPE_LABELLED: #private::LabelledSite<#count> =
                #private::LabelledSite::new(#private::MetricKind::#kind, &__RINGTAPE_METRIC, [#(#keys),*]);
            match (#(#prepared,)*) {
                (#(#variables,)*) => {
                    let #series = __RINGTAPE_LABELLED.series([#(#private::label::Label::value(#values)),*]);
                    #body
                }
            }
        })
    }
}

/// The variable that holds the series, in the body of [`Labels::around`].
pub fn series() -> Ident {
    local("series", Span::call_site())
}
