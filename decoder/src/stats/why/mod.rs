//! What sets the slowest spans of a name apart from the rest.
//!
//! [`gather`] reads the records once into a [`sample`] of bounded size. [`children`] and [`fields`]
//! look for patterns in that, and keep those that [`chance`] would not give.

mod causes;
mod chain;
mod chance;
mod children;
mod fields;
mod gather;
mod paths;
mod sample;
#[cfg(test)]
mod tests;
mod values;

pub use {
    children::Child,
    fields::{Pattern, Relation},
    values::{Holder, MAX_COLUMNS},
};

use super::{Coverage, Metrics, Statistic};
use crate::{source::Trace, stream::Filter};
use ringtape_format::{catalog::Unit, causes::Cause, typed};
use sample::{Divided, Row};
use std::str::FromStr;

/// With fewer slow spans, or fewer others, nothing is compared.
const FEWEST: (u64, u64) = (3, 10);
/// With fewer slow spans, finding nothing means little.
pub const ENOUGH: u64 = 10;

/// Which spans are the slow ones.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Above {
    Percentile(f64),
    /// In nanoseconds.
    Duration(u64),
}

impl FromStr for Above {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let as_percent = text.strip_suffix('%').map(|number| format!("p{}", number.trim()));
        match (as_percent.as_deref().unwrap_or(text).parse(), typed::duration(text)) {
            (Ok(Statistic::Percentile(percent)), _) => Ok(Self::Percentile(percent)),
            (_, Ok(time)) => Ok(Self::Duration(time.as_nanos().try_into().unwrap_or(u64::MAX))),
            _ => Err("expected a percentile below 100, such as p99.9, or a time, such as 2ms"),
        }
    }
}

/// A slow span that shows what was found.
#[derive(Debug)]
pub struct Example {
    pub run: usize,
    pub end: u64,
    pub duration: u64,
    pub is_slowest: bool,
}

#[derive(Debug, Default)]
pub struct Findings {
    /// Each most telling first.
    pub causes: Vec<(Cause, f64)>,
    pub children: Vec<Child>,
    pub fields: Vec<Pattern>,
    /// If no child stands out: where most of the extra time is all the same.
    pub largest: Option<Child>,
    /// In how many bursts the slow spans come, if those are far fewer than they.
    pub bursts: Option<u64>,
    pub has_more_fields: bool,
    pub example: Option<Example>,
}

pub struct Answer {
    pub above: Above,
    pub coverage: Coverage,
    pub spans: u64,
    /// How many calls of a recursion count as a part of their outermost.
    pub inner_calls: u64,
    /// How many spans of the name the totals count.
    pub run_spans: u64,
    /// How many of those are not whole among the records. Unknown if only a window was read.
    pub gone: Option<u64>,
    pub threshold: u64,
    pub slow: u64,
    /// Whether `slow` is a count, and no estimate.
    pub is_exact: bool,
    /// The mean durations of the slow spans and of the rest.
    pub means: (f64, f64),
    /// How few of the slow spans have nearly all of the extra time, and a duration just below theirs.
    pub far_out: Option<(u64, u64)>,
    pub findings: Findings,
}

impl Answer {
    pub fn extra(&self) -> f64 {
        if self.slow == 0 || self.slow == self.spans { 0.0 } else { self.means.0 - self.means.1 }
    }

    pub fn is_compared(&self) -> bool {
        self.slow >= FEWEST.0 && self.spans - self.slow >= FEWEST.1
    }

    pub fn has_too_few(&self) -> bool {
        let Findings { children, fields, .. } = &self.findings;
        !self.is_compared() || self.slow < ENOUGH && children.is_empty() && fields.is_empty()
    }
}

/// Compares the selected spans called `name` that ended in the window.
pub fn explain(trace: &Trace, name: &str, filter: &Filter, above: Above) -> Answer {
    let mut gathered = gather::gather(trace, name, filter);
    let spans = gathered.sample.count;
    let divided = gathered.sample.divide(above);
    let histograms = Metrics::of(trace).histograms.into_iter();
    let named = histograms.filter(|(key, _)| key.name == name && key.unit == Unit::Nanoseconds);
    let run_spans = named.map(|it| it.1.all.count).fold(0, u64::saturating_add);
    let coverage = Coverage::of_records(trace, filter);
    let has_loss = coverage.has_loss();
    let is_all = (filter.since, filter.until) == (0, u64::MAX);
    let starts = divided.all.iter().map(|it| it.span.start);
    let ends = divided.all.iter().map(|it| it.span.end);
    let mut answer = Answer {
        above,
        coverage: coverage
            .found_between((starts.min().unwrap_or(u64::MAX), ends.max().unwrap_or(0))),
        spans,
        inner_calls: gathered.inner_calls,
        run_spans,
        gone: is_all.then(|| if has_loss { run_spans.saturating_sub(gathered.whole) } else { 0 }),
        threshold: divided.threshold,
        slow: divided.slow,
        is_exact: divided.has_all_slow,
        means: [true, false].map(|is_slow| divided.mean(is_slow, |it| it.duration)).into(),
        far_out: far_out(&divided),
        findings: Findings::default(),
    };
    if answer.is_compared() {
        let (columns, has_more_fields) = values::columns(&divided.even, &gathered.paths);
        answer.findings = Findings { has_more_fields, ..find(&divided, &gathered.paths, &columns) };
    } else {
        answer.findings.example = divided.all.first().map(|it| example(&divided, it));
    }
    answer
}

fn find(
    divided: &Divided<'_>,
    paths: &paths::Paths<'_>,
    columns: &[values::Column<'_>],
) -> Findings {
    let bursts = chance::bursts(&divided.even);
    let fields = fields::patterns(divided, &bursts, columns);
    let times = children::Times::new(divided, &bursts, paths);
    // A thread may lose its core more often than another, and still at random moments.
    let has_value = fields.iter().any(|it| !it.field.is_thread());
    let tail = divided.all.iter().filter(|it| it.is_slow);
    let causes = causes::shares(tail.map(|it| (it.span.causes, it.span.duration, it.weight)));
    let children = times.children(!has_value && !causes::are_own_doing(&causes));
    let slow = divided.even.iter().enumerate().filter(|(_, it)| it.is_slow);
    let best = slow.clone().max_by_key(|&(at, row)| {
        let has_child = children.first().is_some_and(|it| times.shows(row.span, it));
        (has_child, fields.first().is_some_and(|it| it.rows[at]), row.span.duration)
    });
    // An even sample may lack the very slowest.
    let has_pattern = !children.is_empty() || !fields.is_empty();
    let best = if has_pattern { best.map(|it| it.1) } else { divided.all.first() };
    let is_bursty = divided.has_all_slow && bursts.len() * 4 <= slow.count();
    Findings {
        largest: times.largest().filter(|_| children.is_empty()),
        bursts: is_bursty.then_some(bursts.len() as u64),
        example: best.map(|row| example(divided, row)),
        causes,
        has_more_fields: false,
        children,
        fields,
    }
}

fn example(divided: &Divided<'_>, Row { span, .. }: &Row<'_>) -> Example {
    let is_slowest = divided.all.first().is_some_and(|it| it.span.duration == span.duration);
    Example { run: span.thread.0, end: span.end, duration: span.duration, is_slowest }
}

/// If a fifth of the slow spans have nine tenths of the extra time, the others dilute their values.
fn far_out(divided: &Divided<'_>) -> Option<(u64, u64)> {
    let extra = |it: &Row<'_>| it.weight * it.span.duration.saturating_sub(divided.usual) as f64;
    let slow = &divided.all[..divided.all.partition_point(|it| it.is_slow)];
    let (all, mut sum, mut count) = (slow.iter().map(extra).sum::<f64>(), 0.0, 0);
    let last = slow.iter().find(|it| {
        (sum, count) = (sum + extra(it), count + it.weight as u64);
        sum >= 0.9 * all
    })?;
    (count >= FEWEST.0 && count * 5 <= divided.slow)
        .then_some((count, last.span.duration.saturating_sub(1)))
}
