//! How many threads wait for a lock, and the slot in the file that says who holds it meanwhile.

use crate::{
    ring::with_writer,
    run::{self, Run, in_flight::Slot},
};
use std::sync::atomic::{AtomicU64, Ordering::*};

/// One word, so that the first waiter brings a slot and the last takes it away without a lock.
/// From the low bits: the count of waiters, one more than the slot's number, and a mark of its run.
pub struct Waiters(AtomicU64);

const SLOT_SHIFT: u32 = 24;
const RUN_SHIFT: u32 = 40;
const COUNT_MASK: u64 = (1 << SLOT_SHIFT) - 1;

impl Waiters {
    pub const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    #[inline(always)]
    pub fn are_any(&self) -> bool {
        self.0.load(Relaxed) != 0
    }

    /// Counts this thread in, before it blocks.
    pub fn enter(&self) {
        let Err(_) = self.0.fetch_update(SeqCst, Relaxed, |now| (now != 0).then_some(now + 1))
        else {
            return;
        };
        let taken = run::current().and_then(|run| {
            let (number, _) = with_writer(|it| run.in_flight.take_slot(run, &it.in_flight_block))?;
            Some(run.epoch >> RUN_SHIFT << RUN_SHIFT | (number as u64 + 1) << SLOT_SHIFT)
        });
        let first = taken.unwrap_or(0) | 1;
        let before = self
            .0
            .fetch_update(SeqCst, Relaxed, |now| Some(if now == 0 { first } else { now + 1 }));
        if before != Ok(0) {
            free_slot(first);
        }
    }

    /// Counts this thread out. It has the lock by now, so no other thread writes to the slot.
    pub fn leave(&self) {
        let is_last = |word: u64| word & COUNT_MASK == 1;
        let leave = |now| Some(if is_last(now) { 0 } else { now - 1 });
        if let Ok(before) = self.0.fetch_update(AcqRel, Relaxed, leave)
            && is_last(before)
        {
            free_slot(before);
        }
    }

    /// The lock's slot, for a thread that holds the lock alone, so that no waiter can leave and free
    /// the slot.
    #[inline]
    pub fn slot(&self) -> Option<Slot> {
        let (run, number) = slot_number(self.0.load(Acquire))?;
        run.in_flight.slot(number)
    }
}

/// The slot that `word` names, if that is in the run in progress.
#[inline]
fn slot_number(word: u64) -> Option<(&'static Run, usize)> {
    let run = run::current().filter(|run| run.epoch >> RUN_SHIFT == word >> RUN_SHIFT)?;
    Some((run, usize::from((word >> SLOT_SHIFT) as u16).checked_sub(1)?))
}

fn free_slot(word: u64) {
    if let Some((run, number)) = slot_number(word) {
        run.in_flight.free_slot(number);
    }
}
