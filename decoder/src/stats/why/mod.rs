//! What sets the slowest spans of a name apart from the rest.
//!
//! `gather` reads the records once into a `sample` of bounded size. `children` and `fields`
//! look for patterns in that, and keep those that `chance` would not give. The `outliers` are
//! the worst spans from the time whose other records are gone, and `shared` is what a few of them
//! have in common.

mod causes;
mod chain;
mod chance;
mod children;
mod fields;
mod functions;
mod gather;
mod legs;
mod meanwhile;
mod open;
mod outliers;
mod partial;
mod sample;
mod shared;
#[cfg(test)]
mod tests;
mod values;

pub use {
    causes::CauseShare,
    children::Child,
    fields::{Pattern, Relation},
    functions::FunctionShare,
    legs::{Holder, LegName, LegShare},
    meanwhile::{Meanwhile, QuietThread, SlowNeighbour},
    values::{Argument, Field, FieldHolder, MAX_COLUMNS},
};

use super::{Coverage, Sites, Statistic, span_name, spans::Chosen};
use crate::{Filter, ReadError, Result, Trace, spans::paths::Paths};
use causes::WeightedTime;
use gather::Gathered;
use legs::LegPaths;
use ringtape_format::typed;
use sample::{Divided, SampleRow};
use serde::Serialize;
use std::str::FromStr;

/// With fewer slow spans, or fewer others, nothing is compared.
const FEWEST: (u64, u64) = (3, 10);
/// With fewer slow spans, finding nothing means little.
pub const ENOUGH: u64 = 10;

/// Which spans are the slow ones.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Above {
    /// The spans that missed their deadlines. If none did, or none of those is left, as
    /// [`Self::Worst`].
    #[default]
    Missed,
    /// The whole run's worst spans, down to the largest gap in their durations, and the spans above
    /// p99.
    Worst,
    /// The spans above this percentile, which is below 100.
    Percentile(f64),
    /// The spans that take longer than so many nanoseconds.
    Duration(u64),
}

impl FromStr for Above {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let as_percent = text.strip_suffix('%').map(|number| format!("p{}", number.trim()));
        match (as_percent.as_deref().unwrap_or(text).parse(), typed::duration(text)) {
            _ if text.eq_ignore_ascii_case("worst") => Ok(Self::Worst),
            _ if text.eq_ignore_ascii_case("missed") => Ok(Self::Missed),
            (Ok(Statistic::Percentile(percent)), _) => Ok(Self::Percentile(percent)),
            (_, Ok(time)) => Ok(Self::Duration(time.as_nanos().try_into().unwrap_or(u64::MAX))),
            _ => Err(
                "expected worst, missed, a percentile below 100, such as p99.9, or a time, such as 2ms",
            ),
        }
    }
}

/// A slow span that shows what was found.
#[derive(Debug)]
pub struct Example {
    /// The index of the span's run in the trace.
    pub run: usize,
    /// When the span ended.
    pub end: u64,
    /// How long the span took.
    pub duration: u64,
    /// Whether no span of the whole run that was asked about took longer.
    pub is_slowest: bool,
}

/// What the slow spans have in common. Each list has the most telling first.
#[derive(Debug, Default, Serialize)]
pub struct Findings {
    /// How the slow spans' time divides, if the run recorded causes or they waited for locks.
    pub causes: Vec<CauseShare>,
    /// The functions that have the slow spans' extra time, if the run took stacks.
    pub functions: Vec<FunctionShare>,
    /// The children that hold the slow spans' extra time more often than chance would give.
    pub children: Vec<Child>,
    /// The values that the slow spans have more often than the rest.
    pub fields: Vec<Pattern>,
    /// Where the slow spans' extra time is, as measured: in `children`, and wherever else much of it
    /// is. With no ordinary span to compare with, all of their time counts.
    pub parts: Vec<Child>,
    /// How the slow spans' extra time divides among their own stages and queues and the time before the
    /// call.
    pub legs: Vec<LegShare>,
    /// The values that nearly all of the worst have, though that may be chance.
    pub shared: Vec<Pattern>,
    /// How many of them are futures that blocked their threads: most of their time was one poll.
    pub blocking: u64,
    /// In how many bursts the slow spans come, if the bursts are far fewer than the spans.
    #[serde(skip)]
    pub bursts: Option<u64>,
    /// Whether the slow spans have more than [`MAX_COLUMNS`] fields, so that some were not compared.
    #[serde(skip)]
    pub has_more_fields: bool,
    /// One of the slow spans to look at.
    #[serde(skip)]
    pub example: Option<Example>,
}

/// Among which spans those of a [`Tail`] are the slowest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Among {
    /// All spans of the whole run.
    Run,
    /// The spans of the time that the answer covers.
    Window,
    /// The tail is not of the slowest spans, but of those that missed their deadlines, as far as their
    /// records are left.
    Misses,
}

/// Some slow spans, against the rest.
#[derive(Debug, Serialize)]
pub struct Tail {
    /// Among which spans these are the slowest.
    #[serde(rename = "tail_of")]
    pub among: Among,
    /// The slow spans take longer than this.
    pub above_ns: u64,
    /// How many spans are slow.
    #[serde(rename = "tail")]
    pub count: u64,
    /// How much longer the slow spans take than the rest, on average.
    pub extra_ns: u64,
    /// Whether there are too few spans for finding nothing to mean much.
    pub too_few: bool,
    /// What the slow spans have in common. It has no `children` and no `fields` unless the spans were
    /// compared.
    #[serde(flatten)]
    pub findings: Findings,
    /// How long the slowest span took.
    pub max_ns: u64,
    /// The values of the slowest span, and of a child that took most of its time.
    pub slowest: Vec<Argument>,
    /// The path of the child, or the empty path of the span's own time, that has most of the slowest
    /// span.
    pub slowest_in: Option<Vec<String>>,
    /// What other threads did during the slowest span, if nothing in it tells where its time went.
    pub meanwhile: Meanwhile,
    /// How many ordinary spans the slow spans are set against.
    #[serde(skip)]
    pub rest: u64,
    /// Whether there were enough slow spans, and enough others, to compare them at all.
    #[serde(skip)]
    pub is_compared: bool,
    /// Whether `count` is a count, and no estimate.
    #[serde(skip)]
    pub is_exact: bool,
    /// The mean durations of the slow spans and of the rest.
    #[serde(skip)]
    pub means: [u64; 2],
    /// How few of the slow spans have nearly all of the extra time, and a duration just below theirs.
    #[serde(skip)]
    pub far_out: Option<(u64, u64)>,
}

/// What sets the slowest spans of a name apart from the rest.
#[derive(Debug, Serialize)]
pub struct Why {
    /// The spans' name in full.
    pub name: String,
    /// From when the ordinary spans are.
    #[serde(flatten)]
    pub coverage: Coverage,
    /// How many spans that time has.
    pub spans: u64,
    /// How many spans of the name the totals count.
    pub run_spans: u64,
    /// How many of those spans are not whole among the records. Unknown if only a window was read.
    pub gone: Option<u64>,
    /// How many of those that are `gone` were read all the same, from the stories of the worst.
    pub kept: u64,
    /// If the worst end at a gap, and the next spans are kept too: all of those spans take longer than
    /// this.
    pub next_above_ns: Option<u64>,
    /// How many spans of the name missed their deadlines in the whole run, if any had one.
    pub missed: Option<u64>,
    /// The median duration of all spans of the name, from the totals.
    pub run_p50_ns: u64,
    /// The misses, if those were asked for and any is left. Else the run's worst spans, if some are from before the time that is covered or a few are far beyond
    /// the rest; else the slowest of that time.
    #[serde(flatten)]
    pub tail: Tail,
    /// If `tail` is of the worst: the slowest spans of the time that is covered.
    pub window: Option<Tail>,
    /// The duration of the run's longest span, if too little is left of it to be among the slow spans.
    pub missed_max_ns: Option<u64>,
    /// Why spans may be missing or mixed up, in words.
    pub warnings: Vec<String>,
    /// Whether only some spans of the name were asked about.
    #[serde(skip)]
    pub is_narrowed: bool,
    /// How many calls of a recursion count as a part of their outermost call.
    #[serde(skip)]
    pub inner_calls: u64,
}

impl Trace {
    /// Compares the slow spans of a name with the rest of those that pass a filter and ended in its
    /// window. `examples/why.rs` prints the answer.
    pub fn why(&self, name: &str, above: Above, filter: &Filter) -> Result<Why> {
        let full_name = span_name(self, name)?;
        if Sites::of_span(self, &full_name).some().is_none() {
            let advice = "`ringtape hist` shows its values";
            return Err(ReadError::new(format!(
                "`{full_name}` has no span among the events, only totals; {advice}"
            )));
        }
        let mut chosen = Chosen::new(self, name, filter)?;
        if above == Above::Missed {
            chosen.take_in_spans_on_time();
        }
        let coverage =
            Coverage::of_records(self, &Sites::of_span(self, &chosen.name).select(&chosen.filter));
        let Gathered { sample, outliers, paths, legs, whole, inner_calls } =
            gather::gather(self, &chosen, &coverage, above == Above::Missed);
        let all = chosen.all_durations(self);
        let gone = if coverage.has_loss() { all.count.saturating_sub(whole) } else { 0 };
        let since = sample.spans().map(|it| it.start).fold(u64::MAX, u64::min);
        let until = sample.spans().map(|it| it.end).fold(0, u64::max);

        let among = |is_run| if is_run { Among::Run } else { Among::Window };
        let misses = outliers.divide_by_misses(&sample);
        let has_misses = misses.is_some();
        let above = if above == Above::Missed && !has_misses { Above::Worst } else { above };
        let of_window = misses.unwrap_or_else(|| sample.divide(above));
        let of_run = outliers.divide(&sample, &of_window, above);
        let longest =
            of_run.as_ref().unwrap_or(&of_window).all.first().map_or(0, |it| it.span.duration);
        let missed_max = Some(all.max.as_u64()).filter(|&max| max > longest && gone > 0);
        let tail_of =
            |divided, among, is_worst| Tail::of(self, divided, (&paths, &legs), among, is_worst);
        let tail = match has_misses {
            true => tail_of(&of_window, Among::Misses, true),
            false => tail_of(&of_window, among(coverage.is_whole_run()), false),
        };
        let (mut tail, window) = match &of_run {
            Some(worst) => {
                // A filtered snapshot may lack the stories of any but the slowest, which the totals know.
                let may_lack_some = self.runs.iter().any(|run| run.is_filtered)
                    && (worst.slow > 1 || missed_max.is_some());
                let are_kept =
                    worst.threshold >= outliers.floor && !chosen.has_window() && !may_lack_some;
                let among = among(are_kept || coverage.is_whole_run());
                (tail_of(worst, among, true), Some(tail))
            }
            None => (tail, None),
        };
        if let Some(example) = &mut tail.findings.example {
            example.is_slowest &= missed_max.is_none();
        }
        Ok(Why {
            coverage: coverage.found_between((since, until)),
            spans: sample.count,
            run_spans: all.count,
            gone: (!chosen.has_window()).then_some(gone),
            kept: outliers.count().min(gone),
            next_above_ns: (window.is_some()
                && above == Above::Worst
                && outliers.floor < tail.above_ns)
                .then_some(outliers.floor)
                .filter(|&floor| floor > of_window.threshold),
            missed: chosen.misses(self),
            run_p50_ns: all.figure(Statistic::Percentile(50.0)).map_or(0, |it| it.as_u64()),
            tail,
            window,
            missed_max_ns: missed_max.filter(|_| !chosen.is_narrowed()),
            warnings: chosen.warnings(self),
            is_narrowed: chosen.is_narrowed(),
            inner_calls,
            name: chosen.name,
        })
    }
}

impl Tail {
    fn of(
        trace: &Trace,
        divided: &Divided<'_>,
        (paths, legs): (&Paths<'_>, &LegPaths<'_>),
        among: Among,
        is_worst: bool,
    ) -> Self {
        let is_compared = divided.can_compare();
        let rows = [&divided.even[..], divided.neighbours.as_deref().unwrap_or_default()].concat();
        let (columns, has_more_fields) = values::columns(&rows, paths);
        let mut findings = Findings { has_more_fields, ..find(divided, paths, legs, &columns) };
        findings.functions = functions::shares(trace, divided);
        findings.legs = legs::shares(trace, divided, legs);
        if is_worst {
            findings.shared = shared::shared(divided, &columns, &findings.fields);
        }
        if let Some(example) = &mut findings.example {
            example.is_slowest &= among == Among::Run
                || among == Among::Misses
                    && divided.all.iter().all(|it| it.span.duration <= example.duration);
        }
        let slowest = divided.all.first().map(|it| it.span);
        let has_pattern = !findings.children.is_empty() || !findings.fields.is_empty();
        Self {
            among,
            above_ns: divided.threshold,
            count: divided.slow,
            extra_ns: divided.extra() as u64,
            too_few: !is_compared || divided.slow < ENOUGH && !has_pattern,
            findings,
            max_ns: slowest.map_or(0, |it| it.duration),
            slowest: slowest.map(|it| values::arguments(it, paths)).unwrap_or_default(),
            slowest_in: slowest.and_then(|span| {
                let main = span.parts.iter().find(|it| it.1 > span.duration / 2)?;
                Some(paths.names(main.0))
            }),
            meanwhile: slowest.map(|it| Meanwhile::of(trace, it)).unwrap_or_default(),
            rest: divided.rest,
            is_compared,
            is_exact: divided.has_all_slow,
            means: [true, false].map(|is_slow| divided.mean(is_slow) as u64),
            far_out: far_out(divided),
        }
    }
}

fn find(
    divided: &Divided<'_>,
    paths: &Paths<'_>,
    legs: &LegPaths<'_>,
    columns: &[values::Column<'_>],
) -> Findings {
    let bursts = match divided.neighbours {
        Some(_) => outliers::bursts(divided),
        None => chance::bursts(&divided.even),
    };
    let can_compare = divided.can_compare();
    let fields = if can_compare { fields::patterns(divided, &bursts, columns) } else { Vec::new() };
    let times = children::Times::new(divided, &bursts, paths, legs);
    // A thread may lose its core more often than another, and still at random moments.
    let has_value = fields.iter().any(|it| !it.field.is_thread());
    let tail = divided.all.iter().filter(|it| it.is_slow);
    let blocking: f64 = tail.clone().filter(|it| it.span.is_blocking).map(|it| it.weight).sum();
    let causes = causes::shares(tail.map(|&SampleRow { span, weight, .. }| WeightedTime {
        causes: span.causes,
        duration: span.duration,
        weight,
        always_counts: span.is_async,
    }));
    let may_be_random = !has_value && !causes::are_own_doing(&causes);
    let children = if can_compare { times.children(may_be_random) } else { Vec::new() };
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
        parts: times.parts(&children),
        functions: Vec::new(),
        legs: Vec::new(),
        shared: Vec::new(),
        blocking: blocking as u64,
        bursts: is_bursty.then_some(bursts.len() as u64),
        example: best.map(|row| example(divided, row)),
        causes,
        has_more_fields: false,
        children,
        fields,
    }
}

fn example(divided: &Divided<'_>, SampleRow { span, .. }: &SampleRow<'_>) -> Example {
    let is_slowest = divided.all.first().is_some_and(|it| it.span.duration == span.duration);
    Example { run: span.thread.0, end: span.end, duration: span.duration, is_slowest }
}

/// If a fifth of the slow spans have nine tenths of the extra time, the others dilute their values.
fn far_out(divided: &Divided<'_>) -> Option<(u64, u64)> {
    let extra =
        |it: &SampleRow<'_>| it.weight * it.span.duration.saturating_sub(divided.usual) as f64;
    let slow = &divided.all[..divided.all.partition_point(|it| it.is_slow)];
    let (all, mut sum, mut count) = (slow.iter().map(extra).sum::<f64>(), 0.0, 0);
    let last = slow.iter().find(|it| {
        (sum, count) = (sum + extra(it), count + it.weight as u64);
        sum >= 0.9 * all
    })?;
    (count >= FEWEST.0 && count * 5 <= divided.slow)
        .then_some((count, last.span.duration.saturating_sub(1)))
}
