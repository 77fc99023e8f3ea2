//! The labels of spans, which their totals have as text, and their records as fields.

use super::{Key, owner::TID};
use crate::{
    source::{Run, Trace},
    stream::{Condition, FieldReader, Filter, OWN_NAMES, is_span, text_of},
};
use ringtape_format::{
    catalog::{Metric, MetricKind, OVERFLOW, Site, Unit},
    value::{MaybeCut, Value},
};
use std::collections::{BTreeSet, HashMap, HashSet};

pub type Labels = Vec<(String, String)>;

/// The label that a key names, unless the key is one of ringtape's own. As in JSON, `labels.` or
/// `fields.` may come first.
pub(super) fn label_name(key: &str) -> Option<&str> {
    let bare = (!OWN_NAMES.contains(&key) && key != TID).then_some(key);
    key.strip_prefix("labels.").or(key.strip_prefix("fields.")).or(bare)
}

/// Whether any total of a trace has the label that a condition names.
pub fn is_about_label(trace: &Trace, condition: &Condition) -> bool {
    let mut all = trace.runs.iter().flat_map(|run| run.catalog.metrics.values());
    all.any(|metric| decide(&metric.labels, condition).is_some())
}

/// Whether a condition holds for the label that it names. `None` if there is no such label.
pub(super) fn decide(labels: &[(String, String)], condition: &Condition) -> Option<bool> {
    let (_, part) = labels.iter().find(|label| Some(&*label.0) == label_name(condition.field()))?;
    Some(condition.holds_for(&Value::Text(MaybeCut::whole(part))) == Some(true))
}

/// Narrows a filter to the labels in a name that was typed as `match{venue=XNYS}`.
pub(crate) fn with_typed_labels(filter: &Filter, name: &str, typed: &str) -> Filter {
    let rest = typed.trim().strip_prefix(name).unwrap_or_default().trim_start();
    let labels = rest.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or_default();
    let conditions =
        ringtape_format::typed::items(labels).filter_map(|it| format!("labels.{it}").parse().ok());
    conditions.fold(filter.clone(), Filter::with_condition)
}

fn is_overflow(labels: &[(String, String)]) -> bool {
    matches!(labels, [(key, value)] if (&**key, &**value) == OVERFLOW)
}

/// The sorted keys of a span's labels. `metrics` are the histograms of its name.
fn label_keys<'t>(site: &'t Site, metrics: &[&'t Metric]) -> Vec<&'t str> {
    let fields = || site.own_fields().map(|(_, field)| field);
    if fields().all(|field| field.is_label.is_some()) {
        let marked = fields().filter(|it| it.is_label == Some(true)).map(|it| &*it.name);
        return Vec::from_iter(BTreeSet::from_iter(marked));
    }
    // Format version 1 does not mark labels, and has them as a site's last values.
    let keys = |it: &&'t Metric| Vec::from_iter(it.labels.iter().map(|label| &*label.0));
    let are_last = |keys: &Vec<&str>| {
        BTreeSet::from_iter(fields().rev().take(keys.len()).map(|it| &*it.name)).iter().eq(keys)
    };
    metrics.iter().map(keys).filter(are_last).max_by_key(Vec::len).unwrap_or_default()
}

/// Tells which totals each recorded span of a run went to.
pub struct SpanLabels<'t> {
    /// By the id of each site that has labels: their keys, sorted, and how to read them.
    readers: HashMap<u16, Vec<(&'t str, FieldReader<'t>)>>,
    series: HashSet<(&'t str, &'t Labels)>,
    /// The histograms whose spans went into the ring.
    pub(crate) recorded: HashSet<u16>,
}

impl<'t> SpanLabels<'t> {
    /// Finds the labels of all spans of a run.
    pub fn new(run: &'t Run) -> Self {
        let mut by_name = HashMap::<&str, Vec<&Metric>>::new();
        for metric in run.catalog.metrics.values().filter(|it| it.kind == MetricKind::Histogram) {
            by_name.entry(&metric.name).or_default().push(metric);
        }
        let (readers, series, recorded) = Default::default();
        let mut all = Self { readers, series, recorded };
        for site in run.catalog.sites().filter(|site| is_span(site)) {
            all.add(site, by_name.get(&*site.name).map_or(&[], Vec::as_slice));
        }
        all
    }

    fn add(&mut self, site: &'t Site, metrics: &[&'t Metric]) {
        let own = label_keys(site, metrics);
        let is_fed = |it: &&&Metric| {
            it.labels.iter().map(|label| &label.0).eq(&own)
                || !own.is_empty() && is_overflow(&it.labels)
        };
        self.recorded.extend(metrics.iter().filter(is_fed).map(|metric| metric.id));
        if !own.is_empty() {
            let reader = |&key| {
                let last = site.own_fields().rfind(|(_, field)| field.name == key)?.0;
                Some((key, FieldReader::new(site, &last.to_string())?))
            };
            self.readers.insert(site.id, own.iter().filter_map(reader).collect());
            self.series.extend(metrics.iter().map(|it| (&*it.name, &it.labels)));
        }
    }

    /// Whether no span has any labels.
    pub(crate) fn is_empty(&self) -> bool {
        self.readers.is_empty()
    }

    /// Whether a site's spans have labels.
    pub(crate) fn has(&self, site: &Site) -> bool {
        self.readers.contains_key(&site.id)
    }

    /// The labels of the totals that a span with these values went to. None if its values are gone.
    pub fn of(&self, site: &Site, payload: &[u8]) -> Labels {
        let Some(readers) = self.readers.get(&site.id) else { return Vec::new() };
        let read = |(key, reader): &(&str, FieldReader<'_>)| {
            Some((key.to_string(), text_of(&reader.read(payload)?)))
        };
        match readers.iter().map(read).collect::<Option<Labels>>() {
            Some(labels) if self.series.contains(&(&*site.name, &labels)) => labels,
            Some(_) => vec![(OVERFLOW.0.to_owned(), OVERFLOW.1.to_owned())],
            None => Vec::new(),
        }
    }

    /// The keys of the spans that have no labels.
    pub(crate) fn plain_keys(&self, run: &Run) -> Vec<Key> {
        let plain = run.catalog.sites().filter(|site| is_span(site) && !self.has(site));
        plain.map(|site| Key::new(&site.name, Unit::Nanoseconds)).collect()
    }
}
