//! A site's entry, read without the allocator, as a signal handler must.

use super::SiteKind;
use crate::{
    level::{self, Level},
    schema::Leaf,
    shorten::ValueTypes,
    text::CUT_MARK,
    value::{MaybeCut, Value, read_leaf},
    wire::Reader,
};
use std::fmt::{self, Write};

/// The most bytes of one text that are written, so that its end fits a line on stderr.
const MAX_TEXT: usize = 1500;

/// The parts of a [`Site`](super::Site) that can be borrowed from its entry.
pub struct SiteOutline<'a> {
    /// The site's level.
    pub level: Level,
    /// The code of the site's [`SiteKind`].
    kind: u8,
    /// The site's line, or zero.
    pub line: u32,
    /// The site's subsystem.
    pub target: &'a str,
    /// The site's source file.
    pub file: &'a str,
    format: &'a str,
    /// The list of the site's values' names, and then their types.
    values: &'a [u8],
}

impl<'a> SiteOutline<'a> {
    /// Reads the outline from a site's whole entry.
    pub fn from_entry(entry: &'a [u8]) -> Option<Self> {
        let mut reader = Reader(entry.get(5..)?);
        let [_, _, kind, level] = reader.array().ok()?;
        let line = reader.number().ok()?;
        let mut text = || str::from_utf8(reader.bytes().ok()?).ok();
        let (target, file, _function, _name, format) =
            (text()?, text()?, text()?, text()?, text()?);
        let level = level::from_code(level)?;
        Some(Self { level, kind, line, target, file, format, values: reader.0 })
    }

    /// Whether the site is of this kind.
    pub fn is(&self, kind: SiteKind) -> bool {
        self.kind == kind as u8
    }

    /// The types of the site's values.
    pub fn types(&self) -> Option<ValueTypes<'a>> {
        let mut reader = Reader(self.values);
        let count = reader.number().ok()?;
        (0..count).try_for_each(|_| reader.bytes().ok().map(drop))?;
        Some(ValueTypes { count, bytes: reader.0 })
    }

    /// Writes an event's message as far as that is simple. A value shows as `{…}` if it has
    /// options, or if it or an earlier one has parts.
    pub fn write_message(&self, payload: &[u8], out: &mut impl Write) -> fmt::Result {
        let (mut rest, mut next) = (self.format, 0);
        while let Some(at) = rest.find(['{', '}']) {
            out.write_str(&rest[..at])?;
            rest = &rest[at..];
            if rest.starts_with("{{") || rest.starts_with("}}") {
                out.write_str(&rest[..1])?;
                rest = &rest[2..];
                continue;
            }
            let Some((inside, after)) = rest[1..].split_once('}') else { break };
            let (argument, options) = inside.split_once(':').unwrap_or((inside, ""));
            // Such a precision takes a value of its own.
            next += usize::from(options.contains(".*"));
            let position = if argument.is_empty() { Some(next) } else { argument.parse().ok() };
            next += usize::from(argument.is_empty());
            let value =
                self.value(payload, position, argument).filter(|_| matches!(options, "" | "?"));
            match value.and_then(|value| write_simple(&value, out)) {
                Some(written) => written?,
                None => out.write_str("{…}")?,
            }
            rest = after;
        }
        out.write_str(rest)
    }

    /// The value at `position`, or without one the first that has `name`.
    fn value<'p>(
        &self,
        payload: &'p [u8],
        position: Option<usize>,
        name: &str,
    ) -> Option<Value<'p>> {
        let (mut entry, mut position) = (Reader(self.values), position);
        let count: usize = entry.number().ok()?;
        for at in 0..count {
            let is_named = entry.bytes().ok()? == name.as_bytes();
            position = position.or(is_named.then_some(at));
        }
        let mut payload = Reader(payload);
        let mut next = || read_leaf(Leaf::from_tag(entry.u8().ok()?)?, &mut payload).ok();
        (0..position.filter(|&at| at < count)?).try_for_each(|_| next().map(drop))?;
        next()
    }
}

/// `None` if the value is not a number, a time, an address or text.
fn write_simple(value: &Value<'_>, out: &mut impl Write) -> Option<fmt::Result> {
    Some(match value {
        Value::Bool(value) => write!(out, "{value}"),
        Value::Char(value) => write!(out, "{value}"),
        Value::Unsigned(value) => write!(out, "{value}"),
        Value::Signed(value, _) => write!(out, "{value}"),
        Value::F32(value) => write!(out, "{value}"),
        Value::F64(value) => write!(out, "{value}"),
        Value::Duration(value) => write!(out, "{value:?}"),
        Value::Ip(value) => write!(out, "{value}"),
        Value::Socket(value) => write!(out, "{value}"),
        Value::Str(text) | Value::Text(text) => write_text(*text, out),
        Value::Path(path) => write_text(path.with(str::from_utf8(path.part).ok()?), out),
        _ => return None,
    })
}

fn write_text(text: MaybeCut<&str>, out: &mut impl Write) -> fmt::Result {
    let (head, pieces) = text.with(text.part.as_bytes()).capped(MAX_TEXT, true);
    let at = head.gap_at(head.part).min(pieces[0].len());
    let [start, middle, end] = [&pieces[0][..at], &pieces[0][at..], pieces[1]]
        .map(|piece| str::from_utf8(piece).unwrap_or_default());
    out.write_str(start)?;
    head.gap.iter().try_for_each(|gap| write!(out, "{gap}"))?;
    write!(out, "{middle}{end}{}", if head.cut { CUT_MARK } else { "" })
}
