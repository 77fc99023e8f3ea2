//! Saving the copies of those severe events whose records the archive lacks.

use crate::{
    Result,
    archive::{Archive, FrameEncoder},
    severe_reader::SevereReader,
    source::RingSource,
};
use ringtape_format::{
    batch::BatchHead,
    severe::{EventCopy, Severe, Severity},
};
use std::collections::BTreeMap;

#[derive(Default)]
pub(super) struct SevereSaver {
    reader: SevereReader,
    /// What was read and not yet saved.
    found: Severe,
    /// The ends of the batches that were archived since the last reading, and since the reading before,
    /// by thread and first number. A copy that is new to a reading can be in no earlier batch.
    archived: [BTreeMap<(u32, u64), u64>; 2],
}

impl SevereSaver {
    /// Reads the new copies. Call it before a round that takes all records, and [`save`](Self::save)
    /// after that round.
    pub fn read(&mut self, source: &mut RingSource) -> Result<()> {
        self.found.merge(self.reader.read(&mut source.reader)?);
        self.archived = [BTreeMap::new(), std::mem::take(&mut self.archived[0])];
        Ok(())
    }

    /// Reads every copy again, to save as many as fit in about `room` bytes: each site's first
    /// and last, and then the worst. A cap deletes the segments that have their records.
    pub fn read_all(&mut self, source: &mut RingSource, room: u64) -> Result<()> {
        *self = Self::default();
        self.read(source)?;
        source.update()?;
        let severity = |site| source.catalog.site(site).map(|it| Severity::of(it.kind, it.level));
        let mut ends = BTreeMap::new();
        for (_, copy) in &self.found.copies {
            let (first, last) = ends.entry(copy.site).or_insert((copy.ticks, copy.ticks));
            (*first, *last) = (copy.ticks.min(*first), copy.ticks.max(*last));
        }
        let is_between =
            |it: &EventCopy| ends[&it.site].0 < it.ticks && it.ticks < ends[&it.site].1;
        self.found.copies.sort_by_key(|(_, copy)| (is_between(copy), severity(copy.site)));
        let (mut encoder, mut frames) = (FrameEncoder::default(), Vec::new());
        while !self.found.copies.is_empty() {
            frames.clear();
            encoder.severe(source.run(), &self.found, &mut frames);
            if frames.len() as u64 <= room {
                break;
            }
            self.found.copies.truncate(self.found.copies.len() * 3 / 4);
        }
        Ok(())
    }

    pub fn note_archived(&mut self, head: &BatchHead) {
        self.archived[0].insert((head.thread.serial, head.first), head.end());
    }

    /// Queues the counts, and if the archive `has_gaps` the copies that may fall into them.
    pub fn save(
        &mut self,
        run: u64,
        archive: &mut Archive,
        encoder: &mut FrameEncoder,
        has_gaps: bool,
    ) {
        let is_archived = |serial: u32, number: u64| {
            self.archived.iter().any(|ends| {
                let before = ends.range((serial, 0)..=(serial, number)).next_back();
                before.is_some_and(|(_, &end)| number < end)
            })
        };
        let Severe { counts, mut copies } = std::mem::take(&mut self.found);
        copies.retain(|(thread, it)| has_gaps && !is_archived(thread.serial, it.context.number));
        let (mut of_copies, mut of_counts) = (Vec::new(), Vec::new());
        encoder.severe(run, &Severe { copies, ..Severe::default() }, &mut of_copies);
        encoder.severe(run, &Severe { counts, ..Severe::default() }, &mut of_counts);
        archive.add_severe(run, &of_copies, of_counts);
    }
}
