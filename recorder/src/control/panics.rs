//! The latest panics, and which of them ended the process. A hook cannot tell whether its panic
//! will be caught, so that is decided only at the end.

use crate::{
    base::lock::{Lock, Rank},
    run::Run,
};
use ringtape_store::sys;
use std::panic::PanicHookInfo;

/// How many threads' panics are remembered.
const MAX_THREADS: usize = 64;
/// The bytes of a panic's text in an ending that tells of two panics.
const HALF_TEXT: usize = 240;

/// One thread's latest panic.
pub struct Panic {
    epoch: u64,
    pub tid: u32,
    is_on_named_thread: bool,
    /// The panic's place and its message.
    pub text: String,
    /// The text of the thread's previous panic.
    earlier: Option<String>,
    /// How many of the run's other panics are known not to have been caught.
    pub others_uncaught: u64,
}

/// The latest panic of each thread, oldest first.
pub static PANICS: Lock<Vec<Panic>> = Lock::new(Rank::LastPanic, Vec::new());

/// Why the runtime panics on top of the program's panic, before it aborts.
#[derive(Clone, Copy, PartialEq)]
pub enum Sequel {
    /// The panic has reached a function that cannot unwind, such as an `extern "C"` one.
    CannotUnwind,
    /// The panic came from a destructor that an earlier panic was running.
    InCleanup,
}

impl Sequel {
    pub fn of(info: &PanicHookInfo<'_>) -> Option<Self> {
        match info.payload_as_str()? {
            "panic in a function that cannot unwind" => Some(Self::CannotUnwind),
            "panic in a destructor during cleanup" => Some(Self::InCleanup),
            _ => None,
        }
    }
}

/// Remembers a panic of this thread, in case the process ends of it.
pub fn note(run: &Run, text: String) {
    let (tid, is_on_named_thread) = (sys::thread_id(), run.thread().name[0] != 0);
    let Some(mut panics) = PANICS.lock() else { return };
    panics.retain(|panic| panic.epoch == run.epoch);
    let earlier = panics.iter().position(|it| it.tid == tid).map(|at| panics.remove(at).text);
    if panics.len() == MAX_THREADS {
        // The main thread's panic, if it is the oldest, may be what makes all the others fail.
        panics.remove(1);
    }
    let others_uncaught = if cfg!(panic = "abort") { u64::MAX } else { 0 };
    panics.push(Panic {
        epoch: run.epoch,
        tid,
        is_on_named_thread,
        text,
        earlier,
        others_uncaught,
    });
}

/// Takes the runtime's panic as a sequel to this thread's latest. Returns whether there is one.
pub fn note_sequel(run: &Run, sequel: Sequel) -> bool {
    let Some(mut panics) = PANICS.lock() else { return false };
    let is_own = |it: &&mut Panic| it.epoch == run.epoch && it.tid == sys::thread_id();
    let Some(panic) = panics.iter_mut().find(is_own) else { return false };
    if let Some(earlier) = panic.earlier.take().filter(|_| sequel == Sequel::InCleanup) {
        let [second, first] =
            [&panic.text, &earlier].map(|text| ringtape_format::text::prefix(text, HALF_TEXT));
        panic.text = format!("{second}, in a destructor after {first}");
        panic.others_uncaught = 1;
    }
    true
}

/// This thread's latest panic among `panics`.
pub fn own<'a>(panics: &'a [Panic], run: &Run) -> Option<&'a Panic> {
    panics.iter().find(|panic| panic.epoch == run.epoch && panic.tid == sys::thread_id())
}

/// What made a process exit with the status of a panic.
pub enum ExitCause<'a> {
    Panic(&'a Panic),
    /// One of several threads' panics, and nothing tells which.
    Unknown,
}

/// The cause of an exit with the status of a panic: the exiting thread's own panic, or else the one
/// that it passes on. A test harness exits so, and nothing tells a failed test's panic from that of
/// a `#[should_panic]`. Each test has a named thread, so only the helpers of tests are unnamed.
pub fn cause_of_exit<'a>(panics: &'a [Panic], run: &Run) -> Option<ExitCause<'a>> {
    if let Some(own) = own(panics, run) {
        return Some(ExitCause::Panic(own));
    }
    let mut all = panics.iter().filter(|panic| panic.epoch == run.epoch);
    let mut named = all.clone().filter(|panic| panic.is_on_named_thread);
    match (named.next(), named.next()) {
        (Some(only), None) => Some(ExitCause::Panic(only)),
        (Some(_), Some(_)) => Some(ExitCause::Unknown),
        (None, _) => all.next_back().map(ExitCause::Panic),
    }
}
