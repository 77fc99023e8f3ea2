//! Which of a span's children decided how long it took.
//!
//! Children may run at the same time, and each moment counts for only one: the child that ended last,
//! before its start the child that ended last then, and so on. A moment between those goes to a child
//! that was running then, if there is one.
//!
//! A child that was cancelled because another finished, as in `select!`, was not waited for. One that
//! was cancelled with no such reason ran into a timeout, and counts like any other. If different
//! children were cancelled together, nothing tells which was waited for, and the time is the parent's own.
//! Two ends belong together if they lie in one poll of the parent, or else very near each other.

use std::ops::Range;

/// A child that has ended.
pub(crate) struct EndedChild<T> {
    pub times: Range<u64>,
    pub end: ChildEnd,
    /// A number that is equal for children that have the same name.
    pub name: usize,
    pub data: T,
}

/// How a child ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ChildEnd {
    Finished,
    /// The child was cancelled, and nothing tells by what.
    Cancelled,
    /// The child was cancelled in the poll of its parent that `began` then. It has its own `longest_poll`.
    CancelledInPoll {
        began: u64,
        longest_poll: u64,
    },
}

impl<T> EndedChild<T> {
    fn is_cancelled(&self) -> bool {
        self.end != ChildEnd::Finished
    }

    /// Whether the child ended so near to `time` that one thing may have brought about both.
    fn ended_near(&self, time: u64) -> bool {
        self.times.end.abs_diff(time) <= self.times.end.saturating_sub(self.times.start) / 20
    }

    /// Whether the child was pending at `time`, in the poll that cancelled it, and cannot itself have
    /// taken most of what followed.
    fn was_pending_in_last_poll(&self, time: u64) -> bool {
        let ChildEnd::CancelledInPoll { began, longest_poll } = self.end else { return false };
        began <= time
            && self.times.start < time
            && longest_poll < self.times.end.saturating_sub(time) / 2
    }
}

/// How much a child's end says about what its parent waited for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum EndMeaning {
    /// The child finished, or timed out.
    Waited,
    /// The child was cancelled some time after a sibling finished. It gets only the moments that no
    /// other child has.
    Idle,
    /// The child lost a race, or was cancelled with another, so that nothing tells which was waited
    /// for.
    None,
}

/// The claim of each of `children`, which are in the order of their ends.
fn claims<T>(children: &[EndedChild<T>]) -> Vec<EndMeaning> {
    let mut last_finish = 0;
    let mut claims = Vec::from_iter(children.iter().map(|child| {
        last_finish = if child.is_cancelled() { last_finish } else { child.times.end };
        match child.is_cancelled() && last_finish > child.times.start {
            false => EndMeaning::Waited,
            true if child.ended_near(last_finish) => EndMeaning::None,
            true if child.was_pending_in_last_poll(last_finish) => EndMeaning::None,
            true => EndMeaning::Idle,
        }
    }));
    let mut first = 0;
    let are_cancelled_together = |a: &EndedChild<T>, b: &EndedChild<T>| {
        a.is_cancelled()
            && b.is_cancelled()
            && (a.ended_near(b.times.end) || b.was_pending_in_last_poll(a.times.end))
    };
    for together in children.chunk_by(are_cancelled_together) {
        let claims = &mut claims[first..first + together.len()];
        first += together.len();
        let best = if claims.contains(&EndMeaning::Waited) {
            EndMeaning::Waited
        } else {
            EndMeaning::Idle
        };
        let mut names =
            together.iter().zip(&*claims).filter(|it| *it.1 == best).map(|it| it.0.name);
        if names.next().is_some_and(|first| names.any(|name| name != first)) {
            claims.fill(EndMeaning::None);
        } else if best == EndMeaning::Waited {
            claims
                .iter_mut()
                .filter(|it| **it == EndMeaning::Idle)
                .for_each(|it| *it = EndMeaning::None);
        }
    }
    claims
}

/// Tells `credit` each stretch of a span's `times` that counts for one of its children.
pub(crate) fn share_out<T>(
    children: &mut [EndedChild<T>],
    times: Range<u64>,
    mut credit: impl FnMut(&EndedChild<T>, Range<u64>),
) {
    children.sort_by_key(|it| it.times.end);
    let claims =
        if children.iter().any(EndedChild::is_cancelled) { claims(children) } else { Vec::new() };
    let mut take = |child: Option<&EndedChild<T>>, from: u64, to: u64| {
        let Some(child) = child else { return };
        let taken = child.times.start.max(from).max(times.start)..child.times.end.min(to);
        if !taken.is_empty() || child.times.is_empty() {
            credit(child, taken.start..taken.end.max(taken.start));
        }
    };
    let (mut now, mut passed_over) = (times.end, None::<&EndedChild<T>>);
    for (at, child) in children.iter().enumerate().rev() {
        match claims.get(at).unwrap_or(&EndMeaning::Waited) {
            EndMeaning::Waited if child.times.end <= now => {
                take(passed_over, child.times.end, now);
                take(Some(child), 0, now);
                now = now.min(child.times.start);
            }
            EndMeaning::None => {}
            _ if passed_over.is_some_and(|it| it.times.start <= child.times.start) => {}
            _ => passed_over = Some(child),
        }
    }
    take(passed_over, 0, now);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How much of a span from 0 to 100 counts for each child. A capital letter is a cancelled one.
    fn shares(children: &[(char, u64, u64)]) -> Vec<u64> {
        shares_if(ChildEnd::Cancelled, children)
    }

    fn shares_if(cancelled: ChildEnd, children: &[(char, u64, u64)]) -> Vec<u64> {
        let child = |(data, &(name, start, end)): (usize, &(char, u64, u64))| EndedChild {
            times: start..end,
            end: if name.is_uppercase() { cancelled } else { ChildEnd::Finished },
            name: name as usize,
            data,
        };
        let mut shares = vec![0; children.len()];
        let mut children = Vec::from_iter(children.iter().enumerate().map(child));
        share_out(&mut children, 0..100, |child, taken| {
            shares[child.data] += taken.end - taken.start
        });
        shares
    }

    #[test]
    fn the_loser_of_a_race_did_not_decide() {
        assert_eq!(shares(&[('w', 0, 98), ('S', 0, 99)]), [98, 0]);
        assert_eq!(shares(&[('w', 90, 98), ('S', 0, 99)]), [8, 0]);
    }

    #[test]
    fn ends_in_one_poll_belong_together_however_long_that_takes() {
        let cancelled = |longest_poll| ChildEnd::CancelledInPoll { began: 40, longest_poll };
        assert_eq!(shares_if(cancelled(55), &[('q', 41, 42), ('W', 0, 99)]), [1, 98]);
        let in_poll = |children| shares_if(cancelled(1), children);
        assert_eq!(in_poll(&[('w', 41, 42), ('S', 0, 99)]), [1, 0]);
        assert_eq!(in_poll(&[('W', 0, 42), ('S', 0, 99)]), [0, 0]);
        assert_eq!(in_poll(&[('q', 0, 10), ('W', 0, 99)]), [10, 89]);
        assert_eq!(in_poll(&[('A', 0, 50), ('B', 50, 100)]), [50, 50]);
    }

    #[test]
    fn a_child_that_timed_out_did() {
        assert_eq!(shares(&[('A', 0, 50), ('B', 50, 100)]), [50, 50]);
        assert_eq!(shares(&[('q', 0, 10), ('W', 0, 99)]), [10, 89]);
        assert_eq!(shares(&[('p', 5, 10), ('W', 10, 98), ('S', 0, 99)]), [5, 88, 0]);
        assert_eq!(shares(&[('W', 0, 98), ('W', 0, 99)]), [0, 99]);
    }

    #[test]
    fn of_different_children_that_were_cancelled_together_none_is_blamed() {
        assert_eq!(shares(&[('W', 0, 98), ('S', 0, 99)]), [0, 0]);
    }
}
