//! Bounds on what is kept for ever, as a program can make up names without end.

use super::hash::hash;
use std::{
    hash::Hash,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

/// The most bytes of text in one item.
pub const MAX_ITEM_TEXT: usize = 8 << 10;
/// The most bytes of text in all items of a quota.
const MAX_TEXT: u32 = 4 << 20;
/// The most items of one owner, so that it cannot crowd out the others.
const MAX_PER_OWNER: u32 = 2000;
/// Owners whose hashes meet share a count, which matters only if one of them is at its limit.
const OWNERS: usize = 1 << 12;

/// Allows `MAX_ITEMS` items.
pub struct Quota<const MAX_ITEMS: u32> {
    items: AtomicU32,
    text: AtomicU32,
    by_owner: [AtomicU32; OWNERS],
}

impl<const MAX_ITEMS: u32> Quota<MAX_ITEMS> {
    pub const fn new() -> Self {
        let by_owner = [const { AtomicU32::new(0) }; OWNERS];
        Self { items: AtomicU32::new(0), text: AtomicU32::new(0), by_owner }
    }

    /// Takes room for one item with `text` bytes, if there is any.
    pub fn admits(&self, owner: impl Hash, text: usize) -> bool {
        let take = |used: &AtomicU32, amount: u32, most: u32| {
            let add = |used| Some(used + amount).filter(|&sum| sum <= most);
            used.fetch_update(Relaxed, Relaxed, add).is_ok()
        };
        text <= MAX_ITEM_TEXT
            && take(&self.by_owner[hash(owner) as usize % OWNERS], 1, MAX_PER_OWNER)
            && take(&self.text, text as u32, MAX_TEXT)
            && take(&self.items, 1, MAX_ITEMS)
    }
}
