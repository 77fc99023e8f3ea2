//! The code that evaluates a message's values, and hands them on.

use crate::text::Text;
use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use ringtape_format::{
    spec::{Spec, Style},
    template::Placeholder,
};
use syn::{Expr, Ident, spanned::Spanned};

/// One recorded value. An argument that is printed in two ways is recorded twice, because a value that
/// is formatted at the call can serve only one way.
pub struct Value {
    pub argument: usize,
    pub printed: Option<Placeholder<usize>>,
    pub is_count: bool,
    /// A field without `%` or `?`.
    pub is_bare: bool,
}

/// A message that has passed its checks.
#[derive(Default)]
pub struct CheckedMessage {
    pub format: Text,
    /// A line for each value: its name, and any note.
    pub names: Text,
    pub arguments: Vec<Expr>,
    pub values: Vec<Value>,
    /// Whether a field needs `display` and `debug` in scope.
    pub uses_wrappers: bool,
}

impl CheckedMessage {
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
        is_strict: bool,
        call: impl FnOnce(Vec<TokenStream>) -> TokenStream,
    ) -> TokenStream {
        let call =
            call(self.values.iter().map(|it| self.carried(it, private, is_strict)).collect());
        if self.arguments.is_empty() {
            return call;
        }
        let variables = (0..self.arguments.len()).map(|index| self.variable(index));
        let borrowed =
            self.arguments.iter().map(|value| quote_spanned!(Span::mixed_site()=> &(#value)));
        let all = quote!(match (#(#borrowed,)*) { (#(#variables,)*) => #call });
        match self.uses_wrappers {
            true => quote!(#[allow(unused_imports)] use #private::wrappers::*; #all),
            false => all,
        }
    }

    fn variable(&self, argument: usize) -> Ident {
        let place = Span::mixed_site().located_at(self.arguments[argument].span());
        format_ident!("__ringtape_value_{argument}", span = place)
    }

    /// Method lookup chooses between deferring and formatting: see `ringtape`'s `placeholder`.
    fn carried(&self, value: &Value, private: &TokenStream, is_strict: bool) -> TokenStream {
        let variable = self.variable(value.argument);
        let counted = match value.is_count {
            true => quote!(#private::placeholder::count(#variable)),
            false => quote!(#variable),
        };
        let Some(style) = value.printed.as_ref().map(|placeholder| placeholder.spec.style) else {
            return quote!(*#counted);
        };
        // With the value's own span, a missing trait is reported there.
        let place = self.arguments[value.argument].span();
        let method = |name: &str| format_ident!("ringtape_{name}", span = place);
        let (start, carry) = match value.is_bare {
            true => (quote!(field(#counted)), method("field")),
            false => (quote!(value(#counted, 0)), method(method_for(style))),
        };
        let lookup =
            |start: TokenStream, method: Ident| quote_spanned!(place=> { #start }.#method());
        let mut carried = lookup(quote!(#private::placeholder::#start), carry);
        if style == Style::Display && value.printed.as_ref().is_some_and(is_padded) {
            carried = quote!(#private::placeholder::padded(#carried));
        }
        if !is_strict {
            return carried;
        }
        let check = method("check");
        let check = match style {
            Style::Pointer => quote!(()),
            _ if style.is_debug() => lookup(quote!(#private::strict::debugged(#variable)), check),
            _ => lookup(quote!(#private::strict::styled(#variable)), check),
        };
        quote!(#private::strict::deferred(#check, #carried))
    }
}

/// Values as one argument: `(a, (b, ()))`.
pub fn list(values: Vec<TokenStream>) -> TokenStream {
    values.into_iter().rev().fold(quote!(()), |rest, value| quote!((#value, #rest)))
}

fn is_padded(Placeholder { spec, width, precision, .. }: &Placeholder<usize>) -> bool {
    spec.width.or(spec.precision).is_some() || width.or(*precision).is_some()
}

fn optional(value: Option<impl quote::ToTokens>) -> TokenStream {
    value.map_or(quote!(::core::option::Option::None), |v| quote!(::core::option::Option::Some(#v)))
}

fn method_for(style: Style) -> &'static str {
    match style {
        Style::Display => "display",
        Style::LowerHex => "lower_hex",
        Style::UpperHex => "upper_hex",
        Style::Octal => "octal",
        Style::Binary => "binary",
        Style::LowerExp => "lower_exp",
        Style::UpperExp => "upper_exp",
        Style::Pointer => "pointer",
        Style::Debug | Style::DebugLowerHex | Style::DebugUpperHex => "debug",
    }
}
