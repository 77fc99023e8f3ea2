//! Every kind of call site: a static, a check of its switch, and one call.

use crate::{
    argument::argument,
    extra::{self, Extra},
    hygiene::local,
    labels::{self, Labels},
    limit::LimitOption,
    literal::is_constant,
    message::Message,
    options::{Options, constant_level},
    timetable::{self, TimetableOptions},
    values::{CheckedMessage, list},
};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use ringtape_format::template::{Arg, literally};
use syn::{
    Error, Expr, Ident, LitStr, Path, Result, Token,
    ext::IdentExt,
    parse::{ParseStream, Parser},
    parse_quote,
};

/// What all kinds of site have.
pub struct Site {
    /// The path of `ringtape::__private`.
    private: TokenStream,
    level: Expr,
    target: Option<Expr>,
    parent: Option<Expr>,
    /// Statements that use what would otherwise be reported as unused.
    mentions: TokenStream,
    /// Whether a value that is formatted at the call is an error.
    is_strict: bool,
    limit: Option<LimitOption>,
    labels: Option<Labels>,
    timetable: TimetableOptions,
    extras: Vec<Extra>,
}

syn::custom_keyword!(strict);

pub fn expand(input: ParseStream<'_>) -> Result<TokenStream> {
    let (root, _): (Path, Token![;]) = (input.call(Path::parse_mod_style)?, input.parse()?);
    let is_strict = input.parse::<Option<strict>>()?.is_some();
    let (kind, _): (Ident, Token![;]) = (input.parse()?, input.parse()?);
    let (level, _): (Option<Ident>, Token![;]) = (input.parse()?, input.parse()?);
    let site = |input: ParseStream<'_>| site(&root, kind.to_string(), level, is_strict, input);
    site.parse2(timetable::to_front(labels::to_front(input.parse()?))?)
}

fn site(
    root: &Path,
    kind: String,
    level: Option<Ident>,
    is_strict: bool,
    input: ParseStream<'_>,
) -> Result<TokenStream> {
    let mut options = Options::default();
    if kind == "annotate" {
        options.parse(input)?;
        options.check(&kind)?;
        return Site::new(root, Options::default(), level.as_ref()).annotate(input);
    }
    options.parse(input)?;
    match (&level, &options.level) {
        (None, None) if input.is_empty() || input.peek(LitStr) && !input.peek2(Token![.]) => {
            return Err(input.error("expected a level, such as `Level::Info`"));
        }
        (None, None) => {
            options.level = Some(argument(input)?);
            options.parse(input)?;
        }
        (Some(_), Some(given)) if matches!(&*kind, "event" | "call" | "fatal" | "print") => {
            return Err(Error::new_spanned(given, "this macro has its own level; use `event!`"));
        }
        // As in `tracing`, a span's level may stand before its name.
        (Some(_), None) if kind.ends_with("span") && starts_with_level(input) => {
            options.level = Some(argument(input)?);
        }
        _ => {}
    }
    options.check(&kind)?;
    let site = Site { is_strict, ..Site::new(root, options, level.as_ref()) };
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
        // `tracing` lets the names of fields follow, which no filter here looks at.
        "enabled" => input.parse::<TokenStream>().and_then(|_| site.enabled()),
        "tap" => site.tap(input),
        "row" => site.row(input),
        _ => site.backtrace(Message::parse_optional(input)?),
    }
}

/// A bare `None` has no type, so it cannot be evaluated.
fn is_none(value: &Expr) -> bool {
    matches!(value.to_token_stream().to_string().rsplit([' ', ':']).next(), Some("None"))
}

fn starts_with_level(input: ParseStream<'_>) -> bool {
    input.fork().parse().is_ok_and(|level| constant_level(&level).is_some())
}

impl Site {
    pub fn new(root: &Path, options: Options, default_level: Option<&Ident>) -> Self {
        let level = options.level.iter().filter(|level| constant_level(level).is_some());
        let unused = options.ignored.iter().filter(|it| !is_none(it)).chain(level);
        let (private, Options { limit, labels, .. }) = (quote!(#root::__private), &options);
        let of_labels = labels.iter().flat_map(|labels| labels.extras(&private));
        Self {
            mentions: quote!(#(if false { let _ = &(#unused); })*),
            extras: of_labels
                .chain(options.timetable.extras())
                .chain(limit.as_ref().map(LimitOption::extra))
                .collect(),
            timetable: options.timetable,
            private,
            limit: options.limit,
            labels: options.labels,
            level: options.level.unwrap_or_else(|| parse_quote!(#root::Level::#default_level)),
            target: options.target,
            parent: options.parent,
            is_strict: false,
        }
    }

    /// The constant expression of the site's static. It needs [`marker`] beside it.
    fn value(
        &self,
        kind: &str,
        level: &dyn ToTokens,
        target: Option<&Expr>,
        name: &dyn ToTokens,
        message: &CheckedMessage,
    ) -> TokenStream {
        let (private, kind) = (&self.private, format_ident!("{kind}"));
        let target = target.map_or(quote!(::core::module_path!()), Expr::to_token_stream);
        let [format, fields] = [&message.format, &message.names].map(|it| it.to_constant(private));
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
        let (Self { private, level, mentions, .. }, mut message) = (self, message.check()?);
        extra::append(&self.extras, &mut message);
        let ticket = local("ticket", Span::call_site());
        let extras = self.extras.iter().map(|extra| extra.value.clone());
        let on = |values: Vec<_>| {
            self.in_parent(on(quote!(#ticket), values.into_iter().chain(extras).collect()))
        };
        let on = message.with_values(private, self.is_strict, on);
        let format = message.format.to_constant(private);
        let on = self.limit.iter().fold(on, |on, limit| limit.around(private, &format, on));
        let (marker, off) = (marker(), off.map(|off| quote!(else { #off })));
        let variant = constant_level(level);
        let level = match &variant {
            Some(variant) => quote!(#private::Level::#variant),
            None => quote!(#private::level_of(#level).ringtape_level()),
        };
        let site = |level: &TokenStream, target| self.value(kind, level, target, name, &message);
        let any_level = quote!(#private::Level::Fatal);
        let (declared, find) = match (self.target.as_ref(), &variant) {
            (Some(target), _) if !is_constant(target) => {
                let site = site(&any_level, None);
                (
                    quote!(#private::SitesByTarget = #private::SitesByTarget::new(#site)),
                    quote!(__RINGTAPE_SITE.at(#level, #target).and_then(#private::Site::ticket)),
                )
            }
            (target, Some(_)) => {
                let site = site(&level, target);
                (quote!(#private::Site = #site), quote!(__RINGTAPE_SITE.ticket()))
            }
            (target, None) => {
                let site = site(&any_level, target);
                (
                    quote!([#private::Site; 11] = #site.at_each_level()),
                    quote!(#private::Site::at(&__RINGTAPE_SITE, #level).and_then(#private::Site::ticket)),
                )
            }
        };
        let mut body = quote!(if let ::core::option::Option::Some(#ticket) = #find { #on } #off);
        if let Some(variant) = variant {
            body = quote!(if #private::compiled_in::#variant { #body } #off);
        }
        Ok(quote! {
            #marker
            static __RINGTAPE_SITE: #declared;
            #mentions
            #body
        })
    }

    /// Has what `record` writes lie in the span that `parent:` names, if it names any.
    fn in_parent(&self, record: TokenStream) -> TokenStream {
        let private = &self.private;
        match &self.parent {
            None => record,
            Some(none) if is_none(none) => quote!(#private::Parent::NONE.around(|| #record)),
            Some(parent) => quote!({
                #[allow(unused_imports)]
                use #private::parent::{Foreign as _, OfTracing as _, Ours as _};
                (&&&#private::parent::Named(&(#parent))).ringtape_parent().around(|| #record)
            }),
        }
    }

    /// Expands `annotate!`. No filter decides on it: a span that is recorded has all its fields.
    fn annotate(&self, input: ParseStream<'_>) -> Result<TokenStream> {
        let (private, span, guard): (_, Expr, _) =
            (&self.private, argument(input)?, local("span", Span::call_site()));
        let message = Message::parse_fields(input)?.check()?;
        let (marker, value) =
            (marker(), self.value("LateFields", &self.level, None, &"", &message));
        let record = message.with_values(private, false, |values| {
            call(quote!(#private::annotate), quote!(#guard, &__RINGTAPE_SITE), values)
        });
        Ok(quote!({
            #marker
            static __RINGTAPE_SITE: #private::Site = #value;
            let #guard = &(#span);
            if #private::ENABLED && #private::Annotated::is_recorded(#guard) { #record }
        }))
    }

    fn event(&self, kind: &str, name: &str, message: Message) -> Result<TokenStream> {
        let private = &self.event_functions();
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

    /// The module with the quickest `emit` for the site's level. Each module is right for any level.
    fn event_functions(&self) -> TokenStream {
        let private = &self.private;
        match constant_level(&self.level) {
            Some(level) if level == "Warn" || level == "Error" => quote!(#private::severe),
            _ => private.clone(),
        }
    }

    fn enabled(&self) -> Result<TokenStream> {
        let site = ("Event", &"" as &dyn ToTokens, Message::of(String::new()));
        let body =
            self.branch(site, |ticket, _| quote!(let _ = #ticket; true), Some(quote!(false)))?;
        Ok(quote!({ #body }))
    }

    /// Expands a span. With no name, the span is named after its function.
    pub fn span(&self, kind: &str, name: Option<Expr>, message: Message) -> Result<TokenStream> {
        let (private, guard) = (&self.private, format_ident!("{kind}"));
        let metric = match &name {
            Some(name) => quote!(new(#name)),
            None => quote!(of_function(::core::any::type_name::<__RingtapeHere>)),
        };
        let marker = name.is_none().then(marker);
        let series = match self.labels {
            Some(_) => labels::series().into_token_stream(),
            None => quote!(&__RINGTAPE_METRIC),
        };
        let (has_timetable, options) =
            (self.timetable.key().is_some(), TimetableOptions::options());
        let unrecorded = match has_timetable {
            true => quote!(#private::#guard::unrecorded_at(#series, #options)),
            false => quote!(#private::#guard::unrecorded(#series)),
        };
        let begin = |site, values| {
            let values = list(values);
            let arguments = quote!(#series, #site, #values);
            match has_timetable {
                true => {
                    TimetableOptions::begin(private, quote!(#private::#guard::begin_at), arguments)
                }
                false => quote!(#private::#guard::begin(#arguments)),
            }
        };
        let mut body = self.branch(
            (kind, &name.map_or(quote!(""), Expr::into_token_stream), message),
            begin,
            // The records inside an async span that is filtered out lie in its parent.
            Some(if kind == "AsyncSpan" { self.in_parent(unrecorded) } else { unrecorded }),
        )?;
        if let Some(labels) = &self.labels {
            body = labels.around(private, "Histogram", body);
        }
        if has_timetable {
            body = self.timetable.around(private, body);
        }
        if has_timetable || self.labels.is_some() {
            let off = quote!(#private::#guard::unrecorded(&#private::NO_SERIES));
            // The site's own marker is now inside a block, where the metric cannot see it.
            body = quote!(#marker if #private::ENABLED #body else { #off });
        }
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
        adjust: TokenStream,
        function: &str,
        first: TokenStream,
        body: impl FnOnce(TokenStream) -> TokenStream,
    ) -> Result<TokenStream> {
        let (private, message, function) =
            (&self.private, message.check()?, format_ident!("{function}"));
        let (marker, value) =
            (marker(), self.value("Event", &self.level, self.target.as_ref(), &"", &message));
        let body = body(message.with_values(private, self.is_strict, |values| {
            self.in_parent(call(quote!(#private::#function), first, values))
        }));
        let mentions = &self.mentions;
        Ok(quote!({
            #marker
            #mentions
            static __RINGTAPE_SITE: #private::Site = #value #adjust;
            #body
        }))
    }

    fn fatal(&self, message: Message) -> Result<TokenStream> {
        self.unfiltered(message, quote!(), "fatal", quote!(&__RINGTAPE_SITE), |call| call)
    }

    fn print(&self, message: Message) -> Result<TokenStream> {
        let private = &self.private;
        let ticket = local("ticket", Span::call_site());
        let body = |call| {
            quote!(if #private::ENABLED {
                if let ::core::option::Option::Some(#ticket) = __RINGTAPE_SITE.ticket() { #call }
            })
        };
        self.unfiltered(message, quote!(.printing()), "emit", quote!(#ticket), body)
    }

    fn tap(&self, input: ParseStream<'_>) -> Result<TokenStream> {
        let ahead = input.fork();
        let has_message = argument::<LitStr>(&ahead).is_ok() && !ahead.is_empty();
        let message = has_message.then(|| Message::from_literal(input)).transpose()?;
        let (tapped, value): (Expr, _) = (argument(input)?, local("value", Span::call_site()));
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
        message.format.push_str(lead);
        message.last = Some(("backtrace", parse_quote!(#private::Backtrace::capture())));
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
