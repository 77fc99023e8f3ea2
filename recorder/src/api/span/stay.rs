//! A thread's stays in spans that it has entered by a guard: [`AsyncSpan::enter`](crate::AsyncSpan::enter),
//! [`in_current_span`](crate::in_current_span), and the spans of `tracing`.
//!
//! Unlike polls, stays may end in any order. Each knows the stay below it and where the thread was
//! before, so those that end innermost first need no list. One that ends early leaves its way back
//! in a list, for the stay above it to take.

use super::{async_state::State, current::SpanSwitch, poll::Poll, pool::Pooled};
use crate::{
    base::stack,
    ring::{Current, with_writer},
};
use ringtape_format::link::Link;
use std::{cell::Cell, mem::ManuallyDrop};

/// With more stays than this that ended early, they must be waiting for guards that were leaked.
const MAX_ENDED_EARLY: usize = 256;

#[derive(Clone, Copy)]
struct StayId {
    /// Counts a thread's stays from 1.
    number: u64,
    span: Link,
}

/// How a thread gets out of a stay.
#[derive(Clone, Copy)]
struct WayBack {
    below: StayId,
    before: Current,
    /// How many stays in between have ended early, and still lack the record of that.
    skipped: u32,
}

struct EndedEarly {
    stay: StayId,
    back: WayBack,
    next: List,
}

type List = Option<Pooled<EndedEarly>>;

struct Stays {
    count: Cell<u64>,
    innermost: Cell<StayId>,
    /// With a destructor, the first use of the thread-local would allocate.
    ended_early: Cell<ManuallyDrop<List>>,
    /// Whether `ended_early` has any items, which its cell cannot tell without being changed.
    has_ended_early: Cell<bool>,
}

thread_local! {
    static STAYS: Stays = const {
        let innermost = Cell::new(StayId { number: 0, span: Link::NONE });
        let (ended_early, has_ended_early) = (Cell::new(ManuallyDrop::new(None)), Cell::new(false));
        Stays { count: Cell::new(0), innermost, ended_early, has_ended_early }
    };
}

/// A [`Poll`] that need not end before those that began earlier.
pub struct Stay {
    poll: Poll,
    id: StayId,
    below: StayId,
}

#[inline(always)]
fn current_span() -> Link {
    with_writer(|writer| writer.current.get().entered.span)
}

impl Stay {
    /// A stay that has changed nothing.
    #[inline(always)]
    pub fn none() -> Self {
        let id = StayId { number: 0, span: Link::NONE };
        Self { poll: Poll { start: 0, switch: None }, id, below: id }
    }

    /// `poll` has just begun.
    #[inline(always)]
    pub fn of(poll: Poll) -> Self {
        let (count, below) = STAYS.with(|stays| (stays.count.get(), stays.innermost.get()));
        let id = StayId { number: count + 1, span: current_span() };
        if poll.switch.is_some() {
            STAYS.with(|stays| (stays.count.set(id.number), stays.innermost.set(id)));
        }
        Self { poll, id, below }
    }

    /// Ends the stay, and returns the ticks that it has added to the work on `span`. If the stay was
    /// long, `span` also gets where the time went.
    #[inline(always)]
    pub fn end(&self, span: Option<&State>) -> u64 {
        self.end_at_once()
            .unwrap_or_else(|| stack::with_room_in_debug(|| self.end_with_calls(span)))
    }

    /// Whether the thread was in the same span already, by the stay below.
    #[inline(always)]
    fn is_repeated(&self) -> bool {
        self.below.span.is_same_span(self.id.span) && self.poll.switch.is_some()
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn end_at_once(&self) -> Option<u64> {
        let (innermost, has_ended_early) =
            STAYS.with(|stays| (stays.innermost.get().number, stays.has_ended_early.get()));
        if has_ended_early
            || innermost != self.id.number
            || current_span() != self.id.span
            || self.is_repeated()
        {
            return None;
        }
        let ticks = self.poll.end_at_once()?;
        STAYS.with(|stays| stays.innermost.set(self.below));
        Some(ticks.saturating_sub(self.poll.start))
    }

    #[cold]
    #[inline(never)]
    fn end_with_calls(&self, span: Option<&State>) -> u64 {
        let (ticks, causes) = self.poll.read_end(|| span.map(State::as_polled));
        if let Some(switch) = self.poll.switch {
            self.leave(&switch, ticks);
        }
        if self.is_repeated() {
            // The stay below has this time already.
            return 0;
        } else if let Some((span, causes)) = span.zip(causes) {
            span.add_causes(&causes);
        }
        ticks.saturating_sub(self.poll.start)
    }

    /// Takes the thread back, or leaves the way back to the stay above.
    fn leave(&self, switch: &SpanSwitch, ticks: u64) {
        STAYS.with(|stays| {
            let mut list =
                ManuallyDrop::into_inner(stays.ended_early.replace(ManuallyDrop::new(None)));
            let back = WayBack { below: self.below, before: switch.before, skipped: 0 };
            let (mut back, innermost) = (back.past_ended(&mut list), stays.innermost.get());
            // A future that holds a guard across an `.await` takes the thread out of that stay. So the
            // thread may be elsewhere by now, or be here though later stays have not ended.
            let is_here = current_span().is_same_span(self.id.span);
            if innermost.number == self.id.number
                || is_here && !innermost.span.is_same_span(self.id.span)
            {
                stays.innermost.set(back.below);
                retain(&mut list, |it| it.stay.number < back.below.number);
                if is_here {
                    switch.end_in(back.before, back.skipped, ticks);
                }
            } else if self.id.number < innermost.number {
                back.skipped += u32::from(switch.is_poll());
                let (stay, mut room) = (self.id, 1..MAX_ENDED_EARLY);
                retain(&mut list, |_| room.next().is_some());
                list = Pooled::new(|| EndedEarly { stay, back, next: list.take() }).or(list);
            }
            stays.has_ended_early.set(list.is_some());
            stays.ended_early.set(ManuallyDrop::new(list));
        });
    }
}

impl WayBack {
    /// The way on through the stays below that have ended. It takes those stays out of `list`.
    fn past_ended(mut self, list: &mut List) -> Self {
        loop {
            let mut found = None;
            retain(list, |it| {
                found =
                    found.or((it.stay.number == self.below.number).then_some((it.stay, it.back)));
                it.stay.number != self.below.number
            });
            let Some((ended, back)) = found else { return self };
            self.below = back.below;
            if self.before.entered.span.is_same_span(ended.span) {
                (self.before, self.skipped) = (back.before, self.skipped + back.skipped);
            }
        }
    }
}

fn retain(mut list: &mut List, mut is_kept: impl FnMut(&EndedEarly) -> bool) {
    while let Some(mut first) = list.take() {
        if is_kept(&first) {
            list = &mut list.insert(first).next;
        } else {
            *list = first.next.take();
        }
    }
}
