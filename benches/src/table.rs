//! The table, as Markdown. Each figure and each ratio is the upper quartile of its runs.

use crate::measure::{Figures, quantile};

pub fn heading() {
    println!("| work | runs | measured | ratio | target | holds |\n|---|--:|--:|---|--:|---|");
}

/// The figures of all runs of one measurement.
#[derive(Default)]
pub struct Runs(Vec<Figures>);

impl Runs {
    pub fn push(&mut self, figures: Figures) {
        self.0.push(figures);
    }

    pub fn timed_out(&self) -> bool {
        self.0.iter().any(Figures::is_empty)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0[0].keys().map(String::as_str)
    }

    pub fn upper_quartile(&self, figure: impl Fn(&Figures) -> f64) -> f64 {
        match self.timed_out() {
            true => f64::NAN,
            false => quantile(&mut Vec::from_iter(self.0.iter().map(figure)), 0.75),
        }
    }

    /// A row for the figure called `name`, which is in nanoseconds.
    pub fn nanos<'a>(&'a self, work: impl Into<String>, name: &'a str) -> Row<'a> {
        let row = self.amount(work, name, "");
        let (scale, unit) = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")]
            .into_iter()
            .find(|(scale, _)| row.value >= *scale)
            .unwrap_or((1.0, "ns"));
        Row { measured: quantity(row.value / scale, unit), ..row }
    }

    pub fn amount<'a>(&'a self, work: impl Into<String>, name: &'a str, unit: &str) -> Row<'a> {
        let value = self.upper_quartile(|run| run[name]);
        let (work, measured) = (work.into(), quantity(value, unit));
        Row { runs: self, name, work, measured, value, ratio: String::new() }
    }
}

/// With at least three significant digits.
fn quantity(value: f64, unit: &str) -> String {
    let decimals = [10.0, 100.0].iter().filter(|&&bound| value.abs() < bound).count();
    if value.is_nan() { "timed out".into() } else { format!("{value:.decimals$} {unit}") }
}

/// A figure, and what it is compared with.
#[must_use]
pub struct Row<'a> {
    runs: &'a Runs,
    name: &'a str,
    work: String,
    measured: String,
    /// What a target applies to.
    value: f64,
    ratio: String,
}

impl Row<'_> {
    /// From here on the row is about its ratio to another figure of the same run.
    pub fn against(self, yardstick: &str) -> Self {
        self.against_as(yardstick, yardstick)
    }

    /// As [`against`](Self::against), with the yardstick called `text`.
    pub fn against_as(self, yardstick: &str, text: &str) -> Self {
        let value = self.runs.upper_quartile(|run| run[self.name] / run[yardstick]);
        let decimals = if value < 0.1 { 3 } else { 2 };
        let ratio =
            if value.is_nan() { String::new() } else { format!("{value:.decimals$} × {text}") };
        Self { value, ratio, ..self }
    }

    pub fn print(self) {
        self.finish("", "");
    }

    pub fn at_most(self, limit: f64) {
        self.within(limit, &limit.to_string());
    }

    /// As [`at_most`](Self::at_most), with the limit spelled as `text`.
    pub fn within(self, limit: f64, text: &str) {
        self.finish(&format!("≤ {text}"), verdict(self.value <= limit));
    }

    pub fn at_least(self, limit: f64) {
        self.finish(&format!("≥ {limit}"), verdict(self.value >= limit));
    }

    fn finish(&self, target: &str, holds: &str) {
        let (Self { work, measured, ratio, .. }, runs) = (self, self.runs.0.len());
        println!("| {work} | {runs} | {measured} | {ratio} | {target} | {holds} |");
    }
}

fn verdict(holds: bool) -> &'static str {
    if holds { "yes" } else { "**no**" }
}
