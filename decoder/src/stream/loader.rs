//! Loads batches ahead of their use, on other cores.

use super::{
    Filter, Leftovers,
    sieve::{Order, Sieve},
    table::TableRoom,
    wanted::{OwnedSites, Wanted},
};
use crate::{
    parallel,
    source::{Batches, Loaded, Trace},
};
use crossbeam_channel::{Receiver, bounded};
use std::{sync::Arc, thread, vec};

/// Batches go from thread to thread at least this many at a time, as waking one costs as much as a
/// small batch.
const GROUP: usize = 8;
/// Where few records are left of each batch, so many batches go at a time.
const THIN_GROUP: usize = 64;
/// A group is sent on once it has so many bytes.
const GROUP_BYTES: usize = 2 << 20;
const MAX_WORKERS: usize = 4;

/// What all threads of a loader share.
struct Sieves {
    /// Each run's sieve, by the run's index.
    runs: Vec<Sieve>,
    leftovers: Option<Arc<Leftovers>>,
}

impl Sieves {
    fn load(
        &self,
        batches: &Batches<'_>,
        order: &Order,
        sites: &[Wanted<'_>],
        room: &mut TableRoom,
    ) -> Loaded {
        match self.leftovers.as_ref().and_then(|all| all.get(&order.place)) {
            Some(left) => Ok(Some(left.clone())),
            None => self.runs[order.run].load(batches, order, sites, room),
        }
    }
}

/// Yields the batches that were ordered, in order.
pub struct Loader<'t> {
    trace: &'t Trace,
    filter: Filter,
    /// What to do with each site's records, by run index and site id.
    sites: Vec<Arc<[Wanted<'t>]>>,
    sieves: Arc<Sieves>,
    room: TableRoom,
    orders: vec::IntoIter<Order>,
    /// With how many orders left the workers start. Many readers want only the first few batches.
    start_at: Option<usize>,
    /// The workers end when this is dropped.
    ahead: Option<Receiver<Vec<Loaded>>>,
    group: vec::IntoIter<Loaded>,
}

impl<'t> Loader<'t> {
    /// `sites` are by run index and site id.
    pub fn new(trace: &'t Trace, filter: &Filter, sites: Vec<Arc<[Wanted<'t>]>>) -> Self {
        let runs =
            trace.runs.iter().zip(&sites).map(|(run, it)| Sieve::new(run, it, filter)).collect();
        let sieves = Arc::new(Sieves { runs, leftovers: filter.leftovers.clone() });
        let (room, orders, start_at, ahead, group) = Default::default();
        Self { trace, filter: filter.clone(), sites, sieves, room, orders, start_at, ahead, group }
    }

    /// What to do with the records of each site id of a run.
    pub fn sites(&self, run: usize) -> Arc<[Wanted<'t>]> {
        self.sites[run].clone()
    }

    /// Replaces all earlier orders.
    pub fn order(&mut self, orders: Vec<Order>, may_load_ahead: bool) {
        self.start_at = orders.len().checked_sub(GROUP).filter(|&it| may_load_ahead && it > GROUP);
        (self.orders, self.ahead, self.group) = (orders.into_iter(), None, Default::default());
    }

    /// Loads a batch out of turn.
    pub fn load(&mut self, order: &Order) -> Loaded {
        self.sieves.load(&self.trace.batches(), order, &self.sites[order.run], &mut self.room)
    }

    fn start_workers(&self) -> Option<Receiver<Vec<Loaded>>> {
        let (sender, receiver) = bounded(2);
        let (batches, orders) =
            (self.trace.batches().into_owned(), self.orders.as_slice().to_vec());
        let (sieves, sites) =
            (self.sieves.clone(), OwnedSites::new(self.trace, &self.filter, &self.sites));
        let is_thin = !self.filter.conditions().is_empty() && orders.len() >= 8 * THIN_GROUP;
        let work = move || {
            let tables = sites.tables();
            let _ = parallel::run_in_order(
                orders.chunks(if is_thin { THIN_GROUP } else { GROUP }),
                MAX_WORKERS,
                1,
                TableRoom::default,
                |room, group, loaded: &mut Vec<Loaded>, send| {
                    let mut bytes = 0;
                    for order in group {
                        let batch = sieves.load(&batches, order, &tables[order.run], room);
                        bytes += batch.iter().flatten().map(|it| it.bytes.len()).sum::<usize>();
                        loaded.push(batch);
                        if bytes > GROUP_BYTES && loaded.len() > GROUP {
                            send(loaded);
                            bytes = 0;
                        }
                    }
                },
                |loaded| {
                    if loaded.is_empty() { Ok(()) } else { sender.send(std::mem::take(loaded)) }
                },
            );
        };
        thread::Builder::new().name("load".into()).spawn(work).ok().map(|_| receiver)
    }
}

impl Iterator for Loader<'_> {
    type Item = Loaded;

    fn next(&mut self) -> Option<Loaded> {
        if self.start_at == Some(self.orders.len()) && parallel::cores() > 1 {
            self.ahead = self.start_workers();
        }
        let order = self.orders.next()?;
        if let Some(ahead) = self.ahead.as_ref().filter(|_| self.group.len() == 0) {
            self.group = ahead.recv().unwrap_or_default().into_iter();
        }
        Some(self.group.next().unwrap_or_else(|| self.load(&order)))
    }
}
