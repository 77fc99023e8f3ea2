//! Snapshots: archives that hold one moment's view of a run, and appear whole or not at all.

use crate::{
    Context, Error, Result,
    archive::{Block, Scribe},
    file_io::write_within_limit,
    mapping::Access,
    source::{Feed, Reach, Tap},
    sys,
};
use ringtape_format::{
    archive::{
        frame::SIGNATURE,
        parts::{Closing, Moment, Opening},
    },
    catalog::Catalog,
    layout::run_tag,
    run::Status,
};
use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

/// Copies the ring file of the run with this tag to a snapshot at `out`. It is sought at `path`,
/// and then at `other`, as someone may have renamed or replaced it.
pub fn save(run: u64, (path, other): (&Path, Option<&Path>), out: &Path) -> Result<()> {
    let open = |path: &Path| match Feed::open(path, Access::Read)? {
        feed if feed.run() == run => Ok(feed),
        _ => Err(Error::new(path, "is no longer this run's ring file")),
    };
    let mut feed =
        open(path).or_else(|error| other.and_then(|path| open(path).ok()).ok_or(error))?;
    let mut tap = Tap::default();
    let blocks = tap.collect(&feed, Reach::All);
    write(&mut feed, blocks, tap.written(), out)
}

/// Writes `blocks` and the state of their run now as a snapshot at `out`.
pub(crate) fn write(feed: &mut Feed, blocks: Vec<Block>, written: u64, out: &Path) -> Result<()> {
    let (moment, sample) = (feed.moment(), feed.sample());
    feed.update()?;
    let mut draft = Draft::create(out)?;
    let write = || {
        let mut writer = Writer::new(&mut draft)?;
        writer.begin_run(feed.opening())?;
        writer.catalog(&feed.entries)?;
        for block in blocks {
            let tick = feed.tick(&block.batch.head.anchor);
            writer.events(block, &feed.catalog, tick)?;
        }
        sample.map_or(Ok(()), |sample| writer.totals(moment, &sample))?;
        writer.end_run(&feed.reader.status(written))
    };
    write().context("write", out)?;
    draft.publish()
}

/// Writes a snapshot, one run after another, to any stream.
pub struct Writer<W> {
    out: W,
    scribe: Scribe,
    run: u64,
    frames: Vec<u8>,
    /// Frames that come again at the run's end, as all of its events need them.
    repeats: Vec<u8>,
}

impl<W: Write> Writer<W> {
    /// Starts the file.
    pub fn new(mut out: W) -> io::Result<Self> {
        out.write_all(&SIGNATURE)?;
        Ok(Self { out, scribe: Scribe::default(), run: 0, frames: Vec::new(), repeats: Vec::new() })
    }

    fn emit(&mut self, frames: impl FnOnce(&mut Scribe, u64, &mut Vec<u8>)) -> io::Result<()> {
        self.frames.clear();
        frames(&mut self.scribe, self.run, &mut self.frames);
        self.out.write_all(&self.frames)
    }

    fn emit_twice(
        &mut self,
        frames: impl FnOnce(&mut Scribe, u64, &mut Vec<u8>),
    ) -> io::Result<()> {
        self.emit(frames).map(|()| self.repeats.extend(&self.frames))
    }

    /// Starts a run.
    pub fn begin_run(&mut self, opening: Opening) -> io::Result<()> {
        self.run = run_tag(&opening.info.id);
        let opening = Opening { is_snapshot: true, ..opening };
        self.emit_twice(|scribe, run, out| scribe.opening(run, &opening, out))
    }

    /// Adds catalog entries.
    pub fn catalog(&mut self, entries: &[u8]) -> io::Result<()> {
        self.emit_twice(|scribe, run, out| scribe.catalog(run, entries, out))
    }

    /// Adds a batch. `tick` is about how many nanoseconds a tick of the run's counter takes.
    pub fn events(&mut self, mut block: Block, catalog: &Catalog, tick: f64) -> io::Result<()> {
        self.emit(|scribe, run, out| scribe.events(run, &mut block, (catalog, tick), out))
    }

    /// Adds a [sample](ringtape_format::archive::sample) of totals.
    pub fn totals(&mut self, moment: Moment, sample: &[u8]) -> io::Result<()> {
        self.emit(|scribe, run, out| scribe.totals(run, moment, sample, out))
    }

    /// Ends the run.
    pub fn end_run(&mut self, status: &Status) -> io::Result<()> {
        self.out.write_all(&std::mem::take(&mut self.repeats))?;
        self.emit(|scribe, run, out| scribe.status(run, status, Closing::Whole, out))?;
        self.out.flush()
    }
}

/// A private file that gets its name only when it is published, and is deleted otherwise.
pub struct Draft {
    file: File,
    len: u64,
    temporary: PathBuf,
    path: PathBuf,
}

impl Draft {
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
        let file =
            sys::create_private(&temporary).and_then(sys::above_stdio).context("create", path)?;
        Ok(Self { file, len: 0, temporary, path: path.to_owned() })
    }

    /// Gives it its name.
    pub fn publish(self) -> Result<()> {
        fs::rename(&self.temporary, &self.path).context("create", &self.path)
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        write_within_limit(&self.file, self.len, bytes)
            .inspect(|&written| self.len += written as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.temporary);
    }
}
