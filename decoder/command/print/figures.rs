//! What the commands that print figures share: formats, `--every`, and rows of percentiles.

use super::{csv::Csv, terminal, time};
use ringtape_decoder::{
    amount::{self, duration},
    source::Trace,
    stats::{Coverage, Distribution, Figure, Key, Owner, Statistic, shared_names},
};
use ringtape_format::{
    catalog::Unit,
    totals::{Number, Sum},
};
use serde_json::{Map, Value, json};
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

pub fn key_json(key: &Key) -> Value {
    let labels = Map::from_iter(key.labels.iter().map(|(key, value)| (key.clone(), json!(value))));
    json!({ "name": key.name, "labels": labels, "unit": amount::unit_name(key.unit) })
}

pub fn owner_json(owner: &Owner) -> Value {
    let Owner { pid, tid, name, earlier_threads, .. } = owner;
    json!({ "pid": pid, "tid": tid, "thread": name, "earlier_threads": earlier_threads })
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

pub fn number_json(number: Number) -> Value {
    match number {
        Number::Integer(value) => json!(value),
        Number::Float(value) if value.is_finite() => json!(value),
        // As `cat` has them.
        Number::Float(value) => json!(value.to_string()),
    }
}

/// An integer beyond 64 bits is a string, as 128-bit values are everywhere.
pub fn sum_json(sum: &Sum) -> Value {
    let Some(integer) = sum.as_integer() else { return number_json(Number::Float(sum.as_f64())) };
    let number =
        u64::try_from(integer).map(Value::from).or(i64::try_from(integer).map(Value::from));
    number.unwrap_or_else(|_| integer.to_string().into())
}

/// Says whether several functions have spans of this name, and which are open, as those are in no
/// histogram.
pub fn remark_on_spans(trace: &Trace, name: &str) {
    shared_names(trace).get(name).into_iter().for_each(terminal::remark);
    for run in trace.runs.iter().filter(|run| run.catalog.sites().any(|site| site.name == name)) {
        let open = trace.tails(run).flat_map(|tail| tail.open).chain(run.open_async());
        let open = open
            .filter(|it| it.entry.is_span() && it.entry.site.is_some_and(|site| site.name == name));
        let open = Vec::from_iter(open);
        let Some(oldest) = open.iter().min_by_key(|it| it.entry.began()) else { continue };
        let age = duration(trace.end_of(run).saturating_sub(oldest.entry.began()));
        let (count, title) = (amount::counted(open.len() as u64, "span"), oldest.record().title());
        terminal::remark(format_args!(
            "not counted: {count} without an end, open for up to {age}: {title}"
        ));
    }
}

pub fn times_json((since, until): (u64, u64)) -> Value {
    json!({ "since": time::rfc_3339(since), "until": time::rfc_3339(until) })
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

pub fn figure_json(figure: Figure) -> Value {
    match figure {
        Figure::Whole(value) => json!(value),
        Figure::Negative(value) => json!(value),
        Figure::Real(value) => json!(value),
    }
}

pub fn figure_text(figure: Figure, unit: Unit) -> String {
    match figure {
        Figure::Whole(value) => amount::whole(value, unit),
        Figure::Negative(value) => amount::whole(value, unit),
        Figure::Real(value) => amount::text(value, unit),
    }
}

/// The keys of [`summary_json`].
pub const SUMMARY_KEYS: [&str; 9] =
    ["count", "min", "max", "mean", "p50", "p90", "p99", "p999", "p9999"];

pub fn summary_json(values: &Distribution) -> Value {
    let [min, mean, percentiles @ .., max] =
        values.summary().map(|it| it.map_or(Value::Null, figure_json));
    let figures = [json!(values.count), min, max, mean].into_iter().chain(percentiles);
    Value::Object(SUMMARY_KEYS.map(String::from).into_iter().zip(figures).collect())
}

/// The headings of [`summary_cells`].
pub fn summary_headings() -> Vec<String> {
    [">count".to_owned()].into_iter().chain(Statistic::usual().map(|it| format!(">{it}"))).collect()
}

pub fn summary_cells(values: &Distribution, unit: Unit) -> Vec<String> {
    let cells = values.summary().map(|it| it.map_or("-".to_owned(), |it| figure_text(it, unit)));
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

    pub fn row(&mut self, row: &Value) -> io::Result<()> {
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
