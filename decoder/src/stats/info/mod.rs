//! What happened to a run: how it ended, where its threads and requests were, and what is lost.

mod failures;
mod in_flight;
mod overdue;
mod postmortem;
mod setup;
mod stories;
mod stuck;
mod threads;
mod unmatched;

pub use {
    in_flight::{InFlight, NameCount},
    overdue::Overdue,
    postmortem::Postmortem,
    setup::Setup,
    stuck::{Stuck, Waiter},
    threads::{Alike, ThreadInfo},
    unmatched::{Unmatched, unmatched_targets},
};

use super::{Coverage, SevereSite, severe_sites};
use crate::{
    source::{Run, Trace},
    stream::{Counts, Filter, Merge, RecordRef, Rfc3339},
};
use failures::Failures;
use postmortem::ErrorLog;
use serde::Serialize;
use std::borrow::Cow;

/// All that `ringtape info` tells of one run. Its text is not escaped.
#[derive(Serialize)]
pub struct Info<'t> {
    /// The run itself.
    #[serde(skip)]
    pub run: &'t Run,
    /// What the run is, and how it was told to record.
    #[serde(flatten)]
    pub setup: Setup<'t>,
    /// The last moment that anything is known of the run.
    pub last_seen: Rfc3339,
    /// How the run ended, and its last errors.
    #[serde(flatten)]
    pub postmortem: Postmortem<'t>,
    /// How much of the run the records in the files are.
    #[serde(flatten)]
    pub coverage: Coverage,
    /// How many records are kept and lost, over all threads.
    #[serde(flatten)]
    pub counts: Counts,
    /// Whether the files have lost their end. Then more records may be lost than `counts` says, and
    /// threads may have gone on from where they were last seen.
    pub cut_off: bool,
    /// The part of `counts` from threads that left no trace of who they were.
    #[serde(skip)]
    pub of_unknown_threads: Counts,
    /// How many spans of each name keep their stories, the name with the longest span first.
    pub stories: Vec<NameCount<'t>>,
    /// How many of the spans in the files ended with an error, by name, the commonest first.
    pub failed_spans: Vec<NameCount<'t>>,
    /// The sites of warnings and errors: the worst first, and then the busiest.
    pub severe_sites: Vec<SevereSite<'t>>,
    /// How many updates of totals found no room.
    pub dropped_updates: u64,
    /// A sentence about each limit that the recorder reached.
    pub limits_reached: Vec<Cow<'static, str>>,
    /// The async spans that had not ended.
    #[serde(flatten)]
    pub in_flight: InFlight<'t>,
    /// The threads that were waiting for locks.
    #[serde(flatten)]
    pub stuck: Stuck<'t>,
    /// The threads that were in overdue spans, and where they stood.
    pub overdue: Vec<Overdue<'t>>,
    /// The threads, in the order in which they first recorded.
    pub threads: Vec<ThreadInfo<'t>>,
}

impl Trace {
    /// What happened to each run. It reads every record, so it finds any damage that can be found.
    pub fn info(&self) -> Vec<Info<'_>> {
        self.info_with(|_| {})
    }

    /// As [`Self::info`], and shows each record to `look`, in order only within its thread.
    pub fn info_with<'t>(&'t self, mut look: impl FnMut(&RecordRef<'t, '_>)) -> Vec<Info<'t>> {
        // The counts are by thread index. The last stands for the threads that left no trace.
        let no_counts = |run: &Run| vec![Counts::none_of(run); run.threads.len() + 1];
        let mut seen = Vec::from_iter(
            self.runs.iter().map(|it| (no_counts(it), ErrorLog::new(it), Failures::default())),
        );
        let mut merge = Merge::unordered(self, &Filter::all());
        while let Some(record) = merge.next() {
            let (run, (counts, errors, failures)) = (record.run, &mut seen[record.run.index]);
            let is_unknown = std::ptr::eq(record.thread, &run.nobody);
            counts[if is_unknown { run.threads.len() } else { record.thread.index }].add(&record);
            errors.see(&record);
            failures.see(&record);
            look(&record);
        }
        let describe = |(run, (counts, errors, failures)): (
            &'t Run,
            (Vec<Counts>, ErrorLog<'t>, Failures<'t>),
        )| {
            let threads = ThreadInfo::all(self, run, &counts);
            let in_flight = InFlight::of(self, run, errors.culprit);
            Info {
                run,
                setup: Setup::of(self, run),
                last_seen: Rfc3339(self.end_of(run)),
                overdue: Overdue::all(self, run, &threads, &in_flight),
                in_flight,
                postmortem: errors.finish(),
                coverage: Coverage::of_run(self, run),
                cut_off: run.is_cut_off(),
                of_unknown_threads: counts[run.threads.len()],
                counts: counts.iter().sum(),
                stories: stories::count_by_name(run),
                failed_spans: failures.finish(),
                severe_sites: severe_sites(self, [run]),
                dropped_updates: run.status.dropped_updates,
                limits_reached: run.status.limits_reached().collect(),
                stuck: Stuck::of(self, run, &threads),
                threads,
            }
        };
        self.runs.iter().zip(seen).map(describe).collect()
    }
}

impl<'t> Info<'t> {
    /// The thread that ended the run, if the run ended badly and the thread had recorded.
    pub fn culprit(&self) -> Option<&ThreadInfo<'t>> {
        self.threads.iter().rfind(|thread| Some(thread.tid) == self.postmortem.ending_tid)
    }
}
