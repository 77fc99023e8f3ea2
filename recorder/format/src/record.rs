//! Records: an eight-byte head and a payload, back to back and unaligned.
//!
//! ```text
//! bits  0..16  the site's id, or a control record's kind
//!      16..29  the length, head included
//!      29..32  the role
//!      32..64  the low half of the counter; the anchor in force gives the rest
//! ```

use crate::wire::{Malformed, Put, Reader};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// The bytes before a payload.
pub const HEAD: usize = 8;
/// The most values that one event has.
pub const MAX_FIELDS: usize = 128;
/// The most bytes that an event's values take.
pub const MAX_PAYLOAD: usize = 4096;
/// How much of a span's payload is kept in [`Open`] records and among the worst spans.
pub const KEPT_PAYLOAD: usize = 80;
/// How many open scopes of one thread are restated in each chunk.
pub const MAX_OPEN: usize = 32;

/// The kinds of [`Role::Control`] records. A reader skips those that it does not know.
pub mod control {
    /// An [`Anchor`](super::Anchor) for the records after it.
    pub const ANCHOR: u16 = 1;
    /// Eight bytes: the process's CPU time in nanoseconds, for the next record.
    pub const CPU_TIME: u16 = 2;
    /// Eight bytes: this many numbered records were left out on purpose, by a filtered snapshot.
    pub const SKIPPED: u16 = 3;
    /// The thread's name for the records after it: UTF-8, up to a zero or the end.
    pub const THREAD_NAME: u16 = 4;
    /// Only among [copies](crate::severe): the serial number, id and name of their thread.
    pub const THREAD: u16 = 6;
    /// A [`Link`](crate::link::Link): a poll of that async span begins. If more bytes follow, it is a
    /// stage: the program has entered the span itself, which may be a plain span of another thread.
    pub const ENTER: u16 = 8;
    /// The innermost poll ends. An [`Entered`](crate::link::Entered) says where the thread is then;
    /// without one, the thread is in no entered span.
    pub const LEAVE: u16 = 9;
    /// An [`Entered`](crate::link::Entered), where no poll begins or ends.
    pub const INSIDE: u16 = 10;
    /// [Stretches](crate::causes::OffCore) in which the thread was on no core, each told of once.
    pub const OFF_CORE: u16 = 12;
    /// The [`Breakdown`](crate::causes::Breakdown) of the slow poll or stage that is about to end.
    pub const POLL_CAUSES: u16 = 14;
}

/// What a record is. Those that the program caused are *numbered*: each thread counts them from
/// zero, which makes loss exact and gives every span an id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Role {
    /// The site's values.
    Event,
    /// The site's values; a span or context opens.
    Begin,
    /// An [`End`]; a span or context closes.
    End,
    /// The site's values; an async span opens.
    AsyncBegin,
    /// An [`End`]; an async span closes.
    AsyncEnd,
    /// A [`Late`](crate::link::Late), then the site's values: a span gains these fields.
    Late,
    /// An [`Open`]: a scope that began before this chunk. Not numbered.
    Open,
    /// See [`control`]. Not numbered.
    Control,
}

impl Role {
    /// The role of the record with this head.
    #[inline(always)]
    pub const fn of_head(head: u64) -> Self {
        use Role::*;
        [Event, Begin, End, AsyncBegin, AsyncEnd, Late, Open, Control][(head >> 29 & 7) as usize]
    }

    /// Whether a record of this role takes the thread's next number.
    #[inline(always)]
    pub const fn is_numbered(self) -> bool {
        (self as u8) < Role::Open as u8
    }
}

/// The head of a record with `payload` bytes after it.
#[inline(always)]
pub const fn head(site: u16, role: Role, payload: usize, ticks: u64) -> u64 {
    site as u64 | ((HEAD + payload) as u64) << 16 | (role as u64) << 29 | ticks << 32
}

/// Appends a record whose payload is `parts`, joined.
pub fn push(out: &mut Vec<u8>, site: u16, role: Role, ticks: u64, parts: &[&[u8]]) {
    let len = parts.iter().map(|part| part.len()).sum();
    out.extend_from_slice(&head(site, role, len, ticks).to_le_bytes());
    parts.iter().for_each(|part| out.extend_from_slice(part));
}

/// Three clocks read at one moment.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout,
)]
#[repr(C)]
pub struct Anchor {
    /// The counter that records carry.
    pub ticks: u64,
    /// The monotonic clock, in nanoseconds.
    pub mono: u64,
    /// The wall clock, in nanoseconds since 1970.
    pub wall: u64,
}

impl Anchor {
    /// The whole counter value that is nearest to this anchor and ends in `low`.
    #[inline(always)]
    pub const fn widen(&self, low: u32) -> u64 {
        self.ticks.wrapping_add(low.wrapping_sub(self.ticks as u32) as i32 as u64)
    }
}

/// Appends an anchor's three words.
pub fn write_anchor(anchor: &Anchor, out: &mut Vec<u8>) {
    out.put(anchor.as_bytes());
}

/// Reads what [`write_anchor`] wrote.
pub fn read_anchor(reader: &mut Reader<'_>) -> Result<Anchor, Malformed> {
    Ok(Anchor { ticks: reader.u64()?, mono: reader.u64()?, wall: reader.u64()? })
}

/// The payload of [`Role::End`] and [`Role::AsyncEnd`]. The head names the site that began the scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C, packed)]
pub struct End {
    /// The serial number of the thread that began the scope.
    pub thread: u32,
    /// The number of the record that began the scope.
    pub begin: u64,
    /// The span's duration in nanoseconds; zero for a context.
    pub duration: u64,
}

/// How the payload of [`Role::Open`] starts. The values follow, in up to [`KEPT_PAYLOAD`] bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Open {
    /// The number of the record that began the scope.
    pub begin: u64,
    /// About when the scope began, on the monotonic clock.
    pub mono: u64,
}

/// One record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    /// The site's id, or a [`control`] kind.
    pub site: u16,
    /// What the record is.
    pub role: Role,
    /// The low half of the counter.
    pub low_ticks: u32,
    /// What follows the head.
    pub payload: &'a [u8],
}

impl<'a> Record<'a> {
    /// Reads the record at the front of `reader`.
    #[inline(always)]
    pub fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let head = reader.u64()?;
        let len = (head >> 16 & 0x1fff) as usize;
        let payload =
            reader.take(len.checked_sub(HEAD).ok_or(Malformed("a record is too short"))?)?;
        let role = Role::of_head(head);
        Ok(Self { site: head as u16, role, low_ticks: (head >> 32) as u32, payload })
    }

    /// Whether the record is of the kind [`control::THREAD_NAME`].
    pub fn is_thread_name(&self) -> bool {
        (self.role, self.site) == (Role::Control, control::THREAD_NAME)
    }

    /// The payload's start as an [`Anchor`], [`End`], [`Open`] or number, and the rest.
    #[inline(always)]
    pub fn parse<T: FromBytes>(&self) -> Result<(T, &'a [u8]), Malformed> {
        T::read_from_prefix(self.payload).map_err(|_| Malformed::SHORT)
    }
}
