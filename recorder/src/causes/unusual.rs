//! How long each site's spans and polls usually take, for the watcher. The histograms that tell it
//! are each thread's own, so a thread publishes its limit here whenever a slow span ends.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const LIMIT_BITS: u32 = 47;
const MAX_LIMIT: u64 = (1 << LIMIT_BITS) - 1;

/// Each word has a key above a limit in nanoseconds. Keys that share a word displace each other.
static LIMITS: [AtomicU64; 2048] = [const { AtomicU64::new(0) }; _];

fn entry(site: u16, is_poll: bool) -> (u64, &'static AtomicU64) {
    let key = usize::from(site) * 2 + usize::from(is_poll);
    (key as u64, &LIMITS[key % LIMITS.len()])
}

/// Has spans or polls of `site` count as unusual above `limit` nanoseconds.
pub fn publish_limit(site: u16, is_poll: bool, limit: u64) {
    let (key, entry) = entry(site, is_poll);
    let word = key << LIMIT_BITS | limit.min(MAX_LIMIT);
    // Threads with like limits must not take the cache line from each other.
    if entry.load(Relaxed).abs_diff(word) > limit.min(MAX_LIMIT) / 8 {
        entry.store(word, Relaxed);
    }
}

/// Whether a span or a poll that has taken `elapsed` nanoseconds is unusual for its name. Every one is
/// unusual until a slow one of its site has ended.
pub fn is_unusual(site: u16, is_poll: bool, elapsed: u64) -> bool {
    let (key, entry) = entry(site, is_poll);
    let word = entry.load(Relaxed);
    word >> LIMIT_BITS != key || elapsed > word & MAX_LIMIT
}

/// Forgets all limits for a new run, whose histograms start empty.
pub fn forget_limits() {
    LIMITS.iter().for_each(|entry| entry.store(0, Relaxed));
}
