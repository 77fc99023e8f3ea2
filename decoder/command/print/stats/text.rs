//! `stats` for people.

use super::{
    View,
    names::{self, ShortNames},
};
use crate::print::{
    coverage::{
        NAMED_PROGRAMS, STEP_HEADINGS, covers_text, programs_text, step_cells, times_text,
        with_programs,
    },
    ends::{self, EndColumns},
    figures::{owner_text, summary_cells, summary_headings},
    site::{short_place, with_example},
    table::Table,
    width,
};
use ringtape_decoder::{
    amount,
    source::Trace,
    stats::{Counter, Coverage, Gauge, Key, Metrics, Owner, Polls, SevereSite, SpanEnds},
};
use ringtape_format::{catalog::Unit, text::escape, totals::Sum, units::Bytes};
use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
};
use unicode_width::UnicodeWidthStr;

/// A counter with up to so many threads names them unasked.
const NAMED_THREADS: usize = 3;
/// A table with no more columns than this has more room for names.
const FEW_COLUMNS: usize = 6;
const COUNTER_HEADINGS: [&str; 2] = [">total", ">rate"];
const GAUGE_HEADINGS: [&str; 3] = [">last", ">min", ">max"];

/// The headings and the rows of a table that the report shows too.
pub type TableCells = (Vec<&'static str>, Vec<Vec<String>>);

/// A table after an empty line, or nothing if it has no rows.
fn write_section(
    headings: impl IntoIterator<Item: AsRef<str>>,
    rows: Vec<Vec<String>>,
    out: &mut impl Write,
) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let headings = Vec::from_iter(headings);
    let room = if headings.len() > FEW_COLUMNS { names::WIDTH } else { 2 * names::WIDTH };
    let mut table = Table::new(headings);
    // A name that is still too long gets a line of its own, and the figures go below it.
    for mut row in rows {
        if row[0].width() > room {
            table.row([std::mem::take(&mut row[0])]);
        }
        table.row(row);
    }
    writeln!(out)?;
    table.write(out)
}

fn write_head(trace: &Trace, times: (u64, u64), out: &mut impl Write) -> io::Result<()> {
    let runs = match &trace.runs[..] {
        [run] => format!("{}, pid {}, {}", run.program(), run.info.pid, run.ended().as_str()),
        runs => {
            let programs = BTreeSet::from_iter(runs.iter().map(|run| run.program()));
            format!(
                "{} runs of {}",
                runs.len(),
                amount::listed(programs.into_iter(), NAMED_PROGRAMS)
            )
        }
    };
    writeln!(out, "{}: {}", escape(&runs), times_text(times))
}

pub fn write(view: &View<'_>, out: &mut impl Write) -> io::Result<()> {
    write_head(view.trace, view.stats.totals.coverage.times(), out)?;
    for shortfall in &view.stats.warnings {
        writeln!(out, "warning: {}", escape(shortfall))?;
    }
    let metrics = &view.stats.totals;
    if metrics.counters.is_empty() && metrics.gauges.is_empty() && metrics.histograms.is_empty() {
        writeln!(out, "\nno counter, gauge or histogram was updated")?;
    }
    for (headings, rows) in [counters(view), gauges(view)] {
        write_section(headings, rows, out)?;
    }
    write_histograms(view, out)?;
    write_ends(view, out)?;
    write_polls(view, out)?;
    let (headings, rows) = debug_counters(view);
    write_section(headings, rows, out)?;
    write_severe_sites(view, out)?;
    write_sites(view, out)
}

/// What a total covers, and how many of its updates were dropped.
fn covers(coverage: &Coverage, dropped: u64) -> String {
    match dropped {
        0 => covers_text(coverage),
        _ => format!(
            "{}, less {}",
            covers_text(coverage),
            amount::counted(dropped, "dropped update")
        ),
    }
}

fn counter_cells(counter: &Counter, part: &Sum, unit: Unit) -> Vec<String> {
    let rate = counter.rate(part).map_or("-".to_owned(), |rate| amount::rate(rate, unit));
    vec![amount::of(part, unit), rate]
}

fn gauge_cells(gauge: &Gauge, unit: Unit) -> Vec<String> {
    [gauge.last, gauge.min, gauge.max].map(|it| amount::of(it, unit)).into()
}

pub fn gauges(view: &View<'_>) -> TableCells {
    let row = |(key, gauge): (&Key, &Gauge)| {
        let covers = covers(&gauge.coverage, gauge.dropped);
        [vec![key.to_string()], gauge_cells(gauge, key.unit), vec![covers]].concat()
    };
    let headings = [&["gauge"][..], &GAUGE_HEADINGS, &["covers"]].concat();
    (headings, view.stats.totals.gauges.iter().map(row).collect())
}

pub fn counters(view: &View<'_>) -> TableCells {
    let mut rows = Vec::new();
    for (key, counter) in &view.stats.totals.counters {
        let mut row =
            [vec![key.to_string()], counter_cells(counter, &counter.total, key.unit)].concat();
        row.extend(view.rates_now.as_ref().map(|rates| {
            rates.get(key).map_or("-".to_owned(), |&rate| amount::rate(rate, key.unit))
        }));
        row.extend([covers(&counter.coverage, counter.dropped), shares(counter, key.unit)]);
        rows.push(row);
        for (owner, part) in counter.threads.iter().filter(|_| view.by_thread) {
            let thread = format!("  {}", owner_text(view.trace, owner));
            rows.push([vec![thread], counter_cells(counter, part, key.unit)].concat());
        }
    }
    let now = if view.rates_now.is_some() { &[">rate now"][..] } else { &[] };
    ([&["counter"][..], &COUNTER_HEADINGS, now, &["covers", "by thread"]].concat(), rows)
}

/// The threads that counted most, such as `feed 75%, main 25%`.
fn shares(counter: &Counter, unit: Unit) -> String {
    let threads = counter.largest_parts();
    let share = |part| {
        counter.percent(part).map_or_else(|| amount::of(part, unit), |it| format!("{it:.0}%"))
    };
    let name = |owner: &Owner| match threads.iter().filter(|it| it.0.name == owner.name).count() {
        1 => owner.name.clone(),
        _ => format!("{}/{}", owner.name, owner.tid),
    };
    let named =
        threads.iter().take(NAMED_THREADS).map(|(owner, part)| match owner.earlier_threads {
            0 if threads.len() == 1 => owner.name.clone(),
            0 => format!("{} {}", name(owner), share(part)),
            earlier => format!("{} and {earlier} before it {}", name(owner), share(part)),
        });
    let more = threads.len().checked_sub(NAMED_THREADS).filter(|&more| more > 0);
    Vec::from_iter(named.chain(more.map(|more| format!("{more} more")))).join(", ")
}

fn write_histograms(view: &View<'_>, out: &mut impl Write) -> io::Result<()> {
    let (mut rows, names) = (Vec::new(), ShortNames::new(view.trace));
    for (key, histogram) in &view.stats.totals.histograms {
        let mut covers = covers(&histogram.coverage, histogram.dropped);
        if let lacking @ 1.. = histogram.all.unbucketed() {
            covers += &format!("; percentiles lack {}", amount::counted(lacking, "value"));
        }
        rows.push(
            [vec![names.of_key(key)], summary_cells(&histogram.all, key.unit), vec![covers]]
                .concat(),
        );
        for (owner, part) in &histogram.threads {
            let thread = format!("  {}", owner_text(view.trace, owner));
            rows.push([vec![thread], summary_cells(&part.values, key.unit)].concat());
        }
    }
    write_section(
        [vec!["histogram".into()], summary_headings(), vec!["covers".into()]].concat(),
        rows,
        out,
    )
}

/// The spans that have deadlines, failures or refused starts.
fn write_ends(view: &View<'_>, out: &mut impl Write) -> io::Result<()> {
    let is_notable =
        |it: &SpanEnds| it.missed.is_some() || it.failed > Some(0) || it.refused_starts > 0;
    let all =
        Vec::from_iter(view.stats.totals.histograms.iter().filter(|it| is_notable(&it.1.ends)));
    let (columns, names) =
        (EndColumns::of(all.iter().map(|it| &it.1.ends)), ShortNames::new(view.trace));
    let has_deadline = all.iter().any(|it| it.1.ends.deadline.is_some());
    let row = |name: String, ends: &SpanEnds| {
        let deadline = has_deadline.then(|| ends::deadline_text(ends).unwrap_or("-".to_owned()));
        let first = [name, amount::count(ends.spans)].into_iter().chain(deadline);
        Vec::from_iter(first.chain(columns.cells(ends)).chain(ends::refused_text(ends)))
    };
    let mut rows = Vec::new();
    for (key, total) in &all {
        rows.push(row(names.of_key(key), &total.ends));
        for (owner, part) in &total.threads {
            rows.push(row(format!("  {}", owner_text(view.trace, owner)), &part.ends));
        }
    }
    let first = ["span", ">count"].into_iter().chain(has_deadline.then_some(">deadline"));
    write_section(
        first.map(String::from).chain(columns.headings()).chain([String::new()]),
        rows,
        out,
    )
}

fn write_polls(view: &View<'_>, out: &mut impl Write) -> io::Result<()> {
    let (mut rows, names) = (Vec::new(), ShortNames::new(view.trace));
    let all = view.stats.totals.histograms.iter();
    for (key, histogram) in
        all.filter(|(_, it)| it.polls.cancelled.count > 0 || it.polls.longest.count > 0)
    {
        let (polls @ Polls { cancelled, busy, longest }, mut row) =
            (&histogram.polls, vec![names.of_key(key)]);
        row.push(match (cancelled.exactly(), cancelled.count) {
            (Some(count), _) => amount::count(count),
            (None, 0) => "unknown".to_owned(),
            (None, count) => format!("at least {}", amount::count(count)),
        });
        if let Some(mean) = busy.checked_div(longest.count) {
            row.extend([mean, longest.max.as_u64()].map(amount::duration));
        }
        if let count @ 1.. = polls.blocking() {
            let limit = amount::duration(Polls::BLOCKING);
            row.push(format!("{} held a thread for over {limit}", amount::count(count)));
        }
        rows.push(row);
    }
    let cancelled = if view.trace.omits_cancelled { ">cancelled, left out" } else { ">cancelled" };
    write_section(["async span", cancelled, ">mean busy", ">longest poll", ""], rows, out)
}

pub fn debug_counters(view: &View<'_>) -> TableCells {
    let mut rows = Vec::new();
    for counter in &view.stats.totals.debug_counters {
        let name = match view.trace.runs.len() {
            1 => counter.name.clone(),
            _ => format!("{} of pid {}", counter.name, counter.pid),
        };
        // The figures have no separators, as they go into RINGTAPE_DEBUG_COUNTER.
        let [count, skip, limit] =
            [counter.count, counter.skip, counter.limit].map(|it| it.to_string());
        rows.push(vec![name, count, skip, limit, covers_text(&counter.coverage)]);
    }
    (vec!["debug counter", ">count", ">skip", ">limit", "covers"], rows)
}

fn write_severe_sites(view: &View<'_>, out: &mut impl Write) -> io::Result<()> {
    let row = |it: &SevereSite<'_>| {
        let (place, events) = (it.place(), amount::count(it.events));
        let title = with_example(it.site, it.name, it.example.as_deref());
        let cells = [&*short_place(&place), it.level, &events, &covers_text(&it.coverage), &title];
        cells.map(String::from).into()
    };
    let headings = ["warning or error", "level", ">events", "covers", "message"];
    write_section(headings, view.stats.severe_sites.iter().map(row).collect(), out)
}

/// How many columns the example of a message has in the table of call sites.
const EXAMPLE_WIDTH: usize = 48;

fn write_sites(view: &View<'_>, out: &mut impl Write) -> io::Result<()> {
    let (mut rows, names) = (Vec::new(), ShortNames::new(view.trace));
    for busy in &view.stats.sites {
        let title = with_example(busy.site, &busy.name, busy.example.as_deref());
        let mut message = title.replacen(&busy.site.name, &names.of(&busy.site.name), 1);
        if let Some(skipped) = busy.skipped {
            message += &format!(" ({} skipped)", amount::count(skipped));
        }
        let formatted = &busy.formatted_at_call;
        if busy.example.is_some() {
            message = width::cut(&message, EXAMPLE_WIDTH);
        } else if !formatted.is_empty() {
            message += &format!("  [formatted at the call: {}]", formatted.join(", "));
        }
        rows.push(vec![
            match busy.site.line {
                0 => busy.site.target.clone(),
                line => short_place(&format!("{}:{line}", busy.site.file)),
            },
            amount::count(busy.events),
            Bytes(busy.bytes).to_string(),
            format!("{:.1}%", busy.share * 100.0),
            // A site has all that its threads still hold, also from before the other threads' histories
            // begin.
            match busy.coverage.holes() {
                [] => covers_text(&busy.coverage),
                _ => with_programs("surviving events".to_owned(), &busy.coverage),
            },
            message,
        ]);
    }
    write_section(["call site", ">events", ">size", ">share", "covers", "message"], rows, out)
}

/// Each name's steps, one below the other.
pub fn write_steps(
    trace: &Trace,
    steps: impl Iterator<Item = Metrics>,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut kinds: [BTreeMap<Key, Vec<Vec<String>>>; 3] = Default::default();
    let (mut times, names) = (None, ShortNames::new(trace));
    let columns = EndColumns::of(Metrics::of(trace).histograms.values().map(|it| &it.ends));
    for step in steps {
        let during = step.coverage.times();
        times.get_or_insert(during).1 = during.1;
        let mut add = |kind: usize, key: &Key, coverage: &Coverage, mut cells: Vec<String>| {
            cells.push(programs_text(coverage).unwrap_or_default());
            let rows = kinds[kind].entry(key.clone()).or_default();
            let name = match kind {
                _ if !rows.is_empty() => String::new(),
                2 => names.of_key(key),
                _ => key.to_string(),
            };
            rows.push([vec![name], step_cells(coverage).into(), cells].concat());
        };
        step.counters.iter().for_each(|(key, it)| {
            add(0, key, &it.coverage, counter_cells(it, &it.total, key.unit))
        });
        step.gauges
            .iter()
            .for_each(|(key, it)| add(1, key, &it.coverage, gauge_cells(it, key.unit)));
        for (key, it) in &step.histograms {
            let cells = [summary_cells(&it.all, key.unit), columns.cells(&it.ends)];
            add(2, key, &it.coverage, cells.concat());
        }
    }
    let Some(times) = times else { return writeln!(out, "no totals were sampled in that time") };
    write_head(trace, times, out)?;
    let headings = [
        ("counter", COUNTER_HEADINGS.map(String::from).into()),
        ("gauge", GAUGE_HEADINGS.map(String::from).into()),
        ("histogram", [summary_headings(), columns.headings()].concat()),
    ];
    for ((kind, figures), rows) in headings.into_iter().zip(kinds) {
        let headings = [kind]
            .into_iter()
            .chain(STEP_HEADINGS)
            .chain(figures.iter().map(String::as_str))
            .chain([""]);
        write_section(headings, rows.into_values().flatten().collect(), out)?;
    }
    Ok(())
}
