//! The outline of an archive: its signature and the heads of its frames.

use crate::layout::VERSION;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// How an archive starts. The format's version follows.
pub const MAGIC: [u8; 8] = *b"RINGTARC";
/// [`MAGIC`] and the version.
pub const SIGNATURE: [u8; 12] = {
    let ([a, b, c, d, e, f, g, h], [i, j, k, l]) = (MAGIC, VERSION.to_le_bytes());
    [a, b, c, d, e, f, g, h, i, j, k, l]
};
/// How every frame starts. No UTF-8 text holds it.
pub const SYNC: [u8; 4] = *b"\xffRTF";

/// The longest summary, in bytes.
pub const MAX_SUMMARY: usize = 1 << 20;
/// The longest body, in bytes, before and after compression.
pub const MAX_BODY: usize = 64 << 20;
/// How many times its own length a frame may unpack to. A writer pads one that would exceed it,
/// so a small file cannot claim much memory.
pub const MAX_EXPANSION: usize = 256;

/// What a frame holds. A reader skips kinds that it does not know.
pub mod kind {
    /// Body: an [`Opening`](crate::archive::parts::Opening).
    pub const RUN: u8 = 1;
    /// Body: [catalog](crate::catalog) entries.
    pub const CATALOG: u8 = 2;
    /// Summary: a [`Summary`](crate::archive::parts::Summary). Body: its records, as
    /// [columns](crate::archive::columns).
    pub const EVENTS: u8 = 3;
    /// Summary: a [`Closing`](crate::archive::parts::Closing). Body: the run's status.
    pub const STATUS: u8 = 4;
    /// Summary: a [`Moment`](crate::archive::parts::Moment). Body: a
    /// [sample](crate::archive::sample) of the totals.
    pub const TOTALS: u8 = 5;
    /// What comes just before this frame was being written when a writer died, and counts for nothing.
    pub const SEAM: u8 = 6;
    /// No run before this frame has anything left in a ring file.
    pub const END: u8 = 7;
    /// Body: counts and copies of [severe events](crate::severe::Severe).
    pub const SEVERE: u8 = 9;
    /// Body: [stacks](crate::stacks::Stacks) of overdue spans, which may repeat earlier ones.
    pub const STACKS: u8 = 10;
}

/// How a body is stored.
pub mod packing {
    /// As it is.
    pub const PLAIN: u8 = 0;
    /// As a Zstandard frame.
    pub const ZSTD: u8 = 1;
}

/// The first bytes of a frame. Checksums are CRC-32, as in gzip.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C, packed)]
pub struct Head {
    /// [`SYNC`]
    pub sync: [u8; 4],
    /// A [`kind`].
    pub kind: u8,
    /// A [`packing`].
    pub packing: u8,
    /// The [`run_tag`](crate::layout::run_tag) of the run that the frame belongs to, or zero.
    pub run: u64,
    /// The length of the summary.
    pub summary_len: u32,
    /// The length of the body in the file.
    pub stored_len: u32,
    /// The length of the body when unpacked, less any pieces.
    pub body_len: u32,
    /// The checksum of the summary.
    pub summary_checksum: u32,
    /// The checksum of the body as it is stored, less any [pieces](crate::archive::columns::Piece).
    pub body_checksum: u32,
    /// The checksum of the head's earlier bytes.
    pub checksum: u32,
}

impl Head {
    /// The head's length in bytes.
    pub const LEN: usize = size_of::<Self>();

    /// The bytes that [`checksum`](Self::checksum) covers.
    pub fn checked_bytes(&self) -> &[u8] {
        &self.as_bytes()[..Self::LEN - 4]
    }

    /// The length of the whole frame.
    pub fn frame_len(&self) -> u64 {
        Self::LEN as u64 + u64::from(self.summary_len) + u64::from(self.stored_len)
    }

    /// Whether the frame is long enough to unpack to `len` bytes.
    pub fn may_expand_to(&self, len: usize) -> bool {
        len.div_ceil(MAX_EXPANSION) as u64 <= self.frame_len()
    }

    /// Whether the head's lengths are within the format's limits.
    pub fn is_in_bounds(&self) -> bool {
        self.summary_len as usize <= MAX_SUMMARY
            && self.stored_len.max(self.body_len) as usize <= MAX_BODY
            && self.may_expand_to(self.body_len as usize)
    }
}
