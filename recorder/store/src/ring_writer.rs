//! A ring file from its program's side: made once, then grown a block at a time.

use crate::{
    Context, Error, Result,
    control::Control,
    mapping::{Access, Mapping, Window},
    sys,
};
use ringtape_format::{
    layout::{self, Identity, block},
    run::RunInfo,
};
use std::{
    fs::File,
    io::{self, Write},
    mem::ManuallyDrop,
    path::Path,
    sync::atomic::{AtomicU64, Ordering::*},
};
use zerocopy::IntoBytes;

/// Why a file could not grow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoRoom {
    /// It has reached its cap.
    Cap,
    /// The file system is full, or the file is no longer ours.
    Space,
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
        sys::write_back(self.mapping.words(0..self.mapping.usable()).unwrap_or_default())
    }

    /// The same file, for reading its blocks.
    pub fn mapping(self) -> &'static Mapping {
        self.mapping
    }
}

/// The right to grow a ring file. Nothing here allocates once it is made.
pub struct RingWriter {
    /// Closed by hand: a daemon may have closed the descriptor, and opened another file on it.
    file: ManuallyDrop<File>,
    file_id: (u64, u64),
    shared: Shared,
    /// How much is handed out. More may be reserved.
    len: usize,
}

impl RingWriter {
    /// Turns the new, empty, locked `file` into a ring file that may grow to `cap` bytes, and
    /// reserves `first_need` bytes of blocks in it.
    pub fn create(
        mut file: File,
        path: &Path,
        info: &RunInfo,
        (first_need, mut cap): (usize, usize),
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
            .and_then(|()| sys::reserve(&file, 0, reserved))
            .context("reserve space for", path)
            .map_err(|error| {
                error.advise(
                    "free some, lower RINGTAPE_RING_SIZE, or set RINGTAPE_DIR to another folder",
                )
            })?;
        let mapping = loop {
            match Mapping::new(&file, reserved, cap, Access::Write) {
                // The address space may be limited: growing less is better than not recording.
                Err(_) if cap > reserved => {
                    cap = (cap / 2).next_multiple_of(block::ALIGN).max(reserved)
                }
                result => break result.context("map", path)?,
            }
        };
        let file_id = sys::file_id(&file.metadata().context("examine", path)?);
        let shared = Shared { mapping: Box::leak(Box::new(mapping)), run_tag: identity.run_tag() };
        let mut writer =
            Self { file: ManuallyDrop::new(file), file_id, shared, len: layout::BLOCKS };
        writer.publish();
        Ok(writer)
    }

    /// What every thread may do with the file.
    pub fn shared(&self) -> Shared {
        self.shared
    }

    /// Backs `switches` with the file's, so that other processes can reset them.
    pub fn share_switches(&self, switches: &mut Window) -> io::Result<()> {
        switches.attach(&self.file, layout::SWITCHES.start)
    }

    /// Its file's descriptor, which the program may have closed or reused.
    pub fn descriptor(&self) -> Option<i32> {
        #[cfg(unix)]
        return Some(std::os::fd::AsRawFd::as_raw_fd(&*self.file));
        #[cfg(not(unix))]
        None
    }

    /// The most bytes that the file may have.
    pub fn cap(&self) -> usize {
        self.shared.mapping.capacity()
    }

    /// How many more bytes the cap allows.
    pub fn room(&self) -> usize {
        self.cap() - self.len
    }

    /// Adds `len` zeroed bytes, a multiple of [`block::ALIGN`], that `format` makes into blocks.
    pub fn grow(
        &mut self,
        len: usize,
        format: impl FnOnce(&'static [AtomicU64]),
    ) -> std::result::Result<&'static [AtomicU64], NoRoom> {
        if len > self.room() {
            return Err(NoRoom::Cap);
        }
        let (mapping, end) = (self.shared.mapping, self.len + len);
        if end > mapping.usable() {
            let size = self.size_if_ours().ok_or(NoRoom::Space)?;
            // Growing a file that was cut short would hide that behind a hole.
            if size < mapping.usable() as u64 {
                mapping.lose();
            }
            if !self.shared.is_intact() || sys::reserve(&self.file, mapping.usable(), end).is_err()
            {
                return Err(NoRoom::Space);
            }
            mapping.grow(end);
        }
        let words = mapping.words(self.len..end).ok_or(NoRoom::Cap)?;
        format(words);
        self.len = end;
        self.publish();
        Ok(words)
    }

    fn publish(&mut self) {
        self.shared.control().word(layout::control::LENGTH).store(self.len as u64, Release);
    }

    fn size_if_ours(&self) -> Option<u64> {
        self.file
            .metadata()
            .ok()
            .filter(|now| sys::file_id(now) == self.file_id)
            .map(|now| now.len())
    }
}

/// Lets go of the file and its lock. Threads that still write do so into private memory.
impl Drop for RingWriter {
    #[allow(unsafe_code)]
    fn drop(&mut self) {
        self.shared.mapping.detach();
        if self.size_if_ours().is_some() {
            // SAFETY: the file is not used again.
            unsafe { ManuallyDrop::drop(&mut self.file) };
        }
    }
}
