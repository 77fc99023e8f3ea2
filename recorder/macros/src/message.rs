//! A format string and its arguments, checked as `format!` checks them, and the fields beside it.

use crate::{
    argument::argument,
    fields::{self, Field, Name},
    literal::text_of,
    text::source_of,
    values::{CheckedMessage, Value},
};
use proc_macro2::{Span, TokenStream};
use ringtape_format::{
    catalog::note,
    record::MAX_FIELDS,
    spec::{Spec, Style},
    template::{Arg, Placeholder, Template, literally},
};
use syn::{
    Error, Expr, Ident, LitStr, Result, Token, ext::IdentExt, parse::ParseStream, parse_quote,
    spanned::Spanned,
};

#[derive(Clone)]
struct Argument {
    /// The argument's name. Empty if it has none.
    name: String,
    value: Expr,
}

#[derive(Clone)]
pub struct Message {
    pub format: String,
    /// Captured names are looked up at this place in the source.
    span: Span,
    arguments: Vec<Argument>,
    fields: Vec<Field>,
    /// A named value that is printed last, after the fields and without its name.
    pub last: Option<(&'static str, Expr)>,
}

impl Message {
    pub fn of(format: String) -> Self {
        let (arguments, fields, last) = Default::default();
        Self { format, span: Span::call_site(), arguments, fields, last }
    }

    pub fn from_literal(input: ParseStream<'_>) -> Result<Self> {
        let literal: LitStr = argument(input)?;
        Ok(Self { span: literal.span(), ..Self::of(literal.value()) })
    }

    /// Fields, a format string with its arguments, or both.
    pub fn parse(input: ParseStream<'_>) -> Result<Self> {
        if input.is_empty() {
            return Err(input.error("expected a format string, or a field such as `id = 7`"));
        }
        Self::parse_optional(input)
    }

    /// At least one field, and nothing else.
    pub fn parse_fields(input: ParseStream<'_>) -> Result<Self> {
        match fields::parse(input)? {
            fields if input.is_empty() && !fields.is_empty() => {
                Ok(Self { fields, ..Self::of(String::new()) })
            }
            _ => Err(input.error("expected a field, such as `status = 503`")),
        }
    }

    /// As [`parse`](Self::parse), but there may be nothing at all.
    pub fn parse_optional(input: ParseStream<'_>) -> Result<Self> {
        let mut fields = fields::parse(input)?;
        let is_message = |it: &Field| matches!(&it.name, Name::Text(name) if name == "message");
        let message = if !input.is_empty() {
            Self::parse_formatted(input)?
        } else if let Some(index) = fields.iter().position(is_message) {
            Self::of_field(fields.remove(index))
        } else {
            Self::of(String::new())
        };
        Ok(Self { fields, ..message })
    }

    /// In `tracing`, a field that is called `message` is the message.
    fn of_field(Field { style, value, .. }: Field) -> Self {
        let format = match (style, text_of(&value)) {
            (None, Some(text)) => return Self::of(literally(&text)),
            (Some(Style::Debug), _) => "{message:?}",
            _ => "{message}",
        };
        Self {
            arguments: vec![Argument { name: "message".into(), value }],
            ..Self::of(format.into())
        }
    }

    fn parse_formatted(input: ParseStream<'_>) -> Result<Self> {
        if !fields::starts_message(input) {
            return Err(input.error("expected a format string, which must be a literal"));
        }
        let literal = input.fork().parse::<LitStr>();
        let format: Expr = argument(input)?;
        let Some(text) = text_of(&format) else {
            // Only the compiler can read this format string, so it formats the whole message.
            let rest: TokenStream = input.parse()?;
            let value = parse_quote!(::core::format_args!(#format, #rest));
            let arguments = vec![Argument { name: String::new(), value }];
            return Ok(Self { arguments, ..Self::of("{}".into()) });
        };
        let span = literal.map_or_else(|_| format.span(), |literal| literal.span());
        let mut message = Self { span, ..Self::of(text) };
        while !input.is_empty() {
            let mut name = String::new();
            if input.peek(Ident::peek_any) && input.peek2(Token![=]) && !input.peek2(Token![==]) {
                name = Ident::parse_any(input)?.unraw().to_string();
                input.parse::<Token![=]>()?;
            }
            message.push(name, argument(input)?)?;
        }
        Ok(message)
    }

    pub fn push(&mut self, name: String, value: Expr) -> Result<()> {
        let mut names = self.arguments.iter().map(|known| &known.name).filter(|n| !n.is_empty());
        if name.is_empty() && names.clone().next().is_some() {
            return Err(Error::new_spanned(
                value,
                "positional arguments cannot follow named arguments",
            ));
        } else if names.any(|known| *known == name) {
            return Err(Error::new_spanned(value, format!("duplicate argument named `{name}`")));
        }
        self.arguments.push(Argument { name, value });
        Ok(())
    }

    pub fn template(&self) -> Result<Template> {
        let invalid = |problem| Error::new(self.span, format!("invalid format string: {problem}"));
        Template::parse(&self.format).map_err(invalid)
    }

    /// The index of the argument that a placeholder refers to. A new name is captured.
    fn find(&mut self, wanted: Arg, given: usize) -> Result<usize> {
        let name = match wanted {
            Arg::Index(index) if index < given => return Ok(index),
            Arg::Index(index) => {
                let problem =
                    format!("the format string needs {} arguments, and has {given}", index + 1);
                return Err(Error::new(self.span, problem));
            }
            Arg::Name(name) => name,
        };
        if let Some(index) = self.arguments.iter().position(|argument| argument.name == name) {
            return Ok(index);
        }
        let parsed = syn::parse_str(&name).or_else(|_| syn::parse_str(&format!("r#{name}")));
        let mut variable: Ident = match parsed {
            _ if name == "self" => Ident::new("self", self.span),
            Ok(variable) => variable,
            Err(_) => {
                return Err(Error::new(self.span, format!("`{name}` cannot name an argument")));
            }
        };
        variable.set_span(self.span);
        self.arguments.push(Argument { name, value: parse_quote!(#variable) });
        Ok(self.arguments.len() - 1)
    }

    pub fn check(mut self) -> Result<CheckedMessage> {
        let given = self.arguments.len();
        let mut template = self.template()?.resolve(|wanted| self.find(wanted, given))?;
        let unused = |argument| Value { argument, printed: None, is_count: false, is_bare: false };
        let mut values: Vec<Value> = (0..self.arguments.len()).map(unused).collect();
        for (_, placeholder) in &mut template.pieces {
            let (argument, printed) = (placeholder.value, Some(placeholder.clone()));
            for count in placeholder.width.into_iter().chain(placeholder.precision) {
                values[count].is_count = true;
            }
            if values[argument].printed.is_none() {
                values[argument].printed = printed;
            } else if let Some(same) = values.iter().position(|value| value.printed == printed) {
                placeholder.value = same;
            } else {
                placeholder.value = values.len();
                values.push(Value { argument, printed, is_count: false, is_bare: false });
            }
        }
        if let Some(unused) = values.iter().find(|value| value.printed.is_none() && !value.is_count)
        {
            let argument = &self.arguments[unused.argument].value;
            return Err(Error::new_spanned(argument, "argument never used by the format string"));
        }
        let mut is_rewritten = values.len() > self.arguments.len();
        // A field keeps its name, and an argument of the same name gives way.
        for Argument { name, .. } in self.arguments.iter_mut().filter(|it| !it.name.is_empty()) {
            if self.fields.iter().any(|it| matches!(&it.name, Name::Text(field) if field == name)) {
                (*name, is_rewritten) = (String::new(), true);
            }
        }
        let mut checked = CheckedMessage::default();
        checked.format.tail = if is_rewritten { template.to_string() } else { self.format };
        for value in &values {
            checked.names.tail += &match &self.arguments[value.argument] {
                Argument { name, value } if name.is_empty() => {
                    format!("{}{}\n", note::SOURCE, source_of(value))
                }
                Argument { name, .. } => format!("{name}\n"),
            };
        }
        checked.arguments = self.arguments.into_iter().map(|argument| argument.value).collect();
        checked.values = values;
        self.fields.into_iter().for_each(|field| add_field(&mut checked, field));
        if let Some((name, value)) = self.last {
            checked.format.tail += &format!("{{{name}:?}}");
            checked.names.tail += &format!("{name}\n");
            add_value(&mut checked, value, Style::Debug, false);
        }
        if checked.values.len() > MAX_FIELDS {
            return Err(Error::new(self.span, format!("an event has at most {MAX_FIELDS} values")));
        }
        Ok(checked)
    }
}

/// Adds ` name=value`, as the bridges print a field.
fn add_field(checked: &mut CheckedMessage, Field { name, style, value }: Field) {
    let CheckedMessage { format, names, values, .. } = checked;
    if !format.is_empty() {
        format.tail.push(' ');
    }
    format.push_name(&name, true);
    let options = if style == Some(Style::Display) { "" } else { ":?" };
    format.tail += &format!("={{{}{options}}}", values.len());
    names.push_name(&name, false);
    names.tail.extend([if style.is_none() { note::BARE } else { "" }, "\n"]);
    checked.uses_wrappers |= fields::uses_wrappers(&value);
    add_value(checked, value, style.unwrap_or(Style::Debug), style.is_none());
}

fn add_value(checked: &mut CheckedMessage, value: Expr, style: Style, is_bare: bool) {
    let argument = checked.arguments.len();
    let printed =
        Placeholder { value: argument, spec: Spec::of(style), width: None, precision: None };
    checked.values.push(Value { argument, printed: Some(printed), is_count: false, is_bare });
    checked.arguments.push(value);
}
