//! Fetching a span's cells when the caches may have lost them.
//!
//! The way from a name to its bucket leads through six loads, each of which waits for the one before.
//! A thread notes the addresses on the way, and after a pause asks for them all at once.

use super::{histogram::Cells, lane::LaneHandle, named::Named};
use crate::base::hot::HOT;
use ringtape_store::cache::prefetch;
use std::{
    ptr,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

const SITES: usize = 32;
const LINE: usize = 64;

/// The addresses of a histogram's entry in the lane's table, its cells, its summary and a bucket.
#[repr(align(32))]
struct Addresses([AtomicUsize; 4]);

/// One thread's notes, by the low bits of a site's id. Addresses are only ever prefetched, so those
/// of another site or an earlier run do no harm. Atomic only for signal handlers.
#[repr(C, align(64))]
pub struct CellAddresses {
    sites: [Addresses; SITES],
    /// The address of [`HOT`]. Code in another crate would have to load the address from a table that
    /// is cold too.
    hot: AtomicUsize,
}

impl CellAddresses {
    pub const fn new() -> Self {
        let sites = [const { Addresses([const { AtomicUsize::new(0) }; _]) }; _];
        Self { hot: AtomicUsize::new(0), sites }
    }

    /// Notes where the spans of `site` go, once this thread has added one to `metric`.
    pub fn note(&self, site: u16, metric: &impl Named) {
        let Some((entry, cells)) = LaneHandle::of_this_thread().find_histogram(metric.known_id())
        else {
            return;
        };
        let (summary, bucket) = cells.span_addresses();
        let addresses = [entry, ptr::from_ref(cells).addr(), summary, bucket];
        let Addresses(notes) = &self.sites[usize::from(site) % SITES];
        notes.iter().zip(addresses).for_each(|(note, address)| note.store(address, Relaxed));
        self.hot.store(ptr::from_ref(&*HOT).addr(), Relaxed);
    }

    /// Starts to fetch what the end of a span of `site` will need. It calls nothing.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn prefetch(&self, site: u16, lane: LaneHandle) {
        prefetch(lane.address());
        prefetch(self.hot.load(Relaxed));
        let Addresses(notes) = &self.sites[usize::from(site) % SITES];
        // The lengths say how many bytes to fetch from each address on. A summary may cross into a
        // second line.
        for (note, len) in notes.iter().zip([1, Cells::USUAL_LEN, LINE + 1, 1]) {
            let address = note.load(Relaxed);
            (0..len).step_by(LINE).for_each(|offset| prefetch(address.wrapping_add(offset)));
        }
    }
}
