//! The parts of a span's time that are no spans: the time before the call, its stages, and the queues
//! between them.
//!
//! `enter()` marks its records as a stage's. `tracing` does not tell a stage from a poll, so one of
//! its spans has stages only if it went on to another kind of thread at each entry. A future never
//! does: `tracing` enters it once more to drop it, and the workers of an executor share their name.

use super::{Closed, Ending, deciding::ChildEnd};
use crate::{
    Cause, Outcome,
    source::ThreadLog,
    stream::{Entry, Finish, RawKind, RecordRef},
};
use serde::{Serialize, Serializer, ser::SerializeMap};
use std::ops::Range;

/// A span keeps no more stages than this. Later stages count as its own time.
const MAX_STAGES: usize = 4096;
/// A span of `tracing` that is entered more often is taken for a future.
const MAX_UNMARKED: usize = 16;

/// What a [`Leg`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LegKind {
    /// The time from the span's `start:` to the call.
    Before,
    /// The time from when one thread left the span until another entered or ended it.
    Queue,
    /// The time in which a thread had entered the span.
    Stage,
}

/// A part of a span's time that is no span.
#[derive(Clone, Copy, Debug)]
pub struct Leg<'t> {
    /// What the leg is.
    pub kind: LegKind,
    /// The thread that made the call, that the span was queued for, or that ran the stage.
    pub thread: &'t ThreadLog,
    /// The name that the thread had then, which may be empty. Not escaped.
    pub thread_name: &'t str,
    /// When the leg began.
    pub start: u64,
    /// When the leg ended, or when its span did if that was earlier.
    pub end: u64,
    /// For a slow stage: what took most of the leg, if the run recorded causes.
    pub cause: Option<Cause>,
    /// Whether the leg's own time did most to make the duration of its tree's root.
    pub decides: bool,
    /// False for a stage that outlasted its span on another thread, and for the queue before it.
    pub(crate) is_awaited: bool,
}

impl<'t> Leg<'t> {
    /// The leg's duration in nanoseconds.
    pub fn duration(&self) -> u64 {
        self.end.saturating_sub(self.start)
    }

    /// The time before the call of a span, if it has any.
    pub(crate) fn before(span: &Entry<'t>, called: u64) -> Option<Self> {
        let start = called.saturating_sub(span.before().filter(|&it| it > 0)?);
        Some(Self::new(LegKind::Before, NamedThread::of(span), start..called))
    }

    fn new(kind: LegKind, place: NamedThread<'t>, times: Range<u64>) -> Self {
        let (NamedThread { thread, name: thread_name }, Range { start, end }) = (place, times);
        Self {
            kind,
            thread,
            thread_name,
            start,
            end,
            cause: None,
            decides: false,
            is_awaited: true,
        }
    }
}

impl Serialize for Leg<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut map = to.serialize_map(None)?;
        map.serialize_entry("kind", &self.kind)?;
        map.serialize_entry("tid", &self.thread.tid)?;
        map.serialize_entry("thread", self.thread_name)?;
        map.serialize_entry("time_ns", &self.start.to_string())?;
        map.serialize_entry("duration_ns", &self.duration())?;
        map.serialize_entry("cause", &self.cause.map(Cause::as_str))?;
        map.serialize_entry("decides", &self.decides)?;
        map.end()
    }
}

/// A thread, under the name that it had at some time.
#[derive(Clone, Copy)]
pub(crate) struct NamedThread<'t> {
    thread: &'t ThreadLog,
    name: &'t str,
}

impl<'t> NamedThread<'t> {
    pub fn of(entry: &Entry<'t>) -> Self {
        Self { thread: entry.thread, name: entry.thread_name }
    }

    fn is(&self, other: Self) -> bool {
        self.thread.serial == other.thread.serial
    }
}

/// One entry of a span that may be a stage.
struct Stay<'t> {
    place: NamedThread<'t>,
    start: u64,
    end: Option<u64>,
    cause: Option<Cause>,
    /// If no thread was in the span when this stay began: the last to leave it, if any had, and when.
    idle_since: Option<Option<(NamedThread<'t>, u64)>>,
}

/// Follows the threads in and out of one span.
#[derive(Default)]
pub(crate) struct Journey<'t> {
    stays: Vec<Stay<'t>>,
    /// Whether the `stays` are marked as stages.
    is_marked: bool,
    /// Whether the span has entries that are known to be no stages.
    has_polls: bool,
    entries: u32,
    /// How many of the `entries` have not been left.
    inside: u32,
    last_left: Option<(NamedThread<'t>, u64)>,
    /// The serial of the thread that is polling the span, and since when.
    poll: Option<(u32, u64)>,
}

impl<'t> Journey<'t> {
    /// Empties the journey for another span, and keeps its memory.
    pub fn clear(&mut self) {
        self.stays.clear();
        *self = Self { stays: std::mem::take(&mut self.stays), ..Self::default() };
    }

    /// Takes in the next `Enter` or `Leave` of the span.
    pub fn see(&mut self, record: &RecordRef<'t, '_>) {
        let place = NamedThread::of(record);
        let begins_poll = record.kind == RawKind::Enter && !record.is_stage();
        self.poll = begins_poll.then_some((record.thread.serial, record.time));
        if record.kind == RawKind::Leave {
            let open = self.stays.iter_mut().rfind(|it| it.end.is_none() && it.place.is(place));
            let cause = record.finish.causes.map(|it| it.verdict(it.measured));
            open.into_iter().for_each(|stay| (stay.end, stay.cause) = (Some(record.time), cause));
            (self.inside, self.last_left) =
                (self.inside.saturating_sub(1), Some((place, record.time)));
            return;
        }
        let idle_since = (self.inside == 0).then_some(self.last_left);
        (self.entries, self.inside) =
            (self.entries.saturating_add(1), self.inside.saturating_add(1));
        let is_like = |it: &Stay<'_>| {
            it.place.is(place) || !place.name.is_empty() && it.place.name == place.name
        };
        let may_be_stage = !(self.is_marked || self.has_polls)
            && self.stays.len() < MAX_UNMARKED
            && !self.stays.last().is_some_and(is_like);
        if !self.is_marked && (record.is_stage() || !may_be_stage) {
            self.has_polls |= !self.stays.is_empty();
            self.stays.clear();
        }
        self.is_marked |= record.is_stage();
        if !record.is_stage() && !may_be_stage {
            self.has_polls = true;
        } else if self.stays.len() < MAX_STAGES {
            self.stays.push(Stay { place, start: record.time, end: None, cause: None, idle_since });
        }
    }

    /// How `child` has ended. Call it as that child of the span closes.
    pub fn end_of_child<T>(&self, child: &Closed<'t, T>) -> ChildEnd {
        let (thread, Finish { polls, longest_poll, .. }) = match child.ending {
            Ending::On { thread, finish, .. } if finish.outcome == Outcome::Cancelled => {
                (thread, finish)
            }
            _ => return ChildEnd::Finished,
        };
        let is_its_poll = |&(serial, began): &(u32, u64)| {
            // A child with several polls in one of its parent's ran on an executor inside that poll.
            serial == thread.serial
                && (child.span.start < began || polls <= 1)
                && !child.entry.run.has_gap(thread, began, child.end)
        };
        match self.poll.filter(is_its_poll) {
            Some((_, began)) => ChildEnd::CancelledInPoll { began, longest_poll },
            None => ChildEnd::Cancelled,
        }
    }

    /// Appends the stages and queues of the span that `first` began, by start. `last` is the record
    /// that ended it. The span has no legs if it stayed on its thread, and no queues if an entry is
    /// missing or it is a plain span, which its own thread never leaves.
    pub fn legs(
        &self,
        first: &Entry<'t>,
        times: Range<u64>,
        last: Option<(NamedThread<'t>, &Finish)>,
        legs: &mut Vec<Leg<'t>>,
    ) {
        let (origin, ender) = (NamedThread::of(first), last.map(|it| it.0));
        let is_whole = last.is_none_or(|(_, finish)| self.entries >= finish.polls);
        let is_guard = last.is_some_and(|(_, finish)| finish.outcome == Outcome::Unknown);
        let has_moved = self.stays.iter().any(|it| !it.place.is(origin));
        if !(has_moved && (self.is_marked || is_guard && is_whole)) {
            return;
        }
        let queue = |since: Option<(NamedThread<'t>, u64)>, to: NamedThread<'t>, until: u64| {
            let (from, since) = since.unwrap_or((origin, times.start));
            (is_whole && first.is_async() && !from.is(to) && since < until)
                .then(|| Leg::new(LegKind::Queue, to, since..until))
        };
        for stay in self.stays.iter().filter(|it| it.start <= times.end) {
            let end = stay.end.filter(|&end| end <= times.end);
            let is_awaited = end.is_some() || ender.is_none_or(|it| it.is(stay.place));
            let stage = Leg::new(LegKind::Stage, stay.place, stay.start..end.unwrap_or(times.end));
            let stage = Leg { cause: stay.cause, ..stage };
            let queue = stay.idle_since.and_then(|since| queue(since, stay.place, stay.start));
            legs.extend(queue.into_iter().chain([stage]).map(|leg| Leg { is_awaited, ..leg }));
        }
        if let Some(ender) = ender.filter(|_| self.inside == 0 && !self.has_polls) {
            legs.extend(queue(self.last_left, ender, times.end));
        }
    }
}

/// The moments of a span that count for nothing inside it yet, in order.
pub(crate) struct FreeTime(Vec<Range<u64>>);

impl FreeTime {
    /// All of `times` but the stretches that are `taken`.
    pub fn new(times: Range<u64>, taken: &mut [Range<u64>]) -> Self {
        taken.sort_unstable_by_key(|it| it.start);
        let (mut free, mut now) = (Vec::new(), times.start);
        for next in taken.iter().chain([&(times.end..times.end)]) {
            free.extend(Some(now..next.start.min(times.end)).filter(|it| !it.is_empty()));
            now = now.max(next.end);
        }
        Self(free)
    }

    /// Takes what is free of `times`, and returns how much that is.
    pub fn take(&mut self, times: Range<u64>) -> u64 {
        let first = self.0.partition_point(|it| it.end <= times.start);
        let end = self.0.partition_point(|it| it.start < times.end);
        if first >= end || times.is_empty() {
            return 0;
        }
        let rest = [self.0[first].start..times.start, times.end..self.0[end - 1].end];
        let removed = self.0.splice(first..end, rest.into_iter().filter(|it| !it.is_empty()));
        removed.map(|it| it.end.min(times.end) - it.start.max(times.start)).sum()
    }

    /// What each of a span's `legs` takes. Of stages that overlap, the stage that ended last comes
    /// first.
    pub fn share_among(&mut self, legs: &[Leg<'_>]) -> Vec<u64> {
        let mut order = Vec::from_iter((0..legs.len()).filter(|&at| legs[at].is_awaited));
        order.sort_by_key(|&at| std::cmp::Reverse(legs[at].end));
        let mut shares = vec![0; legs.len()];
        order.into_iter().for_each(|at| shares[at] = self.take(legs[at].start..legs[at].end));
        shares
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_free_moment_is_taken_once() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let mut stretch = || random.u64(..64)..random.u64(..64);
            let mut taken = Vec::from_iter((0..6).map(|_| stretch()).filter(|it| !it.is_empty()));
            let is_free = |at| (8..56).contains(&at) && taken.iter().all(|it| !it.contains(&at));
            let mut model = Vec::from_iter((0..64).filter(|&at| is_free(at)));
            let mut free = FreeTime::new(8..56, &mut taken);
            for times in [(); 5].map(|()| stretch()) {
                let expected = model.extract_if(.., |at| times.contains(at)).count();
                assert_eq!(free.take(times), expected as u64);
            }
        }
    }
}
