//! The moments at which a run's totals are known, and the totals then.

use crate::{
    source::{Run, Trace},
    stats::{Coverage, coverage::end_of},
};
use ringtape_format::totals::Totals;

/// A run's totals from its start up to a time.
#[derive(Clone)]
pub(crate) struct Reading {
    pub time: u64,
    pub totals: Totals,
    /// Whether the reading's histograms lack the cancelled spans.
    pub omits_cancelled: bool,
    /// Whether that time is the run's start or its end.
    is_at_edge: bool,
}

impl Reading {
    /// What the difference between this reading and a `later` one covers.
    pub(super) fn coverage_until(&self, later: &Self) -> Coverage {
        let is_whole_run = self.is_at_edge && later.is_at_edge;
        Coverage::default().found_between((self.time, later.time)).partial_if(!is_whole_run)
    }
}

/// The moments at which a run's totals are known: its start, each sample, and its end.
pub(crate) struct SampleTimes<'t> {
    trace: &'t Trace,
    pub run: &'t Run,
    pub times: Vec<u64>,
}

impl<'t> SampleTimes<'t> {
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
        let (totals, is_at_edge) = match index {
            0 => (Totals::default(), true),
            _ if index == self.times.len() - 1 => (self.trace.totals(self.run), true),
            _ => (self.trace.totals_at(self.run, &self.run.samples[index - 1]), false),
        };
        Reading {
            time: self.times[index],
            totals,
            omits_cancelled: self.trace.omits_cancelled,
            is_at_edge,
        }
    }

    pub fn read_last(&self) -> Reading {
        self.read(self.times.len() - 1)
    }

    /// The first reading, and the last without its totals.
    pub(super) fn empty_edges(&self) -> [Reading; 2] {
        [self.read(0), Reading { time: self.edges().1, ..self.read(0) }]
    }

    /// The index of the last moment that is not after `time`.
    pub fn index_at(&self, time: u64) -> usize {
        self.times.partition_point(|&moment| moment <= time).saturating_sub(1)
    }

    /// The last reading up to `time`. If the next reading is no different, it holds for `time` itself.
    fn read_at(&self, time: u64) -> Reading {
        let index = self.index_at(time);
        let reading = self.read(index);
        let is_between = time > reading.time && index + 1 < self.times.len();
        if is_between && self.read(index + 1).totals == reading.totals {
            return Reading { time, is_at_edge: false, ..reading };
        }
        reading
    }

    /// The readings for two times, if they are not the same reading.
    pub fn ends(&self, since: u64, until: u64) -> Option<[Reading; 2]> {
        Some([since, until].map(|time| self.read_at(time))).filter(|[a, b]| a.time < b.time)
    }

    /// When the run began, and when its latest totals are from.
    pub fn edges(&self) -> (u64, u64) {
        (self.times[0], self.times[self.times.len() - 1])
    }

    pub fn is_sampled(&self) -> bool {
        self.run.samples.len() > 1
    }

    pub fn overlaps(&self, since: u64, until: u64) -> bool {
        since <= self.edges().1 && until >= self.edges().0
    }

    /// Notes that no sample answers a question about a stretch of time, and what follows from that.
    pub fn remark(&self, consequence: &str) {
        let (program, pid) = (self.run.program(), self.run.info.pid);
        let cause = match self.is_sampled() {
            true => "has no sample of its totals in that time",
            false => "has no totals over time, which archives keep",
        };
        self.trace.notes.remark(format!("{program} (pid {pid}) {cause}: {consequence}"));
    }
}
