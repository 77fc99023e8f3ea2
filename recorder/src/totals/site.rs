//! A metric's name, and its id once it has one.

use super::{Amount, Reading, lane, shared};
use crate::{
    registry::REGISTRY,
    session,
    site::{ENABLED, function_of},
};
use ringtape_format::catalog::{MetricKind, Unit};
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

/// Something that totals are kept under: a site, or a handle.
pub trait Named {
    /// Where its id is kept. Zero until it has one; no table has anything at that index.
    fn id_cell(&self) -> &AtomicU16;
    /// Looks its name up in the catalog, or adds it.
    fn register(&self, kind: MetricKind, unit: Unit) -> Option<u16>;
    fn name(&self) -> &str;

    #[inline(always)]
    fn known_id(&self) -> u16 {
        self.id_cell().load(Relaxed)
    }

    fn id(&self, kind: MetricKind, unit: Unit) -> Option<u16> {
        if self.known_id() == 0 {
            self.id_cell().store(self.register(kind, unit)?, Relaxed);
        }
        Some(self.known_id())
    }
}

/// One use of `count!`, `gauge!`, `histogram!`, `timer!` or a span.
pub struct MetricSite {
    id: AtomicU16,
    name: &'static str,
    /// Gives the name instead: see [`function_of`].
    marker: Option<fn() -> &'static str>,
}

impl MetricSite {
    /// With a name of its own.
    pub const fn new(name: &'static str) -> Self {
        assert!(!name.is_empty(), "a name cannot be empty");
        Self { id: AtomicU16::new(0), name: if ENABLED { name } else { "" }, marker: None }
    }

    /// Named after the function that it is in.
    pub const fn of_function(marker: fn() -> &'static str) -> Self {
        Self { id: AtomicU16::new(0), name: "", marker: if ENABLED { Some(marker) } else { None } }
    }

    /// `count!`
    #[inline(always)]
    pub fn count<A: Amount>(&self, amount: A) {
        count(self, amount);
    }

    /// `histogram!`
    #[inline(always)]
    pub fn record<A: Amount>(&self, amount: A) {
        record(self, amount);
    }

    /// `gauge!`
    #[inline(always)]
    pub fn set<R: Reading>(&self, reading: R) {
        shared::set_gauge(self, R::UNIT, reading.reading());
    }
}

#[inline(always)]
pub fn count<A: Amount>(metric: &impl Named, amount: A) {
    amount.amount().map_or_else(refuse, |amount| lane::add_count(metric, A::UNIT, amount));
}

#[inline(always)]
pub fn record<A: Amount>(metric: &impl Named, amount: A) {
    amount.amount().map_or_else(refuse, |amount| lane::add_value(metric, A::UNIT, amount));
}

/// A negative amount is not kept, but it is not lost silently either.
#[cold]
fn refuse() {
    session::current().inspect(|session| session.count_dropped_update());
}

impl Named for MetricSite {
    #[inline(always)]
    fn id_cell(&self) -> &AtomicU16 {
        &self.id
    }

    fn register(&self, kind: MetricKind, unit: Unit) -> Option<u16> {
        REGISTRY.lock()?.metric((kind, unit), self.name(), &[])
    }

    fn name(&self) -> &str {
        self.marker.map_or(self.name, |marker| function_of(marker()))
    }
}
