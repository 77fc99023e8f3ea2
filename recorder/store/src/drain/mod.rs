//! The drain: one thread that carries a run's rings into an archive, and saves the windows around
//! triggers. It works the same inside the program, beside it ([`Watcher`]), and on a dead run.

mod archiver;
mod trigger;
mod watch;
mod worker;

pub use trigger::{TriggerSettings, trigger_files};
pub use watch::{Cleaning, WatchReport, Watcher};
pub use worker::is_own_thread;

use crate::{
    Error, Result,
    archive::{self, Archive, PastRun, Rotation, descriptors, segments},
    folder,
    mapping::Access,
    source::RingSource,
    sys,
};
use archiver::{RunArchiver, SharedArchive, lock};
use ringtape_format::{
    archive::parts::Closing,
    layout::run_tag,
    run::{RunInfo, fact},
};
use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};
use trigger::TriggerSaver;
use worker::{Worker, WorkerHandle};

/// How a whole run is kept.
#[derive(Clone, Debug, Default)]
pub struct ArchiveSettings {
    /// The archive's path, with `%p` for the pid.
    pub path: PathBuf,
    /// When it moves on to a new segment.
    pub rotation: Rotation,
    /// How often totals are sampled. By default every second, or less often if they are large.
    pub totals_interval: Option<Duration>,
}

/// What a program's own drain does.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// It keeps the whole run.
    pub archive: Option<ArchiveSettings>,
    /// It saves the windows around triggers.
    pub triggers: Option<TriggerSettings>,
}

/// A drain that has its files, and lacks only a ring file.
pub struct Prepared {
    archive: Option<(SharedArchive, Option<Duration>)>,
    saver: Option<TriggerSaver>,
}

/// Opens the archive, folds in what earlier runs left in their ring files, and adds the facts about
/// the archive and the trigger files to `info`.
///
/// Call it before [`folder::claim`], which may delete those ring files.
pub fn prepare(settings: &Settings, info: &mut RunInfo) -> Result<Prepared> {
    let saver =
        settings.triggers.clone().map(|triggers| TriggerSaver::new(triggers, info)).transpose()?;
    let Some(settings) = &settings.archive else { return Ok(Prepared { archive: None, saver }) };
    let path = folder::with_pid(&settings.path, info.pid);
    let archive = Archive::open_beside(&path, &info.id_text()[..8], settings.rotation)?;
    info.facts.insert(fact::ARCHIVE.into(), archive.path().as_os_str().as_encoded_bytes().into());
    let archive = Arc::new(Mutex::new(archive));
    finish_dead_runs(&archive)?;
    for (_, earlier) in segments::matching(&settings.path, "%p") {
        // Another run's archive must not keep this run from starting.
        let _ = finish_dead_runs_at(&earlier, settings.rotation);
    }
    Ok(Prepared { archive: Some((archive, settings.totals_interval)), saver })
}

fn finish_dead_runs_at(path: &Path, rotation: Rotation) -> Result<()> {
    let is_unsettled =
        sys::open_existing(path, false).is_ok_and(|file| !archive::is_settled(&file));
    if !is_unsettled || !archive::is_archive(path) {
        return Ok(());
    }
    let Some(archive) = Archive::open(path, rotation, false)? else { return Ok(()) };
    let archive = Arc::new(Mutex::new(archive));
    finish_dead_runs(&archive)?;
    lock(&archive).settle()
}

/// Finishes the archive's dead runs from their ring files.
fn finish_dead_runs(archive: &SharedArchive) -> Result<()> {
    let unfinished = |past: &PastRun| past.info.clone().filter(|_| past.closing == Closing::Open);
    let runs: Vec<RunInfo> = lock(archive).past().values().filter_map(unfinished).collect();
    for info in runs {
        match folder::find_ring_file(&info).and_then(|path| open_to_drain(&path).ok()) {
            Some((source, _)) if source.reader.is_alive() => {}
            Some((mut source, can_write)) => {
                RunArchiver::join(&source, archive.clone(), None, can_write).finish(
                    &mut source,
                    true,
                    false,
                )?;
            }
            None => lock(archive).forget(run_tag(&info.id)),
        }
    }
    Ok(())
}

/// Opens a ring file, and tells whether it may be written to.
fn open_to_drain(path: &Path) -> Result<(RingSource, bool)> {
    let writable = RingSource::open(path, Access::Write).map(|source| (source, true));
    writable.or_else(|_| RingSource::open(path, Access::Read).map(|source| (source, false)))
}

/// Says on stderr what a thread that has no caller could not do.
fn report_error(error: &Error) {
    sys::write_stderr(format!("ringtape: {error}\n").as_bytes());
}

impl Prepared {
    /// Starts draining the ring file at `path`, which this process holds. When it returns, the
    /// archive leads to that file.
    pub fn start(self, path: &Path) -> Result<Drain> {
        let source = RingSource::open(path, Access::Write)?;
        let archiver = self
            .archive
            .map(|(archive, interval)| RunArchiver::join(&source, archive, interval, true));
        archiver.iter().try_for_each(RunArchiver::commit)?;
        Worker { source, archiver, saver: self.saver, is_inside: true }.spawn().map(Drain)
    }
}

/// A program's own drain.
pub struct Drain(WorkerHandle);

impl Drain {
    /// Saves the rest and ends. If the run's ending is set, that leaves a whole archive. Returns
    /// whether all was saved within `deadline`; what was not is still in the ring file.
    pub fn finish(self, deadline: Duration) -> bool {
        let start = Instant::now();
        self.0.stop();
        while start.elapsed() < deadline {
            match self.0.take_result() {
                Some(result) => return result.inspect_err(report_error).is_ok(),
                None => std::thread::sleep(Duration::from_micros(100)),
            }
        }
        false
    }

    /// In a forked child, which does not have the thread: closes the parent's descriptors. It takes
    /// no lock and does not use the allocator.
    pub fn forget_in_child(self) {
        descriptors::close_inherited();
        std::mem::forget(self);
    }
}
