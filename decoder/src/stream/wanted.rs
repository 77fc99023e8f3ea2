//! A filter as a cursor uses it: one entry for each site id.

use super::{Condition, Filter, matcher::SiteTests};
use crate::source::{Run, Trace};
use ringtape_format::catalog::Site;
use std::sync::Arc;

/// What to do with a site's records.
pub enum Wanted<'t> {
    Unknown,
    No,
    Yes(&'t Site),
    /// Whether a record is wanted depends on its values.
    If(Box<SiteTests<'t>>),
}

/// What to do with the records of each site id.
pub(crate) fn wanted_sites<'t>(run: &'t Run, filter: &Filter) -> Arc<[Wanted<'t>]> {
    let mut table = Vec::new();
    for site in run.catalog.sites() {
        table.resize_with(site.id.into(), || Wanted::Unknown);
        let tested = || SiteTests::new(filter, run, site).map(Box::new);
        table.push(match filter.has_site(run, site) {
            true if filter.tests_values() => tested().map_or(Wanted::No, Wanted::If),
            true => Wanted::Yes(site),
            false => Wanted::No,
        });
    }
    table.into()
}

/// What it takes to apply a filter's conditions on a thread that cannot borrow the trace.
pub struct OwnedSites {
    conditions: Vec<Arc<Condition>>,
    /// Each run's sites by the run's index, each with whether it is selected.
    sites: Vec<Vec<(Arc<Site>, bool)>>,
}

impl OwnedSites {
    /// `wanted` is what [`wanted_sites`] gives for each run.
    pub fn new(trace: &Trace, filter: &Filter, wanted: &[Arc<[Wanted<'_>]>]) -> Self {
        let of_run = |(run, wanted): (&Run, &Arc<[Wanted<'_>]>)| {
            let is_selected = |site: &Site| !matches!(wanted[usize::from(site.id)], Wanted::No);
            run.catalog.sites().map(|site| (site.clone(), is_selected(site))).collect()
        };
        let sites = trace.runs.iter().zip(wanted).map(of_run).collect();
        Self { conditions: filter.conditions().to_vec(), sites }
    }

    /// What to do with each site's records, by run index and site id. The tables take no account of a
    /// pattern.
    pub fn tables(&self) -> Vec<Vec<Wanted<'_>>> {
        let mut tables = Vec::new();
        for sites in &self.sites {
            let mut table = Vec::new();
            for (site, is_selected) in sites {
                table.resize_with(site.id.into(), || Wanted::Unknown);
                let tested = || SiteTests::of_conditions(&self.conditions, site).map(Box::new);
                table.push(match is_selected {
                    true if self.conditions.is_empty() => Wanted::Yes(site),
                    true => tested().map_or(Wanted::No, Wanted::If),
                    false => Wanted::No,
                });
            }
            tables.push(table);
        }
        tables
    }
}
