//! The first screen: how each run ended, what was wrong then, and its figures.

use super::{figures, printed_by, time_of_day, titled};
use crate::{
    Result,
    print::{
        coverage::times_text,
        info::{
            in_flight, overdue,
            parts::{self, headline},
        },
        locks::stuck_text,
        table::Table,
    },
    view::{
        frame::Tab,
        page::{Page, Sections},
        row::{Place, Row, Target},
        text::{BAD, BOLD, GONE},
    },
};
use ringtape_decoder::{
    Record, Run, Trace, amount,
    stats::{Alike, Info, Metrics},
};

// The sections, from the top.
const ENDINGS: u8 = 0;
const TROUBLE: u8 = 1;
const TIMINGS: u8 = 2;
const TOTALS: u8 = 3;
const DETAILS: u8 = 4;

/// How many errors, open spans and timings come before the rest, so that 24 lines have some of each.
const FIRST_ERRORS: usize = 3;
const FIRST_SPANS: usize = 3;
const FIRST_TIMINGS: usize = 8;
/// How many runs, and how many of a run's open spans and sites of warnings, are listed at all.
const MAX_LISTED: usize = 200;

pub fn overview() -> Page {
    Page::new(Tab::Overview, "info".to_owned())
        .live()
        .section(ENDINGS, "runs", |trace| Ok(endings(trace)))
        .sections(TROUBLE, "errors and open requests", of_records)
        .sections(TIMINGS, "timings", |trace| {
            let timings = figures::timing_rows(trace, &Metrics::of(trace), Some(FIRST_TIMINGS))?;
            let gap = Vec::from_iter((!timings.is_empty()).then(Row::gap));
            Ok(vec![
                (TIMINGS, printed_by("stats", [gap, timings].concat())),
                (TOTALS, printed_by("stats", figures::total_rows(trace)?)),
            ])
        })
}

fn name_of(run: &Run) -> String {
    format!("{}, pid {}", run.program(), run.info.pid)
}

/// Where a run's events end.
fn end_of(trace: &Trace, run: &Run) -> Target {
    Target::Events(if trace.runs.len() == 1 { Place::Last } else { Place::Time(trace.end_of(run)) })
}

/// A row for how each run ended, the latest run first.
fn endings(trace: &Trace) -> Vec<Row> {
    let row = |run: &Run| {
        let ending = run.ending_text();
        let row =
            Row::paragraph(&format!("{}, {}", name_of(run), ending.lines().next().unwrap_or("")));
        row.styled(if run.has_failed() { BAD } else { BOLD }).to(end_of(trace, run))
    };
    let mut rows = Vec::from_iter(trace.runs().rev().take(MAX_LISTED).map(row));
    let rest = (trace.runs.len() - rows.len()) as u64;
    rows.extend(
        (rest > 0).then(|| Row::line(&format!("and {}", amount::counted(rest, "earlier run")))),
    );
    rows.push(
        Row::line(&times_text((trace.start(), trace.end()))).to(Target::Events(Place::First)),
    );
    rows
}

/// The sections that take reading the records.
fn of_records(trace: &Trace) -> Result<Sections> {
    let infos = trace.info();
    let counts = infos.iter().map(|it| &it.counts).sum();
    let whole_from =
        infos.iter().filter_map(|it| it.coverage.holes().last()).map(|it| it.until.0).max();
    let start = whole_from.map_or(Place::First, Place::Time);
    let summary = Row::paragraph(&format!("events: {}", parts::summary(&counts)));
    let (mut trouble, mut details) = (vec![summary.to(Target::Events(start))], Vec::new());
    let notes = trace.notes.all().into_iter().map(|it| Row::paragraph(&it).styled(GONE));
    let notes = Vec::from_iter(notes.map(|row| row.to(Target::Events(Place::First))));
    let (damage, remarks) =
        if trace.is_damaged() { (notes, Vec::new()) } else { (Vec::new(), notes) };
    trouble.extend(damage);
    for info in infos.iter().rev().take(MAX_LISTED) {
        let whose =
            if infos.len() > 1 { format!(" ({})", name_of(info.run)) } else { String::new() };
        let end = end_of(trace, info.run);
        for (all, lists) in
            [(&mut trouble, trouble_lists(info)?), (&mut details, detail_lists(info)?)]
        {
            for (title, rows) in lists {
                let or_end =
                    |row: Row| if row.target.is_some() { row } else { row.to(end.clone()) };
                all.extend(titled(&(title + &whose), rows.into_iter().map(or_end).collect()));
            }
        }
    }
    details.extend(titled("remarks", remarks));
    Ok(vec![(TROUBLE, trouble), (DETAILS, details)])
}

fn error_rows(errors: &[Record<'_>]) -> Result<Vec<Row>> {
    let mut table = Table::new(["", "", ""]);
    for error in errors {
        table.row([time_of_day(error.entry.time), error.entry.thread_label(), headline(error)]);
    }
    Row::table(&table, errors.iter().map(Target::events_at))
}

fn span_rows<'t>(info: &Info<'t>, spans: &[&Record<'t>]) -> Result<Vec<Row>> {
    let mut table = Table::new([">", ""]);
    for span in spans {
        let mark =
            info.in_flight.has_ended_in(span).then(|| format!("{}: ", in_flight::mark(info)));
        let age = amount::duration(info.in_flight.age_of(span));
        table.row([format!("for {age}"), mark.unwrap_or_default() + &headline(span)]);
    }
    Row::table(&table, spans.iter().map(|it| Target::events_at(it)))
}

fn paragraphs(lines: Vec<String>) -> Vec<Row> {
    lines.iter().map(|line| Row::paragraph(line)).collect()
}

/// What stands above the timings, as titles and rows.
fn trouble_lists(info: &Info<'_>) -> Result<Vec<(String, Vec<Row>)>> {
    let errors = &info.postmortem.last_errors;
    let open = &info.in_flight;
    let oldest = open.spans.iter().filter(|it| !open.has_ended_in(it));
    let room = FIRST_SPANS.max(open.ended_in.len());
    let spans = Vec::from_iter(open.spans_ended_in().chain(oldest).take(room));
    let limits = info.limits_reached.iter().map(|it| it.to_string());
    Ok(vec![
        (
            "limits".into(),
            paragraphs(limits.chain(info.cut_off.then(|| parts::CUT_OFF.into())).collect()),
        ),
        ("waiting for locks".into(), paragraphs(stuck_text(&info.stuck))),
        ("last errors".into(), error_rows(&errors[errors.len().saturating_sub(FIRST_ERRORS)..])?),
        (
            format!("in flight, {}", in_flight::summary(info).unwrap_or_default()),
            span_rows(info, &spans)?,
        ),
    ])
}

/// What stands below the figures.
fn detail_lists(info: &Info<'_>) -> Result<Vec<(String, Vec<Row>)>> {
    let (errors, spans) = (&info.postmortem.last_errors, &info.in_flight.spans);
    let spans =
        Vec::from_iter(spans.iter().take(if spans.len() > FIRST_SPANS { MAX_LISTED } else { 0 }));
    let (sites_title, sites) = parts::severe_sites(info, MAX_LISTED);
    let of_level = info.severe_sites.iter().take(MAX_LISTED).map(|it| Target::Matching {
        condition: format!("level={}", it.site.level.as_str()),
        place: Place::Last,
    });
    let (mut threads, mut lasts) = (Table::new(["", "", ""]), Vec::new());
    for alike in info.alike_threads().iter().chain(&info.culprit().map(|it| Alike(vec![it]))) {
        let name = match alike.0[..] {
            [only] => only.log.label(),
            ref all => format!("{} × {}", all.len(), alike.names()),
        };
        let open = alike.longest_open().open.last().map(|it| ("in ", it));
        if let Some((prefix, record)) = open.or(alike.last_event().map(|it| ("", it))) {
            threads.row([
                name,
                time_of_day(record.entry.time),
                format!("{prefix}{}", headline(record)),
            ]);
            lasts.push(Target::events_at(record));
        }
    }
    Ok(vec![
        ("where it ended".into(), Row::paragraphs(&parts::stack(info))),
        (overdue::TITLE.into(), paragraphs(overdue::lines(info, false))),
        (
            "earlier errors".into(),
            error_rows(&errors[..errors.len().saturating_sub(FIRST_ERRORS)])?,
        ),
        (sites_title.into(), Row::table(&sites, of_level)?),
        ("where each thread was last".into(), Row::table(&threads, lasts)?),
        ("open async spans, oldest first".into(), span_rows(info, &spans)?),
        ("the run".into(), Row::table(&parts::facts(info), [])?),
    ])
}
