//! A shelf lists the spans of one name whose stories are wanted. Any thread may change it, and none
//! waits for another: a thread takes a slot by swapping the slot's stamp for [`BUSY`].

use super::KeptSpan;
use crate::{
    layout::block::{self, HEAD_WORDS},
    link::Link,
    word::{self, Word},
};
use std::{
    ops::Range,
    sync::atomic::Ordering::{Acquire, Release},
};

/// How many of a name's longest spans a shelf is sure to have.
pub const PROMISED: usize = 16;
/// The slots of the longest spans. The two more make up for slots that other threads are changing,
/// and which an offer therefore passes over.
pub const LONGEST: Range<usize> = 0..PROMISED + 2;
/// The slot of the first span that failed.
pub const FIRST_FAILED: usize = LONGEST.end;
/// The slot of the latest span that failed after the first.
pub const LAST_FAILED: usize = FIRST_FAILED + 1;
/// The slot of the first span that missed its deadline.
pub const FIRST_MISSED: usize = LAST_FAILED + 1;
/// The slot of the latest span that missed its deadline after the first.
pub const LAST_MISSED: usize = FIRST_MISSED + 1;
/// The slots of a shelf.
pub const SLOTS: usize = LAST_MISSED + 1;
/// The stamp of a slot that is being changed.
pub const BUSY: u64 = u64::MAX;

/// Guards the other words. Zero in a free slot, and never the same twice in a run.
const STAMP: usize = 0;
const FIELDS: Range<usize> = 1..8;
const IS_THINNED: usize = 8;
/// A Bloom filter of the spans in an async span's tree.
const MEMBERS: Range<usize> = 9..22;
const SLOT_WORDS: usize = MEMBERS.end;

const _: () = assert!((HEAD_WORDS + SLOTS * SLOT_WORDS) * 8 <= block::ALIGN);

/// What a slot says of its span.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wanted {
    /// The span that the slot holds.
    pub span: Link,
    /// The span's duration in nanoseconds. Zero while the span is open.
    pub duration: u64,
    /// The counter at the span's start, which `start:` may put before its beginning.
    pub from: u64,
    /// How many ticks `from` lies before the span's beginning.
    pub before: u64,
    /// The counter just after the span's end.
    pub until: u64,
    /// For a plain span, the number of its thread's first record after it.
    pub after: u64,
    /// Whether the span's records may be on any thread.
    pub is_async: bool,
    /// Whether the span is a plain span that closures may have taken to other threads.
    pub is_lent: bool,
}

impl Wanted {
    /// Whether other threads may have records that lie in the span.
    pub fn has_tree(&self) -> bool {
        self.is_async || self.is_lent
    }
}

/// One slot's words.
pub struct Slot<'a, W>(&'a [W; SLOT_WORDS]);

impl<W> Clone for Slot<'_, W> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<W> Copy for Slot<'_, W> {}

/// The slots of the shelf in `block`.
pub fn slots<W>(block: &[W]) -> impl Iterator<Item = Slot<'_, W>> + Clone {
    block.get(HEAD_WORDS..).unwrap_or_default().as_chunks().0.iter().take(SLOTS).map(Slot)
}

/// The slot at `index` of the shelf in `block`.
#[inline]
pub fn slot<W>(block: &[W], index: usize) -> Option<Slot<'_, W>> {
    block.get(HEAD_WORDS + index * SLOT_WORDS..)?.first_chunk().map(Slot)
}

/// Puts a span in place of the mildest of the [`LONGEST`], unless it is no longer than that. Returns
/// its slot's index and stamp.
pub fn offer<W: Word>(
    block: &[W],
    wanted: &Wanted,
    next_stamp: impl Fn() -> u64,
) -> Option<(usize, u64)> {
    // Each further round means that another thread's offer has succeeded.
    loop {
        let stamped = slots(block).zip(LONGEST).map(|(slot, index)| (slot, index, slot.stamp()));
        let free = stamped.filter(|&(_, _, stamp)| stamp != BUSY);
        let (slot, index, stamp) = free.min_by_key(|(slot, ..)| slot.duration())?;
        if slot.duration() >= wanted.duration {
            // The duration may be that of a span which has just replaced the mildest.
            W::fence(Acquire);
            if slot.stamp() == stamp {
                return None;
            }
        } else if let Some(stamp) = slot.replace(stamp, wanted, &next_stamp) {
            return Some((index, stamp));
        }
    }
}

/// The duration that a span must exceed to be among the [`LONGEST`]. It never falls.
pub fn floor<W: Word>(block: &[W]) -> u64 {
    slots(block).take(LONGEST.end).map(Slot::duration).min().unwrap_or(u64::MAX)
}

/// How many of the [`LONGEST`] come before the span at `index`. `None` for any other slot.
pub fn rank<W: Word>(block: &[W], index: usize) -> Option<usize> {
    let own = (slot(block, index).filter(|_| LONGEST.contains(&index))?.duration(), index);
    Some(slots(block).zip(LONGEST).filter(|(slot, at)| (slot.duration(), *at) > own).count())
}

/// The stories of the spans on a shelf that have ended.
pub fn stories<W: Word>(block: &[W]) -> impl Iterator<Item = KeptSpan> {
    slots(block).filter_map(|slot| {
        let (_, Wanted { span, duration, until, .. }) = slot.read()?;
        let is_thinned = slot.0[IS_THINNED].get() != 0;
        (duration > 0).then_some(KeptSpan { span, duration, until, is_thinned })
    })
}

impl<W: Word> Slot<'_, W> {
    /// Zero, [`BUSY`], or what tells the slot's span from its earlier spans.
    #[inline]
    pub fn stamp(self) -> u64 {
        self.0[STAMP].acquire()
    }

    /// The duration of the slot's span, or zero.
    #[inline]
    pub fn duration(self) -> u64 {
        self.0[FIELDS.start + 2].get()
    }

    /// The slot's stamp and its span, unless it is free or being changed.
    pub fn read(self) -> Option<(u64, Wanted)> {
        let load = || std::array::from_fn(|at| self.0[FIELDS.start + at].get());
        let (stamp, [number, origin, duration, from, until, after, rest]) =
            word::read_guarded(&self.0[STAMP], load).filter(|&(stamp, _)| stamp != BUSY)?;
        let span = zerocopy::transmute!([number, origin]);
        let (before, is_lent, is_async) = (rest >> 2, rest & 2 != 0, rest & 1 != 0);
        Some((stamp, Wanted { span, duration, from, before, until, after, is_async, is_lent }))
    }

    /// Gives the slot another span, if it still has `stamp`. Returns the new stamp.
    pub fn replace(
        self,
        stamp: u64,
        wanted: &Wanted,
        next_stamp: impl FnOnce() -> u64,
    ) -> Option<u64> {
        let take = |found| (found == stamp && stamp != BUSY).then_some(BUSY);
        if !self.0[STAMP].try_change(take) {
            return None;
        }
        // These stores come after the last owner's, and whoever sees one sees that the slot is busy.
        W::fence(Acquire);
        W::fence(Release);
        let Wanted { span, duration, from, before, until, after, is_async, is_lent } = *wanted;
        let [number, origin]: [u64; 2] = zerocopy::transmute!(span);
        let rest = before << 2 | u64::from(is_lent) << 1 | u64::from(is_async);
        let fields = [number, origin, duration, from, until, after, rest];
        self.0[FIELDS].iter().zip(fields).for_each(|(word, value)| word.set(value));
        self.0[IS_THINNED].set(0);
        if wanted.has_tree() {
            self.0[MEMBERS].iter().for_each(|word| word.set(0));
        }
        let stamp = next_stamp();
        self.0[STAMP].store(stamp, Release);
        Some(stamp)
    }

    /// Notes that the story lacks records. If the slot has another span by now, that span is marked
    /// needlessly, which errs on the safe side.
    pub fn mark_thinned(self) {
        self.0[IS_THINNED].set(1);
    }

    /// Notes that `span` lies in the tree.
    pub(super) fn add_member(self, span: Link) {
        for (at, bit) in bits_of(span) {
            self.0[at].try_change(|bits| (bits & bit == 0).then_some(bits | bit));
        }
    }

    /// Whether `span` may lie in the tree. It is true of all members that were added, and rarely of
    /// another span.
    #[inline]
    pub(super) fn has_member(self, span: Link) -> bool {
        bits_of(span).iter().all(|&(at, bit)| self.0[at].get() & bit != 0)
    }
}

/// The words and bits of the filter that stand for a span. Its site may change, and does not count.
#[inline]
fn bits_of(span: Link) -> [(usize, u64); 3] {
    const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
    let mixed = (span.number ^ u64::from(span.thread()) << 40).wrapping_mul(GOLDEN);
    let mixed = (mixed ^ mixed >> 32).wrapping_mul(GOLDEN);
    [48, 32, 16].map(|shift| {
        let index = (usize::from((mixed >> shift) as u16) * MEMBERS.len() * 64) >> 16;
        (MEMBERS.start + index / 64, 1 << (index % 64))
    })
}
