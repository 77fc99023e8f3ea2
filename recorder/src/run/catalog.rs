//! The catalog of sites, metrics and modules. It outlives recordings: each new file gets a copy.
//!
//! Nothing here uses the allocator, or keeps a pointer into a site, which `dlclose` may free.

use super::{
    Run,
    early_events::EarlyEvents,
    severe_room::SevereRoom,
    space::{Purpose, Space},
    value_types,
};
use crate::base::{
    dropped_updates::DroppedUpdates,
    lock::{Lock, Rank},
    memory::{Arena, List},
};
use ringtape_format::{
    catalog::{self, MAX_ENTRY, Metric, MetricKind, Module, Unit},
    layout::{block, control},
    run::Limit,
    severe::Severity,
    totals::cell::dropped,
};
use ringtape_store::sys::{self, LoadedModule};
use std::{
    hash::{DefaultHasher, Hash, Hasher},
    ops::Range,
    sync::atomic::Ordering::Relaxed,
};

/// How many metrics there can be, and one for the id zero.
pub const METRIC_IDS: usize = 1 << 14;

pub static CATALOG: Lock<Catalog> = Lock::new(
    Rank::Catalog,
    Catalog {
        space: None,
        severe_rooms: None,
        arena: Arena::new(),
        early_events: EarlyEvents::new(),
        entries: List::new(),
        sites: List::new(),
        metrics: List::new(),
        metrics_by_identity: List::new(),
        modules: List::new(),
        literals: List::new(),
    },
);

/// The counts of dropped updates in the recording in progress.
static DROPPED_UPDATES: DroppedUpdates = DroppedUpdates::new();

/// Makes sure of room to count the dropped updates of the metric with this id.
fn cover_dropped_updates(space: &mut Space, id: u16) {
    let run_tag = space.run.file.run_tag();
    DROPPED_UPDATES.cover(id, |first| {
        space.add_block(Purpose::Catalog, dropped::BLOCK_WORDS * 8, |words| {
            dropped::format(words, first);
            block::format(words, block::TOTALS, run_tag);
        })
    });
}

impl Run {
    /// Counts dropped updates against the metric with this id, or with zero against no name.
    pub fn count_dropped_updates(&self, id: u16, count: u64) {
        if DROPPED_UPDATES.add(id, count).or_else(|| DROPPED_UPDATES.add(0, count)).is_none() {
            self.control().word(control::DROPPED_UPDATES).fetch_add(count, Relaxed);
        }
    }
}

/// As [`Catalog::note_literal`], for whoever is about to copy `text`.
pub fn note_literal(text: &str) {
    if sys::is_literal(text)
        && let Some(mut catalog) = CATALOG.lock()
    {
        catalog.note_literal(text);
    }
}

/// Where an entry lies in the catalog.
#[derive(Clone, Copy)]
struct EntryRange(usize, usize);

impl EntryRange {
    fn range(self) -> Range<usize> {
        self.0..self.0 + self.1
    }
}

pub struct Catalog {
    /// The file of the recording in progress.
    pub space: Option<Space>,
    /// That file's room for severe events.
    severe_rooms: Option<[SevereRoom; Severity::ALL.len()]>,
    pub arena: Arena,
    /// The events from before `init`. They wait for a file, as the entries of their sites do.
    pub early_events: EarlyEvents,
    entries: List<u8>,
    /// Where each site's entry lies, by its id less one.
    sites: List<EntryRange>,
    /// Where each metric's entry lies, by its id less one.
    metrics: List<EntryRange>,
    metrics_by_identity: List<u16>,
    /// A hash of each module's identity, by id.
    modules: List<u64>,
    /// The address and the length of each literal that has an entry, sorted.
    literals: List<(usize, usize)>,
}

impl Catalog {
    /// How many bytes the entries take.
    pub fn catalog_len(&self) -> usize {
        self.entries.len()
    }

    /// Copies all entries into a new file, which then gets each further entry.
    pub fn attach(&mut self, mut space: Space) -> Option<()> {
        catalog::entries(&self.entries).try_for_each(|entry| space.append_entry(entry))?;
        DROPPED_UPDATES.forget();
        (0..=self.metrics.len() as u16).for_each(|id| cover_dropped_updates(&mut space, id));
        (self.space, self.severe_rooms) = (Some(space), Some(Severity::ALL.map(SevereRoom::new)));
        Some(())
    }

    /// Gives up the file. It stays locked and mapped until the result is dropped.
    pub fn detach(&mut self) -> Option<Space> {
        self.space.take()
    }

    /// The file of `run`, unless the run has ended.
    pub fn space_of(&mut self, run: &Run) -> Option<&mut Space> {
        self.space.as_mut().filter(|space| space.run.epoch == run.epoch)
    }

    /// As [`space_of`](Self::space_of), with memory that is never freed.
    pub fn space_and_arena_of(&mut self, run: &Run) -> Option<(&mut Space, &mut Arena)> {
        let space = self.space.as_mut().filter(|space| space.run.epoch == run.epoch)?;
        Some((space, &mut self.arena))
    }

    /// As [`space_of`](Self::space_of), with the file's room for one severity.
    pub fn severe_room_of(
        &mut self,
        run: &Run,
        severity: Severity,
    ) -> Option<(&mut SevereRoom, &mut Space, &mut Arena)> {
        let space = self.space.as_mut().filter(|space| space.run.epoch == run.epoch)?;
        Some((&mut self.severe_rooms.as_mut()?[severity as usize], space, &mut self.arena))
    }

    fn add(&mut self, write: impl FnOnce(&mut [u8]) -> Option<&[u8]>) -> Option<EntryRange> {
        let len = write(self.entries.spare(MAX_ENTRY)?.1)?.len();
        self.keep_written(len)
    }

    /// Publishes the entry that has been written after the last.
    fn keep_written(&mut self, len: usize) -> Option<EntryRange> {
        let (kept, spare) = self.entries.spare(MAX_ENTRY)?;
        self.space.as_mut().map_or(Some(()), |space| space.append_entry(&spare[..len]))?;
        let place = EntryRange(kept.len(), len);
        self.entries.keep(len);
        Some(place)
    }

    fn or_note<T>(&self, added: Option<T>, limit: Limit) -> Option<T> {
        if let (None, Some(space)) = (&added, &self.space) {
            space.run.note_limit(limit);
        }
        added
    }

    /// Gives a site its id. `write` makes the entry.
    pub fn add_site(&mut self, write: impl FnOnce(u16, &mut [u8]) -> Option<&[u8]>) -> Option<u16> {
        self.add_site_from(|id, _, to| write(id, to))
    }

    /// Adds the site that a span of the site `inner` has once it gains the fields of the site `late`.
    pub fn add_site_with_late(&mut self, inner: u16, late: u16) -> Option<u16> {
        let place = |id: u16| Some(self.sites.get(usize::from(id).checked_sub(1)?)?.range());
        let (inner, late) = (place(inner)?, place(late)?);
        self.add_site_from(|id, all, to| catalog::write_with_late(id, &all[inner], &all[late], to))
    }

    /// Adds a site. `write` makes the entry for an id, and may read the other entries.
    fn add_site_from(
        &mut self,
        write: impl for<'b> FnOnce(u16, &[u8], &'b mut [u8]) -> Option<&'b [u8]>,
    ) -> Option<u16> {
        let added = u16::try_from(self.sites.len() + 1).ok().and_then(|id| {
            self.sites.reserve(1)?;
            let (all, spare) = self.entries.spare(MAX_ENTRY)?;
            let len = write(id, all, spare)?.len();
            let place = self.keep_written(len)?;
            value_types::note(&mut self.arena, id, &self.entries[place.range()]);
            self.sites.push(place).map(|()| id)
        });
        self.or_note(added, Limit::Sites)
    }

    pub fn add_target(&mut self, target: &str) -> Option<()> {
        self.add(|buffer| catalog::write_target(target, buffer)).map(drop)
    }

    /// Notes in the catalog if `text` stands in the program's source. A redacted snapshot keeps no
    /// other name. `text` must be the program's own string, and no copy.
    pub fn note_literal(&mut self, text: &str) {
        let place = (text.as_ptr().addr(), text.len());
        if let Err(index) = self.literals.binary_search(&place)
            && !text.is_empty()
            && sys::is_literal(text)
            && self.add(|buffer| catalog::write_literal(text, buffer)).is_some()
        {
            self.literals.insert(index, place);
        }
    }

    pub fn site_entry(&self, id: u16) -> Option<&[u8]> {
        Some(&self.entries[self.sites.get(usize::from(id).checked_sub(1)?)?.range()])
    }

    /// The id of a metric, which is added if it is new. The labels are sorted.
    pub fn metric(
        &mut self,
        (kind, unit): (MetricKind, Unit),
        name: &str,
        labels: &[(&str, &str)],
    ) -> Option<u16> {
        self.note_literal(name);
        labels.iter().for_each(|(key, _)| self.note_literal(key));
        let id =
            self.find_or_add_metric(|id, _, to| Metric::write(id, kind, unit, name, labels, to));
        let entry = id.map(|id| &self.entries[self.metrics[usize::from(id - 1)].range()]);
        let is_mixed = entry.is_some_and(|entry| !Metric::has_unit(entry, unit));
        self.or_note((!is_mixed).then_some(()), Limit::MixedUnits);
        self.or_note(id, Limit::Names)
    }

    /// The id of the metric of this kind that has the name, labels and unit of the metric `other`.
    pub fn metric_like(&mut self, other: u16, kind: MetricKind) -> Option<u16> {
        let other = self.metrics.get(usize::from(other).checked_sub(1)?)?.range();
        let id =
            self.find_or_add_metric(|id, all, to| Metric::write_like(&all[other], id, kind, to));
        self.or_note(id, Limit::Names)
    }

    /// The id of a metric, which is added if it is new. `write` makes the entry for an id, and may read
    /// the other entries.
    fn find_or_add_metric(
        &mut self,
        write: impl for<'b> FnOnce(u16, &[u8], &'b mut [u8]) -> Option<&'b [u8]>,
    ) -> Option<u16> {
        let id = self.metrics.len() as u16 + 1;
        let (index, len) = match self.search_metrics(|all, to| write(id, all, to))? {
            (Ok(index), _) => return Some(self.metrics_by_identity[index]),
            _ if usize::from(id) == METRIC_IDS => return None,
            (Err(index), len) => (index, len),
        };
        self.metrics.reserve(1).and(self.metrics_by_identity.reserve(1))?;
        let place = self.keep_written(len)?;
        if let Some(space) = &mut self.space {
            cover_dropped_updates(space, id);
        }
        self.metrics.push(place).and(self.metrics_by_identity.insert(index, id)).map(|()| id)
    }

    /// The id of a metric that has one.
    pub fn known_metric(
        &mut self,
        kind: MetricKind,
        name: &str,
        labels: &[(&str, &str)],
    ) -> Option<u16> {
        let index = self
            .search_metrics(|_, to| Metric::write(0, kind, Unit::Plain, name, labels, to))?
            .0
            .ok()?;
        Some(self.metrics_by_identity[index])
    }

    /// Writes an entry after the last. Returns its place among the metrics, and its length.
    fn search_metrics(
        &mut self,
        write: impl for<'b> FnOnce(&[u8], &'b mut [u8]) -> Option<&'b [u8]>,
    ) -> Option<(Result<usize, usize>, usize)> {
        let (entries, spare) = self.entries.spare(MAX_ENTRY)?;
        let entry = write(entries, spare)?;
        let identity_of =
            |id: &u16| Metric::identity(&entries[self.metrics[usize::from(id - 1)].range()]);
        let place =
            self.metrics_by_identity.binary_search_by_key(&Metric::identity(entry), identity_of);
        Some((place, entry.len()))
    }

    /// The id of a loaded module, which is added if it is new.
    pub fn module(&mut self, loaded: &LoadedModule<'_>, path: &[u8]) -> Option<u16> {
        let mut hasher = DefaultHasher::new();
        (loaded.bias, loaded.build_id, loaded.path).hash(&mut hasher);
        let identity = hasher.finish();
        if let Some(id) = self.modules.iter().position(|&known| known == identity) {
            return Some(id as u16);
        }
        let id = u16::try_from(self.modules.len()).ok().filter(|&id| id < u16::MAX)?;
        let (bias, range, build_id) = (loaded.bias, loaded.range.clone(), loaded.build_id);
        self.modules.reserve(1)?;
        self.add(|buffer| Module { id, bias, range, build_id, path }.write(buffer))?;
        self.modules.push(identity).map(|()| id)
    }
}
