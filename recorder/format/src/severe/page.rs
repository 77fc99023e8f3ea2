//! A block of entries. Its protocol is a [chunk](crate::chunk)'s: a generation guards it, and one
//! store to its length publishes an entry.

use super::{Context, THREAD_WORDS, thread_entry};
use crate::{
    batch::Thread,
    layout::block::{self, HEAD_WORDS, USED},
    record::{HEAD, MAX_PAYLOAD, Role},
    word::{self, Word},
};
use std::sync::atomic::Ordering::Release;

const CONTENTS: usize = 3;
const GENERATION: usize = 4;

/// The smallest page, in bytes. Any event fits it whole.
pub const MIN_LEN: usize = 8 << 10;
const _: () =
    assert!((HEAD_WORDS + THREAD_WORDS + Context::WORDS) * 8 + HEAD + MAX_PAYLOAD <= MIN_LEN);

/// What a block of the kind [`block::KEPT`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contents {
    /// Copies that one thread has made.
    OwnCopies = 1,
    /// Copies that were moved out of such pages: those of threads that ended, and each site's first
    /// and last.
    MovedCopies,
    /// [Counts](super::counts).
    Counts,
    /// Pages of [excerpts](crate::story::excerpt). The first has the block's head.
    Excerpts,
    /// A [shelf](crate::story::shelf).
    Shelf,
    /// Slots of [stacks](crate::stacks).
    Stacks,
}

impl Contents {
    /// Makes zeroed words an empty block for these contents.
    pub fn format<W: Word>(self, words: &[W], run_tag: u64) {
        words[CONTENTS].set(self as u64);
        block::format(words, block::KEPT, run_tag);
    }

    /// The contents of the block with this head, unless it is from a later release.
    pub fn of<W: Word>(head: &[W]) -> Option<Self> {
        let code = head.get(CONTENTS)?.get();
        use Contents::*;
        let all = [OwnCopies, MovedCopies, Counts, Excerpts, Shelf, Stacks];
        all.into_iter().find(|&it| it as u64 == code)
    }
}

/// A page that is being filled.
pub struct Page<'a, W> {
    words: &'a [W],
    /// How many words are in use, the head included.
    end: usize,
}

impl<W> Clone for Page<'_, W> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<W> Copy for Page<'_, W> {}

impl<'a, W: Word> Page<'a, W> {
    /// A page without room.
    pub const NONE: Self = Self { words: &[], end: 0 };

    /// Gives up what a page held. The page must not have had this `generation` before.
    pub fn open(words: &'a [W], generation: u64) -> Self {
        word::write_guarded(&words[GENERATION], generation, || words[USED].set(0));
        Self { words, end: HEAD_WORDS }
    }

    #[inline(always)]
    fn append(self, len: usize, fill: impl FnOnce(&[W])) -> Option<Self> {
        let end = self.end + len;
        let (used, room) = (self.words.get(USED)?, self.words.get(self.end..end)?);
        fill(room);
        used.store((end - HEAD_WORDS) as u64 * 8, Release);
        Some(Self { end, ..self })
    }

    /// Says whose copies follow, if that fits.
    pub fn name(self, thread: &Thread) -> Option<Self> {
        self.append(THREAD_WORDS, |room| fill(room, thread_entry(thread).into_iter()))
    }

    /// Publishes a copy of the record that is in these words, if it fits.
    #[inline(always)]
    pub fn add(
        self,
        record: impl ExactSizeIterator<Item = u64>,
        context: impl FnOnce() -> Context,
    ) -> Option<Self> {
        let len = record.len();
        self.append(
            len + Context::WORDS,
            #[inline(always)]
            |room| {
                let (front, back) = room.split_at(len);
                fill(front, record);
                let context: [u64; Context::WORDS] = zerocopy::transmute!(context());
                fill(back, context.into_iter());
            },
        )
    }

    /// The address after the page's last entry.
    #[inline(always)]
    pub fn end_address(self) -> usize {
        self.words.as_ptr().wrapping_add(self.end).addr()
    }

    /// Publishes an entry from another page's [`copies`], if it fits.
    pub fn add_again(self, entry: &[W]) -> Option<Self> {
        self.append(entry.len(), |room| fill(room, entry.iter().map(W::get)))
    }
}

/// A page that is being filled from the [`copies`] of others.
pub struct Refill<'a, W> {
    page: Page<'a, W>,
    /// The page's last entry that names a thread.
    thread: &'a [W],
}

impl<W> Clone for Refill<'_, W> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<W> Copy for Refill<'_, W> {}

impl<'a, W: Word> Refill<'a, W> {
    /// Goes on in `page`.
    pub fn new(page: Page<'a, W>) -> Self {
        Self { page, thread: &[] }
    }

    /// How many more bytes fit.
    pub fn room(&self) -> usize {
        (self.page.words.len() - self.page.end) * 8
    }

    /// Publishes a copy, after the entry of its `thread` if that is another thread than the last.
    /// Returns the page as it is then, unless the entries do not fit.
    pub fn add(&mut self, thread: &[W], copy: &[W]) -> Option<Page<'a, W>> {
        if !thread.iter().map(W::get).eq(self.thread.iter().map(W::get)) {
            let start = self.page.end;
            self.page = self.page.add_again(thread)?;
            self.thread = &self.page.words[start..self.page.end];
        }
        self.page = self.page.add_again(copy)?;
        Some(self.page)
    }
}

#[inline(always)]
fn fill<W: Word>(room: &[W], values: impl Iterator<Item = u64>) {
    for (word, value) in room.iter().zip(values) {
        word.set(value);
    }
}

/// Each copy in a page that nothing is writing to: the entry that names its thread, and its own.
pub fn copies<W: Word>(page: &[W]) -> impl Iterator<Item = (&[W], &[W])> + Clone {
    let mut thread = &[][..];
    let mut rest = block::contents(page).map_or(&[][..], |(words, _)| words);
    std::iter::from_fn(move || {
        loop {
            let head = rest.first()?.get();
            let len = ((head >> 16 & 0x1fff) as usize).div_ceil(8).max(1);
            if head >> 29 & 7 == Role::Event as u64 {
                return Some((thread, rest.split_off(..len + Context::WORDS)?));
            }
            thread = rest.split_off(..len)?;
        }
    })
}

/// A page's generation, and the length of its entries. The pair changes whenever the entries do.
pub fn state<W: Word>(page: &[W]) -> Option<(u64, u64)> {
    Some((page.get(GENERATION)?.acquire(), page[USED].get()))
}

/// A page's generation and a copy of its entries, unless it is unused or was opened meanwhile.
/// There is no copy if it claims more than it holds.
pub fn read<W: Word>(page: &[W]) -> Option<(u64, Option<Vec<u8>>)> {
    let copy = || block::contents(page).map(|(words, len)| word::load_bytes(words, len));
    word::read_guarded(page.get(GENERATION)?, copy)
}
