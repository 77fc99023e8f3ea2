//! Which threads' gaps a figure has to mind, and the coverage that follows.

use super::{
    Coverage, Hole,
    gaps::{Gap, Gaps},
    window_of,
};
use crate::{
    source::{Run, Trace},
    stream::{Filter, Merge, RawKind},
};
use foldhash::{HashMap, HashSet};
use ringtape_format::{
    catalog::{Site, SiteKind},
    run::Limit,
    severe::Severity,
};
use std::{collections::BTreeSet, ops::Range, sync::Arc};

/// So many of a thread's last batches tell which sites it records at.
const SEARCHED_BATCHES: usize = 256;

/// What the threads that pass a filter lack in its window.
pub(crate) struct Losses<'t> {
    /// The coverage of any figure, before it has holes.
    base: Coverage,
    /// The runs that have selected threads, with their selected sites.
    runs: Vec<(&'t Run, Vec<&'t Site>)>,
    threads: Vec<ThreadHoles<'t>>,
}

/// The holes of one thread that have an end, and the selected sites that it is known to record at.
struct ThreadHoles<'t> {
    run: &'t Run,
    holes: Vec<Hole>,
    sites: HashSet<u16>,
}

impl<'t> Losses<'t> {
    /// Finds the losses. Unless the coverage `of_each_site` is wanted, it looks only for one site of
    /// each thread.
    pub fn new(trace: &'t Trace, filter: &Filter, of_each_site: bool) -> Self {
        let (mut runs, mut threads, mut own) = (Vec::new(), Vec::new(), HashMap::default());
        let mut has_loss = trace.is_damaged();
        for run in &trace.runs {
            let selected =
                Vec::from_iter(run.threads.iter().filter(|it| filter.has_thread(run, it)));
            if selected.is_empty() && !filter.has_thread(run, &run.nobody) {
                continue;
            }
            let sites = run.catalog.sites().map(|it| &**it).filter(|it| filter.has_site(run, it));
            let sites = Vec::from_iter(sites);
            let all = selected.iter().map(|&thread| Gaps { trace, run, thread });
            let mut gaps = Vec::from_iter(all.map(|it| (it, it.within(filter))));
            gaps.retain(|(_, gaps)| !gaps.is_empty());
            let lost_severe = if gaps.is_empty() { None } else { lost_severe(trace, run, &sites) };
            let has_copies =
                lost_severe.is_some_and(|lost| narrow_to_copies(&mut gaps, &sites, lost));
            // An async span may end on any thread.
            let has_async = sites.iter().any(|it| it.kind == SiteKind::AsyncSpan);
            has_loss |= run.is_filtered
                || run.is_cut_off()
                || !gaps.is_empty()
                || selected.iter().any(|it| it.dropped > 0)
                || run.unattributed().1 > 0
                || lost_severe.map_or(run.unattributed().0 > 0, |lost| lost > 0)
                || has_async && selected.len() < run.threads.len() && !super::is_whole(run, filter);
            let first = threads.len();
            for (thread, gaps) in gaps {
                let mut holes = Vec::from_iter(gaps.iter().map(|gap| thread.hole(gap)));
                Hole::merge(&mut holes);
                own.insert((run.index, thread.thread.index), holes.clone());
                // A thread whose last records are gone, and whose end is not known, may have ended at any time.
                holes.retain(|it| it.until.0 < u64::MAX);
                let sites = match has_copies {
                    _ if holes.is_empty() => continue,
                    true => thread.thread.copies.values().map(|it| it.site).collect(),
                    false => sites_of(thread, &sites, of_each_site),
                };
                threads.push(ThreadHoles { run, holes, sites });
            }
            // The recorder has counted what such a hole lacks.
            if let ([only], Some(lost)) =
                (&mut threads[first..], lost_severe.filter(|_| has_copies))
            {
                only.holes.iter_mut().for_each(|it| it.count = it.count.min(lost));
            }
            runs.push((run, sites));
        }
        let is_all = filter.since <= trace.start() && filter.until >= trace.end();
        let base = Coverage::default().found_between(window_of(trace, filter));
        let own_holes = (!own.is_empty()).then(|| Arc::new(own));
        let base =
            Coverage { has_loss, own_holes, between_runs: super::between_runs(trace), ..base }
                .partial_if(has_loss || !is_all);
        Self { base, runs, threads }
    }

    /// The coverage of a figure that `reads` some of the selected sites. A thread that has no record of
    /// those sites makes no hole, or a busy thread would cut short the history of a quiet thread.
    pub fn coverage(&self, reads: impl Fn(&Site) -> bool) -> Coverage {
        let mut coverage = self.base.clone();
        for ThreadHoles { run, holes, sites } in &self.threads {
            if sites.iter().filter_map(|&id| run.catalog.site(id)).any(|site| reads(site)) {
                coverage.holes.extend(holes);
            }
        }
        let runs = self.runs.iter().filter(|(_, sites)| sites.iter().any(|site| reads(site)));
        coverage.programs = runs.map(|(run, _)| run.program()).collect();
        coverage.find_stretches();
        coverage
    }
}

/// Those of `sites` that a thread has ordinary records of: the first that it finds, or `all`.
fn sites_of(thread: Gaps<'_>, sites: &[&Site], all: bool) -> HashSet<u16> {
    let (batches, gaps) = (&thread.thread.batches, thread.numbers());
    let first = batches.len().checked_sub(SEARCHED_BATCHES).map(|at| &batches[at]);
    let since = first.map_or(0, |it| thread.run.time(it.start));
    let wanted = HashSet::from_iter(sites.iter().map(|it| it.id));
    let filter =
        thread.filter().between(since, u64::MAX).sites(move |_, it| wanted.contains(&it.id));
    let is_in_gap = |number| {
        let gap: Option<&Range<u64>> = gaps.get(gaps.partition_point(|it| it.end <= number));
        gap.is_some_and(|it| it.contains(&number))
    };
    let (mut merge, mut found) = (Merge::quiet(thread.trace, &filter), HashSet::default());
    while let Some(record) = merge.next().filter(|_| all || found.is_empty()) {
        if matches!(record.kind, RawKind::Event | RawKind::Begin { .. } | RawKind::End { .. })
            && !is_in_gap(record.number)
        {
            found.extend(record.site.map(|it| it.id));
        }
    }
    found
}

/// How many events of some sites the files lack, if all of those sites are severe and the recorder has
/// counted their events.
fn lost_severe(trace: &Trace, run: &Run, sites: &[&Site]) -> Option<u64> {
    let are_severe = sites.iter().all(|it| Severity::of(it.kind, it.level).is_some());
    let is_short = [Limit::Severe, Limit::NoRing].into_iter().any(|it| run.status.has_reached(it));
    let counts = sites.iter().filter_map(|it| run.severe_counts.get(&it.id).copied());
    let counted = counts.reduce(u64::saturating_add).filter(|_| are_severe && !is_short)?;
    let (index, ids) = (run.index, HashSet::from_iter(sites.iter().map(|it| it.id)));
    let filter = Filter::all().threads_that(move |run, _| run.index == index);
    let mut merge = Merge::quiet(trace, &filter.sites(move |_, it| ids.contains(&it.id)));
    let mut held = 0;
    while let Some(record) = merge.next() {
        held += u64::from(record.kind == RawKind::Event);
    }
    Some(counted.saturating_sub(held))
}

/// For a figure from severe sites alone, which have `lost` so many events: leaves of each thread's
/// gaps what its copies may not fill. Returns false, and changes nothing, if that explains no loss.
fn narrow_to_copies(all: &mut Vec<(Gaps<'_>, Vec<Gap>)>, sites: &[&Site], lost: u64) -> bool {
    let severities =
        BTreeSet::from_iter(sites.iter().filter_map(|it| Severity::of(it.kind, it.level)));
    let (mut narrowed, mut is_explained) = (Vec::new(), lost == 0);
    for (thread, gaps) in all.iter().filter(|_| lost > 0) {
        let has_site = |id| sites.iter().any(|it| it.id == id);
        if !thread.thread.copies.values().any(|it| has_site(it.site)) {
            continue;
        }
        let unkept = Vec::from_iter(severities.iter().filter_map(|&it| thread.between_copies(it)));
        is_explained |= !unkept.is_empty();
        let common = unkept.iter().flat_map(|it| gaps.iter().filter_map(|gap| gap.overlap(it)));
        narrowed.push((*thread, Vec::from_iter(common)));
    }
    if is_explained {
        narrowed.retain(|(_, gaps)| !gaps.is_empty());
        *all = narrowed;
    }
    is_explained
}
