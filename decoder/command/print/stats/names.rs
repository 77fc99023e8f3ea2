//! Long names, shortened to forms that `hist` and `slowest` take as they are.

use ringtape_decoder::{source::Trace, stats::Key, stream::is_span};
use ringtape_format::{catalog::MetricKind, trigger::is_named};
use std::collections::{BTreeSet, HashMap};
use unicode_width::UnicodeWidthStr;

/// How many columns a name may take.
pub const WIDTH: usize = 30;

/// The names of a trace's histograms and spans, by their last segments.
pub struct ShortNames<'t>(HashMap<String, BTreeSet<&'t str>>);

impl<'t> ShortNames<'t> {
    pub fn new(trace: &'t Trace) -> Self {
        let mut all = HashMap::<_, BTreeSet<_>>::new();
        for catalog in trace.runs.iter().map(|run| &run.catalog) {
            let histograms = catalog.metrics.values().filter(|it| it.kind == MetricKind::Histogram);
            let spans = catalog.sites().filter(|site| is_span(site)).map(|site| &*site.name);
            for name in histograms.map(|it| &*it.name).chain(spans) {
                all.entry(segments(name).pop().unwrap_or_default()).or_default().insert(name);
            }
        }
        Self(all)
    }

    /// As much of the end of a long path as fits, without generics, if that names nothing else.
    pub fn of(&self, name: &str) -> String {
        let segments = segments(name);
        let alike = segments.last().and_then(|last| self.0.get(last));
        let is_unique = |end: &String| {
            alike.is_some_and(|all| all.iter().all(|&it| is_named(it, end) == (it == name)))
        };
        let mut ends = (0..segments.len()).map(|first| segments[first..].join("::"));
        let end = ends.find(|end| end.width() <= WIDTH && !end.starts_with(':'));
        end.filter(|end| name.width() > WIDTH && is_unique(end)).unwrap_or_else(|| name.to_owned())
    }

    /// A key's name, shortened unless it has labels: `hist` takes a shortened name only without labels.
    pub fn of_key(&self, key: &Key) -> String {
        if key.labels.is_empty() { self.of(&key.name) } else { key.to_string() }
    }
}

/// `app`, `Map` and `get`, for `app::Map<K, V>::get`.
fn segments(path: &str) -> Vec<String> {
    let (mut depth, mut plain) = (0, String::new());
    for (at, c) in path.char_indices() {
        match c {
            '<' => depth += 1,
            '>' if !path[..at].ends_with('-') => depth -= 1,
            _ if depth == 0 => plain.push(c),
            _ => {}
        }
    }
    plain.split("::").map(String::from).collect()
}
