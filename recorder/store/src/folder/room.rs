//! Making room in a folder for a new ring file.
//!
//! Deleting a worker's file would falsify its family's totals, and deleting another program's crash
//! would lose evidence. Such files are *trimmed* instead: they give up only their pages of zeros.

use super::{
    Listing,
    budget::Budget,
    retention::{Family, MAX_WORKERS, Worth, ranked},
};
use crate::{file_io::read_at, sys};
use ringtape_format::{
    layout::{self, block, control},
    run::{RunInfo, fact},
};
use std::{
    collections::HashMap,
    fs,
    io::{self, Seek, Write},
    path::Path,
};

/// The clean runs of so many programs stay. Each build of a test is a program, and each start
/// reads the header of every file.
const MAX_PROGRAMS: usize = 64;
/// A longer file is not trimmed, as reading it would hold up the start.
const MAX_TRIMMED: u64 = 64 << 20;

/// The files in a folder, as a starting run deletes and trims them.
pub(super) struct FolderRoom<'a> {
    /// The starting run.
    info: &'a RunInfo,
    /// The folder's runs, oldest first.
    runs: &'a [Listing],
    /// The bytes of each file that is left.
    left: HashMap<&'a Path, u64>,
    /// The bytes of this program's files.
    pub own: u64,
    /// The bytes of all files.
    pub all: u64,
    /// The bytes that the file system has left.
    pub free: u64,
    /// Whether finished workers of the starting run's family were deleted.
    pub has_lost_workers: bool,
}

fn series(info: &RunInfo) -> Option<&Vec<u8>> {
    info.facts.get(fact::SERIES)
}

impl<'a> FolderRoom<'a> {
    pub fn new(info: &'a RunInfo, runs: &'a [Listing], file_system: sys::FileSystem) -> Self {
        let own = runs.iter().filter(|run| series(&run.info) == series(info));
        Self {
            info,
            runs,
            left: runs.iter().map(|run| (&*run.path, run.taken)).collect(),
            own: Family(own.collect()).taken(),
            all: Family(runs.iter().collect()).taken(),
            free: if file_system.size == 0 { u64::MAX } else { file_system.free },
            has_lost_workers: false,
        }
    }

    /// Deletes what is beyond the quotas and the budget. The caller holds the folder's lock. Under
    /// a watching drain, which may not have saved them yet, no run is beyond a quota.
    pub fn make(&mut self, budget: Budget, is_watched: bool) {
        let quota = |count| if is_watched { usize::MAX } else { count };
        let family = self.info.family();
        let (kin, mut others): (Vec<_>, Vec<_>) =
            Family::all(self.runs).into_iter().partition(|it| it.0[0].info.family() == family);
        let own = others.iter().filter(|it| series(&it.0[0].info) == series(self.info));
        let own = ranked(own.map(|it| Family(it.0.clone())).collect(), quota(budget.limits.keep));
        let workers = ranked(kin.iter().flat_map(Family::workers).collect(), quota(MAX_WORKERS));

        for (worth, run) in own.iter().filter(|(worth, _)| *worth < Worth::FirstCrash) {
            if *worth == Worth::Surplus || self.own > budget.program - budget.file {
                self.delete(run);
            }
        }
        self.tend_workers(&workers, budget);
        others.retain(|it| !it.is_alive());
        self.clear_folder(&others, budget);
        self.give_up_crashes(&own, budget);
    }

    /// A worker's totals are a part of its family's, so it is trimmed, and deleted only in need.
    fn tend_workers(&mut self, workers: &[(Worth, Family<'a>)], budget: Budget) {
        workers.iter().for_each(|(_, worker)| self.trim(worker));
        for (worth, worker) in workers.iter().filter(|(worth, _)| *worth < Worth::FirstCrash) {
            if *worth == Worth::Surplus || self.own > budget.program - budget.limits.min_file_size {
                self.has_lost_workers |= self.delete(worker);
            }
        }
    }

    /// Of any program's `finished` runs the clean ones go first, and then those that failed or were
    /// killed. Crashes, and runs that an archive lacks, are only trimmed.
    fn clear_folder(&mut self, finished: &[Family<'a>], budget: Budget) {
        let (spared, ordinary): (Vec<_>, Vec<_>) = finished
            .iter()
            .partition(|it| it.crashed() || it.0.iter().any(|run| run.has_unsaved_tail()));
        let (clean, failed): (Vec<_>, Vec<_>) = ordinary.into_iter().partition(|it| it.is_clean());

        let mut programs = vec![series(self.info)];
        for run in clean.iter().rev() {
            let program = series(&run.0[0].info);
            if programs.len() < MAX_PROGRAMS && !programs.contains(&program) {
                programs.push(program);
            } else if !programs.contains(&program) {
                self.delete(run);
            }
        }

        let usual = budget.limits.usual_file_size;
        let is_short = |room: &Self, wanted: u64| {
            room.all > budget.folder - budget.file || room.free < wanted.min(budget.file)
        };
        for run in clean {
            if is_short(self, usual.saturating_mul(4)) {
                self.delete(run);
            }
        }
        for run in spared.into_iter().filter(|it| series(&it.0[0].info) != series(self.info)) {
            if is_short(self, usual) {
                self.trim(run);
            }
        }
        for run in failed {
            if is_short(self, usual) {
                self.delete(run);
            }
        }
    }

    /// The first crash goes only if that lets this run record, and the latest only if the budget
    /// cannot hold it beside any other run.
    fn give_up_crashes(&mut self, own: &[(Worth, Family<'a>)], budget: Budget) {
        let most = budget.program - budget.limits.min_file_size;
        for (worth, run) in own {
            let is_in_the_way = match worth {
                Worth::FirstCrash => {
                    self.own > most && self.own.saturating_sub(run.taken()) <= most
                }
                Worth::LatestCrash => run.taken() > most,
                _ => false,
            };
            if is_in_the_way {
                self.delete(run);
            }
        }
    }

    /// Deletes a family's files. Returns whether any file went.
    fn delete(&mut self, family: &Family<'a>) -> bool {
        let mut has_deleted = false;
        for run in &family.0 {
            if self.left.contains_key(&*run.path) && fs::remove_file(&run.path).is_ok() {
                self.shrink(run, 0);
                self.left.remove(&*run.path);
                has_deleted = true;
            }
        }
        has_deleted
    }

    fn trim(&mut self, family: &Family<'a>) {
        for run in family.0.iter().filter(|run| !run.is_trimmed && run.size <= MAX_TRIMMED) {
            if let Ok(taken) = give_back_unused_pages(&run.path) {
                self.shrink(run, taken);
            }
        }
    }

    fn shrink(&mut self, run: &Listing, to: u64) {
        let Some(taken) = self.left.get_mut(&*run.path) else { return };
        let freed = taken.saturating_sub(to);
        *taken -= freed;
        (self.all, self.free) = (self.all.saturating_sub(freed), self.free.saturating_add(freed));
        if series(&run.info) == series(self.info) {
            self.own = self.own.saturating_sub(freed);
        }
    }
}

/// Frees the pages of a finished run's file that hold only zeros, and returns the bytes that it then
/// takes. The file reads as before. The filters stay: readers map those, and on a full file system a
/// mapped hole cannot be read.
fn give_back_unused_pages(path: &Path) -> io::Result<u64> {
    static ZEROS: [u8; block::ALIGN] = [0; block::ALIGN];
    let mut file = sys::open_existing(path, true)?;
    let (mut buffer, mut at) = (vec![0; 256 << 10], layout::FILTERS.end);
    while let len @ 1.. = read_at(&file, at as u64, &mut buffer)? {
        let are_zero = Vec::from_iter(buffer[..len].chunks(block::ALIGN).map(|it| it == ZEROS));
        let mut start = at;
        for stretch in are_zero.chunk_by(PartialEq::eq) {
            let end = start + stretch.len() * block::ALIGN;
            if stretch[0] {
                sys::punch_hole(&file, start..end)?;
            }
            start = end;
        }
        at += len;
    }
    file.seek(io::SeekFrom::Start((layout::CONTROL.start + control::TRIMMED * 8) as u64))?;
    file.write_all(&1u64.to_le_bytes())?;
    Ok(sys::allocated(&file.metadata()?))
}
