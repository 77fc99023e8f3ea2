//! How often each site of warnings, errors and panics was reached, however few of its events are left.

use super::Coverage;
use crate::source::{Run, Trace};
use ringtape_format::{
    catalog::{Site, SiteKind},
    run::Limit,
    severe::Severity,
};
use std::{cmp::Reverse, collections::BTreeMap};

/// One place in the source, over all the types that it was used with.
pub struct SevereSite<'t> {
    pub site: &'t Site,
    pub events: u64,
    /// Less than the run if the recorder ran out of room to count in.
    pub coverage: Coverage,
}

impl SevereSite<'_> {
    /// `panic`, or its level.
    pub fn level(&self) -> &'static str {
        if self.site.kind == SiteKind::Panic { "panic" } else { self.site.level.as_str() }
    }

    /// Its format string; a panic's would say nothing. Not escaped.
    pub fn title(&self) -> &str {
        if self.site.kind == SiteKind::Panic { "" } else { &self.site.format }
    }

    /// Its file and line, or its target if it has none. Not escaped.
    pub fn place(&self) -> String {
        match self.site.line {
            0 => self.site.target.clone(),
            line => format!("{}:{line}", self.site.file),
        }
    }
}

/// The sites that the recorder has counted in these runs: the worst first, and then the busiest.
pub fn severe_sites<'t>(
    trace: &Trace,
    runs: impl IntoIterator<Item = &'t Run>,
) -> Vec<SevereSite<'t>> {
    let (mut places, mut coverage) = (BTreeMap::new(), Coverage::default());
    for run in runs {
        // An event that finds no ring, or whose site gets no id, is counted against no site.
        let limits = [Limit::Severe, Limit::NoRing, Limit::Sites];
        let is_short = limits.into_iter().any(|limit| run.status.limits >> limit as u8 & 1 == 1);
        coverage.join(&Coverage::of_totals(trace, run).partial_if(is_short));
        for (&id, &count) in &run.severe_counts {
            let Some(site) = run.catalog.site(id) else { continue };
            let place = (site.level, &site.target, &site.file, site.line, &site.format);
            let (_, events) = places.entry(place).or_insert((&**site, 0u64));
            *events = events.saturating_add(count);
        }
    }
    let site = |(site, events)| SevereSite { site, events, coverage: coverage.clone() };
    let mut sites = Vec::from_iter(places.into_values().map(site));
    sites.sort_by_key(|it| (Severity::of(it.site.kind, it.site.level), Reverse(it.events)));
    sites
}
