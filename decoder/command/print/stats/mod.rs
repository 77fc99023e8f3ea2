//! `stats` in each format.

pub mod names;
pub mod text;

use super::{
    csv::Sheet,
    figures::{Format, object},
    json,
};
use crate::Result;
use ringtape_decoder::{
    source::Trace,
    stats::{Key, Stats},
};
use serde_json::{Value, json};
use std::{collections::BTreeMap, io::Write};

#[rustfmt::skip]
const COLUMNS: &[&str] = &[
    "kind", "name", "labels", "unit", "covers", "since", "until", "pid", "tid", "thread",
    "total", "rate", "last", "count", "min", "max", "mean", "p50", "p90", "p99", "p999", "p9999",
    "skip", "limit", "file", "line", "events", "bytes", "level", "cancelled", "busy_ns", "blocking", "dropped",
    "missed", "deadline_ns", "failed", "refused_starts",
];

/// The kinds of CSV's rows. Each is the name of a list in [`Stats`], without its `s`.
const KINDS: [&str; 6] = ["counter", "gauge", "histogram", "debug_counter", "site", "severe_site"];

/// All that one screen, or one JSON object, shows.
pub struct View<'t> {
    pub trace: &'t Trace,
    pub stats: Stats<'t>,
    /// What each counter has gained a second since `--watch` last refreshed.
    pub rates_now: Option<BTreeMap<Key, f64>>,
    pub by_thread: bool,
}

impl<'t> View<'t> {
    pub fn new(trace: &'t Trace, stats: Stats<'t>, by_thread: bool) -> Self {
        Self { trace, stats, rates_now: None, by_thread }
    }

    /// The rows of CSV: one for each figure, and with `--by thread` one more for each thread's part of
    /// the figure.
    fn rows(&self) -> Vec<Value> {
        let (all, mut rows) = (json!(self.stats), Vec::new());
        for kind in KINDS {
            for item in all[format!("{kind}s")].as_array().into_iter().flatten() {
                let mut row = object([json!({ "kind": kind }), item.clone()]);
                let threads = row["threads"].take();
                let parts = threads.as_array().into_iter().flatten().filter(|_| self.by_thread);
                rows.push(row.clone());
                rows.extend(parts.map(|part| object([row.clone(), part.clone()])));
            }
        }
        rows
    }
}

pub enum Printer<W: Write> {
    Text(W),
    Json(W),
    Csv(Box<Sheet<'static, W>>),
}

impl<W: Write> Printer<W> {
    pub fn new(format: Format, out: W) -> Result<Self> {
        Ok(match format {
            Format::Text => Self::Text(out),
            Format::Json => Self::Json(out),
            Format::Csv => Self::Csv(Box::new(Sheet::new(out, COLUMNS)?)),
        })
    }

    pub fn print(&mut self, view: &View<'_>) -> Result<()> {
        match self {
            Self::Text(out) => text::write(view, out)?,
            Self::Json(out) => json::line(out, &view.stats)?,
            Self::Csv(sheet) => view.rows().iter().try_for_each(|row| sheet.row(row))?,
        }
        self.flush()
    }

    pub fn print_steps<'t>(
        &mut self,
        trace: &'t Trace,
        mut steps: impl Iterator<Item = Stats<'t>>,
    ) -> Result<()> {
        match self {
            Self::Text(out) => text::write_steps(trace, steps.map(|it| it.totals), out)?,
            _ => steps.try_for_each(|it| self.print(&View::new(trace, it, false)))?,
        }
        self.flush()
    }

    fn flush(&mut self) -> Result<()> {
        Ok(match self {
            Self::Text(out) | Self::Json(out) => out.flush(),
            Self::Csv(sheet) => sheet.flush(),
        }?)
    }
}
