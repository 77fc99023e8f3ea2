//! How much of its runs a result is about.

mod gaps;
mod losses;

pub(crate) use losses::Losses;

use crate::{
    source::{Run, ThreadLog, Trace},
    stream::{Entry, Filter, Rfc3339},
};
use foldhash::HashMap;
use ringtape_store::sys;
use serde::Serialize;
use std::{collections::BTreeSet, sync::Arc};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Extent {
    Run,
    /// A stretch of time that was asked for, or what has survived in the rings.
    Window,
}

/// A stretch of time for which a result lacks no record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct CoveredStretch {
    /// The stretch's first moment.
    pub since: Rfc3339,
    /// The stretch's last moment.
    pub until: Rfc3339,
}

/// A stretch of time in which records are gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Hole {
    /// The hole's first moment.
    pub since: Rfc3339,
    /// The moment at which records resume.
    pub until: Rfc3339,
    /// How many records are gone that might have counted.
    pub count: u64,
}

impl Hole {
    /// When the next of some holes begins, unless `time` is in a hole. The holes are in order and
    /// apart.
    #[inline]
    fn next_after(holes: &[Self], time: u64) -> Option<u64> {
        let next = holes.get(holes.partition_point(|it| it.until.0 <= time));
        Some(next.map_or(u64::MAX, |it| it.since.0)).filter(|&since| since > time)
    }

    /// Puts holes in order, and joins those that touch.
    fn merge(holes: &mut Vec<Self>) {
        holes.sort_unstable();
        holes.dedup_by(|later, kept| {
            let touches = later.since <= kept.until;
            if touches {
                kept.until = kept.until.max(later.until);
                kept.count = kept.count.saturating_add(later.count);
            }
            touches
        });
    }
}

/// What a result covers: whole runs, or which stretches of them. Every result has one.
///
/// Rings wrap at different times, and warnings and the worst spans outlive the records around
/// them. So figures are fair only for the [stretches](Self::stretches) in which no thread that has
/// such records lacks any.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Coverage {
    covers: Extent,
    since: Rfc3339,
    until: Rfc3339,
    /// The stretches. Absent if there are no holes, so that thousands of totals need not repeat their
    /// times.
    #[serde(skip_serializing_if = "Option::is_none")]
    stretches: Option<Vec<CoveredStretch>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    holes: Vec<Hole>,
    #[serde(skip_serializing_if = "is_zero")]
    skipped: u64,
    #[serde(skip_serializing_if = "is_at_most_one")]
    programs: BTreeSet<String>,
    #[serde(skip)]
    has_loss: bool,
    /// The times between the result's runs, in which nothing was recorded or lost.
    #[serde(skip)]
    between_runs: Vec<Hole>,
    /// The holes of each thread, also of the threads whose holes cut no stretch short.
    #[serde(skip)]
    own_holes: Option<Arc<HolesByThread>>,
}

/// Holes by the indices of run and thread.
type HolesByThread = HashMap<(usize, usize), Vec<Hole>>;

fn is_zero(count: &u64) -> bool {
    *count == 0
}

fn is_at_most_one(programs: &BTreeSet<String>) -> bool {
    programs.len() <= 1
}

/// No time at all, for others to [`join`](Coverage::join).
impl Default for Coverage {
    fn default() -> Self {
        Self { covers: Extent::Run, ..Self::of_window((u64::MAX, 0)) }
    }
}

impl Coverage {
    /// The coverage of a figure which is taken from the records that pass a filter.
    pub fn of_records(trace: &Trace, filter: &Filter) -> Self {
        Losses::new(trace, filter, false).coverage(|_| true)
    }

    /// The coverage of a figure which is taken from all records of one run.
    pub fn of_run(trace: &Trace, run: &Run) -> Self {
        let index = run.index;
        let records =
            Self::of_records(trace, &Filter::all().threads_that(move |it, _| it.index == index));
        records.found_between((run.start(), end_of(trace, run)))
    }

    /// The coverage of a run's totals, from its start to its end.
    pub fn of_totals(trace: &Trace, run: &Run) -> Self {
        Self::default().found_between((run.start(), end_of(trace, run))).of_program(run)
    }

    /// The coverage of a figure which is complete for the time from `since` to `until`.
    pub fn of_window((since, until): (u64, u64)) -> Self {
        let (since, until, covers) = (Rfc3339(since), Rfc3339(until), Extent::Window);
        let (stretches, holes, skipped, programs, has_loss, between_runs, own_holes) =
            Default::default();
        Self {
            covers,
            since,
            until,
            stretches,
            holes,
            skipped,
            programs,
            has_loss,
            between_runs,
            own_holes,
        }
    }

    /// Whether the result is of whole runs, and lacks nothing.
    pub fn is_whole_run(&self) -> bool {
        self.covers == Extent::Run
    }

    /// Whether the result is taken from records, and some that might have counted are gone.
    pub fn has_loss(&self) -> bool {
        self.has_loss
    }

    /// The coverage's first and its last moment, in nanoseconds since 1970.
    pub fn times(&self) -> (u64, u64) {
        (self.since.0, self.until.0)
    }

    /// The coverage's [times](Self::times) without its holes, the oldest first.
    pub fn stretches(&self) -> Vec<CoveredStretch> {
        let whole = || vec![CoveredStretch { since: self.since, until: self.until }];
        self.stretches.clone().unwrap_or_else(whole)
    }

    /// How long the coverage's stretches are in all, in nanoseconds.
    pub fn duration(&self) -> u64 {
        self.stretches().iter().map(|it| it.until.0.saturating_sub(it.since.0)).sum()
    }

    /// Where records are gone in the time that was asked about, the oldest first. Loss whose time
    /// is not known makes no hole: only [`Self::has_loss`] tells of it.
    pub fn holes(&self) -> &[Hole] {
        &self.holes
    }

    /// How many calls the result's sites skipped by `first:` or `every:`, since their runs began.
    pub fn skipped(&self) -> u64 {
        self.skipped
    }

    /// The names of the programs that the result adds up. Not escaped.
    pub fn programs(&self) -> &BTreeSet<String> {
        &self.programs
    }

    /// Whether a record belongs in a figure with this coverage: it lies in no hole, and has not
    /// outlived the records around it.
    #[inline]
    pub fn includes(&self, entry: &Entry<'_>) -> bool {
        self.includes_until(entry).is_some()
    }

    /// If the coverage [includes](Self::includes) a record: up to when it includes those of the same
    /// thread.
    #[inline]
    pub(crate) fn includes_until(&self, entry: &Entry<'_>) -> Option<u64> {
        let Some(all) = &self.own_holes else { return Some(u64::MAX) };
        let own = all.get(&(entry.run.index, entry.thread.index)).map_or(&[][..], |it| it);
        Some(Hole::next_after(&self.holes, entry.time)?.min(Hole::next_after(own, entry.time)?))
    }

    /// This coverage for a figure from all records that are left, whether or not they are a fair
    /// sample.
    pub(crate) fn including_all(self) -> Self {
        Self { own_holes: None, ..self }
    }

    /// This coverage from the first to the last value that was found. Without any, `since` is after
    /// `until`, and the times stay.
    pub fn found_between(mut self, (since, until): (u64, u64)) -> Self {
        if since <= until {
            (self.since, self.until) = (Rfc3339(since), Rfc3339(until));
            self.find_stretches();
        }
        self
    }

    /// The part of the coverage in one step of time.
    pub(crate) fn within(&self, (since, until): (u64, u64)) -> Self {
        let later = &self.holes[self.holes.partition_point(|it| it.until.0 <= since)..];
        let holes = later[..later.partition_point(|it| it.since.0 < until)].to_vec();
        let (programs, own_holes) = (self.programs.clone(), self.own_holes.clone());
        let has_loss = self.has_loss;
        Self { holes, programs, own_holes, has_loss, ..Self::of_window((since, until)) }
            .found_between((since, until))
    }

    /// This coverage, but not of whole runs if the result `lacks_some` of what they had.
    pub fn partial_if(self, lacks_some: bool) -> Self {
        Self { covers: if lacks_some { Extent::Window } else { self.covers }, ..self }
    }

    /// This coverage for a result that has something of a run's program.
    pub(crate) fn of_program(mut self, run: &Run) -> Self {
        self.programs.insert(run.program());
        self
    }

    /// This coverage for a figure from sites that have skipped so many calls.
    pub(crate) fn with_skipped(self, skipped: u64) -> Self {
        Self { skipped, ..self }.partial_if(skipped > 0)
    }

    /// Widens the coverage by what `other` covers, for a sum of two results.
    pub fn join(&mut self, other: &Self) {
        (self.since, self.until) = (self.since.min(other.since), self.until.max(other.until));
        self.covers = self.covers.max(other.covers);
        self.has_loss |= other.has_loss;
        self.skipped = self.skipped.max(other.skipped);
        if !other.programs.is_subset(&self.programs) {
            self.programs.extend(other.programs.iter().cloned());
        }
        // The parts of a sum often have the same holes, whose records must count once.
        let is_known = |new: &&Hole| {
            let at = self.holes.partition_point(|it| it.until < new.until);
            self.holes.get(at).is_some_and(|it| it.since <= new.since)
        };
        let new = Vec::from_iter(other.holes.iter().filter(|it| !is_known(it)).copied());
        self.holes.extend(new);
        self.find_stretches();
    }

    fn find_stretches(&mut self) {
        if self.holes.is_empty() {
            return;
        }
        Hole::merge(&mut self.holes);
        let mut breaks = [&self.holes[..], &self.between_runs].concat();
        Hole::merge(&mut breaks);
        let starts = [self.since].into_iter().chain(breaks.iter().map(|it| it.until));
        let ends = breaks.iter().map(|it| Rfc3339(it.since.0.saturating_sub(1)));
        let stretch = |(since, until): (Rfc3339, Rfc3339)| CoveredStretch {
            since: since.max(self.since),
            until: until.min(self.until),
        };
        let all = starts.zip(ends.chain([self.until])).map(stretch);
        self.stretches = Some(all.filter(|it| it.since <= it.until).collect());
    }
}

/// Whether the files hold all that a run recorded in a window.
pub(super) fn is_whole(run: &Run, window: &Filter) -> bool {
    let is_whole = |it: &ThreadLog| it.dropped == 0 && !run.has_gap(it, window.since, window.until);
    run.unattributed() == (0, 0) && run.threads.iter().all(is_whole)
}

/// The times in which none of a trace's runs was going.
fn between_runs(trace: &Trace) -> Vec<Hole> {
    let lasts = |run: &Run| Hole {
        since: Rfc3339(run.start()),
        until: Rfc3339(end_of(trace, run) + 1),
        count: 0,
    };
    let mut runs = Vec::from_iter(trace.runs.iter().map(lasts));
    Hole::merge(&mut runs);
    runs.windows(2)
        .map(|pair| Hole { since: pair[0].until, until: pair[1].since, count: 0 })
        .collect()
}

/// When a run's latest totals are from.
pub(super) fn end_of(trace: &Trace, run: &Run) -> u64 {
    trace.end_of(run).max(if run.is_alive() { sys::now(sys::Clock::Wall) } else { 0 })
}

/// The part of a filter's window in which the trace was going.
pub(super) fn window_of(trace: &Trace, filter: &Filter) -> (u64, u64) {
    let end = trace.runs.iter().map(|run| end_of(trace, run)).max().unwrap_or(0);
    let since = filter.since.max(trace.start()).min(filter.until);
    (since, filter.until.min(end).max(since))
}
