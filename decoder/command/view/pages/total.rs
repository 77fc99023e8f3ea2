//! One counter or gauge, and the plots of any figure over time.

use super::{printed_by, time_of_day, titled};
use crate::{
    Result,
    print::{figures::owner_text, slowest::causes::as_typed, table::Table},
    view::{
        frame::Tab,
        page::Page,
        plot::{self, Plot},
        row::{Place, Row, Target, WordsWidth},
        text::BOLD,
    },
};
use ringtape_decoder::{
    Coverage, Filter, Trace, amount,
    stats::{Key, Metrics},
};
use std::time::Duration;

/// How many steps a plot over time has, at least.
const STEPS: u64 = 60;
/// The columns before such a plot.
const LABEL: WordsWidth = WordsWidth::Columns(20);

/// Plots of figures over one stretch of time.
pub struct OverTime {
    pub times: (u64, u64),
    /// Whether that stretch is only the time whose records are left.
    pub is_partial: bool,
}

impl OverTime {
    /// The plot of a figure's steps, which leads to its peak. `None` if the steps are too few to show
    /// change.
    pub fn row<'c>(
        &self,
        name: &str,
        steps: impl Iterator<Item = (&'c Coverage, f64)>,
        text: impl Fn(f64) -> String,
    ) -> Option<Row> {
        let steps = Vec::from_iter(steps.map(|(coverage, value)| (coverage.times(), value)));
        let &((peak_time, _), peak) =
            steps.iter().max_by(|a, b| a.1.total_cmp(&b.1)).filter(|_| steps.len() > 1)?;
        let place = |time| plot::place(time, self.times);
        let plot = Plot::Steps(
            steps.iter().map(|&((from, to), value)| (place(from), place(to), value)).collect(),
        );
        let row = Row::plot(&format!("{name} up to"), &text(peak), LABEL, plot);
        Some(row.to(Target::Events(Place::Time(peak_time))))
    }

    /// The length of a step, which is a round time.
    pub fn step(&self) -> Duration {
        let nanos = (self.times.1 - self.times.0).div_ceil(STEPS).max(1);
        let unit = 10u64.pow(nanos.ilog10());
        Duration::from_nanos(nanos / unit * unit)
    }

    /// The rows under their time axis. `command` prints them, given the step.
    pub fn section(&self, command: &str, rows: Vec<Row>) -> Vec<Row> {
        if rows.is_empty() {
            let words =
                "over time: too little is known; RINGTAPE_ARCHIVE samples totals as a run goes";
            return vec![Row::gap(), Row::paragraph(words).faint()];
        }
        let (since, until) = self.times;
        let labels = [(0.0, since), (1.0, until), (0.5, since.midpoint(until))];
        let axis = Plot::Axis(
            labels.map(|(place, time)| (place, time_of_day(time)[..12].to_owned())).into(),
        );
        let command = format!("{command} --every {}", as_typed(self.step().as_nanos() as u64));
        let title = if self.is_partial { "over the time kept" } else { "over time" };
        [
            vec![Row::gap(), Row::plot(title, "", LABEL, axis).into_heading()],
            printed_by(&command, rows),
        ]
        .concat()
    }
}

pub fn total(key: Key) -> Page {
    let other = key.clone();
    Page::new(Tab::Other, "stats --by thread".to_owned())
        .live()
        .section(0, "total", move |trace| figures(trace, &key))
        .section(1, "over time", move |trace| over_time(trace, &other))
}

fn figures(trace: &Trace, key: &Key) -> Result<Vec<Row>> {
    let (metrics, mut rows) = (Metrics::of(trace), Vec::new());
    if let Some(gauge) = metrics.gauges.get(key) {
        let [last, min, max] =
            [gauge.last, gauge.min, gauge.max].map(|it| amount::of(it, key.unit));
        rows.push(
            Row::paragraph(&format!("{key}: last {last}, min {min}, max {max}")).styled(BOLD),
        );
    }
    if let Some(counter) = metrics.counters.get(key) {
        let total = amount::of(&counter.total, key.unit);
        rows.push(Row::paragraph(&format!("{key}: {total} in all")).styled(BOLD));
        let (mut table, parts) = (Table::new(["", ">", ">"]), counter.largest_parts());
        for &(owner, part) in &parts {
            let rate = counter.rate(part).map(|it| amount::rate(it, key.unit));
            table.row([
                owner_text(trace, owner),
                amount::of(part, key.unit),
                rate.unwrap_or_default(),
            ]);
        }
        let of_thread =
            |tid| Target::Matching { condition: format!("thread={tid}"), place: Place::Last };
        rows.extend(titled(
            "by thread",
            Row::table(&table, parts.iter().map(|it| of_thread(it.0.tid)))?,
        ));
    }
    Ok(rows)
}

fn over_time(trace: &Trace, key: &Key) -> Result<Vec<Row>> {
    let plots = OverTime { times: (trace.start(), trace.end()), is_partial: false };
    let (mut rates, mut levels) = (Vec::new(), Vec::new());
    // Without samples, the steps would be read from the spans, which know nothing of this total.
    if trace.runs().any(|run| !run.samples.is_empty()) {
        for step in trace.stats_every(plots.step(), &Filter::all())? {
            let counter = step.totals.counters.get(key);
            rates.extend(counter.and_then(|it| Some((it.coverage.clone(), it.rate(&it.total)?))));
            levels.extend(
                step.totals.gauges.get(key).map(|it| (it.coverage.clone(), it.max.as_f64())),
            );
        }
    }
    let rate =
        plots.row("rate", rates.iter().map(|it| (&it.0, it.1)), |it| amount::rate(it, key.unit));
    let level =
        plots.row("max", levels.iter().map(|it| (&it.0, it.1)), |it| amount::text(it, key.unit));
    Ok(plots.section("stats", rate.into_iter().chain(level).collect()))
}
