//! What events refer to: sites, metrics, modules, threads that ended, and targets.
//!
//! The catalog is a list of entries that only grows. Each is a four-byte length, a kind byte and
//! a body. A reader skips kinds that it does not know, and bytes after the fields that it knows.

use crate::{
    backtrace::{self, Symbol},
    batch::Thread,
    level::{self, Level},
    print::Plan,
    schema::{MAX_NAMED, Schema, TypeId, Types},
    template::{Arg, Template},
    value::{StackFrame, Value, Values},
    wire::{Malformed, Put, Reader, SliceWriter},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

pub(crate) const SITE: u8 = 1;
pub(crate) const METRIC: u8 = 2;
pub(crate) const MODULE: u8 = 3;
pub(crate) const ENDED_THREAD: u8 = 4;
const TARGET: u8 = 5;
pub(crate) const NAMES: u8 = 9;

/// The longest entry, in bytes.
pub const MAX_ENTRY: usize = 60 << 10;

/// The name of a limited site's last value, which is how many calls were skipped before the event.
/// It is also the name of the counter of all such calls.
pub const SKIPPED: &str = "ringtape.skipped";
/// The key of that counter's label, whose value is the site's `file:line`.
pub const SKIPPED_AT: &str = "site";

/// The one label of the series that takes the updates of a name's label sets beyond its bound.
pub const OVERFLOW: (&str, &str) = ("overflow", "true");

/// Writes one entry into `buffer`, unless it does not fit or `body` gives up.
pub(crate) fn write_entry(
    buffer: &mut [u8],
    kind: u8,
    body: impl FnOnce(&mut dyn Put) -> bool,
) -> Option<&[u8]> {
    let mut out = SliceWriter::new(buffer);
    out.put(&[0, 0, 0, 0, kind]);
    let entry = body(&mut out).then(|| out.finish())??;
    let len = entry.len() as u32 - 4;
    entry[..4].copy_from_slice(&len.to_le_bytes());
    (entry.len() <= MAX_ENTRY).then_some(entry)
}

/// The entries in `bytes`, each with its length in front. It ends at one that is cut short.
pub fn entries(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let len = Reader(bytes).u32().ok().filter(|&len| len > 0)?;
        bytes.split_off(..(len as usize).checked_add(4)?)
    })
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
}

/// A call site as the program knows it. It can be written without allocating.
#[derive(Clone, Copy, Debug)]
pub struct SiteSource<'a> {
    /// What it records.
    pub kind: SiteKind,
    /// Its level.
    pub level: Level,
    /// Its line.
    pub line: u32,
    /// Its subsystem.
    pub target: &'a str,
    /// Its source file.
    pub file: &'a str,
    /// The name of a span or of a row's table.
    pub name: &'a str,
    /// Its format string.
    pub format: &'a str,
    /// Each value's name (empty if it has none) and any [`note`], followed by a newline.
    pub fields: &'a str,
}

/// What may follow a name in [`SiteSource::fields`].
pub mod note {
    /// Then how a value without a name is written in the source.
    pub const SOURCE: &str = "\0s";
    /// A field without `%` or `?`.
    pub const BARE: &str = "\0b";
}

/// The name in a line of [`SiteSource::fields`], and its note.
fn split_note(line: &str) -> (&str, &str) {
    line.split_at(line.bytes().position(|byte| byte == 0).unwrap_or(line.len()))
}

impl SiteSource<'_> {
    /// Writes its entry. `types` writes one type for each value; `named` is for [`Schema::new`].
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

    /// Sources only serve to name what was formatted at the call, so most sites need no notes.
    fn write_notes(&self, has_text: bool, out: &mut dyn Put) {
        let notes = || self.fields.split_terminator('\n').map(|line| split_note(line).1);
        if notes().any(|note| note == note::BARE || has_text && !note.is_empty()) {
            for note in notes() {
                out.put_u8((note == note::BARE).into());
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
    /// Empty for a positional argument.
    pub name: String,
    /// Its type, in [`Site::types`].
    pub type_id: TypeId,
    /// How a positional argument is written, if the file says.
    pub source: String,
    /// Whether it is an `Option` that prints as what it holds, and with `None` not at all.
    pub is_optional: bool,
}

/// A call site with the types of its values. A site in generic code has one for each set of types.
#[derive(Clone, Debug)]
pub struct Site {
    /// What records call it. Never zero.
    pub id: u16,
    /// What it records.
    pub kind: SiteKind,
    /// Its level.
    pub level: Level,
    /// Its line.
    pub line: u32,
    /// Its subsystem.
    pub target: String,
    /// Its source file.
    pub file: String,
    /// The full path of the function around it.
    pub function: String,
    /// The name of a span or of a row's table.
    pub name: String,
    /// Its format string.
    pub format: String,
    /// Its values, in the order of their bytes. A name can repeat; the value is then the same.
    pub fields: Vec<Field>,
    /// The types of the values.
    pub types: Types,
    /// The format string, with indices into `fields`.
    pub template: Template<usize>,
    pub(crate) plan: Option<Plan>,
}

impl Site {
    /// Parses a site's whole entry.
    pub fn from_entry(entry: &[u8]) -> Result<Self, Malformed> {
        Self::read(&mut Reader(entry.get(5..).ok_or(Malformed::SHORT)?))
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        use SiteKind::*;
        let id = reader.u16()?;
        let kinds = [Event, Call, Span, AsyncSpan, Context, Row, Panic];
        let kind = kinds.get(usize::from(reader.u8()?)).copied().unwrap_or(Event);
        let level =
            level::from_code(reader.u8()?).ok_or(Malformed("a site has an unknown level"))?;
        let line = reader.number()?;
        let (target, file, function) = (reader.string()?, reader.string()?, reader.string()?);
        let (name, format) = (reader.string()?, reader.string()?);
        let mut types = Types::default();
        let mut fields = Vec::new();
        for name in reader.list(Reader::string)? {
            let type_id = types.read(reader)?;
            fields.push(Field { name, type_id, source: String::new(), is_optional: false });
        }
        if !reader.0.is_empty() {
            for field in &mut fields {
                field.is_optional = reader.u8()? & 1 != 0 && types.is_option(field.type_id);
                field.source = reader.string()?;
            }
        }
        let mut template = resolve(&format, &fields)?;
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
            plan,
        })
    }

    /// Whether it has `first:` or `every:`.
    #[inline]
    pub fn is_limited(&self) -> bool {
        self.fields.last().is_some_and(|field| field.name == SKIPPED)
    }

    /// How many calls were skipped before an event, if the site is limited.
    #[inline]
    pub fn skipped(&self, payload: &[u8]) -> Option<u64> {
        match self.is_limited().then(|| self.values(payload))?.ok()?.last()? {
            &Value::Unsigned(count) => Some(count),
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

/// What a metric's numbers measure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
#[non_exhaustive]
pub enum Unit {
    /// Just numbers.
    #[default]
    Plain,
    /// Time, in nanoseconds.
    Nanoseconds,
    /// Sizes, in bytes.
    Bytes,
}

/// How a metric's values are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
pub enum MetricKind {
    /// Added up.
    Counter,
    /// The last, the least and the greatest.
    Gauge,
    /// Counted in buckets.
    Histogram,
    /// A debug counter's count, skip and limit.
    DebugCounter,
    /// Those of the durations in the histogram of this name whose futures were cancelled.
    Cancelled,
    /// A histogram of the longest poll of each span of this name.
    LongestPolls,
    /// A counter of the time inside the polls of the spans of this name.
    Busy,
}

/// A name that totals are kept under.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Metric {
    /// What cells call it. Never zero.
    pub id: u16,
    /// How its values are kept.
    pub kind: MetricKind,
    /// What they measure.
    pub unit: Unit,
    /// Its name.
    pub name: String,
    /// Its labels and their values, sorted.
    pub labels: Vec<(String, String)>,
}

impl Metric {
    /// Writes the entry of a metric without allocating.
    pub fn write<'b>(
        (id, kind, unit): (u16, MetricKind, Unit),
        name: &str,
        labels: &[(&str, &str)],
        buffer: &'b mut [u8],
    ) -> Option<&'b [u8]> {
        write_entry(buffer, METRIC, |out| {
            out.put(&id.to_le_bytes());
            out.put(&[unit as u8, kind as u8]);
            out.put_str(name);
            out.put_packed(labels.len() as u64);
            labels.iter().flat_map(|&(key, value)| [key, value]).for_each(|text| out.put_str(text));
            true
        })
    }

    /// Writes the entry of a metric that differs from that of `entry` only in id and kind.
    pub fn write_like<'b>(
        entry: &[u8],
        (id, kind): (u16, MetricKind),
        buffer: &'b mut [u8],
    ) -> Option<&'b [u8]> {
        let copy = buffer.get_mut(..entry.len())?;
        copy.copy_from_slice(entry);
        copy[5..7].copy_from_slice(&id.to_le_bytes());
        copy[8] = kind as u8;
        Some(copy)
    }

    /// The bytes of an entry that are equal for metrics that add up: kind, name and labels.
    pub fn identity(entry: &[u8]) -> &[u8] {
        &entry[8..]
    }

    /// Whether a metric's entry has this unit.
    pub fn has_unit(entry: &[u8], unit: Unit) -> bool {
        entry[7] == unit as u8
    }

    fn read(reader: &mut Reader<'_>) -> Result<Option<Self>, Malformed> {
        use MetricKind::*;
        let id = reader.u16()?;
        let units = [Unit::Plain, Unit::Nanoseconds, Unit::Bytes];
        let unit = units.get(usize::from(reader.u8()?)).copied().unwrap_or_default();
        let kinds = [Counter, Gauge, Histogram, DebugCounter, Cancelled, LongestPolls, Busy];
        let kind = kinds.get(usize::from(reader.u8()?)).copied();
        let name = reader.string()?;
        let labels = reader.list(|reader| Ok((reader.string()?, reader.string()?)))?;
        Ok(kind.map(|kind| Self { id, kind, unit, name, labels }))
    }
}

/// An executable or shared library that was loaded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Module<B = Vec<u8>> {
    /// What frames call it.
    pub id: u16,
    /// What was added to the addresses in its file to load it.
    pub bias: u64,
    /// The addresses that it took in memory.
    pub range: std::ops::Range<u64>,
    /// Its build id, or nothing.
    pub build_id: B,
    /// Where its file was.
    pub path: B,
}

impl<B: AsRef<[u8]>> Module<B> {
    /// Writes its entry.
    pub fn write<'b>(&self, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
        write_entry(buffer, MODULE, |out| {
            out.put(&self.id.to_le_bytes());
            [self.bias, self.range.start, self.range.end].iter().for_each(|&at| out.put_packed(at));
            out.put_bytes(self.build_id.as_ref());
            out.put_bytes(self.path.as_ref());
            true
        })
    }
}

impl Module {
    fn read(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let (id, bias, range) =
            (reader.u16()?, reader.packed()?, reader.packed()?..reader.packed()?);
        Ok(Self { id, bias, range, build_id: reader.bytes()?.into(), path: reader.bytes()?.into() })
    }
}

/// A thread's final counts, which outlive its events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EndedThread {
    /// Who it was.
    pub thread: Thread,
    /// How many records it wrote.
    pub written: u64,
    /// How many it could not write.
    pub dropped: u64,
}

impl EndedThread {
    /// Writes its entry.
    pub fn write<'b>(&self, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
        write_entry(buffer, ENDED_THREAD, |out| {
            self.thread.write(out);
            out.put_packed(self.written);
            out.put_packed(self.dropped);
            true
        })
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let thread = Thread::read(reader)?;
        Ok(Self { thread, written: reader.packed()?, dropped: reader.packed()? })
    }
}

/// Writes the entry that says that a site with this target was reached.
pub fn write_target<'b>(target: &str, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
    write_entry(buffer, TARGET, |out| {
        out.put_str(target);
        true
    })
}

/// The entries of one run, parsed.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    sites: Vec<Option<Arc<Site>>>,
    /// By id.
    pub metrics: BTreeMap<u16, Metric>,
    /// By id.
    pub modules: BTreeMap<u16, Module>,
    /// The functions at the frames of its backtraces, if the file was given them.
    pub names: BTreeMap<StackFrame, Vec<Symbol>>,
    /// By serial number. Only the first few thousand threads that end are listed.
    pub ended_threads: BTreeMap<u32, EndedThread>,
    /// Of all sites that were reached, on or off. Empty if the file does not list them.
    pub targets: BTreeSet<String>,
}

impl Catalog {
    /// Adds the entries in `bytes`; adding one twice does no harm. An error costs only the bad ones.
    pub fn extend(&mut self, bytes: &[u8]) -> Result<(), Malformed> {
        self.extend_within(bytes, &mut { usize::MAX })
    }

    /// As [`extend`](Self::extend), but takes about the memory that the entries need from `room`,
    /// and stops when there is none: parsed, an entry can be dozens of times as large.
    pub fn extend_within(&mut self, bytes: &[u8], room: &mut usize) -> Result<(), Malformed> {
        let (mut result, mut left) = (Ok(()), bytes.len());
        for entry in entries(bytes) {
            left -= entry.len();
            if *room == 0 {
                return Err(Malformed("the entries need far more memory than the file explains"));
            }
            result = result.and(self.add(entry).map(|taken| *room = room.saturating_sub(taken)));
        }
        result.and(if left == 0 { Ok(()) } else { Err(Malformed::SHORT) })
    }

    /// Returns about how many bytes of memory that took.
    fn add(&mut self, entry: &[u8]) -> Result<usize, Malformed> {
        if entry.len() > MAX_ENTRY {
            return Err(Malformed("a catalog entry is longer than 60 KiB"));
        }
        let reader = &mut Reader(&entry[4..]);
        let mut parts = 0;
        match reader.u8()? {
            SITE => {
                let site = Site::read(reader)?;
                let index = usize::from(site.id);
                if self.site(site.id).is_none() {
                    let slots = index.saturating_sub(self.sites.len()) / 4;
                    parts = site.plan.as_ref().map_or(0, Plan::size)
                        + site.template.pieces.len()
                        + site.types.nodes.len()
                        + slots
                        + entry.len() / 32;
                }
                self.sites.resize(self.sites.len().max(index + 1), None);
                self.sites[index].get_or_insert_with(|| Arc::new(site));
            }
            METRIC => {
                if let Some(metric) = Metric::read(reader)? {
                    let size = 1 + metric.labels.len();
                    parts = self.metrics.insert(metric.id, metric).map_or(size, |_| 0);
                }
            }
            MODULE => {
                self.modules.extend([Module::read(reader).map(|module| (module.id, module))?])
            }
            NAMES => {
                let (frame, symbols) = backtrace::read_names(reader)?;
                // Of several files, one may be redacted, or made from a stripped binary.
                let detail = |all: &[Symbol]| all.iter().map(|it| 1 + it.file.len()).sum::<usize>();
                let known = self.names.entry(frame).or_default();
                if detail(&symbols) > detail(known) {
                    (parts, *known) = (symbols.len(), symbols);
                }
            }
            ENDED_THREAD => {
                let ended = EndedThread::read(reader)?;
                self.ended_threads.insert(ended.thread.serial, ended);
            }
            TARGET => parts = self.targets.insert(reader.string()?).into(),
            _ => {}
        }
        Ok(parts * 160)
    }

    /// The site with this id.
    #[inline]
    pub fn site(&self, id: u16) -> Option<&Arc<Site>> {
        self.sites.get(usize::from(id))?.as_ref()
    }

    /// Every site, by id.
    pub fn sites(&self) -> impl Iterator<Item = &Arc<Site>> {
        self.sites.iter().flatten()
    }
}
