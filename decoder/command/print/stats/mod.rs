//! `stats` in each format.

mod data;
mod names;
mod text;

use super::{
    figures::{Format, Sheet, covers_text},
    json,
};
use crate::Result;
use ringtape_decoder::{
    amount::counted,
    source::Trace,
    stats::{
        BusySite, Coverage, Interval, Key, Metrics, SevereSite, Steps, busiest_sites, place_of,
        severe_sites,
    },
    stream::Filter,
};
use ringtape_format::catalog::{SKIPPED, SKIPPED_AT, SKIPPED_MESSAGE, Site, Unit};
use std::{collections::BTreeMap, io::Write};

/// All that one screen, or one JSON object, shows.
pub struct View<'t> {
    trace: &'t Trace,
    totals: Interval,
    /// What each counter has gained a second since `--watch` last refreshed.
    pub rates_now: Option<BTreeMap<Key, f64>>,
    by_thread: bool,
    sites: Vec<BusySite<'t>>,
    /// Of all sites, listed or not.
    site_bytes: u64,
    sites_cover: Coverage,
    severe: Vec<SevereSite<'t>>,
}

impl<'t> View<'t> {
    pub fn of_totals(trace: &'t Trace, totals: Interval) -> Self {
        let (rates_now, by_thread, sites, site_bytes, sites_cover, severe) = Default::default();
        Self { trace, totals, rates_now, by_thread, sites, site_bytes, sites_cover, severe }
    }

    pub fn new(trace: &'t Trace, window: &Filter, listed: usize, by_thread: bool) -> Self {
        let totals = Interval::of(trace, window);
        let mut sites = if listed > 0 { busiest_sites(trace, window) } else { Vec::new() };
        let site_bytes = sites.iter().map(|it| it.bytes).sum();
        sites.truncate(listed);
        let (rates_now, sites_cover) = (None, Coverage::of_records(trace, window));
        // A count knows nothing of the values that a condition asks about.
        let severe = severe_sites(trace, trace.runs.iter().filter(|_| !window.tests_values()));
        Self { trace, totals, rates_now, by_thread, sites, site_bytes, sites_cover, severe }
    }

    pub fn metrics(&self) -> &Metrics {
        &self.totals.metrics
    }

    /// What a total covers, and how many of its updates were dropped.
    fn covers(&self, key: &Key, covers: &Coverage) -> String {
        match self.metrics().dropped.get(key) {
            Some(&count) => {
                format!("{}, less {}", covers_text(covers), counted(count, "dropped update"))
            }
            None => covers_text(covers).to_owned(),
        }
    }

    /// How many calls a site has skipped, if it is limited.
    fn skipped(&self, site: &Site) -> Option<u64> {
        let labels = [(SKIPPED_MESSAGE, site.format.clone()), (SKIPPED_AT, place_of(site))];
        let labels = labels.map(|(key, value)| (key.to_owned(), value));
        let total = |labels: &[_]| {
            let key = Key { name: SKIPPED.to_owned(), labels: labels.to_vec(), unit: Unit::Plain };
            self.metrics().counters.get(&key)?.total.as_integer()
        };
        // A trace of version 1 has only the place.
        site.is_limited()
            .then(|| total(&labels).or_else(|| total(&labels[1..])).unwrap_or(0) as u64)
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
            Format::Csv => Self::Csv(Box::new(Sheet::new(out, data::COLUMNS)?)),
        })
    }

    pub fn print(&mut self, view: &View<'_>) -> Result<()> {
        match self {
            Self::Text(out) => text::write(view, out)?,
            Self::Json(out) => json::line(out, &data::as_json(view))?,
            Self::Csv(sheet) => data::rows(view).iter().try_for_each(|row| sheet.row(row))?,
        }
        self.flush()
    }

    pub fn print_steps(&mut self, trace: &Trace, steps: Steps) -> Result<()> {
        match self {
            Self::Text(out) => text::write_steps(trace, steps.totals(trace), out)?,
            _ => steps.totals(trace).try_for_each(|it| self.print(&View::of_totals(trace, it)))?,
        }
        self.flush()
    }

    pub fn flush(&mut self) -> Result<()> {
        Ok(match self {
            Self::Text(out) | Self::Json(out) => out.flush(),
            Self::Csv(sheet) => sheet.flush(),
        }?)
    }
}
