//! The one pass over all records, which keeps a bounded summary of them.

use super::{series::Series, strips::Strips};
use ringtape_decoder::{
    source::{Run, Trace},
    spans::Timeline,
    stats::{Info, Key, Sites, SpanLabels, intervals},
    stream::{Filter, RawKind, Record, RecordRef, is_span},
};
use ringtape_format::{catalog::Unit, level::Level};
use std::collections::BTreeMap;

/// How many of the earliest, and of the latest, errors are kept; and as many warnings and losses.
const ALARMS_AT_EACH_END: usize = 100;
/// Fewer samples of the totals show no change over time.
const MIN_SAMPLES: usize = 3;

/// The first and the last of some records, which may come in any order.
#[derive(Default)]
pub struct Ends<'t> {
    pub kept: Vec<Record<'t>>,
    pub count: u64,
}

impl<'t> Ends<'t> {
    fn push(&mut self, record: &RecordRef<'t, '_>) {
        self.count += 1;
        self.kept.push(record.keep());
        if self.kept.len() >= 4 * ALARMS_AT_EACH_END {
            self.prune();
        }
    }

    fn prune(&mut self) {
        self.kept.sort_by_key(|it| it.entry.time);
        if self.kept.len() > 2 * ALARMS_AT_EACH_END {
            self.kept.drain(ALARMS_AT_EACH_END..self.kept.len() - ALARMS_AT_EACH_END);
        }
    }
}

pub struct Survey<'t> {
    /// By run index, as are the strips.
    pub runs: Vec<Info<'t>>,
    pub strips: Vec<Strips>,
    /// Errors, warnings, and marks of loss or change: apart, so a flood of one hides no other.
    pub alarms: [Ends<'t>; 3],
    /// The durations of the spans that are in the files, by name.
    pub spans: BTreeMap<&'t str, Series>,
    /// The same for each set of labels.
    labelled: BTreeMap<&'t Key, Series>,
    /// The histograms from each sample of the totals to the next.
    pub samples: BTreeMap<&'t Key, Series>,
}

impl<'t> Survey<'t> {
    pub fn take(trace: &'t Trace, timings: &[&'t Key]) -> Self {
        let mut strips = Vec::from_iter(trace.runs.iter().map(|run| Strips::new(trace, run)));
        let mut alarms: [Ends<'t>; 3] = Default::default();
        let names = timings.iter().filter(|key| may_be_span(key));
        let mut spans = BTreeMap::from_iter(names.map(|key| (&*key.name, Series::default())));
        let runs = trace.info_with(|record| {
            strips[record.run.index].add(record);
            match (record.kind, record.site) {
                (RawKind::Event, Some(site)) if site.level <= Level::Error => {
                    alarms[0].push(record)
                }
                (RawKind::Event, Some(site)) if site.level == Level::Warn => alarms[1].push(record),
                (RawKind::Signal, _) => alarms[0].push(record),
                (_, None) => alarms[2].push(record),
                (RawKind::End { duration, .. }, Some(site)) if record.is_span() => {
                    if let Some(series) = spans.get_mut(&*site.name) {
                        series.add(record.time, duration as f64, 1);
                    }
                }
                _ => {}
            }
        });
        alarms.iter_mut().for_each(Ends::prune);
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

/// A span's labels are at its start and its duration at its end, so these take a pass of their own.
fn read_labelled<'t>(trace: &'t Trace, timings: &[&'t Key]) -> BTreeMap<&'t Key, Series> {
    let keys = timings.iter().filter(|key| may_be_span(key) && !key.labels.is_empty());
    let mut all = Vec::from_iter(keys.map(|&key| (key, Series::default())));
    let names = Vec::from_iter(all.iter().map(|(key, _)| key.name.clone()));
    let sites = Sites::that(trace, |site| is_span(site) && names.contains(&site.name));
    if let Some(sites) = sites.some() {
        let readers = Vec::from_iter(trace.runs.iter().map(SpanLabels::new));
        for parcel in Timeline::new(trace, &sites.select(&Filter::all())) {
            for record in parcel.iter() {
                let Some((site, duration)) = record.site.zip(record.duration()) else { continue };
                let labels = readers[record.run.index].of(site, record.payload);
                let own =
                    all.iter_mut().find(|(it, _)| it.name == site.name && it.labels == labels);
                if let Some((_, series)) = own {
                    series.add(record.began().saturating_add(duration), duration as f64, 1);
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
