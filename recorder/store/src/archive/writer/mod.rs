//! The archive that drains append to: opening its file, and writing what is queued.

mod queue;
mod rotate;

use super::{
    Found, FrameEncoder, Scanner, Unpacker, appender::Appender, frames::read_head,
    rotation::Rotation, segments,
};
use crate::{
    Context, Error, Result, error::unless_full, file_io::read_at, guarded_file::GuardedFile, sys,
};
use ringtape_format::{
    archive::{
        frame::{Head, SIGNATURE, kind},
        parts::{Closing, Opening, Positions},
    },
    run::{RunInfo, Status},
    wire::Reader,
};
use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

/// What the file said of a run when it was opened.
#[derive(Default)]
pub(crate) struct PastRun {
    pub info: Option<RunInfo>,
    pub positions: Positions,
    pub closing: Closing,
}

/// What a new segment must say again of a run that is being drained.
struct ActiveRun {
    /// The run's opening, whose `earlier` positions are kept up to date.
    opening: Opening,
    entries: Vec<u8>,
    status: Status,
    /// The frame of the last sample of totals.
    sample: Vec<u8>,
    /// The bytes of events since that frame was last written.
    since_sample: u64,
    /// The frame of the last counts of severe events.
    severe_counts: Vec<u8>,
}

/// An archive that is being written. Methods that add frames only queue them, for `commit`.
pub struct Archive {
    path: PathBuf,
    rotation: Rotation,
    /// The open file. `None` while it cannot be made, or opened again.
    file: Option<Appender>,
    /// Whether the file was ever open. Until then the queue has all that was ever added.
    has_had_file: bool,
    encoder: FrameEncoder,
    /// The bytes that are yet to be written. They may start in the middle of a frame, after the disk
    /// was full.
    queue: Vec<u8>,
    /// Frames that are written a second time, further on, as all of a run's events need them.
    repeats: Vec<u8>,
    runs: BTreeMap<u64, ActiveRun>,
    past: BTreeMap<u64, PastRun>,
    /// The bytes of runs and catalogs that the segment began with, their second copies included.
    repeated: u64,
    /// Whether the segment has anything that the next would not repeat.
    has_new_frames: bool,
    name_checked: Instant,
    /// The number of the last finished segment. No number is used twice, even if someone carries the
    /// finished segments away.
    last_segment: u64,
    /// The number of the first segment that may not be on its disk yet.
    unsynced: Option<u64>,
    is_name_synced: bool,
    /// The bytes of the finished segments, if there is a cap.
    finished_size: u64,
    /// The bytes that it has appended since it was opened, over all segments.
    written: u64,
    /// When the writer last lacked the permission to rotate. `None` once it has that permission.
    rotation_refused: Option<Instant>,
}

/// Whether an archive's last frame says that no run in it has anything left in a ring file.
pub(crate) fn is_settled(file: &File) -> bool {
    let mut last = [0; Head::LEN];
    let at = file.metadata().ok().and_then(|file| file.len().checked_sub(Head::LEN as u64));
    at.is_some_and(|at| read_at(file, at, &mut last).is_ok())
        && read_head(&last).is_some_and(|head| head.kind == kind::END)
}

impl Archive {
    /// Opens the archive at `path` to add to it, or creates it. `None` if a live writer holds it.
    ///
    /// It learns which runs in the file are unfinished; with `all_runs`, which are finished too.
    /// A full disk is left for [`commit`](Self::commit) to find.
    pub(crate) fn open(path: &Path, rotation: Rotation, all_runs: bool) -> Result<Option<Self>> {
        let path = std::path::absolute(path).context("find", path)?;
        let file = match Appender::open(&path) {
            Ok(None) => return Ok(None),
            Err(error) if error.is_lack_of_room() => None,
            result => result?,
        };
        let mut archive = Self {
            finished_size: rotation.max_size.map_or(0, |_| segments::trim(&path, u64::MAX)),
            written: 0,
            path,
            rotation,
            file: None,
            has_had_file: false,
            encoder: FrameEncoder::default(),
            queue: Vec::new(),
            repeats: Vec::new(),
            runs: BTreeMap::new(),
            past: BTreeMap::new(),
            repeated: 0,
            has_new_frames: false,
            name_checked: Instant::now(),
            last_segment: 0,
            unsynced: None,
            is_name_synced: false,
            rotation_refused: None,
        };
        let Some(file) = file else { return Ok(Some(archive)) };
        // A writer that died while it rotated has left the file a second name.
        if let Some((_, twin)) =
            segments::list(&archive.path).pop().filter(|last| file.is_at(&last.1))
        {
            fs::remove_file(&twin).context("remove", &twin)?;
        }
        archive.adopt(file, all_runs)?;
        unless_full(archive.write_queue())?;
        Ok(Some(archive))
    }

    /// As [`open`](Self::open), but where a live writer holds `path`, under a name with `suffix`.
    pub(crate) fn open_beside(path: &Path, suffix: &str, rotation: Rotation) -> Result<Self> {
        match Self::open(path, rotation, false)? {
            Some(archive) => Ok(archive),
            None => {
                Self::open(&segments::with_infix(path, &format!(".{suffix}")), rotation, false)?
                    .ok_or_else(|| Self::taken(path))
            }
        }
    }

    pub(crate) fn taken(path: &Path) -> Error {
        Error::new(path, "is being written by another process").advise("choose another path")
    }

    /// Makes `file` the one to write to, and queues what must come first in it.
    fn adopt(&mut self, file: Appender, all_runs: bool) -> Result<()> {
        self.queue.clear();
        self.has_new_frames = file.len() > SIGNATURE.len() as u64;
        self.is_name_synced = false;
        let mut scanner = Scanner::new(file.file(), &self.path)?;
        if !self.has_new_frames {
            self.queue.extend(&SIGNATURE[file.len() as usize..]);
        } else if all_runs || !is_settled(file.file()) {
            self.read_past(file.file(), &mut scanner)?;
            if scanner.torn().is_some() {
                self.queue.resize(scanner.missing() as usize, 0);
                self.encoder.mark(kind::SEAM, &mut self.queue);
            }
        }
        self.file = Some(file);
        if std::mem::replace(&mut self.has_had_file, true) {
            self.repeats.clear();
            self.introduce_all();
        }
        Ok(())
    }

    fn read_past(&mut self, file: &File, scanner: &mut Scanner) -> Result<()> {
        let mut unpacker = Unpacker::default();
        while let Some(found) = scanner.next(file)? {
            match found {
                Found::Opening(frame) => {
                    let read =
                        unpacker.parse(file, &frame, |body| Opening::read(&mut Reader(body)));
                    let Ok(opening) = read else { continue };
                    let past = self.past.entry(frame.head.run).or_default();
                    if past.info.is_none() {
                        past.positions = opening
                            .earlier
                            .into_iter()
                            .chain(std::mem::take(&mut past.positions))
                            .collect();
                        past.closing =
                            if opening.is_snapshot { Closing::Whole } else { past.closing };
                        past.info = Some(opening.info);
                    }
                }
                Found::Events(frame, summary) => {
                    let past = self.past.entry(frame.head.run).or_default();
                    summary.origin.advance(&mut past.positions);
                }
                Found::Status(frame, closing) => {
                    self.past.entry(frame.head.run).or_default().closing = closing;
                }
                Found::Catalog(_)
                | Found::Totals(..)
                | Found::Severe(_)
                | Found::Stacks(_)
                | Found::Damage(_) => {}
            }
        }
        Ok(())
    }

    /// The archive's absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What the file said of its runs when it was opened, less those that have joined since.
    pub(crate) fn past(&self) -> &BTreeMap<u64, PastRun> {
        &self.past
    }

    /// Writes what is queued, and rotates if that is due. After a failure a later call goes on.
    pub(crate) fn commit(&mut self) -> Result<()> {
        self.write_queue()?;
        let is_due = self.file.as_ref().is_some_and(|file| {
            file.len() >= self.rotation.segment_size_after(self.repeated)
                || self.rotation.age.is_some_and(|age| file.born.elapsed() >= age)
        });
        let is_due = is_due && self.has_new_frames && !self.runs.is_empty();
        if is_due { self.rotate_or_grow() } else { Ok(()) }
    }

    fn write_queue(&mut self) -> Result<()> {
        // This also brings back the lock, if the program has closed the descriptor.
        let is_intact = match self.file.as_mut().map(|file| file.is_intact(&self.path)) {
            Some(_) if self.queue.is_empty() => return Ok(()),
            Some(Err(error)) if error.kind() == io::ErrorKind::PermissionDenied => {
                return Err(error).context("write to", &self.path);
            }
            result => matches!(result, Some(Ok(true))),
        };
        // Log rotation may have moved the file away, or cut it short.
        let check_name = self.name_checked.elapsed() > Duration::from_millis(250);
        let has_left = |file: &Appender| check_name && file.has_left(&self.path);
        if !is_intact || self.file.as_ref().is_some_and(has_left) {
            self.reopen()?;
        }
        if check_name {
            self.name_checked = Instant::now();
        }
        let queued = self.queue.len();
        let written =
            self.file.as_mut().map_or(Ok(()), |file| file.append(&self.path, &mut self.queue));
        self.written += (queued - self.queue.len()) as u64;
        self.keep_to_cap(self.file.as_ref().map_or(0, Appender::len));
        written.context("write to", &self.path)
    }

    fn reopen(&mut self) -> Result<()> {
        self.file = None;
        let file = Appender::open(&self.path)?.ok_or_else(|| Self::taken(&self.path))?;
        let (mut queued, past) = (std::mem::take(&mut self.queue), std::mem::take(&mut self.past));
        let result = self.adopt(file, false);
        self.past = past;
        if read_head(&queued).is_some() {
            self.queue.append(&mut queued);
        }
        result
    }

    /// Commits, and waits until all of the archive is on its disk.
    pub(crate) fn sync(&mut self) -> Result<()> {
        self.commit()?;
        let mut paths = Vec::new();
        if let Some(first) = self.unsynced {
            let segments = segments::list(&self.path).into_iter();
            paths.extend(segments.filter(|(number, _)| *number >= first).map(|(_, path)| path));
        }
        paths.extend(self.path.parent().filter(|_| !self.is_name_synced).map(Path::to_owned));
        for path in paths {
            // A folder that cannot be listed cannot be synced either, and a segment may be gone.
            if let Ok(file) = GuardedFile::open(&path, |path| sys::open_existing(path, false)) {
                file.sync_all().context("sync", &path)?;
            }
        }
        (self.unsynced, self.is_name_synced) = (None, true);
        let synced = self.file.as_mut().map_or(Ok(()), |file| file.sync(&self.path));
        synced.context("sync", &self.path)
    }

    /// Says, if it is so, that the next writer need not look for unfinished runs.
    pub(crate) fn settle(&mut self) -> Result<()> {
        let is_over = |past: &PastRun| past.closing != Closing::Open || past.info.is_none();
        if self.runs.is_empty() && self.past.values().all(is_over) {
            self.encoder.mark(kind::END, &mut self.queue);
        }
        self.write_queue()
    }
}
