//! Loads batches ahead of their use, on other cores.

use super::{
    Filter,
    wanted::{Sieve, Wanted, sift},
};
use crate::{
    parallel,
    source::{FilePlace, Loaded, Trace},
};
use crossbeam_channel::{Receiver, bounded};
use std::{sync::Arc, thread, vec};

/// Batches go from thread to thread this many at a time, as waking one costs as much as a small batch.
const GROUP: usize = 8;
const MAX_WORKERS: usize = 4;

#[derive(Clone, Copy)]
pub struct Order {
    pub place: FilePlace,
    /// The index of its run.
    pub run: usize,
    /// Whether a mark of loss may follow the batch, and so need the time of its last record.
    pub precedes_loss: bool,
}

/// Yields the batches that were ordered, in order.
pub struct Loader {
    load: Arc<dyn Fn(&Order) -> Loaded + Send + Sync>,
    /// The workers apply it while a batch is in their cache.
    sieve: Arc<Sieve>,
    orders: vec::IntoIter<Order>,
    /// With how many orders left the workers start. Many readers want only the first few batches.
    start_at: Option<usize>,
    /// The workers end when this is dropped.
    ahead: Option<Receiver<Vec<Loaded>>>,
    group: vec::IntoIter<Loaded>,
}

impl Loader {
    /// `sites` are by run index and site id.
    pub fn new(trace: &Trace, filter: &Filter, sites: &[Arc<[Wanted<'_>]>]) -> Self {
        let is_unwanted = |site: &Wanted<'_>| matches!(site, Wanted::No);
        let unwanted =
            Vec::from_iter(sites.iter().map(|it| Vec::from_iter(it.iter().map(is_unwanted))));
        let load = trace.loader(unwanted);
        let load = Arc::new(move |it: &Order| load(it.run, it.place));
        let (orders, start_at, ahead, group) = Default::default();
        let sieve = Arc::new(Sieve::new(trace, filter, sites));
        Self { load, sieve, orders, start_at, ahead, group }
    }

    /// Replaces all earlier orders.
    pub fn order(&mut self, orders: Vec<Order>, may_load_ahead: bool) {
        self.start_at = orders.len().checked_sub(GROUP).filter(|&it| may_load_ahead && it > GROUP);
        (self.orders, self.ahead, self.group) = (orders.into_iter(), None, Default::default());
    }

    fn start_workers(&self) -> Option<Receiver<Vec<Loaded>>> {
        let (sender, receiver) = bounded(2);
        let (load, orders) = (self.load.clone(), self.orders.as_slice().to_vec());
        let sieve = self.sieve.clone();
        let work = move || {
            let _ = parallel::run_in_order(
                orders.chunks(GROUP),
                (MAX_WORKERS, 1),
                || sieve.tables(),
                |tables, group, loaded: &mut Vec<Loaded>, _| {
                    let sifted = |order: &Order| {
                        let mut loaded = load(order);
                        if let (Ok(Some(batch)), Some(sites)) = (&mut loaded, tables.get(order.run))
                            && !order.precedes_loss
                        {
                            sift(sites, batch);
                        }
                        loaded
                    };
                    loaded.extend(group.iter().map(sifted));
                },
                |loaded| sender.send(std::mem::take(loaded)),
            );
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
