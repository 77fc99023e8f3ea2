//! How the time of a span divides among the paths below it, as its children end one by one.

use super::causes::TimeByCause;
use crate::spans::{
    deciding::{ChildEnd, EndedChild, share_out},
    legs::{FreeTime, Leg},
    paths::Path,
};
use std::ops::Range;

/// The time in a path, without that in the paths below it.
pub type PathTime = (Path, u64);

/// With more parts than this, the children so far are merged into one child.
const MAX_PARTS: usize = 4096;

/// The children of one span that have ended.
#[derive(Default)]
pub struct EndedChildren {
    /// The children, each with where its parts are, and with its causes.
    children: Vec<EndedChild<(Range<usize>, TimeByCause)>>,
    parts: Vec<PathTime>,
    /// The times before the children's calls, with their paths.
    befores: Vec<(Range<u64>, Path)>,
}

impl EndedChildren {
    pub fn clear(&mut self) {
        self.children.clear();
        self.parts.clear();
        self.befores.clear();
    }

    /// Adds the time before a child's call. It gets only the moments that no child has.
    pub fn add_before(&mut self, times: Range<u64>, path: Path) {
        if self.befores.len() < MAX_PARTS {
            self.befores.push((times, path));
        }
    }

    /// Adds a child at `path`, whose `parts` add up to no more than its `times`.
    pub fn add(
        &mut self,
        path: Path,
        times: Range<u64>,
        end: ChildEnd,
        parts: &[PathTime],
        causes: TimeByCause,
    ) {
        if self.parts.len() > MAX_PARTS {
            let start = self.children.iter().map(|it| it.times.start).min().unwrap_or(0);
            let end = self.children.iter().map(|it| it.times.end).max().unwrap_or(0);
            let mut all = Vec::new();
            let causes = self.follow(start..end, &mut all, |_| {});
            self.children = vec![EndedChild {
                times: start..end,
                end: ChildEnd::Finished,
                name: path,
                data: (0..all.len(), causes),
            }];
            self.parts = all;
        }
        let first = self.parts.len();
        self.parts.extend_from_slice(parts);
        self.children.push(EndedChild {
            times,
            end,
            name: path,
            data: (first..self.parts.len(), causes),
        });
    }

    /// Replaces `parts` with those of a span from its call on. The span is at `path`, and its `legs`
    /// are at `leg_paths`. Returns the causes of the time in its children, if it has any.
    #[inline]
    pub fn divide(
        children: Option<&mut Self>,
        path: Path,
        times: Range<u64>,
        (legs, leg_paths): (&[Leg<'_>], &[Path]),
        parts: &mut Vec<PathTime>,
    ) -> TimeByCause {
        let (length, mut taken) = (times.end.saturating_sub(times.start), Vec::new());
        let befores = children.as_ref().map(|it| it.befores.clone()).unwrap_or_default();
        let has_more = !(legs.is_empty() && befores.is_empty());
        parts.clear();
        let note = |stretch| taken.extend(has_more.then_some(stretch));
        let causes = children.map(|it| it.follow(times.clone(), parts, note)).unwrap_or_default();
        if has_more {
            let mut free = FreeTime::new(times, &mut taken);
            parts.extend(befores.into_iter().rev().map(|(times, path)| (path, free.take(times))));
            parts.extend(
                leg_paths.iter().copied().zip(free.share_among(legs)).filter(|it| it.1 > 0),
            );
            merge(parts);
        }
        let own = parts.iter().map(|it| it.1).fold(length, u64::saturating_sub);
        match parts.iter_mut().find(|it| it.0 == path) {
            Some(part) => part.1 += own,
            None => parts.push((path, own)),
        }
        causes
    }

    /// Shares out the span's time. `note` gets each stretch that counts for a child.
    fn follow(
        &mut self,
        times: Range<u64>,
        parts: &mut Vec<PathTime>,
        mut note: impl FnMut(Range<u64>),
    ) -> TimeByCause {
        let mut causes = TimeByCause::default();
        share_out(&mut self.children, times, |EndedChild { times, data, .. }, taken| {
            note(taken.clone());
            let (taken, length) = (taken.end - taken.start, times.end.saturating_sub(times.start));
            let part = |time: u64| match taken == length {
                true => time,
                false => (u128::from(time) * u128::from(taken) / u128::from(length)) as u64,
            };
            parts.extend(self.parts[data.0.clone()].iter().map(|it| (it.0, part(it.1))));
            causes.add(&data.1, part);
        });
        merge(parts);
        causes
    }
}

/// Adds up the parts that have the same path.
fn merge(parts: &mut Vec<PathTime>) {
    parts.sort_unstable_by_key(|it| it.0);
    parts.dedup_by(|later, kept| {
        kept.1 += if later.0 == kept.0 { later.1 } else { 0 };
        later.0 == kept.0
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The parts of a span from 0 to 100, whose children have the paths from 1 on.
    fn parts(children: &[(u64, u64)]) -> Vec<PathTime> {
        let (mut chain, mut parts) = (EndedChildren::default(), Vec::new());
        for (&(start, end), path) in children.iter().zip(1..) {
            chain.add(
                path,
                start..end,
                ChildEnd::Finished,
                &[(path, end - start)],
                TimeByCause::default(),
            );
        }
        EndedChildren::divide(Some(&mut chain), 0, 0..100, (&[], &[]), &mut parts);
        parts
    }

    #[test]
    fn each_moment_counts_once() {
        assert_eq!(parts(&[(0, 30), (40, 90)]), [(1, 30), (2, 50), (0, 20)]);
        assert_eq!(parts(&[(1, 20), (1, 95)]), [(2, 94), (0, 6)]);
        assert_eq!(parts(&[(0, 90), (80, 100)]), [(1, 80), (2, 20), (0, 0)]);
    }

    #[test]
    fn any_number_of_children_takes_bounded_room() {
        let (mut chain, mut parts) = (EndedChildren::default(), Vec::new());
        (0..100_000).for_each(|at| {
            chain.add(
                1,
                at * 10..at * 10 + 7,
                ChildEnd::Finished,
                &[(1, 7)],
                TimeByCause::default(),
            )
        });
        assert!(chain.parts.len() <= MAX_PARTS + 1);
        EndedChildren::divide(Some(&mut chain), 0, 0..1_000_000, (&[], &[]), &mut parts);
        assert_eq!(parts, [(1, 700_000), (0, 300_000)]);
    }
}
