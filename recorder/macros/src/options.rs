//! The options that may lead a site's arguments: `target:`, `level:`, `parent:`, `first:`, `every:`,
//! `labels:`, `start:` and `deadline:`.

use crate::{
    argument::argument, fields::is_captured, labels::Labels, limit::LimitOption,
    timetable::TimetableOptions,
};
use ringtape_format::level::Level;
use syn::{Error, Expr, Ident, Result, Token, parse::ParseStream};

#[derive(Default)]
pub struct Options {
    pub target: Option<Expr>,
    pub level: Option<Expr>,
    pub parent: Option<Expr>,
    /// `name:` of `tracing`, and `logger:` of `log`, which have no effect.
    pub ignored: Vec<Expr>,
    pub limit: Option<LimitOption>,
    pub labels: Option<Labels>,
    pub timetable: TimetableOptions,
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
            self.set(&key, input)?;
        }
        Ok(())
    }

    /// Takes the value of an option.
    pub fn set(&mut self, key: &Ident, input: ParseStream<'_>) -> Result<()> {
        let was_set = match key.to_string().as_str() {
            "target" => self.target.replace(argument(input)?).is_some(),
            "level" => self.level.replace(argument(input)?).is_some(),
            "parent" => self.parent.replace(argument(input)?).is_some(),
            "name" | "logger" => {
                self.ignored.push(argument(input)?);
                false
            }
            "labels" => self.labels.replace(argument(input)?).is_some(),
            "start" => self.timetable.start.replace((key.clone(), argument(input)?)).is_some(),
            "deadline" => {
                self.timetable.deadline.replace((key.clone(), argument(input)?)).is_some()
            }
            "first" | "every" => {
                match self.limit.replace(LimitOption::new(key, argument(input)?)) {
                    Some(other) if other.key != *key => {
                        return Err(Error::new(
                            key.span(),
                            "a site takes `first` or `every`, not both",
                        ));
                    }
                    other => other.is_some(),
                }
            }
            _ => {
                let options =
                    "`target`, `level`, `first`, `every`, `labels`, `start` and `deadline`";
                let problem = format!("`{key}` is not an option; the options are {options}");
                return Err(Error::new(key.span(), problem));
            }
        };
        if was_set {
            Err(Error::new(key.span(), format!("`{key}` is given twice")))
        } else {
            Ok(())
        }
    }

    /// Fails if any option was given that this kind of site does not take.
    pub fn check(&self, kind: &str) -> Result<()> {
        let is_event = matches!(kind, "event" | "call" | "tap" | "row" | "backtrace");
        if let Some(LimitOption { key, .. }) = self.limit.as_ref().filter(|_| !is_event) {
            let problem = format!("this macro cannot be limited; `{key}` is for events");
            return Err(Error::new(key.span(), problem));
        }
        let is_span = matches!(kind, "span" | "async_span");
        if let Some(key) = self.timetable.key().filter(|_| !is_span) {
            let problem = format!("only spans take `{key}:`; a field is written `{key} = …`");
            return Err(Error::new(key.span(), problem));
        }
        match self.labels.as_ref().filter(|_| !is_span) {
            Some(labels) => Err(Error::new(labels.span, "only totals and spans have labels")),
            None => Ok(()),
        }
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
