//! How often each site of warnings, errors and panics was reached, however few of its events are left.

use super::Coverage;
use crate::source::{Run, Trace};
use ringtape_format::{
    catalog::{Site, SiteKind},
    order::OrderBy,
    run::Limit,
    severe::Severity,
    value::Value,
};
use serde::Serialize;
use std::{cmp::Reverse, collections::BTreeMap};

/// One place in the source, over all the types that it was used with.
#[derive(Serialize)]
pub struct SevereSite<'t> {
    /// One of the sites at that place.
    #[serde(skip)]
    pub site: &'t Site,
    /// The site's format string; empty for panics, whose format string would say nothing. Not escaped.
    pub name: &'t str,
    /// One of its messages, if another logging crate has formatted those. Not escaped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub example: Option<String>,
    /// `panic`, or the site's level.
    pub level: &'static str,
    /// The site's module, unless it names another target.
    pub target: &'t str,
    /// The site's source file.
    pub file: &'t str,
    /// The site's line in that file, or zero.
    pub line: u32,
    /// How often the site was reached.
    pub events: u64,
    /// What the count covers. That is less than the run if the recorder ran out of room to count in, or
    /// a snapshot has left sites out.
    #[serde(flatten)]
    pub coverage: Coverage,
}

impl SevereSite<'_> {
    /// The site's file and line, or its target if it has none. Not escaped.
    pub fn place(&self) -> String {
        match self.site.line {
            0 => self.site.target.clone(),
            line => format!("{}:{line}", self.site.file),
        }
    }
}

/// The message of an event that came through a bridge already formatted. Its site's format string
/// then has only `{0}` in that place, which tells a reader nothing.
pub(crate) fn bridged_message(site: &Site, payload: &[u8]) -> Option<String> {
    if site.kind != SiteKind::Event || !site.function.is_empty() || !site.format.starts_with("{0}")
    {
        return None;
    }
    match site.values(payload).ok()?.first()? {
        Value::Text(text) | Value::Str(text) => Some(text.part.to_owned()),
        _ => None,
    }
}

/// The sites that the recorder has counted in these runs: the worst first, and then the busiest.
pub(crate) fn severe_sites<'t>(
    trace: &Trace,
    runs: impl IntoIterator<Item = &'t Run>,
) -> Vec<SevereSite<'t>> {
    let (mut places, mut coverage) = (BTreeMap::new(), Coverage::default());
    for run in runs {
        // An event that finds no ring, or whose site gets no id, is counted against no site.
        let limits = [Limit::Severe, Limit::NoRing, Limit::Sites];
        let is_short = limits.into_iter().any(|limit| run.status.has_reached(limit));
        // A filtered snapshot has the counts only of the sites that it has events of.
        coverage.join(&Coverage::of_totals(trace, run).partial_if(is_short || run.is_filtered));
        for (&id, &count) in &run.severe_counts {
            let Some(site) = run.catalog.site(id) else { continue };
            let place = (site.level, &site.target, &site.file, site.line, &site.format);
            let (_, events, example) = places.entry(place).or_insert((&**site, 0u64, None));
            let mut copies = run.threads.iter().flat_map(|it| it.copies.values());
            *example = example
                .take()
                .or_else(|| bridged_message(site, &copies.rfind(|it| it.site == id)?.payload));
            *events = events.saturating_add(count);
        }
    }
    let site = |(site, events, example): (&'t Site, u64, _)| {
        let (name, level) = match site.kind {
            SiteKind::Panic => ("", "panic"),
            _ => (&*site.format, site.level.as_str()),
        };
        let Site { target, file, line, .. } = site;
        SevereSite {
            site,
            name,
            example,
            level,
            target,
            file,
            line: *line,
            events,
            coverage: coverage.clone(),
        }
    };
    let mut sites = Vec::from_iter(places.into_values().map(site));
    sites.order_by_key(|it| (Severity::of(it.site.kind, it.site.level), Reverse(it.events)));
    sites
}
