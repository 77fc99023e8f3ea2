//! A thread's open spans and contexts. Each chunk restates them, so they outlive their beginnings.

use super::cursor::{Cursor, RingBytes, Written};
use crate::base::{clock, gate::rarely};
use ringtape_format::record::{Anchor, KEPT_PAYLOAD, MAX_OPEN, Open, Role};
use std::{
    cell::Cell,
    sync::atomic::{Ordering::SeqCst, compiler_fence},
};
use zerocopy::IntoBytes;

/// Which slot a scope has, if any.
#[derive(Clone, Copy)]
pub struct ScopeKey(pub u8);

impl ScopeKey {
    pub const UNLISTED: Self = Self(MAX_OPEN as u8);
}

struct Slot {
    site: Cell<u16>,
    /// The record that began it. The values are those of its latest restatement.
    begin: Cell<Written>,
}

pub struct OpenScopes {
    /// A bit for each slot in use.
    used: Cell<u32>,
    /// How many more are open than there are slots.
    unlisted: Cell<u64>,
    slots: [Slot; MAX_OPEN],
}

impl OpenScopes {
    pub const fn new() -> Self {
        const NOTHING: Written = Written { number: 0, ticks: 0, values: RingBytes::NONE };
        let slots = [const { Slot { site: Cell::new(0), begin: Cell::new(NOTHING) } }; MAX_OPEN];
        Self { used: Cell::new(0), unlisted: Cell::new(0), slots }
    }

    pub fn clear(&self) {
        self.used.set(0);
        self.unlisted.set(0);
    }

    pub fn unlisted(&self) -> u64 {
        self.unlisted.get()
    }

    #[inline(always)]
    pub fn open(&self, site: u16, begin: Written) -> ScopeKey {
        let index = self.used.get().trailing_ones();
        match self.slots.get(index as usize) {
            Some(slot) => {
                self.used.set(self.used.get() | 1 << index);
                slot.site.set(site);
                slot.begin.set(begin);
            }
            None => self.unlisted.set(self.unlisted.get() + 1),
        }
        ScopeKey(index as u8)
    }

    #[inline(always)]
    pub fn close(&self, ScopeKey(index): ScopeKey) {
        if usize::from(index) < MAX_OPEN {
            self.used.set(self.used.get() & !(1 << index));
        } else {
            rarely();
            self.unlisted.set(self.unlisted.get().saturating_sub(1));
        }
    }

    /// The start of the values of the scope that record `number` began, if its slot still has them.
    pub fn values(&self, ScopeKey(index): ScopeKey, number: u64) -> RingBytes {
        let slot = self.slots.get(usize::from(index));
        let Some(slot) = slot else { return RingBytes::NONE };
        let values = slot.begin.get().values;
        // A signal handler's span may take the slot at any time, and then changes the number.
        compiler_fence(SeqCst);
        if slot.begin.get().number == number { values } else { RingBytes::NONE }
    }

    /// For when the ring that has their values goes to another thread.
    pub fn forget_values(&self) {
        self.slots.iter().for_each(|slot| {
            slot.begin.set(Written { values: RingBytes::NONE, ..slot.begin.get() })
        });
    }

    fn in_use(&self) -> impl Iterator<Item = &Slot> {
        let mut left = self.used.get();
        std::iter::from_fn(move || {
            let slot = self.slots.get(left.trailing_zeros() as usize)?;
            left &= left - 1;
            Some(slot)
        })
    }

    /// Each one's site and beginning, in no order.
    pub fn listed(&self) -> impl Iterator<Item = (u16, Written)> {
        self.in_use().map(|slot| (slot.site.get(), slot.begin.get()))
    }

    /// Writes them at the start of a chunk, where there is always room.
    pub fn restate(&self, cursor: &Cursor, anchor: &Anchor, ticks: u64) {
        for slot in self.in_use() {
            let (begin, buffer) = (slot.begin.get(), &mut [0; KEPT_PAYLOAD]);
            let mono = match begin.ticks.wrapping_sub(anchor.ticks) as i64 {
                after @ 0.. => anchor.mono.saturating_add(clock::to_nanos(after as u64)),
                before => anchor.mono.saturating_sub(clock::to_nanos(before.unsigned_abs())),
            };
            let restated = cursor.append((slot.site.get(), Role::Open), ticks, |out| {
                out.raw(Open { begin: begin.number, mono }.as_bytes())?;
                out.raw(begin.values.load(buffer))
            });
            let values = restated.map_or(RingBytes::NONE, |at| at.values.skip(size_of::<Open>()));
            slot.begin.set(Written { values, ..begin });
        }
    }
}
