//! A ring file as drains and snapshots see it: with its catalog parsed, and a rough idea of its clock.

mod collector;

pub use collector::{BlockCollector, Reach};

use crate::{
    Error, Result,
    mapping::Access,
    ring_reader::RingReader,
    sys::{self, Clock},
};
use ringtape_format::{
    archive::{
        parts::{Moment, Opening},
        sample,
    },
    batch::Cursor,
    catalog::Catalog,
    layout::run_tag,
    record::Anchor,
    stacks::Stacks,
    word::Word,
};
use std::path::Path;

/// A ring file that is being copied from.
pub struct RingSource {
    /// The file.
    pub reader: RingReader,
    /// The file's catalog entries so far.
    pub entries: Vec<u8>,
    /// The same entries, parsed.
    pub catalog: Catalog,
    was_alive: bool,
}

impl RingSource {
    /// Opens a ring file.
    pub fn open(path: &Path, access: Access) -> Result<Self> {
        let reader = RingReader::open(path, access)?;
        let (was_alive, entries, catalog) = (reader.is_alive(), Vec::new(), Catalog::default());
        let mut source = Self { reader, entries, catalog, was_alive };
        source.update()?;
        Ok(source)
    }

    /// The tag by which frames name the run.
    pub fn run(&self) -> u64 {
        run_tag(&self.reader.info().id)
    }

    /// Finds new rings and catalog entries. It fails if what was read before may be rubbish.
    pub fn update(&mut self) -> Result<()> {
        self.reader.find_new_blocks()?;
        let tag = self.reader.mapping().words(16..24).and_then(|words| words.first());
        if tag.map(Word::get) != Some(self.run()) {
            return Err(Error::new(self.reader.path(), "was overwritten while it was being read"));
        }
        let new = self.reader.take_catalog();
        // A site that cannot be parsed only makes its records compress less well.
        let _ = self.catalog.extend(&new);
        self.entries.extend(new);
        Ok(())
    }

    /// The stacks of overdue spans, for which it brings the catalog up to date.
    pub fn stacks(&mut self) -> Result<Stacks> {
        self.reader.find_new_blocks()?;
        let stacks = self.reader.stacks();
        self.update().map(|()| stacks)
    }

    /// How an archive introduces the run.
    pub fn opening(&self) -> Opening {
        let anchors = self.reader.control().second_anchor().into_iter().collect();
        Opening { info: self.reader.info().clone(), anchors, ..Opening::default() }
    }

    /// About how many nanoseconds a tick takes, as measured from the start to `anchor`.
    pub fn tick(&self, anchor: &Anchor) -> f64 {
        let (start, second) = (self.reader.info().start, self.reader.control().second_anchor());
        let end = second.filter(|second| second.mono > anchor.mono).unwrap_or(*anchor);
        match (end.mono.checked_sub(start.mono), end.ticks.checked_sub(start.ticks)) {
            (Some(nanos @ 1..), Some(ticks @ 1..)) => nanos as f64 / ticks as f64,
            _ => 1.0,
        }
    }

    /// About when the counter showed `ticks`, with `anchor` in force.
    pub fn moment_of(&self, anchor: &Anchor, ticks: u64) -> Moment {
        let since = (ticks.wrapping_sub(anchor.ticks) as i64 as f64 * self.tick(anchor)) as i64;
        let [mono, wall] = [anchor.mono, anchor.wall].map(|at| at.saturating_add_signed(since));
        Moment { mono, wall }
    }

    /// The totals as a [`sample`], unless there are none.
    pub fn sample(&self) -> Option<Vec<u8>> {
        let (totals, _) = self.reader.totals();
        let mut bytes = Vec::new();
        sample::write(&totals, &mut bytes);
        (totals != Default::default()).then_some(bytes)
    }

    /// The moment that the totals stand at: now, or the last sign of life of a run that is over.
    pub fn moment(&self) -> Moment {
        if self.was_alive {
            return Moment { mono: sys::now(Clock::Monotonic), wall: sys::now(Clock::Wall) };
        }
        let ending = self.reader.control().ending().map(|ending| ending.at);
        let anchors = ending.into_iter().chain([self.reader.info().start]);
        let last_records = self.reader.rings().values().filter_map(|ring| {
            let chunks = ring.chunks.values().filter_map(|bytes| self.reader.chunk(bytes));
            let (_, batch) = chunks.max_by_key(|chunk| chunk.generation())?.read()?;
            let mut cursor = Cursor::new(&batch.head);
            let steps = std::iter::from_fn(|| cursor.next(&batch.bytes).ok()?);
            let ticks = steps.filter(|step| step.record.role.is_numbered()).last()?.ticks;
            Some(self.moment_of(&cursor.anchor, ticks))
        });
        let moments = anchors.map(|at| self.moment_of(&at, at.ticks)).chain(last_records);
        moments.max_by_key(|moment| moment.mono).unwrap_or_default()
    }
}
