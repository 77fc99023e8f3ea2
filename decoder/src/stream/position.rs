//! What stays of a record while its trace changes: its position, and a copy that borrows nothing.

use super::{Entry, Finish, RawKind, Record, Timetable};
use crate::source::{Loss, Trace};
use ringtape_format::link::Link;
use std::hash::{Hash, Hasher};

/// Tells a record from all others. It stays the same under any filter, after a live trace is
/// refreshed, and in any other file that holds the record.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    run: [u8; 16],
    /// [`ThreadLog::serial`](crate::source::ThreadLog::serial)
    thread: u32,
    number: u64,
    series: Numbering,
    /// Where to look for the record. The time is no part of the record's identity: the times of a
    /// running program move a little as its clock gets known.
    pub(crate) time: u64,
}

/// What a position's number counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Numbering {
    Records,
    Marks(Loss),
    Filters,
    Signal,
}

impl Position {
    /// The record's place among the records of its run that have the same time.
    pub(crate) fn rank_in_tie(&self) -> (u32, u64) {
        (self.thread, self.number)
    }

    fn identity(&self) -> impl Eq + Hash + use<> {
        (self.run, self.thread, self.number, self.series)
    }
}

impl PartialEq for Position {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Position {}

impl Hash for Position {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

/// A record that does not borrow its trace, so that it can be held while the trace is
/// [refreshed](Trace::refresh), even if its ring has been overwritten since.
#[derive(Clone, Debug)]
pub struct HeldRecord {
    position: Position,
    kind: RawKind,
    mono: u64,
    thread_name: String,
    site: Option<u16>,
    number: u64,
    depth: u32,
    cpu: u64,
    is_copy: bool,
    is_end_lost: bool,
    around: Link,
    finish: Finish,
    timetable: Timetable,
    tracing_number: u64,
    payload: Vec<u8>,
}

impl Record<'_> {
    /// Where the record stands in its trace, to [read on from](Trace::read).
    pub fn position(&self) -> Position {
        let Entry { kind, run, thread, number, time, .. } = self.entry;
        let (series, number) = match kind {
            RawKind::Lost { cause, .. } => (Numbering::Marks(cause), number),
            RawKind::Filter { index } => (Numbering::Filters, run.status.filters[index].number),
            RawKind::Signal => (Numbering::Signal, 0),
            _ => (Numbering::Records, number),
        };
        Position { run: run.info.id, thread: thread.serial, number, series, time }
    }

    /// Lets go of the trace.
    pub fn hold(self) -> HeldRecord {
        let Entry { kind, mono, number, depth, cpu, is_copy, around, finish, .. } = self.entry;
        HeldRecord {
            position: self.position(),
            kind,
            mono,
            thread_name: self.entry.thread_name.to_owned(),
            site: self.entry.site.map(|site| site.id),
            number,
            depth,
            cpu,
            is_copy,
            around,
            finish,
            timetable: self.entry.timetable,
            is_end_lost: self.entry.is_end_lost,
            tracing_number: self.entry.tracing_number,
            payload: self.payload,
        }
    }
}

impl HeldRecord {
    /// As [`Record::position`].
    pub fn position(&self) -> Position {
        self.position
    }

    /// The record as it was. `None` if `trace` does not have its run, its thread or its site, or no
    /// longer lists the change of the filter that it tells of.
    pub fn record<'t>(&self, trace: &'t Trace) -> Option<Record<'t>> {
        let Self { position, mono, number, depth, cpu, is_copy, around, finish, .. } = *self;
        let run = trace.runs().find(|run| run.info.id == position.run)?;
        let thread = if position.thread == 0 { &run.nobody } else { run.thread(position.thread)? };
        let kind = match self.kind {
            RawKind::Filter { .. } => {
                let mut changes = run.status.filters.iter();
                RawKind::Filter { index: changes.position(|it| it.number == position.number)? }
            }
            kind => kind,
        };
        let site = match self.site {
            Some(id) => Some(&**run.catalog.site(id)?),
            None => None,
        };
        let entry = Entry {
            time: position.time,
            thread_name: run.keep_name(thread, self.thread_name.clone()),
            site,
            number,
            depth,
            cpu,
            is_copy,
            around,
            finish,
            timetable: self.timetable,
            is_end_lost: self.is_end_lost,
            tracing_number: self.tracing_number,
            ..Entry::note(kind, run, thread, mono)
        };
        Some(Record { entry, payload: self.payload.clone() })
    }
}
