//! A set of files, opened and indexed.

mod files;
mod listing;
mod live;
mod totals;

pub use listing::traces_in;

use super::{
    Batches, FilePlace, Loaded, Run, SharedSource, ThreadLog,
    late::{LateFields, OrphanFields},
    notes::Notes,
    reopen::FileId,
    symbols::Symbols,
};
use crate::{ErrorKind, ReadError, Result};
use ringtape_format::{catalog::Site, order::OrderBy, run::RunInfo};
use ringtape_store::Context;
use std::{
    collections::{HashMap, HashSet},
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

/// Hears how many of how many batches a merge has begun.
#[derive(Default)]
pub struct Progress(Option<Box<dyn Fn(usize, usize) + Send + Sync>>);

impl Progress {
    pub fn report(&self, done: usize, total: usize) {
        if let Some(listener) = self.0.as_ref() {
            listener(done, total);
        }
    }
}

/// Ring files and archives, read as one. A live file is read as it was when it was opened.
///
/// ```
/// let trace = ringtape_decoder::Trace::open("tests/samples/v1/archive.rtar")?;
/// assert!(trace.records().count() > 0 && !trace.is_damaged());
/// # Ok::<(), ringtape_decoder::ReadError>(())
/// ```
pub struct Trace {
    /// The runs by their starts, except for those found while following.
    pub runs: Vec<Run>,
    /// Remarks and damage, which grow as records are read.
    pub notes: Arc<Notes>,
    pub(crate) sources: Vec<SharedSource>,
    /// Whoever [listens](Self::on_progress) to how far a read has come.
    pub progress: Progress,
    /// Whether distributions leave out the spans that were cancelled.
    pub omits_cancelled: bool,
    /// Each run's late fields, by the run's index.
    late: Vec<Option<Arc<LateFields>>>,
    files: Vec<OpenFile>,
    file_ids: HashSet<FileId>,
    /// The folders that were named, in which more files may appear.
    folders: Vec<PathBuf>,
    symbols: Arc<Symbols>,
    by_id: HashMap<[u8; 16], usize>,
    wanted: Box<dyn Fn(&RunInfo) -> bool + Send + Sync>,
}

struct OpenFile {
    path: PathBuf,
    id: FileId,
    is_ring: bool,
    /// Whether the file was not asked for, but saved around an outlier: its batches count as excerpts.
    is_excerpt: bool,
    /// Whether the file has failed, so that another scan is pointless.
    is_broken: bool,
    /// How many more bytes of memory the file's catalogs may take.
    catalog_room: usize,
}

impl Trace {
    /// Opens a ring file, an archive, or a folder of them.
    ///
    /// This installs a `SIGBUS` handler, so that a file which shrinks while it is read cannot end
    /// the process. Any other `SIGBUS` goes on to the handler that was there before.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_all([path])
    }

    /// Opens several files or folders. A file that is no trace counts as [damage](Self::is_damaged),
    /// unless all are.
    pub fn open_all(paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<Self> {
        let paths = Vec::from_iter(paths.into_iter().map(|path| path.as_ref().to_owned()));
        Self::open_with(&paths, Symbols::default(), |_| true)
    }

    /// Takes only the `wanted` runs, and names their frames by `symbols`.
    pub fn open_with(
        paths: &[PathBuf],
        symbols: Symbols,
        wanted: impl Fn(&RunInfo) -> bool + Send + Sync + 'static,
    ) -> Result<Self> {
        let (folders, mut files): (Vec<_>, Vec<_>) =
            paths.iter().cloned().partition(|it| it.is_dir());
        // A mistyped name is the user's mistake, and not damage.
        files.iter().try_for_each(|path| fs::metadata(path).map(drop).context("open", path))?;
        for folder in &folders {
            files.extend(traces_in(folder)?);
        }
        let (runs, notes, sources, progress, by_id) = Default::default();
        let (symbols, wanted) = (Arc::new(symbols), Box::new(wanted));
        let mut trace = Self {
            runs,
            notes,
            sources,
            progress,
            omits_cancelled: false,
            late: Vec::new(),
            files: Vec::new(),
            file_ids: HashSet::new(),
            folders,
            symbols,
            by_id,
            wanted,
        };
        let mut errors = trace.add_files(&files);
        if trace.files.iter().all(|file| file.is_broken) {
            let folder = paths.first().map_or("the list".into(), |it| it.to_string_lossy());
            errors
                .push(ReadError::of(ErrorKind::NoTrace, format!("there is no trace in {folder}")));
            return Err(errors.swap_remove(0));
        }
        errors.iter().for_each(|error| trace.notes.unreadable(error.to_string()));
        trace.add_ring_files();
        // What left a live ring before it was scanned is in its archive by now.
        if trace.is_alive() {
            trace.scan_all(false);
        }
        trace.add_trigger_files();
        trace.runs.order_by_key(|run| (run.info.start.wall, run.info.id));
        for (index, run) in trace.runs.iter_mut().enumerate() {
            run.index = index;
            trace.by_id.insert(run.info.id, index);
            run.sort_threads();
            run.settle();
        }
        trace.find_late_fields();
        Ok(trace)
    }

    fn find_late_fields(&mut self) {
        let of =
            |run: &Run| LateFields::of(run, self.late.get(run.index).and_then(Option::as_deref));
        self.late = self.runs.iter().map(|run| of(run).map(Arc::new)).collect();
    }

    /// The last site and values of the async span that this thread's record with this number began.
    pub fn async_values(&self, run: &Run, serial: u32, number: u64) -> Option<(u16, Vec<u8>)> {
        self.late[run.index].as_ref()?.kept_values((serial, number))
    }

    /// The values that an async span gained after its beginning, which is gone. Its end has `site`.
    pub fn late_values(&self, run: &Run, site: &Site, serial: u32, number: u64) -> Option<Vec<u8>> {
        self.late[run.index].as_ref()?.surviving_values(&self.sources, (serial, number), site)
    }

    /// A thread's records of late fields whose async spans have lost their beginnings, in order.
    pub(crate) fn orphan_fields(&self, run: &Run, thread: &ThreadLog) -> Vec<OrphanFields> {
        self.late[run.index]
            .as_ref()
            .map_or_else(Vec::new, |late| late.orphans(&self.sources, run, thread))
    }

    /// Tells `listener` how many of how many batches each merge has begun.
    pub fn on_progress(&mut self, listener: impl Fn(usize, usize) + Send + Sync + 'static) {
        self.progress = Progress(Some(Box::new(listener)));
    }

    /// Where a run's ring file is, if that is among the files.
    pub fn ring_path(&self, run: &Run) -> Option<&Path> {
        run.ring.map(|file| &*self.files[file].path)
    }

    pub(crate) fn path(&self, place: FilePlace) -> &Path {
        &self.files[place.file].path
    }

    /// A batch of a run, in which each span has its last values.
    pub(crate) fn load(&self, run: &Run, place: FilePlace) -> Loaded {
        self.batches().load(run.index, place, &[])
    }

    pub(crate) fn batches(&self) -> Batches<'_> {
        Batches { sources: (&self.sources).into(), late: (&self.late).into() }
    }

    /// The places that were named for symbols, and have none for any of the trace's runs.
    pub fn useless_symbols(&self) -> Vec<&Path> {
        self.symbols.useless_places(self.runs.iter().flat_map(|run| run.catalog.modules.values()))
    }

    /// The trace's runs, oldest first.
    pub fn runs(&self) -> std::slice::Iter<'_, Run> {
        self.runs.iter()
    }

    /// Whether anything that was read so far is damaged. The rest is read all the same.
    pub fn is_damaged(&self) -> bool {
        self.notes.has_damage()
    }

    /// What reading has found since the last call, in words: damage, files that are missing, and
    /// what a figure has left out.
    pub fn take_remarks(&self) -> Vec<String> {
        self.notes.take()
    }

    /// When the trace's first run began.
    pub fn start(&self) -> u64 {
        self.runs.iter().map(Run::start).min().unwrap_or(0)
    }
}

impl std::fmt::Debug for Trace {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.files.iter().map(|file| &file.path)).finish()
    }
}
