//! Reading a trace as it grows, in rounds. Each round goes up to the end that the round before saw: by
//! then no thread can still add an earlier event.

use super::Timeline;
use crate::{
    source::Trace,
    stream::{Bookmark, Filter, Record},
};
use ringtape_store::sys;
use std::{thread, time::Duration};

/// How long the follower waits between looks: at first, and once the program has been quiet.
const PAUSES: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(50));

/// How far new anchors may move an event's time, in nanoseconds. It is less than a pause.
pub(super) const DRIFT: u64 = 1_000_000;

/// Reads a trace as it grows. Memory does not grow with it.
///
/// ```
/// # let mut trace = ringtape_decoder::Trace::open("tests/samples/v1/archive.rtar")?;
/// use ringtape_decoder::{Filter, Level};
///
/// let mut follower = trace.follow(&Filter::all().level(Level::Warn));
/// while follower.poll(|record| println!("{}", record.message())) {}
/// # Ok::<(), ringtape_decoder::ReadError>(())
/// ```
pub struct Follower<'t> {
    trace: &'t mut Trace,
    /// What the follower reads.
    pub filter: Filter,
    horizon: u64,
    /// The horizon of the round before, up to which the spans of `Filter::within` are all known.
    searched: u64,
    bookmark: Bookmark,
    pause: Duration,
}

impl Trace {
    /// Starts to read the records that pass a filter as its programs write them, from the oldest on.
    /// A condition may name a field that no event has had so far.
    pub fn follow(&mut self, filter: &Filter) -> Follower<'_> {
        let (filter, horizon) = (filter.clone(), self.end());
        let (bookmark, pause) = (Bookmark::default(), PAUSES.0);
        Follower { trace: self, filter, horizon, searched: horizon, bookmark, pause }
    }
}

impl Follower<'_> {
    /// The trace as of the last round, for its runs, totals and remarks. It has let go of the
    /// records that were handed out.
    pub fn trace(&self) -> &Trace {
        self.trace
    }

    /// The part of the follower's filter that the next round reads, unless that is the last.
    pub fn so_far(&self) -> Filter {
        self.filter.clone().between(0, self.horizon + DRIFT)
    }

    /// Waits up to 50 ms, then hands each new record to `visit`, in time order. A span comes when
    /// it has ended. Returns false once all programs have ended, or the filter's range has.
    pub fn poll(&mut self, mut visit: impl FnMut(Record<'_>)) -> bool {
        self.round(|_, _, all| all.for_each(|it| it.iter().for_each(|it| visit(it.keep())))).1
    }

    /// As [`Self::poll`], but has `read` go through all that is new, and also returns its result.
    pub fn round<T>(
        &mut self,
        read: impl FnOnce(&Trace, &Filter, &mut Timeline<'_>) -> T,
    ) -> (T, bool) {
        let is_too_late = sys::now(sys::Clock::Wall) > self.filter.until;
        thread::sleep(self.pause);
        self.trace.refresh();
        let searched = std::mem::replace(&mut self.searched, self.horizon);
        self.filter.find_new_members(self.trace, searched.saturating_sub(DRIFT));
        let goes_on = !is_too_late && self.trace.is_alive();
        let round = if goes_on { self.so_far() } else { self.filter.clone() };
        let mut timeline = Timeline::resume(self.trace, &round, std::mem::take(&mut self.bookmark));
        let result = read(self.trace, &round, &mut timeline);
        self.bookmark = timeline.into_bookmark();
        let end = self.trace.end();
        self.pause = if end > self.horizon { PAUSES.0 } else { (self.pause * 2).min(PAUSES.1) };
        self.horizon = self.horizon.max(end);
        self.trace.forget(|run, serial| self.bookmark.next(run, serial));
        (result, goes_on)
    }
}
