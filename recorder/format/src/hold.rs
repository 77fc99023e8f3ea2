//! Who holds a lock that others wait for. A waiter's own record names the holder at its start, and
//! the lock may change hands a million times before the waiter gets it. So while any thread waits,
//! the lock has a [slot](crate::in_flight), which each new holder writes itself into.

use crate::{
    in_flight::{self, OpenSpan, SLOT_WORDS, VALUES},
    link::Link,
    wire::Reader,
    word::{self, Word},
};

// The words of the slot's values. The end of the path follows them.
const THREAD: usize = 1;
const PLACE: usize = 2;
const WORDS: usize = 4;

/// The thread that has taken a lock last.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hold<'a> {
    /// The lock's address.
    pub lock: u64,
    /// The system's id for the thread; zero once it has left the lock to readers.
    pub tid: u32,
    /// The end of the path of the source file in which the lock was taken.
    pub file: &'a str,
    /// The line in that file.
    pub line: u32,
}

impl<'a> Hold<'a> {
    /// Writes the hold. `place` is any number but zero that stands for its file and line.
    pub fn write<W: Word>(&self, slot: &[W; SLOT_WORDS], place: u64) {
        let start: [u64; WORDS] = [self.lock, self.tid.into(), place, self.line.into()];
        let words = start.into_iter().chain(self.file.as_bytes().chunks(8).map(word::padded));
        let values = (WORDS * 8 + self.file.len(), words);
        in_flight::fill(slot, OpenSpan { mono: 1, own: Link::NONE, parent: Link::NONE, values });
    }

    /// The hold in a slot that names no span.
    pub fn read(slot: &'a OpenSpan) -> Option<Self> {
        let mut reader = Reader(&slot.values);
        let [lock, tid, _place, line] = [(); WORDS].map(|()| reader.u64().ok());
        let file = str::from_utf8(reader.0).ok()?;
        Some(Self { lock: lock?, tid: tid? as u32, file, line: line? as u32 })
    }
}

/// Whether the slot has a hold from this `place`, so that only its thread needs to be set.
#[inline(always)]
pub fn is_at<W: Word>(slot: &[W; SLOT_WORDS], place: u64) -> bool {
    in_flight::is_filled(slot) && slot[VALUES + PLACE].get() == place
}

/// Changes the thread of the hold in a slot.
#[inline(always)]
pub fn set_thread<W: Word>(slot: &[W; SLOT_WORDS], tid: u32) {
    slot[VALUES + THREAD].set(tid.into());
}
