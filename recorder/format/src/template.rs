//! Format strings. One parser serves the macros and the decoder.

use crate::spec::{Spec, Style};
use std::fmt::{self, Write};

/// Which value a placeholder, a width or a precision refers to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Arg {
    /// By position. `{}` and `.*` count up from zero.
    Index(usize),
    /// By name.
    Name(String),
}

/// One `{…}`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placeholder<A = Arg> {
    /// The value to print.
    pub value: A,
    /// The options that are written out.
    pub spec: Spec,
    /// The value that gives the width.
    pub width: Option<A>,
    /// The value that gives the precision.
    pub precision: Option<A>,
}

/// A format string: text before each placeholder, and after the last.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Template<A = Arg> {
    /// Each placeholder, after the text that leads up to it.
    pub pieces: Vec<(String, Placeholder<A>)>,
    /// The text after the last placeholder.
    pub tail: String,
}

impl Template {
    /// Parses the syntax of `format!`. The error says what is wrong.
    pub fn parse(source: &str) -> Result<Self, String> {
        let mut parser = Parser { rest: source, next_index: 0 };
        let (mut pieces, mut text) = (Vec::new(), String::new());
        while let Some(c) = parser.next() {
            match c {
                '{' | '}' if parser.eat(c) => text.push(c),
                '{' => pieces.push((std::mem::take(&mut text), parser.placeholder()?)),
                '}' => return Err("unmatched `}`; write `}}` to print one".to_owned()),
                c => text.push(c),
            }
        }
        Ok(Self { pieces, tail: text })
    }
}

impl<A> Template<A> {
    /// The same template with every reference to a value replaced.
    pub fn resolve<B, E>(self, mut find: impl FnMut(A) -> Result<B, E>) -> Result<Template<B>, E> {
        let mut pieces = Vec::with_capacity(self.pieces.len());
        for (text, Placeholder { value, spec, width, precision }) in self.pieces {
            let value = find(value)?;
            let width = width.map(&mut find).transpose()?;
            let precision = precision.map(&mut find).transpose()?;
            pieces.push((text, Placeholder { value, spec, width, precision }));
        }
        Ok(Template { pieces, tail: self.tail })
    }
}

impl fmt::Display for Arg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Arg::Index(index) => index.fmt(f),
            Arg::Name(name) => name.fmt(f),
        }
    }
}

/// Writes a format string that parses to this template, with every position spelled out.
impl<A: fmt::Display> fmt::Display for Template<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (text, Placeholder { value, spec, width, precision }) in &self.pieces {
            let mut options = String::new();
            if let Some((fill, side)) = spec.align {
                options.extend([fill, char::from(side)]);
            }
            let flags = [(spec.plus, '+'), (spec.alternate, '#'), (spec.zero, '0')];
            options.extend(flags.iter().filter(|(on, _)| *on).map(|(_, flag)| flag));
            for (lead, arg, fixed) in [("", width, spec.width), (".", precision, spec.precision)] {
                match (arg, fixed) {
                    (Some(arg), _) => write!(options, "{lead}{arg}$")?,
                    (None, Some(count)) => write!(options, "{lead}{count}")?,
                    (None, None) => {}
                }
            }
            options.push_str(Style::ALL[spec.style as usize].1);
            let colon = if options.is_empty() { "" } else { ":" };
            write!(f, "{}{{{value}{colon}{options}}}", literally(text))?;
        }
        f.write_str(&literally(&self.tail))
    }
}

struct Parser<'a> {
    rest: &'a str,
    next_index: usize,
}

impl<'a> Parser<'a> {
    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn eat(&mut self, c: char) -> bool {
        self.rest.strip_prefix(c).map(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) =
            self.rest.split_at(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()));
        taken
    }

    fn take_index(&mut self) -> Arg {
        self.next_index += 1;
        Arg::Index(self.next_index - 1)
    }

    /// A number or a name, if one comes next.
    fn arg(&mut self) -> Result<Option<Arg>, String> {
        let digits = self.take_while(|c| c.is_ascii_digit());
        if !digits.is_empty() {
            let number: u16 = digits.parse().map_err(|_| format!("{digits} is above 65535"))?;
            return Ok(Some(Arg::Index(number.into())));
        }
        let name = self.take_while(|c| {
            c == '_' || c.is_alphanumeric() || !(c.is_ascii() || c.is_whitespace())
        });
        Ok((!name.is_empty()).then(|| Arg::Name(name.to_owned())))
    }

    /// A width or precision: written out, or taken from a value.
    fn count(&mut self) -> Result<(Option<u16>, Option<Arg>), String> {
        let start = self.rest;
        Ok(match self.arg()? {
            Some(arg) if self.eat('$') => (None, Some(arg)),
            Some(Arg::Index(count)) => (Some(count as u16), None),
            _ => {
                self.rest = start;
                (None, None)
            }
        })
    }

    fn placeholder(&mut self) -> Result<Placeholder, String> {
        let value = self.arg()?;
        let (mut spec, mut width, mut precision) = (Spec::default(), None, None);
        self.take_while(char::is_whitespace);
        if self.eat(':') {
            spec.align = self.alignment();
            spec.plus = self.eat('+');
            if !spec.plus {
                self.eat('-');
            }
            spec.alternate = self.eat('#');
            spec.zero = !self.rest.starts_with("0$") && self.eat('0');
            (spec.width, width) = self.count()?;
            if self.eat('.') {
                (spec.precision, precision) = match self.eat('*') {
                    true => (None, Some(self.take_index())),
                    false => self.count()?,
                };
            }
            let letters = self.take_while(|c| c.is_alphanumeric() || c == '?');
            let style = Style::ALL.iter().find(|(_, spelled)| *spelled == letters);
            spec.style = style.ok_or_else(|| format!("unknown format trait `{letters}`"))?.0;
            self.take_while(char::is_whitespace);
        }
        match self.next() {
            Some('}') => {}
            Some(c) => {
                return Err(format!("expected `}}`, found `{c}`; write `{{{{` to print `{{`"));
            }
            None => return Err("expected `}`, but the string ends; write `{{` to print `{`".into()),
        }
        let value = value.unwrap_or_else(|| self.take_index());
        Ok(Placeholder { value, spec, width, precision })
    }

    fn alignment(&mut self) -> Option<(char, u8)> {
        let mut ahead = self.rest.chars();
        let fill = match (ahead.next()?, ahead.next()) {
            (_, Some('<' | '^' | '>')) => self.next()?,
            ('<' | '^' | '>', _) => ' ',
            _ => return None,
        };
        Some((fill, self.next()? as u8))
    }
}

/// `text` as a format string that prints it.
pub fn literally(text: &str) -> String {
    text.replace('{', "{{").replace('}', "}}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_are_counted_as_format_counts_them() {
        let template = Template::parse("{{{} {:.*} {a:é^+#0w$.2x?} {0:1$}{:05}}}").unwrap();
        assert_eq!(template.to_string(), "{{{0} {2:.1$} {a:é^+#0w$.2x?} {0:1$}{3:05}}}");
        assert_eq!(Template::parse(&template.to_string()), Ok(template));
    }

    #[test]
    fn mistakes_are_errors() {
        for source in ["{", "}", "{:z}", "{a.b}", "{:99999}", "{:?x}"] {
            assert!(Template::parse(source).is_err(), "{source}");
        }
    }
}
