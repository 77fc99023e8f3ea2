//! Memory that remembers every store.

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
    log: Rc<RefCell<Vec<Store>>>,
}

impl Word for Watched {
    fn load(&self, _: Ordering) -> u64 {
        self.value.get()
    }

    fn store(&self, value: u64, _: Ordering) {
        self.value.set(value);
        self.log.borrow_mut().push((self.index, value));
    }

    fn fence(_: Ordering) {}
}

/// `len` zeroed words.
pub fn memory(len: usize) -> Vec<Watched> {
    let log = Rc::default();
    (0..len).map(|index| Watched { index, value: Cell::new(0), log: Rc::clone(&log) }).collect()
}

/// The stores that `body` makes to `memory`, in order.
pub fn stores(memory: &[Watched], body: impl FnOnce()) -> Vec<Store> {
    memory[0].log.take();
    body();
    memory[0].log.take()
}
