//! Has a function's body yield its value as a block, so that `#[timed]` can see the value.
//!
//! A closure would do the same, but it has no caller to track, and shows in backtraces.

use crate::hygiene::local;
use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{
    Block, Expr, Item, Lifetime, parse_quote, parse_quote_spanned,
    spanned::Spanned,
    visit_mut::{self, VisitMut},
};

struct Exits {
    label: Lifetime,
    /// The function that stands for `?`, if that is to leave the block too.
    branch: Option<TokenStream>,
}

/// `body` as an expression. A macro that has a `return` of its own still leaves the function.
pub fn as_block(mut body: Block, branch: Option<TokenStream>) -> TokenStream {
    let label =
        Lifetime { apostrophe: Span::mixed_site(), ident: local("body", Span::call_site()) };
    Exits { label: label.clone(), branch }.visit_block_mut(&mut body);
    quote!(#label: #body)
}

/// Whether `body` calls any macro, which may have a `return` of its own.
pub fn has_macro(body: &Block) -> bool {
    struct Found(bool);
    impl VisitMut for Found {
        fn visit_macro_mut(&mut self, _: &mut syn::Macro) {
            self.0 = true;
        }
    }
    let mut found = Found(false);
    found.visit_block_mut(&mut body.clone());
    found.0
}

impl VisitMut for Exits {
    fn visit_item_mut(&mut self, _: &mut Item) {}

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        if matches!(expr, Expr::Closure(_) | Expr::Async(_) | Expr::Const(_) | Expr::TryBlock(_)) {
            return;
        }
        visit_mut::visit_expr_mut(self, expr);
        let (label, value) = (&self.label, local("value", Span::call_site()));
        match (&*expr, &self.branch) {
            (Expr::Return(exit), _) => {
                let (attrs, value) = (exit.attrs.clone(), exit.expr.clone());
                let (break_token, label) = (Default::default(), Some(label.clone()));
                *expr = Expr::Break(syn::ExprBreak { attrs, break_token, label, expr: value });
            }
            (Expr::Try(tried), Some(branch)) => {
                let (inner, place) = (&tried.expr, tried.span());
                let branched: Expr = parse_quote_spanned!(place=> #branch(#inner));
                *expr = parse_quote!((match #branched {
                    ::core::result::Result::Ok(#value) => #value,
                    ::core::result::Result::Err(#value) => break #label #value,
                }));
            }
            _ => {}
        }
    }
}
