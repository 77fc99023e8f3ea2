//! What a result covers, in words.

use super::time;
use ringtape_decoder::{
    amount::{self, duration},
    source::Trace,
    stats::{Coverage, CoveredStretch},
};

/// How many programs a figure names.
pub const NAMED_PROGRAMS: usize = 8;

/// `2026-01-31 09:15:02.280 to 09:15:04.280 (2.00 s)`
pub fn times_text((since, until): (u64, u64)) -> String {
    format!("{} ({})", from_to((since, until)), duration(until.saturating_sub(since)))
}

/// Two times, to the millisecond. A date that both have comes once.
fn from_to((since, until): (u64, u64)) -> String {
    let [from, to] = [since, until].map(|it| time::local(it)[..23].to_owned());
    format!("{from} to {}", to.strip_prefix(&from[..11]).unwrap_or(&to))
}

/// `the whole run`, or the stretches that a figure covers. Not escaped.
pub fn coverage_text(trace: &Trace, coverage: &Coverage) -> String {
    let times = |first: &CoveredStretch, last: &CoveredStretch| (first.since.0, last.until.0);
    let extent = match &coverage.stretches()[..] {
        _ if coverage.is_whole_run() && trace.runs.len() == 1 => "the whole run".to_owned(),
        _ if coverage.is_whole_run() => format!("{} whole runs", trace.runs.len()),
        [] => "a window of which no stretch is whole".to_owned(),
        [only] => format!("the window {}", times_text(times(only, only))),
        all @ [first, .., last] => {
            let (length, between) = (duration(coverage.duration()), from_to(times(first, last)));
            format!("{} stretches of {length} in all, from {between}", all.len())
        }
    };
    with_programs(extent, coverage)
}

/// `adding up a, b`, if a figure is of several programs. Not escaped.
pub fn programs_text(coverage: &Coverage) -> Option<String> {
    let all = coverage.programs();
    (all.len() > 1)
        .then(|| format!("adding up {}", amount::listed(all.iter().cloned(), NAMED_PROGRAMS)))
}

pub fn with_programs(extent: String, coverage: &Coverage) -> String {
    match programs_text(coverage) {
        Some(programs) => format!("{extent}, {programs}"),
        None => extent,
    }
}

/// What a figure from events lacks, a sentence each.
pub fn coverage_notes(coverage: &Coverage) -> Vec<String> {
    let holes = coverage.holes();
    let gone =
        amount::counted(holes.iter().map(|it| it.count).fold(0, u64::saturating_add), "record");
    let length = duration(holes.iter().map(|it| it.until.0 - it.since.0).sum());
    let loss = match holes.len() {
        0 => "others were overwritten or not kept".to_owned(),
        1 => format!("a hole of {length} lacks {gone}"),
        count => format!("{} holes of {length} in all lack {gone}", amount::count(count as u64)),
    };
    let skipped = amount::counted(coverage.skipped(), "more call");
    let loss = coverage.has_loss().then(|| format!("it covers only the surviving events: {loss}"));
    let skipped = (coverage.skipped() > 0)
        .then(|| format!("it covers only the calls that were recorded: `first:` or `every:` has skipped {skipped}"));
    loss.into_iter().chain(skipped).collect()
}

/// Where a step of `--every` lies: its time of day, and how much of it is covered.
pub fn step_cells(step: &Coverage) -> [String; 2] {
    let since = step.stretches().first().map_or(step.times().0, |it| it.since.0);
    let digits = if step.duration() < 1_000_000 { 26 } else { 23 };
    [time::local(since)[11..digits].to_owned(), duration(step.duration())]
}

pub const STEP_HEADINGS: [&str; 2] = ["from", ">for"];

/// [`coverage_text`] for a table's cell.
pub fn covers_text(coverage: &Coverage) -> String {
    let extent = match coverage.holes() {
        _ if coverage.is_whole_run() => "whole run".to_owned(),
        [] => "window".to_owned(),
        _ => format!("{} without loss", duration(coverage.duration())),
    };
    with_programs(extent, coverage)
}
