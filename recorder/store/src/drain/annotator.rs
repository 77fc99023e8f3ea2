//! What only a drain outside the program can add to a run: names for its frames, and signals.

use ringtape_format::{
    batch::{Batch, Cursor},
    catalog::Catalog,
    names::FrameSet,
    record::Role,
    run::{RunInfo, Status, Stop},
    stacks::Stacks,
};
use std::sync::Arc;

/// Adds to a run from outside. It is asked once about each run, when the drain leaves it.
pub trait Annotator: Send + Sync {
    /// The signals from outside that came to a run that is over.
    fn stop(&self, info: &RunInfo, status: &Status) -> Stop;

    /// Catalog entries that name `frames`, and those of the run's ending.
    fn names(&self, catalog: &Catalog, status: &Status, frames: FrameSet) -> Vec<u8>;
}

/// Gathers one run's frames for an [`Annotator`]. Looking them up at once would hold the drain up.
pub(super) struct Annotations {
    annotator: Arc<dyn Annotator>,
    frames: FrameSet,
    /// By site id: whether the site has a backtrace.
    sites: Vec<bool>,
    /// How many bytes of entries the catalog had when `sites` was made.
    catalog_len: usize,
}

impl Annotations {
    pub fn new(annotator: Arc<dyn Annotator>) -> Self {
        Self { annotator, frames: FrameSet::default(), sites: Vec::new(), catalog_len: 0 }
    }

    /// Notes the frames in a batch. `catalog` was parsed from `catalog_len` bytes.
    pub fn add_batch(&mut self, batch: &Batch, catalog: &Catalog, catalog_len: usize) {
        if std::mem::replace(&mut self.catalog_len, catalog_len) != catalog_len {
            for site in catalog.sites().filter(|site| site.has_backtrace()) {
                self.sites.resize(self.sites.len().max(usize::from(site.id) + 1), false);
                self.sites[usize::from(site.id)] = true;
            }
        }
        let mut cursor = Cursor::new(&batch.head);
        while !self.sites.is_empty()
            && let Ok(Some(step)) = cursor.next(&batch.bytes)
        {
            let record = step.record;
            if record.role == Role::Event
                && self.sites.get(usize::from(record.site)) == Some(&true)
                && let Some(site) = catalog.site(record.site)
            {
                self.frames.add_event(site, record.payload);
            }
        }
    }

    /// Notes the frames of overdue spans' stacks.
    pub fn add_stacks(&mut self, stacks: &Stacks) {
        if self.frames.0.len() < FrameSet::MAX {
            self.frames.0.extend(stacks.sampled.iter().flat_map(|stack| &stack.frames));
        }
    }

    /// Completes the run's last status, and returns the entries to add to its catalog.
    pub fn finish(self, info: &RunInfo, catalog: &Catalog, status: &mut Status) -> Vec<u8> {
        if !status.alive {
            status.stop = self.annotator.stop(info, status);
        }
        self.annotator.names(catalog, status, self.frames)
    }
}
