//! Histograms: their figures, and three charts of each.

use super::{
    Report,
    axis::{self, Axis},
    series::Series,
    survey::may_be_span,
    words::{Text, covers, figure, left_out, time_of_day},
};
use crate::print::{
    ends,
    figures::{summary_cells, summary_headings},
    table::Table,
};
use maud::{Markup, html};
use ringtape_decoder::{
    amount::{counted, duration},
    stats::{Distribution, HistogramTotal, Key, Metrics, SpanLabels, Statistic},
    stream::is_span,
};
use ringtape_format::catalog::Unit;
use std::{cell::LazyCell, cmp::Reverse};

const MAX_CHARTED: usize = 24;
/// How many histograms without charts get a row of figures.
const MAX_LISTED: usize = 300;
const MAX_HOLES: usize = 100;
const BARS: usize = 60;
/// The segments of a percentile curve.
const STEPS: u32 = 120;

/// The histograms that have values: times before other units, and the greatest sum first.
fn ranked(metrics: &Metrics) -> Vec<(&Key, &HistogramTotal)> {
    let mut all = Vec::from_iter(metrics.histograms.iter().filter(|(_, it)| it.all.count > 0));
    // A single value, such as that of a span around `main`, makes no curve.
    all.sort_by_cached_key(|(key, it)| {
        Reverse((
            it.all.count > 1,
            key.unit == Unit::Nanoseconds,
            it.all.sum.as_f64().abs() as u128,
        ))
    });
    all
}

/// The histograms that get charts, in the page's order.
pub fn charted(metrics: &Metrics) -> Vec<&Key> {
    ranked(metrics).into_iter().take(MAX_CHARTED).map(|(key, _)| key).collect()
}

pub fn section(report: &Report<'_>) -> Option<Markup> {
    let all = ranked(report.metrics);
    let (charted, listed) = all.split_at(all.len().min(MAX_CHARTED));
    (!all.is_empty()).then(|| {
        html! {
            @for (key, histogram) in charted { (card(report, key, histogram)) }
            @if !listed.is_empty() { (table(report, listed)) }
        }
    })
}

fn table(report: &Report<'_>, listed: &[(&Key, &HistogramTotal)]) -> Markup {
    let mut table = Table::new(["name".to_owned()].into_iter().chain(summary_headings()));
    for (key, histogram) in listed.iter().take(MAX_LISTED) {
        table.row([key.to_string()].into_iter().chain(summary_cells(&histogram.all, key.unit)));
        ends::sentences(&histogram.ends).iter().for_each(|words| table.row([words]));
        if let Some(words) = outlasting(report, key, histogram) {
            table.row([&words]);
        }
    }
    let is_whole = listed.iter().all(|(_, it)| it.coverage.is_whole_run());
    html! {
        div.card {
            h3 { "Other histograms " (covers(is_whole)) }
            (table)
            (left_out(listed.len(), MAX_LISTED, "histogram", "stats"))
        }
    }
}

/// Says so if spans of a histogram have been open for longer than any that it counts took.
fn outlasting(report: &Report<'_>, key: &Key, histogram: &HistogramTotal) -> Option<String> {
    let mut longer = Vec::new();
    for info in report.survey.runs.iter().filter(|_| may_be_span(key)) {
        // In a file that is cut off, a plain span without an end may well have had one.
        let plain = info.threads.iter().filter(|_| !info.cut_off).flat_map(|it| &it.tail.open);
        let labels = LazyCell::new(|| SpanLabels::new(info.run));
        for span in info.in_flight.spans.iter().chain(plain) {
            let age = info.in_flight.age_of(span);
            if let Some(site) = span.site().filter(|site| is_span(site) && site.name == key.name)
                && age > histogram.all.max.as_u64()
                && labels.of(site, &span.payload) == key.labels
            {
                longer.push((age, span));
            }
        }
    }
    let (age, oldest) = longer.iter().max_by_key(|(age, _)| *age)?;
    let (count, id) = (counted(longer.len() as u64, "span"), oldest.span_id().unwrap_or_default());
    Some(format!(
        "Not counted: {count} still open, and longer than this maximum. The oldest, {id}, has lasted {}.",
        duration(*age)
    ))
}

fn card(report: &Report<'_>, key: &Key, histogram: &HistogramTotal) -> Markup {
    let values = &histogram.all;
    let scale = Axis::of(values, key.unit);
    // One deadline is a line in the charts, if it lies among the values.
    let deadline = histogram.ends.deadline.filter(|(least, greatest)| least == greatest);
    let deadline = deadline
        .map(|it| it.0)
        .filter(|it| (values.min.as_u64()..=values.max.as_u64()).contains(it));
    let deadline = deadline.map(|it| it as f64);
    let unbucketed = values.unbucketed();
    let names = ["count".to_owned()].into_iter().chain(Statistic::usual().map(|it| it.to_string()));
    let figures = names.zip(summary_cells(values, key.unit));
    html! {
        article.card.timing {
            h3 { code { (Text::line(&key.to_string())) } " " (covers(histogram.coverage.is_whole_run())) }
            dl.figures { @for (name, value) in figures { (figure(&name, value)) } }
            @for words in ends::sentences(&histogram.ends) { p.sentence { (words) "." } }
            @if let Some(words) = outlasting(report, key, histogram) { p.notice.warn { (words) } }
            @if unbucketed > 0 {
                p.notice.warn {
                    "The totals ran out of room: percentiles and charts lack " (counted(unbucketed, "value")) "."
                }
            }
            @if values.bucketed() > 1 {
                div.charts {
                    figure {
                        figcaption { "Histogram " (covers(histogram.coverage.is_whole_run())) }
                        (bars(values, &scale, deadline))
                        @if deadline.is_some() { p.aside.legend { span.key.bad { "deadline" } } }
                    }
                    figure {
                        figcaption { "Percentiles " (covers(histogram.coverage.is_whole_run())) }
                        (curve(values, &scale, deadline))
                    }
                    figure { (over_time(report.survey.series(key), values.bucketed(), &scale)) }
                }
            }
        }
    }
}

fn deadline_line(ends: [(f64, f64); 2]) -> Markup {
    html! { path.line.bad.deadline d=(axis::path(ends.into_iter(), "")) {} }
}

/// The chart of a distribution as bars. Both axes are logarithmic, so that a handful of outliers shows
/// beside millions.
fn bars(values: &Distribution, scale: &Axis, deadline: Option<f64>) -> Markup {
    let (mut counts, width) = ([0u64; BARS], 100.0 / BARS as f64);
    for &(value, count) in &values.values {
        let bar = &mut counts[((scale.place(value.as_f64()) / width) as usize).min(BARS - 1)];
        *bar = bar.saturating_add(count);
    }
    let height = Axis::counts(counts.into_iter().fold(1, u64::max));
    let filled = counts.iter().enumerate().filter(|&(_, &count)| count > 0);
    let path =
        filled.map(|(at, &it)| axis::bar(at as f64 * width, width * 0.85, height.depth(it as f64)));
    let drawing = html! {
        path.area d=(String::from_iter(path)) {}
        @if let Some(x) = deadline.map(|it| scale.place(it)) { (deadline_line([(x, 0.0), (x, 100.0)])) }
    };
    axis::plot("How many values are of each size", scale, &height, &drawing, &[])
}

/// The chart of the percentiles. Each nine of a percentile gets the same width.
fn curve(values: &Distribution, scale: &Axis, deadline: Option<f64>) -> Markup {
    let nines = (values.bucketed() as f64).log10().ceil().max(1.0);
    let x = Axis::nines(nines as usize);
    let steps = || (0..=STEPS).map(|step| nines * f64::from(step) / f64::from(STEPS));
    let mut percents = Vec::from_iter(steps().map(|it| 100.0 - 100.0 / 10f64.powf(it)));
    percents[STEPS as usize] = 100.0;
    let found = values.percentiles(&percents).unwrap_or_default();
    let points =
        steps().zip(found).map(|(step, value)| (x.place(step), scale.depth(value.as_f64())));
    let drawing = html! {
        path.line d=(axis::path(points, "")) {}
        @if let Some(y) = deadline.map(|it| scale.depth(it)) { (deadline_line([(0.0, y), (100.0, y)])) }
    };
    axis::plot("The value at each percentile", &x, scale, &drawing, &[])
}

/// The chart over time. It has dots, as a line would run across the times that have no value.
fn over_time(series: Option<&Series>, count: u64, scale: &Axis) -> Markup {
    let Some((series, (first, last))) = series.and_then(|it| Some((it, it.times?))) else {
        return html! {
            figcaption { "Over time" }
            p.aside {
                "This chart needs ordinary spans that are not yet "
                "overwritten, or an archive, which samples every histogram as the run goes."
            }
        };
    };
    let (x, points) = (Axis::elapsed(last - first), series.points());
    let layers = [("max", "bad", 2), ("p99", "amber", 1), ("p50", "", 0)];
    let dots = |layer: usize| {
        let place = |(time, values): &(u64, [f64; 3])| {
            (x.place((time - first) as f64), scale.depth(values[layer]))
        };
        axis::path(points.iter().map(place), "h0")
    };
    let drawing = html! { @for (_, tone, layer) in layers { path.dots.(tone) d=(dots(layer)) {} } };
    let holes = series.coverage.holes().iter().filter(|it| it.until.0 > first && it.since.0 < last);
    let place = |time: u64| x.place(time.saturating_sub(first) as f64);
    let holes =
        Vec::from_iter(holes.take(MAX_HOLES).map(|it| (place(it.since.0), place(it.until.0))));
    let is_whole = series.count >= count;
    html! {
        figcaption { "Over time " (covers(is_whole)) }
        (axis::plot("The median, p99 and maximum over time", &x, scale, &drawing, &holes))
        p.aside.legend {
            @for (name, tone, _) in layers { span.key.(tone) { (name) } }
            @if !holes.is_empty() { span.key.gone { "gone" } }
            span title=(counted(series.count, "value")) { "from " (time_of_day(first)) }
        }
    }
}
