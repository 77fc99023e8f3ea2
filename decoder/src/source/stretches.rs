//! Whether the files hold all that a run's drain has saved, so that what they lack was overwritten.

use std::collections::{BTreeMap, HashSet};

/// A part of a run that an archive holds without a break. Its bounds are how many records had been
/// archived or lost by then, so a segment starts where the one before it ends.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub start: u64,
    pub end: u64,
    /// Whether the archive says that a further segment follows.
    pub is_continued: bool,
}

/// What a run's files have said of the part that each holds.
#[derive(Default)]
pub struct Stretches {
    /// The stretches, by start and file.
    all: BTreeMap<(u64, usize), Stretch>,
    has_snapshot: bool,
    /// Whether a snapshot was made from a part of the run.
    has_excerpt: bool,
    has_damage: bool,
}

impl Stretches {
    /// Takes in what the trace's file number `file` holds by now.
    pub fn add(&mut self, file: usize, stretches: &[Stretch], is_damaged: bool) {
        self.all.extend(stretches.iter().map(|&stretch| ((stretch.start, file), stretch)));
        self.has_damage |= is_damaged;
    }

    pub fn add_snapshot(&mut self, is_excerpt: bool) {
        self.has_snapshot = true;
        self.has_excerpt |= is_excerpt;
    }

    /// Whether no archive has any of the run.
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Whether records that the files lack may be in others.
    pub fn are_partial(&self, has_ring: bool) -> bool {
        let mut ends = HashSet::from([0]);
        for stretch in self.all.values() {
            if !ends.contains(&stretch.start) {
                return true;
            }
            ends.insert(stretch.end);
        }
        let last = self.all.values().max_by_key(|it| (it.end, !it.is_continued));
        // Later segments are missed only if another file shows that the run went on.
        let lacks_later = |last: &Stretch| last.is_continued && (has_ring || self.has_snapshot);
        self.has_damage || last.map_or(self.has_excerpt, lacks_later)
    }
}
