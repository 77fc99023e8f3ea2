//! One timing: its distribution, its percentiles over time, its worst spans, and why they are slow.

use super::{figures::ValueAxis, printed_by, time_of_day, titled, total::OverTime};
use crate::{
    Result,
    print::{
        figures::Scale,
        hist, plot,
        slowest::{causes, text::UNCERTAIN_RANK},
        table::Table,
        why,
    },
    view::{
        frame::Tab,
        page::{Page, Sections},
        row::{Place, Row, SpanKey, Target, WordsWidth},
        text::BOLD,
    },
};
use ringtape_decoder::{
    Coverage, Filter, Histogram, Trace, amount,
    stats::{CoveredStretch, Question, Sites, Statistic, histograms_named, why::Above},
};
use ringtape_format::text::ShellWord;

// The sections, from the top.
const DISTRIBUTION: u8 = 0;
const OVER_TIME: u8 = 1;
const WORST: u8 = 2;
const WHY: u8 = 3;
const IN_FULL: u8 = 4;

const PLOT_LINES: usize = 3;
/// How many of the worst spans are listed: at first, and on request.
const SPANS: (usize, usize) = (5, 100);
/// With fewer samples of its totals, a run's spans show change over time better.
const MIN_SAMPLES: usize = 8;

pub fn timing(name: &str, is_long: bool) -> Page {
    let (word, count) = (ShellWord(name), if is_long { SPANS.1 } else { SPANS.0 });
    let [first, second, third, fourth] = [name; 4].map(str::to_owned);
    let mut page = Page::new(Tab::Timings, format!("hist {word}"))
        .live()
        .sections(DISTRIBUTION, "distribution", move |trace| distribution(trace, &first))
        .section(OVER_TIME, "over time", move |trace| over_time(trace, &second))
        .section(WORST, "worst spans", move |trace| worst(trace, &third, count))
        .section(WHY, "why", move |trace| reasons(trace, &fourth));
    page.longer = (!is_long).then(|| Target::Timing { name: name.to_owned(), is_long: true });
    page
}

fn scale_of(histogram: &Histogram) -> Scale {
    Scale { unit: histogram.key.unit, resolution: histogram.resolution }
}

fn distribution(trace: &Trace, name: &str) -> Result<Sections> {
    let histogram = trace.histogram(name, &Filter::all())?;
    let (values, scale) = (&histogram.all, scale_of(&histogram));
    let mut rows = Row::paragraphs(&Row::printed(|out| hist::write_head(trace, &histogram, out))?);
    rows[0] = rows[0].clone().styled(BOLD);
    let percentiles = [50.0, 90.0, 99.0, 99.9].map(Statistic::Percentile);
    let figure = |it| Some(format!("{it} {}", scale.text(values.figure(it)?)));
    let figures =
        Vec::from_iter(percentiles.into_iter().chain([Statistic::Max]).filter_map(figure));
    rows.push(Row::line(&figures.join("   ")));
    let axis = ValueAxis::new(values);
    let plots =
        (0..PLOT_LINES).rev().map(|line| axis.plot(line, PLOT_LINES)).chain([axis.labels(scale)]);
    rows.extend(plots.map(|plot| Row::plot("", "", WordsWidth::Columns(0), plot)));
    let in_full = Row::printed(|out| {
        hist::write_ladder(values, scale, out)?;
        plot::write(values, &histogram.ends, scale, out)
    })?;
    Ok(vec![
        (DISTRIBUTION, rows),
        (IN_FULL, titled("the distribution in full", Row::lines(&in_full))),
    ])
}

/// The sites of the spans that feed a timing. A timer or a plain histogram has none.
fn spans_of<'t>(trace: &'t Trace, name: &str) -> Result<Option<Sites<'t>>> {
    Ok(histograms_named(trace, name)?
        .first()
        .and_then(|key| Sites::of_span(trace, &key.name).some()))
}

fn over_time(trace: &Trace, name: &str) -> Result<Vec<Row>> {
    let is_sampled = trace.runs().all(|run| run.samples.len() >= MIN_SAMPLES);
    let spans = spans_of(trace, name)?.filter(|_| !is_sampled);
    let coverage = spans.as_ref().map(|it| Coverage::of_records(trace, &it.select(&Filter::all())));
    let coverage = coverage.unwrap_or_else(|| Coverage::of_window((trace.start(), trace.end())));
    // A moment from long ago would squeeze all else against the edge.
    let is_telling = |it: &CoveredStretch| it.until.0 - it.since.0 >= coverage.duration() / 20;
    let since =
        coverage.stretches().into_iter().find(is_telling).map_or(trace.start(), |it| it.since.0);
    let plots =
        OverTime { times: (since, trace.end().max(since)), is_partial: coverage.has_loss() };
    let question = Question {
        name,
        every: Some(plots.step()),
        from_events: spans.is_some(),
        ..Question::default()
    };
    let histogram = trace.measure(question, &Filter::all().between(since, u64::MAX))?;
    let steps = Vec::from_iter(histogram.steps.iter().flatten().filter(|it| it.values.count > 0));
    let row = |statistic: Statistic| {
        let values = steps
            .iter()
            .filter_map(|it| Some((&it.coverage, it.values.figure(statistic)?.as_f64())));
        plots.row(&statistic.to_string(), values, |it| amount::text(it, histogram.key.unit))
    };
    let statistics = [Statistic::Max, Statistic::Percentile(99.0), Statistic::Percentile(50.0)];
    Ok(plots.section(
        &format!("hist {}", ShellWord(name)),
        statistics.into_iter().filter_map(row).collect(),
    ))
}

fn worst(trace: &Trace, name: &str, count: usize) -> Result<Vec<Row>> {
    let Ok(slowest) = trace.slowest(name, count, &Filter::all()) else {
        return worst_values(trace, name);
    };
    let has_causes = slowest.spans.iter().any(|span| span.cause().is_some());
    let shown = |cells: [&str; 5]| {
        Vec::from_iter(
            cells
                .into_iter()
                .zip([true, has_causes, true, true, true])
                .filter(|it| it.1)
                .map(|it| it.0.to_owned()),
        )
    };
    let mut table = Table::new(shown([">worst", "cause", "started", "thread", "arguments"]));
    for span in &slowest.spans {
        let doubt = if span.is_rank_certain { "" } else { "? " };
        let length = doubt.to_owned() + &amount::duration(span.duration);
        let cause = span.cause().map_or("", causes::name);
        table.row(shown([
            &length,
            cause,
            &time_of_day(span.start),
            &span.thread.name,
            &span.message(),
        ]));
    }
    let targets = slowest
        .spans
        .iter()
        .map(|it| Target::Span { key: SpanKey::of_slow(name, it), is_long: false });
    let mut rows = listed(Row::table(&table, targets)?);
    if slowest.spans.iter().any(|span| !span.is_rank_certain) {
        rows.push(Row::line(UNCERTAIN_RANK).faint());
    }
    Ok(printed_by(&format!("slowest {} -n {count}", ShellWord(name)), rows))
}

/// The greatest values of a plain histogram, which has no spans.
fn worst_values(trace: &Trace, name: &str) -> Result<Vec<Row>> {
    let histogram = trace.histogram(name, &Filter::all())?;
    let mut table = Table::new([">worst", "came at", "thread"]);
    for it in &histogram.worst {
        table.row([&scale_of(&histogram).text(it.value), &time_of_day(it.time.0), &it.thread.name]);
    }
    let targets = histogram.worst.iter().map(|it| Target::Events(Place::Time(it.time.0)));
    Ok(listed(Row::table(&table, targets)?))
}

/// A table's rows as a section in which the cursor starts, or nothing if it has only a heading.
fn listed(mut rows: Vec<Row>) -> Vec<Row> {
    let Some(first) = rows.get_mut(1) else { return Vec::new() };
    first.is_start = true;
    rows.insert(0, Row::gap());
    rows
}

fn reasons(trace: &Trace, name: &str) -> Result<Vec<Row>> {
    if spans_of(trace, name)?.is_none() {
        return Ok(Vec::new());
    }
    let answer = trace.why(name, Above::default(), &Filter::all())?;
    let example = answer.tail.findings.example.as_ref().map(|it| {
        let key =
            SpanKey { name: name.to_owned(), end: it.end, duration: it.duration, has_site: true };
        Target::Span { key, is_long: false }
    });
    let lines = why::lines(trace, &answer, Above::default(), &|_| "press Enter".to_owned());
    let rows =
        lines.iter().filter(|it| !it.is_empty()).map(|it| Row::paragraph(it).to(example.clone()));
    Ok(titled("why", printed_by(&format!("why {}", ShellWord(name)), rows.collect())))
}
