//! Making batches again from one thread's records. They keep their numbers and counter values, so
//! a snapshot can be read together with the files that it came from.

use crate::{
    source::{BatchEdge, Loss, OrphanFields, ThreadLog},
    stream::{Entry, Finish, RawKind, is_span},
};
use ringtape_format::{
    archive::parts::Origin,
    batch::{Batch, BatchHead, Scopes, Step, Thread},
    catalog::EndedThread,
    link::{EndDetails, Entered, Link},
    record::{self, Anchor, End, Open, Record, Role, control},
    severe::EventCopy,
};
use ringtape_store::archive::EventBlock;
use std::collections::{BTreeMap, VecDeque};
use zerocopy::IntoBytes;

/// A batch ends once it has this many bytes.
const BATCH_LEN: usize = 256 << 10;

/// What one thread has of the async spans that are copied without their beginnings, by number.
#[derive(Default)]
pub struct Orphans {
    /// The lost beginnings. Each stays a gap: a reader shows no end whose beginning was left out.
    pub beginnings: VecDeque<u64>,
    /// The late fields, which are copied as they are when their numbers are passed.
    pub fields: VecDeque<OrphanFields>,
}

pub struct BatchBuilder {
    thread: Thread,
    keeps_names: bool,
    /// The batches that have ended, until the caller takes them.
    pub ended: Vec<EventBlock>,
    batch: Option<EventBlock>,
    /// Where later batches must begin.
    edges: VecDeque<BatchEdge>,
    /// Whether the last of the edges that were passed is that of an excerpt.
    is_in_excerpt: bool,
    scopes: Scopes,
    /// Whether the thread has open scopes that no batch has shown yet.
    has_unshown: bool,
    /// Whether the next batch starts at `counter`, and not with its first record.
    is_start_fixed: bool,
    /// The number of the first record that is neither copied, skipped nor lost.
    next: u64,
    dropped: u64,
    /// The severe events in the thread's gaps, by number. Those that do not pass are blank.
    copies: BTreeMap<u64, (Thread, EventCopy)>,
    /// The anchor in force at the last record, and the counter then.
    counter: (Anchor, u64),
    orphans: Orphans,
}

impl BatchBuilder {
    /// A builder for a thread that has this `name` at first. Without one, it keeps no names.
    pub fn new(thread: &ThreadLog, name: Option<&str>, start: Anchor, orphans: Orphans) -> Self {
        let ids = u64::from(thread.serial) | u64::from(thread.tid) << 32;
        Self {
            thread: Thread::new(ids, name.unwrap_or_default().as_bytes()),
            keeps_names: name.is_some(),
            ended: Vec::new(),
            batch: None,
            edges: thread.batch_edges().into(),
            is_in_excerpt: false,
            scopes: Scopes::default(),
            has_unshown: false,
            is_start_fixed: false,
            next: 0,
            dropped: 0,
            copies: BTreeMap::new(),
            counter: (start, start.ticks),
            orphans,
        }
    }

    /// Adds a record with this site and these values.
    pub fn add(&mut self, entry: &Entry<'_>, mut site: u16, values: &[u8], counter: (Anchor, u64)) {
        let is_async = entry.is_async();
        let end;
        let (role, payload) = match entry.kind {
            RawKind::Lost { count, cause: Loss::Dropped } => {
                self.dropped = self.dropped.saturating_add(count);
                return self.end_batch();
            }
            RawKind::Lost { count, .. } => {
                self.leave_gap(entry, count, counter);
                // Scopes that began before the gap may have ended in it.
                self.scopes = Scopes::default();
                return;
            }
            RawKind::Event if entry.is_copy => {
                self.leave_gap(entry, 0, counter);
                let Some(copy) = entry.thread.copies.get(&entry.number) else { return };
                let copy = EventCopy { payload: values.to_vec(), ..copy.clone() };
                let thread = self.thread_at(entry);
                self.copies.insert(entry.number, (thread, copy));
                self.next = self.next.max(entry.number.saturating_add(1));
                return;
            }
            // The run's status has an open async span.
            RawKind::Open { .. } if is_async => return,
            RawKind::Open { .. } => {
                let began = entry.mono.saturating_add(entry.called()).saturating_sub(entry.time);
                let open = Open { begin: entry.number, mono: began };
                self.end_batch();
                if self.scopes.listed.iter().all(|scope| scope.open.begin != open.begin) {
                    self.follow(site, Role::Open, &[open.as_bytes(), values].concat(), entry);
                }
                self.has_unshown = true;
                self.start_next_at(counter);
                return;
            }
            RawKind::Begin { .. } => {
                (if is_async { Role::AsyncBegin } else { Role::Begin }, values)
            }
            RawKind::End { thread, number, duration } => {
                end = end_payload(End { thread, begin: number, duration }, entry);
                (if is_async { Role::AsyncEnd } else { Role::End }, &end[..])
            }
            RawKind::Enter => {
                site = control::ENTER;
                end = [entry.around.as_bytes(), values].concat();
                (Role::Control, &end[..])
            }
            RawKind::Leave => {
                site = control::LEAVE;
                (Role::Control, &[][..])
            }
            RawKind::OffCore => {
                site = control::OFF_CORE;
                (Role::Control, values)
            }
            _ => (Role::Event, values),
        };
        // A poll has the number of the next record, so only its time tells on which side it lies.
        self.pass_edges(entry.number, if role.is_numbered() { u64::MAX } else { counter.1 });
        if std::mem::take(&mut self.is_start_fixed) {
            self.bytes();
        }
        let (anchor, ticks) = counter;
        let has_new_anchor = self.batch.is_some() && anchor != self.counter.0;
        self.counter = counter;
        self.skip_to(entry.number);
        let renamed = entry.thread.is_renamed().then(|| self.thread_at(entry));
        let renamed = renamed.filter(|thread| *thread != self.thread);
        let bytes = self.bytes();
        if has_new_anchor {
            record::push(bytes, control::ANCHOR, Role::Control, ticks, &[anchor.as_bytes()]);
        }
        if let Some(thread) = renamed {
            record::push(bytes, control::THREAD_NAME, Role::Control, ticks, &[thread.name_bytes()]);
        }
        if role != Role::AsyncEnd {
            self.enter_span_of(entry, ticks);
        }
        let bytes = self.bytes();
        if entry.cpu != 0 {
            record::push(
                bytes,
                control::CPU_TIME,
                Role::Control,
                ticks,
                &[&entry.cpu.to_le_bytes()],
            );
        }
        if let Some(causes) = entry.finish.causes.filter(|_| entry.kind == RawKind::Leave) {
            let words = causes.to_words();
            record::push(bytes, control::POLL_CAUSES, Role::Control, ticks, &[words.as_bytes()]);
        }
        record::push(bytes, site, role, ticks, &[payload]);
        let is_full = bytes.len() >= BATCH_LEN;
        self.thread = renamed.unwrap_or(self.thread);
        self.next = self.next.saturating_add(role.is_numbered().into());
        self.follow(site, role, payload, entry);
        if is_full && role.is_numbered() {
            self.end_batch();
        }
    }

    /// The thread, with the name that it had at `entry`.
    fn thread_at(&self, entry: &Entry<'_>) -> Thread {
        if self.keeps_names {
            self.thread.renamed(entry.thread_name.as_bytes())
        } else {
            self.thread
        }
    }

    /// Says which span a record lies in, unless the records that were copied tell that already.
    fn enter_span_of(&mut self, entry: &Entry<'_>, ticks: u64) {
        // A site that the run lacks is the twin of a redacted span's.
        let is_span = |site| entry.run.catalog.site(site).is_none_or(|site| is_span(site));
        let (since, implied) = match entry.kind {
            RawKind::Enter | RawKind::OffCore => return,
            RawKind::Leave => (entry.number, self.scopes.entered.span),
            kind => {
                let number =
                    if let RawKind::End { number, .. } = kind { number } else { entry.number };
                (number, self.scopes.span_around(self.thread.serial, number, is_span))
            }
        };
        // In a run without polls, the record's own fields say it.
        if !implied.is_same_span(entry.around) && entry.parent_id().is_none_or(|id| id.thread != 0)
        {
            self.scopes.entered = Entered { span: entry.around, since };
            let entered = self.scopes.entered;
            record::push(
                self.bytes(),
                control::INSIDE,
                Role::Control,
                ticks,
                &[entered.as_bytes()],
            );
        }
    }

    /// Ends the batch, and moves past `lost` records from that of `entry` on. The copies among and
    /// around them stay in the gap, as a batch that skipped them would have the wrong time.
    fn leave_gap(&mut self, entry: &Entry<'_>, lost: u64, counter: (Anchor, u64)) {
        let (log, mut gap) = (entry.thread, entry.number..entry.number.saturating_add(lost));
        let is_in_gap = |number: u64| log.copies.contains_key(&number) && !log.has(number);
        while gap.start > self.next && is_in_gap(gap.start - 1) {
            gap.start -= 1;
        }
        // After the first of a gap, a mark or a copy is among the records that have been passed
        // already.
        if lost > 0 || gap.end >= self.next {
            for (&number, _) in log.copies.range(entry.number..) {
                if number > gap.end || number == gap.end && !is_in_gap(number) {
                    break;
                }
                gap.end = gap.end.saturating_add(1);
            }
        }
        // An excerpt's last record tells until when nothing is gone, even if it is not copied.
        if gap.start > self.next
            && let Some(end) = log.end_of_excerpt(gap.start).filter(|end| end.1 >= self.counter.1)
        {
            self.skip_to(gap.start - 1);
            self.end_batch();
            self.counter = end;
        }
        self.skip_to(gap.start);
        self.end_batch();
        for copy in log.copies_in(self.next..gap.end) {
            self.copies.insert(copy.context.number, (self.thread, copy.blank()));
        }
        self.next = self.next.max(gap.end);
        self.start_next_at(counter);
    }

    /// Ends the batch at each edge up to this number and counter value.
    fn pass_edges(&mut self, number: u64, ticks: u64) {
        while let Some(edge) =
            self.edges.pop_front_if(|it| (it.number, it.counter.1) <= (number, ticks))
        {
            if self.batch.is_some() {
                self.skip_to(edge.number);
                self.end_batch();
                // A batch that overlaps the one before it starts too early.
                if edge.counter.1 >= self.counter.1 {
                    self.start_next_at(edge.counter);
                }
            }
            self.is_in_excerpt = edge.is_excerpt;
        }
    }

    /// The severe events in the thread's gaps.
    pub fn take_copies(&mut self) -> impl Iterator<Item = (Thread, EventCopy)> {
        std::mem::take(&mut self.copies).into_values()
    }

    /// Marks of loss and restated scopes are timed by the start of the batch after them.
    fn start_next_at(&mut self, counter: (Anchor, u64)) {
        // Before a thread's first batch there is no counter.
        if counter.0 != Anchor::default() {
            (self.counter, self.is_start_fixed) = (counter, true);
        }
    }

    fn follow(&mut self, site: u16, role: Role, payload: &[u8], entry: &Entry<'_>) {
        let record = Record { site, role, low_ticks: 0, payload };
        // These payloads were just made, and so are whole.
        let _ = self.scopes.follow(&Step { record, number: entry.number, ticks: 0 }, entry.mono);
    }

    /// The records of the current batch, which starts here if there is none.
    fn bytes(&mut self) -> &mut Vec<u8> {
        let start = || {
            let (anchor, start_ticks) = self.counter;
            let (thread, first, unlisted) = (self.thread, self.next, self.scopes.unlisted);
            let head =
                BatchHead { thread, first, count: 0, dropped: 0, unlisted, anchor, start_ticks };
            let mut bytes = Vec::new();
            self.scopes.restate(&mut bytes, start_ticks);
            let origin = if self.is_in_excerpt { Origin::EXCERPT } else { Origin::default() };
            EventBlock { batch: Batch { head, bytes }, origin }
        };
        self.has_unshown = false;
        &mut self.batch.get_or_insert_with(start).batch.bytes
    }

    /// Says that the records before `number` were left out on purpose.
    fn skip_to(&mut self, number: u64) {
        if let Some(last) = number.checked_sub(1) {
            self.pass_edges(last, u64::MAX);
        }
        while let Some(lost) = self.orphans.beginnings.pop_front_if(|it| *it < number) {
            if lost >= self.next {
                self.skip_to(lost);
                self.end_batch();
                self.next += 1;
            }
        }
        while let Some(late) = self.orphans.fields.pop_front_if(|it| it.number < number) {
            if late.number >= self.next {
                self.skip_to(late.number);
                let ticks = self.counter.1;
                record::push(self.bytes(), late.site, Role::Late, ticks, &[&late.payload]);
                self.next += 1;
            }
        }
        if number > self.next {
            let (count, ticks) = ((number - self.next).to_le_bytes(), self.counter.1);
            record::push(self.bytes(), control::SKIPPED, Role::Control, ticks, &[&count]);
            self.next = number;
        }
    }

    fn end_batch(&mut self) {
        if let Some(mut block) = self.batch.take() {
            let head = &mut block.batch.head;
            (head.count, head.dropped) = (self.next - head.first, self.dropped);
            self.ended.push(block);
        }
    }

    /// Ends the last batch, and returns the thread's counts.
    pub fn finish(&mut self) -> EndedThread {
        self.skip_to(self.orphans.fields.back().map_or(0, |last| last.number.saturating_add(1)));
        // A reader passes over a batch that has no numbers.
        if self.has_unshown {
            let begins = self.scopes.listed.iter().map(|scope| scope.open.begin);
            self.skip_to(begins.fold(self.next, u64::max).saturating_add(1));
        }
        self.end_batch();
        EndedThread { thread: self.thread, written: self.next, dropped: self.dropped }
    }
}

fn end_payload(end: End, entry: &Entry<'_>) -> Vec<u8> {
    let Finish { outcome, missed, polls, busy, longest_poll, causes } = entry.finish;
    let parent = if entry.is_async() { entry.around } else { Link::NONE };
    let outcome = outcome as u32 | if missed { EndDetails::MISSED } else { 0 };
    let details = EndDetails { outcome, polls, busy, longest_poll, parent };
    let details = match causes {
        Some(causes) => &details.with_causes(&causes),
        None if details == EndDetails::default() => &[][..],
        None => details.as_bytes(),
    };
    [end.as_bytes(), details].concat()
}
