//! One comparison that tells a thread both that its pointers are current and that it is not
//! interrupting itself.

use super::hot::HOT;
use std::{
    cell::Cell,
    sync::atomic::{AtomicU64, Ordering::*, compiler_fence},
};

const CLOSED: u64 = 0;
const BUSY: u64 = 1;

/// Closed, busy, or the epoch for which the fast path is open. Atomic only for signal handlers.
pub struct Gate(AtomicU64);

/// While it lives, a signal handler or an allocator on this thread finds the gate busy.
pub struct Inside<'a> {
    gate: &'a Gate,
    then: Cell<u64>,
}

impl Gate {
    pub const fn new() -> Self {
        Self(AtomicU64::new(CLOSED))
    }

    /// Enters if the gate is open for the recording in progress.
    #[inline(always)]
    pub fn enter_fast(&self) -> Option<Inside<'_>> {
        let state = self.state();
        (state == HOT.epoch.load(Relaxed)).then(|| self.enter_open(state))
    }

    #[inline(always)]
    pub fn state(&self) -> u64 {
        self.0.load(Relaxed)
    }

    /// Whether the gate is open for the recording in progress.
    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.state() == HOT.epoch.load(Relaxed)
    }

    pub fn is_busy(&self) -> bool {
        self.state() == BUSY
    }

    /// Enters, if the gate is open for the run of this `epoch`.
    #[inline(always)]
    pub fn enter_for(&self, epoch: u64) -> Option<Inside<'_>> {
        let state = self.state();
        (state == epoch).then(|| self.enter_open(state))
    }

    /// Enters, when the gate's [`state`](Self::state) has just been found to be the current `epoch`.
    #[inline(always)]
    pub fn enter_open(&self, epoch: u64) -> Inside<'_> {
        self.pass(epoch)
    }

    /// `None` if the thread is inside already. The gate is closed afterwards, unless the gate is
    /// opened.
    #[inline]
    pub fn enter(&self) -> Option<Inside<'_>> {
        (self.0.load(Relaxed) != BUSY).then(|| self.pass(CLOSED))
    }

    #[inline(always)]
    fn pass(&self, then: u64) -> Inside<'_> {
        self.0.store(BUSY, Relaxed);
        compiler_fence(SeqCst);
        Inside { gate: self, then: Cell::new(then) }
    }
}

impl Inside<'_> {
    /// Leaves the fast path open for as long as `epoch` lasts.
    pub fn open_for(&self, epoch: u64) {
        self.then.set(epoch);
    }

    /// The epoch that the fast path was entered in.
    #[inline(always)]
    pub fn epoch(&self) -> u64 {
        self.then.get()
    }
}

impl Drop for Inside<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        compiler_fence(SeqCst);
        self.gate.0.store(self.then.get(), Relaxed);
    }
}

/// Has the compiler lay the branch that calls it out of the way.
#[cold]
#[inline(always)]
pub fn rarely() {}
