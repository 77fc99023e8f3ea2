//! Exact counts of the records that can be read, and of those that cannot.

use super::{Entry, RawKind};
use crate::source::{Loss, Run};
use serde::{Serialize, Serializer};

const CAUSES: [Loss; 4] = [Loss::Overwritten, Loss::Dropped, Loss::Damaged, Loss::Elsewhere];

/// How many records are kept and lost. The start and the end of a span or context are one each.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    /// How many records can be read.
    pub kept: u64,
    /// Whether more may be lost than is counted, as the files are cut off.
    pub may_lack_more: bool,
    lost: [u64; CAUSES.len()],
}

impl Counts {
    /// The counts of a thread of `run`, before any record is read.
    pub(crate) fn none_of(run: &Run) -> Self {
        Self { may_lack_more: run.is_cut_off(), ..Self::default() }
    }

    /// How many records cannot be read, for any reason.
    pub fn lost(&self) -> u64 {
        self.lost.into_iter().fold(0, u64::saturating_add)
    }

    /// How many records cannot be read, for each reason.
    pub fn by_cause(&self) -> impl Iterator<Item = (Loss, u64)> {
        CAUSES.into_iter().zip(self.lost)
    }

    #[inline]
    pub(crate) fn add(&mut self, entry: &Entry<'_>) {
        match entry.kind {
            RawKind::Event | RawKind::Begin { .. } | RawKind::End { .. } => self.kept += 1,
            RawKind::Lost { count, cause } => self.lose(cause, count),
            _ => {}
        }
    }

    fn lose(&mut self, cause: Loss, count: u64) {
        self.lost[cause as usize] = self.lost[cause as usize].saturating_add(count);
    }
}

/// Serialises as `events`, `lost`, and a key for each cause of loss.
impl Serialize for Counts {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let causes = self.by_cause().map(|(cause, count)| (cause.as_str(), count));
        to.collect_map([("events", self.kept), ("lost", self.lost())].into_iter().chain(causes))
    }
}

impl<'a> std::iter::Sum<&'a Self> for Counts {
    fn sum<I: Iterator<Item = &'a Self>>(all: I) -> Self {
        let mut total = Self::default();
        for counts in all {
            total.kept += counts.kept;
            total.may_lack_more |= counts.may_lack_more;
            counts.by_cause().for_each(|(cause, count)| total.lose(cause, count));
        }
        total
    }
}

impl Loss {
    /// What became of the records, to follow "were".
    pub(crate) fn fate(self) -> &'static str {
        ["overwritten", "dropped", "lost to damage", "not saved in these files"][self as usize]
    }
}
