//! What an async span keeps while it is open, and how it ends.
//!
//! It lies in a [pool](super::pool), so the guard is one pointer and a timed future grows by a few words.

use super::{
    beginning::Beginning,
    causes,
    current::Parent,
    ending::{Ending, EndingSpan},
    late_fields::{GainedFields, LateFields},
    poll::OwnPoll,
    pool::Pooled,
    timetable::{Call, Timetable},
};
use crate::{
    api::totals::{MetricSite, parts},
    base::{clock, gate::rarely, stack},
    metric::lane,
    ring::{RingBytes, Writer, with_writer},
    run::{self, in_flight::Listing},
};
use ringtape_format::{
    causes::Breakdown,
    in_flight::{MAX_VALUES, OpenSpan},
    link::{EndDetails, Outcome},
    record::{KEPT_PAYLOAD, Role},
};
use std::{
    mem::ManuallyDrop,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
    },
    thread::panicking,
};

/// How often a thread waits for another that adds to the same span. The wait is bounded, as a signal
/// handler may be interrupting that very addition.
const TRIES: usize = 10_000;

/// An open async span. The state lies outside the span's future, which would otherwise grow by as much
/// for each span in it.
pub struct State {
    pub(super) metric: &'static MetricSite,
    /// The ticks at the span's call.
    pub(super) start: u64,
    pub(super) timetable: Option<Timetable>,
    /// The span that this span lies in, of the same recording as `beginning`.
    pub(super) parent: Parent,
    /// Absent unless the span is in a ring.
    pub(super) beginning: Option<Beginning>,
    /// The span's entry among the open spans. It has the values, in case the span turns out to be one
    /// of the worst.
    pub(super) listing: Listing,
    /// `polls`, `busy` and the longest poll are atomic, as several threads may have entered the span.
    pub(super) polls: AtomicU32,
    /// The time in all polls, and in the longest: in ticks, and in nanoseconds once the span has ended.
    pub(super) busy: AtomicU64,
    pub(super) longest_poll: AtomicU64,
    pub(super) poll: OwnPoll,
    additions: Mutex<ManuallyDrop<Option<Additions>>>,
    /// The code of the [`Outcome`] that the span has if it ends now.
    outcome: AtomicU32,
    /// A span that a destructor begins is no victim of the panic that runs it.
    began_unwinding: bool,
}

/// What few spans gain while they are open, from any thread that shares one.
/// Only the slow end frees them, so that the fast one has nothing to drop.
struct Additions {
    late: GainedFields,
    /// The causes of the span's unusual polls, and of the time before its call.
    causes: Option<Pooled<Breakdown>>,
}

impl Additions {
    const NONE: Self = Self { late: GainedFields::NONE, causes: None };
}

impl State {
    #[inline(always)]
    pub(super) fn new(
        metric: &'static MetricSite,
        start: u64,
        parent: Parent,
        beginning: Option<Beginning>,
    ) -> Self {
        Self {
            metric,
            start,
            parent,
            beginning,
            listing: Listing::None,
            timetable: None,
            polls: AtomicU32::new(0),
            busy: AtomicU64::new(0),
            longest_poll: AtomicU64::new(0),
            poll: OwnPoll::none(),
            additions: Mutex::new(ManuallyDrop::new(None)),
            outcome: AtomicU32::new(Outcome::Unknown as u32),
            began_unwinding: panicking(),
        }
    }

    /// Lists the span among the open spans, by the slow path.
    #[inline(never)]
    pub(super) fn list(&mut self, values: RingBytes) {
        let Some(beginning) = self.beginning else { return };
        let Some(run) = run::current().filter(|run| run.epoch == beginning.epoch) else { return };
        with_writer(|writer| {
            let buffer = &mut [0; MAX_VALUES];
            let span = self.to_list(writer, &beginning, values.load(beginning.site, buffer));
            self.listing = Listing::new(run, &writer.in_flight_block, span);
        });
    }

    /// What the span's listing is to hold.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn to_list<V>(
        &self,
        writer: &Writer,
        beginning: &Beginning,
        values: V,
    ) -> OpenSpan<V> {
        let (own, parent) = (beginning.link(), self.parent.link);
        OpenSpan { mono: writer.mono_at(self.start), own, parent, values }
    }

    pub(super) fn call(&self) -> Call {
        Call { ticks: self.start, timetable: self.timetable.unwrap_or(Timetable::NONE) }
    }

    /// The span that the records of this span's children name: this span, or its parent if a filter has
    /// kept it out.
    pub(crate) fn as_parent(&self) -> Parent {
        self.beginning.map_or(self.parent, |it| it.as_parent())
    }

    /// Notes an outcome of the span. Of several outcomes, the gravest counts.
    #[inline]
    pub(crate) fn conclude(&mut self, outcome: Outcome) {
        let (known, outcome) = (self.outcome.get_mut(), outcome as u32);
        if *known == Outcome::Unknown as u32 {
            *known = outcome;
        } else {
            rarely();
            *known = outcome.max(*known);
        }
    }

    /// Takes note if a panic is unwinding through the span.
    #[inline]
    pub(crate) fn note_unwinding(&self) {
        if panicking() && !self.began_unwinding {
            self.outcome.store(Outcome::Panicked as u32, Relaxed);
        }
    }

    #[inline(always)]
    fn additions_mut(&mut self) -> &mut Option<Additions> {
        self.additions.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    fn lock_additions(&self) -> Option<MutexGuard<'_, ManuallyDrop<Option<Additions>>>> {
        (0..TRIES)
            .find_map(|_| self.additions.try_lock().inspect_err(|_| std::thread::yield_now()).ok())
    }

    /// Adds where the time of a long poll went, or the time before the span's call.
    #[cold]
    #[inline(never)]
    pub(super) fn add_causes(&self, more: &Breakdown) {
        let Some(mut additions) = self.lock_additions() else { return };
        match &mut additions.get_or_insert(Additions::NONE).causes {
            Some(causes) => **causes = causes.plus(*more),
            none => *none = Pooled::new(|| *more),
        }
    }

    pub(super) fn add_fields(&self, fields: &LateFields<'_>) {
        let Some(beginning) = self.beginning else { return };
        let Some(mut additions) = self.lock_additions() else { return fields.count_as_dropped() };
        let late = &mut additions.get_or_insert(Additions::NONE).late;
        let own = |buffer: &mut [u8; KEPT_PAYLOAD]| {
            let own = &mut [0; KEPT_PAYLOAD];
            let own = self.listing.values(beginning.site, own);
            buffer[..own.len()].copy_from_slice(own);
            own.len()
        };
        if late.add(beginning, own, fields, |_, _| {})
            && let Some((site, values)) = late.values(&mut [0; MAX_VALUES])
        {
            self.listing.amend(beginning.epoch, Beginning { site, ..beginning }.link(), values);
        }
    }

    /// Ends the span. Generic so that it is compiled with its caller, as `Span::end` is.
    #[inline(never)]
    pub(crate) fn end_at<const WITH_CALLER: bool>(&mut self, ticks: u64) {
        stack::with_room_in_debug(|| match self.timetable {
            Some(_) => self.end_with_timetable::<WITH_CALLER>(ticks),
            None => self.end_as::<false>(ticks),
        });
    }

    #[inline(never)]
    pub(super) fn end_with_timetable<const WITH_CALLER: bool>(&mut self, ticks: u64) {
        self.end_as::<true>(ticks);
    }

    #[inline(always)]
    pub(super) fn end_as<const WITH_TIMETABLE: bool>(&mut self, ticks: u64) {
        let since_call = self.settle_times(ticks);
        let details = self.details();
        let Some(duration) = self.end_at_once::<WITH_TIMETABLE>(ticks, since_call, &details) else {
            return self.end_slowly(Some(ticks), since_call);
        };
        let is_added = match details.polls {
            _ if details.outcome != Outcome::Ok as u32
                && details.outcome != Outcome::Unknown as u32 =>
            {
                false
            }
            0 => lane::record_span_fast(self.metric, duration),
            _ => lane::record_polled_fast(
                self.metric,
                duration,
                (details.longest_poll, details.busy),
            ),
        };
        if !is_added {
            return self.end_slowly(None, since_call);
        } else if details.outcome == Outcome::Unknown as u32 {
            parts::note_unknown_outcome(self.metric);
        }
        self.unlist();
    }

    /// Turns the times of the span's polls into nanoseconds, and returns the nanoseconds from its call
    /// to `end`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn settle_times(&mut self, end: u64) -> u64 {
        let ticks = end.wrapping_sub(self.start);
        if ticks >= clock::SHORT {
            return self.settle_long_times(end);
        }
        let to_nanos = clock::short_to_nanos();
        for time in [self.busy.get_mut(), self.longest_poll.get_mut()] {
            *time = to_nanos(ticks.min(*time));
        }
        to_nanos(ticks)
    }

    /// A span from before the recording comes here too, and forgets its polls, which were timed by a
    /// clock with another rate.
    #[cold]
    #[inline(never)]
    fn settle_long_times(&mut self, end: u64) -> u64 {
        if clock::is_early(self.start) {
            *self.polls.get_mut() = 0;
            self.additions_mut().iter_mut().for_each(|it| it.causes = None);
        }
        let since_call = clock::elapsed(self.start, end);
        for time in [self.busy.get_mut(), self.longest_poll.get_mut()] {
            *time = clock::to_nanos(*time).min(since_call);
        }
        since_call
    }

    /// What the span's end says, once its times are [settled](Self::settle_times).
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn details(&mut self) -> EndDetails {
        EndDetails {
            outcome: *self.outcome.get_mut(),
            polls: *self.polls.get_mut(),
            busy: *self.busy.get_mut(),
            longest_poll: *self.longest_poll.get_mut(),
            parent: self.parent.link,
        }
    }

    /// Writes the end of an ordinary span, if it has a beginning, and returns its duration. `None`
    /// if that takes more than stores.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn end_at_once<const WITH_TIMETABLE: bool>(
        &mut self,
        ticks: u64,
        since_call: u64,
        details: &EndDetails,
    ) -> Option<u64> {
        let duration = match self.timetable.filter(|_| WITH_TIMETABLE) {
            None => since_call,
            Some(timetable) => {
                let cells = || lane::histogram_cells(self.metric);
                let is_seen = |deadline| cells().is_some_and(|it| it.has_seen_deadline(deadline));
                timetable
                    .ordinary_duration(since_call)
                    .filter(|_| timetable.deadline().is_none_or(is_seen))?
            }
        };
        if self.additions_mut().is_some() && self.keeps_additions(duration) {
            return None;
        } else if let Some(beginning) = &self.beginning {
            with_writer(|writer| beginning.end_async_at_once(writer, ticks, duration, details))?;
        }
        Some(duration)
    }

    /// Frees the additions that an ordinary span of this duration does not need. Returns whether any are left.
    #[cold]
    #[inline(never)]
    fn keeps_additions(&mut self, duration: u64) -> bool {
        let (metric, additions) = (self.metric, self.additions_mut());
        additions.take_if(|it| {
            it.causes.take_if(|parts| !causes::is_worth_keeping(parts, metric, duration));
            it.causes.is_none() && it.late.is_empty()
        });
        additions.is_some()
    }

    /// Ends the span by the slow path. `unwritten` has the ticks of the end, unless the end's record is
    /// written already.
    #[inline(never)]
    fn end_slowly(&mut self, unwritten: Option<u64>, since_call: u64) {
        let Additions { late, causes } = self.additions_mut().take().unwrap_or(Additions::NONE);
        let (call, details) = (self.call(), self.details());
        let (metric, causes, late) = (self.metric, causes.as_deref(), Some(&late));
        let ending = Ending { metric, call, since_call, details, causes, late };
        match unwritten {
            Some(ticks) => ending.finish(self, ticks),
            None => ending.add_to_totals(self, self.beginning),
        }
        self.unlist();
    }

    #[inline(always)]
    fn unlist(&self) {
        if let Some(beginning) = &self.beginning {
            self.listing.remove(beginning.epoch);
        }
    }

    #[inline(always)]
    pub(super) fn end(&mut self) {
        let ticks = clock::precise();
        self.note_unwinding();
        self.end_at::<false>(ticks);
    }
}

impl EndingSpan for State {
    const ROLE: Role = Role::AsyncEnd;

    #[inline(never)]
    fn write_end(&self, ticks: u64, duration: u64, details: &[u8]) -> Option<Beginning> {
        let beginning = self.beginning?;
        let write =
            |writer: &Writer| beginning.end(writer, Self::ROLE, ticks, duration, details, || ());
        with_writer(write).map(|()| beginning)
    }

    fn values<'a>(&'a self, site: u16, buffer: &'a mut [u8; KEPT_PAYLOAD]) -> &'a [u8] {
        self.listing.values(site, buffer)
    }
}
