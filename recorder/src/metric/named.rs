//! A metric's name, and its id once it has one.

use crate::{
    base::refusal::{PERIOD_MARK, period},
    run::catalog::CATALOG,
};
use ringtape_format::catalog::{MetricKind, Unit};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Something that totals are kept under: a site, or a handle.
pub trait Named {
    /// Where the metric's id is kept. Until there is an id, the cell holds zero, or the [`period`] in
    /// which an id was refused. No table has anything at those indices.
    fn id_cell(&self) -> &AtomicUsize;
    /// Looks the metric's name up in the catalog, or adds it.
    fn register(&self, kind: MetricKind, unit: Unit) -> Option<u16>;
    fn name(&self) -> &str;
    fn has_labels(&self) -> bool;

    #[inline(always)]
    fn known_id(&self) -> usize {
        self.id_cell().load(Relaxed)
    }

    fn id(&self, kind: MetricKind, unit: Unit) -> Option<u16> {
        let known = self.known_id();
        if (1..PERIOD_MARK).contains(&known) {
            return Some(known as u16);
        } else if known != 0 && known == period() {
            return None;
        }
        let id = self.register(kind, unit);
        match id {
            Some(id) => self.id_cell().store(id.into(), Relaxed),
            // A thread that has interrupted itself inside the catalog was refused nothing.
            None if CATALOG.lock().is_none() => {}
            None => _ = self.id_cell().compare_exchange(known, period(), Relaxed, Relaxed),
        }
        id
    }
}
