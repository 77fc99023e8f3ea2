//! The ring file's outline.
//!
//! ```text
//!       0  Identity      what the file is; never changes
//!   2 KiB  dropped       counts of the records that could not be written
//!   4 KiB  control       words that change: how the run ended, counts, signals to the drain
//!   8 KiB  description   the `RunInfo`
//!  32 KiB  filters       the last 16 filters
//!  64 KiB  switches      one byte a call site
//! 128 KiB  blocks        chunks, catalog and totals, in the order they were needed
//! ```

use std::ops::Range;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// How a ring file starts.
pub const MAGIC: [u8; 8] = *b"RINGTAPE";
/// The version of the format, for ring files and archives alike. It only adds to earlier versions,
/// so one reader takes them all.
pub const VERSION: u32 = 2;

/// Where threads count the records that they could not write: the first word of every
/// [`DROPPED_STRIDE`] bytes, so that they need not share a cache line.
pub const DROPPED: Range<usize> = 2 << 10..4 << 10;
/// See [`DROPPED`].
pub const DROPPED_STRIDE: usize = 128;
/// Where the [`control`] words lie.
pub const CONTROL: Range<usize> = 4 << 10..8 << 10;
/// Where the [`RunInfo`](crate::run::RunInfo) lies.
pub const DESCRIPTION: Range<usize> = 8 << 10..32 << 10;
/// Where the filters lie.
pub const FILTERS: Range<usize> = 32 << 10..64 << 10;
/// Where the switches lie. Storing zero makes a site consult the filter again.
pub const SWITCHES: Range<usize> = 64 << 10..128 << 10;
/// Where the first block starts.
pub const BLOCKS: usize = 128 << 10;

/// Whether a file of `len` bytes, of which `formatted` are in use, has the odd byte at its end that
/// says that its file system refused a store. Its length is all that could still be changed then.
pub fn is_marked_as_refused(len: u64, formatted: u64) -> bool {
    len > formatted && len % block::ALIGN as u64 == 1
}

/// The first bytes of a ring file.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Identity {
    /// [`MAGIC`]
    pub magic: [u8; 8],
    /// [`VERSION`]
    pub version: u32,
    /// How many bytes of [`DESCRIPTION`] are used.
    pub description_len: u32,
    /// Random, and the only identity that a run has.
    pub run_id: [u8; 16],
}

impl Identity {
    /// What every block of this run repeats, so that nothing else passes for one.
    pub fn run_tag(&self) -> u64 {
        run_tag(&self.run_id)
    }
}

/// The short form of a run's id, which its blocks and its frames carry.
pub fn run_tag(id: &[u8; 16]) -> u64 {
    u128::from_le_bytes(*id) as u64
}

/// Indices of the words in [`CONTROL`].
pub mod control {
    use std::ops::Range;

    /// How many bytes of the file are formatted.
    pub const LENGTH: usize = 0;
    /// How many filters were ever set.
    pub const FILTER_COUNT: usize = 1;
    /// The version of the next three words; see [`write_guarded`](crate::word::write_guarded).
    pub const ANCHOR_VERSION: usize = 2;
    /// An anchor from the end of `init`, so that there are always two.
    pub const ANCHOR: Range<usize> = 3..6;

    /// Records that could not be written, in version 1. See [`DROPPED`](super::DROPPED).
    pub const DROPPED: usize = 8;
    /// Updates of totals that found no room.
    pub const DROPPED_UPDATES: usize = 9;
    /// The [`Limit`](crate::run::Limit)s that were reached, a bit each.
    pub const LIMITS: usize = 10;
    /// As [`ENDING`], and guarding the same words, for a signal that the program's own handler has
    /// not returned from.
    pub const OPEN_SIGNAL: usize = 11;
    /// How many async spans are open beyond those that have [slots](crate::in_flight).
    pub const UNLISTED_SPANS: usize = 15;

    /// An [`EndingKind`](crate::run::EndingKind), stored after the words that go with it.
    pub const ENDING: usize = 16;
    /// The signal's number, or the exit status.
    pub const ENDING_CODE: usize = 17;
    /// The `tid` of the thread that ended the run.
    pub const ENDING_TID: usize = 18;
    /// The address that a signal was about.
    pub const ENDING_ADDRESS: usize = 19;
    /// The instruction that a signal interrupted.
    pub const ENDING_INSTRUCTION: usize = 20;
    /// When the run ended.
    pub const ENDING_ANCHOR: Range<usize> = 21..24;
    /// The signal's name, or the panic's or `fatal!`'s message.
    pub const ENDING_TEXT: Range<usize> = 64..128;
    /// The [`SignalStack`](crate::backtrace::SignalStack), stored after the ending that it belongs to.
    pub const SIGNAL_STACK: Range<usize> = 128..128 + crate::backtrace::SIGNAL_STACK_WORDS;

    /// A [`DrainState`](crate::run::DrainState), set by the drain.
    pub const DRAIN_STATE: usize = 24;
    /// Goes up whenever the drain makes progress.
    pub const DRAIN_BEAT: usize = 25;
    /// The bit of [`DRAIN_BEAT`] that is set while the drain sleeps.
    pub const DRAIN_ASLEEP: u64 = 1;
    /// Its low half is a futex that the drain sleeps on. The program adds one to wake it.
    pub const DRAIN_WAKE: usize = 26;
    /// Goes up with each `flush`.
    pub const FLUSH_ASKED: usize = 32;
    /// Goes up with each `sync`.
    pub const SYNC_ASKED: usize = 33;
    /// The last [`FLUSH_ASKED`] that the drain has served.
    pub const FLUSH_DONE: usize = 34;
    /// The last [`SYNC_ASKED`] that the drain has served.
    pub const SYNC_DONE: usize = 35;

    /// The monotonic time of a trigger that the drain has yet to take. It stores zero when it has.
    pub const TRIGGER_AT: usize = 40;
    /// What caused the trigger: a metric's id, [`BY_ERROR`] or [`BY_CALL`].
    pub const TRIGGER_CAUSE: usize = 41;
    /// The duration of the span or timer that caused the trigger, or zero.
    pub const TRIGGER_DURATION: usize = 42;

    /// The [`Obstacle`](crate::stacks::Obstacle)s to taking stacks, a bit each.
    pub const STACK_OBSTACLES: usize = 47;

    /// Not zero once the pages that a finished run never used have been given back.
    pub const TRIMMED: usize = 63;

    /// An `error!` caused the trigger.
    pub const BY_ERROR: u64 = 1 << 16;
    /// An explicit call caused the trigger.
    pub const BY_CALL: u64 = 2 << 16;
}

/// The head that every block has: a kind and a length in word 0, the run's tag in word 1.
pub mod block {
    use crate::word::Word;
    use std::sync::atomic::Ordering::Release;

    /// Blocks start at, and are as long as, a multiple of this.
    pub const ALIGN: usize = 4 << 10;
    /// A [`Chunk`](crate::chunk::Chunk).
    pub const CHUNK: u32 = u32::from_le_bytes(*b"CHNK");
    /// [Catalog](crate::catalog) entries.
    pub const CATALOG: u32 = u32::from_le_bytes(*b"CTLG");
    /// [Cells](crate::totals::cell).
    pub const TOTALS: u32 = u32::from_le_bytes(*b"TOTL");
    /// What outlives the rings: [severe events](crate::severe), [stories](crate::story) and
    /// [stacks](crate::stacks).
    pub const KEPT: u32 = u32::from_le_bytes(*b"KEPT");
    /// [Open async spans](crate::in_flight).
    pub const IN_FLIGHT: u32 = u32::from_le_bytes(*b"OPEN");

    /// In a catalog or totals block: the word that counts the bytes in use after the head.
    pub const USED: usize = 2;
    /// In a totals block: the word that numbers its lane.
    pub const LANE: usize = 3;
    /// The words before the contents of a catalog or totals block.
    pub const HEAD_WORDS: usize = 8;

    /// Marks `words` as one block.
    pub fn format<W: Word>(words: &[W], kind: u32, run_tag: u64) {
        words[1].set(run_tag);
        words[0].store(u64::from(kind) | (words.len() as u64 * 8) << 32, Release);
    }

    /// The kind and the length in bytes of the block that starts at `words`, if one does.
    pub fn identify<W: Word>(words: &[W], run_tag: u64) -> Option<(u32, usize)> {
        let head = words.first()?.acquire();
        let len = (head >> 32) as usize;
        let fits = len > 0 && len.is_multiple_of(ALIGN) && words.get(1)?.get() == run_tag;
        fits.then_some((head as u32, len))
    }

    /// Appends `bytes` to a catalog block that holds `used`. They must fit.
    pub fn append<W: Word>(block: &[W], used: usize, bytes: &[u8]) {
        let mut words = block[HEAD_WORDS + used / 8..].iter();
        let (mut skip, mut rest) = (used % 8, bytes);
        while !rest.is_empty()
            && let Some(word) = words.next()
        {
            let (mut merged, piece);
            (piece, rest) = rest.split_at(rest.len().min(8 - skip));
            merged = word.get().to_le_bytes();
            merged[skip..skip + piece.len()].copy_from_slice(piece);
            word.set(u64::from_le_bytes(merged));
            skip = 0;
        }
        block[USED].store((used + bytes.len()) as u64, Release);
    }

    /// The words that a catalog or totals block uses, and how many of their bytes. `None` if it
    /// claims more than it has.
    pub fn contents<W: Word>(block: &[W]) -> Option<(&[W], usize)> {
        let used = usize::try_from(block.get(USED)?.acquire()).ok()?;
        Some((block.get(HEAD_WORDS..)?.get(..used.div_ceil(8))?, used))
    }
}
