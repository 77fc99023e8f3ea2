//! The statics of the macros for totals.

use super::{Amount, Reading, update};
use crate::{
    base::levels::ENABLED, metric::named::Named, run::catalog::CATALOG, site::function_of,
};
use ringtape_format::catalog::{MetricKind, Unit};
use std::sync::atomic::AtomicUsize;

/// One use of `count!`, `gauge!`, `histogram!`, `timer!` or a span.
#[repr(C)]
pub struct MetricSite {
    /// The id comes first, as it is all that an update reads.
    id: AtomicUsize,
    name: &'static str,
    /// Gives the name in place of `name`: see [`function_of`].
    marker: Option<fn() -> &'static str>,
    /// Sorted by key.
    pub(super) labels: &'static [(&'static str, &'static str)],
    /// The id of the metric which says that one of this site's spans had the outcome `unknown`.
    pub(super) unknown_outcomes: AtomicUsize,
}

/// Stands for a series that has no room. It never gets an id, so its updates count as dropped.
pub static NO_SERIES: MetricSite = MetricSite::nameless();

impl MetricSite {
    const fn nameless() -> Self {
        let (id, unknown_outcomes) = (AtomicUsize::new(0), AtomicUsize::new(0));
        Self { id, name: "", marker: None, labels: &[], unknown_outcomes }
    }

    /// A site with a name of its own.
    pub const fn new(name: &'static str) -> Self {
        assert!(!name.is_empty(), "a name cannot be empty");
        Self { name: if ENABLED { name } else { "" }, ..Self::nameless() }
    }

    /// A site that is named after the function that it is in.
    pub const fn of_function(marker: fn() -> &'static str) -> Self {
        Self { marker: if ENABLED { Some(marker) } else { None }, ..Self::nameless() }
    }

    /// The same name with labels, which are sorted by key.
    pub(crate) const fn with_labels(self, labels: &'static [(&'static str, &'static str)]) -> Self {
        Self { labels, ..self }
    }

    /// What `count!` calls.
    #[inline(always)]
    pub fn count<A: Amount>(&self, amount: A) {
        update::count(self, amount);
    }

    /// What `histogram!` calls.
    #[inline(always)]
    pub fn record<A: Amount>(&self, amount: A) {
        update::record(self, amount);
    }

    /// What `gauge!` calls.
    #[inline(always)]
    pub fn set<R: Reading>(&self, reading: R) {
        update::set(self, reading);
    }
}

impl Named for MetricSite {
    #[inline(always)]
    fn id_cell(&self) -> &AtomicUsize {
        &self.id
    }

    fn register(&self, kind: MetricKind, unit: Unit) -> Option<u16> {
        let name = Some(self.name()).filter(|_| !std::ptr::eq(self, &NO_SERIES))?;
        CATALOG.lock()?.metric((kind, unit), name, self.labels)
    }

    fn has_labels(&self) -> bool {
        !self.labels.is_empty()
    }

    fn name(&self) -> &str {
        self.marker.map_or(self.name, |marker| function_of(marker()))
    }
}
