//! What a user's words name in a trace, and what they may have meant.

use super::{Key, labels::SpanLabels};
use crate::{
    ErrorKind, ReadError, Record, Result,
    amount::{counted, duration, listed},
    source::Trace,
    stream::is_span,
};
use ringtape_format::{catalog::MetricKind, order::OrderBy, text, trigger::is_named, typed};
use std::collections::{BTreeMap, BTreeSet};

/// How many names a message lists.
pub(super) const LISTED: usize = 8;

/// The error for a name that is not among the `known` ones. It lists the nearest.
pub fn unknown_name(
    noun: &str,
    typed: &str,
    known: impl IntoIterator<Item: AsRef<str>>,
) -> ReadError {
    let known: BTreeSet<String> = known.into_iter().map(|it| it.as_ref().to_owned()).collect();
    let wanted = typed.to_lowercase();
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        let last = name.rsplit("::").next().unwrap_or_default();
        let alike = |name| strsim::normalized_damerau_levenshtein(name, &wanted);
        alike(&name).max(alike(last)).max(if name.contains(&wanted) { 0.6 } else { 0.0 })
    };
    let mut ranked = Vec::from_iter(known.iter().map(|name| (likeness(name), name)));
    ranked.order_by(|a, b| b.0.total_cmp(&a.0));
    let near = ranked.iter().take_while(|it| it.0 >= 0.5).count();
    let list =
        |count: usize| listed(ranked[..count].iter().map(|it| format!("`{}`", it.1)), LISTED);
    let hint = match (near, ranked.len()) {
        (_, 0) => "the trace has none".to_owned(),
        (0, all) => format!("there are: {}", list(all)),
        _ => format!("did you mean {}?", list(near)),
    };
    ReadError::of(ErrorKind::UnknownName, format!("there is no {noun} `{typed}`; {hint}"))
}

/// The error for a name that no histogram or span has.
pub fn unknown_histogram(trace: &Trace, noun: &str, typed: &str) -> ReadError {
    let metrics = || trace.runs.iter().flat_map(|run| run.catalog.metrics.values());
    if metrics().any(|it| {
        it.name == typed
            && matches!(it.kind, MetricKind::Counter | MetricKind::Gauge | MetricKind::DebugCounter)
    }) {
        let advice = "`ringtape stats` shows it";
        return ReadError::of(
            ErrorKind::UnknownName,
            format!("`{typed}` is a counter or a gauge, not a {noun}; {advice}"),
        );
    }
    let keys = histogram_keys(trace);
    unknown_name(noun, typed, keys.iter().flat_map(|key| [key.name.clone(), key.to_string()]))
}

/// The keys of all histograms, and of spans even if their totals are missing.
fn histogram_keys(trace: &Trace) -> BTreeSet<Key> {
    let mut keys = BTreeSet::new();
    for run in &trace.runs {
        let metrics = run.catalog.metrics.values().filter(|it| it.kind == MetricKind::Histogram);
        keys.extend(metrics.map(Key::of));
        keys.extend(SpanLabels::new(run).plain_keys(run));
    }
    keys
}

impl Key {
    /// Whether `typed` is the key's name, with any of its labels: `fill` or `fill{venue=XNYS}`.
    fn is_called(&self, typed: &str) -> bool {
        let Some(rest) = typed.strip_prefix(&self.name).map(str::trim) else { return false };
        let has = |label: &str| {
            let (key, value) = label.split_once('=').unwrap_or((label, ""));
            let label = (key.trim(), value.trim().trim_matches('"'));
            self.labels.iter().any(|(key, value)| (&**key, &**value) == label)
        };
        let labels = rest.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
        rest.is_empty()
            || typed == self.to_string()
            || labels.is_some_and(|it| typed::items(it).all(has))
    }

    /// Those of `keys` that `typed` names. Failing that, it may be the end of one function's path.
    pub(crate) fn find<'k>(
        keys: impl Iterator<Item = &'k Key> + Clone,
        typed: &str,
    ) -> Result<Vec<Key>> {
        for typed in [typed, typed.trim()] {
            let exact = Vec::from_iter(keys.clone().filter(|key| key.is_called(typed)).cloned());
            if !exact.is_empty() {
                return Ok(exact);
            }
        }
        let found = Vec::from_iter(keys.filter(|key| is_named(&key.name, typed.trim())).cloned());
        match Vec::from_iter(BTreeSet::from_iter(found.iter().map(|key| &*key.name))) {
            names if names.len() > 1 => Err(ReadError::of(
                ErrorKind::AmbiguousName,
                format!("`{typed}` may be any of {}", names.join(", ")),
            )),
            _ => Ok(found),
        }
    }
}

/// The histograms that `typed` names, if any. They have one name and one unit.
pub fn histograms_named(trace: &Trace, typed: &str) -> Result<Vec<Key>> {
    let found = Key::find(histogram_keys(trace).iter(), typed)?;
    if found.iter().any(|key| key.unit != found[0].unit) {
        let advice = "choose with labels, as in `name{label=value}`, or read one program";
        return Err(ReadError::of(
            ErrorKind::AmbiguousName,
            format!("`{typed}` has values in different units; {advice}"),
        ));
    }
    Ok(found)
}

/// The full name of the span or timer that `typed` names.
pub fn span_name(trace: &Trace, typed: &str) -> Result<String> {
    let found = Key::find(histogram_keys(trace).iter(), typed)?;
    let name = found.into_iter().next().map(|key| key.name);
    name.ok_or_else(|| unknown_histogram(trace, "span", typed))
}

/// For each name that spans in several functions of one run have, a sentence that says so. A
/// bridged span does not know its function, so there each place counts. Not escaped.
pub(crate) fn shared_names(trace: &Trace) -> BTreeMap<&str, String> {
    let mut shared = BTreeMap::new();
    for run in &trace.runs {
        let mut names = BTreeMap::<&str, BTreeSet<String>>::new();
        for site in run.catalog.sites().filter(|site| is_span(site)) {
            names.entry(&site.name).or_default().insert(match &*site.function {
                "" => format!("{} at {}:{}", site.target, site.file, site.line),
                function => function.to_owned(),
            });
        }
        for (name, places) in names.into_iter().filter(|(_, places)| places.len() > 1) {
            let (count, places) = (places.len(), listed(places.into_iter(), LISTED));
            shared.insert(name, format!("`{name}` adds up spans from {count} places: {places}"));
        }
    }
    shared
}

/// How many bytes of an open span's title fit the line of a remark. `info` has all of it.
const MAX_TITLE: usize = 44;

/// Remarks on whether several functions have spans of this name, and on which spans are open, as open
/// spans are in no histogram.
pub fn remark_on_spans(trace: &Trace, name: &str) {
    shared_names(trace).remove(name).into_iter().for_each(|it| trace.notes.remark(it));
    for run in trace.runs.iter().filter(|run| run.catalog.sites().any(|site| site.name == name)) {
        let open = trace.tails(run).flat_map(|tail| tail.open).chain(run.open_async());
        let open = open
            .filter(|it| it.entry.is_span() && it.entry.site.is_some_and(|site| site.name == name));
        let open = Vec::from_iter(open);
        let Some(oldest) = open.iter().min_by_key(|it| it.entry.began()) else { continue };
        let age = duration(trace.end_of(run).saturating_sub(oldest.entry.began()));
        let (count, title) = (counted(open.len() as u64, "span"), oldest.record().title());
        let is_overdue = |it: &&Record<'_>| {
            let age = trace.end_of(run).saturating_sub(it.entry.began());
            it.entry.deadline().is_some_and(|deadline| age > deadline)
        };
        let overdue = match open.iter().filter(is_overdue).count() {
            0 => String::new(),
            overdue => format!(", {overdue} past the deadline"),
        };
        let words = format!("{count} without an end, open for up to {age}{overdue}");
        let start = text::prefix(&title, MAX_TITLE);
        let cut = if start.len() < title.len() { "…" } else { "" };
        trace.notes.remark(format!("not counted: {words}: {start}{cut}"));
    }
}
