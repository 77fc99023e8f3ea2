//! One thread of a run: where its records lie, and which of them are gone.

use super::clock::Clock;
use ringtape_format::{
    batch::{BatchHead, MAX_NAMES, Thread},
    record::Anchor,
    severe::EventCopy,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

/// Where a batch lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FilePlace {
    /// An index into the trace's files.
    pub file: usize,
    pub(crate) within: u64,
}

/// A batch that has not been read.
#[derive(Clone, Debug)]
pub struct ListedBatch {
    /// The numbers of the batch's records in their thread.
    pub numbers: Range<u64>,
    /// How many records the thread had dropped by the batch's end.
    pub dropped: u64,
    pub(crate) place: FilePlace,
    /// The monotonic time before which the batch has no record. Later batches never start earlier.
    pub start: u64,
    /// The number after the last record of this and all earlier batches.
    pub reach: u64,
    /// Whether the batch was saved from its ring for the story of one of the worst spans. Such records
    /// are no fair sample of the run.
    pub is_excerpt: bool,
    /// The monotonic time up to which this and all earlier batches are known to have records.
    pub(super) known_until: u64,
    pub(super) anchor: Anchor,
    pub(super) start_ticks: u64,
    /// The counter at an excerpt's last record; for any other batch, at its start.
    end_ticks: u64,
}

impl ListedBatch {
    /// Whether the batch may add to a thread's records before the number `next`. Polls have no numbers,
    /// so a batch may consist of them, and an excerpt may have some that an earlier excerpt has left
    /// out.
    pub(crate) fn goes_beyond(&self, next: u64, with_polls: bool) -> bool {
        let may_add_polls = with_polls && (self.is_excerpt || self.numbers.is_empty());
        self.numbers.end > next || self.numbers.end == next && may_add_polls
    }
}

/// A place in a thread's records where a copy must begin a new batch. A reader tells from the heads of
/// batches which records are excerpts, and which stories are whole.
#[derive(Clone, Copy)]
pub struct BatchEdge {
    /// The number of the first record after the edge.
    pub number: u64,
    /// The anchor in force at the edge, and the counter then.
    pub counter: (Anchor, u64),
    /// Whether the records after the edge are known only from excerpts.
    pub is_excerpt: bool,
}

/// A thread, and the index of its records.
#[derive(Debug, Default)]
pub struct ThreadLog {
    /// Unique within its run, from 1. Zero stands for threads that left no trace of who they were.
    pub serial: u32,
    /// The system's id for the thread.
    pub tid: u32,
    /// The thread's latest name, which may be empty. Not escaped.
    pub name: String,
    /// If the thread had several names: all of them, or [`MAX_NAMES`] of them.
    pub names: BTreeSet<String>,
    /// How many records the thread wrote, the start and the end of a span each being one.
    pub written: u64,
    /// How many records the thread could not write.
    pub dropped: u64,
    /// The thread's position in [`Run::threads`](super::Run::threads).
    pub index: usize,
    /// The thread's batches, by first number. They overlap where several files hold the same records.
    pub batches: Vec<ListedBatch>,
    /// The excerpts that were left out of `batches`, as other batches have all their records.
    pub(crate) needless: Vec<FilePlace>,
    /// The thread's severe events, by number. An event is read from here only where the batches lack
    /// it.
    pub copies: BTreeMap<u64, EventCopy>,
    /// The name that the thread had at each of its severe events.
    pub copy_names: BTreeMap<u64, String>,
    /// The batches before this number have been read and forgotten.
    pub forgotten: u64,
    /// How far the batches reached when the time of the last record was found, and that time.
    pub last_mono: std::sync::Mutex<(u64, u64)>,
}

impl ThreadLog {
    /// Takes note of a thread's identity and counts at some moment.
    pub fn saw(&mut self, thread: &Thread, written: u64, dropped: u64) {
        let name = thread.name();
        // No thread has the id zero, so this thread has been seen before.
        if self.tid != 0 && name != self.name {
            self.add_names([self.name.clone(), name.clone()]);
        }
        if written >= self.written {
            (self.tid, self.name, self.written) = (thread.tid, name, written);
        }
        self.dropped = self.dropped.max(dropped);
    }

    fn add_names(&mut self, names: impl IntoIterator<Item = String>) {
        for name in names {
            if self.names.len() < MAX_NAMES {
                self.names.insert(name);
            }
        }
    }

    /// Whether the thread's records may differ in the name that they carry.
    pub fn is_renamed(&self) -> bool {
        !self.names.is_empty()
    }

    /// Whether the thread may ever have had a name that passes `test`.
    pub fn may_be_named(&self, test: impl Fn(&str) -> bool) -> bool {
        test(&self.name) || self.names.len() >= MAX_NAMES || self.names.iter().any(|it| test(it))
    }

    /// Adds a batch. `names` are those that its records give the thread. Only an excerpt has an
    /// `excerpt_end`.
    pub fn add(
        &mut self,
        head: &BatchHead,
        names: &[String],
        excerpt_end: Option<u64>,
        place: FilePlace,
    ) {
        let last = names.last().map(|name| head.thread.renamed(name.as_bytes()));
        if last.is_some() {
            self.add_names(names.iter().cloned().chain([head.thread.name()]));
        }
        self.saw(&last.unwrap_or(head.thread), head.end(), head.dropped);
        let &BatchHead { dropped, anchor, start_ticks, .. } = head;
        let numbers = head.first..head.end();
        self.batches.push(ListedBatch {
            numbers,
            dropped,
            place,
            start: 0,
            reach: 0,
            is_excerpt: excerpt_end.is_some(),
            known_until: 0,
            anchor,
            start_ticks,
            end_ticks: excerpt_end.unwrap_or(start_ticks),
        });
    }

    pub(crate) fn add_copy(&mut self, thread: &Thread, copy: EventCopy) {
        let number = copy.context.number;
        let Some(written) = number.checked_add(1) else { return };
        self.saw(thread, written, 0);
        // A redacted or filtered snapshot says less than the file that it was made from.
        let size = |it: &EventCopy| (it.site, it.payload.len());
        if self.copies.get(&number).is_none_or(|known| size(known) < size(&copy)) {
            self.copies.insert(number, copy);
            self.copy_names.insert(number, thread.name());
        }
    }

    /// The copies with these numbers, of which there may be none.
    pub fn copies_in(&self, numbers: Range<u64>) -> impl DoubleEndedIterator<Item = &EventCopy> {
        self.copies.range(numbers.start.min(numbers.end)..numbers.end).map(|(_, copy)| copy)
    }

    /// Puts the batches in order, and times them.
    pub fn settle(&mut self, clock: &Clock) {
        self.batches.sort_by_key(|it| {
            // Only their times order the batches that differ in the polls before one number.
            let by_time = it.is_excerpt || it.numbers.is_empty();
            let ticks = if by_time { it.start_ticks } else { u64::MAX };
            (it.numbers.start, ticks, std::cmp::Reverse(it.numbers.end))
        });
        self.leave_out_needless_excerpts();
        let batches = &mut self.batches;
        batches.iter_mut().for_each(|it| it.start = clock.mono(&it.anchor, it.start_ticks));
        let (mut start, mut reach, mut known_until) = (0, self.forgotten, 0);
        for at in 0..batches.len() {
            // A start after both of the next two is damaged, and must not drag them along.
            let later = batches[at + 1..].iter().take(2).map(|it| it.start).max();
            start = start.max(batches[at].start.min(later.unwrap_or(u64::MAX)));
            reach = reach.max(batches[at].numbers.end);
            let batch = &mut batches[at];
            let end = batch.is_excerpt.then(|| clock.mono(&batch.anchor, batch.end_ticks));
            known_until = known_until.max(start).max(end.unwrap_or(0));
            (batch.start, batch.reach, batch.known_until) = (start, reach, known_until);
        }
    }

    /// An excerpt lacks the polls of other spans, so it must not be read in place of a whole batch.
    fn leave_out_needless_excerpts(&mut self) {
        // Each stretch of whole batches, with the counter at its start.
        let mut whole = vec![(0..self.forgotten, 0)];
        let numbered = self.batches.iter().filter(|it| !it.is_excerpt && !it.numbers.is_empty());
        for ListedBatch { numbers, start_ticks, .. } in numbered {
            match whole.last_mut().filter(|(last, _)| numbers.start <= last.end && last.end > 0) {
                Some((last, _)) => last.end = last.end.max(numbers.end),
                None => whole.push((numbers.clone(), *start_ticks)),
            }
        }
        let is_needless = |it: &mut ListedBatch| {
            let after = whole.partition_point(|(range, _)| range.start <= it.numbers.start);
            let (around, since) = &whole[after - 1];
            let is_covered = match it.numbers.is_empty() {
                true => it.numbers.end < around.end && *since <= it.start_ticks,
                false => it.numbers.end <= around.end,
            };
            it.is_excerpt && is_covered
        };
        self.needless.extend(self.batches.extract_if(.., is_needless).map(|it| it.place));
    }

    /// Whether the record with this number is known only from an excerpt.
    pub fn is_in_excerpt(&self, number: u64) -> bool {
        let earlier =
            &self.batches[..self.batches.partition_point(|it| it.numbers.start <= number)];
        let reaching = earlier.iter().rev().take_while(|it| it.reach > number);
        let mut holders = reaching.filter(|it| it.numbers.contains(&number)).peekable();
        holders.peek().is_some() && holders.all(|it| it.is_excerpt)
    }

    /// Where excerpts begin and end, and where the newest batch begins: the thread had by then saved
    /// the stories of all spans that had ended.
    pub(crate) fn batch_edges(&self) -> Vec<BatchEdge> {
        let newest = self.batches.iter().rposition(|it| !it.is_excerpt);
        let (mut edges, mut whole_until) = (Vec::<BatchEdge>::new(), 0);
        for (at, batch) in self.batches.iter().enumerate() {
            let (number, is_excerpt) = (batch.numbers.start.max(whole_until), batch.is_excerpt);
            if edges.last().is_none_or(|it| it.is_excerpt != is_excerpt) || Some(at) == newest {
                let counter = (batch.anchor, batch.start_ticks);
                edges.push(BatchEdge { number, counter, is_excerpt });
            }
            whole_until = whole_until.max(if is_excerpt { 0 } else { batch.numbers.end });
        }
        edges
    }

    /// The anchor and the counter at the last record of an excerpt that ends before this number.
    pub(crate) fn end_of_excerpt(&self, number: u64) -> Option<(Anchor, u64)> {
        let earlier = &self.batches[..self.batches.partition_point(|it| it.numbers.start < number)];
        let mut reaching = earlier.iter().rev().take_while(|it| it.reach >= number);
        let last = reaching.find(|it| it.is_excerpt && it.numbers.end == number)?;
        Some((last.anchor, last.end_ticks))
    }

    /// The thread's name, or its id if it has none. Not escaped.
    pub fn label(&self) -> String {
        self.label_as(&self.name)
    }

    /// As [`Self::label`], at a time when the thread had this name.
    pub fn label_as(&self, name: &str) -> String {
        if name.is_empty() { self.tid.to_string() } else { name.to_owned() }
    }

    /// The number after the last record of the batches before the one at `index`.
    pub fn reach_before(&self, index: usize) -> u64 {
        index.checked_sub(1).map_or(self.forgotten, |before| self.batches[before].reach)
    }

    /// Whether the thread's batches hold the record with this number.
    pub fn has(&self, number: u64) -> bool {
        number < self.reach_before(self.batches.partition_point(|it| it.numbers.start <= number))
    }

    /// How many of the thread's records the files hold.
    pub fn kept(&self) -> u64 {
        let new = |(at, batch): (usize, &ListedBatch)| {
            batch.reach - self.reach_before(at).max(batch.numbers.start).min(batch.reach)
        };
        let outlived = self.copies.keys().filter(|&&number| !self.has(number)).count();
        self.batches.iter().enumerate().map(new).sum::<u64>() + outlived as u64
    }

    /// The monotonic times at which the thread's records resume after some that are gone.
    pub fn gap_ends(&self) -> impl DoubleEndedIterator<Item = u64> {
        let all = self.batches.iter().enumerate();
        all.filter(|&(at, it)| it.numbers.start > self.reach_before(at)).map(|(_, it)| it.start)
    }
}
