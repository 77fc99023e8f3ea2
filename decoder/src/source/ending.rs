//! How a run ended, as a kind and in words.

use super::{Origin, Run, ThreadLog};
use ringtape_format::run::{Ending, EndingKind, Limit, Stop};
use serde::Serialize;

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Ended {
    /// The run has not ended.
    Running,
    /// The run exited, with any status, or called `shutdown`.
    Exit,
    /// A panic ended the run.
    Panic,
    /// A fatal signal ended the run, or `fatal!` aborted it.
    Signal,
    /// The run recorded no end, as when it gets `SIGKILL` or `SIGTERM`.
    Killed,
    /// The files were saved before the run ended.
    Unknown,
}

impl Ended {
    /// The word that JSON has for this ending, such as `killed`.
    pub const fn as_str(self) -> &'static str {
        ["running", "exit", "panic", "signal", "killed", "unknown"][self as usize]
    }

    /// The kind for the `ending` that a run recorded, and whether its process still has the ring file.
    pub fn of(ending: Option<EndingKind>, alive: bool) -> Self {
        match ending {
            Some(EndingKind::Exit | EndingKind::Shutdown) if !alive => Self::Exit,
            Some(EndingKind::Panic) if !alive => Self::Panic,
            Some(EndingKind::Signal | EndingKind::Fatal) => Self::Signal,
            _ if alive => Self::Running,
            _ => Self::Killed,
        }
    }
}

impl Run {
    /// How the run ended.
    pub fn ended(&self) -> Ended {
        let ending = self.status.ending.as_ref().map(|ending| ending.kind);
        match self.ring {
            None if ending.is_none() && (self.status.alive || !self.has_status) => Ended::Unknown,
            _ => Ended::of(ending, self.is_alive()),
        }
    }

    /// Whether the run crashed, exited with a status other than zero, or was killed without being asked
    /// to stop.
    pub fn has_failed(&self) -> bool {
        match self.ended() {
            Ended::Running | Ended::Unknown => false,
            Ended::Exit => self.exit_status().is_some_and(|status| status > 0),
            _ => !self.status.stop.is_routine(),
        }
    }

    /// The status that the run exited with, if the C library told that.
    pub(crate) fn exit_status(&self) -> Option<i32> {
        let exit = self.status.ending.as_ref().filter(|it| it.kind == EndingKind::Exit);
        exit.map(|it| it.code).filter(|&status| status >= 0)
    }

    /// How the run ended, in words that follow its name. Not escaped.
    pub fn ending_text(&self) -> String {
        let (status, Stop { passed_on, ended_by }) = (&self.status, &self.status.stop);
        let words = match (self.ended(), status.ending.as_ref().or(status.open_signal.as_ref())) {
            (Ended::Running, _) => "is running".to_owned(),
            (Ended::Unknown, _) if self.is_cut_off() => {
                "may have ended, but the file is cut off before it says how".to_owned()
            }
            (Ended::Unknown, _) => "was still running when this was saved".to_owned(),
            (_, Some(ending)) => self.recorded_ending_text(ending),
            _ if ended_by.is_empty() => {
                "was killed: no exit or crash was recorded, as with SIGKILL or SIGTERM".to_owned()
            }
            _ if status.stop.is_routine() => format!("was stopped by {ended_by}"),
            _ => format!("was killed by {ended_by}"),
        };
        match passed_on {
            _ if passed_on.is_empty() => words,
            _ if passed_on == ended_by => words + ", which `ringtape record` passed on",
            _ => format!("{words}, after `ringtape record` had passed on {passed_on}"),
        }
    }

    fn recorded_ending_text(&self, ending: &Ending) -> String {
        let is_unique = |thread: &ThreadLog| {
            self.threads.iter().filter(|it| it.name == thread.name).count() == 1
        };
        let thread = match self.thread_by_tid(ending.tid) {
            Some(thread) if is_unique(thread) || thread.name.is_empty() => thread.label(),
            Some(thread) => format!("{}/{}", thread.name, thread.tid),
            None => ending.tid.to_string(),
        };
        let text = &ending.text;
        // A redacted snapshot has no message.
        let colon = if text.is_empty() { "" } else { ": " };
        match ending.kind {
            EndingKind::Exit if ending.code < 0 => "exited".to_owned(),
            EndingKind::Exit => format!("exited with status {}{colon}{text}", ending.code),
            EndingKind::Shutdown => "stopped recording".to_owned(),
            EndingKind::Panic => format!("panicked in thread {thread}{colon}{text}"),
            EndingKind::Fatal => format!("aborted by fatal! in thread {thread}{colon}{text}"),
            EndingKind::Signal => self.signal_text(ending, &thread),
        }
    }

    fn signal_text(&self, signal: &Ending, thread: &str) -> String {
        let how = match self.status.ending {
            Some(_) => "died of",
            None => "was killed, unless it ended in its own handler of",
        };
        let name = &signal.text;
        let mut words = match self.status.has_reached(Limit::Stack) {
            true => format!("{how} a stack overflow ({name}) in thread {thread}"),
            false => format!("{how} {name} in thread {thread}"),
        };
        if matches!(&**name, "SIGSEGV" | "SIGBUS") {
            words += &format!(", on address {:#x}", signal.address);
        }
        let mut stack = self.signal_backtrace();
        if stack.frames.is_empty() && signal.instruction != 0 {
            stack = self.backtrace([self.frame_at(signal.instruction)]);
        }
        if let Some(own) = stack.own_frame() {
            words += &format!(", in {}", stack.frames[own]);
            if stack.frames[own].origin == Origin::Runtime && stack.aborter() == Some(own) {
                words += ", or code that was inlined into that";
            }
            let called = own.checked_sub(1).map(|at| &stack.frames[at]);
            if let Some(called) = called.filter(|it| it.origin != Origin::Runtime) {
                words += &format!(", which called {called}");
            }
        }
        words
    }
}
