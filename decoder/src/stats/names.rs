//! What a user's words name in a trace, and what they may have meant.

use super::{Key, labels::SpanLabels};
use crate::{
    ErrorKind, ReadError, Result,
    amount::{counted, duration, listed},
    source::Trace,
    stream::{Entry, FieldReader, Filter, RawKind, field_names, is_span},
};
use ringtape_format::{
    catalog::{MetricKind, Site},
    template::literally,
    trigger::is_named,
    typed,
};
use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    fmt,
};

/// How many names a message lists.
const LISTED: usize = 8;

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
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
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

/// Those of all histograms, and of spans even if their totals are missing.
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
    /// Whether `typed` is its name, with any of its labels: `fill` or `fill{venue=XNYS}`.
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
    pub fn find<'k>(keys: impl Iterator<Item = &'k Key> + Clone, typed: &str) -> Result<Vec<Key>> {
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

/// Whether `typed` is a site's name or format string, or the message before the ` key={1:?}` that a
/// bridge or a macro adds for each field.
fn is_called(site: &Site, typed: &str) -> bool {
    let starts_fields = |rest: &str| {
        let mut fields = site.own_fields();
        fields.any(|(index, it)| rest.starts_with(&format!(" {}={{{index}", it.name)))
    };
    let rest = site.format.strip_prefix(&literally(typed));
    site.name == typed
        || site.format == typed
        || rest.is_some_and(|rest| rest.is_empty() || starts_fields(rest))
}

/// For each name that spans in several functions of one run have, a sentence that says so. A
/// bridged span does not know its function, so there each place counts. Not escaped.
pub fn shared_names(trace: &Trace) -> BTreeMap<&str, String> {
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

/// Remarks on whether several functions have spans of this name, and which are open, as those are in no
/// histogram.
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
        trace
            .notes
            .remark(format!("not counted: {count} without an end, open for up to {age}: {title}"));
    }
}

/// Whether a site is a span with this name.
pub(super) fn is_span_named(site: &Site, name: &str) -> bool {
    is_span(site) && site.name == name
}

/// Some call sites, each with the index of its run.
#[derive(Clone)]
pub struct Sites<'t>(Vec<(usize, &'t Site)>);

impl<'t> Sites<'t> {
    /// Those that pass a test.
    pub fn that(trace: &'t Trace, test: impl Fn(&Site) -> bool) -> Self {
        let mut all = Vec::new();
        for run in &trace.runs {
            all.extend(run.catalog.sites().filter(|it| test(it)).map(|it| (run.index, &**it)));
        }
        Self(all)
    }

    /// Those that pass a filter.
    pub(super) fn selected(trace: &'t Trace, filter: &Filter) -> Self {
        let mut all = Self::that(trace, |_| true);
        all.0.retain(|&(run, site)| filter.has_site(&trace.runs[run], site));
        all
    }

    /// Those of the spans with this full name.
    pub(crate) fn of_span(trace: &'t Trace, name: &str) -> Self {
        Self::that(trace, |site| is_span_named(site, name))
    }

    /// By a span's or table's name, by `file:line` or by a format string; else by a part of one.
    pub fn named(trace: &'t Trace, typed: &str) -> Result<Self> {
        let place =
            typed.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok()?)));
        let is_at = |site: &Site| {
            place.is_some_and(|(file, line): (&str, u32)| {
                site.line == line && std::path::Path::new(&site.file).ends_with(file)
            })
        };
        let exact = Self::that(trace, |it| is_called(it, typed) || is_at(it));
        let found =
            exact.some().or_else(|| Self::that(trace, |it| it.format.contains(typed)).some());
        found.ok_or_else(|| {
            let all = Self::that(trace, |_| true);
            unknown_name(
                "event",
                typed,
                all.iter().flat_map(|it| [&it.name, &it.format]).filter(|it| !it.is_empty()),
            )
        })
    }

    /// All that have a field with this name, if any has.
    pub fn having_field(trace: &'t Trace, name: &str) -> Option<Self> {
        let is_position = name.starts_with(|c: char| c.is_ascii_digit());
        Self::that(trace, |site| !is_position && FieldReader::new(site, name).is_some()).some()
    }

    /// Those that have a field.
    pub fn with_field(self, field: &str) -> Result<Self> {
        let has = |(_, site): &(usize, &Site)| FieldReader::new(site, field).is_some();
        Self(self.0.iter().copied().filter(has).collect()).some().ok_or_else(|| {
            let fields = self.iter().flat_map(Site::own_fields);
            let positions = fields.filter(|(_, it)| it.name.is_empty()).map(|it| it.0.to_string());
            let names = self.iter().flat_map(field_names).chain(positions);
            unknown_name("field", field, names).within(format_args!("in {self}, "))
        })
    }

    /// Those of them that pass a test.
    pub fn filter(mut self, test: impl Fn(&'t Site) -> bool) -> Self {
        self.0.retain(|&(_, site)| test(site));
        self
    }

    /// `None` if there is none.
    pub fn some(self) -> Option<Self> {
        (!self.0.is_empty()).then_some(self)
    }

    /// Each of them, of any run.
    pub fn iter(&self) -> impl Iterator<Item = &'t Site> {
        self.0.iter().map(|&(_, site)| site)
    }

    pub(super) fn and(&self, others: &Self) -> Self {
        Self([&self.0[..], &others.0].concat())
    }

    /// Narrows a filter to them.
    pub fn select(&self, filter: &Filter) -> Filter {
        let ids: HashSet<_> = self.0.iter().map(|&(run, site)| (run, site.id)).collect();
        filter.clone().sites(move |run, site| ids.contains(&(run.index, site.id)))
    }

    /// Works something out once for each.
    pub fn table<T>(&self, make: impl Fn(&'t Site) -> Option<T>) -> SiteTable<T> {
        let mut runs: Vec<Vec<Option<T>>> = Vec::new();
        for &(run, site) in &self.0 {
            runs.resize_with(runs.len().max(run + 1), Vec::new);
            let (sites, id) = (&mut runs[run], usize::from(site.id));
            sites.resize_with(sites.len().max(id + 1), || None);
            sites[id] = make(site);
        }
        SiteTable(runs)
    }
}

/// Their places in the source.
impl fmt::Display for Sites<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places = BTreeSet::from_iter(self.iter().map(|site| (&site.file, site.line)));
        f.write_str(&listed(places.iter().map(|(file, line)| format!("{file}:{line}")), LISTED))
    }
}

/// By run index and site id.
pub struct SiteTable<T>(Vec<Vec<Option<T>>>);

impl<T> SiteTable<T> {
    /// What it has for the site of an event, or of the start of a span or context.
    #[inline(always)]
    pub fn get(&self, entry: &Entry<'_>) -> Option<&T> {
        let site =
            entry.site.filter(|_| matches!(entry.kind, RawKind::Event | RawKind::Begin { .. }))?;
        self.of_run(entry.run.index).get(usize::from(site.id))?.as_ref()
    }

    /// By site id.
    #[inline(always)]
    pub fn of_run(&self, index: usize) -> &[Option<T>] {
        self.0.get(index).map_or(&[], Vec::as_slice)
    }
}
