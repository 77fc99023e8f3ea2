//! Batches: consecutive records of one thread, with all that it takes to read them alone.
//!
//! A ring's chunk and an archive's block both come out as a batch.

use crate::{
    link::{Entered, Link},
    record::{self, Anchor, End, KEPT_PAYLOAD, MAX_OPEN, Open, Record, Role, control},
    text,
    wire::{Malformed, Put, Reader},
};
use zerocopy::IntoBytes;

/// How many bytes of a thread's name are kept.
pub const NAME_LEN: usize = 64;

/// How many of one thread's names are listed. A list that is full stands for any name.
pub const MAX_NAMES: usize = 64;

/// The last [`MAX_NAMES`] different names that `records` give their thread, the latest last.
pub fn names_among<'a>(records: impl DoubleEndedIterator<Item = Record<'a>>) -> Vec<String> {
    let mut names = Vec::new();
    for record in records.rev().filter(Record::is_thread_name) {
        let name = Thread::NONE.renamed(record.payload).name();
        if names.len() == MAX_NAMES {
            break;
        } else if !names.contains(&name) {
            names.insert(0, name);
        }
    }
    names
}

/// The identity of a thread that has written records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thread {
    /// Unique within a run, from 1. The system reuses `tid`s.
    pub serial: u32,
    /// The system's id for the thread.
    pub tid: u32,
    /// The thread's name in UTF-8, padded with zeros.
    pub name: [u8; NAME_LEN],
}

impl Thread {
    /// No thread.
    pub const NONE: Self = Self { serial: 0, tid: 0, name: [0; NAME_LEN] };

    /// The thread's name.
    pub fn name(&self) -> String {
        text::from_padded(&self.name)
    }

    /// Serial number and `tid` in one word.
    pub const fn ids(&self) -> u64 {
        self.serial as u64 | (self.tid as u64) << 32
    }

    /// Undoes [`ids`](Self::ids). The name is cut to fit.
    pub fn new(ids: u64, name: &[u8]) -> Self {
        let mut thread = Self { serial: ids as u32, tid: (ids >> 32) as u32, ..Self::NONE };
        let len = name.len().min(NAME_LEN);
        thread.name[..len].copy_from_slice(&name[..len]);
        thread
    }

    /// The thread's name without the padding.
    pub fn name_bytes(&self) -> &[u8] {
        self.name.split(|&byte| byte == 0).next().unwrap_or_default()
    }

    /// The same thread, after a record of the kind [`control::THREAD_NAME`] with this payload.
    pub fn renamed(&self, name: &[u8]) -> Self {
        Self::new(self.ids(), name)
    }

    /// Appends the thread to `out`.
    pub fn write(&self, out: &mut (impl Put + ?Sized)) {
        out.put(&self.ids().to_le_bytes());
        out.put_bytes(self.name_bytes());
    }

    /// Reads what [`write`](Self::write) wrote.
    pub fn read(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(Self::new(reader.u64()?, reader.bytes()?))
    }
}

/// What is known of a batch without its records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchHead {
    /// The thread that wrote the batch.
    pub thread: Thread,
    /// The number of the batch's first numbered record.
    pub first: u64,
    /// How many numbered records the batch has.
    pub count: u64,
    /// How many records the thread had failed to write, in all, by the batch's end.
    pub dropped: u64,
    /// How many scopes are open at the batch's start beyond those that [`Role::Open`] records restate.
    pub unlisted: u64,
    /// The anchor in force at the batch's start.
    pub anchor: Anchor,
    /// The counter at the batch's start. No record in it counts as earlier.
    pub start_ticks: u64,
}

impl BatchHead {
    /// The number after the batch's last record.
    pub fn end(&self) -> u64 {
        self.first.saturating_add(self.count)
    }
}

/// Consecutive records of one thread. Any [`Role::Open`] records come first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    /// The batch's thread, record numbers and start.
    pub head: BatchHead,
    /// The records.
    pub bytes: Vec<u8>,
}

/// A record in its place.
#[derive(Clone, Copy, Debug)]
pub struct Step<'a> {
    /// The record.
    pub record: Record<'a>,
    /// The record's number. If it has none, the number of the next record.
    pub number: u64,
    /// The record's whole counter value.
    pub ticks: u64,
}

/// A position in a batch. It borrows nothing, so it can be kept beside the batch.
#[derive(Clone, Copy, Debug)]
pub struct Cursor {
    /// Where the next record starts.
    pub offset: usize,
    /// The number of the next numbered record.
    pub number: u64,
    /// The anchor in force.
    pub anchor: Anchor,
}

impl Cursor {
    /// A position at the start of a batch.
    pub fn new(head: &BatchHead) -> Self {
        Self { offset: 0, number: head.first, anchor: head.anchor }
    }

    /// The next record of the batch's `bytes`. Anchors and skips take effect and are returned too.
    #[inline(always)]
    pub fn next<'a>(&mut self, bytes: &'a [u8]) -> Result<Option<Step<'a>>, Malformed> {
        let mut reader = match bytes.get(self.offset..) {
            Some([]) | None => return Ok(None),
            Some(rest) => Reader(rest),
        };
        let record = Record::read(&mut reader)?;
        let number = self.number;
        match (record.role, record.site) {
            (role, _) if role.is_numbered() => self.number = number.saturating_add(1),
            (Role::Control, control::ANCHOR) => self.anchor = record.parse()?.0,
            (Role::Control, control::SKIPPED) => {
                self.number = number.saturating_add(record.parse()?.0)
            }
            _ => {}
        }
        self.offset = bytes.len() - reader.0.len();
        Ok(Some(Step { record, number, ticks: self.anchor.widen(record.low_ticks) }))
    }
}

/// A span or context that has begun and not ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope {
    /// The site that began the scope.
    pub site: u16,
    /// Which record began the scope, and about when.
    pub open: Open,
    payload: [u8; KEPT_PAYLOAD],
    payload_len: u8,
}

impl Scope {
    /// The start of the scope's values.
    pub fn payload(&self) -> &[u8] {
        &self.payload[..self.payload_len.into()]
    }
}

/// A thread's open scopes, followed through its records as the recorder follows them.
#[derive(Clone, Debug, Default)]
pub struct Scopes {
    /// The open scopes, outermost first.
    pub listed: Vec<Scope>,
    /// How many more scopes are open than are listed.
    pub unlisted: u64,
    /// The span that the thread has entered.
    pub entered: Entered,
}

impl Scopes {
    /// Forgets all scopes, as a batch restates them.
    pub fn start_batch(&mut self, head: &BatchHead) {
        self.listed.clear();
        (self.unlisted, self.entered) = (head.unlisted, Entered::NONE);
    }

    /// The innermost span around record `number` of the thread `serial`, as far as it is still open.
    /// `is_span` tells the site of a span from that of a context.
    #[inline]
    pub fn span_around(&self, serial: u32, number: u64, is_span: impl Fn(u16) -> bool) -> Link {
        let plain = self.listed.iter().rfind(|it| it.open.begin < number && is_span(it.site));
        let plain = plain.map(|scope| Link::new(serial, scope.open.begin, scope.site));
        if number < self.entered.since { Entered::NONE } else { self.entered }.innermost(plain)
    }

    /// Appends the records that a batch starts with.
    pub fn restate(&self, out: &mut Vec<u8>, ticks: u64) {
        for scope in &self.listed {
            let parts = [scope.open.as_bytes(), scope.payload()];
            record::push(out, scope.site, Role::Open, ticks, &parts);
        }
        if self.entered != Entered::NONE {
            record::push(out, control::INSIDE, Role::Control, ticks, &[self.entered.as_bytes()]);
        }
    }

    /// How many scopes are open.
    #[inline]
    pub fn depth(&self) -> u64 {
        self.unlisted.saturating_add(self.listed.len() as u64)
    }

    /// Follows one record, which was written at about `mono`. Returns the scope that it closes.
    #[inline]
    pub fn follow(&mut self, step: &Step<'_>, mono: u64) -> Result<Option<Scope>, Malformed> {
        let (open, values) = match step.record.role {
            Role::Open => step.record.parse()?,
            Role::Begin => (Open { begin: step.number, mono }, step.record.payload),
            Role::End => return Ok(self.close(step.record.parse::<End>()?.0.begin)),
            Role::Control => {
                self.entered = Entered::after(&step.record, step.number)?.unwrap_or(self.entered);
                return Ok(None);
            }
            _ => return Ok(None),
        };
        if self.listed.len() == MAX_OPEN {
            self.unlisted = self.unlisted.saturating_add(1);
            return Ok(None);
        }
        let (mut payload, len) = ([0; KEPT_PAYLOAD], values.len().min(KEPT_PAYLOAD));
        payload[..len].copy_from_slice(&values[..len]);
        let at = self.listed.partition_point(|scope| scope.open.begin < open.begin);
        self.listed
            .insert(at, Scope { site: step.record.site, open, payload, payload_len: len as u8 });
        Ok(None)
    }

    fn close(&mut self, begin: u64) -> Option<Scope> {
        let found = self.listed.iter().rposition(|scope| scope.open.begin == begin);
        if found.is_none() {
            self.unlisted = self.unlisted.saturating_sub(1);
        }
        found.map(|at| self.listed.remove(at))
    }
}

impl Batch {
    /// The part from record `number` and byte `offset` on, as a batch that stands alone. `to_mono` tells
    /// about when a counter value was, given the anchor in force.
    pub fn starting_at(
        &self,
        number: u64,
        offset: usize,
        to_mono: impl Fn(&Anchor, u64) -> u64,
    ) -> Result<Batch, Malformed> {
        let (mut cursor, mut scopes, mut head) =
            (Cursor::new(&self.head), Scopes::default(), self.head);
        scopes.start_batch(&head);
        loop {
            let mut ahead = cursor;
            let Some(step) = ahead.next(&self.bytes)? else { break };
            if cursor.number >= number && cursor.offset >= offset && step.record.role != Role::Open
            {
                break;
            }
            let is_poll = step.record.role == Role::Control && step.record.site == control::LEAVE;
            if step.record.role.is_numbered() || is_poll {
                head.start_ticks = step.ticks;
            } else if step.record.is_thread_name() {
                head.thread = head.thread.renamed(step.record.payload);
            }
            // Only a beginning's time is kept, and a chunk may have many thousands of records.
            let is_begin = step.record.role == Role::Begin;
            scopes.follow(&step, if is_begin { to_mono(&ahead.anchor, step.ticks) } else { 0 })?;
            cursor = ahead;
        }
        head.count = head.end().saturating_sub(cursor.number);
        (head.first, head.anchor, head.unlisted) = (cursor.number, cursor.anchor, scopes.unlisted);
        let mut bytes = Vec::with_capacity(self.bytes.len() - cursor.offset);
        scopes.restate(&mut bytes, head.start_ticks);
        bytes.extend_from_slice(&self.bytes[cursor.offset..]);
        Ok(Batch { head, bytes })
    }
}

/// The records of a batch after the [`Role::Open`] ones, which a continuation does not need.
pub fn without_restated(bytes: &[u8]) -> &[u8] {
    let mut reader = Reader(bytes);
    loop {
        let rest = reader.0;
        if !Record::read(&mut reader).is_ok_and(|record| record.role == Role::Open) {
            return rest;
        }
    }
}
