//! `count!`, `histogram!`, `gauge!` and `timer!` with labels. Without labels, they need no procedural
//! macro.

use crate::{
    argument::argument,
    labels::{self, Labels},
};
use proc_macro2::TokenStream;
use quote::quote;
use syn::{
    Error, Expr, Ident, Path, Result, Token,
    parse::{ParseStream, Parser},
};

mod keyword {
    syn::custom_keyword!(labels);
}

pub fn expand(input: ParseStream<'_>) -> Result<TokenStream> {
    let (root, _): (Path, Token![;]) = (input.call(Path::parse_mod_style)?, input.parse()?);
    let (kind, _): (Ident, Token![;]) = (input.parse()?, input.parse()?);
    let update = |input: ParseStream<'_>| update(&root, &kind.to_string(), input);
    update.parse2(labels::to_front(input.parse()?))
}

fn update(root: &Path, kind: &str, input: ParseStream<'_>) -> Result<TokenStream> {
    let value = match kind {
        "timer" => "",
        "count" => ", an amount unless it is one,",
        _ => ", a value,",
    };
    let usage = format!("`{kind}!` takes a name{value} and perhaps `labels: (key = value)`");
    let usage = || Error::new(proc_macro2::Span::call_site(), &usage);
    input
        .parse::<keyword::labels>()
        .and_then(|_| input.parse::<Token![:]>())
        .map_err(|_| usage())?;
    let labels: Labels = argument(input)?;
    let arguments = input.parse_terminated(<Expr as syn::parse::Parse>::parse, Token![,])?;
    let (private, series) = (quote!(#root::__private), labels::series());
    let (metric, body) = match (kind, &Vec::from_iter(&arguments)[..]) {
        ("count", [_]) => ("Counter", quote!(#series.count(1u64))),
        ("count", [_, amount]) => ("Counter", quote!(#series.count(#amount))),
        ("histogram", [_, value]) => ("Histogram", quote!(#series.record(#value))),
        ("gauge", [_, value]) => ("Gauge", quote!(#series.set(#value))),
        ("timer", [_]) => ("Histogram", quote!(#root::Timer::start(#series))),
        _ => return Err(usage()),
    };
    let (name, on) = (&arguments[0], labels.around(&private, metric, body));
    let off = (kind == "timer").then(|| quote!(else { #root::Timer::start(&#private::NO_SERIES) }));
    Ok(quote!({
        static __RINGTAPE_METRIC: #private::MetricSite = #private::MetricSite::new(#name);
        if #private::ENABLED #on #off
    }))
}
