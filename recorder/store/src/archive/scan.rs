//! Finding an archive's frames by their heads, also after damage, and while the file grows.

use super::{EXTENSION, Frame, frames::read_head};
use crate::{Context, Error, Result, file_io::read_at, ring_reader, sys};
use ringtape_format::{
    archive::{
        frame::{Head, MAGIC, SIGNATURE, SYNC, kind},
        parts::{Closing, Moment, Summary},
    },
    layout,
    wire::{Malformed, Reader},
};
use std::{
    fs::File,
    ops::Range,
    path::{Path, PathBuf},
};

/// How much is read for a head and its summary.
const GLANCE: usize = 512;
/// How much is read at once among small frames, and in search of one.
const STRIDE: usize = 32 << 10;

/// Whether the file at `path` is an archive, or what is left of one.
pub fn is_archive(path: &Path) -> bool {
    let mut start = [0; SIGNATURE.len() + Head::LEN];
    let read = sys::open_existing(path, false).and_then(|file| read_at(&file, 0, &mut start));
    let is_named_so = path.extension() == Some(EXTENSION.as_ref());
    read.is_ok_and(|len| len > 0)
        && !start.starts_with(&layout::MAGIC)
        && (is_named_so
            || start.starts_with(&MAGIC)
            || read_head(&start[SIGNATURE.len()..]).is_some())
}

/// The version in the signature that `bytes` start with, if they do.
fn version_in(bytes: &[u8]) -> Option<u32> {
    Reader(bytes.strip_prefix(&MAGIC)?).u32().ok()
}

/// One stretch of an archive.
#[derive(Debug)]
#[allow(clippy::large_enum_variant)] // Nearly all are events.
pub enum Found {
    /// The frame that introduces a run.
    Opening(Frame),
    /// Catalog entries.
    Catalog(Frame),
    /// A batch.
    Events(Frame, Summary),
    /// A run's status.
    Status(Frame, Closing),
    /// A sample of totals.
    Totals(Frame, Moment),
    /// Counts and copies of severe events.
    Severe(Frame),
    /// Stacks of overdue spans.
    Stacks(Frame),
    /// Bytes that are no frame.
    Damage(Range<u64>),
}

#[expect(clippy::large_enum_variant, reason = "nearly all are of the large kind")]
enum Stretch {
    Found(Found),
    Seam,
    /// A signature, or a frame that tells a reader nothing.
    Other,
}

/// Walks an archive from its start. It reads no body.
pub struct Scanner {
    path: PathBuf,
    at: u64,
    len: u64,
    /// A copy of the file from `window_start` on.
    window: Vec<u8>,
    window_start: u64,
    read_size: usize,
    /// The last stretch found, held back until it is clear that no seam follows.
    held: Option<Found>,
    /// Where the frame that the file ends in would end.
    torn_end: u64,
}

impl Scanner {
    /// Starts on `file`, which is what every later call must be given too.
    pub fn new(file: &File, path: &Path) -> Result<Self> {
        let mut scanner = Self {
            path: path.to_owned(),
            at: 0,
            len: 0,
            window: Vec::new(),
            window_start: 0,
            read_size: GLANCE,
            held: None,
            torn_end: 0,
        };
        scanner.look_further(file)?;
        let start = scanner.bytes(file, 0, SIGNATURE.len())?;
        if let Some(version) = version_in(start) {
            ring_reader::check_version(version, path)?;
        }
        Ok(scanner)
    }

    /// Lets [`next`](Self::next) go on to where the file ends now.
    pub fn look_further(&mut self, file: &File) -> Result<()> {
        let len = file.metadata().context("examine", &self.path)?.len();
        if len < self.at {
            return Err(Error::new(&self.path, "shrank while it was being read"));
        }
        self.len = len;
        self.window.clear();
        Ok(())
    }

    /// Once [`next`](Self::next) has nothing: the bytes of a last frame that is not whole.
    pub fn torn(&self) -> Option<Range<u64>> {
        Some(self.at..self.len).filter(|rest| !rest.is_empty())
    }

    /// How many bytes the [`torn`](Self::torn) frame lacks, if enough of it is there to tell its
    /// length.
    pub(super) fn missing(&self) -> u64 {
        self.torn_end.saturating_sub(self.len)
    }

    /// The next stretch.
    pub fn next(&mut self, file: &File) -> Result<Option<Found>> {
        loop {
            let earlier = match self.step(file)? {
                None => {
                    // A reader may keep the scanners of many thousands of segments.
                    self.window = Vec::new();
                    return Ok(self.held.take());
                }
                Some(Stretch::Found(found)) => self.held.replace(found),
                Some(Stretch::Other) => self.held.take(),
                Some(Stretch::Seam) => self.held.take().and(None),
            };
            if earlier.is_some() {
                return Ok(earlier);
            }
        }
    }

    /// `len` bytes from `at`, or those that there are.
    fn bytes(&mut self, file: &File, at: u64, len: usize) -> Result<&[u8]> {
        let left = usize::try_from(self.len - at).unwrap_or(usize::MAX);
        let len = len.min(left);
        let window = self.window_start..self.window_start + self.window.len() as u64;
        if at < window.start || at + len as u64 > window.end {
            self.window.resize(self.read_size.clamp(len, left), 0);
            self.window_start = at;
            if read_at(file, at, &mut self.window).context("read", &self.path)? < self.window.len()
            {
                return Err(Error::new(&self.path, "shrank while it was being read"));
            }
        }
        Ok(&self.window[(at - self.window_start) as usize..][..len])
    }

    fn step(&mut self, file: &File) -> Result<Option<Stretch>> {
        let offset = self.at;
        let bytes = self.bytes(file, offset, Head::LEN)?;
        let Some(head) = read_head(bytes) else {
            let starts =
                |whole: &[u8]| whole.iter().zip(bytes).all(|(ours, theirs)| ours == theirs);
            // Archives that were joined with `cat` have a signature in the middle.
            if version_in(bytes).is_some_and(|it| (1..=layout::VERSION).contains(&it)) {
                self.at += SIGNATURE.len() as u64;
                return Ok(Some(Stretch::Other));
            } else if bytes.len() < Head::LEN && (starts(&SYNC) || starts(&SIGNATURE)) {
                return Ok(None);
            }
            self.at = self.search(file, offset + 1)?;
            return Ok(Some(Stretch::Found(Found::Damage(offset..self.at))));
        };
        let end = offset + head.frame_len();
        if end > self.len {
            self.torn_end = end;
            return Ok(None);
        }
        self.at = end;
        self.read_size =
            if head.frame_len() < 2 << 10 { (self.read_size * 2).min(STRIDE) } else { GLANCE };
        let summary = self.bytes(file, offset + Head::LEN as u64, head.summary_len as usize)?;
        let is_sound = crc32fast::hash(summary) == { head.summary_checksum };
        let stretch =
            classify(Frame { offset, head }, &mut Reader(summary)).ok().filter(|_| is_sound);
        Ok(Some(stretch.unwrap_or(Stretch::Found(Found::Damage(offset..end)))))
    }

    /// Where the next sound head is, or else the end.
    fn search(&mut self, file: &File, mut at: u64) -> Result<u64> {
        self.read_size = STRIDE;
        loop {
            let bytes = self.bytes(file, at, 4 * GLANCE)?;
            if let Some(found) = bytes.windows(Head::LEN).position(|at| read_head(at).is_some()) {
                return Ok(at + found as u64);
            } else if bytes.len() < 4 * GLANCE {
                return Ok(self.len);
            }
            at += (4 * GLANCE - Head::LEN + 1) as u64;
        }
    }
}

fn classify(frame: Frame, summary: &mut Reader<'_>) -> std::result::Result<Stretch, Malformed> {
    Ok(Stretch::Found(match frame.head.kind {
        kind::RUN => Found::Opening(frame),
        kind::CATALOG => Found::Catalog(frame),
        kind::EVENTS => Found::Events(frame, Summary::read(summary)?),
        kind::STATUS => Found::Status(frame, Closing::read(summary)?),
        kind::TOTALS => Found::Totals(frame, Moment::read(summary)?),
        kind::SEVERE => Found::Severe(frame),
        kind::STACKS => Found::Stacks(frame),
        kind::SEAM => return Ok(Stretch::Seam),
        _ => return Ok(Stretch::Other),
    }))
}
