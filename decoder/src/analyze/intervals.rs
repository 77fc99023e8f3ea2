//! Totals over time, from the samples in archives.

use super::{
    Covers, Metrics,
    metrics::{Reading, end_of},
};
use crate::read::{Run, Trace};

/// What the totals gained in a stretch of time.
pub struct Interval {
    pub since: u64,
    pub until: u64,
    pub metrics: Metrics,
}

/// The moments at which a run's totals are known: its start, each sample, and its end.
pub(super) struct Moments<'t> {
    trace: &'t Trace,
    run: &'t Run,
    pub times: Vec<u64>,
}

impl<'t> Moments<'t> {
    pub fn new(trace: &'t Trace, run: &'t Run) -> Self {
        let mut times = vec![run.start()];
        times.extend(run.samples.iter().map(|sample| run.time(sample.mono).max(run.start())));
        let end = end_of(trace, run);
        if times.len() == 1 || end > times[times.len() - 1] {
            times.push(end);
        }
        Self { trace, run, times }
    }

    pub fn read(&self, index: usize) -> Reading {
        let totals = match index {
            0 => return Reading::at_start(self.run),
            _ if index == self.times.len() - 1 => self.trace.totals(self.run),
            _ => self.trace.totals_at(&self.run.samples[index - 1]),
        };
        Reading { time: self.times[index], totals }
    }
}

/// A run from each sample to the next, oldest first. One without samples has one interval.
pub fn intervals<'t>(trace: &'t Trace, run: &'t Run) -> impl Iterator<Item = Interval> + 't {
    let moments = Moments::new(trace, run);
    let covers = if moments.times.len() == 2 { Covers::Run } else { Covers::Window };
    let mut before = moments.read(0);
    (1..moments.times.len()).map(move |index| {
        let (now, mut metrics) = (moments.read(index), Metrics::default());
        metrics.add(run, &before, &now, covers);
        let since = std::mem::replace(&mut before, now).time;
        Interval { since, until: before.time, metrics }
    })
}
