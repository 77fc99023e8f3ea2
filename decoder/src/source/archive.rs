//! An archive, a segment of one, or a snapshot as a source. A place is a frame's offset.

use super::{
    file::{RunScan, Scan, Source},
    reopen::{self, FileId},
    stretches::Stretch,
};
use crate::Result;
use ringtape_format::{
    archive::{
        columns::FrameColumns,
        entry::{self, EntryKind},
        parts::{self, Closing, Opening, Origin, Positions},
    },
    batch::Batch,
    catalog,
    layout::control::DRAIN_STATE,
    run::{DrainState, RunInfo, Status},
    severe::Severe,
    stacks::Stacks,
    totals::Totals,
    wire::Reader,
    word::Word,
};
use ringtape_store::{
    Context,
    archive::{Found, Frame, Scanner, Unpacker, segments},
    folder,
    mapping::Access,
    ring_reader::RingReader,
    sys,
};
use std::{
    cell::RefCell,
    collections::BTreeMap,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

/// How many damaged stretches one scan reports.
const MAX_REPORTS: usize = 32;
/// How often a finished segment is asked whether it has been deleted.
const DELETION_CHECK: Duration = Duration::from_secs(1);

thread_local!(static UNPACKER: RefCell<Unpacker> = RefCell::default());

/// What the file has said of a run so far.
#[derive(Default)]
struct KnownRun {
    opening: Option<Opening>,
    closing: Closing,
    /// The entries of threads that have ended, until the file has all that they wrote.
    ended_threads: Vec<u8>,
    /// The run's stretches of frames. There is more than one only where segments were joined into one
    /// file.
    stretches: Vec<Stretch>,
    /// Where the last stretch ends in each ring.
    positions: Positions,
}

/// What one scan has found of a run.
#[derive(Default)]
struct RunNews {
    scan: RunScan,
    statuses: Vec<Frame>,
}

enum SegmentState {
    /// The file may grow, and be rotated. This was the number of the last segment before it.
    Current { last_segment: u64 },
    /// The file's path now names another file, which it has just pointed to.
    Rotated { last_segment: u64 },
    /// Nothing more will come of the file.
    Finished { checked: Instant },
    /// The file has been read and deleted. It is closed, so that following frees the disk as it goes.
    Gone,
}

pub struct ArchiveSource {
    path: PathBuf,
    /// The open file. `None` while descriptors are short, and once it is gone.
    file: Option<File>,
    id: FileId,
    scanner: Scanner,
    stage: SegmentState,
    /// The runs in the file, by tag.
    runs: BTreeMap<u64, KnownRun>,
    /// How many of the file's batches may still be loaded.
    listed: usize,
    is_damaged: bool,
}

impl ArchiveSource {
    pub fn open(path: &Path, listing: &segments::Listing) -> Result<Self> {
        let stage = match segments::is_segment(path) {
            true => SegmentState::Rotated { last_segment: u64::MAX },
            false => SegmentState::Current {
                last_segment: listing.segments_of(path).last().map_or(0, |it| it.0),
            },
        };
        let file = sys::open_existing(path, false).context("open", path)?;
        let id = FileId::new(path, &file.metadata().context("examine", path)?);
        let (scanner, runs) = (Scanner::new(&file, path)?, BTreeMap::new());
        let (path, file) = (path.to_owned(), Some(file));
        Ok(Self { path, file, id, scanner, stage, runs, listed: 0, is_damaged: false })
    }

    /// The files that this file's run has moved on to. By the time this returns, what they lack is in
    /// this file.
    fn successors(&mut self) -> Vec<PathBuf> {
        let (after, mut paths) = match self.stage {
            SegmentState::Current { last_segment } => {
                let now = fs::metadata(&self.path).map(|now| FileId::new(&self.path, &now));
                if !now.is_ok_and(|now| now != self.id) {
                    return Vec::new();
                }
                self.stage = SegmentState::Rotated { last_segment };
                (last_segment, vec![self.path.clone()])
            }
            SegmentState::Rotated { last_segment } => {
                self.stage = SegmentState::Finished { checked: Instant::now() };
                (last_segment, Vec::new())
            }
            SegmentState::Finished { .. } | SegmentState::Gone => return Vec::new(),
        };
        if after < u64::MAX {
            let later = segments::list(&self.path).into_iter().filter(|it| it.0 > after);
            paths.extend(later.map(|(_, path)| path));
        }
        paths
    }

    fn read_frames(
        &mut self,
        file: &File,
        damage: &mut Vec<String>,
    ) -> Result<BTreeMap<u64, RunNews>> {
        let mut news = BTreeMap::<u64, RunNews>::new();
        self.scanner.look_further(file)?;
        while let Some(found) = self.scanner.next(file)? {
            let problem = match found {
                Found::Damage(bytes) => {
                    format!("bytes {} to {} cannot be read", bytes.start, bytes.end)
                }
                Found::Opening(frame)
                | Found::Catalog(frame)
                | Found::Events(frame, _)
                | Found::Status(frame, _)
                | Found::Severe(frame)
                | Found::Stacks(frame)
                | Found::Totals(frame, _) => {
                    match self.take_in(file, found, news.entry(frame.head.run).or_default()) {
                        Ok(()) => continue,
                        Err(error) => describe(frame.offset, &error),
                    }
                }
            };
            self.is_damaged = true;
            damage.extend((damage.len() < MAX_REPORTS).then_some(problem));
        }
        Ok(news)
    }

    fn take_in(&mut self, file: &File, found: Found, news: &mut RunNews) -> io::Result<()> {
        match found {
            Found::Opening(frame) => {
                let mut opening = parse(file, &frame, Opening::read)?;
                news.scan.anchors.append(&mut opening.anchors);
                let known = self.runs.entry(frame.head.run).or_default();
                if !opening.is_snapshot {
                    known.resume_at(std::mem::take(&mut opening.earlier));
                }
                known.opening.get_or_insert(opening);
            }
            Found::Catalog(frame) => {
                let known = self.runs.entry(frame.head.run).or_default();
                for entry in catalog::entries(&parse(file, &frame, |all| Ok(all.0.to_vec()))?) {
                    match entry::kind(entry) {
                        EntryKind::EndedThread => known.ended_threads.extend(entry),
                        _ => news.scan.catalog.extend(entry),
                    }
                }
            }
            Found::Events(frame, summary) => {
                self.runs.entry(frame.head.run).or_default().advance(summary.origin);
                news.scan.anchors.extend(summary.extent.anchors);
                if !summary.extent.names.is_empty() {
                    news.scan.names.insert(frame.offset, summary.extent.names);
                }
                if summary.origin == Origin::EXCERPT {
                    news.scan.excerpt_ends.insert(frame.offset, summary.extent.end_ticks);
                }
                news.scan.batches.push((summary.head, frame.offset));
                self.listed += 1;
            }
            Found::Status(frame, closing) => {
                self.runs.entry(frame.head.run).or_default().closing = closing;
                news.statuses.push(frame);
            }
            Found::Totals(frame, moment) => news.scan.samples.push((moment.mono, frame.offset)),
            Found::Severe(frame) => news.scan.severe.merge(parse(file, &frame, Severe::read)?),
            Found::Stacks(frame) => news.scan.stacks.push(parse(file, &frame, Stacks::read)?),
            Found::Damage(_) => {}
        }
        Ok(())
    }

    fn scan_file(&mut self, file: &File, is_written: bool) -> Result<Scan> {
        let mut scan = Scan { related: self.successors(), id: Some(self.id), ..Scan::default() };
        for (tag, RunNews { scan: mut run, statuses }) in
            self.read_frames(file, &mut scan.damage)?
        {
            let mut read = |frame: &Frame| {
                let status = parse(file, frame, parts::read_status);
                status.map_err(|error| scan.damage.push(describe(frame.offset, &error))).ok()
            };
            run.status = statuses.iter().rev().take(MAX_REPORTS).find_map(&mut read);
            // A segment that ends before the drain's first sweep has a blank status, which is no death.
            run.status.take_if(|status| *status == Status::default());
            let known = self.runs.entry(tag).or_default();
            if known.closing == Closing::Whole || known.closing == Closing::Open && !is_written {
                run.catalog.append(&mut known.ended_threads);
            }
            let nameless = || RunInfo { id: u128::from(tag).to_le_bytes(), ..RunInfo::default() };
            run.info = known.opening.as_ref().map_or_else(nameless, |it| it.info.clone());
            if let Some(last) = known.stretches.last_mut() {
                last.is_continued = known.closing == Closing::Continued;
            }
            run.stretches = known.stretches.clone();
            run.snapshot_is_excerpt =
                known.opening.as_ref().filter(|it| it.is_snapshot).map(|it| it.is_excerpt);
            run.is_damaged = self.is_damaged;
            run.unfinished = known.goes_on_in_ring();
            run.is_cut_off = (known.closing == Closing::Whole).then_some(false);
            scan.runs.push(run);
        }
        if let Some(problem) = self.cut_off().filter(|_| !is_written) {
            scan.damage.push(problem);
            scan.runs.iter_mut().for_each(|run| _ = run.is_cut_off.get_or_insert(true));
        }
        Ok(scan)
    }

    /// What is wrong with how the file ends. A writer that is killed may leave half a frame, but
    /// then its records are still in the ring file.
    fn cut_off(&self) -> Option<String> {
        let mut open = self.runs.values().filter(|run| run.closing == Closing::Open).peekable();
        let Some(torn) = self.scanner.torn() else {
            let is_snapshot =
                |run: &KnownRun| run.opening.as_ref().is_some_and(|it| it.is_snapshot);
            return open.any(is_snapshot).then(|| "it is cut off".to_owned());
        };
        let is_explained = open.peek().is_some() && open.all(KnownRun::has_rest_in_ring);
        (!is_explained).then(|| format!("it is cut off in the block at byte {}", torn.start))
    }

    fn with_unpacker<T>(
        &self,
        offset: u64,
        read: impl FnOnce(&mut Unpacker, &File, u64) -> io::Result<T>,
    ) -> Result<T, String> {
        let file = match &self.file {
            Some(file) => file,
            None => &self.id.reopen(&self.path).map_err(|error| reopen::describe(&error))?,
        };
        let result = UNPACKER.with_borrow_mut(|unpacker| read(unpacker, file, offset));
        result.map_err(|error| describe(offset, &error))
    }
}

impl KnownRun {
    /// Takes in where the drain stood when it wrote an opening. The drain writes each opening twice.
    fn resume_at(&mut self, positions: Positions) {
        let start = positions.values().copied().fold(0, u64::saturating_add);
        if !self.stretches.last().is_some_and(|last| (last.start..=last.end).contains(&start)) {
            self.stretches.push(Stretch { start, end: start, is_continued: true });
            self.positions = positions;
        }
    }

    fn advance(&mut self, origin: Origin) {
        let before = self.positions.get(&origin.ring).copied().unwrap_or(0);
        origin.advance(&mut self.positions);
        if let Some(last) = self.stretches.last_mut() {
            last.end = last.end.saturating_add(origin.records.saturating_sub(before));
        }
    }

    fn goes_on_in_ring(&self) -> bool {
        self.closing == Closing::Open && self.opening.as_ref().is_some_and(|it| !it.is_snapshot)
    }

    /// Whether the run's ring file is there, and agrees that no drain has finished with it.
    fn has_rest_in_ring(&self) -> bool {
        let opening = self.opening.as_ref().filter(|_| self.goes_on_in_ring());
        let path = opening.and_then(|opening| folder::find_ring_file(&opening.info));
        sys::guard_mappings();
        let ring = path.and_then(|path| RingReader::open(&path, Access::Read).ok());
        ring.is_some_and(|ring| {
            ring.control().word(DRAIN_STATE).get() != DrainState::Finished as u64
        })
    }
}

fn parse<T>(
    file: &File,
    frame: &Frame,
    read: impl FnOnce(&mut Reader<'_>) -> Result<T, ringtape_format::wire::Malformed>,
) -> io::Result<T> {
    UNPACKER.with_borrow_mut(|unpacker| unpacker.parse(file, frame, |body| read(&mut Reader(body))))
}

fn describe(offset: u64, error: &io::Error) -> String {
    format!("the block at byte {offset} cannot be read: {error}")
}

fn is_deleted(_file: &File) -> bool {
    #[cfg(unix)]
    return _file.metadata().is_ok_and(|now| std::os::unix::fs::MetadataExt::nlink(&now) == 0);
    #[cfg(not(unix))]
    false
}

impl Source for ArchiveSource {
    fn scan(&mut self) -> Result<Scan> {
        match &mut self.stage {
            SegmentState::Finished { checked }
                if self.listed == 0 && checked.elapsed() > DELETION_CHECK =>
            {
                *checked = Instant::now();
                let is_gone = self.file.as_ref().map_or_else(|| !self.path.exists(), is_deleted);
                if is_gone {
                    (self.file, self.stage) = (None, SegmentState::Gone);
                }
                return Ok(Scan { is_gone, ..Scan::default() });
            }
            SegmentState::Finished { .. } | SegmentState::Gone => return Ok(Scan::default()),
            SegmentState::Current { .. } | SegmentState::Rotated { .. } => {}
        }
        let file = match self.file.take().map_or_else(|| self.id.reopen(&self.path), Ok) {
            // The file was closed because nobody wrote it, so all of it has been listed.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                self.stage = SegmentState::Gone;
                return Ok(Scan { is_gone: true, ..Scan::default() });
            }
            file => file.context("open", &self.path)?,
        };
        // The lock is asked about first: once no writer is left, what is read next is all there is.
        let is_written = sys::is_held(&file);
        let scan = self.scan_file(&file, is_written);
        // Even if the last writer has yet to let go, a finished segment is not scanned again.
        let may_grow = is_written && !matches!(self.stage, SegmentState::Finished { .. });
        self.file = (may_grow || !reopen::is_scarce(&file)).then_some(file);
        scan
    }

    fn load(&self, place: u64, unwanted: &[bool]) -> Result<Option<Batch>, String> {
        self.with_unpacker(place, |unpacker, file, at| unpacker.batch_at(file, at, unwanted))
            .map(Some)
    }

    fn read_columns(&self, place: u64, read: &mut dyn FnMut(&mut FrameColumns<'_>)) {
        // Whoever gets no columns loads the records, and hears of the damage then.
        let _ = self.with_unpacker(place, |unpacker, file, at| {
            unpacker.columns_at(file, at).map(|mut frame| read(&mut frame))
        });
    }

    fn totals(&self, place: u64, visit: &mut dyn FnMut(Totals)) -> Option<String> {
        self.with_unpacker(place, Unpacker::totals_at).map(visit).err()
    }

    fn forget(&mut self, _: u64) {
        self.listed = self.listed.saturating_sub(1);
    }
}
