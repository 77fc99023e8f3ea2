//! The drain: one thread that carries a run's rings into an archive, and saves the windows around
//! triggers. It works the same inside the program, beside it ([`Watcher`]), and on a dead run.

mod keeper;
mod trigger;
mod watch;
mod worker;

pub use trigger::{TriggerSettings, trigger_files};
pub use watch::{Cleaning, Report, Watcher};
pub use worker::is_own_thread;

use crate::{
    Error, Result,
    archive::{self, Archive, Past, Rotation, descriptors, segments},
    folder,
    mapping::Access,
    source::Feed,
    sys,
};
use keeper::{Keeper, SharedArchive, lock};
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
use trigger::Saver;
use worker::{Running, Worker};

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
    saver: Option<Saver>,
}

/// Opens the archive, folds in what earlier runs left in their ring files, and adds the facts about
/// the archive and the trigger files to `info`.
///
/// Call it before [`folder::claim`], which may delete those ring files.
pub fn prepare(settings: &Settings, info: &mut RunInfo) -> Result<Prepared> {
    let saver = settings.triggers.clone().map(|triggers| Saver::new(triggers, info)).transpose()?;
    let Some(settings) = &settings.archive else { return Ok(Prepared { archive: None, saver }) };
    let path = folder::with_pid(&settings.path, info.pid);
    let archive = Archive::open_beside(&path, &info.id_text()[..8], settings.rotation)?;
    info.facts.insert(fact::ARCHIVE.into(), archive.path().as_os_str().as_encoded_bytes().into());
    let archive = Arc::new(Mutex::new(archive));
    fold_tails(&archive)?;
    for (_, earlier) in segments::matching(&settings.path, "%p") {
        // Another run's archive must not keep this run from starting.
        let _ = fold_tails_at(&earlier, settings.rotation);
    }
    Ok(Prepared { archive: Some((archive, settings.totals_interval)), saver })
}

fn fold_tails_at(path: &Path, rotation: Rotation) -> Result<()> {
    let is_unsettled =
        sys::open_existing(path, false).is_ok_and(|file| !archive::is_settled(&file));
    if !is_unsettled || !archive::is_archive(path) {
        return Ok(());
    }
    let Some(archive) = Archive::open(path, rotation, false)? else { return Ok(()) };
    let archive = Arc::new(Mutex::new(archive));
    fold_tails(&archive)?;
    lock(&archive).settle()
}

/// Finishes the archive's dead runs from their ring files.
fn fold_tails(archive: &SharedArchive) -> Result<()> {
    let unfinished = |past: &Past| past.info.clone().filter(|_| past.closing == Closing::Open);
    let runs: Vec<RunInfo> = lock(archive).past().values().filter_map(unfinished).collect();
    for info in runs {
        match folder::find_ring_file(&info).and_then(|path| open_to_drain(&path).ok()) {
            Some((feed, _)) if feed.reader.is_alive() => {}
            Some((mut feed, can_write)) => {
                Keeper::join(&feed, archive.clone(), None, can_write)
                    .finish(&mut feed, true, false)?;
            }
            None => lock(archive).forget(run_tag(&info.id)),
        }
    }
    Ok(())
}

/// Opens a ring file, and tells whether it may be written to.
fn open_to_drain(path: &Path) -> Result<(Feed, bool)> {
    let writable = Feed::open(path, Access::Write).map(|feed| (feed, true));
    writable.or_else(|_| Feed::open(path, Access::Read).map(|feed| (feed, false)))
}

/// Says on stderr what a thread that has no caller could not do.
fn complain(error: &Error) {
    sys::write_stderr(format!("ringtape: {error}\n").as_bytes());
}

impl Prepared {
    /// Starts draining the ring file at `path`, which this process holds. When it returns, the
    /// archive leads to that file.
    pub fn start(self, path: &Path) -> Result<Drain> {
        let feed = Feed::open(path, Access::Write)?;
        let keeper =
            self.archive.map(|(archive, interval)| Keeper::join(&feed, archive, interval, true));
        keeper.iter().try_for_each(Keeper::commit)?;
        Worker { feed, keeper, saver: self.saver, is_inside: true }.spawn().map(Drain)
    }
}

/// A program's own drain.
pub struct Drain(Running);

impl Drain {
    /// Saves the rest and ends. If the run's ending is set, that leaves a whole archive. Returns
    /// whether all was saved within `deadline`; what was not is still in the ring file.
    pub fn finish(self, deadline: Duration) -> bool {
        let start = Instant::now();
        self.0.stop();
        while start.elapsed() < deadline {
            match self.0.take_result() {
                Some(result) => return result.inspect_err(complain).is_ok(),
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
