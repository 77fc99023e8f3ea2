//! Snapshots: archives that hold one moment's view of a run, and appear whole or not at all.

use crate::{
    Context, Error, Result,
    archive::{EventBlock, FrameEncoder},
    file_io::write_within_limit,
    guarded_file::GuardedFile,
    mapping::Access,
    severe_reader::SevereReader,
    source::{BlockCollector, Reach, RingSource},
    story_reader, sys,
};
use ringtape_format::{
    archive::{
        frame::SIGNATURE,
        parts::{Closing, Moment, Opening},
    },
    catalog::Catalog,
    layout::run_tag,
    run::Status,
    severe::Severe,
    stacks::Stacks,
    story::KeptSpan,
};
use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

/// Copies the ring file of the run with this tag to a snapshot at `out`. It is sought at `path`,
/// and then at `other`, as someone may have renamed or replaced it.
pub fn save(run: u64, path: &Path, other: Option<&Path>, out: &Path) -> Result<()> {
    let open = |path: &Path| match RingSource::open(path, Access::Read)? {
        source if source.run() == run => Ok(source),
        _ => Err(Error::new(path, "is no longer this run's ring file")),
    };
    let mut source =
        open(path).or_else(|error| other.and_then(|path| open(path).ok()).ok_or(error))?;
    let mut collector = BlockCollector::default();
    let severe = SevereReader::default().read(&mut source.reader)?;
    let mut blocks = collector.collect(&source, Reach::All);
    let (excerpts, stories) = story_reader::read_for_archive(&mut source.reader)?;
    blocks.splice(..0, excerpts);
    write(&mut source, Contents { blocks, severe, stories, written: collector.written() }, out)
}

/// What has been copied out of a ring file.
pub(crate) struct Contents {
    pub blocks: Vec<EventBlock>,
    pub severe: Severe,
    /// The spans whose excerpts are among the blocks.
    pub stories: Vec<KeptSpan>,
    /// How many records all threads had written.
    pub written: u64,
}

/// Writes `contents` and the state of their run now as a snapshot at `out`.
pub(crate) fn write(source: &mut RingSource, contents: Contents, out: &Path) -> Result<()> {
    let Contents { blocks, severe, stories, written } = contents;
    let (moment, sample) = (source.moment(), source.sample());
    let stacks = source.stacks()?;
    let mut file = UnpublishedFile::create(out)?;
    let write = || {
        let mut writer = SnapshotWriter::new(&mut file)?;
        writer.begin_run(source.opening())?;
        writer.catalog(&source.entries)?;
        let status = source.reader.full_status(written);
        writer.foretell(&status)?;
        for block in blocks {
            let tick = source.tick(&block.batch.head.anchor);
            writer.events(block, &source.catalog, tick)?;
        }
        writer.severe(&severe)?;
        writer.stacks(&stacks)?;
        sample.map_or(Ok(()), |sample| writer.totals(moment, &sample))?;
        writer.end_run(&Status { stories, ..status })
    };
    write().context("write", out)?;
    file.publish()
}

/// Writes a snapshot, one run after another, to any stream.
pub struct SnapshotWriter<W> {
    out: W,
    encoder: FrameEncoder,
    run: u64,
    frames: Vec<u8>,
    /// Frames that come again at the run's end, as all of its events need them.
    repeats: Vec<u8>,
}

impl<W: Write> SnapshotWriter<W> {
    /// Starts the file.
    pub fn new(mut out: W) -> io::Result<Self> {
        out.write_all(&SIGNATURE)?;
        Ok(Self {
            out,
            encoder: FrameEncoder::default(),
            run: 0,
            frames: Vec::new(),
            repeats: Vec::new(),
        })
    }

    fn emit(
        &mut self,
        frames: impl FnOnce(&mut FrameEncoder, u64, &mut Vec<u8>),
    ) -> io::Result<()> {
        self.frames.clear();
        frames(&mut self.encoder, self.run, &mut self.frames);
        self.out.write_all(&self.frames)
    }

    fn emit_twice(
        &mut self,
        frames: impl FnOnce(&mut FrameEncoder, u64, &mut Vec<u8>),
    ) -> io::Result<()> {
        self.emit(frames).map(|()| self.repeats.extend(&self.frames))
    }

    /// Starts a run.
    pub fn begin_run(&mut self, opening: Opening) -> io::Result<()> {
        self.run = run_tag(&opening.info.id);
        let opening = Opening { is_snapshot: true, ..opening };
        self.emit_twice(|encoder, run, out| encoder.opening(run, &opening, out))
    }

    /// Adds catalog entries.
    pub fn catalog(&mut self, entries: &[u8]) -> io::Result<()> {
        self.emit_twice(|encoder, run, out| encoder.catalog(run, entries, out))
    }

    /// Says before the events how the run ended, for a copy of the file that is cut off among them.
    /// The counts of records are left out: such a copy could not account for them.
    pub fn foretell(&mut self, status: &Status) -> io::Result<()> {
        let status = Status { written: 0, dropped: 0, ..status.clone() };
        self.emit(|encoder, run, out| encoder.status(run, &status, Closing::Open, out))
    }

    /// Adds a batch. `tick` is about how many nanoseconds a tick of the run's counter takes.
    pub fn events(
        &mut self,
        mut block: EventBlock,
        catalog: &Catalog,
        tick: f64,
    ) -> io::Result<()> {
        self.emit(|encoder, run, out| encoder.events(run, &mut block, (catalog, tick), out))
    }

    /// Adds counts and copies of severe events.
    pub fn severe(&mut self, severe: &Severe) -> io::Result<()> {
        self.emit(|encoder, run, out| encoder.severe(run, severe, out))
    }

    /// Adds stacks of overdue spans.
    pub fn stacks(&mut self, stacks: &Stacks) -> io::Result<()> {
        self.emit(|encoder, run, out| encoder.stacks(run, stacks, out))
    }

    /// Adds a [sample](ringtape_format::archive::sample) of totals.
    pub fn totals(&mut self, moment: Moment, sample: &[u8]) -> io::Result<()> {
        self.emit(|encoder, run, out| encoder.totals(run, moment, sample, out))
    }

    /// Ends the run.
    pub fn end_run(&mut self, status: &Status) -> io::Result<()> {
        self.out.write_all(&std::mem::take(&mut self.repeats))?;
        self.emit(|encoder, run, out| encoder.status(run, status, Closing::Whole, out))?;
        self.out.flush()
    }
}

/// A private file that gets its name only when it is published, and is deleted otherwise.
/// `tempfile` would do, but would add itself and `rustix` to every program that records.
pub struct UnpublishedFile {
    file: GuardedFile,
    len: u64,
    temporary: PathBuf,
    path: PathBuf,
}

impl UnpublishedFile {
    /// Starts a file that will replace `path`, unless that is no regular file, or a live trace.
    pub fn create(path: &Path) -> Result<Self> {
        let refuse = |problem| Err(Error::new(path, problem).advise("choose another path"));
        if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
            return refuse("exists and is not a regular file");
        } else if sys::open_existing(path, false).is_ok_and(|existing| sys::is_held(&existing)) {
            return refuse("is being written by a running program");
        }
        let unique = u128::from_le_bytes(sys::random_id().context("create", path)?) as u64;
        let temporary = path.with_file_name(format!(".ringtape-{unique:016x}.tmp"));
        let file = GuardedFile::open(&temporary, sys::create_private).context("create", path)?;
        Ok(Self { file, len: 0, temporary, path: path.to_owned() })
    }

    /// Gives the file its name.
    pub fn publish(self) -> Result<()> {
        fs::rename(&self.temporary, &self.path).context("create", &self.path)
    }
}

impl Write for UnpublishedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file
            .with(&self.temporary, |file| write_within_limit(file, self.len, bytes))
            .inspect(|&written| self.len += written as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for UnpublishedFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.temporary);
    }
}
