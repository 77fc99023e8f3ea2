//! Totals: counters, gauges and histograms that cover the whole run.
//!
//! Each thread updates the [cells](cell) of its own *lane*; a reader adds the lanes up.

mod band;
pub mod bucket;
pub mod cell;
mod index;
mod merge;
mod peak;
mod sum;

pub use {
    band::{Band, Figure},
    index::CellIndex,
    peak::Peak,
    sum::Sum,
};

/// The lanes from this number on hold what was counted before the run began.
pub const FIRST_EARLY_LANE: u32 = 1 << 31;

use crate::{
    batch::Thread, causes::Breakdown, record::KEPT_PAYLOAD, wire::Malformed, word, word::Word,
};
use cell::{Visit, walk_block};
use std::collections::BTreeMap;

/// A gauge's value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    /// An integer.
    Integer(i64),
    /// A float.
    Float(f64),
}

impl Number {
    /// The nearest float.
    pub fn as_f64(self) -> f64 {
        match self {
            Number::Integer(value) => value as f64,
            Number::Float(value) => value,
        }
    }
}

/// What a gauge was set to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gauge {
    /// The latest value.
    pub last: Number,
    /// The least value.
    pub min: Number,
    /// The greatest value.
    pub max: Number,
}

/// A debug counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DebugCounter {
    /// How often the counter's tag was asked about.
    pub count: i64,
    /// How many executions the counter skips.
    pub skip: i64,
    /// How many executions the counter then allows.
    pub limit: i64,
}

/// One of a histogram's longest spans.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WorstSpan {
    /// The span's duration in nanoseconds.
    pub duration: u64,
    /// When the span ended, on the monotonic clock.
    pub end_mono: u64,
    /// The thread that the span ended on. The name may be cut.
    pub thread: Thread,
    /// The site that began the span; zero if it was filtered out, or a timer.
    pub site: u16,
    /// The serial number of the thread that began the span, and the number of that record.
    pub begin: (u32, u64),
    /// The start of the span's values.
    pub payload: Vec<u8>,
    /// Where the span's time went.
    pub causes: Option<Breakdown>,
}

/// A distribution of whole values, or of the magnitudes in one [`Band`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Histogram {
    /// The exact least value; meaningless while there is none.
    pub min: u64,
    /// The exact greatest value.
    pub max: u64,
    /// The exact sum.
    pub sum: u128,
    /// How many values each [`bucket`] has; empty ones are left out.
    pub buckets: BTreeMap<u16, u64>,
    /// How many values found no room for their bucket.
    pub unbucketed: u64,
    /// The longest spans, longest first.
    pub worst: Vec<WorstSpan>,
    /// No value that `worst` lacks is greater. Where this is absent, the shortest of a full list tells.
    pub unlisted_up_to: Option<u64>,
}

impl Histogram {
    /// The exact number of values.
    pub fn count(&self) -> u64 {
        self.buckets.values().fold(self.unbucketed, |sum, &count| sum.saturating_add(count))
    }

    /// Each bucket's value, within 0.8 % of all that it holds, and its count. In ascending order.
    pub fn values(&self) -> impl Iterator<Item = (u64, u64)> {
        self.buckets
            .iter()
            .map(|(&at, &count)| (bucket::middle(at).min(self.max).max(self.min), count))
    }

    /// How great a value may be that [`worst`](Self::worst) lacks. Zero if `worst` has all values.
    pub fn unlisted_bound(&self) -> u64 {
        if self.count() <= self.worst.len() as u64 {
            return 0;
        }
        let shortest = self.worst.get(cell::worst::SLOTS - 1).map(|span| span.duration);
        self.unlisted_up_to.or(shortest).unwrap_or(self.max)
    }

    /// Adds the values of `other`.
    pub fn merge(&mut self, other: &Histogram) {
        if self.unlisted_up_to.or(other.unlisted_up_to).is_some() {
            self.unlisted_up_to = Some(self.unlisted_bound().max(other.unlisted_bound()));
        }
        match (self.count(), other.count()) {
            (_, 0) => return,
            (0, _) => self.min = other.min,
            _ => self.min = self.min.min(other.min),
        }
        self.max = self.max.max(other.max);
        self.sum = self.sum.saturating_add(other.sum);
        self.unbucketed = self.unbucketed.saturating_add(other.unbucketed);
        for (&index, &count) in &other.buckets {
            let total = self.buckets.entry(index).or_default();
            *total = total.saturating_add(count);
        }
        self.worst.extend_from_slice(&other.worst);
        self.worst.sort_by_key(|span| std::cmp::Reverse(span.duration));
    }
}

/// The totals of one thread, or of several that took the lane in turn. Keys are metric ids.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lane {
    /// The latest thread.
    pub thread: Thread,
    /// How many threads have used the lane.
    pub threads: u64,
    /// The whole amounts of counters.
    pub counters: BTreeMap<u16, u64>,
    /// The whole values of histograms.
    pub histograms: BTreeMap<u16, Histogram>,
    /// The amounts that [`counters`](Self::counters) cannot hold, as sums of magnitudes.
    pub counter_bands: BTreeMap<(u16, Band), u128>,
    /// The values that [`histograms`](Self::histograms) cannot hold.
    pub histogram_bands: BTreeMap<(u16, Band), Histogram>,
    /// By metric id: the greatest value that no span or timer gave.
    pub peaks: BTreeMap<u16, Peak>,
}

impl Default for Lane {
    fn default() -> Self {
        let (counters, histograms, counter_bands, histogram_bands, peaks) = Default::default();
        Self {
            thread: Thread::NONE,
            threads: 0,
            counters,
            histograms,
            counter_bands,
            histogram_bands,
            peaks,
        }
    }
}

/// All totals of a run at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Totals {
    /// The lanes, by number.
    pub lanes: BTreeMap<u32, Lane>,
    /// The gauges, by metric id.
    pub gauges: BTreeMap<u16, Gauge>,
    /// The debug counters, by metric id.
    pub debug_counters: BTreeMap<u16, DebugCounter>,
    /// How many updates were dropped, by metric id.
    pub dropped: BTreeMap<u16, u64>,
}

impl Totals {
    /// All that can be read from whole blocks of totals, and what is wrong with the rest.
    ///
    /// A histogram's latest value may move into its bucket meanwhile. No value that an earlier reading
    /// had is missed, but a span that is just ending may count as the span before it.
    pub fn read<W: Word>(blocks: &[&[W]]) -> (Self, Option<Malformed>) {
        Self::read_cells(&mut |visit| {
            let walk = |block| walk_block(block, &mut 0, &mut *visit).err();
            blocks.iter().copied().map(walk).fold(None, Option::or)
        })
    }

    /// Shows `visit` the head and the body of each cell of a block, without allocating.
    pub fn each_cell<W: Word>(block: &[W], mut visit: impl FnMut(cell::Head, &[W])) {
        let _ = walk_block(block, &mut 0, &mut |_, head, body| {
            visit(head, body);
            Ok(())
        });
    }

    fn read_cells<'a, W: Word>(each_cell: &mut EachCell<'_, 'a, W>) -> (Self, Option<Malformed>) {
        let read = |each_cell: &mut EachCell<'_, 'a, W>| {
            let mut totals = Self::default();
            let problem = each_cell(&mut |lane, head, body| totals.read_cell(lane, head, body));
            // The summaries are read again, so that the extremes cover whatever the buckets have gained
            // meanwhile.
            each_cell(&mut |lane, head, body| match cell::Kind::from_code(head.kind) {
                Some(cell::Kind::Summary | cell::Kind::BandSummary) => {
                    totals.read_cell(lane, head, body)
                }
                _ => Ok(()),
            });
            (totals, problem)
        };
        let (before, (mut totals, problem), after) =
            (latest(each_cell), read(each_cell), latest(each_cell));
        let mut again = if before == after { Self::default() } else { read(each_cell).0 };
        for (key @ (lane, id), value) in after {
            let histograms = &mut totals.lanes.entry(lane).or_default().histograms;
            if before.get(&key) != Some(&value) {
                histograms.extend(
                    again.lanes.get_mut(&lane).and_then(|it| it.histograms.remove_entry(&id)),
                );
            } else if let Some(histogram) = histograms.get_mut(&id) {
                let count = histogram.buckets.entry(bucket::index(value) as u16).or_default();
                *count = count.saturating_add(1);
            }
        }
        (totals, problem)
    }

    fn read_cell<W: Word>(
        &mut self,
        lane: u32,
        head: cell::Head,
        body: &[W],
    ) -> Result<(), Malformed> {
        let Some(kind) = cell::Kind::from_code(head.kind) else { return Ok(()) };
        let malformed = Malformed("a cell is malformed");
        if body.len() < kind.least_words() || usize::from(head.page) >= bucket::PAGES {
            return Err(malformed);
        }
        let get = |index: usize| body[index].get();
        let id = head.metric;
        if kind == cell::Kind::Gauge {
            self.gauges.extend(cell::gauge::read(body).map(|gauge| (id, gauge)));
            return Ok(());
        } else if kind == cell::Kind::DebugCounter {
            let [count, skip, limit] = [0, 1, 2].map(|index| get(index) as i64);
            self.debug_counters.insert(id, DebugCounter { count, skip, limit });
            return Ok(());
        } else if kind == cell::Kind::Dropped {
            // Id zero stands for no metric.
            let counts = (id..=u16::MAX).zip(body.iter().map(W::get));
            for (id, count) in counts.filter(|&(id, count)| id > 0 && count > 0) {
                let sum = self.dropped.entry(id).or_default();
                *sum = sum.saturating_add(count);
            }
            return Ok(());
        }
        let in_band = || Band::from_code(head.band).map(|band| (id, band)).ok_or(malformed);
        let wide_sum = || cell::wide_sum::read(body).ok_or(malformed);
        let lane = self.lanes.entry(lane).or_default();
        match kind {
            cell::Kind::Owner => {
                lane.threads = get(0);
                lane.thread = Thread::new(get(1), &word::load_bytes(&body[2..], usize::MAX));
            }
            cell::Kind::Counter => {
                lane.counters.insert(id, get(0));
            }
            cell::Kind::Peak => lane.peaks.extend(Peak::read(body).map(|peak| (id, peak))),
            cell::Kind::BandCounter => {
                lane.counter_bands.insert(in_band()?, wide_sum()?);
            }
            cell::Kind::BandSummary => {
                use cell::band_summary::{MAX, MIN, UNBUCKETED};
                let histogram = lane.histogram_bands.entry(in_band()?).or_default();
                // Pairs with `summary::count`: every count so far is covered by what follows.
                histogram.unbucketed = body[UNBUCKETED].acquire();
                (histogram.min, histogram.max, histogram.sum) = (get(MIN), get(MAX), wide_sum()?);
            }
            cell::Kind::BandBuckets => {
                let histogram = lane.histogram_bands.entry(in_band()?).or_default();
                histogram.read_cell(cell::Kind::Buckets, head.page, body);
            }
            _ => lane.histograms.entry(id).or_default().read_cell(kind, head.page, body),
        }
        Ok(())
    }

    /// Takes in another part of the same reading, which has other lanes.
    pub fn extend(&mut self, part: Self) {
        self.lanes.extend(part.lanes);
        self.gauges.extend(part.gauges);
        self.debug_counters.extend(part.debug_counters);
        self.dropped.extend(part.dropped);
    }

    /// One counter over all lanes.
    pub fn counter(&self, id: u16) -> Sum {
        let mut sum = Sum::default();
        for (_, band, part) in
            self.lanes.values().flat_map(|it| it.counter_gains(None)).filter(|it| it.0 == id)
        {
            sum.add(&Sum::of(band, part));
        }
        sum
    }

    /// One histogram over all lanes.
    pub fn histogram(&self, id: u16) -> BTreeMap<Band, Histogram> {
        let mut bands = BTreeMap::<_, Histogram>::new();
        for (_, band, part, _) in
            self.lanes.values().flat_map(|it| it.histogram_pairs(None)).filter(|it| it.0 == id)
        {
            bands.entry(band).or_default().merge(part);
        }
        bands
    }
}

impl Lane {
    /// What each part of each counter has gained since the lane was `earlier`, or since it began:
    /// its metric, its band and the sum of its magnitudes.
    pub fn counter_gains(&self, earlier: Option<&Self>) -> impl Iterator<Item = (u16, Band, u128)> {
        let wholes = self.counters.iter().map(move |(id, sum)| {
            let before = earlier.and_then(|it| it.counters.get(id));
            (*id, Band::WHOLE, sum.wrapping_sub(*before.unwrap_or(&0)).into())
        });
        wholes.chain(self.counter_bands.iter().map(move |(key, sum)| {
            let before = earlier.and_then(|it| it.counter_bands.get(key));
            (key.0, key.1, sum.saturating_sub(*before.unwrap_or(&0)))
        }))
    }

    /// Each part of each histogram: its metric, its band, itself, and what it was `earlier`.
    pub fn histogram_pairs<'l>(
        &'l self,
        earlier: Option<&'l Self>,
    ) -> impl Iterator<Item = (u16, Band, &'l Histogram, Option<&'l Histogram>)> {
        let wholes = self.histograms.iter().map(move |(id, part)| {
            (*id, Band::WHOLE, part, earlier.and_then(|it| it.histograms.get(id)))
        });
        wholes.chain(self.histogram_bands.iter().map(move |(key, part)| {
            (key.0, key.1, part, earlier.and_then(|it| it.histogram_bands.get(key)))
        }))
    }
}

impl Histogram {
    fn read_cell<W: Word>(&mut self, kind: cell::Kind, page: u8, body: &[W]) {
        use cell::{summary, worst};
        match kind {
            cell::Kind::Summary => {
                // Pairs with `summary::count`: every count so far is covered by what follows.
                self.unbucketed = body[summary::UNBUCKETED].acquire();
                let get = |index: usize| body[index].get();
                (self.min, self.max) = (get(summary::MIN), get(summary::MAX));
                self.sum = u128::from(get(summary::SUM_HIGH)) << 64 | u128::from(get(summary::SUM));
                self.unlisted_up_to = body.get(summary::UNLISTED).map(W::get);
            }
            cell::Kind::Buckets => {
                let first = u16::from(page) * bucket::PER_PAGE as u16;
                for (index, count) in (first..).zip(cell::counts::all(body)).filter(|it| it.1 > 0) {
                    let total = self.buckets.entry(index).or_default();
                    *total = total.saturating_add(count);
                }
            }
            cell::Kind::WorstSlot => {
                let (slot, causes) = body.split_at(worst::WORDS);
                // A damaged file must not make the list long, as each span is sorted into it.
                if let Some(span) =
                    read_worst(slot, causes).filter(|_| self.worst.len() < worst::SLOTS)
                {
                    self.worst.reserve_exact(1);
                    self.worst.insert(
                        self.worst.partition_point(|it| it.duration >= span.duration),
                        span,
                    );
                }
            }
            _ => {
                let slots = body.chunks_exact(worst::WORDS).zip(0..worst::SLOTS);
                let read = |(slot, at)| read_worst(slot, worst::causes(body, at));
                self.worst = slots.filter_map(read).collect();
                self.worst.sort_by_key(|span| std::cmp::Reverse(span.duration));
            }
        }
    }
}

/// Visits the cells that there are by now, and returns the first problem.
type EachCell<'f, 'a, W> = dyn FnMut(&mut Visit<'_, 'a, W>) -> Option<Malformed> + 'f;

/// The values that no bucket counts yet, by lane and metric.
fn latest<W: Word>(each_cell: &mut EachCell<'_, '_, W>) -> BTreeMap<(u32, u16), u64> {
    let mut all = BTreeMap::new();
    each_cell(&mut |lane, head, body| {
        let word =
            body.get(cell::summary::LATEST).filter(|_| head.kind == cell::Kind::Summary as u8);
        let value = word.and_then(|word| word.acquire().checked_sub(1));
        all.extend(value.map(|value| ((lane, head.metric), value)));
        Ok(())
    });
    all
}

fn read_worst<W: Word>(slot: &[W], parts: &[W]) -> Option<WorstSpan> {
    use cell::worst::*;
    let (duration, span) = word::read_guarded(&slot[DURATION], || {
        let origin = slot[ORIGIN].get();
        let payload_len = usize::from((origin >> 16) as u16).min(KEPT_PAYLOAD);
        WorstSpan {
            duration: 0,
            end_mono: slot[END_MONO].get(),
            thread: Thread::new(slot[THREAD].get(), &word::load_bytes(&slot[NAME], usize::MAX)),
            site: origin as u16,
            begin: ((origin >> 32) as u32, slot[BEGIN].get()),
            payload: word::load_bytes(&slot[PAYLOAD], payload_len),
            causes: Breakdown::from_words(parts.iter().map(W::get)),
        }
    })?;
    Some(WorstSpan { duration, ..span })
}
