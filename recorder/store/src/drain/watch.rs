//! Draining from outside: every ring file that is in a folder, or comes to it, into one archive.

use super::{
    Annotator, ArchiveSettings,
    archiver::{RunArchiver, SharedArchive, lock},
    dead_runs::{self, open_to_drain},
    worker::{Worker, WorkerHandle},
};
use crate::{
    Context, Error, Result,
    archive::{Archive, segments},
    error::unless_full,
    folder::{self, Listing, WATCHED_MARK, retention},
    sys::{self, Clock},
};
use ringtape_format::{
    archive::parts::Closing,
    layout::{control::DRAIN_STATE, run_tag},
    run::{DrainState, fact},
    word::Word,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

/// How long after a change to the folder it is listed at every poll: a new ring file is empty at
/// first, and the folder's time stamp is coarse.
const RECENT_CHANGE: Duration = Duration::from_secs(2);
/// The most dead runs that are saved at once.
const MAX_DEAD_RUNS: usize = 4;

/// What becomes of a ring file once all of its run is in the archive.
#[derive(Clone, Copy, Debug)]
pub enum Cleaning {
    /// The ring file is deleted.
    Delete,
    /// Each program keeps this many, as it would without a drain.
    Keep(usize),
}

/// What a [`Watcher`] has done.
#[derive(Clone, Debug, Default)]
pub struct WatchReport {
    /// How many runs the watcher has drained.
    pub runs: u64,
    /// The pids of the programs that were still recording when the watcher left.
    pub left: Vec<u32>,
}

struct Job {
    running: WorkerHandle,
    pid: u32,
    is_dead_run: bool,
}

/// An outside drain of one folder.
pub struct Watcher {
    folder: PathBuf,
    /// The folder's mark. Its lock tells programs that a drain will come.
    _mark: File,
    archive: SharedArchive,
    totals_interval: Option<Duration>,
    cleaning: Cleaning,
    annotator: Arc<dyn Annotator>,
    /// The drains that are at work, by run.
    jobs: BTreeMap<u64, Job>,
    /// By run: whether all of the run was saved.
    done: BTreeMap<u64, bool>,
    /// When the watcher began, on the wall clock.
    start: u64,
    changed: Option<SystemTime>,
    /// Whether the last listing left something for the next.
    has_backlog: bool,
    report: WatchReport,
    failure: Option<Error>,
}

impl Watcher {
    /// Opens the archive, finishes the dead runs in it, and marks `folder` as watched.
    pub fn new(
        folder: &Path,
        settings: &ArchiveSettings,
        cleaning: Cleaning,
        annotator: Arc<dyn Annotator>,
    ) -> Result<Self> {
        let path = folder::with_pid(&settings.path, std::process::id());
        let archive = Archive::open(&path, settings.rotation, true)?;
        let archive = Arc::new(Mutex::new(archive.ok_or_else(|| Archive::taken(&path))?));
        let mark = take_mark(folder)?;
        unless_full(dead_runs::finish(&archive, Some(&annotator)))?;
        Ok(Self {
            folder: folder.to_owned(),
            _mark: mark,
            archive,
            totals_interval: settings.totals_interval,
            cleaning,
            annotator,
            jobs: BTreeMap::new(),
            done: BTreeMap::new(),
            start: sys::now(Clock::Wall),
            changed: None,
            has_backlog: true,
            report: WatchReport::default(),
            failure: None,
        })
    }

    /// Whether there is a run that the watcher has not finished with.
    pub fn is_busy(&self) -> bool {
        self.has_backlog || !self.jobs.is_empty()
    }

    /// Has every drain look at its program now, as a program may have ended.
    pub fn wake(&mut self) {
        self.changed = None;
        self.jobs.values().for_each(|job| job.running.wake());
    }

    /// Starts a drain for each new ring file, and cleans up after those that have finished.
    /// Returns whether the folder has changed of late.
    pub fn poll(&mut self) -> bool {
        let has_finished = self.reap();
        let changed = fs::metadata(&self.folder).and_then(|folder| folder.modified()).ok();
        let is_recent = changed.is_some_and(|at| at.elapsed().is_ok_and(|age| age < RECENT_CHANGE));
        let is_new = std::mem::replace(&mut self.changed, changed) != changed;
        if is_new || is_recent || has_finished || self.has_backlog {
            let runs = folder::list(&self.folder, b"").unwrap_or_default();
            self.has_backlog = false;
            runs.iter().for_each(|run| self.consider(run));
            if is_new || has_finished {
                self.clean(runs);
            }
        }
        is_new || has_finished
    }

    fn reap(&mut self) -> bool {
        let ended = |(&run, job): (&u64, &Job)| Some((run, job.running.take_result()?));
        let ended: Vec<(u64, Result<()>)> = self.jobs.iter().filter_map(ended).collect();
        let has_any = !ended.is_empty();
        for (run, result) in ended {
            self.jobs.remove(&run);
            let is_whole = self.is_whole(run) && result.is_ok();
            self.done.insert(run, is_whole);
            if let Err(error) = result {
                self.fail(error);
            }
        }
        has_any
    }

    fn is_whole(&self, run: u64) -> bool {
        lock(&self.archive).past().get(&run).is_some_and(|past| past.closing == Closing::Whole)
    }

    fn fail(&mut self, error: Error) {
        if let Some(earlier) = self.failure.replace(error) {
            earlier.report();
        }
    }

    fn consider(&mut self, listing: &Listing) {
        let run = run_tag(&listing.info.id);
        if self.jobs.contains_key(&run) || self.done.contains_key(&run) {
            return;
        }
        if self.is_whole(run) {
            self.done.insert(run, true);
        } else if !listing.alive
            && self.jobs.values().filter(|job| job.is_dead_run).count() >= MAX_DEAD_RUNS
        {
            self.has_backlog = true;
        } else if let Err(error) = self.start_on(run, listing) {
            // A file that is still being made will do at a later poll.
            if listing.alive {
                self.has_backlog = true;
            } else if listing.size >= ringtape_format::layout::BLOCKS as u64 {
                self.done.insert(run, false);
                self.fail(error);
            }
        }
    }

    fn start_on(&mut self, run: u64, listing: &Listing) -> Result<()> {
        let (source, can_write) = open_to_drain(&listing.path)?;
        if source.run() != run {
            self.has_backlog = true;
            return Ok(());
        }
        let is_finished =
            source.reader.control().word(DRAIN_STATE).get() == DrainState::Finished as u64;
        if is_finished
            && listing.info.start.wall < self.start
            && !segments::list(lock(&self.archive).path()).is_empty()
        {
            // An earlier segment has the run.
            self.done.insert(run, true);
            return Ok(());
        }
        let is_awaited = can_write && !listing.info.facts.contains_key(fact::ARCHIVE);
        let mut archiver =
            RunArchiver::join(&source, self.archive.clone(), self.totals_interval, is_awaited)
                .annotated_by(Some(&self.annotator));
        // After a failure the drain tries again, and says why.
        let _ = archiver.begin(&source);
        let running = Worker {
            source,
            archiver: Some(archiver),
            saver: None,
            unfinished: None,
            is_inside: false,
        }
        .spawn()?;
        self.jobs.insert(run, Job { running, pid: listing.info.pid, is_dead_run: !listing.alive });
        self.report.runs += 1;
        Ok(())
    }

    /// Programs delete none of their finished runs in a watched folder, so that falls to the drain.
    fn clean(&mut self, runs: Vec<Listing>) {
        let present: BTreeSet<u64> = runs.iter().map(|run| run_tag(&run.info.id)).collect();
        let mut series = BTreeMap::<_, Vec<Listing>>::new();
        for run in runs {
            series.entry(run.info.facts.get(fact::SERIES).cloned()).or_default().push(run);
        }
        let expired = series.values().flat_map(|runs| match self.cleaning {
            Cleaning::Delete => runs.iter().collect(),
            Cleaning::Keep(keep) => retention::surplus(runs, keep),
        });
        let is_saved = |run: &&Listing| self.done.get(&run_tag(&run.info.id)) == Some(&true);
        let saved: Vec<&Listing> = expired.filter(is_saved).collect();
        // The lock keeps a starting program from taking over a name between the look and the deletion.
        if !saved.is_empty()
            && let Ok(handle) = sys::open_existing(&self.folder, false)
            && folder::lock(&handle)
        {
            let paths = saved.into_iter().filter_map(|run| folder::find_ring_file(&run.info));
            for path in paths.filter(|path| {
                fs::canonicalize(path.with_file_name(".")).ok()
                    == fs::canonicalize(&self.folder).ok()
            }) {
                let _ = fs::remove_file(path);
            }
        }
        for (run, _) in
            self.done.extract_if(.., |run, &mut is_saved| is_saved && !present.contains(run))
        {
            lock(&self.archive).forget(run);
        }
    }

    /// Saves what every ring holds now, and ends.
    pub fn finish(mut self) -> Result<WatchReport> {
        self.wake();
        let mut alive = BTreeMap::new();
        loop {
            self.poll();
            if self.jobs.is_empty() {
                break;
            }
            for (&run, job) in &self.jobs {
                job.running.stop();
                alive.insert(run, job.pid);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        lock(&self.archive).settle()?;
        alive.retain(|run, _| self.done.get(run) == Some(&false));
        self.report.left = alive.into_values().collect();
        self.failure.map_or(Ok(self.report), Err)
    }
}

fn take_mark(folder: &Path) -> Result<File> {
    let path = folder.join(WATCHED_MARK);
    let mark = match sys::create_private(&path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            sys::open_existing(&path, false)
        }
        result => result,
    };
    let mark = mark.context("create", &path)?;
    // The programs may be another user's. The folder decides who gets this far.
    #[cfg(unix)]
    let _ = mark.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644));
    match !sys::is_held(&mark) && folder::lock(&mark) {
        true => Ok(mark),
        false => Err(Error::new(folder, "is being recorded by another `ringtape record`")),
    }
}
