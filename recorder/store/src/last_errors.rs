//! A program's own last errors, read back from its ring file without the allocator or a lock, as a
//! signal handler must. [`SevereReader`](crate::severe_reader::SevereReader) needs both.

use crate::{file_io::read_at, ring_writer::RingWriter};
use memmap2::MmapMut;
use ringtape_format::{
    layout::{self, block},
    record::{Anchor, HEAD, MAX_PAYLOAD, Record},
    severe::{
        Context,
        page::{self, Contents},
    },
    wire::Reader,
    word::{self, Word},
};
use std::{fs::File, sync::atomic::AtomicU64};
use zerocopy::{FromBytes, IntoBytes};

/// How many errors are kept.
const MAX_ERRORS: usize = 6;
/// The bytes for one copy of an event.
const SLOT: usize = HEAD + MAX_PAYLOAD + size_of::<Context>();
/// No page of copies is longer.
const MAX_PAGE: usize = 64 << 10;

/// One of the errors.
#[derive(Clone, Copy, Default, PartialEq)]
struct FoundError {
    /// The error's counter value, and then its number in its thread.
    order: (u64, u64),
    site: u16,
    anchor: Anchor,
    payload_len: usize,
}

/// The newest errors. An error whose site has a newer error gives way first, so that a flood hides no
/// other site.
pub struct LastErrors {
    /// A [`SLOT`] for each of `found`, and one for the copy that is being looked at.
    slots: MmapMut,
    found: [Option<FoundError>; MAX_ERRORS + 1],
}

impl LastErrors {
    /// Goes through the copies of the events whose site `is_wanted`.
    pub fn read(writer: &RingWriter, is_wanted: impl Fn(u16) -> bool) -> Option<Self> {
        let (file, end) = writer.formatted()?;
        let mut buffer = MmapMut::map_anon(MAX_PAGE).ok()?;
        let buffer = <[AtomicU64]>::mut_from_bytes(&mut buffer).ok()?;
        let slots = MmapMut::map_anon((MAX_ERRORS + 1) * SLOT).ok()?;
        let (mut errors, mut at) = (Self { slots, found: Default::default() }, layout::BLOCKS);
        while at < end {
            let head = read_words(file, at, &mut buffer[..block::HEAD_WORDS])?;
            let (kind, len) = block::identify(head, writer.shared().run_tag())?;
            let has_copies = kind == block::KEPT
                && matches!(Contents::of(head), Some(Contents::OwnCopies | Contents::MovedCopies));
            let page = has_copies.then(|| read_page(file, at, buffer.get_mut(..len / 8)?));
            for (_, copy) in page::copies(page.flatten().unwrap_or_default()) {
                if is_wanted(copy[0].get() as u16) {
                    errors.consider(copy);
                }
            }
            at += len;
        }
        Some(errors)
    }

    fn consider(&mut self, copy: &[AtomicU64]) -> Option<()> {
        let free = self.found.iter().position(Option::is_none)?;
        let bytes = self.slots[free * SLOT..][..SLOT].get_mut(..size_of_val(copy))?;
        word::load_into(copy, bytes);
        let Record { site, low_ticks, payload, .. } = Record::read(&mut Reader(bytes)).ok()?;
        let (_, Context { number, anchor, .. }) = Context::read_from_suffix(bytes).ok()?;
        let order = (anchor.widen(low_ticks), number);
        let new = Some(FoundError { order, site, anchor, payload_len: payload.len() });
        // A thread that has ended leaves its copies in two places.
        if !self.found.contains(&new) {
            self.found[free] = new;
        }
        if self.found.iter().all(Option::is_some) {
            let all = self.found.map(Option::unwrap_or_default);
            let is_last = |it: FoundError| {
                !all.iter().any(|other| other.site == it.site && other.order > it.order)
            };
            let least = (0..all.len()).min_by_key(|&at| (is_last(all[at]), all[at].order))?;
            self.found[least] = None;
        }
        Some(())
    }

    /// The errors, oldest first: each error's site, the anchor in force, and its values.
    pub fn iter(&self) -> impl Iterator<Item = (u16, Anchor, &[u8])> {
        let mut slots: [usize; MAX_ERRORS + 1] = std::array::from_fn(|slot| slot);
        slots.sort_unstable_by_key(|&slot| self.found[slot].map(|it| it.order));
        slots.into_iter().filter_map(|slot| {
            let FoundError { site, anchor, payload_len, .. } = self.found[slot]?;
            Some((site, anchor, &self.slots[slot * SLOT + HEAD..][..payload_len]))
        })
    }
}

fn read_words<'b>(file: &File, at: usize, words: &'b mut [AtomicU64]) -> Option<&'b [AtomicU64]> {
    let is_whole = read_at(file, at as u64, words.as_mut_bytes()).ok()? == size_of_val(words);
    is_whole.then_some(words)
}

/// The page at byte `at`, unless its thread has opened it anew meanwhile.
fn read_page<'b>(file: &File, at: usize, words: &'b mut [AtomicU64]) -> Option<&'b [AtomicU64]> {
    // The head comes first, so that it counts only entries that were whole before they were read.
    let (head, entries) = words.split_at_mut_checked(block::HEAD_WORDS)?;
    let (generation, _) = page::state(read_words(file, at, head)?).filter(|it| it.0 != 0)?;
    read_words(file, at + size_of_val(head), entries)?;
    let mut head = [const { AtomicU64::new(0) }; block::HEAD_WORDS];
    (page::state(read_words(file, at, &mut head)?)?.0 == generation).then_some(words)
}
