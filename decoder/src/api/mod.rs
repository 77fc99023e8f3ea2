//! The public face of the library. It is kept for ever, so it shows nothing of the file format.

use crate::{
    Level,
    source::{self, Ended, Loss},
    spans::Timeline,
    stream::{self, OwnedRecord, Selection, named_values, text_of},
};
use ringtape_format::{catalog::Site, run::fact, value};
use std::{
    fmt,
    ops::{Bound, RangeBounds},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

fn system_time(time: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_nanos(time)
}

/// Why a trace cannot be read at all. Its text names the file and the cause.
#[derive(Clone)]
pub struct OpenError(String);

impl fmt::Display for OpenError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// This is what a `main` that returns the error prints, so it is the same sentence.
impl fmt::Debug for OpenError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for OpenError {}

/// Ring files and archives, read as one. A live one is read as it was when it was opened.
pub struct Trace(source::Trace);

impl Trace {
    /// Opens a ring file, an archive, or a folder of them.
    ///
    /// This installs a `SIGBUS` handler, so that a file which shrinks while it is read cannot end
    /// the process. Any other `SIGBUS` goes on to the handler that was there before.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, OpenError> {
        Self::open_all([path])
    }

    /// Opens several. A file that is no trace counts as [damage](Self::is_damaged), unless all are.
    pub fn open_all(paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<Self, OpenError> {
        let paths: Vec<PathBuf> = paths.into_iter().map(|path| path.as_ref().into()).collect();
        source::Trace::open(&paths).map(Self).map_err(|error| OpenError(error.to_string()))
    }

    /// Its runs, oldest first.
    pub fn runs(&self) -> impl ExactSizeIterator<Item = Run<'_>> {
        self.0.runs.iter().map(Run)
    }

    /// Its records in time order, as `ringtape cat` shows them. Memory does not grow with their number.
    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        self.records_in(..)
    }

    /// The records in a range of time. It seeks, and does not scan.
    pub fn records_in(
        &self,
        times: impl RangeBounds<SystemTime>,
    ) -> impl Iterator<Item = Record<'_>> {
        let nanos = |bound: Bound<&SystemTime>, unbounded: u64, inward: i64| {
            let (Bound::Included(time) | Bound::Excluded(time)) = bound else { return unbounded };
            let nanos = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos();
            let step = if matches!(bound, Bound::Excluded(_)) { inward } else { 0 };
            u64::try_from(nanos).unwrap_or(u64::MAX).saturating_add_signed(step)
        };
        let (since, until) =
            (nanos(times.start_bound(), 0, 1), nanos(times.end_bound(), u64::MAX, -1));
        let timeline = Timeline::new(&self.0, &Selection::all().between(since, until));
        timeline.flat_map(|parcel| Vec::from_iter(parcel.iter().map(|it| Record(it.keep()))))
    }

    /// Whether anything that was read so far is damaged. The rest is read all the same.
    pub fn is_damaged(&self) -> bool {
        self.0.notes.has_damage()
    }

    /// What reading has found since the last call, in words: damage, and files that are missing.
    pub fn take_remarks(&self) -> Vec<String> {
        self.0.notes.take()
    }
}

impl fmt::Debug for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trace").field("runs", &Vec::from_iter(self.runs())).finish()
    }
}

/// One execution of a program, from `init` on.
#[derive(Clone, Copy)]
pub struct Run<'t>(&'t source::Run);

impl<'t> Run<'t> {
    /// Its random id in hexadecimal. Unlike the pid, no other run has it.
    pub fn id(&self) -> &'t str {
        &self.0.id
    }

    /// The process's id.
    pub fn pid(&self) -> u32 {
        self.0.info.pid
    }

    /// The executable's name.
    pub fn program(&self) -> String {
        self.0.program()
    }

    /// The host's name; empty if it was redacted.
    pub fn host(&self) -> String {
        self.0.info.fact(fact::HOST)
    }

    /// When it began.
    pub fn started(&self) -> SystemTime {
        system_time(self.0.start())
    }

    /// How it ended.
    pub fn ended(&self) -> Ended {
        self.0.ended()
    }
}

impl fmt::Debug for Run<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run")
            .field("id", &self.id())
            .field("pid", &self.pid())
            .finish_non_exhaustive()
    }
}

/// What a [`Record`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// An event, a row, or the start of a context.
    Event,
    /// A span. It stands at its start, unless that is gone.
    #[non_exhaustive]
    Span {
        /// `None` if it never ended.
        duration: Option<Duration>,
    },
    /// Records of this thread are missing here.
    #[non_exhaustive]
    Lost {
        /// How many. The start and the end of a span are one each.
        count: u64,
        /// Why.
        cause: Loss,
    },
    /// Something that happened to the run, such as a fatal signal. The message tells what.
    Note,
}

/// The place in a program that made a [`Record`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallSite<'t> {
    /// How severe it is.
    pub level: Level,
    /// The subsystem.
    pub target: &'t str,
    /// The source file.
    pub file: &'t str,
    /// The line in it.
    pub line: u32,
    /// The full path of the function.
    pub function: &'t str,
    /// The name of a span or of a row's table; otherwise empty.
    pub name: &'t str,
}

/// One event, span, or mark of loss. Its text is as the program gave it, and is not escaped.
#[derive(Clone)]
pub struct Record<'t>(OwnedRecord<'t>);

impl<'t> Record<'t> {
    /// What it is.
    pub fn kind(&self) -> Kind {
        let entry = &self.0.entry;
        match entry.kind {
            stream::Kind::Lost { count, cause } => Kind::Lost { count, cause },
            _ if entry.is_span() => {
                Kind::Span { duration: entry.duration().map(Duration::from_nanos) }
            }
            _ if entry.site.is_some() => Kind::Event,
            _ => Kind::Note,
        }
    }

    /// When it was recorded.
    pub fn time(&self) -> SystemTime {
        system_time(self.0.entry.time)
    }

    /// The run that recorded it.
    pub fn run(&self) -> Run<'t> {
        Run(self.0.entry.run)
    }

    /// The system's id for its thread; zero if that is not known.
    pub fn tid(&self) -> u32 {
        self.0.entry.thread.tid
    }

    /// Its thread's name.
    pub fn thread(&self) -> &'t str {
        &self.0.entry.thread.name
    }

    /// How many spans and contexts are open around it.
    pub fn depth(&self) -> u32 {
        self.0.entry.depth
    }

    /// Where an event or a span was recorded.
    pub fn site(&self) -> Option<CallSite<'t>> {
        let Site { level, target, file, line, function, name, .. } = self.0.entry.site?;
        Some(CallSite { level: *level, target, file, line: *line, function, name })
    }

    /// Its message, as `format!` would have made it. A span's name is not in it, but in its [site](Self::site).
    pub fn message(&self) -> String {
        self.0.record().message()
    }

    /// Its named and captured arguments.
    pub fn fields(&self) -> Vec<(&'t str, Value)> {
        let values = self.0.record().values();
        let named = self.0.entry.site.into_iter().flat_map(|site| named_values(site, &values));
        named.map(|(name, value)| (name, Value::of(value))).collect()
    }

    /// One value, by its name or by its position from 0. `order.price` reaches into a struct.
    pub fn field(&self, name: &str) -> Option<Value> {
        let reader = stream::FieldReader::new(self.0.entry.site?, name)?.keeping_newtypes();
        reader.read(&self.0.payload).as_ref().map(Value::of)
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
    /// It was cut off, or redacted.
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
        /// As `Debug` prints it.
        name: String,
        /// Those of a tuple struct have empty names.
        fields: Vec<(String, Value)>,
    },
}

impl Value {
    fn of(value: &value::Value<'_>) -> Self {
        use value::Value as Read;
        match *value {
            Read::Missing => Self::Missing,
            Read::Bool(value) => Self::Bool(value),
            Read::Unsigned(value) | Read::Bytes(value) => Self::Unsigned(value.into()),
            Read::U128(value) => Self::Unsigned(value),
            Read::Signed(value, _) => Self::Signed(value.into()),
            Read::I128(value) => Self::Signed(value),
            Read::F32(value) => Self::Float(value.into()),
            Read::F64(value) | Read::Si(value) => Self::Float(value),
            Read::Duration(value) => Self::Duration(value),
            Read::Sequence(value::MaybeCut { ref part, cut }) => {
                Self::List(part.iter().map(Self::of).chain(cut.then_some(Self::Missing)).collect())
            }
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
