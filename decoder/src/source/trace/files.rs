//! Taking files into a trace: those that were named, and those that they point to.

use super::{OpenFile, Trace};
use crate::source::{
    Ended, Run, SharedSource,
    file::{self, Scan},
    reopen::FileId,
};
use crate::{ReadError, Result, parallel};
use ringtape_format::archive::frame::MAX_EXPANSION;
use ringtape_store::{
    Context,
    archive::segments::Listing,
    drain::{TriggerFile, trigger_files},
    folder,
};
use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

/// What the catalogs of any file may take, however short it is: enough for all 65,535 sites.
const CATALOG_ROOM: usize = 128 << 20;

/// A file that has been opened and scanned, and is not yet among a trace's.
struct NewFile {
    id: FileId,
    len: usize,
    source: SharedSource,
    scan: Result<Scan>,
}

impl NewFile {
    /// Opens and scans a file. `None` if it is among the `known` files.
    fn open(path: &Path, known: &HashSet<FileId>, listing: &Listing) -> Result<Option<Self>> {
        let metadata = fs::metadata(path).context("open", path)?;
        let (id, len) = (FileId::new(path, &metadata), metadata.len() as usize);
        if known.contains(&id) {
            return Ok(None);
        }
        let source = file::open(path, listing)?;
        let scan = source.write().unwrap_or_else(PoisonError::into_inner).scan();
        Ok(Some(Self { id, len, source, scan }))
    }
}

impl Trace {
    /// Takes in the files that the triggers of the trace's runs have saved. A snapshot stands alone: it
    /// may leave records out on purpose.
    pub(super) fn add_trigger_files(&mut self) {
        for index in 0..self.runs.len() {
            let run = &self.runs[index];
            let files =
                if run.is_only_in_snapshots() { Vec::new() } else { trigger_files(&run.info) };
            let saved = files.iter().map(|it| it.number).max().unwrap_or(0);
            if saved > files.len() as u64 {
                self.notes.remark(format!(
                    "at least {} trigger files of pid {} were deleted, mildest first, to keep to RINGTAPE_TRIGGER_FILES",
                    saved - files.len() as u64,
                    run.info.pid,
                ));
            }
            for TriggerFile { path, .. } in files {
                // A file that has gone meanwhile is passed over.
                if let Err(error) = self.add_alone(&path, true)
                    && path.exists()
                {
                    self.notes.unreadable(error.to_string());
                }
            }
        }
    }

    /// Takes in files, which it scans on all cores. Returns why some cannot be read.
    pub(super) fn add_files(&mut self, paths: &[PathBuf]) -> Vec<ReadError> {
        let (listing, none) = (Listing::beside(paths), HashSet::new());
        let (mut errors, groups) = (Vec::new(), paths.len().div_ceil(64 * parallel::cores()));
        let shared = Mutex::new((self, &mut errors));
        let _: std::result::Result<(), ()> = parallel::run_in_order(
            paths.chunks(groups.max(1)),
            usize::MAX,
            2 * parallel::cores(),
            || (),
            |(), paths, opened: &mut Vec<_>, _| {
                opened
                    .extend(paths.iter().map(|path| (path, NewFile::open(path, &none, &listing))));
            },
            |opened| {
                let (trace, errors) = &mut *shared.lock().unwrap_or_else(PoisonError::into_inner);
                for (path, file) in opened.drain(..) {
                    match file.and_then(|file| trace.adopt(path, file, false)) {
                        Ok(related) => trace.add_related(related),
                        Err(error) => errors.push(error),
                    }
                }
                Ok(())
            },
        );
        errors
    }

    pub(super) fn add_file(&mut self, path: &Path) -> Result<()> {
        self.add_alone(path, false).map(|related| self.add_related(related))
    }

    /// Takes in files that others have pointed to, and all that those point to.
    fn add_related(&mut self, mut pending: Vec<PathBuf>) {
        // The oldest first: the cap deletes those first.
        pending.reverse();
        while let Some(path) = pending.pop() {
            match self.add_alone(&path, false) {
                Ok(related) => pending.extend(related),
                Err(error) => self.notes.unreadable(error.to_string()),
            }
        }
    }

    /// Takes in one file unless the trace has it already, and returns the files that the file points
    /// to.
    fn add_alone(&mut self, path: &Path, is_excerpt: bool) -> Result<Vec<PathBuf>> {
        let file = NewFile::open(path, &self.file_ids, &Listing::default())?;
        self.adopt(path, file, is_excerpt)
    }

    /// As [`Self::add_alone`], for a file that is open.
    fn adopt(
        &mut self,
        path: &Path,
        file: Option<NewFile>,
        is_excerpt: bool,
    ) -> Result<Vec<PathBuf>> {
        let Some(NewFile { id, len, source, scan }) =
            file.filter(|it| !self.file_ids.contains(&it.id))
        else {
            return Ok(Vec::new());
        };
        let is_ring = source.read().unwrap_or_else(PoisonError::into_inner).is_ring();
        let catalog_room = len.saturating_mul(MAX_EXPANSION).saturating_add(CATALOG_ROOM);
        self.sources.push(source);
        self.file_ids.insert(id);
        let path = path.to_owned();
        self.files.push(OpenFile { path, id, is_ring, is_excerpt, is_broken: false, catalog_room });
        self.take_in(self.files.len() - 1, scan)
    }

    /// Takes in what is new in one file, and returns the files that it points to.
    fn scan(&mut self, index: usize) -> Result<Vec<PathBuf>> {
        let scan = self.sources[index].write().unwrap_or_else(PoisonError::into_inner).scan();
        self.take_in(index, scan)
    }

    fn take_in(&mut self, index: usize, scan: Result<Scan>) -> Result<Vec<PathBuf>> {
        let file = &mut self.files[index];
        file.is_broken = scan.is_err();
        let Scan { runs, damage, related, id, is_gone } = scan?;
        if is_gone {
            self.file_ids.remove(&file.id);
        } else if let Some(id) = id.filter(|&id| id != file.id) {
            self.file_ids.remove(&std::mem::replace(&mut file.id, id));
            self.file_ids.insert(id);
        }
        let is_wanted = runs.is_empty() || runs.iter().any(|run| (self.wanted)(&run.info));
        damage.iter().filter(|_| is_wanted).for_each(|it| self.notes.damage(&file.path, it));
        for mut found in runs.into_iter().filter(|run| (self.wanted)(&run.info)) {
            let batches = found.batches.iter().filter(|_| file.is_excerpt);
            found.excerpt_ends.extend(batches.map(|(head, place)| (*place, head.start_ticks)));
            let at = *self.by_id.entry(found.info.id).or_insert(self.runs.len());
            if at == self.runs.len() {
                self.runs.push(Run::new(
                    found.info.clone(),
                    self.notes.clone(),
                    self.symbols.clone(),
                ));
                self.runs[at].index = at;
            }
            self.runs[at].add(found, index, &file.path, file.is_ring, &mut file.catalog_room);
        }
        Ok(related)
    }

    pub(super) fn scan_all(&mut self, rings: bool) {
        for index in 0..self.files.len() {
            // An archive may rotate again while the files that it has pointed to are opened.
            for _ in 0..2 {
                if self.files[index].is_ring != rings || self.files[index].is_broken {
                    break;
                }
                match self.scan(index) {
                    Ok(related) if related.is_empty() => break,
                    Ok(related) => self.add_related(related),
                    Err(error) => self.notes.unreadable(error.to_string()),
                }
            }
        }
    }

    /// Adds the ring files that hold the ends of unfinished archives.
    pub(super) fn add_ring_files(&mut self) {
        for index in 0..self.runs.len() {
            let run = &mut self.runs[index];
            if !std::mem::take(&mut run.unfinished) || run.ring.is_some() {
                continue;
            }
            match folder::find_ring_file(&run.info) {
                Some(path) => {
                    if let Err(error) = self.add_file(&path) {
                        self.notes.unreadable(error.to_string());
                    }
                }
                None if run.ended() == Ended::Unknown => self.notes.remark(format!(
                    "{} is unfinished and its ring file is gone: the last events of pid {} may be missing",
                    run.files[run.files.len() - 1].display(),
                    run.info.pid,
                )),
                None => {}
            }
        }
    }
}
