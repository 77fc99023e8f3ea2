//! Severe events outlive their rings: each is copied to a [page], and its site is [counted](counts).
//!
//! Pages and archives hold the same *entries*. Each is a record, padded to whole words:
//!
//! | record | says |
//! |---|---|
//! | [`control::THREAD`] | whose the copies after it are |
//! | an event, and then its [`Context`] | a copy |

pub mod counts;
pub mod page;

use crate::{
    batch::{NAME_LEN, Thread},
    catalog::SiteKind,
    level::Level,
    record::{self, Anchor, Record, Role, control},
    wire::{Malformed, Put, Reader},
};
use std::collections::BTreeMap;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A thread's first page of copies is filled once, and so many more are filled in turn.
pub const TURNING_PAGES: u64 = 4;
/// How many of an ended thread's first copies are moved, and how many of its last.
pub const MOVED: (usize, usize) = (8, 64);

/// The kinds of severe event. Each kind is kept apart, so that a flood of one evicts no other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// A panic, or an event of the level `fatal`.
    Panic,
    /// An event of the level `error`.
    Error,
    /// An event of the level `warn`.
    Warning,
}

impl Severity {
    /// All severities, the worst first.
    pub const ALL: [Self; 3] = [Self::Panic, Self::Error, Self::Warning];

    /// The severity of a site's events. Spans and contexts have none.
    pub const fn of(kind: SiteKind, level: Level) -> Option<Self> {
        match (kind, level) {
            (
                SiteKind::Span | SiteKind::AsyncSpan | SiteKind::Context | SiteKind::LateFields,
                _,
            ) => None,
            (SiteKind::Panic, _) | (_, Level::Fatal) => Some(Self::Panic),
            (_, Level::Error) => Some(Self::Error),
            (_, Level::Warn) => Some(Self::Warning),
            _ => None,
        }
    }
}

/// What a record's chunk would have told about it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Context {
    /// The record's number in its thread.
    pub number: u64,
    /// The anchor in force.
    pub anchor: Anchor,
    /// The process's CPU time in nanoseconds, or zero.
    pub cpu: u64,
    /// The number of the record that began the span in which the event happened.
    pub span_number: u64,
    /// The serial number of the thread that began that span; zero for none.
    pub span_thread: u32,
    /// How many spans and contexts were open around the event.
    pub depth: u32,
}

impl Context {
    const WORDS: usize = size_of::<Self>() / 8;
}

/// One severe event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventCopy {
    /// The id of the event's site, or zero if a snapshot's filter has left the event out.
    pub site: u16,
    /// The event's whole counter value.
    pub ticks: u64,
    /// The event's number, anchor and span.
    pub context: Context,
    /// The event's values.
    pub payload: Vec<u8>,
}

impl EventCopy {
    /// A copy with the same number and time with nothing else, so that leaving it out is no loss.
    pub fn blank(&self) -> Self {
        let Context { number, anchor, .. } = self.context;
        let context = Context { number, anchor, ..Context::default() };
        Self { site: 0, ticks: self.ticks, context, payload: Vec::new() }
    }
}

/// What is known of a run's severe events beside its rings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Severe {
    /// By site id: how many severe events there have been since the run began.
    pub counts: BTreeMap<u16, u64>,
    /// The copies, in no order. One event may come more than once.
    pub copies: Vec<(Thread, EventCopy)>,
}

impl Severe {
    /// Takes in another reading of the same run.
    pub fn merge(&mut self, other: Self) {
        for (site, count) in other.counts {
            let known = self.counts.entry(site).or_default();
            *known = count.max(*known);
        }
        self.copies.extend(other.copies);
    }

    /// Appends the body of a frame.
    pub fn write(counts: &BTreeMap<u16, u64>, copies: &[(Thread, EventCopy)], out: &mut Vec<u8>) {
        out.put_packed(counts.len() as u64);
        for (&site, &count) in counts {
            out.put_packed(site.into());
            out.put_packed(count);
        }
        let (mut entries, mut named) = (Vec::new(), None);
        for (thread, copy) in copies {
            if named.replace(thread) != Some(thread) {
                entries.extend(thread_entry(thread).as_bytes());
            }
            record::push(&mut entries, copy.site, Role::Event, copy.ticks, &[&copy.payload]);
            entries.resize(entries.len().next_multiple_of(8), 0);
            entries.extend(copy.context.as_bytes());
        }
        out.put_bytes(&entries);
    }

    /// Reads what [`write`](Self::write) wrote.
    pub fn read(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let counts = reader.list(|it| Ok((it.number()?, it.packed()?)))?.into_iter().collect();
        let mut severe = Self { counts, copies: Vec::new() };
        severe.add_entries(reader.bytes()?, 0).map(|()| severe)
    }

    /// Adds the copies that start at or after the byte `from`, up to the first that is damaged.
    pub fn add_entries(&mut self, entries: &[u8], from: usize) -> Result<(), Malformed> {
        let (mut reader, mut thread) = (Reader(entries), Thread::NONE);
        while !reader.0.is_empty() {
            let is_wanted = entries.len() - reader.0.len() >= from;
            let record = Record::read(&mut reader)?;
            reader.take(record.payload.len().wrapping_neg() % 8)?;
            match (record.role, record.site) {
                (Role::Control, control::THREAD) => {
                    let (ids, name) = record.parse()?;
                    thread = Thread::new(ids, name);
                }
                (Role::Control, _) => {}
                (Role::Event, site) if thread.serial != 0 => {
                    let context: Context =
                        zerocopy::transmute!(reader.array::<{ size_of::<Context>() }>()?);
                    let (ticks, payload) = (context.anchor.widen(record.low_ticks), record.payload);
                    let copy = || EventCopy { site, ticks, context, payload: payload.to_vec() };
                    self.copies.extend(is_wanted.then(|| (thread, copy())));
                }
                _ => return Err(Malformed("an entry is no thread's event")),
            }
        }
        Ok(())
    }
}

const THREAD_WORDS: usize = 2 + NAME_LEN / 8;

fn thread_entry(thread: &Thread) -> [u64; THREAD_WORDS] {
    let mut words = [thread.ids(); THREAD_WORDS];
    words[0] = record::head(control::THREAD, Role::Control, 8 + NAME_LEN, 0);
    words[2..].as_mut_bytes().copy_from_slice(&thread.name);
    words
}
