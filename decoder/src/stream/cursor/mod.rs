//! One thread's records, batch after batch: timed, nested, each once, with marks where some are gone.

mod gaps;
mod links;
mod names;
mod off_core;
mod scopes;
mod unwanted;

pub use scopes::Tail;

use super::{Entry, Finish, RawKind, Record, RecordRef, Timetable, wanted::Wanted};
use crate::source::{Loaded, Run, ThreadLog, Trace, clock::Line};
pub(super) use links::LinkFields;
use ringtape_format::{
    batch::{Cursor, Scopes, Step, Thread},
    causes::Breakdown,
    link::Link,
    record::{Anchor, Role, control},
    run::fact,
    wire::Malformed,
};
use std::{collections::VecDeque, ops::Range, sync::Arc};

/// How far past the next batch's start a record may be timed. The coarse clock lags by less.
const MAX_OVERRUN: u64 = 100_000_000;

/// How far past the next batch's start a record of a sound run may be timed. With a counter that is
/// only as far as an event's read may run ahead of earlier instructions.
pub fn overrun(run: &Run) -> u64 {
    let is_coarse = run.info.facts.get(fact::CLOCK).is_some_and(|it| it.starts_with(b"coarse"));
    if is_coarse { MAX_OVERRUN } else { 10_000 }
}

/// How far a thread has been read.
#[derive(Clone, Copy, Debug, Default)]
pub struct ThreadPosition {
    /// The number of the first record that was neither passed nor marked as lost.
    pub next: u64,
    /// How many dropped records have been marked.
    pub dropped: u64,
    /// No later record is timed before this.
    pub mono: u64,
}

pub struct ThreadCursor<'t> {
    trace: &'t Trace,
    /// What to do with each site's records, by its id.
    sites: Arc<[Wanted<'t>]>,
    window: (u64, u64),
    pub position: ThreadPosition,
    /// The record that the cursor stands at. Its run and thread never change.
    pub entry: Entry<'t>,
    /// Where the record's values lie in `bytes`, unless they are in `aside`.
    payload: Range<usize>,
    aside: Option<Vec<u8>>,
    /// The room that `aside` had last, so that the end of a span allocates nothing.
    spare: Vec<u8>,
    /// Records that were made up, to come before the next that is read.
    queue: VecDeque<Record<'t>>,

    /// The index of the batch being read.
    batch: Option<usize>,
    bytes: Vec<u8>,
    cursor: Cursor,
    end: u64,
    scopes: Scopes,
    /// The span that the next record lies in, once that has been worked out.
    around: Option<Link>,
    link_fields: Option<LinkFields<'t>>,
    pub wants_polls: bool,
    /// Just after the monotonic time of the last poll that was shown.
    last_poll: u64,
    /// What `last_poll` was when the batch began.
    new_polls_from: u64,
    /// Where the time went of the poll that the next record ends, if that was slow.
    poll_causes: Option<Breakdown>,
    /// If stretches off the core are wanted: the monotonic time from which they are new.
    pub off_core_from: Option<u64>,
    /// The scopes that began from this number on, and are open, have yet to be restated.
    unseen_from: Option<u64>,
    /// Whether the scopes that began before a gap are restated after it too.
    pub restates_all: bool,
    cpu: u64,
    /// The thread's name in force.
    name: &'t str,
    name_filter: Option<Box<names::NameFilter>>,
    /// The latest counter value under the anchor in force, and how to convert it.
    ticks: u64,
    line: Line,
    ceiling: u64,
    /// Whether a record after the window has come.
    is_past: bool,
}

impl<'t> ThreadCursor<'t> {
    pub fn new(
        trace: &'t Trace,
        run: &'t Run,
        thread: &'t ThreadLog,
        sites: Arc<[Wanted<'t>]>,
        window: (u64, u64),
        position: ThreadPosition,
    ) -> Self {
        Self {
            trace,
            sites,
            window,
            position,
            entry: Entry::note(RawKind::Event, run, thread, 0),
            payload: 0..0,
            aside: None,
            spare: Vec::new(),
            queue: VecDeque::new(),
            batch: None,
            bytes: Vec::new(),
            cursor: Cursor { offset: 0, number: 0, anchor: Anchor::default() },
            end: 0,
            scopes: Scopes::default(),
            around: None,
            link_fields: LinkFields::of(run),
            wants_polls: false,
            last_poll: 0,
            new_polls_from: 0,
            poll_causes: None,
            off_core_from: None,
            unseen_from: Some(0),
            restates_all: false,
            cpu: 0,
            name: &thread.name,
            name_filter: None,
            ticks: 0,
            line: Line::default(),
            ceiling: u64::MAX,
            is_past: false,
        }
    }

    #[inline(always)]
    pub fn record(&self) -> RecordRef<'t, '_> {
        let payload = self.aside.as_deref().unwrap_or_else(|| &self.bytes[self.payload.clone()]);
        RecordRef { entry: &self.entry, payload }
    }

    /// The anchor in force at the cursor's record, and the counter then.
    pub fn counter(&self) -> (Anchor, u64) {
        (self.cursor.anchor, self.ticks)
    }

    /// How many bytes of a batch the cursor holds.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Goes on with the thread's batch at `index`, once [`Self::advance`] has failed.
    pub fn start(&mut self, index: usize, loaded: Loaded) {
        let (run, batches) = (self.entry.run, &self.entry.thread.batches);
        let listed = &batches[index];
        if self.is_past || !listed.goes_beyond(self.position.next, self.wants_polls) {
            return;
        }
        let batch = match loaded {
            Ok(Some(batch)) if batch.head.first == listed.numbers.start => batch,
            Ok(None) => return self.overwritten(index),
            Ok(Some(_)) => return self.damaged(index, "a batch is not where it is listed"),
            Err(problem) => return self.damaged(index, &problem),
        };
        self.rename(&batch.head.thread);
        self.cross_gap(listed.numbers.start, run.cause_of_gaps(), listed.start);
        if self.is_past {
            return;
        }
        // The polls after the batch's last numbered record may overlap those before the next batch's
        // first.
        let has_late_polls = listed.goes_beyond(listed.numbers.end, self.wants_polls);
        let after = listed.numbers.end.saturating_add(has_late_polls.into());
        let later = batches.get(batches.partition_point(|it| it.numbers.start < after));
        self.new_polls_from = self.last_poll;
        self.ceiling = later.map_or(u64::MAX, |it| it.start.saturating_add(MAX_OVERRUN));
        self.scopes.start_batch(&batch.head);
        self.around = None;
        (self.cursor, self.end) = (Cursor::new(&batch.head), listed.numbers.end);
        (self.ticks, self.line, self.cpu) = (batch.head.start_ticks, Line::default(), 0);
        let time = run.time(self.position.mono);
        if self.position.next == listed.numbers.start && time >= self.window.0 {
            self.restate(&batch.bytes, time);
        }
        (self.batch, self.bytes) = (Some(index), batch.bytes);
    }

    /// Moves the cursor's record, and so any before that time that follow, to just after `time`.
    pub fn postpone(&mut self, time: u64) {
        self.entry.mono = self.entry.mono.saturating_add(time + 1 - self.entry.time);
        (self.entry.time, self.position.mono) = (time + 1, self.position.mono.max(self.entry.mono));
    }

    /// Adds a record to come before any that is read.
    pub fn enqueue(&mut self, record: Record<'t>) {
        self.queue.push_back(record);
    }

    /// Moves to the next record. It fails at the end of the batch.
    #[inline(always)]
    pub fn advance(&mut self) -> bool {
        loop {
            if !self.queue.is_empty() {
                return self.dequeue();
            } else if self.batch.is_none() {
                return false;
            }
            match self.read() {
                Ok(true) => return true,
                Ok(false) if !self.is_past && self.cursor.number < self.end => {}
                result => self.close(result.err()),
            }
        }
    }

    #[cold]
    fn dequeue(&mut self) -> bool {
        let next = self.queue.pop_front();
        next.map(|next| (self.entry, self.aside) = (next.entry, Some(next.payload))).is_some()
    }

    #[cold]
    fn close(&mut self, problem: Option<Malformed>) {
        let Some(index) = self.batch.take() else { return };
        self.bytes = Vec::new();
        if self.is_past {
            return;
        }
        self.position.mono = self.now();
        self.position.next = self.position.next.max(self.cursor.number.min(self.end));
        if let Some(problem) = problem {
            let thread = self.entry.thread.label();
            self.damaged(index, &format!("among the events of thread {thread}, {problem}"));
        }
        self.note_dropped(self.entry.thread.batches[index].dropped);
    }

    /// The monotonic time of the latest record.
    #[inline(always)]
    fn now(&mut self) -> u64 {
        self.mono_at(self.ticks)
    }

    #[inline(always)]
    fn mono_at(&mut self, ticks: u64) -> u64 {
        if !self.line.covers(ticks) {
            self.line = self.entry.run.clock.line(&self.cursor.anchor, ticks);
        }
        self.line.at(ticks).min(self.ceiling).max(self.position.mono)
    }

    #[inline(always)]
    fn advance_ticks(&mut self, ticks: u64) {
        if (ticks.wrapping_sub(self.ticks) as i64) > 0 {
            self.ticks = ticks;
        }
    }

    /// Reads up to the next record that is wanted. It stops early if it has queued any.
    #[inline(always)]
    fn read(&mut self) -> Result<bool, Malformed> {
        let bytes = std::mem::take(&mut self.bytes);
        let result = self.read_in(&bytes);
        self.bytes = bytes;
        result
    }

    #[inline(always)]
    fn read_in(&mut self, bytes: &[u8]) -> Result<bool, Malformed> {
        while self.cursor.number < self.end {
            let mut cursor = self.cursor;
            let step = cursor.next(bytes)?.ok_or(Malformed("some records are missing"))?;
            if step.record.role as u8 >= Role::Late as u8 {
                if self.control(&step, cursor)? {
                    return Ok(true);
                }
                continue;
            }
            self.advance_ticks(step.ticks);
            let wanted = self.sites.get(usize::from(step.record.site));
            let site = match wanted.unwrap_or(&Wanted::Unknown) {
                Wanted::No if step.record.role == Role::Event => {
                    (self.cursor.offset, self.cursor.number) = (cursor.offset, cursor.number);
                    self.pass_unwanted(bytes);
                    continue;
                }
                _ if step.number < self.position.next => None,
                &Wanted::Yes(site) => Some(site),
                Wanted::If(tests) => match self.is_left_out(tests, &step.record) {
                    true if step.record.role == Role::Event => {
                        (self.cursor.offset, self.cursor.number) = (cursor.offset, cursor.number);
                        continue;
                    }
                    is_left_out => (!is_left_out).then_some(tests.site),
                },
                Wanted::No => None,
                Wanted::Unknown => {
                    self.skip_unknown(&step, cursor, bytes);
                    return Ok(false);
                }
            };
            let mono = self.now();
            let time = self.entry.run.time(mono);
            let is_named = self.name_filter.is_none() || self.is_named(&step);
            let site = site.filter(|_| time >= self.window.0 && is_named);
            if site.is_some() && (time > self.window.1 || self.unseen_from.is_some()) {
                self.enter(time, mono);
                if self.is_past || !self.queue.is_empty() {
                    return Ok(false);
                }
            }
            let around = self.around.unwrap_or_else(|| self.span_around(u64::MAX));
            let entry = &mut self.entry;
            (self.around, entry.around) = (Some(around), around);
            (entry.kind, entry.depth) = (RawKind::Event, self.scopes.depth() as u32);
            (entry.site, entry.time, entry.mono) = (site, time, mono);
            entry.timetable = Timetable::default();
            (entry.number, entry.cpu, entry.thread_name) = (step.number, self.cpu, self.name);
            self.payload = cursor.offset - step.record.payload.len()..cursor.offset;
            if step.record.role != Role::Event {
                self.scope(&step, mono)?;
            } else if self.aside.is_some() {
                self.clear_aside();
            }
            (self.cursor.offset, self.cursor.number) = (cursor.offset, cursor.number);
            if site.is_some() {
                if let Some(fields) = &mut self.link_fields {
                    fields.apply(&mut self.entry, step.record.payload);
                }
                self.position.mono = mono;
                return Ok(true);
            }
        }
        let wants_controls = self.wants_polls || self.off_core_from.is_some();
        if wants_controls { self.read_last_polls(bytes) } else { Ok(false) }
    }

    /// Follows a record that is neither an event nor a record of a scope. Returns whether it is to be
    /// shown.
    #[inline(never)]
    fn control(&mut self, step: &Step<'_>, after: Cursor) -> Result<bool, Malformed> {
        let mut is_shown = false;
        match (step.record.role, step.record.site) {
            (Role::Control, control::ANCHOR) => {
                self.position.mono = self.now();
                // Under the coarse clock, records lag behind their anchor.
                self.ticks = after.anchor.widen((after.anchor.ticks as u32).wrapping_add(1 << 31));
                self.line = Line::default();
            }
            (Role::Control, control::CPU_TIME) => self.cpu = step.record.parse()?.0,
            (Role::Control, control::THREAD_NAME) => {
                self.rename(&Thread::NONE.renamed(step.record.payload));
            }
            (Role::Control, control::ENTER | control::LEAVE | control::INSIDE) => {
                is_shown = self.switch_span(step, after.offset)?;
            }
            (Role::Control, control::POLL_CAUSES) => {
                let words = step.record.payload.as_chunks().0.iter();
                self.poll_causes = Breakdown::from_words(words.copied().map(u64::from_le_bytes));
            }
            (Role::Control, control::OFF_CORE) => is_shown = self.show_off_core(step, after.offset),
            _ => {
                self.scopes.follow(step, 0)?;
                self.around = None;
            }
        }
        self.cursor = after;
        Ok(is_shown)
    }

    /// Forgets what only the end of a span, or a record that was made up, has.
    fn clear_aside(&mut self) {
        if let Some(room) = self.aside.take() {
            (self.spare, self.entry.is_copy) = (room, false);
            self.entry.finish = Finish::default();
        }
    }
}
