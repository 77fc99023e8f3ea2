//! A filter as a cursor uses it: one entry for each site id.

use super::{Condition, Filter, matcher::SiteTests};
use crate::source::{Run, Trace};
use ringtape_format::{
    batch::Batch,
    catalog::Site,
    record::{self, Open, Record, Role, control},
    wire::Reader,
};
use std::sync::Arc;

/// What to do with a site's records.
pub enum Wanted<'t> {
    Unknown,
    No,
    Yes(&'t Site),
    /// It depends on their values.
    If(Box<SiteTests<'t>>),
}

impl Wanted<'_> {
    /// Whether an event with these values is passed over.
    #[inline(always)]
    pub fn refuses(&self, payload: &[u8]) -> bool {
        match self {
            Self::No => true,
            Self::If(tests) => !tests.pass(payload),
            _ => false,
        }
    }
}

/// What to do with the records of each site id.
pub(super) fn wanted_sites<'t>(run: &'t Run, filter: &Filter) -> Arc<[Wanted<'t>]> {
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
#[derive(Default)]
pub struct Sieve {
    conditions: Vec<Arc<Condition>>,
    /// By run index, each with whether it is selected.
    sites: Vec<Vec<(Arc<Site>, bool)>>,
}

impl Sieve {
    /// `wanted` is what [`wanted_sites`] gives for each run.
    pub fn new(trace: &Trace, filter: &Filter, wanted: &[Arc<[Wanted<'_>]>]) -> Self {
        let of_run = |(run, wanted): (&Run, &Arc<[Wanted<'_>]>)| {
            let is_selected = |site: &Site| !matches!(wanted[usize::from(site.id)], Wanted::No);
            run.catalog.sites().map(|site| (site.clone(), is_selected(site))).collect()
        };
        match filter.conditions() {
            [] => Self::default(),
            all => Self {
                conditions: all.to_vec(),
                sites: trace.runs.iter().zip(wanted).map(of_run).collect(),
            },
        }
    }

    /// By run index and site id; none if there is no condition. They take no account of a pattern.
    pub fn tables(&self) -> Vec<Vec<Wanted<'_>>> {
        let mut tables = Vec::new();
        for sites in &self.sites {
            let mut table = Vec::new();
            for (site, is_selected) in sites {
                table.resize_with(site.id.into(), || Wanted::Unknown);
                let tests =
                    SiteTests::of_conditions(&self.conditions, site).filter(|_| *is_selected);
                table.push(tests.map_or(Wanted::No, |tests| Wanted::If(Box::new(tests))));
            }
            tables.push(table);
        }
        tables
    }
}

/// Replaces the records of a batch with a skip, if all are sound and none is wanted. That is much
/// quicker to find out than a cursor would, which follows every scope.
pub fn sift(sites: &[Wanted<'_>], batch: &mut Batch) {
    if has_none(sites, batch) {
        let (ticks, count) = (batch.head.start_ticks, batch.head.count.to_le_bytes());
        batch.bytes = Vec::new();
        record::push(&mut batch.bytes, control::SKIPPED, Role::Control, ticks, &[&count]);
    }
}

fn has_none(sites: &[Wanted<'_>], batch: &Batch) -> bool {
    let (mut reader, mut left) = (Reader(&batch.bytes), batch.head.count);
    while left > 0 {
        let Ok(record) = Record::read(&mut reader) else { return false };
        let is_unwanted = match (record.role, sites.get(usize::from(record.site))) {
            (Role::Event, Some(wanted)) => wanted.refuses(record.payload),
            (Role::Control, _) => record.site != control::SKIPPED,
            (_, Some(Wanted::No)) => true,
            (Role::Begin, Some(Wanted::If(tests))) => tests.rule_out(record.payload),
            (Role::Open, Some(Wanted::If(tests))) => {
                record.payload.get(size_of::<Open>()..).is_some_and(|it| tests.rule_out(it))
            }
            // Its start was ruled out above, unless it was too deep to be restated.
            (Role::End, Some(Wanted::If(_))) => batch.head.unlisted == 0,
            _ => false,
        };
        if !is_unwanted {
            return false;
        }
        left -= u64::from(record.role.is_numbered());
    }
    true
}
