//! Keeping all of one run in an archive, and telling the program how that goes.

use super::annotator::{Annotations, Annotator};
use super::{loss::LossReporter, severe::SevereSaver, stacks::StackChanges};
use crate::{
    Error, Result,
    archive::{Archive, FrameEncoder},
    source::{BlockCollector, Reach, RingSource},
    story_reader, sys,
};
use ringtape_format::{
    archive::{
        parts::{Closing, Moment},
        sample,
    },
    layout::control::*,
    run::{DrainState, Limit, Status},
    story::KeptSpan,
    totals::Totals,
    word::Word,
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
/// Under a cap, so many times the bytes of the stories and stacks come between two copies of them.
const RESTATE_SPACING: u64 = 4;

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
    /// The most bytes of a sample that tells threads apart, and the most that are saved up.
    room: f64,
    /// Whether the totals have outgrown `room`, so that samples have one lane for all threads.
    is_merged: bool,
    /// The last sample; empty while there are no totals.
    last: Vec<u8>,
    /// When the totals were last found unchanged, if that was after the last sample.
    unchanged_at: Option<Moment>,
}

impl Sampler {
    fn allowance(&self) -> f64 {
        (self.allowance + self.at.elapsed().as_secs_f64() * ALLOWANCE.0)
            .min(self.room.min(ALLOWANCE.1))
    }

    fn is_due(&self, is_asked: bool) -> bool {
        let elapsed = self.at.elapsed();
        self.interval.is_some_and(|interval| elapsed >= interval)
            || (is_asked || self.interval.is_none() && elapsed >= TOTALS_INTERVAL)
                && self.allowance() > 0.0
    }

    /// Encodes a sample, which is empty if there are no totals.
    fn encode(&mut self, mut totals: Totals) -> Vec<u8> {
        let mut bytes = Vec::new();
        if !self.is_merged && totals != Totals::default() {
            sample::write(&totals, &mut bytes);
            self.is_merged = bytes.len() as f64 > self.room && totals.lanes.len() > 1;
        }
        if self.is_merged {
            totals.merge_lanes();
            bytes.clear();
            sample::write(&totals, &mut bytes);
        }
        bytes
    }

    fn sample(&mut self, source: &mut RingSource, archive: &SharedArchive) -> Result<()> {
        let (moment, totals) = (source.moment(), source.reader.totals().0);
        let sample = self.encode(totals);
        (self.allowance, self.at) = (self.allowance() - sample.len() as f64, Instant::now());
        if sample == self.last {
            self.unchanged_at = Some(moment);
            return Ok(());
        }
        source.update()?;
        let mut archive = lock(archive);
        archive.add_catalog(source.run(), &source.entries);
        // Otherwise a burst after an idle hour would seem spread over that hour.
        if let Some(until) = self.unchanged_at.take() {
            if self.last.is_empty() {
                sample::write(&Totals::default(), &mut self.last);
            }
            archive.add_sample(source.run(), until, &self.last);
        }
        archive.add_sample(source.run(), moment, &sample);
        self.last = sample;
        Ok(())
    }
}

pub(super) struct RunArchiver {
    archive: SharedArchive,
    collector: BlockCollector,
    encoder: FrameEncoder,
    frame: Vec<u8>,
    sampler: Sampler,
    severe: SevereSaver,
    stacks: StackChanges,
    /// The spans whose excerpts this drain has saved.
    stories: Vec<KeptSpan>,
    /// The monotonic time at which it last saved the stories.
    stories_saved: Option<u64>,
    /// Under a cap: the archive's [`Archive::written`] at which to save the stories and stacks again.
    restate_at: Option<u64>,
    /// Whether an earlier drain has saved a part of the run, and may have missed records.
    is_resumed: bool,
    /// Whether the program waits for this drain and reads its state. A program waits for only one
    /// drain.
    is_awaited: bool,
    swept: Instant,
    annotations: Option<Annotations>,
    loss: LossReporter,
    /// When a write last failed, until one succeeds.
    failed: Option<Instant>,
}

impl RunArchiver {
    /// Enters the run into the archive, from where a reader finds its ring file.
    pub fn join(
        source: &RingSource,
        archive: SharedArchive,
        totals_interval: Option<Duration>,
        is_awaited: bool,
    ) -> Self {
        let positions = lock(&archive).join(source.run(), source.opening());
        let (now, segment_size) = (Instant::now(), lock(&archive).capped_segment_size());
        let restate_at = lock(&archive).next_restatement(0);
        let sampler = Sampler {
            interval: totals_interval,
            at: now,
            allowance: ALLOWANCE.1,
            room: segment_size.map_or(f64::MAX, |size| size as f64 / 2.0),
            is_merged: false,
            last: Vec::new(),
            unchanged_at: None,
        };
        let (collector, encoder, frame) =
            (BlockCollector::after(&positions), FrameEncoder::default(), Vec::new());
        let archiver = Self {
            archive,
            collector,
            encoder,
            frame,
            sampler,
            severe: SevereSaver::default(),
            stacks: StackChanges::default(),
            stories: Vec::new(),
            stories_saved: None,
            restate_at,
            is_resumed: !positions.is_empty(),
            is_awaited,
            swept: now,
            annotations: None,
            loss: LossReporter::default(),
            failed: None,
        };
        archiver.set_state(source, DrainState::Draining);
        archiver
    }

    pub fn annotated_by(self, annotator: Option<&Arc<dyn Annotator>>) -> Self {
        Self { annotations: annotator.cloned().map(Annotations::new), ..self }
    }

    fn set_state(&self, source: &RingSource, state: DrainState) {
        if self.is_awaited {
            source.reader.control().word(DRAIN_STATE).store(state as u64, Release);
            self.beat(source);
        }
    }

    fn beat(&self, source: &RingSource) {
        self.beat_with(source, 0);
    }

    /// Tells the program that from now until the next round only a wake-up brings the drain.
    pub fn fall_asleep(&self, source: &RingSource) {
        self.beat_with(source, DRAIN_ASLEEP);
    }

    fn beat_with(&self, source: &RingSource, asleep: u64) {
        if self.is_awaited {
            let beat = source.reader.control().word(DRAIN_BEAT);
            beat.store((beat.get() | DRAIN_ASLEEP).wrapping_add(1) | asleep, Release);
        }
    }

    /// The longest time until the drain's next round.
    pub fn longest_sleep(&self) -> Duration {
        let interval = self.sampler.interval.filter(|_| self.failed.is_none());
        interval.map_or(SWEEP, |interval| interval.saturating_sub(self.sampler.at.elapsed()))
    }

    /// One round. Returns the largest share of a ring that was filled since the last. If the round
    /// fails, the program is told not to wait, and a later round tries again.
    pub fn serve(&mut self, source: &mut RingSource) -> f64 {
        if self.failed.is_some_and(|at| at.elapsed() < SWEEP) {
            return 0.0;
        }
        self.try_serve(source).unwrap_or_else(|error| {
            self.fail(source, error);
            0.0
        })
    }

    /// Tells the program not to wait, and says why, once until a write succeeds again.
    pub fn fail(&mut self, source: &RingSource, error: Error) {
        if self.failed.replace(Instant::now()).is_none() {
            self.set_state(source, DrainState::Gone);
            if self.is_awaited {
                source.reader.control().note_limit(Limit::DrainStalled);
            }
            error.advise("the archive waits, and the rings go on overwriting").report();
        }
    }

    /// Whether the drain has said that it cannot write, and has written nothing since.
    pub fn is_failing(&self) -> bool {
        self.failed.is_some()
    }

    fn try_serve(&mut self, source: &mut RingSource) -> Result<f64> {
        if self.failed.is_some() {
            lock(&self.archive).commit()?;
            self.failed = None;
            self.set_state(source, DrainState::Draining);
        }
        self.beat(source);
        let [flush, sync] =
            [(FLUSH_ASKED, FLUSH_DONE), (SYNC_ASKED, SYNC_DONE)].map(|(asked, done)| {
                let [asked, served] =
                    [asked, done].map(|at| source.reader.control().word(at).acquire());
                Some((asked, done)).filter(|_| self.is_awaited && asked != served)
            });
        let is_asked = flush.or(sync).is_some();
        let is_sweep = is_asked || self.swept.elapsed() >= SWEEP;
        let load =
            if is_sweep { self.sweep(source) } else { self.archive_round(source, Reach::Full) }?;
        if self.restate_at.is_some_and(|at| lock(&self.archive).written() >= at) {
            self.restate(source)?;
        }
        let is_sampled = self.sampler.is_due(is_asked);
        if is_sampled {
            self.sampler.sample(source, &self.archive)?;
        }
        if is_sweep || is_sampled {
            let mut archive = lock(&self.archive);
            if is_sweep {
                self.swept = Instant::now();
                archive.add_catalog(source.run(), &source.entries);
                archive.set_status(source.run(), source.reader.status(self.collector.written()));
            }
            if sync.is_some() { archive.sync()? } else { archive.commit()? }
        }
        for (asked, done) in [flush, sync].into_iter().flatten() {
            // `wake` adds one to the word, which makes it `asked`.
            source.reader.control().word(done).store(asked.wrapping_sub(1), Release);
            sys::wake(source.reader.control().word(done));
        }
        Ok(load)
    }

    /// A round that takes all records, and the severe events among those that it comes too late for.
    fn sweep(&mut self, source: &mut RingSource) -> Result<f64> {
        self.severe.read(source)?;
        let load = self.archive_round(source, Reach::All)?;
        self.save_severe(source, self.is_resumed || self.collector.lost() > 0);
        self.save_stacks(source)?;
        if source.reader.is_alive() {
            self.loss.report_first(source, self.collector.lost());
        }
        Ok(load)
    }

    fn save_severe(&mut self, source: &RingSource, has_gaps: bool) {
        let mut archive = lock(&self.archive);
        archive.add_catalog(source.run(), &source.entries);
        self.severe.save(source.run(), &mut archive, &mut self.encoder, has_gaps);
    }

    fn save_stacks(&mut self, source: &mut RingSource) -> Result<()> {
        let Some(stacks) = self.stacks.take(source)? else { return Ok(()) };
        self.annotations.iter_mut().for_each(|annotations| annotations.add_stacks(&stacks));
        let mut archive = lock(&self.archive);
        archive.add_catalog(source.run(), &source.entries);
        archive.add_stacks(source.run(), &stacks);
        Ok(())
    }

    /// The last sweep. Under a cap it says the severe events again, so that they too go last.
    fn last_sweep(&mut self, source: &mut RingSource) -> Result<()> {
        self.sweep(source)?;
        let segment = lock(&self.archive).capped_segment_size();
        if let Some(segment) = segment {
            self.restate(source)?;
            self.severe.read_all(source, segment)?;
            self.save_severe(source, true);
        } else if self.is_resumed || self.collector.lost() > 0 {
            self.save_stories(source)?;
        }
        Ok(())
    }

    /// Under a cap: saves the stories and the stacks again, so that they outlive the segments that
    /// first had them, even if the ring file is lost.
    fn restate(&mut self, source: &mut RingSource) -> Result<()> {
        let before = lock(&self.archive).written();
        self.save_stories(source)?;
        self.stacks = StackChanges::default();
        self.save_stacks(source)?;
        let mut archive = lock(&self.archive);
        let status = source.reader.status(self.collector.written());
        archive.set_status(source.run(), Status { stories: self.stories.clone(), ..status });
        archive.commit()?;
        self.restate_at = archive.next_restatement((archive.written() - before) * RESTATE_SPACING);
        Ok(())
    }

    /// Saves the excerpts of the worst spans, for an archive that may lack their records.
    fn save_stories(&mut self, source: &mut RingSource) -> Result<()> {
        let excerpts;
        (excerpts, self.stories) = story_reader::read_for_archive(&mut source.reader)?;
        // Under a cap, records from before the last copy may be gone from the archive, and still in a ring.
        let mut room = lock(&self.archive).capped_segment_size().unwrap_or(0) / 2;
        let before = self.stories_saved.replace(source.moment().mono).filter(|_| room > 0);
        let others = before
            .map_or_else(Vec::new, |it| story_reader::still_in_rings(source, &self.stories, it));
        source.update()?;
        let mut archive = lock(&self.archive);
        archive.add_catalog(source.run(), &source.entries);
        let blocks = excerpts
            .into_iter()
            .map(|it| (it, false))
            .chain(others.into_iter().map(|it| (it, true)));
        for (mut block, needs_room) in blocks {
            let (run, tick) = (source.run(), source.tick(&block.batch.head.anchor));
            self.frame.clear();
            self.encoder.events(run, &mut block, (&source.catalog, tick), &mut self.frame);
            if needs_room {
                let Some(left) = room.checked_sub(self.frame.len() as u64) else { break };
                room = left;
            }
            archive.add_events(run, &mut self.frame, block.origin);
        }
        Ok(())
    }

    /// Carries records from the rings to the file.
    fn archive_round(&mut self, source: &mut RingSource, reach: Reach) -> Result<f64> {
        source.update()?;
        let load = self.collector.begin(source, reach);
        while let Some(mut block) = self.collector.next(source) {
            source.update()?;
            let (run, tick) = (source.run(), source.tick(&block.batch.head.anchor));
            if let Some(annotations) = &mut self.annotations {
                annotations.add_batch(&block.batch, &source.catalog, source.entries.len());
            }
            self.severe.note_archived(&block.batch.head);
            self.frame.clear();
            self.encoder.events(run, &mut block, (&source.catalog, tick), &mut self.frame);
            let mut archive = lock(&self.archive);
            archive.add_catalog(run, &source.entries);
            archive.add_events(run, &mut self.frame, block.origin);
            archive.commit()?;
            if self.is_awaited {
                self.collector.mark_drained(source, block.origin.ring..=block.origin.ring);
            }
            self.beat(source);
            self.collector.recycle(block);
        }
        if self.is_awaited {
            self.collector.mark_drained(source, ..);
        }
        self.beat(source);
        Ok(load)
    }

    /// Writes the run's first frames. Without room for them it waits, as after any failed round.
    pub fn begin(&mut self, source: &RingSource) -> Result<()> {
        match self.commit() {
            Err(error) if error.is_lack_of_room() => self.fail(source, error),
            result => result?,
        }
        Ok(())
    }

    fn commit(&self) -> Result<()> {
        lock(&self.archive).commit()
    }

    /// Saves all that is left, and leaves. With `is_last` no other run will follow.
    pub fn finish(mut self, source: &mut RingSource, is_over: bool, is_last: bool) -> Result<()> {
        let saved = self
            .commit()
            .and_then(|()| self.last_sweep(source))
            .and_then(|()| self.sampler.sample(source, &self.archive));
        let is_whole = is_over && saved.is_ok();
        let mut status = source.reader.full_status(self.collector.written());
        status.alive &= !is_over;
        status.stories = std::mem::take(&mut self.stories);
        if let Some(annotations) = self.annotations.take().filter(|_| saved.is_ok()) {
            source.entries.extend(annotations.finish(
                source.reader.info(),
                &source.catalog,
                &mut status,
            ));
        }
        let mut archive = lock(&self.archive);
        if saved.is_ok() {
            archive.add_catalog(source.run(), &source.entries);
            archive.set_status(source.run(), status);
        }
        archive.leave(source.run(), if is_whole { Closing::Whole } else { Closing::Open });
        let result = saved.and(if is_last { archive.settle() } else { archive.commit() });
        let is_finished = is_whole && result.is_ok();
        self.set_state(source, if is_finished { DrainState::Finished } else { DrainState::Gone });
        self.loss.report_total(source, self.collector.lost());
        result
    }
}
