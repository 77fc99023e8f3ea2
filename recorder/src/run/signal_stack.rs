//! The backtrace of a fatal signal: taking it, and keeping other threads from ending the process
//! meanwhile. One bug often brings down several threads at once.

use super::{Run, backtrace::module_id, catalog::CATALOG};
use crate::base::clock;
use ringtape_format::{
    backtrace::{Calls, FRAME_LEN, MAX_SIGNAL_FRAMES, SignalStack, StackEnd},
    value::{NO_MODULE, StackFrame},
};
use ringtape_store::sys::{self, FatalSignal, LoadedModule};
use std::{
    sync::atomic::{AtomicU64, Ordering::*},
    time::Duration,
};

/// The longest that others wait for a thread to take its backtrace and die, in milliseconds.
const TURN: u32 = 1000;
/// How long other threads wait after that for the program's own handler, and between looks.
const PAUSE: u32 = 10;
/// So many signals that go to the program's handler get a backtrace beforehand, and then one a
/// second: a collector or a sandbox may fault thousands of times a second, and go on.
const FREE_WALKS: u64 = 16;
/// The longest that a walk goes on, in nanoseconds. A stack without a limit may have gigabytes.
const WALK_TIME: u64 = 5_000_000_000;

/// Which thread may take its backtrace.
#[derive(Default)]
pub struct BacktraceTurns {
    /// The id of the thread that has the turn, and above it the millisecond at which its turn is over.
    current: AtomicU64,
    passed_on: AtomicU64,
    /// The second in which a signal last went to the program's handler.
    last_second: AtomicU64,
}

fn millisecond() -> u32 {
    (clock::monotonic() / 1_000_000) as u32
}

fn own_turn(length: u32) -> u64 {
    u64::from(sys::thread_id()) | u64::from(millisecond().wrapping_add(length)) << 32
}

impl BacktraceTurns {
    /// Waits for another thread's turn to be over. With `takes`, this thread has the next turn.
    fn wait_and(&self, takes: bool) {
        for _ in 0..TURN / PAUSE {
            let turn = self.current.load(Acquire);
            let left = ((turn >> 32) as u32).wrapping_sub(millisecond());
            if turn != 0 && (1..=TURN).contains(&left) && turn as u32 != sys::thread_id() {
                std::thread::sleep(Duration::from_millis(PAUSE.into()));
            } else if !takes
                || self.current.compare_exchange(turn, own_turn(TURN), AcqRel, Relaxed).is_ok()
            {
                return;
            }
        }
    }

    /// Waits for any other thread's turn, before the process ends in another way than by a signal.
    pub fn wait(&self) {
        self.wait_and(false);
    }

    /// Waits for the turn and takes it, for a signal that ends the process.
    pub fn take(&self) {
        self.wait_and(true);
    }

    /// Takes the turn for a signal that goes to the program's handler, if a backtrace is due. Returns
    /// whether it did.
    pub fn take_if_due(&self, signal: &FatalSignal) -> bool {
        let second = clock::monotonic() / 1_000_000_000;
        let is_due = (self.last_second.swap(second, Relaxed) != second)
            | (self.passed_on.fetch_add(1, Relaxed) < FREE_WALKS)
            | signal.is_stack_overflow;
        self.wait_and(is_due);
        is_due
    }

    /// Leaves of this thread's turn only what a handler needs to end the process.
    pub fn shorten(&self) {
        self.current.store(own_turn(PAUSE), Release);
    }
}

/// Stores the stack that `signal` interrupted, unless that is done, or no memory is left to do it in.
/// It asks `may_store` when all is ready to be stored.
pub fn record(run: &Run, signal: &FatalSignal, may_store: &mut dyn FnMut() -> bool) {
    if !SignalStack::is_stored(run.control().signal_stack(), sys::thread_id()) {
        sys::on_spare_stack(&mut || walk_and_store(run, signal, may_store));
    }
}

#[inline(never)] // Keeps the frames off the handler's stack.
fn walk_and_store(run: &Run, signal: &FatalSignal, may_store: &mut dyn FnMut() -> bool) {
    let (mut calls, mut count) = (Calls::<MAX_SIGNAL_FRAMES>::EMPTY, 0usize);
    let (mut end, deadline) = (StackEnd::Broken, clock::monotonic() + WALK_TIME);
    let is_whole = sys::walk_stack(signal, &mut |address| {
        if count == MAX_SIGNAL_FRAMES {
            // The rest may take long, and another thread may end the process meanwhile.
            store(run, calls.addresses(), StackEnd::Cut, may_store);
        }
        count += 1;
        let is_late = count.is_multiple_of(1024) && clock::monotonic() > deadline;
        if is_late || !calls.push(address) {
            end = StackEnd::Cut;
        }
        end != StackEnd::Cut
    });
    store(run, calls.addresses(), if is_whole { StackEnd::Whole } else { end }, may_store);
}

fn store(run: &Run, addresses: &[u64], end: StackEnd, may_store: &mut dyn FnMut() -> bool) {
    let (mut frames, mut module) = ([[0; FRAME_LEN]; MAX_SIGNAL_FRAMES], None);
    for (slot, &address) in frames.iter_mut().zip(addresses) {
        module = module.filter(|(_, it): &(u16, LoadedModule<'_>)| it.range.contains(&address));
        // While the catalog is busy the address stays as it is, and the reader finds its module.
        module = module.or_else(|| {
            let loaded = sys::module_around(address)?;
            Some((module_id(&loaded, || CATALOG.try_lock())?, loaded))
        });
        let (module, bias) = module.as_ref().map_or((NO_MODULE, 0), |(id, it)| (*id, it.bias));
        *slot = StackFrame { module, address: address.wrapping_sub(bias) }.to_bytes();
    }
    if !addresses.is_empty() && may_store() {
        let frames = &frames[..addresses.len()];
        SignalStack::store(run.control().signal_stack(), sys::thread_id(), frames, end);
    }
}
