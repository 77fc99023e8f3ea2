//! Collections that only grow. Nothing in them waits, so a fork or a signal can come at any time.

use once_cell::race::OnceBox;

/// A linked list, oldest first.
pub struct Chain<T>(OnceBox<(T, Chain<T>)>);

impl<T> Chain<T> {
    pub const fn new() -> Self {
        Self(OnceBox::new())
    }

    #[inline(always)]
    pub fn find(&self, mut is_wanted: impl FnMut(&T) -> bool) -> Option<&T> {
        let mut chain = self;
        loop {
            let (item, rest) = chain.0.get()?;
            if is_wanted(item) {
                return Some(item);
            }
            chain = rest;
        }
    }

    /// Adds `item`, unless another thread was first with one that `is_same`.
    #[cold]
    pub fn add(&self, item: T, is_same: impl Fn(&T) -> bool) -> &T {
        let (mut chain, mut new) = (self, Some(Box::new((item, Self::new()))));
        loop {
            new = new.and_then(|node| chain.0.set(node).err());
            let (item, rest) = chain.0.get().expect("this thread or another has just set it");
            if new.is_none() || is_same(item) {
                return item;
            }
            chain = rest;
        }
    }
}

const CHAINS: usize = 1 << 12;

/// A hash table of chains.
pub struct Table<T>([Chain<T>; CHAINS]);

impl<T> Table<T> {
    pub const fn new() -> Self {
        Self([const { Chain::new() }; CHAINS])
    }

    #[inline(always)]
    pub fn chain(&self, hash: u64) -> &Chain<T> {
        &self.0[hash as usize % CHAINS]
    }
}
