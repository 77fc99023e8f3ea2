//! What tells one span from all others, and how people write that.

use crate::source::Run;
use ringtape_format::link::Link;
use serde::{Serialize, Serializer};
use std::{fmt, str::FromStr};

/// In a link, the thread of a span that is known by the number that `tracing` gave it.
pub(super) const NUMBERED_BY_TRACING: u32 = u32::MAX;

/// Tells a span or context from all others of its trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SpanId {
    /// [`Run::index`]
    pub run: u32,
    /// The serial number of the thread that began the span. Zero for a span of `tracing` in a run
    /// without polls, where only its field `span.id` ties other records to it.
    pub thread: u32,
    /// The number of the record that began the span, or else its field `span.id`.
    pub number: u64,
}

impl SpanId {
    #[inline]
    pub(crate) fn of_link(run: &Run, link: Link) -> Option<Self> {
        let thread = if link.thread() == NUMBERED_BY_TRACING { 0 } else { link.thread() };
        (!link.is_none()).then_some(Self { run: run.index as u32, thread, number: link.number })
    }

    /// Whether the files hold the record that began the span.
    pub fn has_start_in(self, run: &Run) -> bool {
        run.thread(self.thread).is_some_and(|thread| thread.has(self.number))
    }

    /// Appends the id as `3-1042`, which is unique within its run.
    #[inline]
    pub fn write(self, out: &mut Vec<u8>) {
        out.extend_from_slice(itoa::Buffer::new().format(self.thread).as_bytes());
        out.push(b'-');
        out.extend_from_slice(itoa::Buffer::new().format(self.number).as_bytes());
    }
}

impl fmt::Display for SpanId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.thread, self.number)
    }
}

impl Serialize for SpanId {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

/// Parses the id of a span of the first run. Any brackets and quotes that were copied with it are left
/// out.
impl FromStr for SpanId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bare = text.trim_matches(|it: char| !it.is_alphanumeric());
        let bare = bare.strip_prefix("span").unwrap_or(bare).trim_start();
        // A bare number is a field `span.id`.
        let (thread, number) = bare.split_once(['-', '‐', '‑', '–', '−']).unwrap_or(("0", bare));
        let parts = thread.trim().parse().ok().zip(number.trim().parse().ok());
        let id = parts.map(|(thread, number)| Self { run: 0, thread, number });
        id.ok_or("expected an id such as 3-1042, with the numbers of a thread and of a record")
    }
}
