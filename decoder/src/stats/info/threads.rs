//! Where each thread of a run was at the end, and which tell the same story, as a pool's idle workers do.

use super::Info;
use crate::{
    amount,
    source::{Run, ThreadLog, Trace},
    stream::{Counts, Record, Rfc3339, Tail},
};
use ringtape_format::order::OrderBy;
use serde::Serialize;
use std::collections::BTreeMap;

/// The fewest threads that are folded. Fewer threads are listed one by one.
const MIN_FOLDED: usize = 3;
/// The fewest threads that are folded if they have only their last event's site in common.
const MIN_FOLDED_BY_SITE: usize = 8;

/// One thread of a run.
#[derive(Serialize)]
pub struct ThreadInfo<'t> {
    /// Where the thread's records lie.
    #[serde(skip)]
    pub log: &'t ThreadLog,
    /// The system's id for the thread.
    pub tid: u32,
    /// The thread's latest name, which may be empty.
    pub name: &'t str,
    /// When the thread's history in the files begins, not counting stories and kept warnings and
    /// errors.
    pub kept_from: Option<Rfc3339>,
    /// The thread's last event and its open spans.
    #[serde(flatten)]
    pub tail: Tail<'t>,
    /// How many of the thread's records are kept and lost.
    #[serde(flatten)]
    pub counts: Counts,
}

impl<'t> ThreadInfo<'t> {
    /// All threads of a run. `counts` are by thread index.
    pub(super) fn all(trace: &'t Trace, run: &'t Run, counts: &[Counts]) -> Vec<Self> {
        let describe = |(log, tail): (&'t ThreadLog, _)| {
            let kept_from = run.history_start(log).map(Rfc3339);
            Self { log, tid: log.tid, name: &log.name, kept_from, tail, counts: counts[log.index] }
        };
        run.threads.iter().zip(trace.tails(run)).map(describe).collect()
    }

    /// Whether stories or kept warnings hold some of the thread's records from before
    /// [`Self::kept_from`].
    pub fn has_earlier_records(&self) -> bool {
        let Some(first) = self.log.batches.iter().find(|it| !it.is_excerpt) else { return false };
        let earlier = 0..first.numbers.start;
        self.log.batches.iter().any(|it| earlier.contains(&it.numbers.start))
            || self.log.copies_in(earlier).next().is_some()
    }

    fn open_sites(&self) -> Vec<Option<u16>> {
        self.tail.open.iter().map(site_id).collect()
    }
}

/// One thread, or several that ended up alike. It is never empty.
pub struct Alike<'i, 't>(pub Vec<&'i ThreadInfo<'t>>);

impl<'i, 't> Alike<'i, 't> {
    /// The threads' names, with a `*` for the numbers in which they differ.
    pub fn names(&self) -> String {
        let differ = self.0.iter().any(|it| it.name != self.0[0].name);
        let name = |it: &&ThreadInfo<'_>| match it.name {
            "" => "without a name".to_owned(),
            name if differ => pattern(name),
            name => name.to_owned(),
        };
        let names = std::collections::BTreeSet::from_iter(self.0.iter().map(name));
        amount::listed(names.into_iter(), 3)
    }

    /// The sum of the threads' counts.
    pub fn counts(&self) -> Counts {
        self.0.iter().map(|it| &it.counts).sum()
    }

    /// The latest event of any of the threads.
    pub fn last_event(&self) -> Option<&'i Record<'t>> {
        self.0.iter().filter_map(|it| it.tail.last.as_ref()).max_by_key(|it| it.entry.time)
    }

    /// The tail of the thread that has been in its innermost scope for longest.
    pub fn longest_open(&self) -> &'i Tail<'t> {
        let tails = self.0.iter().map(|it| &it.tail);
        tails.min_by_key(|it| it.open.last().map(|it| it.entry.time)).unwrap_or(&self.0[0].tail)
    }
}

impl<'t> Info<'t> {
    /// The threads but for the [culprit](Self::culprit), each alone.
    pub fn other_threads(&self) -> impl Iterator<Item = &ThreadInfo<'t>> {
        let culprit = self.culprit().map(|it| it.log.index);
        self.threads.iter().filter(move |it| Some(it.log.index) != culprit)
    }

    /// The [other threads](Self::other_threads), with those folded whose names differ only in
    /// numbers, and whose open scopes are of the same sites. Those with open scopes come first.
    pub fn alike_threads(&self) -> Vec<Alike<'_, 't>> {
        let by_name = |it: &ThreadInfo<'_>| (pattern(it.name), it.open_sites());
        let by_site =
            |it: &ThreadInfo<'_>| (it.tail.last.as_ref().and_then(site_id), it.open_sites());
        let mut all = Vec::new();
        let rest = fold(self.other_threads().collect(), by_name, MIN_FOLDED, &mut all);
        let rest = fold(rest, by_site, MIN_FOLDED_BY_SITE, &mut all);
        all.extend(rest.into_iter().map(|thread| Alike(vec![thread])));
        all.order_by_key(|it| (it.0[0].tail.open.is_empty(), it.0[0].log.serial));
        all
    }
}

fn site_id(record: &Record<'_>) -> Option<u16> {
    record.entry.site.map(|site| site.id)
}

/// A name with a `*` for each number in it.
fn pattern(name: &str) -> String {
    let mut pattern: Vec<char> = name.replace(|c: char| c.is_ascii_digit(), "*").chars().collect();
    pattern.dedup_by(|a, b| (*a, *b) == ('*', '*'));
    pattern.into_iter().collect()
}

/// Folds each set of at least `least` threads that share a key, and returns the others.
fn fold<'i, 't, K: Ord>(
    threads: Vec<&'i ThreadInfo<'t>>,
    key: impl Fn(&ThreadInfo<'t>) -> K,
    least: usize,
    folded: &mut Vec<Alike<'i, 't>>,
) -> Vec<&'i ThreadInfo<'t>> {
    let mut sets = BTreeMap::<K, Vec<_>>::new();
    threads.into_iter().for_each(|thread| sets.entry(key(thread)).or_default().push(thread));
    let (large, small): (Vec<_>, Vec<_>) = sets.into_values().partition(|set| set.len() >= least);
    folded.extend(large.into_iter().map(Alike));
    small.concat()
}
