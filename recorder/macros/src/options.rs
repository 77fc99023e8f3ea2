//! `target:` and `level:`, which may lead any site's arguments.

use ringtape_format::level::Level;
use syn::{
    Expr, Ident, Result, Token,
    parse::{Parse, ParseStream},
};

#[derive(Default)]
pub struct Options {
    pub target: Option<Expr>,
    pub level: Option<Expr>,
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
            let key = input.parse()?;
            input.parse::<Token![:]>()?;
            self.set(&key, argument(input)?)?;
        }
        Ok(())
    }

    pub fn set(&mut self, key: &Ident, value: Expr) -> Result<()> {
        let problem = match key.to_string().as_str() {
            "target" if self.target.replace(value.clone()).is_none() => return Ok(()),
            "level" if self.level.replace(value).is_none() => return Ok(()),
            "target" | "level" => format!("`{key}` is given twice"),
            _ => format!("`{key}` is not an option; the options are `target` and `level`"),
        };
        Err(syn::Error::new(key.span(), problem))
    }
}

/// `Info`, if the level is written as `Level::Info`. Any other expression is evaluated at run time.
pub fn constant_level(level: &Expr) -> Option<&Ident> {
    match level {
        Expr::Group(group) => constant_level(&group.expr),
        Expr::Path(path) => {
            let mut names = path.path.segments.iter().rev().map(|segment| &segment.ident);
            let is_variant =
                |name: &&Ident| Level::ALL.iter().any(|level| **name == format!("{level:?}"));
            names.next().filter(is_variant).filter(|_| names.next().is_some_and(|of| of == "Level"))
        }
        _ => None,
    }
}
