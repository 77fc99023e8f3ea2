//! Where one thread's records are gone, but for those that were kept for being special.

use super::Hole;
use crate::{
    source::{ListedBatch, Loss, Run, ThreadLog, Trace},
    stream::{Filter, Merge, Rfc3339},
};
use foldhash::HashSet;
use ringtape_format::{
    record::HEAD,
    severe::{Context, EventCopy, MOVED, Severity, TURNING_PAGES, page},
};
use std::ops::Range;

/// The bytes of a page of copies that are sure to be free for them: its head and names take less
/// than the rest.
const PAGE_ROOM: usize = page::MIN_LEN - 256;

/// Records that a thread's ordinary batches lack.
#[derive(Clone)]
pub(super) struct Gap {
    pub numbers: Range<u64>,
    /// The gap's time: from just after the record before the gap up to the record after it. Without
    /// such records, the thread's own beginning and end bound the gap, as far as those are known.
    pub times: Range<u64>,
}

/// One thread of a run.
#[derive(Clone, Copy)]
pub(super) struct Gaps<'t> {
    pub trace: &'t Trace,
    pub run: &'t Run,
    pub thread: &'t ThreadLog,
}

impl<'t> Gaps<'t> {
    /// A filter for the thread's records alone.
    pub fn filter(self) -> Filter {
        let (run, thread) = (self.run.index, self.thread.serial);
        Filter::all().threads_that(move |of, it| (of.index, it.serial) == (run, thread))
    }

    /// The numbers of each gap, and the batches before and after it.
    fn all(self) -> impl Iterator<Item = (Range<u64>, [Option<&'t ListedBatch>; 2])> {
        let (mut reach, mut previous) = (self.thread.forgotten, None);
        let ordinary = self.thread.batches.iter().filter(|it| !it.is_excerpt);
        ordinary.map(Some).chain([None]).filter_map(move |next| {
            let numbers = reach..next.map_or(self.thread.written, |it| it.numbers.start);
            let gap = (!numbers.is_empty()).then_some((numbers, [previous, next]));
            if let Some(batch) = next.filter(|it| it.numbers.end >= reach) {
                (reach, previous) = (batch.numbers.end, next);
            }
            gap
        })
    }

    /// The numbers of all the thread's gaps, in order.
    pub fn numbers(self) -> Vec<Range<u64>> {
        self.all().map(|(numbers, _)| numbers).collect()
    }

    /// The gaps that touch a window. This reads the batch before each gap.
    pub fn within(self, window: &Filter) -> Vec<Gap> {
        let run = self.run;
        let lifetime = run.catalog.lifetimes.get(&self.thread.serial).copied().unwrap_or_default();
        let known = |mono: u64| (mono > 0).then(|| run.time(mono));
        // The first record was stamped a moment before the thread's beginning was noted.
        let first_kept = self.thread.copies.values().take(1).map(|it| run.mono_of(it));
        let first_kept = first_kept.chain(self.thread.batches.first().map(|it| it.start));
        let began = known(first_kept.fold(lifetime.began, u64::min)).unwrap_or(run.start());
        let ended = known(lifetime.ended).map_or(u64::MAX, |it| it.saturating_add(1));
        let gap = |(numbers, [previous, next]): (Range<u64>, [Option<&ListedBatch>; 2])| {
            let mut until = next.map_or(ended, |it| run.time(it.start));
            // Earlier files are missing. A quiet thread's first record may be long after their end,
            // which is no later than the first sample of the totals.
            if previous.is_none() && next.is_some() && run.cause_of_gaps() == Loss::Elsewhere {
                until = run.samples.first().map_or(until, |it| until.min(run.time(it.mono)));
            }
            let earliest = previous.map_or(began, |it| run.time(it.start));
            if until <= window.since || earliest > window.until {
                return None;
            }
            let since = previous.map_or(earliest, |_| self.last_time(earliest, numbers.start) + 1);
            (since <= window.until).then(|| Gap { numbers, times: since.min(until)..until })
        };
        self.all().filter_map(gap).collect()
    }

    /// The time of the last record before the one with this number, which is not before `since`.
    fn last_time(self, since: u64, number: u64) -> u64 {
        let mut merge = Merge::quiet(self.trace, &self.filter().between(since, u64::MAX));
        let mut last = since;
        while let Some(record) = merge.next().filter(|it| it.number < number) {
            last = last.max(record.time);
        }
        last
    }

    /// The part of the thread's history in which it may have lost events of one severity.
    ///
    /// The recorder keeps a thread's first copies and its last, and between them only each site's
    /// first and last. The files do not tell those apart, so this takes the fewest that it promises.
    pub fn between_copies(self, severity: Severity) -> Option<Gap> {
        let site = |copy: &EventCopy| self.run.catalog.site(copy.site);
        let is_meant = |it: &&EventCopy| {
            site(it).is_some_and(|site| Severity::of(site.kind, site.level) == Some(severity))
        };
        let copies = Vec::from_iter(self.thread.copies.values().filter(is_meant));
        let size =
            |it: &&EventCopy| (HEAD + it.payload.len()).next_multiple_of(8) + size_of::<Context>();
        let fitting = |sizes: &mut dyn Iterator<Item = usize>, mut room: usize| {
            sizes.map_while(|size| room.checked_sub(size).map(|left| room = left)).count().max(1)
        };
        // One turning page is being filled, and each of the others lacks room for one more copy.
        let full_page = PAGE_ROOM.saturating_sub(copies.iter().map(size).max()?);
        let mut first = fitting(&mut copies.iter().map(size), PAGE_ROOM);
        let mut last =
            fitting(&mut copies.iter().rev().map(size), full_page * (TURNING_PAGES as usize - 1));
        let sites = HashSet::from_iter(copies.iter().map(|it| it.site)).len();
        let may_have_ended = copies.len() <= MOVED.0 + MOVED.1 + 2 * sites;
        if may_have_ended {
            (first, last) = (first.min(MOVED.0), last.min(MOVED.1));
        }
        let resumes_at = copies.len().checked_sub(last).filter(|&at| at >= first)?;
        let [before, after] = [copies[first - 1], copies[resumes_at]];
        let [since, until] = [before, after].map(|it| self.run.time(self.run.mono_of(it)));
        Some(Gap {
            numbers: before.context.number + 1..after.context.number,
            times: since + 1..until,
        })
    }

    /// A gap, with the count of its records that the files lack.
    pub fn hole(self, Gap { numbers, times }: &Gap) -> Hole {
        let (thread, mut reach) = (self.thread, numbers.start);
        let mut held =
            thread.copies_in(numbers.clone()).filter(|it| !thread.has(it.context.number)).count()
                as u64;
        let later =
            &thread.batches[thread.batches.partition_point(|it| it.reach <= numbers.start)..];
        for kept in later.iter().map(|it| &it.numbers).take_while(|it| it.start < numbers.end) {
            held += kept.end.min(numbers.end).saturating_sub(kept.start.max(reach));
            reach = reach.max(kept.end);
        }
        let count = (numbers.end - numbers.start).saturating_sub(held);
        Hole { since: Rfc3339(times.start), until: Rfc3339(times.end), count }
    }
}

impl Gap {
    /// What this gap has in common with another, if anything.
    pub fn overlap(&self, other: &Self) -> Option<Self> {
        let common = |a: &Range<u64>, b: &Range<u64>| a.start.max(b.start)..a.end.min(b.end);
        let (numbers, times) =
            (common(&self.numbers, &other.numbers), common(&self.times, &other.times));
        (!numbers.is_empty())
            .then(|| Self { numbers, times: times.start.min(times.end)..times.end })
    }
}
