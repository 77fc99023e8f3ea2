//! Where a span's own time went: into which spans inside it, and into which stretch without a record.

use super::{SlowSpan, as_text};
use crate::{
    spans::{
        Closed,
        paths::{Path, Paths, ROOT},
    },
    stream::{RawKind, Record, RecordRef},
};
use ringtape_format::order::OrderBy;
use serde::Serialize;
use std::{cmp::Reverse, collections::BTreeMap};

/// Deeper spans count only as a part of those around them.
const LEVELS: usize = 4;
const LONGEST: usize = 5;

/// The spans of one name directly inside the slow span, or inside other such spans.
#[derive(Serialize)]
pub struct Children<'t> {
    /// The name. Not escaped.
    pub name: &'t str,
    /// How many such spans there are.
    pub count: u64,
    /// The sum of their durations.
    pub total_ns: u64,
    /// The duration of the longest of these spans.
    pub max_ns: u64,
    /// The longest of these spans.
    pub longest: Record<'t>,
    /// The spans directly inside these spans, by total time.
    pub children: Vec<Self>,
}

/// A stretch in which the span's thread recorded nothing.
#[derive(Serialize)]
pub struct Silence<'t> {
    /// How long the silence lasted.
    pub duration_ns: u64,
    /// When the silence began.
    #[serde(serialize_with = "as_text")]
    pub time_ns: u64,
    /// The record that the silence follows.
    pub after: Record<'t>,
}

/// Where a span's own time went. That is known only for a plain span, and lacks whatever its thread has
/// lost.
#[derive(Default, Serialize)]
pub struct Inside<'t> {
    /// The children by total time, greatest first.
    pub children: Vec<Children<'t>>,
    /// The longest single spans directly inside the slow span, longest first.
    pub longest_children: Vec<Record<'t>>,
    /// The longest stretch without a record.
    pub longest_silence: Option<Silence<'t>>,
}

impl Inside<'_> {
    /// How much of the slow span's duration lies after its call, and in no child.
    pub fn outside_children(&self, span: &SlowSpan<'_>) -> u64 {
        let others = self.children.iter().map(|it| it.total_ns).chain(span.before());
        others.fold(span.duration, u64::saturating_sub)
    }
}

/// Works out an [`Inside`].
pub(super) struct InsideTally<'t> {
    inside: Inside<'t>,
    paths: Paths<'t>,
    by_path: BTreeMap<Path, Children<'t>>,
    previous: Option<Record<'t>>,
}

impl<'t> InsideTally<'t> {
    pub fn new() -> Self {
        Self {
            inside: Inside::default(),
            paths: Paths::new(),
            by_path: BTreeMap::new(),
            previous: None,
        }
    }

    /// Takes in the thread's next record, from the span's start to its end.
    pub fn see(&mut self, record: &RecordRef<'t, '_>) {
        if matches!(record.kind, RawKind::Lost { .. } | RawKind::Open { .. }) {
            self.previous = None;
            return;
        }
        let Some(previous) = &mut self.previous else {
            self.previous = Some(record.keep());
            return;
        };
        let (duration_ns, time_ns) =
            (record.mono.saturating_sub(previous.entry.mono), previous.entry.time);
        let longest = &mut self.inside.longest_silence;
        if longest.as_ref().is_none_or(|longest| duration_ns > longest.duration_ns) {
            *longest = Some(Silence { duration_ns, time_ns, after: previous.clone() });
        }
        previous.entry = *record.entry;
        record.payload.clone_into(&mut previous.payload);
    }

    /// The path of a span that begins inside the path `above`, unless it is too deep.
    pub fn begin(&mut self, above: Path, name: &'t str) -> Option<Path> {
        (self.paths.upwards(above).count() < LEVELS).then(|| self.paths.below(above, name))
    }

    /// Counts a span that ended inside the slow span.
    pub fn end<T>(&mut self, path: Path, closed: &Closed<'t, T>, duration: u64) {
        let longest = &mut self.inside.longest_children;
        let rank = longest.partition_point(|it| it.entry.duration() >= Some(duration));
        if self.paths.above(path) == ROOT && rank < LONGEST {
            longest.insert(rank, closed.whole());
            longest.truncate(LONGEST);
        }
        let all = self.by_path.entry(path).or_insert_with(|| {
            let (name, longest) = (self.paths.name(path), closed.whole());
            Children {
                name,
                count: 0,
                total_ns: 0,
                max_ns: duration,
                longest,
                children: Vec::new(),
            }
        });
        if duration > all.max_ns {
            (all.max_ns, all.longest) = (duration, closed.whole());
        }
        (all.count, all.total_ns) = (all.count + 1, all.total_ns.saturating_add(duration));
    }

    /// Spans that outlasted the slow span are left out, with all that is inside them.
    pub fn finish(mut self) -> Inside<'t> {
        while let Some((path, mut all)) = self.by_path.pop_last() {
            all.children.order_by_key(|it| Reverse(it.total_ns));
            match self.paths.above(path) {
                ROOT => self.inside.children.push(all),
                above => self.by_path.get_mut(&above).map_or((), |it| it.children.push(all)),
            }
        }
        self.inside.children.order_by_key(|it| Reverse(it.total_ns));
        self.inside
    }
}
