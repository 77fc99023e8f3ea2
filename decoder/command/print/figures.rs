//! What the commands that print figures share: formats, `--every`, and rows of percentiles.

use super::{csv::Csv, time};
use ringtape_decoder::{
    amount::{self, duration},
    source::Trace,
    stats::{Coverage, Distribution, Owner, Statistic},
};
use ringtape_format::catalog::Unit;
use serde::Serialize;
use serde_json::{Map, Value};
use std::io::{self, Write};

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
    let (from, to) = (moment(since), moment(until));
    let to = to.strip_prefix(&from[..11]).unwrap_or(&to);
    format!("{from} to {to} ({})", duration(until.saturating_sub(since)))
}

/// `the whole run`, or the window that a figure covers.
pub fn coverage_text(trace: &Trace, coverage: &Coverage) -> String {
    match trace.runs.len() {
        _ if !coverage.is_whole_run() => format!("the window {}", times_text(coverage.times())),
        1 => "the whole run".to_owned(),
        runs => format!("{runs} whole runs"),
    }
}

/// Where a step of `--every` lies: its time of day, and its length.
pub fn step_cells((since, until): (u64, u64)) -> [String; 2] {
    let length = until.saturating_sub(since);
    let digits = if length < 1_000_000 { 26 } else { 23 };
    [time::local(since)[11..digits].to_owned(), duration(length)]
}

pub const STEP_HEADINGS: [&str; 2] = ["from", ">for"];

/// [`coverage_text`] for a table's cell.
pub fn covers_text(coverage: &Coverage) -> &'static str {
    if coverage.is_whole_run() { "whole run" } else { "window" }
}

/// The headings of [`summary_cells`].
pub fn summary_headings() -> Vec<String> {
    [">count".to_owned()].into_iter().chain(Statistic::usual().map(|it| format!(">{it}"))).collect()
}

pub fn summary_cells(values: &Distribution, unit: Unit) -> Vec<String> {
    let cell = |it| values.figure(it).map_or("-".to_owned(), |figure| amount::of(figure, unit));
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
