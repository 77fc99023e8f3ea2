//! Saying how a run ends: panics, fatal signals, `fatal!` and exits.

use crate::{
    base::{
        clock,
        lock::{Lock, Rank},
    },
    run::{self, Run},
};
use ringtape_format::{
    layout::control,
    run::{Ending, EndingKind},
    word::Word,
};
use ringtape_store::sys::{self, FatalSignal};
use std::sync::atomic::Ordering::Relaxed;

/// The status of a Rust program whose main thread panicked.
const PANIC_STATUS: i32 = 101;

/// The latest panic, which may or may not have been caught.
pub struct LastPanic {
    tid: u32,
    is_on_main_thread: bool,
    text: String,
}

pub static LAST_PANIC: Lock<Option<LastPanic>> = Lock::new(Rank::LastPanic, None);

fn ending(kind: EndingKind, code: i32, text: &str) -> Ending<&str> {
    let (tid, at) = (sys::thread_id(), clock::anchor());
    Ending { kind, code, tid, address: 0, instruction: 0, at, text }
}

/// Only the first ending is kept: a stack overflow, for one, goes on to abort.
fn say(run: &Run, ending: &Ending<&str>) -> bool {
    let is_first = !run.is_dying.swap(true, Relaxed);
    if is_first {
        run.control().set_ending(ending);
    }
    is_first
}

/// Remembers a panic of this thread, in case the process ends of it.
pub fn note_panic(text: String) {
    let panic = LastPanic { tid: sys::thread_id(), is_on_main_thread: sys::is_main_thread(), text };
    let _earlier = LAST_PANIC.lock().and_then(|mut last| last.replace(panic));
}

pub fn note_fatal(message: &str) {
    run::current().map(|run| say(run, &ending(EndingKind::Fatal, 0, message)));
}

pub fn note_signal(signal: &FatalSignal) -> bool {
    let Some(run) = run::current().filter(|run| run.config.hooks) else {
        return false;
    };
    let last_panic = LAST_PANIC.try_lock();
    let cause = last_panic.as_ref().and_then(|last| last.as_ref());
    let ending = match cause.filter(|_| signal.name == "SIGABRT" && std::thread::panicking()) {
        Some(panic) => ending(EndingKind::Panic, signal.number, &panic.text),
        None => ending(EndingKind::Signal, signal.number, signal.name),
    };
    say(run, &Ending { address: signal.address, instruction: signal.instruction, ..ending })
}

pub fn forget_signal() {
    if let Some(run) = run::current() {
        run.control().word(control::ENDING).set(0);
        run.is_dying.store(false, Relaxed);
    }
}

/// The process is exiting, with `status` where the system tells it.
pub fn note_exit(run: &Run, status: Option<i32>) {
    let last_panic = LAST_PANIC.lock();
    let is_cause =
        |panic: &&LastPanic| status.map_or(panic.is_on_main_thread, |s| s == PANIC_STATUS);
    // A later crash, in another library's destructor, still gets its say.
    run.control().set_ending(&match last_panic
        .as_ref()
        .and_then(|last| last.as_ref())
        .filter(is_cause)
    {
        Some(panic) => {
            Ending { tid: panic.tid, ..ending(EndingKind::Panic, PANIC_STATUS, &panic.text) }
        }
        None => ending(EndingKind::Exit, status.unwrap_or(-1), ""),
    });
}

pub fn note_shutdown(run: &Run) {
    say(run, &ending(EndingKind::Shutdown, 0, ""));
}
