//! The worst spans of a run whose other records are gone, and what they can fairly be compared with.
//!
//! The outliers are from any time of the run, and the ordinary spans only from its end. So a value may
//! differ between the two just because time has passed. Two things guard against that: a field that
//! drifts among the ordinary spans is not tried, and a value counts as being as common as it is among
//! the quick spans that were kept beside the outliers.

use super::{
    Above, FEWEST,
    chance::Burst,
    fields::number,
    sample::{Divided, Sample, SampleRow, SampledSpan},
    values::Column,
};
use crate::{Run, Trace, stats::sites::is_span_named};
use ringtape_format::{order::OrderBy, story::shelf::LONGEST};
use std::cmp::Reverse;

/// How many quick spans from the outliers' times are kept.
const MAX_NEIGHBOURS: usize = 1000;
/// A gap lies between two spans of which one takes this many times as long as the next.
const GAP: u64 = 2;
/// Chance often sets one or two spans apart by that much, so a gap after so few must be this wide.
const WIDE_GAP: u64 = 4;
/// Of spans that all are in the sample, a few are explained alone if they have this share of the
/// tail's extra time.
const MOST: f64 = 0.5;

/// The spans of the name that are no part of the fair sample.
pub struct Outliers<'t> {
    /// The recorder has kept the story of each span that is longer.
    pub floor: u64,
    pub spans: Vec<SampledSpan<'t>>,
    /// Spans that were kept only for being next to an outlier.
    neighbours: Vec<SampledSpan<'t>>,
}

impl<'t> Outliers<'t> {
    pub fn new(trace: &Trace, name: &str) -> Self {
        let of_run = |run: &Run| {
            let is_named = |site| run.catalog.site(site).is_some_and(|it| is_span_named(it, name));
            let stories = run.status.stories.iter().filter(|it| is_named(it.span.site()));
            Vec::from_iter(stories.map(|it| (Reverse(it.duration), it.until)))
        };
        let mut all = Vec::from_iter(trace.runs.iter().flat_map(of_run));
        all.sort_unstable();
        // The other spans were kept for having failed.
        all.truncate(LONGEST.len());
        let floor = all.last().map_or(u64::MAX, |it| it.0.0.saturating_sub(1));
        Self { floor, spans: Vec::new(), neighbours: Vec::new() }
    }

    /// Adds a span that `has_story` of its own, or else is a neighbour.
    pub fn add(&mut self, span: SampledSpan<'t>, has_story: bool) {
        if has_story {
            self.spans.push(span);
        } else if self.neighbours.len() < MAX_NEIGHBOURS {
            self.neighbours.push(span);
        }
    }

    /// How many spans there are beside the sample.
    pub fn count(&self) -> u64 {
        (self.spans.len() + self.neighbours.len()) as u64
    }

    /// Sets the worst spans against the ordinary ones. `None` if `tail`, the sample's own slowest,
    /// tells of the worst spans as well.
    pub fn divide<'s>(
        &'s self,
        sample: &'s Sample<'t>,
        tail: &Divided<'_>,
        above: Above,
    ) -> Option<Divided<'s>> {
        let all = sample.spans().chain(&self.spans).map(|it| it.duration);
        let gap = below_largest_gap(all.collect()).filter(|_| above == Above::Worst);
        let threshold = match above {
            Above::Worst if tail.can_compare() => gap.unwrap_or(self.floor.max(tail.threshold)),
            Above::Worst => gap.unwrap_or(self.floor),
            Above::Duration(least) => least.max(self.floor),
            Above::Percentile(_) | Above::Missed => return None,
        };
        let mut divided = sample.divide(Above::Duration(threshold));
        let count = self.add_to(&mut divided, |it| it.duration > threshold);
        if count == 0 {
            let excess = |it: &Divided<'_>| it.extra() * it.slow as f64;
            let is_diluted = divided.slow < tail.slow && excess(&divided) >= MOST * excess(tail);
            return (gap.is_some() && (is_diluted || !tail.can_compare())).then_some(divided);
        }
        Some(divided)
    }

    /// Sets the spans that missed their deadlines against the others. `None` if none is left.
    pub fn divide_by_misses<'s>(&'s self, sample: &'s Sample<'t>) -> Option<Divided<'s>> {
        let mut divided = sample.divide(Above::Missed);
        let misses = sample.spans().chain(&self.spans).filter(|it| it.is_miss);
        divided.threshold = misses.map(|it| it.duration).min()?.saturating_sub(1);
        self.add_to(&mut divided, |it| it.is_miss);
        Some(divided)
    }

    /// Adds the outliers that are slow to the slow spans of the sample, and returns how many they are.
    fn add_to<'s>(
        &'s self,
        divided: &mut Divided<'s>,
        is_slow: impl Fn(&SampledSpan<'_>) -> bool,
    ) -> u64 {
        let row = |span, is_slow| SampleRow { span, is_slow, weight: 1.0 };
        let kept = self.spans.iter().filter(|it| is_slow(it)).map(|it| row(it, true));
        let (count, threshold) = (kept.clone().count() as u64, divided.threshold);
        if count == 0 {
            return 0;
        }
        divided.slow += count;
        divided.all.extend(kept.clone());
        divided.all.order_by_key(|it| Reverse((it.is_slow, it.span.duration)));
        divided.even.extend(kept);
        divided.even.order_by_key(|it| (it.span.thread.0, it.span.start));
        // A span that just missed being an outlier has the same reason to be slow.
        let is_quick = |it: &&SampledSpan<'_>| {
            !it.is_miss && (it.duration < threshold / 2 || !divided.stands_out(it))
        };
        // Without ordinary spans, the milder outliers are most of what there is to compare with.
        let milder = self.spans.iter().filter(|it| !divided.has_rest() && !is_slow(it));
        let quick = self.neighbours.iter().chain(milder).filter(is_quick);
        divided.neighbours = Some(quick.map(|it| row(it, false)).collect());
        count
    }
}

/// A duration just below the largest gap among the longest of `durations`, if those have a gap.
pub fn below_largest_gap(mut durations: Vec<u64>) -> Option<u64> {
    durations.sort_unstable_by_key(|&it| Reverse(it));
    durations.truncate(LONGEST.len());
    let largest = |after_few: u64| {
        let gaps = durations.windows(2).zip(1..).filter(|&(pair, above)| {
            pair[0] / pair[1].max(1) >= if above < FEWEST.0 { after_few } else { GAP }
        });
        gaps.map(|(pair, _)| (pair[0] - pair[1], pair[0] - 1)).max()
    };
    largest(WIDE_GAP).or_else(|| largest(GAP)).map(|gap| gap.1)
}

/// Outliers that overlap, or follow each other at once, count as one observation.
pub fn bursts(divided: &Divided<'_>) -> Vec<Burst> {
    let (mut bursts, mut until) = (Vec::<Burst>::new(), (0, 0));
    for (at, SampleRow { span, .. }) in divided.even.iter().enumerate().filter(|it| it.1.is_slow) {
        match bursts.last_mut().filter(|_| (span.thread.0, span.start) <= until) {
            Some(burst) if divided.even[burst.slowest].span.duration >= span.duration => {}
            Some(burst) => burst.slowest = at,
            None => bursts.push(Burst { slowest: at, neighbours: Default::default() }),
        }
        until = until.max((span.thread.0, span.end.saturating_add(divided.usual)));
    }
    bursts
}

/// Whether a field's values among the ordinary spans would be much the same at any other time:
/// they neither climb, nor stay for long before they change.
pub fn is_steady(column: &Column<'_>, rows: &[SampleRow<'_>]) -> bool {
    let values = rows.iter().zip(&column.values).filter(|it| !it.0.is_slow);
    let values = Vec::from_iter(values.filter_map(|it| it.1.as_ref()));
    let far = values.iter().zip(&values[values.len() / 2..]);
    let changes = values.windows(2).filter(|it| it[0] != it[1]).count();
    let climb = far.clone().filter_map(|(a, b)| number(b)?.partial_cmp(&number(a)?));
    let climb = climb.map(|order| order as i64).sum::<i64>().unsigned_abs() as usize;
    // There are half as many far pairs as near ones.
    changes >= far.filter(|(a, b)| a != b).count() && climb * 4 <= values.len()
}

/// How likely an outlier is to have a value by chance. `known` tells which of `rows` have the value,
/// and then which of the neighbours.
pub fn chance_of(known: &[Option<bool>], rows: &[SampleRow<'_>]) -> f64 {
    let ordinary = rows.iter().zip(known).filter(|it| !it.0.is_slow).filter_map(|it| *it.1);
    // One more span with the value stands for what so few spans may have missed.
    share(ordinary.chain([true])).max(share(known[rows.len()..].iter().flatten().copied()))
}

fn share(having: impl Iterator<Item = bool> + Clone) -> f64 {
    having.clone().filter(|&it| it).count() as f64 / having.count().max(1) as f64
}
