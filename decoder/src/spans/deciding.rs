//! Which of a span's children decided how long it took.
//!
//! Children may run at the same time, and each moment counts for only one: the child that ended
//! last, before its start the one that ended last then, and so on. A moment between those goes to a
//! child that was running then, if there is one.

use std::ops::Range;

/// A child that has ended.
pub(crate) struct Child<T> {
    pub times: Range<u64>,
    pub is_cancelled: bool,
    pub data: T,
}

/// Tells `credit` each stretch of a span's `times` that counts for one of its children.
pub(crate) fn share_out<T>(
    children: &mut [Child<T>],
    times: Range<u64>,
    mut credit: impl FnMut(&Child<T>, Range<u64>),
) {
    children.sort_by_key(|it| it.times.end);
    // From here on, only one that lost a race to a sibling counts as cancelled.
    let mut last_finish = 0;
    for child in &mut *children {
        last_finish = if child.is_cancelled { last_finish } else { child.times.end };
        child.is_cancelled &= last_finish > child.times.start;
    }
    let mut take = |child: Option<&Child<T>>, from: u64, to: u64| {
        let Some(child) = child else { return };
        let taken = child.times.start.max(from).max(times.start)..child.times.end.min(to);
        if !taken.is_empty() || child.times.is_empty() {
            credit(child, taken.start..taken.end.max(taken.start));
        }
    };
    let (mut now, mut passed_over) = (times.end, None::<&Child<T>>);
    for child in children.iter().rev() {
        if child.times.end <= now && !child.is_cancelled {
            take(passed_over, child.times.end, now);
            take(Some(child), 0, now);
            now = now.min(child.times.start);
        } else if passed_over.is_none_or(|it| child.times.start < it.times.start) {
            passed_over = Some(child);
        }
    }
    take(passed_over, 0, now);
}
