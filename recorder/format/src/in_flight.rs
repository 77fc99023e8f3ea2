//! The async spans that are open, kept outside the rings: a slot each, in blocks of their own.

use crate::{
    layout::block,
    link::Link,
    wire::{Malformed, Put, Reader},
    word::{self, Word},
};
use std::sync::atomic::Ordering::Release;
use zerocopy::{FromBytes, IntoBytes};

/// The bytes of a block.
pub const BLOCK_LEN: usize = 16 << 10;
/// The slots in a block.
pub const SLOTS: usize = 63;
/// The words of a slot.
pub const SLOT_WORDS: usize = 32;
/// How many bytes of a span's values a slot keeps.
pub const MAX_VALUES: usize = (SLOT_WORDS - VALUES) * 8;

/// When the span began. This word guards the others, and is zero in a free slot.
const MONO: usize = 0;
/// The span's own link, and then its parent's.
const LINKS: usize = 1;
const LEN: usize = 5;
pub(crate) const VALUES: usize = 6;

const _: () = assert!((block::HEAD_WORDS + SLOTS * SLOT_WORDS) * 8 <= BLOCK_LEN);

/// An async span that has not ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpenSpan<V = Vec<u8>> {
    /// About when the span began, on the monotonic clock.
    pub mono: u64,
    /// The span's own link.
    pub own: Link,
    /// The span that this span began in.
    pub parent: Link,
    /// The start of the span's values.
    pub values: V,
}

/// A block's slots.
#[inline(always)]
pub fn slots<W>(block: &[W]) -> &[[W; SLOT_WORDS]] {
    let slots = block.get(block::HEAD_WORDS..).unwrap_or_default().as_chunks().0;
    &slots[..slots.len().min(SLOTS)]
}

/// Fills a free slot. The values come as their length and their words.
#[inline(always)]
pub fn fill<W: Word>(slot: &[W; SLOT_WORDS], span: OpenSpan<(usize, impl Iterator<Item = u64>)>) {
    let links: [u64; 4] = zerocopy::transmute!([span.own, span.parent]);
    word::write_guarded(&slot[MONO], span.mono.max(1), || {
        slot[LINKS..].iter().zip(links).for_each(|(word, value)| word.set(value));
        slot[LEN].set(span.values.0.min(MAX_VALUES) as u64);
        slot[VALUES..].iter().zip(span.values.1).for_each(|(word, value)| word.set(value));
    });
}

/// Gives the span in a slot another site, and values that go with that site.
pub fn amend<W: Word>(slot: &[W; SLOT_WORDS], own: Link, values: &[u8]) {
    let own: [u64; 2] = zerocopy::transmute!(own);
    // The time changes too, so that a reader which has begun before this write notices it.
    word::write_guarded(&slot[MONO], slot[MONO].get() + 1, || {
        slot[LINKS..].iter().zip(own).for_each(|(word, value)| word.set(value));
        slot[LEN].set(values.len().min(MAX_VALUES) as u64);
        word::store_bytes(&slot[VALUES..], values);
    });
}

/// Whether a slot has been filled since it was last freed.
#[inline(always)]
pub(crate) fn is_filled<W: Word>(slot: &[W; SLOT_WORDS]) -> bool {
    slot[MONO].get() != 0
}

/// Frees a slot.
#[inline(always)]
pub fn clear<W: Word>(slot: &[W; SLOT_WORDS]) {
    slot[MONO].store(0, Release);
}

/// The start of the values in a slot that nothing is writing to.
pub fn values<'a, W: Word>(slot: &[W; SLOT_WORDS], buffer: &'a mut [u64]) -> &'a [u8] {
    buffer.iter_mut().zip(&slot[VALUES..]).for_each(|(to, word)| *to = word.get());
    let len = slot[LEN].get().min(size_of_val(buffer) as u64);
    &buffer.as_bytes()[..len as usize]
}

/// What a slot holds, unless it is free or changes meanwhile.
pub fn read<W: Word>(slot: &[W; SLOT_WORDS]) -> Option<OpenSpan> {
    let (mono, (links, values)) = word::read_guarded(&slot[MONO], || {
        let links: [u64; 4] = std::array::from_fn(|at| slot[LINKS + at].get());
        (links, word::load_bytes(&slot[VALUES..], slot[LEN].get().min(MAX_VALUES as u64) as usize))
    })?;
    let [own, parent]: [Link; 2] = zerocopy::transmute!(links);
    Some(OpenSpan { mono, own, parent, values })
}

/// A run's open async spans at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InFlight {
    /// The open spans, oldest first.
    pub spans: Vec<OpenSpan>,
    /// How many more spans were open, and found no slot.
    pub unlisted: u64,
    /// The slots that name no span. Each has a [`Hold`](crate::hold::Hold).
    pub holds: Vec<OpenSpan>,
}

impl InFlight {
    /// The open spans in the slots of `blocks`.
    pub fn of<'a, W: Word + 'a>(blocks: impl Iterator<Item = &'a [W]>, unlisted: u64) -> Self {
        let mut spans = Vec::from_iter(blocks.flat_map(slots).filter_map(read));
        spans.sort_by_key(|span| (span.mono, span.own.thread(), span.own.number));
        Self::from_slots(spans, unlisted)
    }

    fn from_slots(slots: Vec<OpenSpan>, unlisted: u64) -> Self {
        let (holds, spans) = slots.into_iter().partition(|slot| slot.own.is_none());
        Self { spans, unlisted, holds }
    }

    /// Appends the open spans to `out`.
    pub fn write(&self, out: &mut Vec<u8>) {
        out.put_packed(self.unlisted);
        out.put_packed((self.spans.len() + self.holds.len()) as u64);
        for span in self.spans.iter().chain(&self.holds) {
            out.put_packed(span.mono);
            out.put([span.own, span.parent].as_bytes());
            out.put_bytes(&span.values);
        }
    }

    /// Reads what [`write`](Self::write) wrote, or none if nothing is left.
    pub fn read(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        if reader.0.is_empty() {
            return Ok(Self::default());
        }
        let link = |reader: &mut Reader<'_>| {
            Link::read_from_bytes(reader.take(size_of::<Link>())?).or(Err(Malformed::SHORT))
        };
        let unlisted = reader.packed()?;
        let spans = reader.list(|r| {
            let (mono, own, parent) = (r.packed()?, link(r)?, link(r)?);
            Ok(OpenSpan { mono, own, parent, values: r.bytes()?.to_vec() })
        })?;
        Ok(Self::from_slots(spans, unlisted))
    }
}
