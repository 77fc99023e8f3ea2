//! The stack of the thread that got a fatal signal, and the names that a file holds for frames.

use crate::{
    value::{NO_MODULE, StackFrame, frames},
    wire::{Malformed, Put, Reader},
    word::{self, Word},
};

/// The bytes of a frame, as [`frames`] reads them.
pub const FRAME_LEN: usize = 10;
/// The most frames that are kept of a signal's stack: see [`Calls`].
pub const MAX_SIGNAL_FRAMES: usize = 256;
/// The words that hold a signal's stack: a guard, the thread and the count, then the frames.
pub const SIGNAL_STACK_WORDS: usize = 2 + MAX_SIGNAL_FRAMES * FRAME_LEN / 8;

/// The high half of an address that is no call, but counts in its low half the calls that were left
/// out. No program has code there.
const GAP: u64 = 0xffff_fade;

/// The addresses of the calls on a stack, innermost first, in `N` slots. Where those are too few, a
/// recursion makes way for the calls that entered it: beyond the first quarter, each stretch of
/// calls that are already there is cut down to its start and a count.
pub struct Calls<const N: usize> {
    addresses: [u64; N],
    len: usize,
    /// Once calls are being left out: how many calls in a row were already there.
    repeats: Option<usize>,
}

impl<const N: usize> Calls<N> {
    /// No calls.
    pub const EMPTY: Self = Self { addresses: [0; N], len: 0, repeats: None };
    /// How many calls of a recursion are kept. A shorter stretch is no recursion, and saves nothing.
    const KEPT_REPEATS: usize = 2;

    /// Adds the next call outward. Returns whether there was room.
    pub fn push(&mut self, address: u64) -> bool {
        if self.len == N && self.repeats.is_none() {
            (self.len, self.repeats) = (N / 4, Some(0));
            (N / 4..N).for_each(|at| _ = self.push(self.addresses[at]));
        }
        let repeats = match self.repeats {
            Some(before) if self.addresses().contains(&address) => before + 1,
            _ => 0,
        };
        self.repeats = self.repeats.and(Some(repeats));
        let (at, address) = match repeats.saturating_sub(Self::KEPT_REPEATS) {
            0 => (self.len, address),
            count => (self.len - usize::from(count > 1), GAP << 32 | u64::from(count as u32)),
        };
        let Some(slot) = self.addresses.get_mut(at) else { return false };
        (*slot, self.len) = (address, at + 1);
        true
    }

    /// The addresses. An address that lies in no module may be a [count](StackFrame::left_out).
    pub fn addresses(&self) -> &[u64] {
        &self.addresses[..self.len]
    }
}

impl StackFrame {
    /// If the frame is no call: how many calls of a recursion it stands for.
    pub fn left_out(self) -> Option<u32> {
        (self.module == NO_MODULE && self.address >> 32 == GAP).then_some(self.address as u32)
    }

    /// The frame's bytes, as [`frames`] reads them.
    pub fn to_bytes(self) -> [u8; FRAME_LEN] {
        let mut bytes = [0; FRAME_LEN];
        bytes[..2].copy_from_slice(&self.module.to_le_bytes());
        bytes[2..].copy_from_slice(&self.address.to_le_bytes());
        bytes
    }
}

/// Why a stack has no more frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum StackEnd {
    /// The thread began there.
    Whole = 1,
    /// There was no room for more.
    Cut,
    /// The caller could not be found.
    Broken,
}

impl StackEnd {
    pub(crate) fn from_code(code: u64) -> Option<Self> {
        [Self::Whole, Self::Cut, Self::Broken].into_iter().find(|&end| end as u64 == code)
    }
}

/// The calls that a fatal signal interrupted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SignalStack {
    /// The frames from the interrupted instruction outward.
    pub frames: Vec<StackFrame>,
    /// Why there are no more frames.
    pub end: StackEnd,
}

impl SignalStack {
    /// Stores the stack of thread `tid` in its [`SIGNAL_STACK_WORDS`]. Safe in a signal handler.
    pub fn store<W: Word>(words: &[W], tid: u32, frames: &[[u8; FRAME_LEN]], end: StackEnd) {
        word::write_guarded(&words[0], end as u64, || {
            words[1].set(u64::from(tid) | (frames.len() as u64) << 32);
            word::store_bytes(&words[2..], frames.as_flattened());
        });
    }

    /// Says that the words hold no stack.
    pub fn clear<W: Word>(words: &[W]) {
        words[0].set(0);
    }

    /// Whether the words hold a stack of thread `tid`.
    pub fn is_stored<W: Word>(words: &[W], tid: u32) -> bool {
        words[0].acquire() != 0 && words[1].get() as u32 == tid
    }

    /// The stack that the words hold, if it is of thread `tid`.
    pub fn load<W: Word>(words: &[W], tid: u32) -> Option<Self> {
        let (end, (owner, bytes)) = word::read_guarded(&words[0], || {
            let head = words[1].get();
            let count = ((head >> 32) as usize).min(MAX_SIGNAL_FRAMES);
            (head as u32, word::load_bytes(&words[2..], count * FRAME_LEN))
        })?;
        let end = StackEnd::from_code(end).filter(|_| owner == tid)?;
        Some(Self { frames: frames(&bytes).collect(), end })
    }

    /// Appends a stack, or that there is none, to a status.
    pub(crate) fn write(stack: Option<&Self>, out: &mut Vec<u8>) {
        out.put_u8(stack.map_or(0, |stack| stack.end as u8));
        let frames = stack.iter().flat_map(|stack| &stack.frames);
        out.put_bytes(&Vec::from_iter(frames.flat_map(|frame| frame.to_bytes())));
    }

    /// Reads what [`write`](Self::write) wrote.
    pub(crate) fn read(reader: &mut Reader<'_>) -> Result<Option<Self>, Malformed> {
        let (end, bytes) = (StackEnd::from_code(reader.u8()?.into()), reader.bytes()?);
        Ok(end.map(|end| Self { frames: frames(bytes).take(MAX_SIGNAL_FRAMES).collect(), end }))
    }
}

/// One of the functions at a frame's address. There are several where calls were inlined.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Symbol {
    /// The function's name; empty if that is not known.
    pub function: String,
    /// The function's source file; empty if that is not known.
    pub file: String,
    /// The line in that file.
    pub line: u32,
    /// Whether the function belongs to `std`, a runtime or ringtape, and not to the program.
    pub is_runtime: bool,
}

/// Reads the body of a catalog entry of names.
pub(crate) fn read_names(reader: &mut Reader<'_>) -> Result<(StackFrame, Vec<Symbol>), Malformed> {
    let frame = StackFrame { module: reader.u16()?, address: reader.u64()? };
    let symbols = reader.list(|reader| {
        let (function, file, line) = (reader.string()?, reader.string()?, reader.number()?);
        Ok(Symbol { function, file, line, is_runtime: reader.u8()? & 1 == 1 })
    })?;
    Ok((frame, symbols))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(stack: impl IntoIterator<Item = u64>) -> (Vec<u64>, bool) {
        let mut calls = Calls::<16>::EMPTY;
        let is_whole = stack.into_iter().all(|address| calls.push(address));
        (calls.addresses().to_vec(), is_whole)
    }

    #[test]
    fn a_recursion_makes_way_for_its_callers_only_when_room_is_short() {
        assert_eq!(kept([7; 16]), (vec![7; 16], true));
        let recursion = [1].into_iter().chain([2, 3].repeat(500)).chain([8, 9, 8]);
        assert_eq!(kept(recursion), (vec![1, 2, 3, 2, 3, 2, GAP << 32 | 995, 8, 9, 8], true));
        assert_eq!(kept(0..99), (Vec::from_iter(0..16), false));
    }
}
