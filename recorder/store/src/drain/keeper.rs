//! Keeping all of one run in an archive, and telling the program how that goes.

use crate::{
    Result,
    archive::{Archive, Scribe},
    source::{Feed, Reach, Tap},
    sys,
};
use ringtape_format::{
    archive::{
        parts::{Closing, Moment},
        sample,
    },
    layout::control::*,
    run::{DrainState, Limit},
    totals::Totals,
};
use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError, atomic::Ordering::*},
    time::{Duration, Instant},
};

/// How often quiet threads' records are fetched, and a failed write is tried again.
const SWEEP: Duration = Duration::from_millis(500);
/// How often totals are sampled unless that is set.
const TOTALS_INTERVAL: Duration = Duration::from_secs(1);
/// Bytes of samples, before compression, that each second earns, and the most that are saved up.
const ALLOWANCE: (f64, f64) = (16_384.0, 4_194_304.0);

/// An archive that several drains may share.
pub(super) type SharedArchive = Arc<Mutex<Archive>>;

pub(super) fn lock(archive: &SharedArchive) -> MutexGuard<'_, Archive> {
    archive.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Decides when totals are sampled. Unless the interval is set, large totals are sampled less
/// often, so that they crowd out neither the events nor the program.
struct Sampler {
    interval: Option<Duration>,
    at: Instant,
    allowance: f64,
    /// The last sample; empty while there are no totals.
    last: Vec<u8>,
    /// When the totals were last found unchanged, if that was after the last sample.
    unchanged_at: Option<Moment>,
}

impl Sampler {
    fn allowance(&self) -> f64 {
        (self.allowance + self.at.elapsed().as_secs_f64() * ALLOWANCE.0).min(ALLOWANCE.1)
    }

    fn is_due(&self, is_asked: bool) -> bool {
        let elapsed = self.at.elapsed();
        self.interval.is_some_and(|interval| elapsed >= interval)
            || (is_asked || self.interval.is_none() && elapsed >= TOTALS_INTERVAL)
                && self.allowance() > 0.0
    }

    fn sample(&mut self, feed: &mut Feed, archive: &SharedArchive) -> Result<()> {
        let (moment, sample) = (feed.moment(), feed.sample().unwrap_or_default());
        (self.allowance, self.at) = (self.allowance() - sample.len() as f64, Instant::now());
        if sample == self.last {
            self.unchanged_at = Some(moment);
            return Ok(());
        }
        feed.update()?;
        let mut archive = lock(archive);
        archive.add_catalog(feed.run(), &feed.entries);
        // Otherwise a burst after an idle hour would seem spread over that hour.
        if let Some(until) = self.unchanged_at.take() {
            if self.last.is_empty() {
                sample::write(&Totals::default(), &mut self.last);
            }
            archive.add_sample(feed.run(), until, &self.last);
        }
        archive.add_sample(feed.run(), moment, &sample);
        self.last = sample;
        Ok(())
    }
}

pub(super) struct Keeper {
    archive: SharedArchive,
    tap: Tap,
    scribe: Scribe,
    frame: Vec<u8>,
    sampler: Sampler,
    /// Whether the program listens to this drain. It listens to one at most.
    steers: bool,
    swept: Instant,
    /// When a write last failed, until one succeeds.
    failed: Option<Instant>,
}

impl Keeper {
    /// Enters the run into the archive, from where a reader finds its ring file.
    pub fn join(
        feed: &Feed,
        archive: SharedArchive,
        totals_interval: Option<Duration>,
        steers: bool,
    ) -> Self {
        let positions = lock(&archive).join(feed.run(), feed.opening());
        let now = Instant::now();
        let sampler = Sampler {
            interval: totals_interval,
            at: now,
            allowance: ALLOWANCE.1,
            last: Vec::new(),
            unchanged_at: None,
        };
        let (tap, scribe, frame) = (Tap::after(&positions), Scribe::default(), Vec::new());
        let keeper =
            Self { archive, tap, scribe, frame, sampler, steers, swept: now, failed: None };
        keeper.tell(feed, DrainState::Draining);
        keeper
    }

    fn tell(&self, feed: &Feed, state: DrainState) {
        if self.steers {
            feed.reader.control().word(DRAIN_STATE).store(state as u64, Release);
            self.beat(feed);
        }
    }

    fn beat(&self, feed: &Feed) {
        if self.steers {
            feed.reader.control().word(DRAIN_BEAT).fetch_add(1, Release);
        }
    }

    /// The longest that it may be left alone.
    pub fn patience(&self) -> Duration {
        let interval = self.sampler.interval.filter(|_| self.failed.is_none());
        interval.map_or(SWEEP, |interval| interval.saturating_sub(self.sampler.at.elapsed()))
    }

    /// One round. Returns the largest share of a ring that was filled since the last. If it fails
    /// the program is told not to wait, and a later round tries again.
    pub fn serve(&mut self, feed: &mut Feed) -> f64 {
        if self.failed.is_some_and(|at| at.elapsed() < SWEEP) {
            return 0.0;
        }
        self.try_serve(feed).unwrap_or_else(|error| {
            if self.failed.replace(Instant::now()).is_none() {
                self.tell(feed, DrainState::Gone);
                if self.steers {
                    feed.reader.control().note_limit(Limit::DrainStalled);
                }
                super::complain(
                    &error.advise("the archive waits, and the rings go on overwriting"),
                );
            }
            0.0
        })
    }

    fn try_serve(&mut self, feed: &mut Feed) -> Result<f64> {
        if self.failed.is_some() {
            lock(&self.archive).commit()?;
            self.failed = None;
            self.tell(feed, DrainState::Draining);
        }
        let [flush, sync] =
            [(FLUSH_ASKED, FLUSH_DONE), (SYNC_ASKED, SYNC_DONE)].map(|(asked, done)| {
                let [asked, served] =
                    [asked, done].map(|at| feed.reader.control().word(at).load(Acquire));
                Some((asked, done)).filter(|_| self.steers && asked != served)
            });
        let is_asked = flush.or(sync).is_some();
        let is_sweep = is_asked || self.swept.elapsed() >= SWEEP;
        let load = self.carry(feed, if is_sweep { Reach::All } else { Reach::Full })?;
        let is_sampled = self.sampler.is_due(is_asked);
        if is_sampled {
            self.sampler.sample(feed, &self.archive)?;
        }
        if is_sweep || is_sampled {
            let mut archive = lock(&self.archive);
            if is_sweep {
                self.swept = Instant::now();
                archive.add_catalog(feed.run(), &feed.entries);
                archive.set_status(feed.run(), feed.reader.status(self.tap.written()));
            }
            if sync.is_some() { archive.sync()? } else { archive.commit()? }
        }
        for (asked, done) in [flush, sync].into_iter().flatten() {
            // Waking adds the last one.
            feed.reader.control().word(done).store(asked.wrapping_sub(1), Release);
            sys::wake(feed.reader.control().word(done));
        }
        Ok(load)
    }

    /// Carries records from the rings to the file.
    fn carry(&mut self, feed: &mut Feed, reach: Reach) -> Result<f64> {
        feed.update()?;
        let load = self.tap.begin(feed, reach);
        while let Some(mut block) = self.tap.next(feed) {
            feed.update()?;
            let (run, tick) = (feed.run(), feed.tick(&block.batch.head.anchor));
            self.frame.clear();
            self.scribe.events(run, &mut block, (&feed.catalog, tick), &mut self.frame);
            let mut archive = lock(&self.archive);
            archive.add_catalog(run, &feed.entries);
            archive.add_events(run, &self.frame, block.origin);
            archive.commit()?;
            if self.steers {
                self.tap.mark_drained(feed, block.origin.ring..=block.origin.ring);
            }
            self.beat(feed);
            self.tap.recycle(block);
        }
        if self.steers {
            self.tap.mark_drained(feed, ..);
        }
        self.beat(feed);
        Ok(load)
    }

    /// Writes what has been queued.
    pub fn commit(&self) -> Result<()> {
        lock(&self.archive).commit()
    }

    /// Saves all that is left, and leaves. With `is_last` no other run will follow. Returns how
    /// many records were overwritten before it came to them.
    pub fn finish(mut self, feed: &mut Feed, is_over: bool, is_last: bool) -> Result<u64> {
        let carried = self
            .commit()
            .and_then(|()| self.carry(feed, Reach::All))
            .and_then(|_| self.sampler.sample(feed, &self.archive));
        let is_whole = is_over && carried.is_ok();
        let mut archive = lock(&self.archive);
        if carried.is_ok() {
            let mut status = feed.reader.status(self.tap.written());
            status.alive &= !is_over;
            archive.add_catalog(feed.run(), &feed.entries);
            archive.set_status(feed.run(), status);
        }
        archive.leave(feed.run(), if is_whole { Closing::Whole } else { Closing::Open });
        let result = carried.and(if is_last { archive.settle() } else { archive.commit() });
        let is_finished = is_whole && result.is_ok();
        self.tell(feed, if is_finished { DrainState::Finished } else { DrainState::Gone });
        result.map(|()| self.tap.lost())
    }
}
