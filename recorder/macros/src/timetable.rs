//! `start:` and `deadline:` on spans.

use crate::{argument::argument, extra::Extra, hygiene::local};
use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{quote, quote_spanned};
use ringtape_format::catalog::{BEFORE, DEADLINE};
use syn::{
    Expr, Ident, Result, Token,
    parse::{ParseStream, Parser},
    spanned::Spanned,
};

/// Each option with its key, for errors to point at.
#[derive(Default)]
pub struct TimetableOptions {
    pub start: Option<(Ident, Expr)>,
    pub deadline: Option<(Ident, Expr)>,
}

/// Moves `start:` and `deadline:` to the front of a macro's arguments, as they may stand anywhere among
/// them.
pub fn to_front(arguments: TokenStream) -> Result<TokenStream> {
    let sort = |input: ParseStream<'_>| {
        let (mut front, mut rest) = (TokenStream::new(), TokenStream::new());
        let mut starts_argument = true;
        while !input.is_empty() {
            if starts_argument && starts_option(input) {
                let (key, _, value): (Ident, Token![:], Expr) =
                    (input.parse()?, input.parse()?, argument(input)?);
                front.extend(quote!(#key: #value,));
            } else {
                starts_argument = input.peek(Token![,]);
                rest.extend([input.parse::<TokenTree>()?]);
            }
        }
        Ok(quote!(#front #rest))
    };
    sort.parse2(arguments)
}

/// Whether one of the options comes next, and not a field of that name such as `start:? = at`.
fn starts_option(input: ParseStream<'_>) -> bool {
    input.fork().parse::<Ident>().is_ok_and(|key| key == "start" || key == "deadline")
        && input.peek2(Token![:])
        && !input.peek2(Token![::])
        && !crate::fields::is_captured(input)
}

fn variable(name: &str) -> Ident {
    local(name, Span::call_site())
}

impl TimetableOptions {
    /// The key of an option that is given.
    pub fn key(&self) -> Option<&Ident> {
        self.start.as_ref().or(self.deadline.as_ref()).map(|(key, _)| key)
    }

    /// What a span's records hold of the two options.
    pub fn extras(&self) -> impl Iterator<Item = Extra> {
        let call = variable("call");
        let extra = |name: &str, value| Extra { name: name.into(), is_label: false, value };
        let before = self.start.as_ref().map(|_| extra(BEFORE, quote!(#call.timetable.before)));
        let deadline =
            self.deadline.as_ref().map(|_| extra(DEADLINE, quote!(#call.timetable.deadline)));
        before.into_iter().chain(deadline)
    }

    /// Evaluates both options once, and then `body`, which may use `options` and `begin`.
    pub fn around(&self, private: &TokenStream, body: TokenStream) -> TokenStream {
        // With the value's own span, a wrong type is reported there.
        let convert = |function: TokenStream, (_, value): &(Ident, Expr)| quote_spanned!(Span::mixed_site().located_at(value.span())=> #function(#value));
        let into_start = quote!(#private::IntoStart::into_start);
        let start = self.start.as_ref().map_or(quote!(()), |it| convert(into_start, it));
        let (nanos, none) = (quote!(#private::Deadline::nanos), quote!(#private::NO_DEADLINE));
        let deadline = self.deadline.as_ref().map_or(none, |it| convert(nanos, it));
        let options = Self::options();
        quote!({ match (#start, #deadline) { (#options) => { #body } } })
    }

    /// The start and the deadline, as two arguments.
    pub fn options() -> TokenStream {
        let [start, deadline] = ["start", "deadline"].map(variable);
        quote!(#start, #deadline)
    }

    /// Reads the clock, and then calls `begin` with the [`extras`](Self::extras) among its arguments.
    pub fn begin(private: &TokenStream, begin: TokenStream, arguments: TokenStream) -> TokenStream {
        let (call, options) = (variable("call"), Self::options());
        quote!({
            let #call = #private::Call::now(#options);
            #begin(#arguments, #call)
        })
    }
}
