//! `stats`: counters, gauges and histograms, and the busiest call sites.

mod ends;
mod intervals;
mod kinds;
mod metrics;
mod samples;
mod sites;
mod spans;

pub use {
    ends::SpanEnds,
    intervals::intervals,
    kinds::{Cancelled, Counter, DebugCounter, Gauge, HistogramTotal, Polls, ThreadPart},
    metrics::Metrics,
    sites::BusySite,
};
pub(super) use {intervals::Steps, samples::SampleTimes, sites::skipped_calls};

use super::{SevereSite, severe_sites, shared_names, shortfalls};
use crate::{Filter, Result, Trace};
use serde::Serialize;
use std::time::Duration;

/// The answer of [`Trace::stats`].
#[derive(Serialize)]
pub struct Stats<'t> {
    /// The counters, gauges and histograms.
    #[serde(flatten)]
    pub totals: Metrics,
    /// The call sites that fill the rings most, the fullest first.
    pub sites: Vec<BusySite<'t>>,
    /// How often each site of warnings and errors was reached.
    pub severe_sites: Vec<SevereSite<'t>>,
    /// How many updates of any totals the runs dropped.
    pub dropped_updates: u64,
    /// Why totals may be short. Not escaped.
    pub warnings: Vec<String>,
}

impl Trace {
    /// The totals of a filter's window, and its busiest call sites, up to `sites` of them. A
    /// condition chooses totals by their labels, and other spans by their records. If `sites` is
    /// zero, no event is read unless the totals cannot answer.
    ///
    /// ```
    /// # let trace = ringtape_decoder::Trace::open("tests/samples/v1/archive.rtar")?;
    /// let stats = trace.stats(&ringtape_decoder::Filter::all(), 0);
    /// assert!(stats.totals.histograms.keys().any(|key| key.name == "match"));
    /// # Ok::<(), ringtape_decoder::ReadError>(())
    /// ```
    pub fn stats(&self, filter: &Filter, sites: usize) -> Stats<'_> {
        self.read_stats(filter, sites, false)
    }

    /// As [`stats`](Self::stats), with each thread's part of every histogram.
    pub fn stats_by_thread(&self, filter: &Filter, sites: usize) -> Stats<'_> {
        self.read_stats(filter, sites, true)
    }

    fn read_stats(&self, filter: &Filter, sites: usize, is_by_thread: bool) -> Stats<'_> {
        shared_names(self).into_values().for_each(|it| self.notes.remark(it));
        let is_plain =
            !(filter.tests_values() || filter.tests_threads() || filter.tests_sites_or_text());
        let read = if is_plain { Metrics::during } else { Metrics::matching };
        let mut stats = self.stats_of(read(self, filter, is_by_thread));
        if sites > 0 {
            // The counters of skipped calls pass no condition.
            let whole = (!is_plain).then(|| Metrics::of(self));
            stats.sites =
                sites::busiest_sites(self, filter, whole.as_ref().unwrap_or(&stats.totals));
            stats.sites.truncate(sites);
        }
        // A count knows nothing of the values that a condition asks about.
        if is_plain {
            stats.severe_sites = severe_sites(self, &self.runs);
        }
        stats
    }

    /// What the totals gained in each step of a window, without call sites. Steps in which no
    /// sample was taken are left out. It fails if there would be more than 100,000.
    pub fn stats_every(
        &self,
        length: Duration,
        window: &Filter,
    ) -> Result<impl Iterator<Item = Stats<'_>> + use<'_>> {
        shared_names(self).into_values().for_each(|it| self.notes.remark(it));
        Ok(Steps::new(self, window, length)?
            .totals(self, false)
            .map(|totals| self.stats_of(totals)))
    }

    fn stats_of(&self, totals: Metrics) -> Stats<'_> {
        let dropped = self.runs.iter().map(|run| run.status.dropped_updates);
        let (dropped_updates, warnings) = (dropped.fold(0, u64::saturating_add), shortfalls(self));
        Stats { totals, sites: Vec::new(), severe_sites: Vec::new(), dropped_updates, warnings }
    }
}
