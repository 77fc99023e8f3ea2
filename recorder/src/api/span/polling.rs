//! How an async span is entered and left, and how it counts that time.

use super::{
    async_state::State,
    causes::{self, Subject},
    current::{Parent, SpanSwitch},
    poll::Poll,
    pool::Pooled,
    stay::Stay,
};
use crate::{base::clock, ring::Move};
use ringtape_format::link::{Link, Outcome};
use std::sync::atomic::Ordering::Relaxed;

impl State {
    /// Has this thread work for the span, by the slow path. `how` is [`Move::Poll`] or [`Move::Stage`].
    #[inline(never)]
    pub(crate) fn enter(&self, how: Move) -> Poll {
        let start = causes::begin_unlisted();
        let switch = match self.beginning {
            Some(_) => SpanSwitch::begin(self.as_parent(), self.parent.link, how, start),
            // The records inside a span that is filtered out lie in its parent.
            None if self.parent.link.is_none() || self.parent == Parent::here() => None,
            None => SpanSwitch::begin(self.parent, Link::NONE, Move::Inside, start),
        };
        Poll { start, switch }.watched(self.as_parent())
    }

    /// As [`enter`](Self::enter), if that takes only stores.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn enter_at_once(&self, how: Move) -> Option<Poll> {
        let (start, mut poll) = (clock::precise_unless_watched()?, None);
        let (own, parent) = (self.beginning.as_ref()?.as_parent(), self.parent.link);
        SpanSwitch::begin_at_once(own, parent, how, start, |switch| {
            poll = Some(Poll { start, switch: Some(switch) });
        })?;
        poll
    }

    /// Begins a poll of the span's own future. Generic so that it is compiled with its caller, as
    /// `Span::end` is.
    #[inline(never)]
    pub(super) fn begin_poll<const WITH_CALLER: bool>(&mut self) {
        self.begin_poll_at(clock::precise_unless_watched());
    }

    /// As [`begin_poll`](Self::begin_poll), for a span that has just begun, and so needs no second look
    /// at the clock.
    #[inline(never)]
    pub(super) fn begin_poll_at_call<const WITH_CALLER: bool>(&mut self) {
        self.begin_poll_at(clock::is_unwatched().then_some(self.start));
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn begin_poll_at(&mut self, start: Option<u64>) {
        if let Some((start, beginning)) = start.zip(self.beginning.as_ref()) {
            let keep = |switch| self.poll.0 = Poll { start, switch: Some(switch) };
            let (own, parent) = (beginning.as_parent(), self.parent.link);
            if SpanSwitch::begin_at_once(own, parent, Move::Poll, start, keep).is_some() {
                return;
            }
        }
        self.begin_poll_with_calls();
    }

    #[cold]
    #[inline(never)]
    fn begin_poll_with_calls(&mut self) {
        self.poll.0 = self.enter(Move::Poll);
    }

    /// Ends a poll of the span's own future, and counts its time as busy. Returns when the poll ended.
    #[inline(never)]
    pub(super) fn end_poll<const WITH_CALLER: bool>(&mut self) -> u64 {
        self.end_poll_inline()
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn end_poll_inline(&mut self) -> u64 {
        let Some(ticks) = self.poll.0.end_at_once() else { return self.end_poll_with_calls() };
        self.add_own_work(ticks);
        ticks
    }

    /// Ends the last poll of the span's own future, and then the span.
    #[inline(never)]
    pub(super) fn finish<const WITH_CALLER: bool>(mut this: Pooled<Self>, outcome: Outcome) {
        let ticks = this.end_poll_inline();
        this.conclude(outcome);
        match this.timetable {
            Some(_) => this.end_with_timetable::<WITH_CALLER>(ticks),
            None => this.end_as::<false>(ticks),
        }
    }

    #[cold]
    #[inline(never)]
    fn end_poll_with_calls(&mut self) -> u64 {
        let (ticks, causes) = self.poll.0.read_end(|| Some(self.as_polled()));
        if let Some(switch) = self.poll.0.switch.as_ref() {
            switch.end(ticks);
        }
        if let Some(causes) = causes {
            self.add_causes(&causes);
        }
        self.add_own_work(ticks);
        ticks
    }

    /// What tells whether the span's next poll is unusual.
    pub(super) fn as_polled(&self) -> Subject {
        let site = self.beginning.map_or(0, |it| it.site);
        Subject::Poll { metric: self.metric, site, call: self.call() }
    }

    #[inline(always)]
    fn add_own_work(&mut self, end: u64) {
        let ticks = end.saturating_sub(self.poll.0.start);
        let (busy, longest) = (self.busy.get_mut(), self.longest_poll.get_mut());
        (*busy, *longest) = (busy.wrapping_add(ticks), ticks.max(*longest));
    }

    #[inline(always)]
    pub(super) fn count_poll(&mut self) {
        let polls = self.polls.get_mut();
        *polls = polls.saturating_add(1);
    }

    /// Ends a stay in the span, which counts as a poll. Other threads may be in the span too.
    #[inline(always)]
    pub(crate) fn end_stay(&self, stay: &Stay) {
        let ticks = stay.end(Some(self));
        if self.polls.load(Relaxed) <= u32::MAX / 2 {
            self.polls.fetch_add(1, Relaxed);
        }
        self.busy.fetch_add(ticks, Relaxed);
        if ticks > self.longest_poll.load(Relaxed) {
            self.longest_poll.fetch_max(ticks, Relaxed);
        }
    }
}
