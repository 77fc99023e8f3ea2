//! `target:` and `level:`, which may lead any site's arguments.

use crate::fields::is_captured;
use ringtape_format::level::Level;
use syn::{
    Expr, Ident, Result, Token,
    parse::{Parse, ParseStream},
};

#[derive(Default)]
pub struct Options {
    pub target: Option<Expr>,
    pub level: Option<Expr>,
    /// `name:` and `parent:` of `tracing`, and `logger:` of `log`, which have no effect.
    pub ignored: Vec<Expr>,
}

/// Parses one argument, and the comma after it unless it is the last.
pub fn argument<T: Parse>(input: ParseStream<'_>) -> Result<T> {
    let argument = input.parse()?;
    if !input.is_empty() {
        input.parse::<Token![,]>()?;
    }
    Ok(argument)
}

impl Options {
    /// Takes all options that come next.
    pub fn parse(&mut self, input: ParseStream<'_>) -> Result<()> {
        while input.peek(Ident) && input.peek2(Token![:]) && !input.peek2(Token![::]) {
            if is_captured(input) {
                break;
            }
            let key = input.parse()?;
            input.parse::<Token![:]>()?;
            self.set(&key, argument(input)?)?;
        }
        Ok(())
    }

    pub fn set(&mut self, key: &Ident, value: Expr) -> Result<()> {
        if key == "name" || key == "parent" || key == "logger" {
            self.ignored.push(value);
            return Ok(());
        }
        let problem = match key.to_string().as_str() {
            "target" if self.target.replace(value.clone()).is_none() => return Ok(()),
            "level" if self.level.replace(value).is_none() => return Ok(()),
            "target" | "level" => format!("`{key}` is given twice"),
            _ => format!("`{key}` is not an option; the options are `target` and `level`"),
        };
        Err(syn::Error::new(key.span(), problem))
    }
}

/// `Info`, if the level is written as `Level::Info` or `Level::INFO`, of whichever crate. Any other
/// expression is evaluated at run time.
pub fn constant_level(level: &Expr) -> Option<Ident> {
    match level {
        Expr::Group(group) => constant_level(&group.expr),
        Expr::Path(path) => {
            let mut names = path.path.segments.iter().rev().map(|segment| &segment.ident);
            let name = names.next().filter(|_| names.next().is_some_and(|of| of == "Level"))?;
            let mut variants = Level::ALL.iter().map(|level| format!("{level:?}"));
            let variant = variants.find(|it| name == it || *name == it.to_uppercase())?;
            Some(Ident::new(&variant, proc_macro2::Span::call_site()))
        }
        _ => None,
    }
}
