//! Records that own their values, as a program that reads a trace gets them.

use super::{Entry, FieldReader, RawKind, RecordRef, Timing, named_values, text_of};
use crate::source::{Loss, Run};
use ringtape_format::{catalog::Site, link::Outcome, value};
use std::{
    borrow::Cow,
    fmt,
    time::{Duration, SystemTime},
};

/// What a [`Record`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// An event, a row, or the start of a context.
    Event,
    /// A span. It stands at the call that began it, unless that record is gone.
    #[non_exhaustive]
    Span {
        /// The span's duration. `None` if it never ended.
        duration: Option<Duration>,
    },
    /// Records of this thread are missing here.
    #[non_exhaustive]
    Lost {
        /// How many records are missing. The start and the end of a span are one each.
        count: u64,
        /// Why the records are missing.
        cause: Loss,
    },
    /// Something that happened to the run, such as a fatal signal. The message tells what.
    Note,
}

/// One event, span, or mark of loss. Its text is as the program gave it, and is not escaped.
///
/// ```
/// # let trace = ringtape_decoder::Trace::open("tests/samples/v1/archive.rtar")?;
/// use ringtape_decoder::{Outcome, Value};
///
/// let span = trace.records().find(|record| record.message() == "order 2").unwrap();
/// assert_eq!((&*span.site().unwrap().name, span.outcome()), ("match", Some(Outcome::Ok)));
/// assert_eq!(span.field("id"), Some(Value::Unsigned(2)));
/// # Ok::<(), ringtape_decoder::ReadError>(())
/// ```
#[derive(Clone)]
pub struct Record<'t> {
    /// All of the record but its values.
    pub entry: Entry<'t>,
    /// The record's values as they were recorded.
    pub payload: Vec<u8>,
}

impl<'t> From<Entry<'t>> for Record<'t> {
    fn from(entry: Entry<'t>) -> Self {
        Self { entry, payload: Vec::new() }
    }
}

impl<'t> Record<'t> {
    /// The same record with its values borrowed, as a stream yields it.
    pub fn record(&self) -> RecordRef<'t, '_> {
        RecordRef { entry: &self.entry, payload: &self.payload }
    }

    /// What the record is.
    pub fn kind(&self) -> Kind {
        let entry = &self.entry;
        match entry.kind {
            RawKind::Lost { count, cause } => Kind::Lost { count, cause },
            _ if entry.is_span() => {
                Kind::Span { duration: entry.duration().map(Duration::from_nanos) }
            }
            _ if entry.site.is_some() => Kind::Event,
            _ => Kind::Note,
        }
    }

    /// When the record was recorded.
    pub fn time(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_nanos(self.entry.time)
    }

    /// The run that recorded the record.
    pub fn run(&self) -> &'t Run {
        self.entry.run
    }

    /// The system's id for the record's thread; zero if that is not known.
    pub fn tid(&self) -> u32 {
        self.entry.thread.tid
    }

    /// The name that the record's thread had then.
    pub fn thread(&self) -> &'t str {
        self.entry.thread_name
    }

    /// How many spans and contexts are open around the record.
    pub fn depth(&self) -> u32 {
        self.entry.depth
    }

    /// The id of a span, or of the innermost span around an event, as `cat --span` takes it. It is
    /// unique within its run.
    pub fn span_id(&self) -> Option<String> {
        self.entry.own_id().or(self.entry.parent_id()).map(|id| id.to_string())
    }

    /// For a span, the id of the span that it began in, on any thread.
    pub fn parent_id(&self) -> Option<String> {
        self.entry.own_id().and(self.entry.parent_id()).map(|id| id.to_string())
    }

    /// How a span ended, if it did.
    pub fn outcome(&self) -> Option<Outcome> {
        self.entry.duration().map(|_| self.entry.finish.outcome)
    }

    /// All that the end of a span tells: its duration, its polls, and why it was slow.
    pub fn timing(&self) -> Option<Timing> {
        self.entry.timing()
    }

    /// When a span began, which with `start:` is before its [time](Self::time).
    pub fn start(&self) -> Option<SystemTime> {
        let start = || SystemTime::UNIX_EPOCH + Duration::from_nanos(self.entry.began());
        self.entry.is_span().then(start)
    }

    /// The time from a span's `start:` to its call, which is a part of its duration.
    pub fn before(&self) -> Option<Duration> {
        self.entry.before().map(Duration::from_nanos)
    }

    /// How long a span had until its deadline, from its start.
    pub fn deadline(&self) -> Option<Duration> {
        self.entry.deadline().map(Duration::from_nanos)
    }

    /// Whether a span passed its deadline. `None` unless it had one, and has ended.
    pub fn missed(&self) -> Option<bool> {
        self.entry.missed()
    }

    /// Where an event or a span was recorded.
    pub fn site(&self) -> Option<&'t Site> {
        self.entry.site
    }

    /// The record's message, as `format!` would have made it. A span's name is not in it, but in its
    /// [site](Self::site).
    pub fn message(&self) -> String {
        self.record().message()
    }

    /// How many calls were skipped before the record, if its site has `first:` or `every:`.
    pub fn skipped(&self) -> Option<u64> {
        self.record().skipped()
    }

    /// The record's named and captured arguments.
    pub fn fields(&self) -> Vec<(Cow<'t, str>, Value)> {
        let values = self.record().values();
        let named = self.entry.site.into_iter().flat_map(|site| named_values(site, &values));
        named.map(|(name, value)| (name, Value::of(value))).collect()
    }

    /// One value, by its name or by its position from 0. `order.price` reaches into a struct.
    pub fn field(&self, name: &str) -> Option<Value> {
        Value::in_payload(self.entry.site?, name, &self.payload)
    }
}

impl fmt::Debug for Record<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut record = f.debug_struct("Record");
        record.field("kind", &self.kind()).field("message", &self.message()).finish_non_exhaustive()
    }
}

/// A recorded argument.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// The value was cut off, or redacted.
    Missing,
    /// A `bool`.
    Bool(bool),
    /// Any unsigned integer, or `Bytes`.
    Unsigned(u128),
    /// Any signed integer.
    Signed(i128),
    /// An `f32`, an `f64`, or `Si`.
    Float(f64),
    /// A `Duration`.
    Duration(Duration),
    /// A string, or any other type without parts as it prints.
    Text(String),
    /// A slice, an array, a `Vec` or a tuple.
    List(Vec<Value>),
    /// A struct or an enum's variant, `Some` and `None` included.
    #[non_exhaustive]
    Struct {
        /// The name, as `Debug` prints it.
        name: String,
        /// The fields. Those of a tuple struct have empty names.
        fields: Vec<(String, Value)>,
    },
}

impl Value {
    pub(crate) fn in_payload(site: &Site, name: &str, payload: &[u8]) -> Option<Self> {
        let reader = FieldReader::new(site, name)?.keeping_newtypes();
        reader.read(payload).as_ref().map(Self::of)
    }

    fn of(value: &value::Value<'_>) -> Self {
        use value::Value as Read;
        match *value {
            Read::Missing | Read::Gap(_) => Self::Missing,
            Read::Bool(value) => Self::Bool(value),
            Read::Unsigned(value) | Read::Bytes(value) => Self::Unsigned(value.into()),
            Read::U128(value) => Self::Unsigned(value),
            Read::Signed(value, _) => Self::Signed(value.into()),
            Read::I128(value) => Self::Signed(value),
            Read::F32(value) => Self::Float(value.into()),
            Read::F64(value) | Read::Si(value) => Self::Float(value),
            Read::Duration(value) => Self::Duration(value),
            Read::Sequence(ref kept) => Self::List(kept.marked().map(|it| Self::of(&it)).collect()),
            Read::Tuple(ref all) => Self::List(all.iter().map(Self::of).collect()),
            Read::Struct(shape, ref all) | Read::Enum(shape, ref all) => {
                let names = shape.fields.iter().map(|(name, _)| name.clone());
                Self::Struct {
                    name: shape.name.clone(),
                    fields: names.zip(all.iter().map(Self::of)).collect(),
                }
            }
            _ => Self::Text(text_of(value)),
        }
    }
}
