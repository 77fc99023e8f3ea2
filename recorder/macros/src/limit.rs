//! `first:` and `every:`: a second test, after the switch and before the arguments.

use crate::extra::Extra;
use crate::hygiene::local;
use proc_macro2::{Span, TokenStream};
use quote::quote;
use ringtape_format::catalog::{SKIPPED, SKIPPED_AT, SKIPPED_MESSAGE};
use syn::{Expr, ExprLit, Ident, Lit, LitInt};

pub struct LimitOption {
    /// `first` or `every`, which is also the method that decides.
    pub key: Ident,
    amount: Expr,
}

fn pass() -> Ident {
    local("pass", Span::call_site())
}

impl LimitOption {
    pub fn new(key: &Ident, mut amount: Expr) -> Self {
        // A bare literal would be an `i32`.
        if let Expr::Lit(ExprLit { lit: Lit::Int(number), .. }) = &mut amount
            && number.suffix().is_empty()
        {
            *number = LitInt::new(&format!("{}i128", number.base10_digits()), number.span());
        }
        Self { key: key.clone(), amount }
    }

    /// The value by which an event says how many calls were skipped before it.
    pub fn extra(&self) -> Extra {
        let pass = pass();
        Extra { name: SKIPPED.into(), is_label: false, value: quote!(#pass.skipped) }
    }

    /// Evaluates `record` unless the call is skipped. `format` is the site's format string.
    pub fn around(
        &self,
        private: &TokenStream,
        format: &TokenStream,
        record: TokenStream,
    ) -> TokenStream {
        let (Self { key, amount }, pass) = (self, pass());
        let place = quote!(::core::concat!(::core::file!(), ":", ::core::line!()));
        quote! {
            static __RINGTAPE_LIMIT: #private::Limit =
                #private::Limit::new(&[(#SKIPPED_MESSAGE, #format), (#SKIPPED_AT, #place)]);
            if let ::core::option::Option::Some(#pass) = __RINGTAPE_LIMIT.#key(#amount) { #record }
        }
    }
}
