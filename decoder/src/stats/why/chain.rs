//! Which of a span's children decided how long it took.
//!
//! Children may run at the same time, and each moment counts for only one: the child that ended
//! last, before its start the one that ended last then, and so on. A moment between those goes to a
//! child that was running then, if there is one.

use super::{causes::TimeByCause, paths::Path};
use std::ops::Range;

/// The time in a path, without that in the paths below it.
pub type Part = (Path, u64);

/// With more parts than this, the children so far become one.
const MAX_PARTS: usize = 4096;

struct Child {
    times: Range<u64>,
    is_cancelled: bool,
    parts: Range<usize>,
    causes: TimeByCause,
}

/// The children of one span that have ended.
#[derive(Default)]
pub struct Chain {
    children: Vec<Child>,
    parts: Vec<Part>,
}

impl Chain {
    pub fn clear(&mut self) {
        self.children.clear();
        self.parts.clear();
    }

    /// `parts` add up to no more than `times`.
    pub fn add(
        &mut self,
        times: Range<u64>,
        is_cancelled: bool,
        parts: &[Part],
        causes: TimeByCause,
    ) {
        if self.parts.len() > MAX_PARTS {
            let start = self.children.iter().map(|it| it.times.start).min().unwrap_or(0);
            let end = self.children.iter().map(|it| it.times.end).max().unwrap_or(0);
            let mut all = Vec::new();
            let causes = self.follow(start..end, &mut all);
            self.children =
                vec![Child { times: start..end, is_cancelled: false, parts: 0..all.len(), causes }];
            self.parts = all;
        }
        let first = self.parts.len();
        self.parts.extend_from_slice(parts);
        self.children.push(Child { times, is_cancelled, parts: first..self.parts.len(), causes });
    }

    /// Replaces `parts` with those of the whole span, which is at `path`: each path once.
    /// Returns the causes of the time in its children.
    #[inline]
    pub fn divide(&mut self, path: Path, times: Range<u64>, parts: &mut Vec<Part>) -> TimeByCause {
        let length = times.end.saturating_sub(times.start);
        parts.clear();
        let causes = if self.children.is_empty() {
            TimeByCause::default()
        } else {
            self.follow(times, parts)
        };
        let own = parts.iter().map(|it| it.1).fold(length, u64::saturating_sub);
        match parts.iter_mut().find(|it| it.0 == path) {
            Some(part) => part.1 += own,
            None => parts.push((path, own)),
        }
        causes
    }

    fn follow(&mut self, times: Range<u64>, parts: &mut Vec<Part>) -> TimeByCause {
        self.children.sort_by_key(|it| it.times.end);
        // From here on, only one that lost a race to a sibling counts as cancelled.
        let mut last_finish = 0;
        for child in &mut self.children {
            last_finish = if child.is_cancelled { last_finish } else { child.times.end };
            child.is_cancelled &= last_finish > child.times.start;
        }
        let mut causes = TimeByCause::default();
        let mut take = |child: Option<&Child>, from: u64, to: u64| {
            let Some(child @ Child { times: own, .. }) = child else { return };
            let taken = own.end.min(to).saturating_sub(own.start.max(from).max(times.start));
            let length = own.end.saturating_sub(own.start);
            let part = |time: u64| match taken == length {
                true => time,
                false => (u128::from(time) * u128::from(taken) / u128::from(length)) as u64,
            };
            if taken > 0 || length == 0 {
                parts.extend(self.parts[child.parts.clone()].iter().map(|it| (it.0, part(it.1))));
                causes.add(&child.causes, part);
            }
        };
        let (mut now, mut passed_over) = (times.end, None::<&Child>);
        for child in self.children.iter().rev() {
            if child.times.end <= now && !child.is_cancelled {
                take(passed_over, child.times.end, now);
                take(Some(child), 0, now);
                now = now.min(child.times.start);
            } else if passed_over.is_none_or(|it| child.times.start < it.times.start) {
                passed_over = Some(child);
            }
        }
        take(passed_over, 0, now);
        parts.sort_unstable_by_key(|it| it.0);
        parts.dedup_by(|later, kept| {
            kept.1 += if later.0 == kept.0 { later.1 } else { 0 };
            later.0 == kept.0
        });
        causes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The parts of a span from 0 to 100, whose children have the paths from 1 on.
    fn parts(children: &[(u64, u64, bool)]) -> Vec<Part> {
        let (mut chain, mut parts) = (Chain::default(), Vec::new());
        for (&(start, end, is_cancelled), path) in children.iter().zip(1..) {
            chain.add(start..end, is_cancelled, &[(path, end - start)], TimeByCause::default());
        }
        chain.divide(0, 0..100, &mut parts);
        parts
    }

    #[test]
    fn each_moment_counts_once() {
        assert_eq!(parts(&[(0, 30, false), (40, 90, false)]), [(1, 30), (2, 50), (0, 20)]);
        assert_eq!(parts(&[(1, 20, false), (1, 95, false)]), [(2, 94), (0, 6)]);
        assert_eq!(parts(&[(0, 90, false), (80, 100, false)]), [(1, 80), (2, 20), (0, 0)]);
    }

    #[test]
    fn the_loser_of_a_race_did_not_decide_but_one_that_timed_out_did() {
        assert_eq!(parts(&[(0, 98, false), (0, 99, true)]), [(1, 98), (2, 1), (0, 1)]);
        assert_eq!(parts(&[(0, 50, true), (50, 100, true)]), [(1, 50), (2, 50), (0, 0)]);
    }

    #[test]
    fn any_number_of_children_takes_bounded_room() {
        let (mut chain, mut parts) = (Chain::default(), Vec::new());
        (0..100_000).for_each(|at| {
            chain.add(at * 10..at * 10 + 7, false, &[(1, 7)], TimeByCause::default())
        });
        assert!(chain.parts.len() <= MAX_PARTS + 1);
        chain.divide(0, 0..1_000_000, &mut parts);
        assert_eq!(parts, [(1, 700_000), (0, 300_000)]);
    }
}
