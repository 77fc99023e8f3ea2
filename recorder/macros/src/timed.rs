//! `#[timed]`: a span around a function's body, or around the future that it makes.

use crate::{
    argument::argument,
    exits,
    fields::is_captured,
    hygiene, labels,
    message::Message,
    options::Options,
    signature::{Shape, bare, infer_opaque, may_be_box, move_inputs, returned},
    site::Site,
    timetable,
};
use proc_macro2::{Delimiter, Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{
    Attribute, Block, Error, Expr, FnArg, Ident, ItemFn, LitStr, Pat, Path, Result, Token, Type,
    ext::IdentExt,
    parenthesized,
    parse::{ParseStream, Parser},
    parse_quote,
    spanned::Spanned,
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
struct TimedArguments {
    /// The path of `ringtape::__private`.
    private: TokenStream,
    /// The code that begins a plain span. The next field begins an async span.
    span: TokenStream,
    async_span: TokenStream,
    /// The body of a closure that records an `output`, and tells whether it is an error.
    inspect: Option<TokenStream>,
}

fn local(name: &str) -> Ident {
    hygiene::local(name, Span::call_site())
}

pub fn expand(arguments: TokenStream, mut function: ItemFn) -> Result<TokenStream> {
    if let Some(constness) = function.sig.constness {
        return Err(Error::new_spanned(constness, "a `const fn` cannot be timed"));
    }
    let timing = (|input: ParseStream<'_>| TimedArguments::parse(&function, input))
        .parse2(timetable::to_front(labels::to_front(arguments))?)?;
    match Shape::of(&function) {
        Shape::Async => *function.block = timing.async_body(&mut function),
        Shape::Nothing if timing.inspect.is_none() => {
            let (guard, span) = (local("timed"), &timing.span);
            function.block.stmts.insert(0, parse_quote!(let #guard = #span;));
        }
        shape => *function.block = timing.body(&mut function, shape),
    }
    Ok(function.into_token_stream())
}

impl TimedArguments {
    /// Takes what `span!` takes, with the name optional and `=` allowed for `:`.
    fn parse(function: &ItemFn, input: ParseStream<'_>) -> Result<Self> {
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
        let site = Site::new(&root, options, Some(&level));
        let span = site.span("Span", name.clone(), message.clone())?;
        let async_span = site.span("AsyncSpan", name, message)?;
        Ok(Self { private: quote!(#root::__private), span, async_span, inspect })
    }

    fn closure(&self) -> TokenStream {
        let output = local("output");
        self.inspect.as_ref().map_or(quote!(|_| false), |inspect| quote!(|#output| { #inspect }))
    }

    /// The timed body of a function that is not `async`. The type of its value decides which span it
    /// gets.
    fn body(&self, function: &mut ItemFn, shape: Shape) -> Block {
        let Self { private, span, async_span, .. } = self;
        let (kind, guard, output) = (local("kind"), local("timed"), local("output"));
        let (returns, result) = (quote!(#private::returns), returned(function, infer_opaque));
        let (place, inspect) = (function.sig.output.span(), self.closure());
        let (is_inspected, work) = (self.inspect.is_some(), local("work"));
        let opaque = |future_output: &Option<Type>| {
            let mut future_output = future_output.clone().unwrap_or(parse_quote!(_));
            infer_opaque(&mut future_output);
            quote!(#kind.end::<#future_output, _>(#work, #output, #inspect))
        };
        let end = quote!(#kind.end(&mut #guard, #work, #output, #inspect));
        let (chosen, end) = match &shape {
            Shape::Opaque(it) => (quote!(#returns::Opaque), opaque(it)),
            Shape::BoxedOpaque(it) => {
                let future = opaque(it);
                (quote!(#returns::Opaque), quote!(#returns::pin(#future)))
            }
            Shape::Named => {
                let probe = quote!((&&&#returns::Returns::<#result>::NEW));
                (quote_spanned!(place=> #probe.ringtape_kind()), end)
            }
            _ => {
                let probe = quote!((&&#returns::Returns::of(&#output)));
                (quote!(#returns::Plain), quote_spanned!(place=> #probe.ringtape_check(); #end))
            }
        };
        let (no_span, no_work) =
            (quote!(::core::option::Option::None::<#private::Span>), quote!(#private::Work::NONE));
        let [doubt, trust] = [true, false]
            .map(|it| is_inspected.then(|| quote!(#returns::set_in_doubt(&mut #guard, #it);)));
        let begin_plain =
            quote!({ #guard = ::core::option::Option::Some(#span); #work = #no_work; #doubt });
        let begin_async =
            quote!({ #guard = #no_span; #work = #private::Work::begin(#async_span, true); });
        let begin = match shape {
            Shape::Named => quote!(if #kind.is_future() #begin_async else #begin_plain),
            Shape::Opaque(_) | Shape::BoxedOpaque(_) => begin_async,
            _ => begin_plain,
        };
        // Only a closure sees a value that a macro returns, such as the error of `bail!`.
        let tracks_caller = function.attrs.iter().any(|it| it.path().is_ident("track_caller"));
        let is_opaque = matches!(shape, Shape::Opaque(_) | Shape::BoxedOpaque(_));
        let may_hide_future = matches!(shape, Shape::Named)
            && may_be_box(&result)
            && exits::has_macro(&function.block);
        let is_closure = (is_inspected || is_opaque || may_hide_future) && !tracks_caller;
        let (moves, block) =
            (if is_closure { move_inputs(function, true) } else { Vec::new() }, &function.block);
        let run = if is_closure {
            // The span's arguments are those that the closure has taken.
            let statements = &block.stmts;
            quote! {
                (#guard, #work) = (#no_span, #no_work);
                let #output = #returns::once(|| -> #result {
                    #(#moves)*
                    #begin;
                    #(#statements)*
                });
            }
        } else {
            let branch = is_inspected.then(|| quote!(#returns::Try::<#result>::branch));
            let body = exits::as_block((**block).clone(), branch);
            quote! {
                #begin;
                #[allow(unused_labels, clippy::diverging_sub_expression)]
                let #output: #result = #body;
            }
        };
        parse_quote!({
            #[allow(unused_imports)]
            use #returns::{IsFuture as _, IsValue as _, ReturnsBox as _, ReturnsFuture as _, ReturnsValue as _};
            let #kind = #chosen;
            #[allow(unused_mut, clippy::needless_late_init)]
            let (mut #guard, mut #work);
            #run
            #[allow(unreachable_code, clippy::needless_return)]
            return { #trust #end };
        })
    }

    /// The span begins with the first poll. Where it can, this makes a function that returns
    /// `impl Future`, as only such a function can see which span it is called in.
    fn async_body(&self, function: &mut ItemFn) -> Block {
        let Self { private, async_span, .. } = self;
        let (parent, output) = (local("parent"), local("output"));
        let (declared, result) = (returned(function, |_| ()), returned(function, infer_opaque));
        let is_inert = |it: &Attribute| INERT.iter().any(|name| it.path().is_ident(name));
        let has_attributes = |input: &FnArg| match input {
            FnArg::Receiver(receiver) => !receiver.attrs.is_empty(),
            FnArg::Typed(typed) => !typed.attrs.is_empty(),
        };
        let never_returns = matches!(bare(&declared), Type::Never(_));
        let is_rewritten = function.attrs.iter().all(is_inert)
            && !function.sig.inputs.iter().any(has_attributes)
            && !never_returns;
        let moves = move_inputs(function, is_rewritten);
        let (body, inspect) = (&function.block, self.closure());
        let adopt = is_rewritten.then(|| quote!(let #parent = #parent.adopt();));
        let begin = quote!(#(#moves)* #private::begin_timed({ #adopt #async_span }););
        if never_returns {
            let never = quote!(#private::timed(async move { #begin #body }, |_| false));
            return parse_quote!({
                #[allow(unreachable_code)]
                let #output: ::core::convert::Infallible = #never.await;
                #[allow(unreachable_code)]
                match #output {}
            });
        }
        let future = quote!(#private::timed(async move {
            // This gives the block its type, so that `?` and coercions work as in a function.
            if let ::core::option::Option::Some(#output) = ::core::option::Option::None::<#result> {
                #[allow(unreachable_code)]
                return #output;
            }
            #begin
            #[allow(unused_braces, clippy::let_unit_value, clippy::diverging_sub_expression)]
            let #output: #result = #body;
            #[allow(unreachable_code, clippy::needless_return)]
            return #output;
        }, #inspect));
        if !is_rewritten {
            return parse_quote!({ #future.await });
        }
        function.sig.asyncness = None;
        function.sig.output = parse_quote!(-> impl ::core::future::Future<Output = #declared>);
        parse_quote!({
            let #parent = #private::Parent::here();
            #future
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
        return !["crate", "name", "target", "level", "labels", "parent"]
            .iter()
            .any(|option| word == option);
    } else if input.peek2(Token![:]) && !input.peek2(Token![::]) {
        return is_captured(input);
    }
    let is_receiver = function.sig.receiver().is_some() && word == "self" && input.peek2(Token![.]);
    has_name || is_receiver || has_parameter(function, &word)
}
