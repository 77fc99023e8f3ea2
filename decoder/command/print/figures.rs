//! What the commands that print figures share: formats, `--every`, and rows of percentiles.

use super::{csv::Csv, time};
use ringtape_decoder::{
    amount::{self, Amount, duration},
    source::Trace,
    stats::{Coverage, CoveredStretch, Distribution, Owner, Statistic},
};
use ringtape_format::catalog::Unit;
use serde::Serialize;
use serde_json::{Map, Value};
use std::io::{self, Write};

/// How many programs a figure names.
pub const NAMED_PROGRAMS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Csv,
}

/// One object with the members of all `parts`, in order.
pub fn object(parts: impl IntoIterator<Item = Value>) -> Value {
    let members = |part| if let Value::Object(members) = part { members } else { Map::new() };
    Value::Object(parts.into_iter().flat_map(members).collect())
}

/// A thread's name and id, with its process if the trace has several.
pub fn owner_text(trace: &Trace, owner: &Owner) -> String {
    let Owner { pid, tid, name, .. } = owner;
    let thread =
        if *name == tid.to_string() { format!("thread {tid}") } else { format!("{name} ({tid})") };
    let process = if trace.runs.len() > 1 { format!(" of pid {pid}") } else { String::new() };
    match owner.earlier_threads {
        0 => thread + &process,
        earlier => format!("{thread}{process} and {earlier} before it"),
    }
}

/// A time to the millisecond.
pub fn moment(time: u64) -> String {
    time::local(time)[..23].to_owned()
}

/// `2026-01-31 09:15:02.280 to 09:15:04.280 (2.00 s)`
pub fn times_text((since, until): (u64, u64)) -> String {
    format!("{} ({})", from_to((since, until)), duration(until.saturating_sub(since)))
}

fn from_to((since, until): (u64, u64)) -> String {
    let (from, to) = (moment(since), moment(until));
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
    extent + &programs_text(coverage)
}

/// `, adding up a, b`, if a figure is of several programs. Not escaped.
pub fn programs_text(coverage: &Coverage) -> String {
    match coverage.programs() {
        all if all.len() > 1 => {
            format!(", adding up {}", amount::listed(all.iter().cloned(), NAMED_PROGRAMS))
        }
        _ => String::new(),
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
        _ => format!("window, {} of it whole", duration(coverage.duration())),
    };
    extent + &programs_text(coverage)
}

/// The headings of [`summary_cells`].
pub fn summary_headings() -> Vec<String> {
    [">count".to_owned()].into_iter().chain(Statistic::usual().map(|it| format!(">{it}"))).collect()
}

/// What values measure, and how finely they are known.
#[derive(Clone, Copy)]
pub struct Scale {
    pub unit: Unit,
    /// In nanoseconds, if the values are times that are not exact.
    pub resolution: Option<u64>,
}

impl From<Unit> for Scale {
    fn from(unit: Unit) -> Self {
        Self { unit, resolution: None }
    }
}

impl Scale {
    pub fn text(self, value: impl Into<Amount>) -> String {
        match self.resolution {
            Some(resolution) => amount::rough_duration(value.into().as_f64(), resolution),
            None => amount::of(value, self.unit),
        }
    }
}

pub fn summary_cells(values: &Distribution, scale: impl Into<Scale>) -> Vec<String> {
    let scale = scale.into();
    let cell = |it| values.figure(it).map_or("-".to_owned(), |figure| scale.text(figure));
    let cells = Statistic::usual().map(cell);
    [amount::count(values.count)].into_iter().chain(cells).collect()
}

/// CSV whose rows are members of JSON objects, so that the two formats cannot disagree.
pub struct Sheet<'c, W: Write> {
    csv: Csv<W>,
    columns: &'c [&'c str],
}

impl<'c, W: Write> Sheet<'c, W> {
    /// Writes the header.
    pub fn new(out: W, columns: &'c [&'c str]) -> io::Result<Self> {
        let mut csv = Csv::new(out);
        csv.row(columns)?;
        Ok(Self { csv, columns })
    }

    /// Writes a whole sheet.
    pub fn write(
        out: W,
        columns: &'c [&'c str],
        rows: impl IntoIterator<Item: Serialize>,
    ) -> io::Result<()> {
        let mut sheet = Self::new(out, columns)?;
        rows.into_iter().try_for_each(|row| sheet.row(&row))?;
        sheet.flush()
    }

    pub fn row(&mut self, row: &impl Serialize) -> io::Result<()> {
        let row = serde_json::to_value(row)?;
        self.csv.row(self.columns.iter().map(|&column| match &row[column] {
            Value::Null => String::new(),
            Value::Object(members) if members.is_empty() => String::new(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        }))
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.csv.flush()
    }
}
