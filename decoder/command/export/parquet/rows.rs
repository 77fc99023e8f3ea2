//! The rows of one row group, as one thread takes them from the timeline. That thread holds up all
//! others, so it only copies: messages, fields and encodings come later.

use super::schema::Own;
use foldhash::HashMap;
use ringtape_decoder::stream::{Entry, RecordRef, SpanId, cause_figures};
use ringtape_format::causes::OffCore;

/// A group is full at so many rows, which DuckDB's own groups have, or at about so many bytes.
const MAX_ROWS: usize = 122_880;
const MAX_BYTES: usize = 16 << 20;
/// A group is also full at so many origins, as a column gives each a code of 16 bits.
const MAX_ORIGINS: usize = 1 << 14;

/// What a row is about.
#[derive(Clone, Copy)]
pub enum RowSubject {
    /// The row's record itself.
    Record,
    /// One of the stretches that the row's record lists.
    OffCore(OffCore),
    /// The stage that the row's record begins.
    Stage { length: u64 },
}

/// What the rows of one site on one thread share. Each note is an origin of its own.
pub struct RowOrigin<'t> {
    /// The entry of the origin's first row.
    pub entry: Entry<'t>,
    pub is_stage: bool,
}

/// A run's index, a thread's serial number, the address of its name, a site's id, and `is_stage`.
type OriginKey = (usize, u32, usize, u16, bool);

pub struct Row {
    pub time: u64,
    pub number: u64,
    pub depth: u32,
    /// Where the row's values end in [`Rows::payloads`].
    pub end: u32,
}

/// A cell of a column that most rows leave null.
#[derive(Clone, Copy)]
pub enum Detail {
    Number(u64),
    Word(&'static str),
    Id(SpanId),
}

#[derive(Default)]
pub struct Rows<'t> {
    pub rows: Vec<Row>,
    pub payloads: Vec<u8>,
    /// The details, each with its row.
    pub details: Vec<(u32, Own, Detail)>,
    pub origins: Vec<RowOrigin<'t>>,
    /// All rows in order: the index of an origin, and how many consecutive rows have it.
    stretches: Vec<(u32, u32)>,
    known: HashMap<OriginKey, u32>,
    last: Option<OriginKey>,
}

impl<'t> Rows<'t> {
    pub fn is_full(&self) -> bool {
        self.rows.len() >= MAX_ROWS
            || self.origins.len() >= MAX_ORIGINS
            || self.payloads.len() + size_of_val(&*self.details) >= MAX_BYTES
    }

    /// The index of an origin, and how many consecutive rows have it.
    pub fn stretches(&self) -> impl Iterator<Item = (usize, usize)> {
        self.stretches.iter().map(|&(origin, rows)| (origin as usize, rows as usize))
    }

    /// Visits each row's index, origin and payload.
    #[inline]
    pub fn each<'r>(&'r self, mut visit: impl FnMut(usize, &'r RowOrigin<'t>, &'r [u8])) {
        let (mut rows, mut start) = (self.rows.iter().enumerate(), 0);
        for (origin, count) in self.stretches() {
            for (index, row) in rows.by_ref().take(count) {
                let start = std::mem::replace(&mut start, row.end as usize);
                visit(index, &self.origins[origin], &self.payloads[start..row.end as usize]);
            }
        }
    }

    #[inline]
    pub fn add(&mut self, record: &RecordRef<'t, '_>, subject: RowSubject) {
        // A span whose first record is gone still starts at its `time`.
        let mut time = record.began();
        match subject {
            RowSubject::Record if record.is_span() => self.describe_span(record),
            RowSubject::Record => {
                self.detail(Own::SpanId, record.parent_id().map(Detail::Id));
                self.detail(Own::Count, record.lost().map(Detail::Number));
            }
            RowSubject::OffCore(stretch) => {
                time = record.run.time(stretch.start);
                self.detail(Own::Duration, Some(Detail::Number(stretch.length)));
                self.detail(Own::Cause, Some(Detail::Word(stretch.cause.as_str())));
            }
            RowSubject::Stage { length } => {
                self.detail(Own::SpanId, record.parent_id().map(Detail::Id));
                self.detail(Own::Duration, Some(Detail::Number(length)));
            }
        }
        if matches!(subject, RowSubject::Record) {
            self.payloads.extend_from_slice(record.payload);
        }
        self.note_origin(record, matches!(subject, RowSubject::Stage { .. }));
        let number = record.span_id().map_or(record.number, |id| id.number);
        self.rows.push(Row { time, number, depth: record.depth, end: self.payloads.len() as u32 });
    }

    #[inline]
    fn note_origin(&mut self, entry: &Entry<'t>, is_stage: bool) {
        let (run, name) = (entry.run.index, entry.thread_name.as_ptr() as usize);
        let key = entry.site.map(|site| (run, entry.thread.serial, name, site.id, is_stage));
        match self.stretches.last_mut() {
            Some((_, rows)) if key.is_some() && key == self.last => *rows += 1,
            _ => {
                let next = self.origins.len() as u32;
                let origin = key.map_or(next, |key| *self.known.entry(key).or_insert(next));
                if origin == next {
                    self.origins.push(RowOrigin { entry: *entry, is_stage });
                }
                self.stretches.push((origin, 1));
                self.last = key;
            }
        }
    }

    /// Adds a cell to the row that is being added.
    #[inline]
    fn detail(&mut self, column: Own, detail: Option<Detail>) {
        if let Some(detail) = detail {
            self.details.push((self.rows.len() as u32, column, detail));
        }
    }

    fn describe_span(&mut self, span: &Entry<'_>) {
        let (number, word) = (|it| Some(Detail::Number(it)), |it| Some(Detail::Word(it)));
        self.detail(Own::SpanId, span.own_id().map(Detail::Id));
        self.detail(Own::ParentId, span.parent_id().map(Detail::Id));
        self.detail(Own::Before, span.before().and_then(number));
        self.detail(Own::Deadline, span.deadline().and_then(number));
        self.detail(Own::Missed, span.missed().map(u64::from).and_then(number));
        let (Some(duration), finish) = (span.duration(), &span.finish) else { return };
        self.detail(Own::Duration, number(duration));
        self.detail(Own::Outcome, word(finish.outcome.as_str()));
        if finish.polls > 0 {
            self.detail(Own::Busy, number(finish.busy));
            self.detail(Own::Polls, number(finish.polls.into()));
            self.detail(Own::LongestPoll, number(finish.longest_poll));
        }
        let Some(parts) = &finish.causes else { return };
        self.detail(Own::Cause, word(parts.verdict(duration).as_str()));
        for (&column, (_, figure)) in Own::cause_figures().iter().zip(cause_figures(parts)) {
            self.detail(column, number(figure));
        }
        if parts.before.length > 0 {
            self.detail(Own::BeforeCause, word(parts.before.verdict().as_str()));
        }
    }
}
