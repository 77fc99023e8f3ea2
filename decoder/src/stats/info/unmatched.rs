//! The names in a run's settings that matched nothing that the program reached.

use crate::{
    source::{Run, Trace},
    stats::unknown_name,
    stream::is_span,
};
use ringtape_format::{
    filter,
    run::fact,
    trigger::{Triggers, is_named},
};
use serde::Serialize;
use std::collections::BTreeSet;

/// A name in a setting that matched nothing. It serialises as the name.
#[derive(Serialize)]
#[serde(transparent)]
pub struct Unmatched {
    /// The name as it was typed.
    pub name: String,
    /// A sentence with the nearest names that there are. Not escaped.
    #[serde(skip)]
    pub hint: String,
}

/// The targets in the filter `text` that the run never reached. There are none if the trace does not list the run's targets.
pub fn unmatched_targets(run: &Run, text: &str) -> Vec<Unmatched> {
    if run.catalog.targets.is_empty() {
        return Vec::new();
    }
    let known = run.catalog.targets.iter().chain(run.catalog.sites().map(|site| &site.target));
    let known = known.map(String::as_str).collect();
    unmatched(filter::targets(text), "target", &known, filter::is_within)
}

/// The names in a run's triggers that none of its spans or timers has.
pub(super) fn unmatched_triggers(trace: &Trace, run: &Run) -> Vec<Unmatched> {
    let triggers = Triggers::parse(&run.info.fact(fact::TRIGGER)).unwrap_or_default();
    if triggers.names().next().is_none() {
        return Vec::new();
    }
    // A timer has no site in the catalog. Its worst spans tell it from a plain histogram.
    let totals = trace.totals(run);
    let histograms = totals.lanes.values().flat_map(|lane| &lane.histograms);
    let timed = histograms.filter(|(_, it)| !it.worst.is_empty());
    let timed = timed.filter_map(|(id, _)| Some(&*run.catalog.metrics.get(id)?.name));
    let spans = run.catalog.sites().filter(|site| is_span(site)).map(|site| &*site.name);
    unmatched(triggers.names(), "span or timer", &timed.chain(spans).collect(), is_named)
}

fn unmatched<'a>(
    typed: impl Iterator<Item = &'a str>,
    noun: &str,
    known: &BTreeSet<&str>,
    matches: fn(&str, &str) -> bool,
) -> Vec<Unmatched> {
    let missing = typed.filter(|name| !known.iter().any(|it| matches(it, name)));
    let describe = |name: &str| Unmatched {
        name: name.to_owned(),
        hint: unknown_name(noun, name, known).to_string(),
    };
    missing.map(describe).collect()
}
