//! What the record of a wait for a lock says.

use crate::{
    source::{Run, ThreadLog},
    stream::{FieldReader, text_of},
};
use ringtape_format::{catalog::Site, locks, value::Value};
use serde::Serialize;

/// One thread's wait for a lock.
#[derive(Clone, Serialize)]
pub struct Wait<'t> {
    /// The lock's name. Not escaped, nor are the other texts.
    #[serde(rename = "name")]
    pub lock: &'t str,
    /// Who had the lock. Absent if the wait's values are absent.
    #[serde(flatten)]
    pub holder: Option<Holder>,
    /// When the wait began.
    #[serde(skip)]
    pub start: u64,
    /// How long the wait took. For a wait that has not ended, up to the last that is known of the run.
    #[serde(rename = "wait_ns")]
    pub duration: u64,
    /// The lock's address. Absent if the wait's values are absent.
    #[serde(skip)]
    pub(super) id: Option<u64>,
}

/// The thread that had a lock.
#[derive(Clone, Serialize)]
pub struct Holder {
    /// The thread's name, or its id if it has none.
    #[serde(rename = "holder")]
    pub name: String,
    /// The system's id for the thread.
    #[serde(rename = "holder_tid")]
    pub tid: u32,
    /// Where the thread took the lock, as `file:line`.
    pub held_at: String,
    /// Whether the thread held the lock for reading, so that others may have too.
    #[serde(skip)]
    pub(super) is_shared: bool,
}

pub(super) fn field<'p>(site: &'p Site, name: &str, payload: &'p [u8]) -> Option<Value<'p>> {
    FieldReader::new(site, name)?.read(payload)
}

pub(super) fn number(site: &Site, name: &str, payload: &[u8]) -> Option<u64> {
    if let Value::Unsigned(number) = field(site, name, payload)? { Some(number) } else { None }
}

impl<'t> Wait<'t> {
    /// The wait that a record tells of. `None` unless the site is that of waits.
    pub(super) fn read(
        run: &Run,
        site: &'t Site,
        payload: &[u8],
        start: u64,
        duration: u64,
    ) -> Option<Self> {
        let lock = site.name.strip_prefix(locks::NAME_PREFIX).filter(|_| locks::is_wait(site))?;
        let text = |name| field(site, name, payload).map(|value| text_of(&value));
        let holder = number(site, locks::HOLDER_TID, payload).filter(|&tid| tid != 0).map(|tid| {
            let name = match field(site, locks::HOLDER, payload) {
                Some(Value::Str(name)) if name.is_whole() => Some(name.part.to_owned()),
                _ => run
                    .thread_by_tid(tid as u32)
                    .map(ThreadLog::label)
                    .or_else(|| text(locks::HOLDER)),
            };
            Holder {
                tid: tid as u32,
                name: name.unwrap_or_else(|| tid.to_string()),
                held_at: text(locks::HELD_AT).unwrap_or_default(),
                is_shared: matches!(field(site, locks::SHARED, payload), Some(Value::Bool(true))),
            }
        });
        Some(Self { lock, start, duration, id: number(site, locks::LOCK_ID, payload), holder })
    }
}

pub(super) fn has_waits(run: &Run) -> bool {
    run.catalog.sites().any(|site| locks::is_wait(site))
}
