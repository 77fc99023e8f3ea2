//! The one pass over all records, which keeps a bounded summary of them.

use super::{
    alarms::Alarms,
    listing::{Latest, identity},
    series::Series,
    strips::Strips,
};
use ringtape_decoder::{
    source::{Run, Trace},
    spans::Timeline,
    stats::{Info, Key, Sites, SpanLabels, intervals},
    stream::{Filter, Matcher, RawKind, is_span},
};
use ringtape_format::catalog::Unit;
use std::collections::{BTreeMap, HashSet};

/// Fewer samples of the totals show no change over time.
const MIN_SAMPLES: usize = 3;

pub struct Survey<'t> {
    /// Each run's description, by its index. The strips are in the same order.
    pub runs: Vec<Info<'t>>,
    pub strips: Vec<Strips>,
    pub alarms: Alarms<'t>,
    /// The durations of the spans that are in the files, by name.
    pub spans: BTreeMap<&'t str, Series>,
    /// The durations of those spans for each set of labels.
    labelled: BTreeMap<&'t Key, Series>,
    /// The histograms from each sample of the totals to the next.
    samples: BTreeMap<&'t Key, Series>,
}

impl<'t> Survey<'t> {
    /// Reads the trace. It keeps the alarms that are `chosen`, and not among the `latest` events anyway.
    pub fn take(
        trace: &'t Trace,
        timings: &[&'t Key],
        chosen: &Filter,
        latest: &[Latest<'_>],
    ) -> Self {
        let mut strips = Vec::from_iter(trace.runs.iter().map(|run| Strips::new(trace, run)));
        let (mut alarms, matcher) = (Alarms::default(), Matcher::new(trace, chosen));
        let listed: HashSet<_> =
            latest.iter().flat_map(|it| &it.records).map(|it| identity(&it.entry)).collect();
        let names = timings.iter().filter(|key| may_be_span(key));
        let mut spans =
            BTreeMap::from_iter(names.map(|key| (&*key.name, Series::of_spans(trace, &key.name))));
        let runs = trace.info_with(|record| {
            strips[record.run.index].add(record);
            alarms.see(record, || !listed.contains(&identity(record)) && matcher.matches(record));
            if let (RawKind::End { .. }, Some(site)) = (record.kind, record.site)
                && let Some(series) = spans.get_mut(&*site.name).filter(|_| is_span(site))
            {
                series.add_span(record);
            }
        });
        alarms.finish();
        let (labelled, samples) = (read_labelled(trace, timings), read_samples(trace, timings));
        Self { runs, strips, alarms, spans, labelled, samples }
    }

    /// The fuller of what the records and the samples tell about a timing.
    pub fn series(&self, key: &Key) -> Option<&Series> {
        let spans = match key.labels.is_empty() {
            true => self.spans.get(&*key.name).filter(|_| may_be_span(key)),
            false => self.labelled.get(key),
        };
        let both = self.samples.get(key).into_iter().chain(spans);
        both.filter(|it| it.count > 0).max_by_key(|it| it.count)
    }
}

/// Whether a histogram is of the kind that spans feed.
pub fn may_be_span(key: &Key) -> bool {
    key.unit == Unit::Nanoseconds
}

/// A span's labels are at its start and its duration at its end, so series by label take a pass of
/// their own.
fn read_labelled<'t>(trace: &'t Trace, timings: &[&'t Key]) -> BTreeMap<&'t Key, Series> {
    let keys = timings.iter().filter(|key| may_be_span(key) && !key.labels.is_empty());
    let mut all = Vec::from_iter(keys.map(|&key| (key, Series::of_spans(trace, &key.name))));
    let names = Vec::from_iter(all.iter().map(|(key, _)| key.name.clone()));
    let sites = Sites::that(trace, |site| is_span(site) && names.contains(&site.name));
    if let Some(sites) = sites.some() {
        let readers = Vec::from_iter(trace.runs.iter().map(SpanLabels::new));
        for parcel in Timeline::new(trace, &sites.select(&Filter::all())) {
            for record in parcel.iter() {
                let Some(site) = record.site else { continue };
                let labels = readers[record.run.index].of(site, record.payload);
                let own =
                    all.iter_mut().find(|(it, _)| it.name == site.name && it.labels == labels);
                if let Some((_, series)) = own {
                    series.add_span(&record);
                }
            }
        }
    }
    all.into_iter().collect()
}

fn read_samples<'t>(trace: &Trace, timings: &[&'t Key]) -> BTreeMap<&'t Key, Series> {
    let mut all = BTreeMap::from_iter(timings.iter().map(|&key| (key, Series::default())));
    let sampled = |run: &&Run| run.samples.len() >= MIN_SAMPLES && !timings.is_empty();
    for interval in trace.runs.iter().filter(sampled).flat_map(|run| intervals(trace, run)) {
        for (key, series) in &mut all {
            let Some(gained) = interval.histograms.get(key) else { continue };
            for &(value, count) in &gained.all.values {
                series.add(interval.coverage.times().1, value.as_f64(), count);
            }
        }
    }
    all
}
