//! Loads batches ahead of their use, on other cores.

use crate::source::{FilePlace, Loaded, SharedSource, load};
use crossbeam_channel::{Receiver, bounded};
use std::{sync::Arc, thread};

/// Batches go from thread to thread this many at a time, as waking one costs as much as a small batch.
const GROUP: usize = 8;
const MAX_WORKERS: usize = 4;

/// The batches to load.
#[derive(Default)]
pub struct Orders {
    pub sources: Vec<SharedSource>,
    /// Each with the index of its run.
    pub places: Vec<(FilePlace, usize)>,
    /// By run index and site id.
    pub unwanted: Vec<Vec<bool>>,
}

impl Orders {
    fn load(&self, &(place, run): &(FilePlace, usize)) -> Loaded {
        load(&self.sources, place, &self.unwanted[run])
    }
}

/// Yields the batches that were ordered, in order.
#[derive(Default)]
pub struct Loader {
    orders: Arc<Orders>,
    /// Whether it may start threads.
    has_helpers: bool,
    next: usize,
    /// Each takes every so-manyth group. They end when this is dropped.
    workers: Vec<Receiver<Vec<Loaded>>>,
    group: std::vec::IntoIter<Loaded>,
}

impl Loader {
    pub fn new(orders: Orders, has_helpers: bool) -> Self {
        Self { orders: Arc::new(orders), has_helpers, ..Self::default() }
    }

    fn start_workers(&mut self) {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let count = if cores > 1 { cores.min(MAX_WORKERS) } else { 0 };
        let start = |first: usize| {
            let (sender, receiver) = bounded(1);
            let orders = self.orders.clone();
            let work = move || {
                let mut groups = orders.places.chunks(GROUP).skip(1 + first).step_by(count);
                groups.try_for_each(|group| {
                    sender.send(group.iter().map(|place| orders.load(place)).collect()).ok()
                })
            };
            thread::Builder::new().name("load".into()).spawn(work).ok().map(|_| receiver)
        };
        self.workers = (0..count).map(start).collect::<Option<_>>().unwrap_or_default();
    }
}

impl Iterator for Loader {
    type Item = Loaded;

    fn next(&mut self) -> Option<Loaded> {
        let place = *self.orders.places.get(self.next)?;
        // The first group is loaded here: many readers want no more than that.
        if self.next == GROUP && self.has_helpers && self.orders.places.len() > 2 * GROUP {
            self.start_workers();
        }
        if self.next.is_multiple_of(GROUP) && !self.workers.is_empty() {
            let worker = &self.workers[(self.next / GROUP - 1) % self.workers.len()];
            self.group = worker.recv().unwrap_or_default().into_iter();
        }
        self.next += 1;
        Some(self.group.next().unwrap_or_else(|| self.orders.load(&place)))
    }
}
