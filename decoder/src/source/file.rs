//! What every kind of file offers: an index of batches, and the batches on demand.

use super::{
    FilePlace, archive::ArchiveSource, reopen::FileId, ring::RingSource, stretches::Stretch,
};
use crate::Result;
use ringtape_format::{
    archive::columns::FrameColumns,
    batch::{Batch, BatchHead},
    record::Anchor,
    run::{RunInfo, Status},
    severe::Severe,
    stacks::Stacks,
    totals::Totals,
};
use ringtape_store::archive::segments::Listing;
use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, PoisonError, RwLock},
};

/// How the names of the files that are taken from a folder end.
pub const EXTENSIONS: [&str; 2] =
    [ringtape_store::folder::EXTENSION, ringtape_store::archive::EXTENSION];

/// One file.
pub trait Source: Send + Sync {
    /// Whether the file is a ring file, which has the last word on its run's status and totals.
    fn is_ring(&self) -> bool {
        false
    }

    /// What the file has gained since the last call.
    fn scan(&mut self) -> Result<Scan>;

    /// The batch that was listed with `place`; it may have grown since. `None` if it has been
    /// overwritten. The error describes damage, without the file's name. The records of sites whose
    /// ids are `unwanted` may come back as skipped.
    fn load(&self, place: u64, unwanted: &[bool]) -> Result<Option<Batch>, String>;

    /// Hands `read` the columns of the batch at `place`, if it is stored as columns that can be read.
    fn read_columns(&self, _place: u64, _read: &mut dyn FnMut(&mut FrameColumns<'_>)) {}

    /// Hands out the totals that were listed with `place`, and returns any damage that made them
    /// incomplete. They may come in parts, each with whole lanes; what all threads share is in the first.
    fn totals(&self, place: u64, visit: &mut dyn FnMut(Totals)) -> Option<String>;

    /// Says that the batch at `place` will not be loaded again.
    fn forget(&mut self, _place: u64) {}
}

pub(crate) type SharedSource = Arc<RwLock<dyn Source>>;

/// What is new in a file.
#[derive(Default)]
pub struct Scan {
    pub runs: Vec<RunScan>,
    /// What is damaged, without the file's name.
    pub damage: Vec<String>,
    /// Files to read as well, such as the segment after this one. Those already open are ignored.
    pub related: Vec<PathBuf>,
    /// The identity of the file that is open, where rotation can make that differ from the path's.
    pub id: Option<FileId>,
    /// Whether the file has been deleted and closed, so that a new file may get its identity.
    pub is_gone: bool,
}

/// What is new about one run. Anything in it may repeat what this or another file has said.
#[derive(Default)]
pub struct RunScan {
    pub info: RunInfo,
    /// Catalog entries.
    pub catalog: Vec<u8>,
    /// Entries that are newer than `batches`: a thread that ends there may have written more.
    pub late_catalog: Vec<u8>,
    /// Any anchors beside those in `info`, `status` and the heads of `batches`.
    pub anchors: Vec<Anchor>,
    /// Each batch's head, and the place to load it from.
    pub batches: Vec<(BatchHead, u64)>,
    /// By a batch's place: the names that its records give their thread, if any.
    pub names: HashMap<u64, Box<[String]>>,
    /// By a batch's place, if it is an excerpt: the counter at its last record.
    pub excerpt_ends: HashMap<u64, u64>,
    pub severe: Severe,
    pub stacks: Vec<Stacks>,
    pub status: Option<Status>,
    /// Each sample of the totals: its monotonic time, and the place to load it from.
    pub samples: Vec<(u64, u64)>,
    /// Whether the run went on in its ring file when this file was last written.
    pub unfinished: bool,
    /// Whether the file has lost its end. `None` unless it has lost it, or is known to be whole up to
    /// the run's last status.
    pub is_cut_off: Option<bool>,
    /// The parts of the run that a drain has saved in this file.
    pub stretches: Vec<Stretch>,
    /// If the file is a snapshot: whether it was made from only a part of the run.
    pub snapshot_is_excerpt: Option<bool>,
    /// Whether the file is an archive of which a part cannot be read.
    pub is_damaged: bool,
}

/// Opens a file of any kind.
pub fn open(path: &Path, listing: &Listing) -> Result<SharedSource> {
    if ringtape_store::archive::is_archive(path) {
        return Ok(Arc::new(RwLock::new(ArchiveSource::open(path, listing)?)));
    }
    Ok(Arc::new(RwLock::new(RingSource::open(path)?)))
}

pub(crate) type Loaded = Result<Option<Batch>, String>;

pub fn load(sources: &[SharedSource], place: FilePlace, unwanted: &[bool]) -> Loaded {
    sources[place.file].read().unwrap_or_else(PoisonError::into_inner).load(place.within, unwanted)
}
