//! Lists and hash tables that only grow. Neither a search nor an addition waits, so a fork or a
//! signal can come at any time.

use super::{link::Link, memory::Arena};
use std::iter::successors;

/// A linked list, oldest first. Its items never move and are never freed.
pub struct Chain<T: 'static>(Link<Node<T>>);

/// The item comes first, so that a search returns the very pointer that it has loaded.
#[repr(C)]
struct Node<T: 'static> {
    item: T,
    rest: Chain<T>,
}

impl<T> Chain<T> {
    pub const fn new() -> Self {
        Self(Link::new())
    }

    pub fn iter(&self) -> impl Iterator<Item = &'static T> + use<T> {
        successors(self.0.get(), |node| node.rest.0.get()).map(|node| &node.item)
    }

    /// As `iter().find(…)`, but always inlined, and it loads no link beyond the item that it returns.
    #[inline(always)]
    pub fn find(&self, mut is_wanted: impl FnMut(&T) -> bool) -> Option<&'static T> {
        let mut chain = self;
        loop {
            let Node { item, rest } = chain.0.get()?;
            if is_wanted(item) {
                return Some(item);
            }
            chain = rest;
        }
    }

    /// Adds `item` without the allocator. The caller has searched the chain under the lock that guards
    /// `arena`, so no other thread can have added the same item. `None` if the system has no memory.
    pub fn add_in(&self, arena: &mut Arena, item: T) -> Option<&'static T> {
        Some(self.append(arena.leak(Node { item, rest: Self::new() })?, |_| false))
    }

    /// Adds `item` without a lock. If another thread was first with an item that `is_same`, that
    /// item is returned, and `item` stays unused.
    #[cold]
    pub fn add_boxed(&self, item: T, is_same: impl Fn(&T) -> bool) -> &'static T {
        self.append(Box::leak(Box::new(Node { item, rest: Self::new() })), is_same)
    }

    fn append(&self, new: &'static Node<T>, is_same: impl Fn(&T) -> bool) -> &'static T {
        let mut chain = self;
        while let Some(known) = chain.0.get().or_else(|| chain.0.set_if_empty(new)) {
            if is_same(&known.item) {
                return &known.item;
            }
            chain = &known.rest;
        }
        &new.item
    }
}

/// A hash table of `CHAINS` chains.
pub struct ChainTable<T: 'static, const CHAINS: usize = 4096>([Chain<T>; CHAINS]);

impl<T, const CHAINS: usize> ChainTable<T, CHAINS> {
    pub const fn new() -> Self {
        Self([const { Chain::new() }; CHAINS])
    }

    /// The chain in which items with this hash belong.
    #[inline(always)]
    pub fn chain(&self, hash: u64) -> &Chain<T> {
        &self.0[hash as usize % CHAINS]
    }

    pub fn iter(&self) -> impl Iterator<Item = &'static T> {
        self.0.iter().flat_map(Chain::iter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn racing_threads_agree_on_one_item_for_each_key() {
        let chain = Chain::new();
        let add_all = |thread| {
            Vec::from_iter((0..200).map(|key| *chain.add_boxed((key, thread), |it| it.0 == key)))
        };
        let seen = std::thread::scope(|scope| {
            [0, 1, 2, 3]
                .map(|thread| scope.spawn(move || add_all(thread)))
                .map(|it| it.join().unwrap())
        });
        let kept = Vec::from_iter(chain.iter().copied());
        assert!(kept.iter().map(|it| it.0).eq(0..200));
        assert!(seen.iter().all(|items| *items == kept));
    }
}
