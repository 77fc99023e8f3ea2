//! The lists of timings and counters, and the plot of a distribution.

use crate::{
    Result,
    print::{
        ends::EndColumns,
        figures::Scale,
        stats::{View, names::ShortNames, text},
        table::Table,
    },
    view::{
        frame::Tab,
        page::Page,
        plot::Plot,
        row::{Row, Target},
        text::cut,
    },
};
use ringtape_decoder::{
    Filter, Trace, Unit,
    amount::{self, Amount},
    stats::{Checked, Distribution, Key, Metrics, Statistic},
};
use ringtape_format::{order::OrderBy, text::escape};

/// How many columns a name has in the overview, and in the list of all timings.
const NAME_WIDTHS: (usize, usize) = (24, 60);
/// Values that lie closer together than this factor get an even scale.
const NARROW: f64 = 4.0;

/// Places a distribution's values from its least to its greatest, on a log scale if they differ much.
pub struct ValueAxis<'d> {
    values: &'d Distribution,
    ends: (f64, f64),
    is_log: bool,
}

impl<'d> ValueAxis<'d> {
    pub fn new(values: &'d Distribution) -> Self {
        let (min, max) = (values.min.as_f64(), values.max.as_f64());
        let least_positive = values.values.iter().map(|it| it.0.as_f64()).find(|&it| it > 0.0);
        match least_positive.filter(|&least| min >= 0.0 && max >= least * NARROW) {
            Some(least) => Self { values, ends: (least.ln(), max.ln()), is_log: true },
            None => Self { values, ends: (min, max), is_log: false },
        }
    }

    fn place(&self, value: f64) -> f64 {
        let (value, (least, most)) = (if self.is_log { value.ln() } else { value }, self.ends);
        ((value - least) / (most - least).max(f64::MIN_POSITIVE)).clamp(0.0, 1.0)
    }

    /// One `line` of the plot, which is so many `lines` tall.
    pub fn plot(&self, line: usize, lines: usize) -> Plot {
        let all = self.values.values.iter();
        Plot::Counts {
            counts: all.map(|it| (self.place(it.0.as_f64()), it.1 as f64)).collect(),
            line,
            lines,
        }
    }

    /// The two ends, and the powers of ten between them.
    pub fn labels(&self, scale: Scale) -> Plot {
        let (min, max) = (self.values.min, self.values.max);
        let powers = (-9..20).map(|power| 10f64.powi(power));
        let powers =
            powers.filter(|&it| self.is_log && it.ln() > self.ends.0 && it.ln() < self.ends.1);
        let between = powers.map(|it| (self.place(it), scale.text(Amount::Real(it))));
        let ends = [(0.0, scale.text(min)), (1.0, scale.text(max))];
        Plot::Axis(ends.into_iter().take(if min == max { 1 } else { 2 }).chain(between).collect())
    }
}

/// Every timing, to choose one from.
pub fn timings() -> Page {
    let page = Page::new(Tab::Timings, "stats".to_owned()).live();
    page.section(0, "timings", |trace| match timing_rows(trace, &Metrics::of(trace), None)? {
        rows if rows.is_empty() => {
            Ok(vec![Row::paragraph("no span or timer has ended, and no histogram was updated")])
        }
        rows => Ok(rows),
    })
}

/// A row for each histogram. With little `room`, only for the histograms with the greatest times.
pub fn timing_rows(trace: &Trace, metrics: &Metrics, room: Option<usize>) -> Result<Vec<Row>> {
    let mut all = Vec::from_iter(metrics.histograms.iter().filter(|it| it.1.all.count > 0));
    if all.is_empty() {
        return Ok(Vec::new());
    }
    let is_time = |key: &Key| key.unit == Unit::Nanoseconds;
    all.order_by_key(|(key, it)| std::cmp::Reverse(is_time(key).then_some(it.all.max)));
    let rest = all.split_off(room.unwrap_or(usize::MAX).min(all.len())).len();

    let statistics = [Statistic::Percentile(50.0), Statistic::Percentile(99.0), Statistic::Max];
    let ends = EndColumns::of(all.iter().map(|it| &it.1.ends));
    let headings = ["timing".to_owned(), ">count".to_owned()].into_iter();
    let mut table =
        Table::new(headings.chain(statistics.map(|it| format!(">{it}"))).chain(ends.headings()));
    let (names, width) =
        (ShortNames::new(trace), if room.is_some() { NAME_WIDTHS.0 } else { NAME_WIDTHS.1 });
    for (key, total) in &all {
        let figure =
            |it| total.all.figure(it).map_or("-".to_owned(), |it| amount::of(it, key.unit));
        let first = [cut(&escape(&names.of_key(key)), width), amount::count(total.all.count)];
        let percent = |it: Checked| total.ends.percent(it.count(&total.ends)?).map(amount::percent);
        let shares = ends.iter().map(|it| percent(it).unwrap_or("-".to_owned()));
        table.row(first.into_iter().chain(statistics.map(figure)).chain(shares));
    }
    let targets = all.iter().map(|it| Target::Timing { name: it.0.to_string(), is_long: false });
    let mut rows = Row::table(&table, targets)?;
    let columns = rows.iter().map(Row::width).max().unwrap_or(0) + 1;
    let plots = all.iter().map(|it| ValueAxis::new(&it.1.all).plot(0, 1));
    let plotted =
        Vec::from_iter(rows.drain(1..).zip(plots).map(|(row, plot)| row.with_plot(columns, plot)));
    rows.extend(plotted);
    rows.extend((rest > 0).then(|| Row::line(&format!("and {rest} more")).to(Target::Timings)));
    Ok(rows)
}

/// The counters and the gauges.
pub fn total_rows(trace: &Trace) -> Result<Vec<Row>> {
    let view = View::new(trace, trace.stats(&Filter::all(), 0), false);
    let Metrics { counters, gauges, .. } = &view.stats.totals;
    let lists = [
        (text::counters(&view), Vec::from_iter(counters.keys())),
        (text::gauges(&view), Vec::from_iter(gauges.keys())),
    ];
    let mut rows = Vec::new();
    for ((headings, cells), keys) in lists.into_iter().filter(|it| !it.1.is_empty()) {
        let mut table = Table::new(headings);
        for mut row in cells {
            row[0] = cut(&row[0], NAME_WIDTHS.1);
            table.row(row);
        }
        rows.push(Row::gap());
        rows.extend(Row::table(&table, keys.into_iter().cloned().map(Target::Total))?);
    }
    rows.extend(view.stats.warnings.iter().map(|it| Row::paragraph(&format!("warning: {it}"))));
    Ok(rows)
}
