//! Reading a trace as it grows, in rounds. Each goes up to the end that the one before saw: by then
//! no thread can still add an earlier event.

use super::Timeline;
use crate::{
    source::Trace,
    stream::{Bookmark, Selection},
};
use ringtape_store::sys;
use std::{thread, time::Duration};

/// How long it waits between looks: at first, and once the program has been quiet.
const PAUSES: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(50));

/// How far new anchors may move an event's time, in nanoseconds. It is less than a pause.
const DRIFT: u64 = 1_000_000;

pub struct Follower {
    pub selection: Selection,
    horizon: u64,
    bookmark: Bookmark,
    pause: Duration,
}

impl Follower {
    pub fn new(trace: &Trace, selection: Selection) -> Self {
        Self { selection, horizon: trace.end(), bookmark: Bookmark::default(), pause: PAUSES.0 }
    }

    /// The part of its selection that the next round reads, unless that is the last.
    pub fn so_far(&self) -> Selection {
        self.selection.clone().between(0, self.horizon + DRIFT)
    }

    /// Waits a little, and has `read` go through all that is new; the trace then forgets that.
    /// Also returns whether more may come.
    pub fn round<T>(
        &mut self,
        trace: &mut Trace,
        read: impl FnOnce(&Trace, &Selection, &mut Timeline<'_>) -> T,
    ) -> (T, bool) {
        let is_too_late = sys::now(sys::Clock::Wall) > self.selection.until;
        thread::sleep(self.pause);
        trace.refresh();
        let goes_on = !is_too_late && trace.is_alive();
        let round = if goes_on { self.so_far() } else { self.selection.clone() };
        let mut timeline = Timeline::resume(trace, &round, std::mem::take(&mut self.bookmark));
        let result = read(trace, &round, &mut timeline);
        self.bookmark = timeline.into_bookmark();
        let end = trace.end();
        self.pause = if end > self.horizon { PAUSES.0 } else { (self.pause * 2).min(PAUSES.1) };
        self.horizon = self.horizon.max(end);
        trace.forget(|run, serial| self.bookmark.next(run, serial));
        (result, goes_on)
    }
}
