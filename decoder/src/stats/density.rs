//! Where a trace's records, errors and gaps lie in time.

use super::Coverage;
use crate::{
    Filter, Level, Loss, Trace,
    stream::{Merge, RawKind},
};
use serde::Serialize;

/// A trace's time in equal slots: the answer of [`Trace::density`] and [`Trace::rough_density`].
#[derive(Clone, Debug, Serialize)]
pub struct Density {
    /// The time that the slots divide, and the holes in it.
    #[serde(flatten)]
    pub coverage: Coverage,
    /// The slots, oldest first.
    pub slots: Vec<DensitySlot>,
}

/// One stretch of a [`Density`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct DensitySlot {
    /// How many records the slot has. The start and the end of a span are one each.
    pub records: f64,
    /// How many of those records are errors, panics or fatal signals.
    pub errors: u64,
    /// Whether some thread's records of that time are missing.
    pub has_gap: bool,
}

impl Density {
    /// A density that has only the gaps which the index shows.
    fn of_gaps(trace: &Trace, slots: usize) -> Self {
        let coverage = Coverage::of_records(trace, &Filter::all());
        let coverage = coverage.found_between((trace.start(), trace.end()));
        let mut all = Self { coverage, slots: vec![DensitySlot::default(); slots.max(1)] };
        for hole in all.coverage.holes().to_vec() {
            all.during(hole.since.0, hole.until.0).iter_mut().for_each(|it| it.has_gap = true);
        }
        all
    }

    /// The index of the slot that has `time`, or is nearest to it.
    #[inline]
    pub fn slot_at(&self, time: u64) -> usize {
        let (since, until) = self.coverage.times();
        let share = time.saturating_sub(since) as f64 / until.saturating_sub(since).max(1) as f64;
        ((share * self.slots.len() as f64) as usize).min(self.slots.len() - 1)
    }

    fn during(&mut self, since: u64, until: u64) -> &mut [DensitySlot] {
        let (first, last) = (self.slot_at(since), self.slot_at(until.max(since)));
        &mut self.slots[first..=last]
    }
}

impl Trace {
    /// How the trace's records, errors and gaps spread over so many `slots` of time. It reads every
    /// record.
    pub fn density(&self, slots: usize) -> Density {
        let mut all = Density::of_gaps(self, slots);
        let mut merge = Merge::unordered(self, &Filter::all());
        while let Some(record) = merge.next() {
            let at = all.slot_at(record.time);
            let slot = &mut all.slots[at];
            match record.kind {
                RawKind::Lost { cause, .. } => {
                    slot.has_gap |= matches!(cause, Loss::Damaged | Loss::Dropped);
                }
                RawKind::Signal => slot.errors += 1,
                RawKind::Event | RawKind::Begin { .. } | RawKind::End { .. } => {
                    let is_error = record.site.is_some_and(|site| site.level <= Level::Error);
                    slot.errors += u64::from(is_error && record.kind == RawKind::Event);
                    slot.records += 1.0;
                }
                _ => {}
            }
        }
        all
    }

    /// As [`Self::density`], at once, from the index. The records of a batch are spread evenly over
    /// its time, the errors are only those that the recorder keeps copies of, and damage is not found.
    pub fn rough_density(&self, slots: usize) -> Density {
        let mut all = Density::of_gaps(self, slots);
        for run in &self.runs {
            let end = self.end_of(run);
            for thread in &run.threads {
                for (at, batch) in thread.batches.iter().enumerate() {
                    let since = run.time(batch.start);
                    let until = match thread.batches.get(at + 1) {
                        Some(next) if next.numbers.start > batch.reach => since,
                        Some(next) => run.time(next.start),
                        None => end,
                    };
                    let first = thread.reach_before(at).max(batch.numbers.start);
                    let slots = all.during(since, until);
                    let each = batch.reach.saturating_sub(first) as f64 / slots.len() as f64;
                    slots.iter_mut().for_each(|slot| slot.records += each);
                }
                for copy in thread.copies.values() {
                    let site = run.catalog.site(copy.site);
                    let at = all.slot_at(run.time(run.mono_of(copy)));
                    all.slots[at].errors +=
                        u64::from(site.is_some_and(|it| it.level <= Level::Error));
                }
            }
        }
        all
    }
}
