//! Threads that tell the same story, such as the idle workers of a pool.

use crate::{
    source::{Run, ThreadLog, Trace},
    stream::Tail,
};
use std::collections::BTreeMap;

/// Fewer threads are listed one by one.
const MIN_FOLDED: usize = 3;
/// And so are fewer that have only their last event's site in common.
const MIN_FOLDED_BY_SITE: usize = 8;

/// One thread, or several that ended up alike.
pub struct Alike<'t> {
    pub threads: Vec<&'t ThreadLog>,
    /// Of several: the latest event of any, and the scopes that have been open longest.
    pub tail: Tail<'t>,
}

impl Alike<'_> {
    /// Their names, with a `*` for the numbers in which they differ. Not escaped.
    pub fn names(&self) -> String {
        let mut names = Vec::from_iter(self.threads.iter().map(|it| it.name.clone()));
        if names.iter().any(|name| *name != names[0]) {
            names = names.iter().map(|name| pattern(name)).collect();
        }
        names.sort();
        names.dedup();
        let named = |name: String| if name.is_empty() { "without a name".to_owned() } else { name };
        crate::amount::listed(names.into_iter().map(named), 3)
    }
}

fn pattern(name: &str) -> String {
    let mut pattern: Vec<char> = name.replace(|c: char| c.is_ascii_digit(), "*").chars().collect();
    pattern.dedup_by(|a, b| (*a, *b) == ('*', '*'));
    pattern.into_iter().collect()
}

type Ended<'t> = (&'t ThreadLog, Tail<'t>);

/// A run's threads but for the one that stands `apart`, each alone.
pub fn each_thread<'t>(
    trace: &'t Trace,
    run: &'t Run,
    apart: Option<&ThreadLog>,
) -> Vec<Alike<'t>> {
    ends(trace, run, apart).map(alone).collect()
}

/// The same, with those folded whose names differ only in numbers, and whose open scopes are of the
/// same sites. Those with open scopes come first.
pub fn alike_threads<'t>(
    trace: &'t Trace,
    run: &'t Run,
    apart: Option<&ThreadLog>,
) -> Vec<Alike<'t>> {
    let sites =
        |tail: &Tail<'_>| Vec::from_iter(tail.open.iter().map(|it| it.entry.site.map(|it| it.id)));
    let by_name = |(thread, tail): &Ended<'_>| (pattern(&thread.name), sites(tail));
    let by_site = |(_, tail): &Ended<'_>| {
        (tail.last.as_ref().and_then(|it| it.entry.site).map(|it| it.id), sites(tail))
    };
    let mut all = Vec::new();
    let rest = fold(ends(trace, run, apart).collect(), by_name, MIN_FOLDED, &mut all);
    let rest = fold(rest, by_site, MIN_FOLDED_BY_SITE, &mut all);
    all.extend(rest.into_iter().map(alone));
    all.sort_by_key(|it| (it.tail.open.is_empty(), it.threads[0].serial));
    all
}

fn ends<'t>(
    trace: &'t Trace,
    run: &'t Run,
    apart: Option<&ThreadLog>,
) -> impl Iterator<Item = Ended<'t>> {
    let apart = apart.map(|it| it.serial);
    run.threads.iter().zip(trace.tails(run)).filter(move |(it, _)| Some(it.serial) != apart)
}

fn alone<'t>((thread, tail): Ended<'t>) -> Alike<'t> {
    Alike { threads: vec![thread], tail }
}

/// Folds each set of at least `least` that share a key, and returns the others.
fn fold<'t, K: Ord>(
    ends: Vec<Ended<'t>>,
    key: impl Fn(&Ended<'t>) -> K,
    least: usize,
    folded: &mut Vec<Alike<'t>>,
) -> Vec<Ended<'t>> {
    let mut sets = BTreeMap::<K, Vec<Ended<'t>>>::new();
    ends.into_iter().for_each(|end| sets.entry(key(&end)).or_default().push(end));
    let (large, small): (Vec<_>, Vec<_>) = sets.into_values().partition(|set| set.len() >= least);
    for set in large {
        let (threads, mut tails): (Vec<_>, Vec<_>) = set.into_iter().unzip();
        let last = tails.iter_mut().filter_map(|it| it.last.take()).max_by_key(|it| it.entry.time);
        let oldest = tails.into_iter().min_by_key(|it| it.open.last().map(|it| it.entry.time));
        folded.push(Alike { threads, tail: Tail { last, ..oldest.unwrap_or_default() } });
    }
    small.into_iter().flatten().collect()
}
