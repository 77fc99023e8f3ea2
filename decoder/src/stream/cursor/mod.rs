//! One thread's records, batch after batch: timed, nested, each once, with marks where some are gone.

mod gaps;
mod links;
mod names;
mod off_core;

use super::{Entry, Finish, Kind, OwnedRecord, Record, matcher::SiteTests, wanted::Wanted};
use crate::source::{Loaded, Run, ThreadLog, Trace, clock::Line};
use links::LinkFields;
use ringtape_format::{
    batch::{Cursor, Scope, Scopes, Step, Thread},
    link::{EndDetails, Link},
    record::{self, Anchor, End, Role, control},
    wire::{Malformed, Reader},
};
use std::{collections::VecDeque, ops::Range, sync::Arc};

/// How far past the next batch's start a record may be timed. The coarse clock lags by less.
const MAX_OVERRUN: u64 = 100_000_000;

/// How a thread's history ends.
#[derive(Default)]
pub struct Tail<'t> {
    /// Its last event, or the start of its last span or context.
    pub last: Option<OwnedRecord<'t>>,
    /// The spans and contexts that it never ended, outermost first, each at about its start.
    pub open: Vec<OwnedRecord<'t>>,
    /// How many more were open, beyond the depth that the recorder lists.
    pub unlisted: u64,
}

/// How far a thread has been read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Position {
    /// The number of the first record that was neither passed nor marked as lost.
    pub next: u64,
    /// How many dropped records have been marked.
    pub dropped: u64,
    /// No later record is timed before this.
    pub mono: u64,
}

pub struct ThreadCursor<'t> {
    trace: &'t Trace,
    /// By site id.
    sites: Arc<[Wanted<'t>]>,
    /// Whether any site is wanted only for some values.
    tests_values: bool,
    window: (u64, u64),
    pub position: Position,
    /// The record that it stands at. Its run and thread never change.
    pub entry: Entry<'t>,
    /// Where its values lie in `bytes`, unless they are in `aside`.
    payload: Range<usize>,
    aside: Option<Vec<u8>>,
    /// The room that `aside` had last, so that the end of a span allocates nothing.
    spare: Vec<u8>,
    /// Records that were made up, to come before the next that is read.
    queue: VecDeque<OwnedRecord<'t>>,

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
    /// If stretches off the core are wanted: the monotonic time from which they are new.
    pub off_core_from: Option<u64>,
    /// The scopes that began from this number on, and are open, have yet to be restated.
    unseen_from: Option<u64>,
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
        (trace, run, thread): (&'t Trace, &'t Run, &'t ThreadLog),
        sites: Arc<[Wanted<'t>]>,
        window: (u64, u64),
        position: Position,
    ) -> Self {
        Self {
            trace,
            tests_values: sites.iter().any(|it| matches!(it, Wanted::If(_))),
            sites,
            window,
            position,
            entry: Entry::note(Kind::Event, run, thread, 0),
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
            off_core_from: None,
            unseen_from: Some(0),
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
    pub fn record(&self) -> Record<'t, '_> {
        let payload = self.aside.as_deref().unwrap_or_else(|| &self.bytes[self.payload.clone()]);
        Record { entry: &self.entry, payload }
    }

    /// The anchor in force at its record, and the counter then.
    pub fn counter(&self) -> (Anchor, u64) {
        (self.cursor.anchor, self.ticks)
    }

    /// How many bytes of a batch it holds.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Goes on with the thread's batch at `index`, once [`Self::advance`] has failed.
    pub fn start(&mut self, index: usize, loaded: Loaded) {
        let (run, batches) = (self.entry.run, &self.entry.thread.batches);
        let listed = &batches[index];
        if self.is_past || listed.numbers.end <= self.position.next {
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
        let later =
            batches.get(batches.partition_point(|it| it.numbers.start < listed.numbers.end));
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

    /// Shows the scopes that a batch starts in, even if none of its records is selected.
    fn restate(&mut self, bytes: &[u8], time: u64) {
        let mut ahead = self.cursor;
        while let Ok(Some(step)) = ahead.next(bytes)
            && matches!(
                (step.record.role, step.record.site),
                (Role::Open, _) | (Role::Control, control::INSIDE)
            )
            && self.scopes.follow(&step, 0).is_ok()
        {
            self.cursor = ahead;
        }
        self.enter(time, self.position.mono);
    }

    /// Adds a record to come before any that is read.
    pub fn enqueue(&mut self, record: OwnedRecord<'t>) {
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

    /// Moves past the plain events of known sites that come next, as long as `takes` takes them.
    #[inline(always)]
    fn pass_events(
        &mut self,
        bytes: &[u8],
        mut takes: impl FnMut(&Wanted<'t>, &record::Record<'_>) -> bool,
    ) {
        let (mut reader, mut number) =
            (Reader(bytes.get(self.cursor.offset..).unwrap_or_default()), self.cursor.number);
        let (sites, mut low_ticks) = (&*self.sites, None);
        while number < self.end
            && let mut ahead = reader
            && let Ok(record) = record::Record::read(&mut ahead)
            && record.role == Role::Event
            && let Some(wanted) = sites.get(usize::from(record.site))
            && takes(wanted, &record)
        {
            (reader, number, low_ticks) = (ahead, number.saturating_add(1), Some(record.low_ticks));
        }
        if let Some(ticks) = low_ticks.map(|low| self.cursor.anchor.widen(low)) {
            (self.cursor.offset, self.cursor.number) = (bytes.len() - reader.0.len(), number);
            self.advance_ticks(ticks);
        }
    }

    #[inline(always)]
    fn advance_ticks(&mut self, ticks: u64) {
        if (ticks.wrapping_sub(self.ticks) as i64) > 0 {
            self.ticks = ticks;
        }
    }

    /// After a record: hands `visit` the site's id and the values of the wanted events that follow,
    /// without timing each, until it refuses one. Returns the time of the last, if there were any.
    #[inline(always)]
    pub fn skim(&mut self, mut visit: impl FnMut(u16, &[u8]) -> bool) -> Option<u64> {
        let (run, mut last) = (self.entry.run, None);
        let is_within = self.window.1 == u64::MAX || run.time(self.ceiling) <= self.window.1;
        let is_read =
            self.entry.kind == Kind::Event && self.batch.is_some() && self.queue.is_empty();
        (is_within && is_read).then_some(())?;
        let bytes = std::mem::take(&mut self.bytes);
        // Apart, so that the loop without tests stays small.
        if self.tests_values {
            self.pass_events(&bytes, |wanted, it| {
                wanted.refuses(it.payload)
                    || matches!(wanted, Wanted::If(_))
                        && visit(it.site, it.payload).then(|| last = Some(it.low_ticks)).is_some()
            });
        } else {
            self.pass_events(&bytes, |wanted, it| match wanted {
                Wanted::Yes(_) => {
                    visit(it.site, it.payload).then(|| last = Some(it.low_ticks)).is_some()
                }
                _ => matches!(wanted, Wanted::No),
            });
        }
        self.bytes = bytes;
        self.position.mono = self.mono_at(self.cursor.anchor.widen(last?));
        Some(run.time(self.position.mono))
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
            if step.record.role as u8 >= Role::Reserved as u8 {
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
                    self.pass_events(bytes, |wanted, _| matches!(wanted, Wanted::No));
                    continue;
                }
                _ if step.number < self.position.next => None,
                &Wanted::Yes(site) => Some(site),
                Wanted::If(tests) => match self.is_left_out(tests, &step.record) {
                    true if step.record.role == Role::Event => {
                        (self.cursor.offset, self.cursor.number) = (cursor.offset, cursor.number);
                        self.pass_refused(bytes);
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
            (entry.kind, entry.depth) = (Kind::Event, self.scopes.depth() as u32);
            (entry.site, entry.time, entry.mono) = (site, time, mono);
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

    /// Whether the next record fails its site's tests, or belongs to a scope that is sure to.
    #[inline(never)]
    fn is_left_out(&self, tests: &SiteTests<'t>, record: &record::Record<'_>) -> bool {
        match record.role {
            Role::Event => !tests.pass(record.payload),
            Role::Begin => tests.rule_out(record.payload),
            Role::End => record.parse::<End>().is_ok_and(|(End { begin, .. }, _)| {
                let scope = self.scopes.listed.iter().rfind(|scope| scope.open.begin == begin);
                scope.is_some_and(|scope| tests.rule_out(scope.payload()))
            }),
            _ => false,
        }
    }

    #[inline(never)]
    fn pass_refused(&mut self, bytes: &[u8]) {
        self.pass_events(bytes, |wanted, record| wanted.refuses(record.payload));
    }

    /// Follows a record that is neither an event nor a scope's. Returns whether it is to be shown.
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
                is_shown = self.switch_span(step)?;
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

    /// Makes the entry that of a record which begins or ends a scope.
    #[inline(never)]
    fn scope(&mut self, step: &Step<'_>, mono: u64) -> Result<(), Malformed> {
        let closed = self.scopes.follow(step, mono)?;
        self.around = None;
        if matches!(step.record.role, Role::Begin | Role::AsyncBegin) {
            self.entry.kind = Kind::Begin { duration: None };
            self.clear_aside();
            return Ok(());
        }
        let End { thread, begin, duration } = step.record.parse()?.0;
        if self.name_filter.is_some() && thread == self.entry.thread.serial {
            self.forget_scope(begin);
        }
        self.entry.kind = Kind::End { thread, number: begin, duration };
        self.entry.depth = self.scopes.depth() as u32;
        let details @ EndDetails { polls, busy, longest_poll, parent, .. } =
            EndDetails::of(&step.record);
        let (outcome, causes) = (details.outcome(), EndDetails::causes_in(&step.record));
        self.entry.finish = Finish { outcome, polls, busy, longest_poll, causes };
        self.entry.around =
            if step.record.role == Role::End { self.span_around(begin) } else { parent };
        let aside = self.aside.get_or_insert_with(|| std::mem::take(&mut self.spare));
        aside.clear();
        aside.extend_from_slice(closed.as_ref().map_or(&[], Scope::payload));
        Ok(())
    }

    /// Forgets what only the end of a span, or a record that was made up, has.
    fn clear_aside(&mut self) {
        if let Some(room) = self.aside.take() {
            (self.spare, self.entry.is_copy) = (room, false);
            self.entry.finish = Finish::default();
        }
    }

    /// Comes before the first record in the window, the first after a gap, and the first too late.
    #[cold]
    fn enter(&mut self, time: u64, mono: u64) {
        if time > self.window.1 {
            (self.is_past, self.position.next) = (true, self.cursor.number);
            return;
        }
        let from = self.unseen_from.take().unwrap_or(u64::MAX);
        let open: Vec<_> = self.open_scopes().filter(|it| it.entry.number >= from).collect();
        for mut record in open {
            (record.entry.time, record.entry.mono) = (time, mono);
            if self.name_filter.as_mut().is_none_or(|it| it.has_scope(record.entry.number)) {
                self.enqueue(record);
            }
        }
    }

    fn open_scopes(&self) -> impl Iterator<Item = OwnedRecord<'t>> {
        self.scopes.listed.iter().zip(0..).filter_map(|(scope, depth)| {
            let site = match self.sites.get(usize::from(scope.site))? {
                Wanted::Yes(site) => site,
                Wanted::If(tests) if !tests.rule_out(scope.payload()) => tests.site,
                _ => return None,
            };
            let (run, mono) = (self.entry.run, scope.open.mono);
            let note =
                Entry::note(Kind::Open { began: run.time(mono) }, run, self.entry.thread, mono);
            let (number, around) = (scope.open.begin, self.span_around(scope.open.begin));
            let entry =
                Entry { site: Some(site), number, depth, around, thread_name: self.name, ..note };
            Some(OwnedRecord { entry, payload: scope.payload().to_vec() })
        })
    }

    /// Reads the rest of the batch, and tells how it ends.
    pub fn tail(&mut self) -> Tail<'t> {
        let mut last = None::<OwnedRecord<'t>>;
        while self.advance() {
            if matches!(self.entry.kind, Kind::Event | Kind::Begin { .. }) {
                let last = last.get_or_insert_with(|| self.entry.into());
                last.entry = self.entry;
                self.record().payload.clone_into(&mut last.payload);
            }
        }
        Tail { last, open: self.open_scopes().collect(), unlisted: self.scopes.unlisted }
    }
}
