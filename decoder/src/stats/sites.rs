//! Sets of call sites, and tables of what is worked out once for each site.

use super::names::{LISTED, unknown_name};
use crate::{
    Result,
    amount::listed,
    source::Trace,
    stream::{Entry, FieldReader, Filter, RawKind, field_names, is_span},
};
use ringtape_format::{catalog::Site, template::literally};
use std::{
    collections::{BTreeSet, HashSet},
    fmt,
};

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

/// Whether a site is a span with this name.
pub(super) fn is_span_named(site: &Site, name: &str) -> bool {
    is_span(site) && site.name == name
}

/// Some call sites, each with the index of its run.
#[derive(Clone)]
pub struct Sites<'t>(Vec<(usize, &'t Site)>);

impl<'t> Sites<'t> {
    /// The sites that pass a test.
    pub fn that(trace: &'t Trace, test: impl Fn(&Site) -> bool) -> Self {
        let mut all = Vec::new();
        for run in &trace.runs {
            all.extend(run.catalog.sites().filter(|it| test(it)).map(|it| (run.index, &**it)));
        }
        Self(all)
    }

    /// The sites that pass a filter.
    pub(super) fn selected(trace: &'t Trace, filter: &Filter) -> Self {
        let mut all = Self::that(trace, |_| true);
        all.0.retain(|&(run, site)| filter.has_site(&trace.runs[run], site));
        all
    }

    /// The sites of the spans with this full name.
    pub fn of_span(trace: &'t Trace, name: &str) -> Self {
        Self::that(trace, |site| is_span_named(site, name))
    }

    /// The sites that are named by a span's or table's name, by `file:line` or by a format string; else
    /// by a part of a format string.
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

    /// All sites that have a field with this name, if any has.
    pub(crate) fn having_field(trace: &'t Trace, name: &str) -> Option<Self> {
        let is_position = name.starts_with(|c: char| c.is_ascii_digit());
        Self::that(trace, |site| !is_position && FieldReader::new(site, name).is_some()).some()
    }

    /// The sites that have a field.
    pub(crate) fn with_field(self, field: &str) -> Result<Self> {
        let has = |(_, site): &(usize, &Site)| FieldReader::new(site, field).is_some();
        Self(self.0.iter().copied().filter(has).collect()).some().ok_or_else(|| {
            let fields = self.iter().flat_map(Site::own_fields);
            let positions = fields.filter(|(_, it)| it.name.is_empty()).map(|it| it.0.to_string());
            let names = self.iter().flat_map(field_names).chain(positions);
            unknown_name("field", field, names).within(format_args!("in {self}, "))
        })
    }

    /// Those of these sites that pass a test.
    pub fn filter(mut self, test: impl Fn(&'t Site) -> bool) -> Self {
        self.0.retain(|&(_, site)| test(site));
        self
    }

    /// These sites, or `None` if there are none.
    pub fn some(self) -> Option<Self> {
        (!self.0.is_empty()).then_some(self)
    }

    /// Each of these sites, of any run.
    pub fn iter(&self) -> impl Iterator<Item = &'t Site> {
        self.0.iter().map(|&(_, site)| site)
    }

    pub(super) fn and(&self, others: &Self) -> Self {
        Self([&self.0[..], &others.0].concat())
    }

    /// Narrows a filter to these sites.
    pub fn select(&self, filter: &Filter) -> Filter {
        let ids: HashSet<_> = self.0.iter().map(|&(run, site)| (run, site.id)).collect();
        filter.clone().sites(move |run, site| ids.contains(&(run.index, site.id)))
    }

    /// Works something out once for each site.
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

/// Prints the sites' places in the source.
impl fmt::Display for Sites<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places = BTreeSet::from_iter(self.iter().map(|site| (&site.file, site.line)));
        f.write_str(&listed(places.iter().map(|(file, line)| format!("{file}:{line}")), LISTED))
    }
}

/// A value for each of some sites, by run index and site id.
pub struct SiteTable<T>(Vec<Vec<Option<T>>>);

impl<T> SiteTable<T> {
    /// What the table has for the site of an event, or of the start of a span or context.
    #[inline(always)]
    pub fn get(&self, entry: &Entry<'_>) -> Option<&T> {
        let site =
            entry.site.filter(|_| matches!(entry.kind, RawKind::Event | RawKind::Begin { .. }))?;
        self.of_run(entry.run.index).get(usize::from(site.id))?.as_ref()
    }

    /// The values of one run, by site id.
    #[inline(always)]
    pub(crate) fn of_run(&self, index: usize) -> &[Option<T>] {
        self.0.get(index).map_or(&[], Vec::as_slice)
    }
}
