//! What a lane knows of the totals that go with the histogram of a span.

use ringtape_format::catalog::MetricKind;
use std::{cell::Cell, sync::atomic::AtomicUsize};

/// The kinds of metric from this one on go with a span's histogram.
const FIRST_PART: usize = MetricKind::Cancelled as usize;

pub struct SpanParts {
    /// The least and the greatest deadline that this lane has told the totals of.
    deadlines: Cell<(u64, u64)>,
    ids: [AtomicUsize; 1 + MetricKind::Failed as usize - FIRST_PART],
}

impl SpanParts {
    pub fn new() -> Self {
        Self { deadlines: Cell::new((u64::MAX, 0)), ids: Default::default() }
    }

    /// Where the id of the metric of this kind is kept, once it is known.
    pub fn id(&self, kind: MetricKind) -> &AtomicUsize {
        &self.ids[kind as usize - FIRST_PART]
    }

    /// Whether the totals' range of deadlines includes `deadline`.
    #[inline(always)]
    pub fn has_seen_deadline(&self, deadline: u64) -> bool {
        let (least, greatest) = self.deadlines.get();
        (least..=greatest).contains(&deadline)
    }

    pub fn note_deadline(&self, deadline: u64) {
        self.deadlines.update(|(least, greatest)| (least.min(deadline), greatest.max(deadline)));
    }
}
