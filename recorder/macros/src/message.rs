//! A format string and its arguments, checked as `format!` checks them.

use crate::options::argument;
use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use ringtape_format::{
    record::MAX_FIELDS,
    spec::{Spec, Style},
    template::{Arg, Placeholder, Template},
};
use syn::{
    Error, Expr, Ident, LitStr, Result, Token, ext::IdentExt, parse::ParseStream, spanned::Spanned,
};

pub struct Argument {
    /// Empty if it has none.
    pub name: String,
    pub value: Expr,
}

pub struct Message {
    pub format: String,
    /// Captured names are looked up where this is.
    pub span: Span,
    pub arguments: Vec<Argument>,
}

/// One recorded value. An argument that is printed in two ways is recorded twice, because one
/// that is formatted at the call can serve only one.
struct Value {
    argument: usize,
    printed: Option<Placeholder<usize>>,
    is_count: bool,
}

/// A message that has passed its checks.
pub struct Checked {
    pub format: String,
    arguments: Vec<Argument>,
    values: Vec<Value>,
}

impl Message {
    pub fn of(format: String) -> Self {
        Self { format, span: Span::call_site(), arguments: Vec::new() }
    }

    pub fn from_literal(input: ParseStream<'_>) -> Result<Self> {
        let expected = "expected a format string, which must be a literal, as in `format!`";
        if !input.peek(LitStr) {
            return Err(input.error(expected));
        }
        let literal: LitStr = argument(input)?;
        Ok(Self { format: literal.value(), span: literal.span(), arguments: Vec::new() })
    }

    pub fn parse(input: ParseStream<'_>) -> Result<Self> {
        let mut message = Self::from_literal(input)?;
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

    /// As [`parse`](Self::parse), but there may be nothing at all.
    pub fn parse_optional(input: ParseStream<'_>) -> Result<Self> {
        if input.is_empty() { Ok(Self::of(String::new())) } else { Self::parse(input) }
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
        self.arguments.push(Argument { name, value: syn::parse_quote!(#variable) });
        Ok(self.arguments.len() - 1)
    }

    pub fn check(mut self) -> Result<Checked> {
        let given = self.arguments.len();
        let mut template = self.template()?.resolve(|wanted| self.find(wanted, given))?;
        let unused = |argument| Value { argument, printed: None, is_count: false };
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
                values.push(Value { argument, printed, is_count: false });
            }
        }
        if let Some(unused) = values.iter().find(|value| value.printed.is_none() && !value.is_count)
        {
            let argument = &self.arguments[unused.argument].value;
            return Err(Error::new_spanned(argument, "argument never used by the format string"));
        } else if values.len() > MAX_FIELDS {
            return Err(Error::new(self.span, format!("an event has at most {MAX_FIELDS} values")));
        }
        let is_rewritten = values.len() > self.arguments.len();
        let format = if is_rewritten { template.to_string() } else { self.format };
        Ok(Checked { format, arguments: self.arguments, values })
    }
}

impl Checked {
    /// Each value's name, followed by a newline.
    pub fn fields(&self) -> String {
        self.values
            .iter()
            .map(|value| format!("{}\n", self.arguments[value.argument].name))
            .collect()
    }

    /// Each value's options, or nothing if none has any.
    pub fn specs(&self, private: &TokenStream) -> TokenStream {
        let options = |value: &Value| {
            let Placeholder { spec, width, precision, .. } = value.printed.clone()?;
            let is_hex = matches!(spec.style, Style::DebugLowerHex | Style::DebugUpperHex);
            let spec = Spec { style: if is_hex { spec.style } else { Style::Display }, ..spec };
            Some((spec, width, precision)).filter(|all| *all != Default::default())
        };
        if self.values.iter().all(|value| options(value).is_none()) {
            return quote!(&[]);
        }
        let specs = self.values.iter().map(|value| {
            let (spec, width_value, precision_value) = options(value).unwrap_or_default();
            let Spec { plus, alternate, zero, .. } = spec;
            let style = format_ident!("{}", format!("{:?}", spec.style));
            let align = optional(spec.align.map(|(fill, side)| quote!((#fill, #side))));
            let [width, precision] = [spec.width, spec.precision].map(optional);
            let [width_value, precision_value] = [width_value, precision_value]
                .map(|index| optional(index.map(|index| index as u8)));
            quote!(#private::ValueSpec {
                spec: #private::Spec {
                    align: #align, plus: #plus, alternate: #alternate, zero: #zero,
                    width: #width, precision: #precision, style: #private::Style::#style,
                },
                width: #width_value,
                precision: #precision_value,
            })
        });
        quote!(&[#(#specs),*])
    }

    /// Evaluates each argument once, by reference, and gives `call` the values as they are carried.
    pub fn with_values(
        &self,
        private: &TokenStream,
        call: impl FnOnce(Vec<TokenStream>) -> TokenStream,
    ) -> TokenStream {
        let variable = |index: usize| {
            let place = Span::mixed_site().located_at(self.arguments[index].value.span());
            format_ident!("value_{index}", span = place)
        };
        let carried = self.values.iter().map(|value| {
            let variable = variable(value.argument);
            let counted = match value.is_count {
                true => quote!(#private::placeholder::count(#variable)),
                false => quote!(#variable),
            };
            match value.printed.as_ref().map(|placeholder| placeholder.spec.style) {
                None => quote!(*#counted),
                Some(Style::Pointer) => quote!(#private::placeholder::pointer(#counted)),
                Some(style) => {
                    let check = Ident::new(check_for(style), variable.span());
                    quote!(#private::placeholder::#check(#counted))
                }
            }
        });
        let call = call(carried.collect());
        if self.arguments.is_empty() {
            return call;
        }
        let variables = (0..self.arguments.len()).map(variable);
        let borrowed = self
            .arguments
            .iter()
            .map(|Argument { value, .. }| quote_spanned!(Span::mixed_site()=> &(#value)));
        quote!(match (#(#borrowed,)*) { (#(#variables,)*) => #call })
    }
}

/// Values as one argument: `(a, (b, ()))`.
pub fn list(values: Vec<TokenStream>) -> TokenStream {
    values.into_iter().rev().fold(quote!(()), |rest, value| quote!((#value, #rest)))
}

fn optional(value: Option<impl quote::ToTokens>) -> TokenStream {
    value.map_or(quote!(::core::option::Option::None), |v| quote!(::core::option::Option::Some(#v)))
}

/// The function in `ringtape`'s `placeholder` module that has a style's bounds.
fn check_for(style: Style) -> &'static str {
    match style {
        Style::Display => "display",
        Style::LowerHex => "lower_hex",
        Style::UpperHex => "upper_hex",
        Style::Octal => "octal",
        Style::Binary => "binary",
        Style::LowerExp => "lower_exp",
        Style::UpperExp => "upper_exp",
        Style::Debug | Style::DebugLowerHex | Style::DebugUpperHex | Style::Pointer => "debug",
    }
}
