//! What `record` knows of a run and its ring file does not: signals from outside, and names.

use ringtape_decoder::source::Run;
use ringtape_format::{
    catalog::Catalog,
    names::FrameSet,
    run::{RunInfo, Status, Stop},
};
use ringtape_store::{drain::Annotator, sys};
use std::{
    io,
    process::{Child, Command},
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

/// How long a drain waits to hear how the command ended. A process lets go of its ring file before
/// its parent is told, and one that calls `exec` lets go and lives on.
const STATUS_WAIT: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Seen {
    /// The command's pid, and the wall time before it was started.
    command: Option<(u32, u64)>,
    has_ended: bool,
    stop: Stop,
}

/// Shared between the thread that tends the command, and the drains.
#[derive(Default)]
pub struct Witness {
    seen: Mutex<Seen>,
    ended: Condvar,
}

fn name_of(signal: i32) -> String {
    signal_hook::low_level::signal_name(signal).map_or(format!("signal {signal}"), String::from)
}

impl Witness {
    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts the command.
    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        let start = sys::now(sys::Clock::Wall);
        command.spawn().inspect(|child| self.seen().command = Some((child.id(), start)))
    }

    /// The command is about to be asked to end.
    pub fn note_passed_on(&self, signal: i32) {
        self.seen().stop.passed_on = name_of(signal);
    }

    /// The command has ended, by this signal if by any.
    pub fn note_end(&self, signal: Option<i32>) {
        let mut seen = self.seen();
        (seen.has_ended, seen.stop.ended_by) = (true, signal.map(name_of).unwrap_or_default());
        self.ended.notify_all();
    }
}

impl Annotator for Witness {
    fn stop(&self, info: &RunInfo, status: &Status) -> Stop {
        let seen = self.seen();
        // An earlier `record` may have left the run behind.
        let Some((pid, _)) = seen.command.filter(|&(_, start)| info.start.wall >= start) else {
            return Stop::default();
        };
        if pid != info.pid || status.ending.is_some() {
            return Stop { ended_by: String::new(), ..seen.stop.clone() };
        }
        let waited = self.ended.wait_timeout_while(seen, STATUS_WAIT, |seen| !seen.has_ended);
        waited.unwrap_or_else(PoisonError::into_inner).0.stop.clone()
    }

    fn names(&self, catalog: &Catalog, status: &Status, frames: FrameSet) -> Vec<u8> {
        let mut run = Run::new(RunInfo::default(), Arc::default(), Arc::default());
        (run.catalog.modules, run.status) = (catalog.modules.clone(), status.clone());
        run.name_entries(frames, false)
    }
}
