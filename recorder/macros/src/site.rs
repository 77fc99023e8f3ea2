//! Every kind of call site: a static, a check of its switch, and one call.

use crate::{
    message::{Checked, Message, list},
    options::{Options, argument, constant_level},
};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use ringtape_format::template::{Arg, literally};
use syn::{
    Error, Expr, Ident, LitStr, Path, Result, Token, ext::IdentExt, parse::ParseStream, parse_quote,
};

/// What all kinds of site have.
pub struct Site {
    /// The path of `ringtape::__private`.
    private: TokenStream,
    level: Expr,
    target: TokenStream,
}

pub fn expand(input: ParseStream<'_>) -> Result<TokenStream> {
    let (root, _): (Path, Token![;]) = (input.call(Path::parse_mod_style)?, input.parse()?);
    let (kind, _): (Ident, Token![;]) = (input.parse()?, input.parse()?);
    let (level, _): (Option<Ident>, Token![;]) = (input.parse()?, input.parse()?);
    let mut options = Options::default();
    options.parse(input)?;
    let kind = kind.to_string();
    match (&level, &options.level) {
        (None, None) if input.is_empty() || input.peek(LitStr) => {
            return Err(input.error("expected a level, such as `Level::Info`"));
        }
        (None, None) => {
            options.level = Some(argument(input)?);
            options.parse(input)?;
        }
        (Some(_), Some(given)) if matches!(&*kind, "event" | "call" | "fatal" | "print") => {
            return Err(Error::new_spanned(given, "this macro has its own level; use `event!`"));
        }
        _ => {}
    }
    let site = Site::new(&root, options, level.as_ref());
    match &*kind {
        "event" => site.event("Event", "", Message::parse(input)?),
        "call" => site.event("Call", "", Message::parse_optional(input)?),
        "span" => site.span("Span", Some(argument(input)?), Message::parse_optional(input)?),
        "async_span" => {
            site.span("AsyncSpan", Some(argument(input)?), Message::parse_optional(input)?)
        }
        "context" => site.context(Message::parse(input)?),
        "fatal" => site.fatal(Message::parse(input)?),
        "print" => site.print(Message::parse(input)?),
        "enabled" => site.enabled(),
        "tap" => site.tap(input),
        "row" => site.row(input),
        _ => site.backtrace(Message::parse_optional(input)?),
    }
}

impl Site {
    pub fn new(root: &Path, options: Options, default_level: Option<&Ident>) -> Self {
        Self {
            private: quote!(#root::__private),
            level: options.level.unwrap_or_else(|| parse_quote!(#root::Level::#default_level)),
            target: options.target.map_or(quote!(::core::module_path!()), Expr::into_token_stream),
        }
    }

    /// The constant expression of the site's static. It needs [`marker`] beside it.
    fn value(
        &self,
        kind: &str,
        level: &dyn ToTokens,
        name: &dyn ToTokens,
        message: &Checked,
    ) -> TokenStream {
        let Self { private, target, .. } = self;
        let (kind, format, fields) = (format_ident!("{kind}"), &message.format, message.fields());
        let specs = message.specs(private);
        quote!(#private::Site::new(
            #private::SiteKind::#kind,
            #level,
            ::core::line!(),
            [#target, ::core::file!(), #name, #format, #fields],
            ::core::any::type_name::<__RingtapeHere>,
            #specs,
        ))
    }

    /// Declares the site, and evaluates `on` with its ticket and its values if it is on, or else `off`.
    fn branch(
        &self,
        (kind, name, message): (&str, &dyn ToTokens, Message),
        on: impl FnOnce(TokenStream, Vec<TokenStream>) -> TokenStream,
        off: Option<TokenStream>,
    ) -> Result<TokenStream> {
        let (Self { private, level, .. }, message) = (self, message.check()?);
        let ticket = Ident::new("ticket", Span::mixed_site());
        let (marker, on) =
            (marker(), message.with_values(private, |values| on(quote!(#ticket), values)));
        let off = off.map(|off| quote!(else { #off }));
        let some = quote!(::core::option::Option::Some);
        Ok(if let Some(variant) = constant_level(level) {
            let value = self.value(kind, level, name, &message);
            quote! {
                #marker
                static __RINGTAPE_SITE: #private::Site = #value;
                if #private::compiled_in::#variant {
                    if let #some(#ticket) = __RINGTAPE_SITE.ticket() { #on } #off
                } #off
            }
        } else {
            let value = self.value(kind, &quote!(#private::Level::Fatal), name, &message);
            quote! {
                #marker
                static __RINGTAPE_SITES: [#private::Site; 11] = #value.at_each_level();
                if let #some(#ticket) =
                    #private::Site::at(&__RINGTAPE_SITES, #level).and_then(#private::Site::ticket)
                { #on } #off
            }
        })
    }

    fn event(&self, kind: &str, name: &str, message: Message) -> Result<TokenStream> {
        let private = &self.private;
        let emit = |site, values: Vec<TokenStream>| match values.len() {
            count @ 2..=4 => {
                let emit = format_ident!("emit_{count}");
                quote!(#private::#emit(#site, #(#values),*))
            }
            _ => call(quote!(#private::emit), site, values),
        };
        let body = self.branch((kind, &name, message), emit, None)?;
        Ok(quote!({ #body }))
    }

    fn enabled(&self) -> Result<TokenStream> {
        let site = ("Event", &"" as &dyn ToTokens, Message::of(String::new()));
        let body =
            self.branch(site, |ticket, _| quote!(let _ = #ticket; true), Some(quote!(false)))?;
        Ok(quote!({ #body }))
    }

    /// With no name, it is named after its function.
    pub fn span(&self, kind: &str, name: Option<Expr>, message: Message) -> Result<TokenStream> {
        let (private, guard) = (&self.private, format_ident!("{kind}"));
        let metric = match &name {
            Some(name) => quote!(new(#name)),
            None => quote!(of_function(::core::any::type_name::<__RingtapeHere>)),
        };
        let body = self.branch(
            (kind, &name.map_or(quote!(""), Expr::into_token_stream), message),
            |site, values| {
                call(quote!(#private::#guard::begin), quote!(&__RINGTAPE_METRIC, #site), values)
            },
            Some(quote!(#private::#guard::unrecorded(&__RINGTAPE_METRIC))),
        )?;
        Ok(quote!({
            static __RINGTAPE_METRIC: #private::MetricSite = #private::MetricSite::#metric;
            #body
        }))
    }

    fn context(&self, message: Message) -> Result<TokenStream> {
        let private = &self.private;
        let off = Some(quote!(#private::Context::unrecorded()));
        let body = self.branch(
            ("Context", &"", message),
            |site, values| call(quote!(#private::Context::begin), site, values),
            off,
        )?;
        Ok(quote!({ #body }))
    }

    /// A site that no filter decides on. `body` gets the evaluation of `function` for it.
    fn unfiltered(
        &self,
        message: Message,
        (adjust, function, first): (TokenStream, &str, TokenStream),
        body: impl FnOnce(TokenStream) -> TokenStream,
    ) -> Result<TokenStream> {
        let (private, message, function) =
            (&self.private, message.check()?, format_ident!("{function}"));
        let (marker, value) = (marker(), self.value("Event", &self.level, &"", &message));
        let body = body(
            message.with_values(private, |values| call(quote!(#private::#function), first, values)),
        );
        Ok(quote!({
            #marker
            static __RINGTAPE_SITE: #private::Site = #value #adjust;
            #body
        }))
    }

    fn fatal(&self, message: Message) -> Result<TokenStream> {
        self.unfiltered(message, (quote!(), "fatal", quote!(&__RINGTAPE_SITE)), |call| call)
    }

    fn print(&self, message: Message) -> Result<TokenStream> {
        let private = &self.private;
        let ticket = Ident::new("ticket", Span::mixed_site());
        let body = |call| {
            quote!(if #private::ENABLED {
                if let ::core::option::Option::Some(#ticket) = __RINGTAPE_SITE.ticket() { #call }
            })
        };
        self.unfiltered(message, (quote!(.printing()), "emit", quote!(#ticket)), body)
    }

    fn tap(&self, input: ParseStream<'_>) -> Result<TokenStream> {
        let ahead = input.fork();
        let has_message = argument::<LitStr>(&ahead).is_ok() && !ahead.is_empty();
        let message = has_message.then(|| Message::from_literal(input)).transpose()?;
        let (tapped, value): (Expr, _) =
            (argument(input)?, Ident::new("value", Span::mixed_site()));
        let source = || tapped.to_token_stream().to_string();
        let mut message = message.unwrap_or_else(|| Message::of(literally(&source())));
        let names_value = |arg: &Arg| *arg == Arg::Index(0) || *arg == Arg::Name("value".into());
        if !message
            .template()?
            .pieces
            .iter()
            .any(|(_, placeholder)| names_value(&placeholder.value))
        {
            message.format.push_str(" = {value:?}");
        }
        message.push("value".into(), parse_quote!(#value))?;
        let event = self.event("Event", "", message)?;
        Ok(quote!(match (#tapped) { #value => { #event; #value } }))
    }

    fn row(&self, input: ParseStream<'_>) -> Result<TokenStream> {
        let table = argument::<LitStr>(input)?.value();
        let mut message = Message::of(literally(&table));
        while !input.is_empty() {
            let column = Ident::parse_any(input)?;
            let value = match input.parse::<Option<Token![=]>>()? {
                Some(_) => argument(input)?,
                None => argument::<syn::parse::Nothing>(input).map(|_| parse_quote!(#column))?,
            };
            let name = column.unraw().to_string();
            message.format.push_str(&format!(" {name}={{{name}:?}}"));
            message.push(name, value)?;
        }
        self.event("Row", &table, message)
    }

    fn backtrace(&self, mut message: Message) -> Result<TokenStream> {
        let private = &self.private;
        let lead = if message.format.is_empty() { "backtrace" } else { "" };
        message.format.push_str(&format!("{lead}{{backtrace:?}}"));
        message.push("backtrace".into(), parse_quote!(#private::Backtrace::capture()))?;
        self.event("Event", "", message)
    }
}

fn call(function: TokenStream, first: TokenStream, values: Vec<TokenStream>) -> TokenStream {
    let values = list(values);
    quote!(#function(#first, #values))
}

/// An item whose path tells which function the site is in.
fn marker() -> TokenStream {
    quote!(
        enum __RingtapeHere {}
    )
}
