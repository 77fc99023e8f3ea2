//! Saying how a run ends: panics, fatal signals, `fatal!` and exits.

use super::{
    last_words::{self, Heap},
    panics::{self, ExitCause, PANICS, Panic},
};
use crate::{
    base::clock,
    ring::with_writer,
    run::{self, Run, signal_stack, stage::Stage::*},
};
use ringtape_format::{
    backtrace::SignalStack,
    layout::control,
    run::{Ending, EndingKind, Limit},
    word::Word,
};
use ringtape_store::sys::{self, FatalSignal};
use std::sync::atomic::Ordering::Relaxed;

/// The status of a Rust program whose main thread panicked.
const PANIC_STATUS: i32 = 101;
/// A handler that ends the process is taken to do so within this many nanoseconds.
const HANDLER_TIME: u64 = 1_000_000_000;

fn ending(kind: EndingKind, code: i32, text: &str) -> Ending<&str> {
    let (tid, at) = (sys::thread_id(), clock::anchor());
    Ending { kind, code, tid, address: 0, instruction: 0, at, text }
}

fn ending_by(panic: &Panic, code: i32) -> Ending<&str> {
    let ending = ending(EndingKind::Panic, code, &panic.text);
    Ending { tid: panic.tid, address: panic.others_uncaught, ..ending }
}

pub fn note_fatal(message: &str) {
    let Some(run) = run::current() else { return };
    // Another thread's abort must not end the process before this thread's abort has stored its stack.
    run.turns.take();
    run.stage.change(&[Running, SignalOpen, Exited], || {
        // The abort that follows stores its own stack.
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

/// Has `store` make `signal` the run's ending or its open signal, in place of any other.
fn replace_ending(run: &Run, signal: &FatalSignal, store: impl FnOnce(&Ending<&str>)) {
    let panics = (signal.name == "SIGABRT" && std::thread::panicking()).then(|| PANICS.lock());
    let panics = panics.flatten();
    let ending = match panics.as_ref().and_then(|all| panics::own(all, run)) {
        Some(panic) => ending_by(panic, signal.number),
        None => Ending {
            address: signal.address,
            ..ending(EndingKind::Signal, signal.number, signal.name)
        },
    };
    SignalStack::clear(run.control().signal_stack());
    match signal.is_stack_overflow {
        true => run.control().note_limit(Limit::Stack),
        false => run.control().clear_limit(Limit::Stack),
    }
    store(&Ending { instruction: signal.instruction, ..ending });
}

/// Runs `settle`, and stores the signal's stack if `settle` returns true. Returns what `settle`
/// returned.
///
/// The process can die at any moment now, by another thread's signal. So a first ending is settled
/// before the walk, and stands whatever becomes of the walk; but another thread's open signal keeps its
/// place, with its stack, until this signal's stack is ready.
fn settle_and_walk(run: &Run, signal: &FatalSignal, mut settle: impl FnMut() -> bool) -> bool {
    let mut settled = None;
    let mut settle_once = || *settled.get_or_insert_with(&mut settle);
    if has_others_open_signal(run) || settle_once() {
        signal_stack::record(run, signal, &mut settle_once);
    }
    settle_once()
}

fn has_others_open_signal(run: &Run) -> bool {
    run.control().word(control::OPEN_SIGNAL).get() != 0 && own_open_signal(run).is_none()
}

/// Whether the open signal came so long ago that its handler has not ended the process.
fn is_open_signal_stale(run: &Run) -> bool {
    let since = run.control().word(control::ENDING_ANCHOR.start + 1).get();
    clock::monotonic().saturating_sub(since) > HANDLER_TIME
}

/// The number of the open signal, if it came to this thread.
fn own_open_signal(run: &Run) -> Option<i32> {
    let word = |index| run.control().word(index).get();
    let is_own =
        word(control::OPEN_SIGNAL) != 0 && word(control::ENDING_TID) == u64::from(sys::thread_id());
    is_own.then(|| word(control::ENDING_CODE) as i32)
}

/// Whether `signal` is the open signal, back from the program's handler.
fn is_open_signal(run: &Run, signal: &FatalSignal) -> bool {
    own_open_signal(run) == Some(signal.number)
        && run.control().word(control::ENDING_INSTRUCTION).get() == signal.instruction
}

/// Whether `signal` has come inside the handler of the open signal, which is then the real cause.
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
    let is_the_end = settle_and_walk(run, signal, || {
        let mut is_ending = false;
        run.stage.change(&[Running, SignalOpen, Exited], || {
            if follows_open_signal(run, signal) || is_open_signal(run, signal) {
                run.control().end_by_open_signal(true);
            } else {
                replace_ending(run, signal, |ending| run.control().set_ending(ending));
            }
            is_ending = true;
            Ended
        });
        is_ending || has_called_fatal(run)
    });
    if is_the_end {
        // `fatal!` has only just used the allocator, and then has called `abort`.
        let is_orderly = has_called_fatal(run) && signal.name == "SIGABRT";
        last_words::print(run, if is_orderly { Heap::Usable } else { Heap::Unsafe });
    }
}

/// Notes a signal that goes to the program's own handler. Nothing tells when the handler leaves by
/// `siglongjmp`, so the signal counts as the ending only if the process `may_die_unseen`, and only
/// until [`review_open_signal`] finds that the process lives on.
pub fn note_open_signal(signal: &FatalSignal, may_die_unseen: bool) {
    let Some(run) = run::current().filter(|run| run.config.hooks) else { return };
    let open = || {
        let mut is_open = false;
        run.stage.change(&[Running, SignalOpen], || {
            if !follows_open_signal(run, signal) {
                replace_ending(run, signal, |ending| run.control().set_open_signal(ending));
            }
            run.control().end_by_open_signal(may_die_unseen);
            is_open = true;
            SignalOpen
        });
        is_open
    };
    if run.turns.take_if_due(signal) {
        // Rust's handler aborts after an overflow, and that may go unobserved.
        if settle_and_walk(run, signal, open) && signal.is_stack_overflow && may_die_unseen {
            last_words::print(run, Heap::Unsafe);
        }
        run.turns.shorten();
    } else if !has_others_open_signal(run) || is_open_signal_stale(run) {
        open();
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
            run.has_said_last_words.store(false, Relaxed);
        }
        if run.control().word(control::OPEN_SIGNAL).get() == 0 { Running } else { SignalOpen }
    });
}

/// Reviews whether the open signal still counts as the ending. Any thread that records while a signal
/// is open calls this.
#[cold]
#[inline(never)]
pub fn review_open_signal(run: &Run) {
    let _errno = sys::KeepErrno::now();
    if own_open_signal(run).is_some_and(|signal| !sys::may_be_in_handler(signal)) {
        forget_signal();
    } else if is_open_signal_stale(run) {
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
    let panics = PANICS.lock();
    let cause = panics.as_ref().and_then(|all| match status {
        Some(PANIC_STATUS) => panics::cause_of_exit(all, run),
        None if sys::is_main_thread() => panics::own(all, run).map(ExitCause::Panic),
        _ => None,
    });
    let unknown = "several threads had panicked, and which of them made it fail is unknown";
    let ending = match cause {
        Some(ExitCause::Panic(panic)) => ending_by(panic, PANIC_STATUS),
        Some(ExitCause::Unknown) => ending(EndingKind::Exit, PANIC_STATUS, unknown),
        None => ending(EndingKind::Exit, status.unwrap_or(-1), ""),
    };
    run.stage.change(&[Running, SignalOpen, Exited, Ended], || {
        run.control().set_ending(&ending);
        Exited
    });
    let code = ending.code;
    drop(panics);
    match code {
        0 => {}
        -1 => last_words::print_after_recent_error(run),
        _ => last_words::print(run, Heap::Usable),
    }
}

pub fn note_shutdown(run: &Run) {
    run.stage.change(&[Running, SignalOpen, Exited], || {
        run.control().set_ending(&ending(EndingKind::Shutdown, 0, ""));
        Ended
    });
}
