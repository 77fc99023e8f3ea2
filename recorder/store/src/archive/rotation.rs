//! When an archive moves on to a new segment.

use std::time::Duration;

/// A segment should be so many times as long as the catalogs that it repeats, or a sample of totals.
pub(super) const REPEATED_SHARE: u64 = 8;

/// When an archive moves on to a new segment, and how much of it is kept.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rotation {
    /// A segment ends once it has this many bytes. With `max_size` it is at most a quarter of that.
    pub size: Option<u64>,
    /// A segment ends once it is this old.
    pub age: Option<Duration>,
    /// The oldest segments go so that all take about this many bytes at most.
    pub max_size: Option<u64>,
}

impl Rotation {
    pub(super) fn segment_size(&self) -> u64 {
        self.size.into_iter().chain(self.max_size.map(|max| max / 4)).min().unwrap_or(u64::MAX)
    }

    /// The size of a segment that must repeat so many bytes. It grows to keep those a small part,
    /// as far as the cap allows, and at least to twice their size.
    pub(super) fn segment_size_after(&self, repeated: u64) -> u64 {
        let roomy = (REPEATED_SHARE * repeated).min(self.max_size.map_or(u64::MAX, |max| max / 2));
        self.segment_size().max(roomy).max(2 * repeated)
    }
}
