//! Queueing the frames of the runs that are being drained.

use super::{ActiveRun, Archive, PastRun};
use crate::archive::{FrameEncoder, rotation::REPEATED_SHARE};
use ringtape_format::{
    archive::parts::{Closing, Moment, Opening, Origin, Positions},
    run::Status,
    stacks::Stacks,
};

impl Archive {
    /// Starts or resumes a run. Returns how far its rings are archived already.
    pub(crate) fn join(&mut self, run: u64, mut opening: Opening) -> Positions {
        opening.earlier = self.past.remove(&run).unwrap_or_default().positions;
        self.queue_twice(|encoder, out| encoder.opening(run, &opening, out));
        let positions = opening.earlier.clone();
        let (entries, status, sample, since_sample, severe_counts) = Default::default();
        let active = ActiveRun { opening, entries, status, sample, since_sample, severe_counts };
        self.runs.insert(run, active);
        positions
    }

    fn queue_twice(&mut self, frames: impl FnOnce(&mut FrameEncoder, &mut Vec<u8>)) {
        let start = self.queue.len();
        frames(&mut self.encoder, &mut self.queue);
        self.repeats.extend(&self.queue[start..]);
    }

    /// Adds those of a run's catalog `entries` that are new.
    pub(crate) fn add_catalog(&mut self, run: u64, entries: &[u8]) {
        let Some(active) = self.runs.get_mut(&run) else { return };
        let new = &entries[active.entries.len()..];
        active.entries.extend(new);
        self.queue_twice(|encoder, out| encoder.catalog(run, new, out));
    }

    /// Adds the frame of a batch, and may take its buffer for that.
    pub(crate) fn add_events(&mut self, run: u64, frame: &mut Vec<u8>, origin: Origin) {
        let Some(active) = self.runs.get_mut(&run) else { return };
        origin.advance(&mut active.opening.earlier);
        active.since_sample += frame.len() as u64;
        match self.queue.is_empty() {
            true => std::mem::swap(&mut self.queue, frame),
            false => self.queue.append(frame),
        }
        self.has_new_frames = true;
    }

    /// Adds a sample of totals.
    pub(crate) fn add_sample(&mut self, run: u64, moment: Moment, sample: &[u8]) {
        let Some(active) = self.runs.get_mut(&run) else { return };
        active.sample.clear();
        active.since_sample = 0;
        self.encoder.totals(run, moment, sample, &mut active.sample);
        self.queue.extend(&active.sample);
        self.has_new_frames = true;
    }

    /// Adds the frames of copies of severe events, and that of their counts if it has changed.
    pub(crate) fn add_severe(&mut self, run: u64, copies: &[u8], counts: Vec<u8>) {
        let Some(active) = self.runs.get_mut(&run) else { return };
        let before = self.queue.len();
        self.queue.extend(copies);
        if counts != active.severe_counts {
            self.queue.extend(&counts);
            active.severe_counts = counts;
        }
        self.has_new_frames |= self.queue.len() > before;
    }

    /// Adds stacks of overdue spans.
    pub(crate) fn add_stacks(&mut self, run: u64, stacks: &Stacks) {
        if self.runs.contains_key(&run) {
            self.encoder.stacks(run, stacks, &mut self.queue);
            self.has_new_frames = true;
        }
    }

    /// Notes a run's status, and adds the status if it says more than the batches do.
    pub(crate) fn set_status(&mut self, run: u64, mut status: Status) {
        let Some(active) = self.runs.get_mut(&run) else { return };
        active.status.written = status.written;
        // A segment that has the excerpts lists their stories up to its last status.
        if status.stories.is_empty() {
            status.stories.clone_from(&active.status.stories);
        }
        self.queue.append(&mut self.repeats);
        if status != active.status {
            self.encoder.status(run, &status, Closing::Open, &mut self.queue);
            active.status = status;
        }
    }

    /// Ends a run's part: `Whole` if nothing is left in its ring file.
    pub(crate) fn leave(&mut self, run: u64, closing: Closing) {
        let Some(ActiveRun { opening, status, .. }) = self.runs.remove(&run) else { return };
        self.queue.append(&mut self.repeats);
        self.encoder.status(run, &status, closing, &mut self.queue);
        self.has_new_frames = true;
        self.past
            .insert(run, PastRun { info: Some(opening.info), positions: opening.earlier, closing });
    }

    /// Drops what the archive knows of a run that will not join again.
    pub(crate) fn forget(&mut self, run: u64) {
        self.past.remove(&run);
    }

    pub(super) fn introduce_all(&mut self) {
        for (&run, active) in &mut self.runs {
            let start = self.queue.len();
            active.opening.is_excerpt = true;
            active.status.stories.clear();
            self.encoder.opening(run, &active.opening, &mut self.queue);
            self.encoder.catalog(run, &active.entries, &mut self.queue);
            self.repeats.extend(&self.queue[start..]);
            self.encoder.status(run, &active.status, Closing::Open, &mut self.queue);
            let room = self.rotation.segment_size().max(active.since_sample) / REPEATED_SHARE;
            if active.sample.len() as u64 <= room {
                self.queue.extend(&active.sample);
                active.since_sample = 0;
            }
            self.queue.extend(&active.severe_counts);
        }
        self.repeated = 2 * self.repeats.len() as u64;
    }
}
