//! Saying how a run ends: panics, fatal signals, `fatal!` and exits.

use crate::{
    base::{
        clock,
        lock::{Lock, Rank},
    },
    ring::with_writer,
    run::{self, Run, signal_stack, stage::Stage::*},
};
use ringtape_format::{
    backtrace::SignalStack,
    layout::control,
    run::{Ending, EndingKind},
    word::Word,
};
use ringtape_store::sys::{self, FatalSignal};

/// The status of a Rust program whose main thread panicked.
const PANIC_STATUS: i32 = 101;
/// A handler that ends the process is taken to do so within this many nanoseconds.
const HANDLER_TIME: u64 = 1_000_000_000;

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

/// Remembers a panic of this thread, in case the process ends of it.
pub fn note_panic(text: String) {
    let panic = LastPanic { tid: sys::thread_id(), is_on_main_thread: sys::is_main_thread(), text };
    let _earlier = LAST_PANIC.lock().and_then(|mut last| last.replace(panic));
}

pub fn note_fatal(message: &str) {
    let Some(run) = run::current() else { return };
    run.stage.change(&[Running, SignalOpen, Exited], || {
        // The abort that follows stores its own.
        SignalStack::clear(run.control().signal_stack());
        run.control().set_ending(&ending(EndingKind::Fatal, 0, message));
        Ended
    });
}

fn has_called_fatal(run: &Run) -> bool {
    let word = |index| run.control().word(index).get();
    word(control::ENDING) == EndingKind::Fatal as u64
        && word(control::ENDING_TID) == u64::from(sys::thread_id())
}

fn with_ending(signal: &FatalSignal, body: impl FnOnce(&Ending<&str>)) {
    let last_panic = LAST_PANIC.try_lock();
    let cause = last_panic.as_ref().and_then(|last| last.as_ref());
    let ending = match cause.filter(|_| signal.name == "SIGABRT" && std::thread::panicking()) {
        Some(panic) => ending(EndingKind::Panic, signal.number, &panic.text),
        None => ending(EndingKind::Signal, signal.number, signal.name),
    };
    body(&Ending { address: signal.address, instruction: signal.instruction, ..ending });
}

/// The number of the open signal, if it came to this thread.
fn own_open_signal(run: &Run) -> Option<i32> {
    let word = |index| run.control().word(index).get();
    let is_own =
        word(control::OPEN_SIGNAL) != 0 && word(control::ENDING_TID) == u64::from(sys::thread_id());
    is_own.then(|| word(control::ENDING_CODE) as i32)
}

/// Whether `signal` is the open one, back from the program's handler.
fn is_open_signal(run: &Run, signal: &FatalSignal) -> bool {
    own_open_signal(run) == Some(signal.number)
        && run.control().word(control::ENDING_INSTRUCTION).get() == signal.instruction
}

/// Whether `signal` has come inside the handler of the open one, which is then the real cause.
fn follows_open_signal(run: &Run, signal: &FatalSignal) -> bool {
    let is_presumed = run.control().word(control::ENDING).get() != 0;
    own_open_signal(run).is_some_and(|open| {
        signal.blocked.wrapping_shr(open as u32) & 1 == 1
            || is_presumed && signal.name == "SIGABRT" && open != signal.number
    })
}

pub fn note_fatal_signal(signal: &FatalSignal) {
    let Some(run) = run::current().filter(|run| run.config.hooks) else { return };
    run.turns.take();
    let mut is_ending = false;
    run.stage.change(&[Running, SignalOpen, Exited], || {
        if follows_open_signal(run, signal) {
            run.control().end_by_open_signal(true);
        } else {
            if !is_open_signal(run, signal) {
                SignalStack::clear(run.control().signal_stack());
            }
            with_ending(signal, |ending| run.control().set_ending(ending));
        }
        is_ending = true;
        Ended
    });
    // Only now, so that the ending stands whatever becomes of the walk.
    if is_ending || has_called_fatal(run) {
        signal_stack::record(run, signal);
    }
}

/// Notes a signal that goes to the program's own handler. Nothing tells when that leaves by
/// `siglongjmp`, so the signal counts as the ending only if the process `may_die_unseen`, and only
/// until [`review_open_signal`] finds that it lives on.
pub fn note_open_signal(signal: &FatalSignal, may_die_unseen: bool) {
    let Some(run) = run::current().filter(|run| run.config.hooks) else { return };
    let (has_turn, mut is_open) = (run.turns.take_if_due(), false);
    run.stage.change(&[Running, SignalOpen], || {
        if !follows_open_signal(run, signal) {
            SignalStack::clear(run.control().signal_stack());
            with_ending(signal, |ending| run.control().set_open_signal(ending));
        }
        run.control().end_by_open_signal(may_die_unseen);
        is_open = true;
        SignalOpen
    });
    if has_turn {
        if is_open {
            signal_stack::record(run, signal);
        }
        run.turns.shorten();
    }
    // This closes the gate, so the thread's next event takes the slow path, which has the review.
    with_writer(|writer| drop(writer.gate.enter()));
}

/// This thread has left the handler of its open signal.
pub fn forget_signal() {
    let Some(run) = run::current() else { return };
    run.stage.change(&[Running, SignalOpen], || {
        if own_open_signal(run).is_some() {
            run.control().word(control::OPEN_SIGNAL).set(0);
            run.control().end_by_open_signal(false);
        }
        if run.control().word(control::OPEN_SIGNAL).get() == 0 { Running } else { SignalOpen }
    });
}

/// For any thread that records while a signal is open.
#[cold]
#[inline(never)]
pub fn review_open_signal(run: &Run) {
    let _errno = sys::KeepErrno::now();
    let since = run.control().word(control::ENDING_ANCHOR.start + 1).get();
    if own_open_signal(run).is_some_and(|signal| !sys::may_be_in_handler(signal)) {
        forget_signal();
    } else if clock::monotonic().saturating_sub(since) > HANDLER_TIME {
        run.stage.change(&[SignalOpen], || {
            run.control().end_by_open_signal(false);
            Running
        });
    } else {
        return;
    }
    sys::observe_aborts_again();
}

/// The process is exiting, with `status` where the system tells it.
pub fn note_exit(run: &Run, status: Option<i32>) {
    run.turns.wait();
    let last_panic = LAST_PANIC.lock();
    let is_cause =
        |panic: &&LastPanic| status.map_or(panic.is_on_main_thread, |s| s == PANIC_STATUS);
    let ending = match last_panic.as_ref().and_then(|last| last.as_ref()).filter(is_cause) {
        Some(panic) => {
            Ending { tid: panic.tid, ..ending(EndingKind::Panic, PANIC_STATUS, &panic.text) }
        }
        None => ending(EndingKind::Exit, status.unwrap_or(-1), ""),
    };
    run.stage.change(&[Running, SignalOpen, Exited, Ended], || {
        run.control().set_ending(&ending);
        Exited
    });
}

pub fn note_shutdown(run: &Run) {
    run.stage.change(&[Running, SignalOpen, Exited], || {
        run.control().set_ending(&ending(EndingKind::Shutdown, 0, ""));
        Ended
    });
}
