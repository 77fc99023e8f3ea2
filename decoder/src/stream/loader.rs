//! Loads batches ahead of their use, on other cores.

use super::cursor::Wanted;
use crate::{
    parallel,
    source::{FilePlace, Loaded, SharedSource, Trace, load},
};
use crossbeam_channel::{Receiver, bounded};
use std::{sync::Arc, thread, vec};

/// Batches go from thread to thread this many at a time, as waking one costs as much as a small batch.
const GROUP: usize = 8;
const MAX_WORKERS: usize = 4;

/// Where a batch lies, and the index of its run.
type Order = (FilePlace, usize);

/// Yields the batches that were ordered, in order.
pub struct Loader {
    load: Arc<dyn Fn(&Order) -> Loaded + Send + Sync>,
    orders: vec::IntoIter<Order>,
    /// With how many orders left the workers start. Many readers want only the first few batches.
    start_at: Option<usize>,
    /// The workers end when this is dropped.
    ahead: Option<Receiver<Vec<Loaded>>>,
    group: vec::IntoIter<Loaded>,
}

impl Loader {
    /// `sites` are by run index and site id.
    pub fn new(trace: &Trace, sites: &[Arc<[Wanted<'_>]>]) -> Self {
        let is_unwanted = |site: &Wanted<'_>| matches!(site, Wanted::No);
        let unwanted =
            Vec::from_iter(sites.iter().map(|it| Vec::from_iter(it.iter().map(is_unwanted))));
        let sources: Vec<SharedSource> = trace.sources.clone();
        let load = Arc::new(move |&(place, run): &Order| load(&sources, place, &unwanted[run]));
        let (orders, start_at, ahead, group) = Default::default();
        Self { load, orders, start_at, ahead, group }
    }

    /// Replaces all earlier orders.
    pub fn order(&mut self, orders: Vec<Order>, may_load_ahead: bool) {
        self.start_at = orders.len().checked_sub(GROUP).filter(|&it| may_load_ahead && it > GROUP);
        (self.orders, self.ahead, self.group) = (orders.into_iter(), None, Default::default());
    }

    fn start_workers(&self) -> Option<Receiver<Vec<Loaded>>> {
        let (sender, receiver) = bounded(1);
        let (load, orders) = (self.load.clone(), self.orders.as_slice().to_vec());
        let work = move || {
            parallel::run(
                orders.chunks(GROUP),
                MAX_WORKERS,
                || (),
                |(), group, turn| {
                    let group = group.iter().map(&*load).collect();
                    if turn.wait() { sender.send(group) } else { Ok(()) }
                },
            )
        };
        thread::Builder::new().name("load".into()).spawn(work).ok().map(|_| receiver)
    }
}

impl Iterator for Loader {
    type Item = Loaded;

    fn next(&mut self) -> Option<Loaded> {
        if self.start_at == Some(self.orders.len()) && parallel::cores() > 1 {
            self.ahead = self.start_workers();
        }
        let order = self.orders.next()?;
        if let Some(ahead) = self.ahead.as_ref().filter(|_| self.group.len() == 0) {
            self.group = ahead.recv().unwrap_or_default().into_iter();
        }
        Some(self.group.next().unwrap_or_else(|| (self.load)(&order)))
    }
}
