//! What records are grouped by: the value of a field, or something about their site or thread.

use super::{
    Owner, Sites,
    conditions::{name_clash, unknown_field},
    owner::TID,
    sites::SiteTable,
};
use crate::{
    ReadError, Result,
    amount::Amount,
    source::Trace,
    stream::{DURATION, Entry, FieldReader, MISSED, is_span, text_of},
};
use ringtape_format::{
    catalog::Site,
    value::{MaybeCut, Value},
};
use serde::{Serialize, Serializer};
use std::{borrow::Cow, fmt, time::Duration};

/// The key for the thread's name.
pub(super) const THREAD: &str = "thread";
/// The key for how a span ended.
pub(super) const OUTCOME: &str = "outcome";
/// The key for where most of a slow span's time went.
const CAUSE: &str = "cause";
/// The keys that every record has. A field with one of these names is `fields.NAME`.
const BUILT_IN: [&str; 6] = [THREAD, TID, "target", "function", "level", "site"];
/// The keys that every span has, at its end.
const OF_SPANS: [&str; 3] = [OUTCOME, CAUSE, DURATION];

/// The value that the records of a group share. Integers of all types are one kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum GroupKey<'a> {
    /// `None` or `()`.
    None,
    /// `true` or `false`.
    Bool(bool),
    /// An integer of any type.
    Integer(i128),
    /// An integer above `i128::MAX`.
    Large(u128),
    /// The bits of an `f64`.
    Float(u64),
    /// A `Duration`.
    Time(Duration),
    /// A size, in bytes.
    Size(u64),
    /// Text, or the name of an enum's variant. Not escaped.
    Text(Cow<'a, str>),
}

impl<'a> GroupKey<'a> {
    #[inline(always)]
    pub(super) fn of(value: Value<'a>) -> Self {
        // Adding zero makes one key of both zeros.
        let float = |it: f64| Self::Float(if it.is_nan() { f64::NAN } else { it + 0.0 }.to_bits());
        match value {
            Value::Unsigned(value) => Self::Integer(value.into()),
            Value::Signed(value, _) => Self::Integer(value.into()),
            Value::I128(value) => Self::Integer(value),
            Value::U128(value) => value.try_into().map_or(Self::Large(value), Self::Integer),
            Value::Bool(value) => Self::Bool(value),
            Value::F64(value) | Value::Si(value) => float(value),
            // If the `f32` were simply widened, 0.1 would show as 0.10000000149011612.
            Value::F32(value) => float(value.to_string().parse().unwrap_or(value.into())),
            Value::Duration(time) => Self::Time(time),
            Value::Bytes(size) => Self::Size(size),
            Value::Str(MaybeCut { part, cut: false, gap: None }) => Self::Text(part.into()),
            // An integer that was formatted at the call belongs with those that were not.
            Value::Text(MaybeCut { part, cut: false, gap: None }) => {
                let number = part.parse().ok().filter(|it: &i128| it.to_string() == part);
                number.map_or(Self::Text(part.into()), Self::Integer)
            }
            Value::Unit => Self::None,
            Value::Enum(shape, _) if shape.name == "None" => Self::None,
            Value::Enum(shape, _) => Self::Text((&shape.name).into()),
            other => Self::Text(text_of(&other).into()),
        }
    }

    pub(super) fn into_owned(self) -> GroupKey<'static> {
        match self {
            Self::None => GroupKey::None,
            Self::Bool(value) => GroupKey::Bool(value),
            Self::Integer(value) => GroupKey::Integer(value),
            Self::Large(value) => GroupKey::Large(value),
            Self::Float(bits) => GroupKey::Float(bits),
            Self::Time(time) => GroupKey::Time(time),
            Self::Size(size) => GroupKey::Size(size),
            Self::Text(text) => GroupKey::Text(text.into_owned().into()),
        }
    }

    /// How many bytes of text the key has.
    pub(super) fn text_len(&self) -> usize {
        if let Self::Text(text) = self { text.len() } else { 0 }
    }
}

/// Prints the key in full, so that two keys do not look the same and a condition can take one. Not
/// escaped.
impl fmt::Display for GroupKey<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("None"),
            Self::Bool(value) => write!(f, "{value}"),
            Self::Integer(value) => write!(f, "{value}"),
            Self::Large(value) => write!(f, "{value}"),
            Self::Float(bits) => write!(f, "{:?}", f64::from_bits(*bits)),
            Self::Time(time) => write!(f, "{time:?}"),
            Self::Size(size) => write!(f, "{size} B"),
            Self::Text(text) => f.write_str(text),
        }
    }
}

/// Serialises the key as `cat` has the value, but an integer is a number whenever 64 bits hold it.
impl Serialize for GroupKey<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::None => to.serialize_none(),
            Self::Bool(value) => to.serialize_bool(value),
            Self::Integer(value) => Amount::Integer(value).serialize(to),
            Self::Float(bits) => Amount::Real(f64::from_bits(bits)).serialize(to),
            Self::Time(time) => Amount::Integer(time.as_nanos() as i128).serialize(to),
            Self::Size(size) => to.serialize_u64(size),
            Self::Large(_) | Self::Text(_) => to.collect_str(self),
        }
    }
}

/// What tells a group from the others.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct GroupLabel {
    /// The value that the group's records share.
    pub key: GroupKey<'static>,
    /// The records' thread, if the key is `tid`.
    #[serde(flatten)]
    pub thread: Option<Box<Owner>>,
}

impl GroupLabel {
    pub(super) fn of_thread(owner: Owner) -> Self {
        Self { key: GroupKey::Integer(owner.tid.into()), thread: Some(Box::new(owner)) }
    }
}

/// The key `site` of a site's records.
pub fn place_of(site: &Site) -> String {
    format!("{}:{}", site.file, site.line)
}

enum KeySource<'t> {
    Field(FieldReader<'t>),
    Constant(String),
    Thread,
    /// The indices of the run and the thread, until [`KeyReader::label`] looks them up.
    Tid,
    Outcome,
    Cause,
    Missed,
    Duration,
}

/// Finds one key in the records of some sites.
pub(crate) struct KeyReader<'t> {
    trace: &'t Trace,
    is_by_tid: bool,
    /// Whether the key is the name that a record's thread had then.
    pub is_by_thread_name: bool,
    /// Whether only the end of a span tells the key.
    pub needs_ends: bool,
    /// Whether the key is the cause of a slow span.
    pub is_by_cause: bool,
    sources: SiteTable<KeySource<'t>>,
    /// The sites that have the key.
    pub sites: Sites<'t>,
}

impl<'t> KeyReader<'t> {
    /// A reader of the key `name`. It fails if none of `sites` has the key.
    pub fn new(trace: &'t Trace, sites: &Sites<'t>, name: &str) -> Result<Self> {
        let is_missed = name == MISSED && sites.iter().any(|site| site.deadline_at().is_some());
        let needs_ends = is_missed || OF_SPANS.contains(&name);
        let source = |site: &'t Site| {
            Some(match name {
                THREAD => KeySource::Thread,
                TID => KeySource::Tid,
                "target" => KeySource::Constant(site.target.clone()),
                "function" => KeySource::Constant(site.function.clone()),
                "level" => KeySource::Constant(site.level.as_str().to_owned()),
                "site" => KeySource::Constant(place_of(site)),
                _ if needs_ends && !is_span(site) => return None,
                MISSED if is_missed && site.deadline_at().is_none() => return None,
                MISSED if is_missed => KeySource::Missed,
                OUTCOME => KeySource::Outcome,
                CAUSE => KeySource::Cause,
                DURATION => KeySource::Duration,
                _ => KeySource::Field(FieldReader::new(site, name)?),
            })
        };
        let having = sites.clone().filter(|site| source(site).is_some());
        let is_own = needs_ends || BUILT_IN.contains(&name);
        let clash = (is_own && sites.iter().any(|site| FieldReader::new(site, name).is_some()))
            .then(|| name_clash(name));
        match (having.iter().next(), clash) {
            (None, Some(clash)) => {
                return Err(ReadError::new(format!("only spans have one: {clash}")));
            }
            (None, _) if needs_ends => {
                return Err(ReadError::new(format!("only spans have a `{name}`")));
            }
            (None, _) if !is_own => {
                return Err(unknown_field(sites, name, &[&BUILT_IN[..], &OF_SPANS].concat()));
            }
            (_, clash) => clash.into_iter().for_each(|it| trace.notes.remark(it)),
        }
        Ok(Self {
            trace,
            needs_ends,
            is_by_tid: name == TID,
            is_by_cause: name == CAUSE,
            is_by_thread_name: name == THREAD,
            sources: having.table(source),
            sites: having,
        })
    }

    /// What tells a group of the records with this key from the others.
    pub fn label(&self, key: GroupKey<'static>) -> GroupLabel {
        match key {
            GroupKey::Integer(indices) if self.is_by_tid => {
                let run = &self.trace.runs[(indices >> 64) as usize];
                GroupLabel::of_thread(Owner::of_log(run, &run.threads[indices as u64 as usize]))
            }
            key => GroupLabel { key, thread: None },
        }
    }

    /// The reader of the key at a site of the run with this index, if the key is a field.
    pub fn field(&self, run: usize, site: u16) -> Option<&FieldReader<'t>> {
        match self.sources.of_run(run).get(usize::from(site))? {
            Some(KeySource::Field(field)) => Some(field),
            _ => None,
        }
    }

    /// The key of a record of this site, on the run and thread of `entry`.
    #[inline(always)]
    pub fn read<'p>(
        &'p self,
        entry: &Entry<'p>,
        site: u16,
        payload: &'p [u8],
    ) -> Option<GroupKey<'p>> {
        Some(match self.sources.of_run(entry.run.index).get(usize::from(site))?.as_ref()? {
            KeySource::Field(field) => GroupKey::of(field.read(payload)?),
            KeySource::Constant(text) => GroupKey::Text(text.into()),
            KeySource::Outcome => GroupKey::Text(entry.timing()?.finish?.outcome.as_str().into()),
            KeySource::Cause => GroupKey::Text(entry.timing()?.cause()?.as_str().into()),
            KeySource::Missed => GroupKey::Bool(entry.missed()?),
            KeySource::Duration => GroupKey::Time(Duration::from_nanos(entry.timing()?.duration)),
            KeySource::Tid => {
                GroupKey::Integer((entry.run.index as i128) << 64 | entry.thread.index as i128)
            }
            KeySource::Thread if entry.thread_name.is_empty() => {
                GroupKey::Text(entry.thread_label().into())
            }
            KeySource::Thread => GroupKey::Text(entry.thread_name.into()),
        })
    }
}
