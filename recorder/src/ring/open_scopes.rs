//! A thread's open spans and contexts. Each chunk restates them, so they outlive their beginnings.

use super::cursor::{Cursor, RingBytes, Written};
use crate::base::{
    clock,
    gate::{Inside, rarely},
};
use ringtape_format::{
    record::{Anchor, KEPT_PAYLOAD, MAX_OPEN, Open, Role},
    word::Word,
};
use ringtape_store::cache::prefetch;
use std::{
    cell::Cell,
    ptr,
    sync::atomic::{
        AtomicPtr, AtomicU8, AtomicU32, AtomicU64,
        Ordering::{Acquire, Relaxed, Release, SeqCst},
        compiler_fence,
    },
};
use zerocopy::IntoBytes;

#[derive(Clone, Copy)]
pub struct OpenScope {
    /// The scope's site's id, plus [`CONTEXT`] for a context.
    site: u32,
    /// The record that began the scope. The values are those of the scope's latest restatement.
    pub begin: Written,
}

const CONTEXT: u32 = 1 << 16;

impl OpenScope {
    pub fn site(&self) -> u16 {
        self.site as u16
    }

    pub fn is_span(&self) -> bool {
        self.site < CONTEXT
    }
}

/// Stands for no scope: its record has a number that no real record has.
const NO_SCOPE: OpenScope =
    OpenScope { site: 0, begin: Written { number: u64::MAX, ..Written::NOTHING } };

/// An [`OpenScope`]. The watcher reads the atomic fields, and only the thread writes any.
struct ScopeSlot {
    number: AtomicU64,
    ticks: AtomicU64,
    values: Cell<RingBytes>,
    site: AtomicU32,
}

impl ScopeSlot {
    const fn unused() -> Self {
        let (number, ticks) = (AtomicU64::new(0), AtomicU64::new(0));
        Self { number, ticks, values: Cell::new(RingBytes::NONE), site: AtomicU32::new(0) }
    }

    /// Reads the slot on its own thread. The compiler may fold or leave out these loads, unlike atomic
    /// ones.
    #[inline(always)]
    fn get(&self) -> OpenScope {
        // SAFETY: no other thread writes these fields.
        let (site, number, ticks) =
            unsafe { (*self.site.as_ptr(), *self.number.as_ptr(), *self.ticks.as_ptr()) };
        OpenScope { site, begin: Written { number, ticks, values: self.values.get() } }
    }

    #[inline(always)]
    fn set(&self, OpenScope { site, begin }: OpenScope) {
        self.site.store(site, Relaxed);
        self.number.set(begin.number);
        self.ticks.set(begin.ticks);
        self.values.set(begin.values);
    }
}

/// A thread's open scopes. They form a stack, as scopes nearly always end innermost first. The stack
/// must not move once it has been cleared.
#[repr(C)]
pub struct OpenScopes {
    /// The innermost scope's slot, or the first slot if none is open. Null until the first `clear`.
    top: AtomicPtr<ScopeSlot>,
    last_slot: Cell<*const ScopeSlot>,
    /// How many more scopes are open than there are slots.
    unlisted: Cell<u64>,
    /// The first slot is never used, so that `top` always has a slot to point to.
    slots: [ScopeSlot; 1 + MAX_OPEN],
    /// The values of the scopes that have gained fields since they were last restated.
    amended: [[AtomicU8; KEPT_PAYLOAD]; MAX_OPEN],
}

impl OpenScopes {
    pub const fn new() -> Self {
        let (top, last_slot) = (AtomicPtr::new(ptr::null_mut()), Cell::new(ptr::null()));
        let slots = [const { ScopeSlot::unused() }; _];
        let amended = [const { [const { AtomicU8::new(0) }; _] }; _];
        Self { top, last_slot, unlisted: Cell::new(0), slots, amended }
    }

    /// Starts to fetch what an outermost scope uses.
    #[inline(always)]
    pub fn prefetch(&self) {
        prefetch(ptr::from_ref(self).addr());
        prefetch(ptr::from_ref(&self.slots[1].site).addr());
    }

    pub fn clear(&self) {
        self.slots.iter().for_each(|slot| slot.set(NO_SCOPE));
        self.set_top(self.slots.as_ptr());
        self.last_slot.set(self.slots.as_ptr().wrapping_add(MAX_OPEN));
        self.unlisted.set(0);
    }

    /// Reads `top` on its own thread, as [`ScopeSlot::get`] does.
    #[inline(always)]
    fn top(&self) -> *const ScopeSlot {
        // SAFETY: no other thread writes `top`.
        unsafe { *self.top.as_ptr() }
    }

    #[inline(always)]
    fn set_top(&self, top: *const ScopeSlot) {
        self.top.store(top.cast_mut(), Release);
    }

    /// For another thread: the number, site and ticks of each open span's beginning. The fields of a
    /// slot that changes meanwhile may not belong together, so only what two looks agree on counts.
    pub fn spans_from_outside(&self) -> impl Iterator<Item = (u64, u16, u64)> {
        let top = self.top.load(Acquire);
        self.slots[1..].iter().take_while(move |&slot| ptr::from_ref(slot) <= top).filter_map(
            |slot| {
                let site = u16::try_from(slot.site.load(Relaxed)).ok()?;
                Some((slot.number.get(), site, slot.ticks.get()))
            },
        )
    }

    fn listed_count(&self) -> usize {
        self.top().addr().saturating_sub(self.slots.as_ptr().addr()) / size_of::<ScopeSlot>()
    }

    /// The slots of the open scopes, outermost first.
    fn in_use(&self) -> &[ScopeSlot] {
        &self.slots[1..1 + self.listed_count()]
    }

    /// The open scopes that have slots, outermost first.
    pub fn listed(&self) -> impl DoubleEndedIterator<Item = OpenScope> {
        self.in_use().iter().map(ScopeSlot::get)
    }

    #[inline(always)]
    pub fn is_any_listed(&self) -> bool {
        self.top() > self.slots.as_ptr()
    }

    #[inline(always)]
    pub fn unlisted(&self) -> u64 {
        self.unlisted.get()
    }

    #[inline(always)]
    pub fn count(&self) -> usize {
        if self.is_any_listed() { self.listed_count() + self.unlisted() as usize } else { 0 }
    }

    #[inline(always)]
    pub fn open(&self, site: u16, begin: Written) {
        let top = self.top();
        if top < self.last_slot.get() {
            // SAFETY: before the first `clear`, `top` and the last slot are both null. So here both
            // point to slots, and `top + 1` is a slot too.
            unsafe { (*top.add(1)).set(OpenScope { site: site.into(), begin }) };
            self.set_top(top.wrapping_add(1));
        } else {
            rarely();
            self.unlisted.set(self.unlisted.get() + 1);
        }
    }

    /// Notes that the scope which record `number` has just opened is a context.
    pub fn mark_context(&self, number: u64) {
        if let Some(top) = self.in_use().last().filter(|top| top.get().begin.number == number) {
            top.site.store(top.site.load(Relaxed) | CONTEXT, Relaxed);
        }
    }

    /// Gives the span that record `number` began another site and other values. The gate is shut.
    pub fn amend(&self, number: u64, site: u16, values: &[u8]) -> Option<()> {
        let slot = self.in_use().iter().rfind(|slot| slot.get().begin.number == number)?;
        let is_used = |room: &[AtomicU8]| {
            self.listed().any(|it| it.begin.number != number && it.begin.values.starts_at(room))
        };
        let room = self.amended.iter().find(|room| !is_used(*room))?.get(..values.len())?;
        room.iter().zip(values).for_each(|(to, &from)| to.store(from, Relaxed));
        // SAFETY: only the slot gets these bytes, and both lie in the same unmoving memory of this
        // thread.
        let values = unsafe { RingBytes::beside_ring(room) };
        slot.set(OpenScope { site: site.into(), begin: Written { values, ..slot.get().begin } });
        Some(())
    }

    /// The number of the innermost span's beginning, and the span's site.
    #[inline(always)]
    pub fn innermost_span(&self) -> Option<(u64, u16)> {
        let mut slot = self.top();
        while slot > self.slots.as_ptr() {
            // SAFETY: `slot` is not null, so it is `top` or a slot below `top`.
            let scope = unsafe { &*slot }.get();
            if scope.is_span() {
                return Some((scope.begin.number, scope.site()));
            }
            slot = slot.wrapping_sub(1);
        }
        None
    }

    /// Whether a span is open whose beginning has one of these numbers.
    #[inline(never)]
    pub fn has_span_among(&self, numbers: std::ops::Range<u64>) -> bool {
        self.listed().any(|scope| scope.is_span() && numbers.contains(&scope.begin.number))
    }

    /// The earliest start of an open scope from `ticks` on.
    pub fn start_since(&self, ticks: u64) -> Option<u64> {
        self.in_use().iter().map(|slot| slot.get().begin.ticks).find(|&start| start >= ticks)
    }

    /// Whether a scope that began from record `number` on is open.
    #[inline(always)]
    pub fn has_any_since(&self, number: u64) -> bool {
        let top = self.top();
        // SAFETY: while any scope is listed, `top` points to a slot.
        top > self.slots.as_ptr() && unsafe { &*top }.get().begin.number >= number
    }

    /// Closes the scope that record `number` began, if it is the innermost and `write` succeeds. An
    /// open gate shows that the thread has joined a run.
    #[inline(always)]
    pub fn close_innermost(
        &self,
        _: &Inside<'_>,
        number: u64,
        write: impl FnOnce() -> Option<Written>,
    ) -> Option<()> {
        // SAFETY: joining a run clears the scopes, and from then on `top` points to a slot.
        (unsafe { &*self.top() }.get().begin.number == number).then(write)??;
        // With an atomic load, x86 needs one instruction for this.
        self.top.store(self.top.load(Relaxed).wrapping_sub(1), Relaxed);
        Some(())
    }

    /// Closes the scope that record `number` began, wherever it is.
    pub fn close(&self, number: u64) {
        let slots = self.in_use();
        match slots.iter().rposition(|slot| slot.get().begin.number == number) {
            Some(index) => {
                // The scope goes to the top, where `closed_values` looks for it.
                for pair in slots[index..].windows(2) {
                    let (closed, next) = (pair[0].get(), pair[1].get());
                    pair[0].set(next);
                    pair[1].set(closed);
                }
                self.set_top(self.top().wrapping_sub(1));
            }
            None => self.unlisted.set(self.unlisted.get().saturating_sub(1)),
        }
    }

    /// The start of the values of the scope that record `number` began, which has just been closed.
    pub fn closed_values(&self, number: u64) -> RingBytes {
        let Some(slot) = self.slots.get(1 + self.listed_count()) else { return RingBytes::NONE };
        let values = slot.values.get();
        // A signal handler's span may take the slot at any time, and then changes the number.
        compiler_fence(SeqCst);
        if slot.get().begin.number == number { values } else { RingBytes::NONE }
    }

    /// Forgets the scopes' values, when the ring that has them goes to another thread.
    pub fn forget_values(&self) {
        self.slots.iter().for_each(|slot| slot.values.set(RingBytes::NONE));
    }

    /// Writes the open scopes at the start of a chunk, where there is always room.
    #[inline(never)]
    pub fn restate(&self, cursor: &Cursor, anchor: &Anchor, ticks: u64) {
        for slot in self.in_use() {
            let (OpenScope { site, begin }, buffer) = (slot.get(), &mut [0; KEPT_PAYLOAD]);
            let mono = clock::mono_at(anchor, begin.ticks);
            let restated = cursor.append((site as u16, Role::Open), ticks, |out| {
                out.raw(Open { begin: begin.number, mono }.as_bytes())?;
                out.raw(begin.values.load(site as u16, buffer))
            });
            let values = restated.map_or(RingBytes::NONE, |at| at.values.skip(size_of::<Open>()));
            slot.values.set(values);
        }
    }
}
