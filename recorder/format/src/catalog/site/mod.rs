//! A call site: as the recorder writes it, and as it is read back.

mod late;

pub use late::{LateParts, write_with_late};

use super::{SITE, write_entry};
use crate::{
    level::{self, Level},
    print::Plan,
    schema::{MAX_NAMED, Schema, TypeId, Types},
    template::{Arg, Template},
    value::{Value, Values},
    wire::{Malformed, Put, Reader},
};
use std::collections::BTreeMap;

/// The name of a limited site's last value, which is how many calls were skipped before the event.
/// It is also the name of the counter of all such calls.
pub const SKIPPED: &str = "ringtape.skipped";
/// The key of that counter's label, whose value is the site's `file:line`.
pub const SKIPPED_AT: &str = "site";
/// The key of that counter's other label, the site's format string, which tells apart the sites of one
/// line.
pub const SKIPPED_MESSAGE: &str = "message";

/// The name of the value of a span with `start:`, which is the nanoseconds from there to the call.
/// It follows the labels.
pub const BEFORE: &str = "ringtape.before";
/// The value of [`BEFORE`] for a start that cannot be right. Such a span is timed from its call.
pub const REFUSED_START: u64 = u64::MAX;
/// The name of the last value of a span with `deadline:`, in nanoseconds from its start.
pub const DEADLINE: &str = "ringtape.deadline";

/// Whether a value of this name comes from an option, and is none of the user's fields.
pub fn is_hidden(name: &str) -> bool {
    matches!(name, SKIPPED | BEFORE | DEADLINE)
}

/// What a site records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum SiteKind {
    /// A message.
    Event,
    /// A message that reads `function(message)`.
    Call,
    /// A timed scope on one thread.
    Span,
    /// A timed scope that may end on another thread.
    AsyncSpan,
    /// A scope that only indents.
    Context,
    /// A row of a table.
    Row,
    /// A panic, with its backtrace.
    Panic,
    /// Fields that a span gains after its start.
    LateFields,
}

/// A call site as the program knows it. It can be written without allocating.
#[derive(Clone, Copy, Debug)]
pub struct SiteSource<'a> {
    /// What the site records.
    pub kind: SiteKind,
    /// The site's level.
    pub level: Level,
    /// The site's line.
    pub line: u32,
    /// The site's subsystem.
    pub target: &'a str,
    /// The site's source file.
    pub file: &'a str,
    /// The name of a span or of a row's table.
    pub name: &'a str,
    /// The site's format string.
    pub format: &'a str,
    /// Each value's name (empty if it has none) and any [`note`], followed by a newline.
    pub fields: &'a str,
}

/// What may follow a name in [`SiteSource::fields`].
pub mod note {
    /// Followed by how a value without a name is written in the source.
    pub const SOURCE: &str = "\0s";
    /// A field without `%` or `?`.
    pub const BARE: &str = "\0b";
    /// A label of a span.
    pub const LABEL: &str = "\0l";
}

/// The flags of a value's note in an entry.
const IS_BARE: u8 = 1;
const IS_LABEL: u8 = 2;
/// The flag of a span's values that are no labels, as format version 1 has no flag for labels.
const IS_NO_LABEL: u8 = 4;

/// The name in a line of [`SiteSource::fields`], and its note.
fn split_note(line: &str) -> (&str, &str) {
    line.split_at(line.bytes().position(|byte| byte == 0).unwrap_or(line.len()))
}

impl SiteSource<'_> {
    /// Writes the site's entry. `types` writes one type for each value; `named` is for [`Schema::new`].
    pub fn write<'b>(
        &self,
        id: u16,
        function: &str,
        types: &dyn Fn(&mut Schema<'_>),
        named: &mut [usize; MAX_NAMED],
        buffer: &'b mut [u8],
    ) -> Option<&'b [u8]> {
        write_entry(buffer, SITE, |out| {
            out.put(&id.to_le_bytes());
            out.put(&[self.kind as u8, self.level as u8]);
            out.put_packed(self.line.into());
            for text in [self.target, self.file, function, self.name, self.format] {
                out.put_str(text);
            }
            self.write_names(out);
            let mut schema = Schema::new(out, named);
            types(&mut schema);
            let (is_whole, has_text) = (schema.is_whole(), schema.has_text);
            self.write_notes(has_text, out);
            is_whole
        })
    }

    fn write_names(&self, out: &mut dyn Put) {
        out.put_packed(self.fields.split_terminator('\n').count() as u64);
        self.fields.split_terminator('\n').for_each(|line| out.put_str(split_note(line).0));
    }

    /// Sources only serve to name what was formatted at the call, so most events need no notes.
    fn write_notes(&self, has_text: bool, out: &mut dyn Put) {
        let notes = || self.fields.split_terminator('\n').map(|line| split_note(line).1);
        let is_span = matches!(self.kind, SiteKind::Span | SiteKind::AsyncSpan);
        if is_span || notes().any(|note| note == note::BARE || has_text && !note.is_empty()) {
            for note in notes() {
                let plain = if is_span { IS_NO_LABEL } else { 0 };
                out.put_u8(match note {
                    note::LABEL => IS_LABEL,
                    note::BARE => IS_BARE | plain,
                    _ => plain,
                });
                out.put_str(
                    note.strip_prefix(note::SOURCE).filter(|_| has_text).unwrap_or_default(),
                );
            }
        }
    }
}

/// One value of a site.
#[derive(Clone, Debug)]
pub struct Field {
    /// The value's name. Empty for a positional argument.
    pub name: String,
    /// The value's type, in [`Site::types`].
    pub type_id: TypeId,
    /// How a positional argument is written, if the file says.
    pub source: String,
    /// Whether the value is an `Option` that prints as what it holds, and with `None` not at all.
    pub is_optional: bool,
    /// Whether the value is a label of a span, if the file says.
    pub is_label: Option<bool>,
}

/// A call site with the types of its values. A site in generic code has one for each set of types.
#[derive(Clone, Debug)]
pub struct Site {
    /// The id by which records name the site. Never zero.
    pub id: u16,
    /// What the site records.
    pub kind: SiteKind,
    /// The site's level.
    pub level: Level,
    /// The site's line.
    pub line: u32,
    /// The site's subsystem.
    pub target: String,
    /// The site's source file.
    pub file: String,
    /// The full path of the function around the site.
    pub function: String,
    /// The name of a span or of a row's table.
    pub name: String,
    /// The site's format string.
    pub format: String,
    /// The site's values, in the order of their bytes. A name can repeat; the value is then the same.
    pub fields: Vec<Field>,
    /// The types of the values.
    pub types: Types,
    /// The format string, with indices into `fields`.
    pub template: Template<usize>,
    /// What the site is made of, if it is the site of a span that has gained fields.
    pub late: Option<LateParts>,
    pub(crate) plan: Option<Plan>,
}

impl Site {
    /// Parses a site's whole entry.
    pub fn from_entry(entry: &[u8]) -> Result<Self, Malformed> {
        Self::read(&mut Reader(entry.get(5..).ok_or(Malformed::SHORT)?))
    }

    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        use SiteKind::*;
        let id = reader.u16()?;
        let kinds = [Event, Call, Span, AsyncSpan, Context, Row, Panic, LateFields];
        let kind = kinds.get(usize::from(reader.u8()?)).copied().unwrap_or(Event);
        let level =
            level::from_code(reader.u8()?).ok_or(Malformed("a site has an unknown level"))?;
        let line = reader.number()?;
        let (target, file, function) = (reader.string()?, reader.string()?, reader.string()?);
        let (name, mut format) = (reader.string()?, reader.string()?);
        let mut types = Types::default();
        let mut fields = Vec::new();
        for name in reader.list(Reader::string)? {
            let type_id = types.read(reader)?;
            fields.push(Field {
                name,
                type_id,
                source: String::new(),
                is_optional: false,
                is_label: None,
            });
        }
        if !reader.0.is_empty() {
            for field in &mut fields {
                let flags = reader.u8()?;
                field.is_label =
                    (flags & (IS_LABEL | IS_NO_LABEL) != 0).then_some(flags & IS_LABEL != 0);
                field.is_optional = flags & IS_BARE != 0 && types.is_option(field.type_id);
                field.source = reader.string()?;
            }
        }
        let mut late = LateParts::read(reader, fields.len())?;
        let mut template = resolve(&format, &fields[late.as_ref().map_or(0, |it| it.count)..])?;
        if let Some(late) = &mut late {
            template = late.extend(template, &mut format, &fields)?;
        }
        if kind == Call {
            let first = template.pieces.first_mut().map_or(&mut template.tail, |(text, _)| text);
            first.insert_str(0, &format!("{}(", function.rsplit("::").next().unwrap_or_default()));
            template.tail.push(')');
        }
        let values: Vec<TypeId> = fields.iter().map(|field| field.type_id).collect();
        let plan = Plan::new(&template, &types, &values)
            .filter(|_| !fields.iter().any(|field| field.is_optional));
        Ok(Self {
            id,
            kind,
            level,
            line,
            target,
            file,
            function,
            name,
            format,
            fields,
            types,
            template,
            late,
            plan,
        })
    }

    /// Whether the site has `first:` or `every:`.
    #[inline]
    pub fn is_limited(&self) -> bool {
        self.fields.last().is_some_and(|field| field.name == SKIPPED)
    }

    /// How many calls were skipped before an event, if the site is limited.
    #[inline]
    pub fn skipped(&self, payload: &[u8]) -> Option<u64> {
        self.unsigned(self.is_limited().then(|| self.fields.len() - 1)?, payload)
    }

    /// The index of [`DEADLINE`] among the site's fields.
    #[inline]
    pub fn deadline_at(&self) -> Option<usize> {
        self.fields.len().checked_sub(1).filter(|&at| self.fields[at].name == DEADLINE)
    }

    /// The index of [`BEFORE`] among the site's fields.
    #[inline]
    pub fn before_at(&self) -> Option<usize> {
        let end = self.deadline_at().unwrap_or(self.fields.len());
        end.checked_sub(1).filter(|&at| self.fields[at].name == BEFORE)
    }

    /// The nanoseconds from a span's `start:` to its call, unless that start was refused.
    #[inline]
    pub fn before(&self, payload: &[u8]) -> Option<u64> {
        self.unsigned(self.before_at()?, payload).filter(|&before| before != REFUSED_START)
    }

    /// A span's deadline, in nanoseconds from its start.
    #[inline]
    pub fn deadline(&self, payload: &[u8]) -> Option<u64> {
        self.unsigned(self.deadline_at()?, payload)
    }

    fn unsigned(&self, index: usize, payload: &[u8]) -> Option<u64> {
        let mut values = Values::new(&self.types, payload);
        match self.fields.iter().map(|field| values.read(field.type_id)).nth(index)?.ok()? {
            Value::Unsigned(number) => Some(number),
            _ => None,
        }
    }

    /// One value for each of `fields`.
    pub fn values<'a>(&'a self, payload: &'a [u8]) -> Result<Vec<Value<'a>>, Malformed> {
        let mut values = Values::new(&self.types, payload);
        self.fields.iter().map(|field| values.read(field.type_id)).collect()
    }
}

fn resolve(format: &str, fields: &[Field]) -> Result<Template<usize>, Malformed> {
    let bad = Malformed("a site's format string does not fit its values");
    let named: BTreeMap<&str, usize> =
        fields.iter().enumerate().rev().map(|(index, field)| (&*field.name, index)).collect();
    Template::parse(format).map_err(|_| bad)?.resolve(|arg| match arg {
        Arg::Index(index) => (index < fields.len()).then_some(index).ok_or(bad),
        Arg::Name(name) => named.get(&*name).copied().ok_or(bad),
    })
}
