//! `#[timed]`: a span around a function's body, or around the future that it makes.

use crate::{
    fields::is_captured,
    labels,
    message::Message,
    options::{Options, argument},
    signature::{Shape, bare, infer_opaque, move_inputs, returned},
    site::Site,
};
use proc_macro2::{Delimiter, Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::{
    Attribute, Error, Expr, FnArg, Ident, ItemFn, LitStr, Pat, Path, Result, Token, Type,
    ext::IdentExt,
    parenthesized,
    parse::{ParseStream, Parser},
    parse_quote,
    token::Paren,
};

/// Any other attribute may be a macro that needs the function to stay `async`.
const INERT: [&str; 11] = [
    "allow",
    "cfg",
    "cold",
    "deny",
    "deprecated",
    "doc",
    "expect",
    "forbid",
    "inline",
    "must_use",
    "warn",
];

/// What the attribute was given.
struct Timing {
    root: Path,
    /// Begins the span.
    span: TokenStream,
    /// The body of a closure that records an `output`, and tells whether it is an error.
    inspect: Option<TokenStream>,
}

fn local(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}

pub fn expand(arguments: TokenStream, mut function: ItemFn) -> Result<TokenStream> {
    if let Some(constness) = function.sig.constness {
        return Err(Error::new_spanned(constness, "a `const fn` cannot be timed"));
    }
    let shape = Shape::of(&function);
    let kind = if matches!(shape, Shape::Plain) { "Span" } else { "AsyncSpan" };
    let timing = (|input: ParseStream<'_>| Timing::parse(kind, &function, input))
        .parse2(labels::to_front(arguments))?;
    let (Timing { root, span, .. }, guard, body) = (&timing, local("_timed"), &function.block);
    let result = returned(&function, infer_opaque);
    let make = |mut output: Option<Type>, made: &Type| {
        output.iter_mut().for_each(infer_opaque);
        let (inspect, output) = (timing.closure(), output.unwrap_or(parse_quote!(_)));
        quote!(#root::__private::timed_maker::<#output, #made>(#span, || #body, #inspect))
    };
    function.block = match shape {
        Shape::Plain if timing.inspect.is_none() => {
            function.block.stmts.insert(0, parse_quote!(let #guard = #span;));
            function.block
        }
        Shape::Plain => {
            let (output, inspect) = (local("output"), &timing.inspect);
            parse_quote!({
                let mut #guard = #span;
                let #output = #root::__private::once(|| -> #result #body);
                if { let #output = &#output; #inspect } {
                    #guard.fail();
                }
                #output
            })
        }
        Shape::Async => Box::new(timing.async_body(&mut function)),
        Shape::Opaque(output) => {
            let future = make(output, &result);
            parse_quote!({ #future })
        }
        Shape::Boxed(output) => {
            let future = make(output, &result);
            parse_quote!({ #root::__private::Box::pin(#future) })
        }
    };
    Ok(function.into_token_stream())
}

impl Timing {
    /// Takes what `span!` takes, with the name optional and `=` allowed for `:`.
    fn parse(kind: &str, function: &ItemFn, input: ParseStream<'_>) -> Result<Self> {
        let (mut root, mut name): (Path, Option<Expr>) = (parse_quote!(::ringtape), None);
        let (mut options, mut formats) = (Options::default(), [None, None]);
        let rest = take_flags(function, input, &mut formats)?;
        let message = |input: ParseStream<'_>| {
            while !(input.is_empty() || starts_values(function, name.is_some(), input)) {
                let has_key =
                    input.peek2(Token![=]) || input.peek2(Token![:]) && !input.peek2(Token![::]);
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
            Message::parse_optional(input)
        };
        let message = message.parse2(rest)?;
        options.check("span")?;
        let inspect = inspection(&root, &options, formats);
        let level = Ident::new("Info", Span::call_site());
        let span = Site::new(&root, options, Some(&level)).span(kind, name, message)?;
        Ok(Self { root, span, inspect })
    }

    fn closure(&self) -> TokenStream {
        let output = local("output");
        self.inspect.as_ref().map_or(quote!(|_| false), |inspect| quote!(|#output| { #inspect }))
    }

    /// The span begins with the first poll. Where it can, this makes a function that returns
    /// `impl Future`, as only that can see which span it is called in.
    fn async_body(&self, function: &mut ItemFn) -> syn::Block {
        let Self { root, span, .. } = self;
        let (guard, parent, output) = (local("timed"), local("parent"), local("output"));
        let (declared, result) = (returned(function, |_| ()), returned(function, infer_opaque));
        let is_inert = |it: &Attribute| INERT.iter().any(|name| it.path().is_ident(name));
        let has_attributes = |input: &FnArg| match input {
            FnArg::Receiver(receiver) => !receiver.attrs.is_empty(),
            FnArg::Typed(typed) => !typed.attrs.is_empty(),
        };
        let is_rewritten = function.attrs.iter().all(is_inert)
            && !function.sig.inputs.iter().any(has_attributes)
            && !matches!(bare(&declared), Type::Never(_));
        let (outer, inner) = move_inputs(function, is_rewritten, span);
        let (body, inspect) = (&function.block, self.closure());
        let future = quote!(#root::__private::timed(&mut #guard, async move {
            // This gives the block its type, so that `?` and coercions work as in a function.
            if let ::core::option::Option::Some(#output) = ::core::option::Option::None::<#result> {
                #[allow(unreachable_code)]
                return #output;
            }
            #(#inner)*
            #[allow(unused_braces, clippy::let_unit_value, clippy::diverging_sub_expression)]
            let #output: #result = #body;
            #[allow(unreachable_code, clippy::needless_return)]
            return #output;
        }, #inspect));
        if matches!(bare(&declared), Type::Never(_)) {
            let never = quote!(#root::__private::timed(&mut #guard, async move #body, |_| false));
            return parse_quote!({
                let mut #guard = #span;
                #[allow(unreachable_code)]
                let #output: ::core::convert::Infallible = #never.await;
                #[allow(unreachable_code)]
                match #output {}
            });
        } else if !is_rewritten {
            return parse_quote!({ let mut #guard = #span; #future.await });
        }
        function.sig.asyncness = None;
        function.sig.output = parse_quote!(-> impl ::core::future::Future<Output = #declared>);
        parse_quote!({
            let #parent = #root::__private::Parent::here();
            async move {
                #(#outer)*
                let mut #guard = { let #parent = #parent.adopt(); #span };
                #future.await
            }
        })
    }
}

/// Takes `err` and `ret` out of the arguments, unless they are values of the message. Each gets how
/// its value is printed.
fn take_flags(
    function: &ItemFn,
    input: ParseStream<'_>,
    [err, ret]: &mut [Option<&'static str>; 2],
) -> Result<TokenStream> {
    let (mut rest, mut literals, mut starts_argument) = (TokenStream::new(), 0, true);
    while !input.is_empty() {
        let ahead = input.fork();
        let word = ahead.parse::<Ident>().ok().filter(|_| starts_argument);
        let stands_alone = (ahead.is_empty() || ahead.peek(Token![,]) || ahead.peek(Paren))
            && !(literals >= 2
                && word.as_ref().is_some_and(|word| is_value(function, word, &ahead)));
        let (flag, mut format) = match word.filter(|_| stands_alone) {
            Some(word) if word == "err" => (&mut *err, "{}"),
            Some(word) if word == "ret" => (&mut *ret, "{:?}"),
            _ => {
                literals += usize::from(starts_argument && input.peek(LitStr));
                starts_argument = input.peek(Token![,]);
                rest.extend([input.parse::<proc_macro2::TokenTree>()?]);
                continue;
            }
        };
        input.parse::<Ident>()?;
        if input.peek(Paren) {
            let inside;
            parenthesized!(inside in input);
            let kind: Ident = inside.parse()?;
            format = match kind.to_string().as_str() {
                "Display" => "{}",
                "Debug" => "{:?}",
                _ => return Err(Error::new(kind.span(), "expected `Display` or `Debug`")),
            };
        }
        argument::<syn::parse::Nothing>(input)?;
        *flag = Some(format);
    }
    Ok(rest)
}

/// Whether a word is a parameter, or a call with arguments that no flag takes.
fn is_value(function: &ItemFn, word: &Ident, rest: ParseStream<'_>) -> bool {
    match rest.cursor().group(Delimiter::Parenthesis) {
        Some((inside, ..)) => inside.ident().is_none_or(|(it, _)| it != "Display" && it != "Debug"),
        None => has_parameter(function, word),
    }
}

fn has_parameter(function: &ItemFn, word: &Ident) -> bool {
    let is_named = |pattern: &Pat| matches!(pattern, Pat::Ident(name) if name.ident == *word);
    function.sig.inputs.iter().any(|it| matches!(it, FnArg::Typed(typed) if is_named(&typed.pat)))
}

fn inspection(
    root: &Path,
    options: &Options,
    [err, ret]: [Option<&str>; 2],
) -> Option<TokenStream> {
    let (output, value) = (local("output"), local("value"));
    let target = options.target.as_ref().map(|target| quote!(target: #target,));
    let record = |level: TokenStream, word: &str, name: &str, format: &str| {
        let text = format!("{word} {{{name}{}", &format[1..]);
        let name = format_ident!("{name}");
        quote!(#root::event!(#target level: #level, #text, #name = #value);)
    };
    let level = options.level.as_ref().map_or(quote!(#root::Level::Info), Expr::to_token_stream);
    let returned = ret.map(|format| record(level, "returned", "value", format));
    Some(match err.map(|format| record(quote!(#root::Level::Error), "failed:", "error", format)) {
        Some(failed) => quote!(match #output {
            ::core::result::Result::Ok(#value) => { let _ = #value; #returned false }
            ::core::result::Result::Err(#value) => { #failed true }
        }),
        None => returned.map(|returned| quote!(let #value = #output; #returned false))?,
    })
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
    let is_receiver = function.sig.receiver().is_some() && word == "self" && input.peek2(Token![.]);
    has_name || is_receiver || has_parameter(function, &word)
}
