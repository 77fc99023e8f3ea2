//! Memory that remembers every store, and counts loads.

use ringtape_format::word::Word;
use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    sync::atomic::Ordering,
};

/// Which word, and its new value.
pub type Store = (usize, u64);

pub struct Watched {
    index: usize,
    value: Cell<u64>,
    loads: Cell<usize>,
    log: Rc<RefCell<Vec<Store>>>,
}

impl Word for Watched {
    fn get(&self) -> u64 {
        self.loads.update(|loads| loads + 1);
        self.value.get()
    }

    fn store(&self, value: u64, _: Ordering) {
        self.value.set(value);
        self.log.borrow_mut().push((self.index, value));
    }

    fn try_change(&self, change: impl Fn(u64) -> Option<u64>) -> bool {
        change(self.get()).map(|value| self.set(value)).is_some()
    }

    fn fence(_: Ordering) {}
}

/// `len` zeroed words.
pub fn memory(len: usize) -> Vec<Watched> {
    let log = Rc::default();
    let word = |index| Watched { index, value: 0.into(), loads: 0.into(), log: Rc::clone(&log) };
    (0..len).map(word).collect()
}

/// The stores that `body` makes to `memory`, in order.
pub fn stores(memory: &[Watched], body: impl FnOnce()) -> Vec<Store> {
    memory[0].log.take();
    body();
    memory[0].log.take()
}

/// How many loads `memory` has had.
pub fn loads(memory: &[Watched]) -> usize {
    memory.iter().map(|word| word.loads.get()).sum()
}
