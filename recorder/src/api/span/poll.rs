//! The time that a thread spends on a span that it has entered: a poll, or a [stay](super::stay).

use super::{
    causes::{self, Subject},
    current::{Parent, SpanSwitch},
};
use crate::{
    base::{clock, stack},
    control,
    ring::{Move, Stamp, watched, with_writer},
};
use ringtape_format::{
    causes::Breakdown,
    link::Link,
    record::{Role, control::POLL_CAUSES},
};
use zerocopy::IntoBytes;

/// A poll that is going on.
#[derive(Clone, Copy)]
pub struct Poll {
    pub(super) start: u64,
    /// Absent if the thread's records lie where they did before.
    pub(super) switch: Option<SpanSwitch>,
}

/// The poll of a span's own future.
pub struct OwnPoll(pub(super) Poll);

#[allow(unsafe_code)]
// SAFETY: only a `Work` uses an `OwnPoll`, which stays on its thread and has the span to itself.
unsafe impl Send for OwnPoll {}
#[allow(unsafe_code)]
// SAFETY: as for `Send`.
unsafe impl Sync for OwnPoll {}

impl OwnPoll {
    /// No poll. This is a function, as a constant would be copied with its padding.
    #[inline(always)]
    pub(super) fn none() -> Self {
        Self(Poll { start: 0, switch: None })
    }
}

impl Poll {
    /// Begins a stage of `span`, which may have ended.
    #[inline(never)]
    pub(super) fn of_closure(span: Parent) -> Self {
        let start = causes::begin_unlisted();
        Self { start, switch: SpanSwitch::begin(span, Link::NONE, Move::Stage, start) }
            .watched(span)
    }

    /// Tells the watcher of the poll, if causes are on and the ring has its start.
    #[inline(always)]
    pub(super) fn watched(self, span: Parent) -> Self {
        if !clock::is_unwatched() && self.switch.is_some_and(|switch| switch.is_poll()) {
            watched::begin_poll(span.epoch, span.link, self.start);
        }
        self
    }

    /// Ends the poll if that takes only stores, and returns when that was.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn end_at_once(&self) -> Option<u64> {
        with_writer(
            #[inline(always)]
            |writer| {
                let ticks = clock::precise_unless_watched()?;
                self.switch.as_ref()?.end_poll_at_once(writer, ticks).map(|()| ticks)
            },
        )
    }

    /// Reads the clock for the poll's end. If the poll was long for one of `subject`, also finds where
    /// its time went.
    #[inline(always)]
    pub(super) fn read_end(
        &self,
        subject: impl FnOnce() -> Option<Subject>,
    ) -> (u64, Option<Breakdown>) {
        let ticks = clock::precise();
        if !clock::is_unwatched() {
            watched::end_poll(self.start);
        }
        let causes = causes::end_unlisted(subject, (self.start, ticks), 0, self.switch.is_some());
        if let Some(causes) = &causes
            && self.switch.as_ref().is_some_and(SpanSwitch::is_poll)
        {
            write_causes(causes, ticks);
        }
        (ticks, causes)
    }
}

/// Records where the time of the poll that ends at `ticks` went. A span's end has only the sum.
#[cold]
#[inline(never)]
fn write_causes(causes: &Breakdown, ticks: u64) {
    stack::with_room(|| {
        with_writer(|writer| {
            let run = control::prepare_run().filter(|run| writer.can_append(run))?;
            let (head, words) = ((POLL_CAUSES, Role::Control), causes.to_words());
            writer.append(run, head, Stamp::At(ticks), words.as_bytes(), drop)
        })
    });
}
