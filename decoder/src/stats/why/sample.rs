//! Enough of any number of spans to compare the slowest with the rest, wherever the line is drawn.
//!
//! Each span draws a level: half of them reach 1, a quarter 2, and so on. For each level the
//! [`ROOM`] slowest that reach it are kept. So the very slowest are all there, and above any
//! duration some level has an even sample.

use super::{Above, FEWEST, causes::TimeByCause, chain::PathTime};
use crate::{
    spans::{Leg, LegKind, legs::FreeTime, paths::Path},
    stats::rank,
    stream::SpanId,
};
use ringtape_format::{catalog::Site, link::Outcome, order::OrderBy};
use std::cmp::Reverse;

const ROOM: usize = 8192;
const LEVELS: usize = 48;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    Own,
    Child(Path),
    Around,
}

/// The values of a span or context.
pub struct ScopeValues<'t> {
    pub place: Place,
    pub site: &'t Site,
    pub values: Box<[u8]>,
}

#[derive(Default)]
pub struct SampledSpan<'t> {
    pub id: Option<SpanId>,
    /// When the span began. With `start:`, that is before the call.
    pub start: u64,
    pub end: u64,
    pub duration: u64,
    /// The indices of the run and the thread that began the span.
    pub thread: (usize, usize),
    pub thread_name: String,
    pub outcome: Outcome,
    pub parts: Vec<PathTime>,
    /// The span's own legs, each with its path and its time, that of the children in it included.
    pub legs: Vec<(Path, u64, Leg<'t>)>,
    /// Whether the span passed its deadline, and such spans are the slow ones.
    pub is_miss: bool,
    pub is_async: bool,
    /// Whether it is a future that had most of its time in one poll.
    pub is_blocking: bool,
    pub causes: TimeByCause,
    /// The part of the causes that lies before the call.
    pub causes_before: TimeByCause,
    /// The span's own values, and those of scopes in and around it.
    pub scopes: Vec<ScopeValues<'t>>,
    /// How the span's children ended, by path. Of several on one path, the first that failed counts.
    pub child_outcomes: Vec<(Path, Outcome)>,
    /// The values of the one child that took most of the span's time. They are shown, and never
    /// compared: which child is the longest of a quick span is no matter of chance.
    pub main_child: Option<ScopeValues<'t>>,
}

impl<'t> SampledSpan<'t> {
    /// Takes the span's legs with their paths, once `parts` has the time from its call on.
    pub fn set_legs(&mut self, legs: &[Leg<'t>], paths: &[Path]) {
        if legs.is_empty() {
            return;
        }
        let times = FreeTime::new(self.start..self.end, &mut []).share_among(legs);
        self.legs = (0..legs.len()).map(|at| (paths[at], times[at], legs[at])).collect();
        let before = self.legs.iter().filter(|it| it.2.kind == LegKind::Before);
        self.parts.extend(before.map(|it| (it.0, it.1)));
    }
}

/// Whether a span is a miss, its duration, and a random number that orders equal spans and gives the
/// level.
type SampleRank = ((bool, u64), u64);

fn level_of(ticket: SampleRank) -> usize {
    (ticket.1.trailing_zeros() as usize).min(LEVELS - 1)
}

pub struct Sample<'t> {
    /// How many spans the sample was offered.
    pub count: u64,
    /// The kept spans, each with the lowest level that had room for it.
    kept: Vec<(SampleRank, usize, SampledSpan<'t>)>,
    /// What it takes to be kept at each level.
    floors: [SampleRank; LEVELS],
    prune_at: usize,
}

/// A span of the sample.
#[derive(Clone, Copy)]
pub struct SampleRow<'s> {
    pub span: &'s SampledSpan<'s>,
    pub is_slow: bool,
    /// How many spans the row stands for in [`Divided::all`].
    pub weight: f64,
}

pub struct Divided<'s> {
    /// The slow spans take longer than this.
    pub threshold: u64,
    /// How many spans are slow. It is an estimate unless the sample has them all.
    pub slow: u64,
    pub rest: u64,
    pub has_all_slow: bool,
    /// For sums: slowest first.
    pub all: Vec<SampleRow<'s>>,
    /// For counts: an even sample of the slow spans and an even sample of the rest, by run and start.
    pub even: Vec<SampleRow<'s>>,
    /// The median of the rest.
    pub usual: u64,
    /// Set if some of the slow spans are outliers from before the rest: quick spans from their times.
    pub neighbours: Option<Vec<SampleRow<'s>>>,
}

impl<'t> Sample<'t> {
    pub fn new() -> Self {
        Self { count: 0, kept: Vec::new(), floors: [((false, 0), 0); LEVELS], prune_at: 2 * ROOM }
    }

    /// Counts a span. It is to be [kept](Self::keep) if it gets a ticket. A miss ranks above all others.
    #[inline]
    pub fn admit(&mut self, duration: u64, is_miss: bool) -> Option<SampleRank> {
        self.count += 1;
        let ticket = ((is_miss, duration), scramble(self.count));
        (ticket >= self.floors[level_of(ticket)]).then_some(ticket)
    }

    pub fn keep(&mut self, ticket: SampleRank, span: SampledSpan<'t>) {
        self.kept.push((ticket, 0, span));
        if self.kept.len() >= self.prune_at {
            self.prune();
        }
    }

    /// Lets go of the spans that later ones have pushed out.
    pub fn prune(&mut self) {
        self.kept.order_by_key(|it| Reverse(it.0));
        let (mut counts, mut lowest) = ([0; LEVELS], 0);
        self.kept.retain_mut(|(ticket, kept_at, _)| {
            *kept_at = lowest;
            let level = level_of(*ticket);
            counts.iter_mut().take(level + 1).skip(lowest).for_each(|count| *count += 1);
            while counts.get(lowest) == Some(&ROOM) {
                self.floors[lowest] = *ticket;
                lowest += 1;
            }
            level >= *kept_at
        });
        self.prune_at = self.kept.len() + self.kept.len().max(2 * ROOM) / 2;
    }

    pub fn spans(&self) -> impl Iterator<Item = &SampledSpan<'t>> {
        self.kept.iter().map(|it| &it.2)
    }

    /// Divides the sample into the slow spans and the rest. It must have been [pruned](Self::prune)
    /// since it took its last span.
    pub fn divide(&self, above: Above) -> Divided<'_> {
        let kept = &self.kept[..];
        let at_percentile = |percent| {
            let (slow, mut seen) = (self.count - rank(percent, self.count), 0);
            let first_of_rest = kept.iter().find(|it| {
                seen += 1 << it.1;
                seen > slow
            });
            first_of_rest.or(kept.last()).map_or(0, |it| it.2.duration)
        };
        let threshold = match above {
            Above::Duration(nanos) => nanos,
            Above::Percentile(percent) => at_percentile(percent),
            Above::Worst => at_percentile(99.0),
            Above::Missed => u64::MAX,
        };
        let is_slow = |span: &SampledSpan<'_>| span.is_miss || span.duration > threshold;
        let (slow, rest) = kept.split_at(kept.partition_point(|it| is_slow(&it.2)));
        let row = |at: usize| {
            let (_, level, span) = &kept[at];
            SampleRow { span, is_slow: at < slow.len(), weight: (1u64 << level) as f64 }
        };
        let [of_slow, of_rest] = [slow, rest].map(|all| all.last().map_or(0, |it| it.1));
        let is_even =
            |&at: &usize| level_of(kept[at].0) >= if at < slow.len() { of_slow } else { of_rest };
        let mut even = Vec::from_iter((0..kept.len()).filter(is_even).map(row));
        let quick = &even[even.partition_point(|it| it.is_slow)..];
        let usual = quick.get(quick.len() / 2).map_or(0, |it| it.span.duration);
        even.order_by_key(|it| (it.span.thread.0, it.span.start));
        let estimate = slow.iter().map(|it| 1 << it.1).sum::<u64>().min(self.count);
        let count = if rest.is_empty() { self.count } else { estimate };
        Divided {
            threshold,
            slow: count,
            rest: self.count - count,
            has_all_slow: of_slow == 0,
            all: (0..kept.len()).map(row).collect(),
            even,
            usual,
            neighbours: None,
        }
    }
}

impl Divided<'_> {
    /// Whether there are enough ordinary spans to tell what is usual.
    pub fn has_rest(&self) -> bool {
        self.rest >= FEWEST.1
    }

    /// Whether there are enough spans on both sides for a test of chance.
    pub fn can_compare(&self) -> bool {
        self.slow >= FEWEST.0 && self.has_rest()
    }

    /// The mean duration among the slow spans, or among the rest.
    pub fn mean(&self, is_slow: bool) -> f64 {
        let rows = self.all.iter().filter(|it| it.is_slow == is_slow);
        let sum: f64 = rows.map(|it| it.weight * it.span.duration as f64).sum();
        sum / self.weight(is_slow).max(1.0)
    }

    /// How much longer the slow spans take than the rest, on average. Zero if either side has no span.
    pub fn extra(&self) -> f64 {
        let [slow, rest] = [true, false].map(|is_slow| self.mean(is_slow));
        if self.weight(false) == 0.0 { 0.0 } else { (slow - rest).max(0.0) }
    }

    /// As [`Self::extra`], but with no ordinary span to compare with, all of their time counts.
    pub fn extra_or_all(&self) -> f64 {
        if self.rest == 0 { self.mean(true) } else { self.extra() }
    }

    pub fn weight(&self, is_slow: bool) -> f64 {
        self.all.iter().filter(|it| it.is_slow == is_slow).map(|it| it.weight).sum()
    }

    /// Whether a span is so much slower than usual that it tells of more than jitter.
    pub fn stands_out(&self, span: &SampledSpan<'_>) -> bool {
        span.duration.saturating_sub(self.usual) > (self.usual / 8).max(250)
    }
}

/// The finaliser of SplitMix64. One trace always gets one answer.
fn scramble(number: u64) -> u64 {
    let mut bits = number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_million_spans_take_little_room_and_give_close_figures() {
        let mut sample = Sample::new();
        for at in 0..1_000_000 {
            let duration = at * 7919 % 1_000_000;
            if let Some(ticket) = sample.admit(duration, false) {
                sample.keep(ticket, SampledSpan { duration, ..SampledSpan::default() });
            }
            assert!(sample.kept.len() < 8 * ROOM);
        }
        sample.prune();
        let divided = sample.divide(Above::Percentile(99.9));
        assert_eq!((divided.threshold, divided.slow, divided.has_all_slow), (998_999, 1000, true));
        let divided = sample.divide(Above::Duration(800_000));
        let is_near = |figure: f64, exact: f64| (figure / exact - 1.0).abs() < 0.03;
        assert!(
            is_near(divided.slow as f64, 200_000.0) && is_near(divided.usual as f64, 400_000.0)
        );
        assert!(is_near(divided.mean(true), 900_000.0));
        assert!(is_near(divided.mean(false), 400_000.0));
    }
}
