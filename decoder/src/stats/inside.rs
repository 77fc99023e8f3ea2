//! Where a span's own time went: into which spans inside it, and into which stretch without a record.

use crate::{
    spans::Closed,
    stream::{RawKind, Record, RecordRef},
};
use std::cmp::Reverse;

/// Deeper spans count only as a part of those around them.
const LEVELS: usize = 4;
const LONGEST: usize = 5;

/// The spans of one name directly inside the slow one, or inside other such spans.
pub struct Children<'t> {
    pub name: &'t str,
    pub count: u64,
    pub total: u64,
    /// A `Begin` with its duration.
    pub longest: Record<'t>,
    pub inner: Vec<Self>,
}

/// A stretch in which the span's thread recorded nothing.
pub struct Silence<'t> {
    /// The record that it follows.
    pub after: Record<'t>,
    pub duration: u64,
}

/// It is known only for a plain span, and lacks whatever its thread has lost.
#[derive(Default)]
pub struct Inside<'t> {
    /// At each level by total time, greatest first.
    pub children: Vec<Children<'t>>,
    /// The longest single spans directly inside it, longest first.
    pub longest: Vec<Record<'t>>,
    pub silence: Option<Silence<'t>>,
    previous: Option<Record<'t>>,
}

impl<'t> Inside<'t> {
    /// Takes in the thread's next record, from the span's start to its end.
    pub(super) fn follow(&mut self, record: &RecordRef<'t, '_>) {
        if matches!(record.kind, RawKind::Lost { .. } | RawKind::Open { .. }) {
            self.previous = None;
            return;
        }
        let Some(previous) = &mut self.previous else {
            self.previous = Some(record.keep());
            return;
        };
        let duration = record.mono.saturating_sub(previous.entry.mono);
        if self.silence.as_ref().is_none_or(|longest| duration > longest.duration) {
            self.silence = Some(Silence { after: previous.clone(), duration });
        }
        previous.entry = *record.entry;
        record.payload.clone_into(&mut previous.payload);
    }

    /// Counts a span of the thread, if it ended inside the one that began with record `own`.
    pub(super) fn close<T>(
        &mut self,
        closed: &Closed<'t, '_, T>,
        payload: &[u8],
        own: u64,
    ) -> Option<()> {
        let at = closed.around.binary_search_by_key(&own, |it| it.entry.number).ok()?;
        let parents = closed.around[at + 1..].iter().map(|it| &it.entry).filter(|it| it.is_span());
        let (duration, depth) = (closed.duration()?, parents.clone().take(LEVELS).count());
        (depth < LEVELS).then_some(())?;
        let keep = || {
            let mut entry = closed.span.entry;
            entry.time = entry.began();
            entry.complete(closed.timing());
            Record { entry, payload: payload.to_vec() }
        };
        let rank = self.longest.partition_point(|it| it.entry.duration() >= Some(duration));
        if depth == 0 && rank < LONGEST {
            self.longest.insert(rank, keep());
            self.longest.truncate(LONGEST);
        }
        let mut level = &mut self.children;
        for entry in parents {
            level = &mut Children::find(level, &entry.site?.name, keep).inner;
        }
        let children = Children::find(level, &closed.span.entry.site?.name, keep);
        if children.count == 0 || children.longest.entry.duration() < Some(duration) {
            children.longest = keep();
        }
        children.count += 1;
        children.total = children.total.saturating_add(duration);
        Some(())
    }

    pub(super) fn finish(&mut self) {
        Children::sort(&mut self.children);
    }
}

impl<'t> Children<'t> {
    fn find<'c>(
        all: &'c mut Vec<Self>,
        name: &'t str,
        stand_in: impl Fn() -> Record<'t>,
    ) -> &'c mut Self {
        let at = all.iter().position(|it| it.name == name).unwrap_or_else(|| {
            all.push(Self { name, count: 0, total: 0, longest: stand_in(), inner: Vec::new() });
            all.len() - 1
        });
        &mut all[at]
    }

    /// Those that outlasted the slow span go, with all that is inside them.
    fn sort(all: &mut Vec<Self>) {
        all.retain(|it| it.count > 0);
        all.sort_by_key(|it| Reverse(it.total));
        all.iter_mut().for_each(|it| Self::sort(&mut it.inner));
    }

    pub fn max(&self) -> u64 {
        self.longest.entry.duration().unwrap_or(0)
    }
}
