//! The call sites that fill the rings most.

use super::Metrics;
use crate::{
    source::{Run, ThreadLog, Trace},
    spans::Timeline,
    stats::{Coverage, Key, place_of, severe::bridged_message},
    stream::{Filter, Merge, RawKind, RecordRef},
};
use ringtape_format::{
    catalog::{SKIPPED, SKIPPED_AT, SKIPPED_MESSAGE, Site, Unit},
    order::OrderBy,
    record::{End, HEAD, MAX_FIELDS},
    value::Value,
};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// Each site's first events are searched for text, as many as this, and then one in so many.
const SAMPLED: u64 = 64;

/// One place in the source, over all runs and all the types that it was used with.
#[derive(Serialize)]
pub struct BusySite<'t> {
    /// The site's name and its format string. Not escaped.
    pub name: String,
    /// One of its messages, if another logging crate has formatted those. Not escaped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub example: Option<String>,
    /// The time in which the site's events were counted.
    #[serde(flatten)]
    pub coverage: Coverage,
    /// One of the sites at that place.
    #[serde(skip)]
    pub site: &'t Site,
    /// The site's module, unless it names another target.
    pub target: &'t str,
    /// The site's source file.
    pub file: &'t str,
    /// The site's line in that file, or zero.
    pub line: u32,
    /// How many events the site has recorded. A span counts once.
    pub events: u64,
    /// The bytes of those events in the ring, with the ends of spans.
    pub bytes: u64,
    /// The site's part of the bytes of all sites, from 0 to 1.
    pub share: f64,
    /// For each value that is formatted at the call: its name, or else its source, or else its
    /// placeholder. Not escaped.
    pub formatted_at_call: Vec<String>,
    /// How many calls the site has skipped, if it has `first:` or `every:`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipped: Option<u64>,
}

/// The names of the values of a site that have a bit in `formatted`.
fn names_of(site: &Site, formatted: u128) -> Vec<String> {
    let fields = site.fields.iter().enumerate().take(MAX_FIELDS);
    let mut names = Vec::new();
    for (index, field) in fields.filter(|(index, _)| formatted >> index & 1 != 0) {
        let name = [&field.name, &field.source].into_iter().find(|it| !it.is_empty());
        let name = name.cloned().unwrap_or_else(|| format!("{{{index}}}"));
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

/// How many calls some limited sites have skipped, by their counters.
pub(crate) fn skipped_calls<'t>(sites: impl Iterator<Item = &'t Site>, metrics: &Metrics) -> u64 {
    let counter = |site: &Site| {
        let labels = [(SKIPPED_MESSAGE, site.format.clone()), (SKIPPED_AT, place_of(site))];
        let labels = labels.map(|(key, value)| (key.to_owned(), value));
        let key = |labels: &[_]| Key { labels: labels.to_vec(), ..Key::new(SKIPPED, Unit::Plain) };
        // A trace of version 1 has only the place.
        [key(&labels), key(&labels[1..])].into_iter().find(|it| metrics.counters.contains_key(it))
    };
    // The sites of generic code, and of several runs, share a counter.
    let counters = BTreeSet::from_iter(sites.filter_map(counter));
    let totals = counters.iter().filter_map(|key| metrics.counters[key].total.as_integer());
    totals.fold(0, |sum: u64, total| sum.saturating_add(total as u64))
}

/// A bit for each value of an event that was formatted at the call, wholly or in part.
fn formatted_values(site: &Site, payload: &[u8]) -> u128 {
    let values = site.values(payload).unwrap_or_default();
    let texts = values.iter().enumerate().take(MAX_FIELDS).filter(|(_, value)| has_text(value));
    texts.map(|(index, _)| 1 << index).sum()
}

fn has_text(value: &Value<'_>) -> bool {
    match value {
        // The text of a `PhantomData` is a constant, which is only copied.
        Value::Text(text) => !text.part.starts_with("PhantomData<"),
        Value::Sequence(parts) => parts.part.iter().any(has_text),
        Value::Tuple(parts) | Value::Struct(_, parts) | Value::Enum(_, parts) => {
            parts.iter().any(has_text)
        }
        _ => false,
    }
}

/// Every site that has selected records, the one with the most bytes first.
pub(super) fn busiest_sites<'t>(
    trace: &'t Trace,
    filter: &Filter,
    metrics: &Metrics,
) -> Vec<BusySite<'t>> {
    let empty = |run: &Run| {
        vec![(0, 0, 0); run.catalog.sites().map(|site| usize::from(site.id) + 1).max().unwrap_or(0)]
    };
    let mut counts: Vec<Vec<(u64, u64, u128)>> = trace.runs.iter().map(empty).collect();
    let end_of_excerpts = |thread: &ThreadLog| {
        thread.batches.iter().filter(|it| it.is_excerpt).map(|it| it.numbers.end).max().unwrap_or(0)
    };
    let excerpts_end = Vec::from_iter(
        trace.runs.iter().map(|run| Vec::from_iter(run.threads.iter().map(end_of_excerpts))),
    );
    let mut examples = BTreeMap::new();
    let mut add = |record: RecordRef<'_, '_>| {
        // The records that were kept of the worst spans are not what fills a ring.
        let is_ordinary = |_: &&Site| {
            record.number
                >= excerpts_end[record.run.index].get(record.thread.index).copied().unwrap_or(0)
                || !record.thread.is_in_excerpt(record.number)
        };
        let Some(site) = record.site.filter(is_ordinary) else { return };
        let (events, len) = match record.kind {
            RawKind::Begin { duration: Some(_) } => {
                (1, record.payload.len() + HEAD + size_of::<End>())
            }
            RawKind::Event | RawKind::Begin { .. } => (1, record.payload.len()),
            RawKind::End { .. } => (0, size_of::<End>()),
            _ => return,
        };
        let count = &mut counts[record.run.index][usize::from(site.id)];
        if events > 0 && (count.0 < SAMPLED || count.0.is_multiple_of(SAMPLED)) {
            count.2 |= formatted_values(site, record.payload);
        }
        if count.0 == 0 {
            let example = bridged_message(site, record.payload);
            examples.extend(
                example.map(|it| ((site.file.clone(), site.line, site.format.clone()), it)),
            );
        }
        (count.0, count.1) = (count.0 + events, count.1 + (HEAD + len) as u64);
    };
    if filter.tests_values() {
        Timeline::new(trace, filter).for_each(|parcel| parcel.iter().for_each(&mut add));
    } else {
        let mut merge = Merge::unordered(trace, filter);
        while let Some(record) = merge.next() {
            add(record);
        }
    }
    let mut places = BTreeMap::new();
    for (run, counts) in trace.runs.iter().zip(counts) {
        for site in run.catalog.sites() {
            let (events, bytes, formatted) = counts[usize::from(site.id)];
            let place = (&site.file, site.line, &site.name, &site.format);
            let sum = places.entry(place).or_insert((&**site, 0, 0, 0));
            // Of the sites that generic code has, only those with text say how their values are written.
            let site = if sum.3 == 0 && formatted != 0 { site } else { sum.0 };
            *sum = (site, sum.1 + events, sum.2 + bytes, sum.3 | formatted);
        }
    }
    let coverage = Coverage::of_records(trace, filter);
    let all_bytes: u64 = places.values().map(|it| it.2).sum();
    let busy = |(site, events, bytes, formatted): (&'t Site, u64, u64, u128)| BusySite {
        name: Vec::from_iter([&*site.name, &site.format].into_iter().filter(|it| !it.is_empty()))
            .join(": "),
        example: examples.get(&(site.file.clone(), site.line, site.format.clone())).cloned(),
        coverage: coverage.clone(),
        site,
        target: &site.target,
        file: &site.file,
        line: site.line,
        events,
        bytes,
        share: bytes as f64 / all_bytes as f64,
        formatted_at_call: names_of(site, formatted),
        skipped: site.is_limited().then(|| skipped_calls([site].into_iter(), metrics)),
    };
    let mut sites = Vec::from_iter(places.into_values().filter(|it| it.2 > 0).map(busy));
    sites.order_by_key(|it| std::cmp::Reverse(it.bytes));
    sites
}
