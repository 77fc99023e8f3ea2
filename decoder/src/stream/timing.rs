//! What the end of a span tells.

use ringtape_format::{
    causes::{Breakdown, Cause},
    link::{EndDetails, Outcome},
};

/// How a span ended, beside its duration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Finish {
    /// Whether the span succeeded, as far as that is known.
    pub outcome: Outcome,
    /// Whether the span passed its deadline. [`Entry::missed`](super::Entry::missed)
    /// also tells whether it had one.
    pub missed: bool,
    /// How often the span was polled. Zero unless it is the span of a future, or a span of `tracing`
    /// that was entered.
    pub polls: u32,
    /// The time inside all of those polls.
    pub busy: u64,
    /// The time inside the longest poll.
    pub longest_poll: u64,
    /// Where the span's time went, if it was slow and causes were on. For an async span, its long
    /// polls'.
    pub causes: Option<Breakdown>,
}

impl Finish {
    #[inline]
    pub(crate) fn of(details: &EndDetails, causes: Option<Breakdown>) -> Self {
        let &EndDetails { polls, busy, longest_poll, .. } = details;
        Self {
            outcome: details.outcome(),
            missed: details.missed(),
            polls,
            busy,
            longest_poll,
            causes,
        }
    }
}

/// All that the end of a span tells. The lists of worst spans keep only the duration.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// The span's duration in nanoseconds, from its `start:` if it has one.
    pub duration: u64,
    /// Absent if the record that ended the span is gone.
    pub finish: Option<Finish>,
}

impl Timing {
    /// Where the span's time went, if that was recorded.
    pub fn causes(&self) -> Option<Breakdown> {
        self.finish?.causes
    }

    /// The verdict, if the span has [figures](Self::causes).
    pub fn cause(&self) -> Option<Cause> {
        self.causes().map(|causes| causes.verdict(self.duration))
    }
}
