//! A table by id, in which a thread finds its own cells of a metric or a site.

use crate::base::memory::Arena;
use std::cell::Cell;

type Entry<T> = Cell<Option<&'static T>>;

/// The table grows with the highest id that its thread has used.
pub struct IdTable<T: 'static>(Cell<&'static [Entry<T>]>);

const FIRST_LEN: usize = 256;

impl<T> IdTable<T> {
    pub const fn new() -> Self {
        Self(Cell::new(&[]))
    }

    #[inline(always)]
    pub fn get(&self, id: usize) -> Option<&'static T> {
        self.0.get().get(id)?.get()
    }

    /// Where [`get`](Self::get) looks.
    pub fn address(&self, id: usize) -> usize {
        self.0.get().as_ptr().wrapping_add(id).addr()
    }

    /// The entry for `id`, unless the system has no memory to grow the table.
    pub fn entry(&self, id: u16, arena: &mut Arena) -> Option<&'static Entry<T>> {
        let (old, id) = (self.0.get(), usize::from(id));
        if id >= old.len() {
            let len = (id + 1).next_power_of_two().max(FIRST_LEN);
            let copy = |index: usize| old.get(index).cloned().unwrap_or_default();
            self.0.set(arena.leak_slice(len, copy)?);
        }
        self.0.get().get(id)
    }

    /// Has this table use the entries of `other`, until `other` grows.
    pub fn share(&self, other: &Self) {
        self.0.set(other.0.get());
    }

    pub fn iter(&self) -> impl Iterator<Item = &'static T> {
        self.0.get().iter().filter_map(Cell::get)
    }

    pub fn clear(&self) {
        self.0.get().iter().for_each(|entry| entry.set(None));
    }
}

impl<T> Default for IdTable<T> {
    fn default() -> Self {
        Self::new()
    }
}
