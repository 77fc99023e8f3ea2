//! The drain: one thread that carries a run's rings into an archive, and saves the windows around
//! triggers. It works the same inside the program, beside it ([`Watcher`]), and on a dead run.

mod annotator;
mod archiver;
mod dead_runs;
mod loss;
mod severe;
mod stacks;
mod trigger;
mod trigger_files;
mod watch;
mod worker;

pub use annotator::Annotator;
pub use trigger::TriggerSettings;
pub use trigger_files::{TriggerFile, trigger_files};
pub use watch::{Cleaning, WatchReport, Watcher};
pub use worker::is_own_thread;

use crate::{
    Result,
    archive::{Archive, Rotation, segments},
    error::unless_full,
    folder, guarded_file,
    mapping::Access,
    source::RingSource,
};
use archiver::{RunArchiver, SharedArchive};
use ringtape_format::run::{RunInfo, fact};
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
    /// When the archive moves on to a new segment.
    pub rotation: Rotation,
    /// How often totals are sampled. By default every second, or less often if they are large.
    pub totals_interval: Option<Duration>,
}

/// What a program's own drain does.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// If set, the drain keeps the whole run.
    pub archive: Option<ArchiveSettings>,
    /// If set, the drain saves the windows around triggers.
    pub triggers: Option<TriggerSettings>,
}

/// A drain that has its files, and lacks only a ring file.
pub struct Prepared {
    archive: Option<(SharedArchive, Option<Duration>)>,
    saver: Option<TriggerSaver>,
    /// The archive, if it had no room for what earlier runs left.
    unfinished: Option<SharedArchive>,
}

/// Opens the archive, folds in what earlier runs left in their ring files, and adds the facts about
/// the archive and the trigger files to `info`.
///
/// Call it before [`folder::claim`], which may delete those ring files. A full disk is no error,
/// or a program that fills its disk could not start again.
pub fn prepare(settings: &Settings, info: &mut RunInfo) -> Result<Prepared> {
    let saver =
        settings.triggers.clone().map(|triggers| TriggerSaver::new(triggers, info)).transpose()?;
    let Some(settings) = &settings.archive else {
        return Ok(Prepared { archive: None, saver, unfinished: None });
    };
    let path = folder::with_pid(&settings.path, info.pid);
    let archive = Archive::open_beside(&path, &info.id_text()[..8], settings.rotation)?;
    info.facts.insert(fact::ARCHIVE.into(), archive.path().as_os_str().as_encoded_bytes().into());
    let archive = Arc::new(Mutex::new(archive));
    let finished = dead_runs::finish(&archive, None);
    let unfinished = finished.is_err().then(|| archive.clone());
    unless_full(finished)?;
    for (_, earlier) in segments::matching(&settings.path, "%p") {
        // Another run's archive must not keep this run from starting.
        let _ = dead_runs::finish_at(&earlier, settings.rotation);
    }
    Ok(Prepared { archive: Some((archive, settings.totals_interval)), saver, unfinished })
}

impl Prepared {
    /// Starts draining the ring file at `path`, which this process holds. When it returns, the
    /// archive leads to that file, unless its disk is full.
    pub fn start(self, path: &Path) -> Result<Drain> {
        let source = RingSource::open(path, Access::Write)?;
        let mut archiver = self
            .archive
            .map(|(archive, interval)| RunArchiver::join(&source, archive, interval, true));
        archiver.iter_mut().try_for_each(|archiver| archiver.begin(&source))?;
        let Self { saver, unfinished, .. } = self;
        Worker { source, archiver, saver, unfinished, is_inside: true }.spawn().map(Drain)
    }
}

/// A program's own drain.
pub struct Drain(WorkerHandle);

impl Drain {
    /// Saves the rest and ends. If the run's ending is set, that leaves a whole archive. What is
    /// not saved within `deadline` is still in the ring file.
    pub fn finish(self, deadline: Duration) {
        let start = Instant::now();
        self.0.stop();
        while start.elapsed() < deadline && self.0.take_result().is_none() {
            std::thread::sleep(Duration::from_micros(100));
        }
    }

    /// In a forked child, which does not have the thread: closes the parent's descriptors. It takes
    /// no lock and does not use the allocator.
    pub fn forget_in_child(self) {
        guarded_file::close_inherited();
        std::mem::forget(self);
    }
}
