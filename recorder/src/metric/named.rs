//! A metric's name, and its id once it has one.

use ringtape_format::catalog::{MetricKind, Unit};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Something that totals are kept under: a site, or a handle.
pub trait Named {
    /// Where its id is kept. Zero until it has one; no table has anything at that index.
    fn id_cell(&self) -> &AtomicUsize;
    /// Looks its name up in the catalog, or adds it.
    fn register(&self, kind: MetricKind, unit: Unit) -> Option<u16>;
    fn name(&self) -> &str;

    #[inline(always)]
    fn known_id(&self) -> usize {
        self.id_cell().load(Relaxed)
    }

    fn id(&self, kind: MetricKind, unit: Unit) -> Option<u16> {
        if self.known_id() == 0 {
            self.id_cell().store(self.register(kind, unit)?.into(), Relaxed);
        }
        Some(self.known_id() as u16)
    }
}
