//! Finding the module around an address without the loader's lock: by the list that the loader
//! keeps for debuggers. Another thread may be changing it, so every step is checked and bounded.

use super::memory::{self, PAGE, word};
use crate::sys::{LoadedModule, unix::describe_module};
use libc::{Elf64_Ehdr, Elf64_Phdr, PT_DYNAMIC, PT_GNU_EH_FRAME, PT_LOAD, PT_NOTE, PT_PHDR};
use std::{iter, ops::Range};

/// Ends the search in a list that has become a circle.
const MAX_MODULES: usize = 4096;
/// The entry of the executable's dynamic section that leads to the list.
const DT_DEBUG: u64 = 21;

/// A module in memory.
#[derive(Clone, Copy)]
pub struct Image {
    bias: u64,
    segments: &'static [Elf64_Phdr],
    path: &'static [u8],
}

/// # Safety
/// A module's program headers are at `address`, if anything is.
unsafe fn segments_at(address: u64, count: u64) -> Option<&'static [Elf64_Phdr]> {
    let end = address.checked_add(count * size_of::<Elf64_Phdr>() as u64)?;
    // SAFETY: passed on from the caller; any bytes are a valid header.
    let (before, segments, _) = unsafe { memory::bytes(address..end)?.align_to() };
    before.is_empty().then_some(segments)
}

impl Image {
    /// The one that has code at `address`.
    pub fn around(address: u64) -> Option<Self> {
        let executable = Self::executable()?;
        iter::once(executable).chain(executable.libraries()).find(|it| it.has_code_at(address))
    }

    fn executable() -> Option<Self> {
        // SAFETY: the calls take no pointer, and the kernel has said where the headers are.
        let (at, segments) = unsafe {
            let at = libc::getauxval(libc::AT_PHDR);
            (at, segments_at(at, libc::getauxval(libc::AT_PHNUM))?)
        };
        let start_of = |kind| segments.iter().find(|it| it.p_type == kind).map(|it| it.p_vaddr);
        let bias = match start_of(PT_PHDR) {
            Some(in_file) => at.wrapping_sub(in_file),
            // A static program does not list its headers, which lie in its first page.
            None => (at - at % PAGE).wrapping_sub(start_of(PT_LOAD)?),
        };
        Some(Self { bias, segments, path: &[] })
    }

    fn libraries(self) -> impl Iterator<Item = Self> {
        let mut entries = self.ranges(PT_DYNAMIC).flat_map(|all| all.step_by(16));
        let debug = entries.find(|&at| word(at) == Some(DT_DEBUG)).and_then(|at| word(at + 8));
        // `r_debug` has the first `link_map` in its second word, and each has the next in its fourth.
        let first = debug.and_then(|debug| word(debug.wrapping_add(8)));
        let links = iter::successors(first, |link| word(link.wrapping_add(24)));
        links.take(MAX_MODULES).filter_map(Self::library)
    }

    /// From a `link_map`, which starts with the bias, the path and the dynamic section.
    fn library(link: u64) -> Option<Self> {
        let (bias, path, dynamic) = (word(link)?, word(link + 8)?, word(link + 16)?);
        // Linkers start a library at address zero, so its header lies at its bias.
        if !bias.is_multiple_of(PAGE) || !word(bias)?.to_le_bytes().starts_with(b"\x7fELF") {
            return None;
        }
        // SAFETY: the page is readable and starts with a header. A loaded module keeps its path.
        let image = unsafe {
            let header = (bias as *const Elf64_Ehdr).read();
            let segments = segments_at(bias.checked_add(header.e_phoff)?, header.e_phnum.into())?;
            Self { bias, segments, path: memory::text(path)? }
        };
        image.ranges(PT_DYNAMIC).any(|range| range.start == dynamic).then_some(image)
    }

    fn range(self, segment: &Elf64_Phdr) -> Range<u64> {
        let start = self.bias.wrapping_add(segment.p_vaddr);
        start..start.saturating_add(segment.p_memsz)
    }

    fn ranges(self, kind: u32) -> impl Iterator<Item = Range<u64>> {
        self.segments.iter().filter(move |it| it.p_type == kind).map(move |it| self.range(it))
    }

    pub fn has_code_at(self, address: u64) -> bool {
        let is_code = |it: &&Elf64_Phdr| it.p_type == PT_LOAD && it.p_flags & libc::PF_X != 0;
        self.segments.iter().filter(is_code).any(|it| self.range(it).contains(&address))
    }

    /// The address of its `.eh_frame_hdr`.
    pub fn unwind_index(self) -> Option<u64> {
        self.ranges(PT_GNU_EH_FRAME).next().map(|range| range.start)
    }

    /// Its bytes from the start of an unwind table to the end of that segment.
    pub fn table_at(self, address: u64) -> Option<&'static [u8]> {
        let segment = self.ranges(PT_LOAD).find(|range| range.contains(&address))?;
        // SAFETY: it is one segment, and unwind tables do not change.
        unsafe { memory::bytes(address..segment.end) }
    }

    /// As [`for_each_module`](crate::sys::for_each_module) describes it.
    pub fn describe(self) -> Option<LoadedModule<'static>> {
        let is_readable =
            |note: Range<u64>| [note.start, note.end.wrapping_sub(1)].map(memory::is_readable);
        if self.ranges(PT_NOTE).flat_map(is_readable).any(|is_readable| !is_readable) {
            return None;
        }
        // SAFETY: its notes are readable.
        unsafe { describe_module(self.bias, self.segments, self.path) }
    }
}
