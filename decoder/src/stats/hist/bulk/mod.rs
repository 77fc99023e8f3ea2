//! Taking the values of whole batches as columns, on all cores.
//!
//! Columns tell no times. So this takes only batches that lie wholly in the window, the coverage and one step,
//! and of those it leaves the records whose times a result names: the first, the last and the
//! greatest. A reading of records follows, and finds just what was left.

mod rows;
mod spans;

use super::{Collector, Plan};
use crate::{
    cancel, parallel,
    source::{Run, ThreadLog},
    stats::SiteTable,
    stream::{
        Entry, FieldReader, Filter, Leftovers, RawKind, Wanted, overrun,
        table::{Table, TableRoom},
        wanted_sites,
    },
};
use rows::RowTaker;
use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

/// A job has at least so many batches if its thread has, as its first and last cost more than the others.
const MIN_BATCHES: usize = 32;
/// Several for each core, so that all finish at about the same time.
const JOBS_A_CORE: usize = 16;
/// The most bytes of leftovers, not counting those that are no longer than [`SMALL_LEFTOVER`].
const MAX_LEFTOVERS: usize = 32 << 20;
const SMALL_LEFTOVER: usize = 256;

/// What a figure takes from each record.
#[derive(Clone, Copy)]
pub(crate) enum Measured<'a> {
    /// Nothing: events and the beginnings of scopes are counted.
    Count,
    /// A field of those.
    Field(&'a SiteTable<FieldReader<'a>>),
    /// The duration, from the end of a span. One that `needs_start` has the values of its beginning.
    Duration { needs_start: bool },
}

/// Consecutive batches of one thread.
struct Job<'a> {
    run: &'a Run,
    thread: &'a ThreadLog,
    batches: Range<usize>,
}

/// Takes what it can of the records that pass `filter`. Returns that, and a filter for the others.
pub(crate) fn take_in_bulk<'a>(
    plan: Plan<'a>,
    filter: &Filter,
    measured: Measured<'a>,
) -> (Collector<'a>, Filter) {
    let (trace, mut all, mut rest) = (plan.trace, Collector::new(plan), filter.clone());
    let keys = plan.groups.map(|it| &it.keys);
    let needs_records = match measured {
        Measured::Duration { .. } => keys.is_some_and(|it| it.is_by_cause),
        _ => filter.tests_durations() || keys.is_some_and(|it| it.needs_ends),
    };
    if plan.is_ordered() || needs_records || !filter.within.is_empty() {
        return (all, rest);
    }
    let (jobs, done, room) =
        (jobs(plan, filter), AtomicUsize::new(0), AtomicUsize::new(MAX_LEFTOVERS));
    let sites = Vec::from_iter(trace.runs.iter().map(|run| wanted_sites(run, filter)));
    let new = || Worker {
        taker: RowTaker::new(plan, measured, &room),
        room: TableRoom::default(),
        leftovers: Leftovers::default(),
    };
    let mut workers = parallel::run(jobs.iter(), usize::MAX, new, |worker, job| {
        worker.take_job(job, filter, &sites[job.run.index]);
        trace.progress.report(done.fetch_add(1, Relaxed), jobs.len());
        true
    });
    parallel::run(
        workers.iter_mut(),
        usize::MAX,
        || (),
        |(), worker| {
            worker.taker.collector.finish_groups();
            true
        },
    );
    let mut leftovers = Leftovers::default();
    for worker in workers {
        all = all.join(worker.taker.collector);
        leftovers.extend(worker.leftovers);
    }
    rest.leftovers = Some(Arc::new(leftovers));
    (all, rest)
}

fn jobs<'a>(plan: Plan<'a>, filter: &Filter) -> Vec<Job<'a>> {
    let by_name = plan.groups.is_some_and(|it| it.keys.is_by_thread_name);
    let mut whole = Vec::new();
    for run in &plan.trace.runs {
        for thread in run.threads.iter().filter(|it| filter.has_thread(run, it)) {
            let start = thread.batches.partition_point(|it| run.time(it.start) < filter.since);
            let end = thread.batches.partition_point(|it| run.time(it.start) <= filter.until);
            let names_matter = thread.is_renamed() && (by_name || filter.tests_threads());
            whole.extend((!names_matter).then_some(Job { run, thread, batches: start..end }));
        }
    }
    let total: usize = whole.iter().map(|job| job.batches.len()).sum();
    let len = MIN_BATCHES.max(total / (JOBS_A_CORE * parallel::cores()));
    let split = |job: Job<'a>| {
        let starts = job.batches.clone().step_by(len);
        starts.map(move |start| Job { batches: start..job.batches.end.min(start + len), ..job })
    };
    whole.into_iter().flat_map(split).collect()
}

struct Worker<'a, 'r> {
    taker: RowTaker<'a, 'r>,
    room: TableRoom,
    leftovers: Leftovers,
}

impl<'a> Worker<'a, '_> {
    /// It goes inwards from both ends until it has met the job's first value and its last.
    fn take_job(&mut self, job: &Job<'a>, filter: &Filter, sites: &[Wanted<'_>]) {
        let mut batches = job.batches.clone();
        let mut take =
            |index, is_edge| self.take(job, index, (filter, sites), is_edge) == Some(true);
        batches.find(|&index| take(index, true));
        batches.rfind(|&index| take(index, true));
        batches.for_each(|index| _ = take(index, false));
    }

    /// Returns whether the batch had any value, unless it is left whole to the reading of records.
    fn take(
        &mut self,
        &Job { run, thread, .. }: &Job<'a>,
        index: usize,
        (filter, sites): (&Filter, &[Wanted<'_>]),
        is_edge: bool,
    ) -> Option<bool> {
        let (listed, plan) = (&thread.batches[index], self.taker.collector.plan);
        let start = Entry::note(RawKind::Event, run, thread, listed.start);
        let later = thread.batches.partition_point(|it| it.numbers.start < listed.numbers.end);
        let next = thread.batches.get(later.max(index + 1));
        let end = next.map_or(u64::MAX, |it| run.time(it.start).saturating_add(overrun(run)));
        let is_whole = end <= filter.until.min(plan.coverage.includes_until(&start)?)
            && thread.reach_before(index) <= listed.numbers.start
            && plan.steps.is_none_or(|steps| steps.around(start.time) == steps.around(end));
        if !is_whole || listed.numbers.is_empty() || cancel::is_requested() {
            return None;
        }
        let (taker, batches) = (&mut self.taker, plan.trace.batches());
        let take = |table: &mut Table<'_, '_>| {
            let is_as_listed = (table.head.first..table.head.end()) == listed.numbers;
            is_as_listed.then(|| taker.take(table, &start, sites, is_edge))?
        };
        let (left, has_values) =
            self.room.read(&batches, run.index, listed.place, Some(listed.numbers.end), take)?;
        self.leftovers.insert(listed.place, left);
        Some(has_values)
    }
}
