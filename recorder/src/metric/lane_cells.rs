//! The cells that one lane has, and how each is made at its first use.

use super::{
    bands::BandCells,
    blocks::Blocks,
    compact::{CompactCells, NameInLane},
    early,
    histogram::Cells,
    id_table::IdTable,
    named::Named,
    outliers::{SpanOrigin, this_thread},
    usual::SpanLimits,
};
use crate::{
    base::{clock, hot::EARLY_EPOCH},
    run::{self, Run, space::Words},
};
use ringtape_format::{
    batch::Thread,
    catalog::MetricKind,
    totals::{
        Band, Peak,
        cell::{Head, Kind, counts, summary},
    },
    word::{self, Word},
};
use std::{
    cell::Cell,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

/// Room that a histogram's first use makes sure of: its worst spans, and twenty powers of two.
const HEADROOM: usize = 12 << 10;
/// So many label sets get full cells in a lane, however many others in the run have those.
const OWN_FULL_SERIES: u8 = 8;

/// A lane's cells. Only one thread has a lane at a time.
#[derive(Default)]
pub struct Lane {
    pub counters: IdTable<AtomicU64>,
    /// A histogram is either in this table or in `compact`.
    pub histograms: IdTable<Cells>,
    pub compact: IdTable<CompactCells>,
    /// The newest of the names that have compact cells.
    compact_names: Cell<Option<&'static NameInLane>>,
    /// How many label sets have full cells from the lane's own allowance.
    full_series: Cell<u8>,
    /// The newest band of each counter or histogram.
    pub bands: IdTable<BandCells>,
    peaks: IdTable<[AtomicU64; Peak::WORDS]>,
    pub blocks: Blocks,
    /// The epoch that all other fields are for, or zero.
    pub epoch: Cell<u64>,
    pub owner: Cell<Words>,
}

pub fn epoch_of(run: Option<&Run>) -> u64 {
    run.map_or(EARLY_EPOCH, |run| run.epoch)
}

impl Lane {
    /// Empties the lane, and gives it its first block in `run`.
    pub fn restart(&self, run: Option<&Run>) -> Option<()> {
        self.epoch.set(0);
        self.counters.clear();
        self.histograms.clear();
        self.compact.clear();
        self.compact_names.set(None);
        self.full_series.set(0);
        self.bands.clear();
        self.peaks.clear();
        self.blocks.restart(run);
        self.owner.set(self.blocks.add_cell(run, Head::new(Kind::Owner, 0), |_| {})?);
        self.epoch.set(epoch_of(run));
        Some(())
    }

    pub fn name_owner(&self, run: Option<&Run>) {
        let (owner, thread) = (self.owner.get(), this_thread(run));
        owner[1].set(thread.ids());
        word::store_bytes(&owner[2..], &thread.name);
    }

    /// Gives the recording all of this thread's lane, if the lane is from before the recording.
    pub fn copy_if_early(&self) {
        if let Some(run) = run::current().filter(|_| self.epoch.get() == EARLY_EPOCH) {
            self.name_owner(Some(run));
            early::copy_blocks(run, |lane| lane == self.blocks.number.get());
        }
    }

    pub fn counter(&self, run: Option<&Run>, id: u16) -> Option<&'static AtomicU64> {
        self.counters.get(id.into()).or_else(|| {
            let entry = self.blocks.with_arena(|arena| self.counters.entry(id, arena))?;
            entry.set(self.blocks.add_cell(run, Head::new(Kind::Counter, id), |_| {})?.first());
            entry.get()
        })
    }

    /// Whether a histogram's new cells are to be full ones. It uses up an allowance.
    fn takes_full_cells(&self, run: Option<&Run>, metric: &dyn Named) -> bool {
        let Some(run) = run.filter(|_| metric.has_labels()) else { return true };
        let is_own = self.full_series.get() < OWN_FULL_SERIES;
        self.full_series.update(|count| count + u8::from(is_own));
        is_own || run.series.take_full_cells()
    }

    /// Gives a histogram its cells for whole values, of either form, unless it has them.
    fn add_histogram(&self, run: Option<&Run>, id: u16, metric: &dyn Named) -> Option<()> {
        let blocks = &self.blocks;
        if self.histograms.get(id.into()).is_some() || self.compact.get(id.into()).is_some() {
            return Some(());
        } else if let Some(run) = run.filter(|_| !self.takes_full_cells(run, metric)) {
            let entry = blocks.with_arena(|arena| self.compact.entry(id, arena))?;
            let name = NameInLane::of(run, blocks, &self.compact_names, metric.name())?;
            entry.set(Some(CompactCells::new(run, blocks, id, name)?));
        } else {
            let entry = blocks.with_arena(|arena| self.histograms.entry(id, arena))?;
            if blocks.is_ample() {
                blocks.make_room(run, HEADROOM);
            }
            entry.set(Some(Cells::new(run, blocks, id, metric)?));
        }
        Some(())
    }

    /// Adds a value to the histogram with this id. `None` if there is no room for it.
    pub fn record(
        &self,
        run: Option<&Run>,
        (id, metric): (u16, &dyn Named),
        (band, magnitude): (Band, u64),
        span: Option<&SpanOrigin<'_>>,
    ) -> Option<()> {
        if band == Band::WHOLE {
            self.add_histogram(run, id, metric)?;
        }
        // A band takes the whole values that the sum has no room for.
        let takes = |figures| {
            band == Band::WHOLE && (span.is_some() || summary::has_room(figures, magnitude))
        };
        let compact = self.compact.get(id.into()).filter(|it| takes(it.figures()));
        if let Some(cells) = self.histograms.get(id.into()).filter(|it| takes(it.figures())) {
            cells.add(run, &self.blocks, metric, magnitude, span);
        } else if let Some((run, cells)) = run.zip(compact) {
            cells.add(run, &self.blocks, (id, metric.name()), magnitude, span);
        } else {
            let bits = || {
                Some(if self.takes_full_cells(run, metric) {
                    counts::WIDEST
                } else {
                    counts::NARROWEST
                })
            };
            self.add_to_band(run, (id, band), magnitude, bits)?;
        }
        if span.is_none() {
            self.note_if_peak(run, id, band, magnitude);
        }
        Some(())
    }

    /// What a span of the histogram with this id must exceed to stand out among those so far.
    pub fn limits(&self, id: usize) -> Option<SpanLimits> {
        let usual = |id| {
            let compact = || self.compact.get(id).map(|it| it.usual_limit(&self.blocks));
            self.histograms.get(id).map(Cells::usual_limit).or_else(compact)
        };
        let (worst_from, parts) = match self.histograms.get(id) {
            Some(cells) => (cells.notable_from.get(), Some(&cells.parts)),
            None => {
                self.compact.get(id).map(|it| (it.notable_from.get().into(), it.parts.get()))?
            }
        };
        let usual_poll = parts.and_then(|it| usual(it.id(MetricKind::LongestPolls).load(Relaxed)));
        Some(SpanLimits { usual: usual(id)?, worst_from, usual_poll: usual_poll.unwrap_or(0) })
    }

    /// Notes when a value came and from whom, if it is a histogram's greatest so far.
    fn note_if_peak(&self, run: Option<&Run>, id: u16, band: Band, magnitude: u64) -> Option<()> {
        let cell = self.peaks.get(id.into()).or_else(|| {
            if let Some(compact) = self.compact.get(id.into()) {
                return compact.peak(run, &self.blocks, id)?.first_chunk();
            }
            let entry = self.blocks.with_arena(|arena| self.peaks.entry(id, arena))?;
            entry.set(self.blocks.add_cell(run, Head::new(Kind::Peak, id), |_| {})?.first_chunk());
            entry.get()
        })?;
        if Peak::read(cell).is_none_or(|peak| band.figure(magnitude) > peak.figure()) {
            let (Thread { serial, tid, .. }, mono) = (this_thread(run), clock::monotonic());
            Peak { mono, band, magnitude, serial, tid }.write(cell);
        }
        Some(())
    }

    /// `count_bits` is asked only for a new band: see [`BandCells::new`].
    pub fn add_to_band(
        &self,
        run: Option<&Run>,
        (id, band): (u16, Band),
        magnitude: u64,
        count_bits: impl FnOnce() -> Option<usize>,
    ) -> Option<()> {
        let newest = self.bands.get(id.into());
        let cells = newest.and_then(|it| it.find(band)).or_else(|| {
            let entry = self.blocks.with_arena(|arena| self.bands.entry(id, arena))?;
            entry.set(Some(BandCells::new(run, &self.blocks, id, band, count_bits(), newest)?));
            entry.get()
        })?;
        cells.add(run, &self.blocks, magnitude);
        Some(())
    }
}
