//! Runs and sequences that were too long to be kept whole: their heads, and what is left of them.
//!
//! ```text
//! whole, or cut at its end     length | CUT?
//! with a gap in its middle     position | CUT | GAP    gone: packed    length | CUT?
//! ```

use crate::wire::{Malformed, Put, Reader};
use std::fmt;

/// Set in the two-byte length of a run or a sequence whose end is missing.
pub const CUT: u16 = 0x8000;
/// Set beside [`CUT`] in two bytes that are the position of a [`Gap`], and no length.
const GAP: u16 = 0x4000;
/// The most bytes that a [`Head`] takes.
pub const MAX_HEAD: usize = 2 + 9 + 2;

/// Bytes of a run, or elements of a sequence, that were left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gap {
    /// How many of the bytes or elements that were kept come before the gap.
    pub at: u16,
    /// How many bytes or elements were left out.
    pub gone: u64,
}

/// What stands for the bytes that are gone from the middle of a run.
impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "…[{} {} cut]…", self.gone, if self.gone == 1 { "byte" } else { "bytes" })
    }
}

/// Something that may be only a part of what the program had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MaybeCut<T> {
    /// What is there, from both sides of the gap.
    pub part: T,
    /// Whether an unknown amount followed.
    pub cut: bool,
    /// What is missing in between.
    pub gap: Option<Gap>,
}

/// What stands in front of a run or a sequence. Its `part` counts the bytes or the elements.
pub type Head = MaybeCut<usize>;

impl<T> MaybeCut<T> {
    /// All of `part`.
    #[inline(always)]
    pub const fn whole(part: T) -> Self {
        Self { part, cut: false, gap: None }
    }

    /// Whether nothing is missing.
    #[inline(always)]
    pub fn is_whole(&self) -> bool {
        !self.cut && self.gap.is_none()
    }

    /// Another form of the same value, with the same pieces missing.
    #[inline(always)]
    pub fn with<U>(&self, part: U) -> MaybeCut<U> {
        MaybeCut { part, cut: self.cut, gap: self.gap }
    }

    /// How much of a `part` of `len` comes before the gap.
    pub fn gap_at(&self, len: usize) -> usize {
        self.gap.map_or(len, |gap| len.min(gap.at.into()))
    }
}

impl Head {
    /// Reads a head.
    #[inline(always)]
    pub fn read(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let (mut length, mut gap) = (reader.u16()?, None);
        if length >= CUT | GAP {
            gap = Some(Gap { at: length & !(CUT | GAP), gone: reader.packed()? });
            length = reader.u16()?;
        }
        Ok(Self { part: usize::from(length & !CUT), cut: length & CUT != 0, gap })
    }

    /// Writes the head, in at most [`MAX_HEAD`] bytes.
    pub fn write(&self, out: &mut impl Put) {
        if let Some(Gap { at, gone }) = self.gap {
            out.put(&(at | CUT | GAP).to_le_bytes());
            out.put_packed(gone);
        }
        out.put(&(self.part as u16 | if self.cut { CUT } else { 0 }).to_le_bytes());
    }

    /// What is left under a cap of so many bytes or elements: as much of the end as of the start.
    /// Where the end is unknown already, or nothing may stay, there is no gap.
    pub fn capped(self, cap: usize) -> Self {
        if self.part <= cap {
            return self;
        }
        if cap == 0 || self.cut && self.gap.is_none() {
            return Self { part: cap, cut: true, gap: None };
        }
        let before_gap = self.gap_at(self.part);
        let after_gap = if self.gap.is_some() { self.part - before_gap } else { self.part };
        let start = (cap - after_gap.min(cap / 2)).min(before_gap);
        self.keeping(start, cap - start)
    }

    /// What is left if only the first `start` and the last `end` stay.
    pub fn keeping(self, start: usize, end: usize) -> Self {
        let more = (self.part - start - end) as u64;
        let gone = self.gap.map_or(0, |gap| gap.gone).saturating_add(more);
        Self { part: start + end, cut: self.cut, gap: Some(Gap { at: start as u16, gone }) }
    }
}

impl<'a> MaybeCut<&'a [u8]> {
    /// Reads a run. A run that the bytes stop in is cut there.
    #[inline(always)]
    pub fn read_run(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let head = Head::read(reader)?;
        let part = reader.take(head.part.min(reader.0.len()))?;
        let gap = head.gap.filter(|gap| usize::from(gap.at) <= part.len());
        Ok(Self { part, cut: head.cut || part.len() < head.part, gap })
    }

    /// What lies before the gap, for a value whose end makes no sense without its middle.
    pub fn start(self) -> Self {
        Self { part: &self.part[..self.gap_at(self.part.len())], cut: !self.is_whole(), gap: None }
    }

    /// The head and the two pieces of a run of at most `cap` bytes. Text is cut between characters.
    pub fn capped(self, cap: usize, is_text: bool) -> (Head, [&'a [u8]; 2]) {
        let (bytes, whole) = (self.part, self.with(self.part.len()));
        if bytes.len() <= cap {
            return (whole, [bytes, &[]]);
        }
        let head = whole.capped(cap);
        let (mut start, mut end) = (head.gap_at(cap), bytes.len() - (cap - head.gap_at(cap)));
        if is_text {
            (start, end) = (character_start(bytes, start), character_end(bytes, end));
        }
        let head = match head.gap {
            Some(_) => whole.keeping(start, bytes.len() - end),
            None => head.with(start),
        };
        (head, [&bytes[..start], &bytes[end..]])
    }
}

fn continues_character(byte: &u8) -> bool {
    byte & 0xc0 == 0x80
}

/// The last place up to `at` that lies between two characters of UTF-8.
pub fn character_start(text: &[u8], at: usize) -> usize {
    (0..=at).rfind(|&at| !text.get(at).is_some_and(continues_character)).unwrap_or(0)
}

/// The first place from `at` on that lies between two characters of UTF-8.
pub fn character_end(text: &[u8], at: usize) -> usize {
    at + text[at..].iter().take_while(|byte| continues_character(byte)).count()
}
