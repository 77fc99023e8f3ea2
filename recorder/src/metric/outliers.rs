//! What becomes of a span that stands out: its slot among the worst, its story, and its trigger.

use crate::{
    base::{clock, thread},
    run::{
        Run,
        space::Words,
        stories::{EndedSpan, Shelf},
        trigger,
    },
};
use ringtape_format::{
    batch::Thread,
    causes::Breakdown,
    totals::cell::worst,
    word::{self, Word},
};
use ringtape_store::sys;
use std::cell::Cell;

/// Where a span began, the start of its values, and where its time went.
#[derive(Clone, Copy)]
pub struct SpanOrigin<'a> {
    /// A [`clock::precise`] reading, at the span's call.
    pub start: u64,
    /// The nanoseconds from the span's `start:` to its call.
    pub before: u64,
    pub has_missed: bool,
    pub site: u16,
    pub thread: u32,
    pub number: u64,
    pub payload: &'a [u8],
    pub causes: Option<&'a Breakdown>,
    /// What the span's story would need. Absent unless the span is in a ring.
    pub ended: Option<EndedSpan>,
}

impl SpanOrigin<'_> {
    /// Whether the span has failed or missed its deadline, and so matters however quick it was.
    #[inline]
    pub fn has_ended_badly(&self) -> bool {
        self.has_missed || self.ended.is_some_and(|it| it.has_failed)
    }

    /// The origin of a timer, or of a span that is not in the ring.
    pub fn unrecorded(start: u64) -> Self {
        Self {
            start,
            before: 0,
            has_missed: false,
            site: 0,
            thread: 0,
            number: 0,
            payload: &[],
            causes: None,
            ended: None,
        }
    }
}

/// Which spans of one name get a story or fire a trigger, as far as one lane knows.
pub struct Thresholds {
    /// The shelf of the name, once it has been asked for: `Some(None)` if there was no room for one.
    shelf: Cell<Option<Option<&'static Shelf>>>,
    /// No shorter span gets a story.
    story_floor: Cell<u64>,
    trigger_above: u64,
    triggers_on_miss: bool,
}

impl Thresholds {
    pub fn new(run: Option<&Run>, name: &str) -> Self {
        Self {
            shelf: Cell::new(None),
            story_floor: Cell::new(u64::MAX),
            trigger_above: run.map_or(u64::MAX, |run| run.triggers.threshold(name)),
            triggers_on_miss: run.is_some_and(|run| run.triggers.marks_miss(name)),
        }
    }

    /// What a span must exceed to get a story or fire a trigger by its length.
    pub fn floor(&self) -> u64 {
        self.story_floor.get().min(self.trigger_above)
    }

    /// Has the story of a span kept, if it is among the worst of its `name`, or has failed or missed
    /// its deadline. Returns whether the [`floor`](Self::floor) may have fallen.
    pub fn offer_story(
        &self,
        run: Option<&Run>,
        name: &str,
        duration: u64,
        span: &SpanOrigin<'_>,
    ) -> bool {
        let Some((run, ended)) =
            run.zip(span.ended.as_ref()).filter(|(run, it)| it.epoch == run.epoch)
        else {
            return false;
        };
        let is_first = self.shelf.get().is_none();
        if is_first {
            self.shelf.set(run.stories.shelf_for(run, name));
            let has_none = matches!(self.shelf.get(), Some(None));
            self.story_floor.set(if has_none { u64::MAX } else { 0 });
        }
        if let Some(Some(shelf)) = self.shelf.get()
            && (duration > self.story_floor.get() || ended.has_failed || ended.has_missed)
        {
            self.story_floor.set(run.stories.offer(shelf, ended, duration));
        }
        is_first
    }

    /// Fires the trigger that a span of the metric with this id has met, if there is one.
    pub fn fire_trigger(&self, run: Option<&Run>, id: u16, duration: u64, span: &SpanOrigin<'_>) {
        if let Some(run) = run
            && (duration > self.trigger_above || span.has_missed && self.triggers_on_miss)
        {
            trigger::mark(run, id.into(), duration);
        }
    }
}

/// Puts a span in a slot of the worst. `causes` are the words for that slot's causes, if the slot has
/// any.
pub fn write_slot(
    run: Option<&Run>,
    slot: Words,
    causes: Words,
    duration: u64,
    origin: &SpanOrigin<'_>,
) {
    let (&SpanOrigin { site, payload, .. }, thread) = (origin, this_thread(run));
    word::write_guarded(&slot[worst::DURATION], duration, || {
        // Reading the span's causes and making this cell came after its end. An anchor's clocks agree
        // even if the thread loses its core here.
        let (now, since_call) = (clock::anchor(), duration.saturating_sub(origin.before));
        let late = clock::elapsed(origin.start, now.ticks).saturating_sub(since_call);
        slot[worst::END_MONO].set(now.mono.saturating_sub(late));
        slot[worst::THREAD].set(thread.ids());
        let (len, serial) = (payload.len() as u64, u64::from(origin.thread));
        slot[worst::ORIGIN].set(u64::from(site) | len << 16 | serial << 32);
        slot[worst::BEGIN].set(origin.number);
        word::store_bytes(&slot[worst::NAME], &thread.name);
        word::store_bytes(&slot[worst::PAYLOAD], payload);
        let parts = origin.causes.map(Breakdown::to_words).unwrap_or_default();
        causes.iter().zip(parts).for_each(|(word, value)| word.set(value));
    });
}

/// Before the first recording, a thread has no serial.
pub fn this_thread(run: Option<&Run>) -> Thread {
    let unnumbered = || Thread { serial: 0, tid: sys::thread_id(), name: thread::name() };
    run.map_or_else(unnumbered, Run::thread)
}
