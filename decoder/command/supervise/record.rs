//! The life of `record` as a process: its child, its signals, and the orphans that pid 1 inherits.

use super::{RECORD_FOLDER, witness::Witness};
use crate::{Error, Result, print::terminal};
use crossbeam_channel::Receiver;
use ringtape_store::{
    Context,
    drain::{ArchiveSettings, Cleaning, WatchReport, Watcher},
    folder, sys,
};
use rustix::process::{self, Pid, Resource, Rlimit, Signal, WaitOptions, WaitStatus};
use signal_hook::{
    consts::*,
    iterator::{Handle, SignalsInfo, exfiltrator::WithOrigin},
    low_level::siginfo::Origin,
};
use std::{
    env,
    ffi::OsString,
    fs,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
    time::{Duration, Instant},
};

/// The signals that ask a process to end.
const ENDING: [i32; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];
/// The other signals that are passed on.
const PASSED: [i32; 4] = [SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH];
/// The least and the most time between looks at the folder.
const PAUSES: (Duration, Duration) = (Duration::from_micros(500), Duration::from_millis(100));
/// How long processes that outlive the command have to start recording.
const GRACE: Duration = Duration::from_secs(2);

/// A watched folder, and the signals that interrupt watching it.
struct Supervisor {
    watcher: Watcher,
    witness: Arc<Witness>,
    signals: Receiver<Origin>,
    catcher: Handle,
    pause: Duration,
}

impl Supervisor {
    fn new(folder: &Path, settings: &ArchiveSettings, cleaning: Cleaning) -> Result<Self> {
        let (signals, catcher) =
            listen().map_err(|e| Error::new(format!("cannot catch signals: {e}")))?;
        let witness = Arc::<Witness>::default();
        Ok(Self {
            watcher: Watcher::new(folder, settings, cleaning, witness.clone())?,
            witness,
            signals,
            catcher,
            pause: PAUSES.0,
        })
    }

    /// Once no command is to be started: catches the ignored signals too. A shell ignores `SIGINT`
    /// for its background jobs, and whoever sends it means it; but `nohup` is meant as well.
    fn catch_ignored(&self) {
        let signals = ENDING.into_iter().chain(PASSED).filter(|&signal| signal != SIGHUP);
        signals.for_each(|signal| _ = self.catcher.add_signal(signal));
    }

    /// Looks at the folder, then waits a little for a signal.
    fn turn(&mut self) -> Option<Origin> {
        let slower = (self.pause + self.pause / 8).min(PAUSES.1);
        self.pause = if self.watcher.poll() { PAUSES.0 } else { slower };
        let signal = self.signals.recv_timeout(self.pause).ok()?;
        if signal.signal == SIGCHLD {
            self.watcher.wake();
            self.pause = PAUSES.0;
        }
        Some(signal)
    }

    fn finish(self) -> Result<WatchReport> {
        let report = self.watcher.finish()?;
        for pid in &report.left {
            terminal::remark(format_args!("pid {pid} goes on recording, into its ring file alone"));
        }
        Ok(report)
    }
}

/// Catches signals, except those that were ignored from the start, as under `nohup`: the command
/// inherits that only while they have no handler.
fn listen() -> io::Result<(Receiver<Origin>, Handle)> {
    let wanted = ENDING.into_iter().chain(PASSED).filter(|&signal| !sys::is_ignored(signal));
    let mut signals = SignalsInfo::<WithOrigin>::new(wanted.chain([SIGCHLD]))?;
    let ((sender, receiver), catcher) = (crossbeam_channel::unbounded(), signals.handle());
    sys::spawn_helper("signals", move || _ = signals.forever().try_for_each(|it| sender.send(it)))?;
    Ok((receiver, catcher))
}

/// Reaps the children that have ended. Returns `wanted`'s status if it is among them, and whether
/// any is left.
fn reap(wanted: Option<Pid>) -> (Option<WaitStatus>, bool) {
    let mut found = None;
    loop {
        match process::wait(WaitOptions::NOHANG) {
            Ok(Some((pid, status))) => found = found.or((Some(pid) == wanted).then_some(status)),
            Ok(None) => return (found, true),
            Err(_) => return (found, false),
        }
    }
}

fn make_folder(folder: &Path) -> Result<()> {
    match sys::create_private_folder(folder) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        result => Ok(result.context("create the folder", folder)?),
    }
}

/// Archives the runs in `folder` until a signal asks `record` to end.
pub fn watch(folder: &Path, settings: &ArchiveSettings, keep: usize) -> Result<()> {
    make_folder(folder)?;
    let mut supervisor = Supervisor::new(folder, settings, Cleaning::Keep(keep))?;
    supervisor.catch_ignored();
    loop {
        match supervisor.turn().map(|origin| origin.signal) {
            Some(SIGCHLD) => _ = reap(None),
            Some(signal) if ENDING.contains(&signal) => break,
            _ => {}
        }
    }
    supervisor.finish().map(drop)
}

/// A trace folder for the runs of one archive alone. Its name follows from the archive's path, so
/// that after a `kill -9` the next `record` finds what was left.
fn own_folder(archive: &Path) -> Result<PathBuf> {
    let parent = match env::var_os("RINGTAPE_DIR").filter(|folder| !folder.is_empty()) {
        Some(folder) => PathBuf::from(folder),
        None => folder::make_default_folder()?.0,
    };
    folder::open_trusted(&parent)?;
    let hash = BuildHasherDefault::<DefaultHasher>::default()
        .hash_one(std::path::absolute(archive).context("find", archive)?);
    let folder = parent.join(format!("{RECORD_FOLDER}{hash:016x}"));
    make_folder(&folder)?;
    folder::open_trusted(&folder)?;
    Ok(std::path::absolute(&folder).context("find", &folder)?)
}

fn remove_if_empty(folder: &Path) {
    if !folder::is_watched(folder) {
        let _ = fs::remove_file(folder.join(folder::WATCHED_MARK));
        let _ = fs::remove_dir(folder);
    }
}

/// Runs a command, and archives its runs and those of its children. Returns the status to exit with.
pub fn run(
    words: &[OsString],
    settings: &ArchiveSettings,
    variables: &[(&str, &str)],
) -> Result<u8> {
    let folder = own_folder(&settings.path)?;
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env_remove("RINGTAPE_ARCHIVE");
    command.env("RINGTAPE_DIR", &folder).env("RINGTAPE_FILE", folder.join("%p.rtape"));
    command.envs(variables.iter().copied());
    let archive = folder::with_pid(&settings.path, std::process::id());
    command.env(folder::RECORDED_TO, std::path::absolute(&archive).context("find", &archive)?);
    // Trigger files must outlast the folder.
    if let Some(beside) = std::path::absolute(&settings.path).ok().as_deref().and_then(Path::parent)
        && env::var_os("RINGTAPE_TRIGGER").is_some_and(|triggers| !triggers.is_empty())
        && env::var_os("RINGTAPE_TRIGGER_DIR").is_none_or(|folder| folder.is_empty())
    {
        command.env("RINGTAPE_TRIGGER_DIR", beside);
    }
    #[cfg(target_os = "linux")]
    let _ = process::set_child_subreaper(Some(process::getpid()));
    let started = Supervisor::new(&folder, settings, Cleaning::Delete).and_then(|supervisor| {
        let child = supervisor.witness.spawn(&mut command).context("run", Path::new(&words[0]))?;
        supervisor.catch_ignored();
        Ok((supervisor, Pid::from_child(&child)))
    });
    let (mut supervisor, child) = started.inspect_err(|_| remove_if_empty(&folder))?;

    let (status, was_asked_to_end) = accompany(&mut supervisor, child);
    supervisor.witness.note_end(status.terminating_signal());
    if !was_asked_to_end {
        linger(&mut supervisor);
    }
    let report = supervisor.finish();
    if !reap(None).1 {
        remove_if_empty(&folder);
    }
    match report {
        Err(error) if status.exit_status() == Some(0) => return Err(error),
        Err(error) => terminal::remark(error),
        Ok(WatchReport { runs: 0, .. }) => terminal::remark(format_args!(
            "{} recorded nothing: it did not call ringtape::init(), that failed, or RINGTAPE is off",
            words[0].display()
        )),
        Ok(_) => {}
    }
    Ok(end_as(status))
}

/// Passes signals on until the command ends. Tells also whether one of them asked the command to end.
fn accompany(supervisor: &mut Supervisor, child: Pid) -> (WaitStatus, bool) {
    let mut was_asked_to_end = false;
    loop {
        let Some(origin @ Origin { signal, .. }) = supervisor.turn() else { continue };
        if signal == SIGCHLD {
            match reap(Some(child)).0 {
                Some(status) => return (status, was_asked_to_end),
                None => continue,
            }
        }
        if ENDING.contains(&signal) {
            was_asked_to_end = true;
            supervisor.witness.note_passed_on(signal);
        }
        // The terminal signals the whole group, and a second Ctrl-C often means "at once".
        let has_it = [SIGINT, SIGQUIT, SIGWINCH].contains(&signal)
            && is_from_terminal(&origin)
            && process::getpgid(Some(child)) == process::getpgid(None);
        if let Some(signal) = Signal::from_named_raw(signal).filter(|_| !has_it) {
            let _ = process::kill_process(child, signal);
        }
    }
}

#[cfg(not(target_os = "macos"))]
fn is_from_terminal(origin: &Origin) -> bool {
    origin.cause == signal_hook::low_level::siginfo::Cause::Kernel
}

#[cfg(target_os = "macos")]
fn is_from_terminal(origin: &Origin) -> bool {
    sys::is_from_terminal(origin.process.map_or(1, |sender| sender.pid))
}

/// Goes on for as long as processes that the command has left behind are recording.
fn linger(supervisor: &mut Supervisor) {
    let (start, mut has_told) = (Instant::now(), false);
    supervisor.watcher.poll();
    while supervisor.watcher.is_busy() || start.elapsed() < GRACE && reap(None).1 {
        match supervisor.turn().map(|origin| origin.signal) {
            Some(SIGCHLD) => _ = reap(None),
            Some(signal) if ENDING.contains(&signal) => return,
            _ => {}
        }
        if start.elapsed() > GRACE
            && supervisor.watcher.is_busy()
            && !std::mem::replace(&mut has_told, true)
        {
            terminal::remark("the command has ended; waiting for its children that still record");
        }
    }
}

/// Ends as the command did: a shell tells death by a signal from an exit status.
fn end_as(status: WaitStatus) -> u8 {
    let Some(signal) = status.terminating_signal() else {
        return status.exit_status().unwrap_or(0) as u8;
    };
    // Pid 1 cannot signal itself to death, and a core dump of this process would help nobody.
    if std::process::id() != 1 {
        let _ = process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
    128 + signal as u8
}
