//! What ties records to async spans: which span a thread is in, and how each span ended.

use crate::{
    causes::Breakdown,
    record::{End, Record, control},
    wire::Malformed,
};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// Names a span, by the record that began it.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout,
)]
#[repr(C)]
pub struct Link {
    /// The number of the record that began the span.
    pub number: u64,
    /// The serial of that record's thread in the low half, and then the record's site.
    origin: u64,
}

impl Link {
    /// No span.
    pub const NONE: Self = Self { number: 0, origin: 0 };

    /// The span that a thread's record of this number and site began.
    #[inline(always)]
    pub const fn new(thread: u32, number: u64, site: u16) -> Self {
        Self { number, origin: thread as u64 | (site as u64) << 32 }
    }

    /// The serial number of the thread that began the span.
    #[inline(always)]
    pub const fn thread(self) -> u32 {
        self.origin as u32
    }

    /// The site that began the span, or zero if that is not known.
    pub const fn site(self) -> u16 {
        (self.origin >> 32) as u16
    }

    /// Whether both links name the same span. Their sites may differ, as late fields change a span's
    /// site.
    #[inline(always)]
    pub const fn is_same_span(self, other: Self) -> bool {
        self.number == other.number && self.thread() == other.thread()
    }

    /// Whether the link names no span.
    #[inline(always)]
    pub const fn is_none(self) -> bool {
        self.origin == 0
    }
}

/// The span that a thread works for, whatever scopes it had open before.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout,
)]
#[repr(C)]
pub struct Entered {
    /// The entered span, or none.
    pub span: Link,
    /// Only the thread's scopes that began from this number on lie inside the entered span.
    pub since: u64,
}

impl Entered {
    /// How every thread starts.
    pub const NONE: Self = Self { span: Link::NONE, since: 0 };

    /// What a control record changes the entered span to, if anything. `next` is the thread's next
    /// number.
    #[inline]
    pub fn after(record: &Record<'_>, next: u64) -> Result<Option<Self>, Malformed> {
        Ok(Some(match record.site {
            control::ENTER => Self { span: record.parse()?.0, since: next },
            control::LEAVE if record.payload.is_empty() => Self::NONE,
            control::LEAVE | control::INSIDE => record.parse()?.0,
            _ => return Ok(None),
        }))
    }

    /// The span that the thread's next record lies in, given its innermost open plain span.
    #[inline(always)]
    pub fn innermost(&self, plain: Option<Link>) -> Link {
        plain.filter(|plain| plain.number >= self.since).unwrap_or(self.span)
    }
}

/// What comes before the values that a span gains after its start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Late {
    /// The span, with the site that has all its fields so far.
    pub span: Link,
    /// How many such records the span has had, with this one.
    pub sequence: u64,
}

/// How a span ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Outcome {
    /// The span ended in none of the other ways.
    #[default]
    Ok,
    /// The span was told of an error, or its function returned one under `#[timed(err)]`.
    Error,
    /// The span's future was dropped unfinished.
    Cancelled,
    /// A panic unwound through the span.
    Panicked,
    /// Nothing told how the span ended: it may have succeeded, failed or been cancelled.
    Unknown,
}

impl Outcome {
    /// The word that JSON and `--where` have for the outcome, such as `cancelled`.
    pub const fn as_str(self) -> &'static str {
        ["ok", "error", "cancelled", "panicked", "unknown"][self as usize]
    }

    /// Whether the outcome is [`Error`](Self::Error) or [`Panicked`](Self::Panicked).
    #[inline(always)]
    pub const fn is_failure(self) -> bool {
        matches!(self, Self::Error | Self::Panicked)
    }
}

/// Each outcome, by its code.
pub const OUTCOMES: [Outcome; 5] =
    [Outcome::Ok, Outcome::Error, Outcome::Cancelled, Outcome::Panicked, Outcome::Unknown];

/// What follows an [`End`]. A record may stop anywhere in these details, and the rest is then zero.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout,
)]
#[repr(C)]
pub struct EndDetails {
    /// An index into [`OUTCOMES`] in the low half, plus [`MISSED`](Self::MISSED).
    pub outcome: u32,
    /// How often the span's future was polled.
    pub polls: u32,
    /// The nanoseconds inside those polls.
    pub busy: u64,
    /// The nanoseconds of the longest poll.
    pub longest_poll: u64,
    /// The span that an async span began in.
    pub parent: Link,
}

impl EndDetails {
    /// The bit of `outcome` which says that the span passed its deadline.
    pub const MISSED: u32 = 1 << 16;
    /// The length of [`with_causes`](Self::with_causes).
    pub const LEN_WITH_CAUSES: usize = size_of::<Self>() + Breakdown::WORDS * 8;

    /// The details of a record that ends a span.
    #[inline]
    pub fn of(record: &Record<'_>) -> Self {
        Self::read(record.payload.get(size_of::<End>()..).unwrap_or_default())
    }

    /// The details that `bytes` start with. What they do not reach is zero.
    #[inline]
    pub fn read(bytes: &[u8]) -> Self {
        let mut details = Self::default();
        if !bytes.is_empty() {
            let len = bytes.len().min(size_of::<Self>());
            details.as_mut_bytes()[..len].copy_from_slice(&bytes[..len]);
        }
        details
    }

    /// The causes that follow the details in the record that ends a slow span.
    #[inline]
    pub fn causes_in(record: &Record<'_>) -> Option<Breakdown> {
        let bytes = record.payload.get(size_of::<End>() + size_of::<Self>()..)?;
        Breakdown::from_words(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes))
    }

    /// These details and `causes`, as a record has them.
    pub fn with_causes(self, causes: &Breakdown) -> [u8; Self::LEN_WITH_CAUSES] {
        let mut bytes = [0; _];
        let (details, rest) = bytes.split_at_mut(size_of::<Self>());
        details.copy_from_slice(self.as_bytes());
        rest.copy_from_slice(causes.to_words().as_bytes());
        bytes
    }

    /// How the span ended. An outcome from a later release counts as an error.
    #[inline]
    pub fn outcome(&self) -> Outcome {
        OUTCOMES.get(usize::from(self.outcome as u16)).copied().unwrap_or(Outcome::Error)
    }

    /// Whether the span had a deadline, and passed it.
    #[inline]
    pub fn missed(&self) -> bool {
        self.outcome & Self::MISSED != 0
    }
}
