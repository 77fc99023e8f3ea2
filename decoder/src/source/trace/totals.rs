//! Reading a run's totals, from its ring file or from the samples in its archive.

use super::Trace;
use crate::source::{FilePlace, Run, run::Sample};
use ringtape_format::totals::Totals;
use std::sync::PoisonError;

impl Trace {
    /// A run's latest totals: from its ring file as they are now, or else its last sample.
    pub fn totals(&self, run: &Run) -> Totals {
        latest_sample(run).map(|it| self.totals_at(run, &it)).unwrap_or_default()
    }

    /// As [`Self::totals`], in parts, each with whole lanes. What all threads share is in the first.
    /// `visit` must not read the trace.
    pub(crate) fn totals_in_parts(&self, run: &Run, visit: impl FnMut(Totals)) {
        if let Some(sample) = latest_sample(run) {
            self.read_totals(run, &sample, visit);
        }
    }

    /// The totals from the start of a run up to one of its samples.
    pub fn totals_at(&self, run: &Run, sample: &Sample) -> Totals {
        let mut all = Totals::default();
        self.read_totals(run, sample, |part| all.extend(part));
        all
    }

    fn read_totals(&self, run: &Run, sample: &Sample, mut visit: impl FnMut(Totals)) {
        let source = self.sources[sample.place.file].read().unwrap_or_else(PoisonError::into_inner);
        let cancelled = self
            .omits_cancelled
            .then(|| crate::source::cancelled::CancelledHistograms::of(&run.catalog));
        let problem = source.totals(sample.place.within, &mut |mut part| {
            if let Some(cancelled) = &cancelled {
                cancelled.leave_out(&mut part);
            }
            visit(part);
        });
        if let Some(problem) = problem {
            self.notes.damage(self.path(sample.place), format_args!("in the totals, {problem}"));
        }
    }
}

/// Where a run's latest totals are: in its ring file, or else in its last sample.
fn latest_sample(run: &Run) -> Option<Sample> {
    let ring = run.ring.map(|file| Sample { mono: 0, place: FilePlace { file, within: 0 } });
    ring.or(run.samples.last().copied())
}
