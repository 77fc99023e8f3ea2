//! The misses and failures of whole runs, in words, for the figures that are taken from records.

use super::{Metrics, Sites, SpanEnds};
use crate::{
    amount::{count, counted},
    source::Trace,
    stream::{Filter, is_span},
};
use std::collections::{BTreeMap, BTreeSet};

/// For each name of selected spans, how many failed or missed their deadlines. That is from the totals,
/// as the rings may have none of those spans left.
pub(super) fn misses_and_failures(trace: &Trace, filter: &Filter) -> Vec<String> {
    let spans = Sites::selected(trace, filter).filter(is_span);
    let names = BTreeSet::from_iter(spans.iter().map(|site| &*site.name));
    if names.is_empty() {
        return Vec::new();
    }
    let mut by_name = BTreeMap::<_, SpanEnds>::new();
    for (key, total) in Metrics::of(trace).histograms {
        if let Some(&name) = names.get(&*key.name) {
            by_name.entry(name).or_default().add(total.ends);
        }
    }
    let sentence = |(name, ends): (&str, SpanEnds)| {
        let parts = [(ends.failed, "failed"), (ends.missed, "missed the deadline")].into_iter();
        let parts = parts
            .filter_map(|(it, what)| Some(format!("{} {what}", count(it.filter(|&it| it > 0)?))));
        let (parts, spans) = (Vec::from_iter(parts).join(" and "), counted(ends.spans, "span"));
        (!parts.is_empty()).then(|| format!("`{name}`: of the whole run's {spans}, {parts}"))
    };
    by_name.into_iter().filter_map(sentence).collect()
}
