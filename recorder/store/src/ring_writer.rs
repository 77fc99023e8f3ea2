//! A ring file from its program's side: made once, then grown and mapped a block at a time.

use crate::{
    Context, Error, Result,
    control::Control,
    file_io::read_at,
    mapping::{Access, Mapping, Window},
    marked_file::MarkedFile,
    sys,
};
use ringtape_format::{
    layout::{self, Identity, block},
    run::{Limit, RunInfo},
    word::Word,
};
use std::{
    fs::File,
    io::{self, Write},
    path::Path,
    sync::atomic::{AtomicU64, AtomicUsize, Ordering::*},
};
use zerocopy::IntoBytes;

/// Each mapping has so many bytes more than it is made for, so that small blocks share one.
const SLACK: usize = 128 << 10;
/// The most bytes that are faulted in at once. Meanwhile no other thread can map anything.
const SLICE: usize = 256 << 10;

type Words = &'static [AtomicU64];

/// Words of the file, and their offset in it.
#[derive(Clone, Copy)]
pub struct Extent {
    /// Until they are [backed](RingWriter::back), a store to them may fault.
    pub words: Words,
    offset: usize,
}

impl Extent {
    fn part(self, start: usize, len: usize) -> Self {
        Self { words: &self.words[start / 8..][..len / 8], offset: self.offset + start }
    }

    fn len(self) -> usize {
        size_of_val(self.words)
    }
}

/// A new ring, of which only the first page of each chunk is backed.
pub struct HollowRing {
    extent: Extent,
    chunk_len: usize,
    /// How many of the ring's bytes have been handed out as slices, or need not be.
    done: usize,
    owed: &'static AtomicUsize,
}

impl HollowRing {
    /// All words of the ring.
    pub fn words(&self) -> Words {
        self.extent.words
    }

    /// The next piece that has yet to be backed.
    pub fn next_slice(&mut self) -> Option<Extent> {
        if self.done >= self.extent.len() {
            return None;
        }
        let head = if self.done.is_multiple_of(self.chunk_len) { block::ALIGN } else { 0 };
        let start = self.done + head;
        self.done += self.chunk_len.min(SLICE);
        self.owed.fetch_sub(head + self.done - start, Relaxed);
        Some(self.extent.part(start, self.done - start))
    }
}

impl Drop for HollowRing {
    fn drop(&mut self) {
        self.owed.fetch_sub(self.extent.len() - self.done, Relaxed);
    }
}

/// What every thread may do with the ring file. Its memory stays valid for ever.
#[derive(Clone, Copy)]
pub struct Shared {
    mapping: &'static Mapping,
    run_tag: u64,
}

impl Shared {
    /// The words that outside tools share.
    #[inline]
    pub fn control(self) -> Control<'static> {
        Control::new(self.mapping)
    }

    /// What every block of this run repeats.
    pub fn run_tag(self) -> u64 {
        self.run_tag
    }

    /// Whether the file is still the one that was made. If someone cut it short or wrote over it,
    /// the mapping parts from it for good.
    #[inline]
    pub fn is_intact(self) -> bool {
        let tag = self.mapping.words(16..24).and_then(<[AtomicU64]>::first);
        if tag.is_none_or(|tag| tag.load(Relaxed) != self.run_tag) {
            self.mapping.lose();
        }
        !self.mapping.is_lost()
    }

    /// Writes the whole file to its disk.
    pub fn sync(self) -> io::Result<()> {
        self.mapping.parts().try_for_each(sys::write_back)
    }

    /// Keeps all that is mapped so far in memory.
    pub fn lock_in_memory(self) -> io::Result<()> {
        self.mapping.parts().try_for_each(sys::lock_in_memory)
    }
}

/// The right to grow a ring file. Nothing here allocates once it is made.
pub struct RingWriter {
    file: MarkedFile,
    shared: Shared,
    cap: usize,
    /// How many bytes of the file are handed out.
    len: usize,
    /// The newest mapping. It reaches from `len` or before to the end of the file.
    newest: Extent,
    /// The bytes that hollow rings have yet to take from the file system.
    owed: &'static AtomicUsize,
}

impl RingWriter {
    /// Turns the new, empty, locked `file` into a ring file that may grow to `cap` bytes, and
    /// reserves `first_need` bytes of blocks in it.
    pub fn create(
        mut file: File,
        path: &Path,
        info: &RunInfo,
        first_need: usize,
        cap: usize,
    ) -> Result<Self> {
        let mut description = Vec::new();
        info.write(&mut description);
        if description.len() > layout::DESCRIPTION.len() {
            return Err(Error::new(path, "cannot describe a run with such long settings"));
        }
        let description_len = description.len() as u32;
        let identity = Identity {
            magic: layout::MAGIC,
            version: layout::VERSION,
            description_len,
            run_id: info.id,
        };
        let mut start = identity.as_bytes().to_vec();
        start.resize(layout::DESCRIPTION.start, 0);
        start.extend(description);

        // The identity goes first, so that death at any point leaves an empty file or one of ours.
        let reserved = layout::BLOCKS + first_need;
        let allowed = reserved as u64 <= sys::file_size_limit();
        let written = if allowed { file.write_all(&start) } else { Ok(()) };
        written
            .and_then(|()| sys::reserve(&file, start.len()..reserved))
            .context("reserve space for", path)
            .map_err(|error| {
                error.advise(
                    "free some, lower RINGTAPE_RING_SIZE, or set RINGTAPE_DIR to another folder",
                )
            })?;
        let mapping = Mapping::new(&file, reserved, Access::Write).context("map", path);
        let advice =
            "raise `ulimit -v`, or after mlockall `ulimit -l`; or lower RINGTAPE_RING_SIZE";
        let mapping = &*Box::leak(Box::new(mapping.map_err(|error| error.advise(advice))?));
        let writer = Self {
            file: MarkedFile::new(file, path).context("examine", path)?,
            shared: Shared { mapping, run_tag: identity.run_tag() },
            cap,
            len: layout::BLOCKS,
            newest: Extent { words: mapping.words(0..reserved).unwrap_or_default(), offset: 0 },
            owed: Box::leak(Box::default()),
        };
        writer.publish();
        Ok(writer)
    }

    /// What every thread may do with the file.
    pub fn shared(&self) -> Shared {
        self.shared
    }

    /// Backs `switches` with the file's switches, so that other processes can reset them.
    pub fn share_switches(&mut self, switches: &mut Window) -> io::Result<()> {
        switches.attach(self.file.get().ok_or(io::ErrorKind::NotFound)?.0, layout::SWITCHES.start)
    }

    /// The file's descriptor.
    pub fn descriptor(&mut self) -> Option<i32> {
        #[cfg(unix)]
        return Some(std::os::fd::AsRawFd::as_raw_fd(self.file.get()?.0));
        #[cfg(not(unix))]
        None
    }

    /// The file, if it is still open, and where its blocks end.
    pub(crate) fn formatted(&self) -> Option<(&File, usize)> {
        Some((self.file.if_open()?, self.len))
    }

    /// The most bytes that the file may have.
    pub fn cap(&self) -> usize {
        self.cap
    }

    /// How many more bytes the cap allows.
    pub fn room(&self) -> usize {
        self.cap - self.len
    }

    /// Adds `len` zeroed bytes, a multiple of [`block::ALIGN`] within the [`room`](Self::room),
    /// that `format` makes into a block.
    pub fn add_block(&mut self, len: usize, format: impl FnOnce(Words)) -> Grown<Words> {
        let extent = self.next_extent(len)?;
        if !sys::populate(extent.words) {
            self.back(extent)?;
        }
        format(extent.words);
        self.len += len;
        self.publish();
        Ok(extent.words)
    }

    /// As [`add_block`](Self::add_block), for a ring. It does the least that lets later blocks follow:
    /// `format` may store only in the first page of each chunk.
    pub fn add_ring(
        &mut self,
        len: usize,
        chunk_len: usize,
        format: impl FnOnce(Words),
    ) -> Grown<HollowRing> {
        let extent = self.next_extent(len)?;
        for chunk in 0..len / chunk_len {
            let head = extent.part(chunk * chunk_len, block::ALIGN);
            if !sys::populate(head.words) {
                self.back(head)?;
            }
        }
        format(extent.words);
        self.len += len;
        self.publish();
        self.owed.fetch_add(len, Relaxed);
        Ok(HollowRing { extent, chunk_len, done: 0, owed: self.owed })
    }

    /// Puts space behind unused words and faults them in, where [`sys::populate`] has failed.
    pub fn back(&mut self, extent: Extent) -> Grown<()> {
        let size = self.size();
        let file = intact_file(&mut self.file, self.shared, size)?;
        sys::reserve(file, extent.offset..extent.offset + extent.len()).or(Err(Limit::Space))?;
        extent.words.iter().step_by(block::ALIGN / 8).for_each(|word| word.set(0));
        Ok(())
    }

    /// The length that the file has been given.
    fn size(&self) -> usize {
        self.newest.offset + self.newest.len()
    }

    fn next_extent(&mut self, len: usize) -> Grown<Extent> {
        if self.len + len > self.size() {
            self.extend(self.len + len)?;
        }
        Ok(self.newest.part(self.len - self.newest.offset, len))
    }

    /// Makes the file `end` bytes long at least, and maps all that is not handed out.
    fn extend(&mut self, end: usize) -> Grown<()> {
        let (size, offset) = (self.size(), self.len - self.len % sys::page_size());
        let file = intact_file(&mut self.file, self.shared, size)?;
        let allowed = sys::file_size_limit().min(self.cap as u64) as usize;
        let new_size = end.saturating_add(SLACK).min(allowed - allowed % block::ALIGN);
        // A ring that fits only in part would take the last of the space from everyone else.
        let needed = (end - size) as u64 + self.owed.load(Relaxed) as u64;
        if new_size < end {
            return Err(Limit::FileSize);
        } else if sys::file_system(file).is_ok_and(|it| it.size > 0 && it.free < needed) {
            return Err(Limit::Space);
        }
        // The length goes last: after `mlockall`, mapping faults in all that the file has.
        let lengthen = || file.set_len(new_size as u64).or(Err(Limit::Space));
        let part = (file, offset..new_size);
        let words = self.shared.mapping.add_part(part, Limit::AddressSpace, lengthen)?;
        self.newest = Extent { words, offset };
        Ok(())
    }

    fn publish(&self) {
        self.shared.control().word(layout::control::LENGTH).store(self.len as u64, Release);
    }

    /// After the mapping is lost: whether nobody has changed the file, so that its file system
    /// must have refused a store. The file is then [marked](layout::is_marked_as_refused).
    pub fn mark_if_refused(&mut self) -> bool {
        let (size, mut tag) = (self.size() as u64, [0; 8]);
        let Some((file, len)) = self.file.get() else { return false };
        let has_tag =
            read_at(file, 16, &mut tag).is_ok() && tag == self.shared.run_tag.to_le_bytes();
        let is_unchanged = has_tag && len == size;
        if is_unchanged && size < sys::file_size_limit() {
            let _ = file.set_len(size + 1);
        }
        is_unchanged
    }
}

/// What was added, or the limit that was in the way.
pub type Grown<T> = std::result::Result<T, Limit>;

/// The file, unless it is shorter than `size`: growing it would hide that behind a hole.
fn intact_file(file: &mut MarkedFile, shared: Shared, size: usize) -> Grown<&File> {
    let (file, len) = file.get().ok_or(Limit::Descriptor)?;
    if len < size as u64 {
        shared.mapping.lose();
    }
    if shared.is_intact() { Ok(file) } else { Err(Limit::Space) }
}

/// Lets go of the file and its lock. Threads that still write do so into private memory.
impl Drop for RingWriter {
    fn drop(&mut self) {
        self.shared.mapping.detach();
    }
}
