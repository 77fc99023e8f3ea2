//! The searchable table: which records it has, and what it says of the others.

use super::{
    Report,
    events::{self, EventRow},
    runs,
    words::{Text, coverage_note, covers, time_of_day},
};
use maud::{Markup, html};
use ringtape_decoder::{
    amount::{self, counted},
    source::{Run, Trace},
    spans::{Direction, Start},
    stats::Coverage,
    stream::{Entry, Filter, Matcher, Record},
};
use ringtape_format::{level::Level, order::OrderBy};
use std::collections::HashSet;

/// How many of the last events the table has, over all runs.
const MAX_LATEST: usize = 1500;
/// How many of the spans that are named elsewhere on the page get a row too.
const MAX_NAMED: usize = 300;

/// The last events of a run.
pub struct Latest<'t> {
    pub run: &'t Run,
    pub records: Vec<Record<'t>>,
    /// Whether the files hold earlier events.
    is_cut: bool,
}

/// The last events of each run that is shown. Each run has its own room, so that a chatty run pushes no
/// other off the page.
pub fn latest<'t>(trace: &'t Trace, listed: &Filter) -> Vec<Latest<'t>> {
    let shown = runs::chosen(trace);
    let count = MAX_LATEST / shown.len().max(1);
    let of_run = |run: &'t Run| {
        let mut all = trace.read(&listed.clone().in_run(run), Start::Edge, Direction::Backwards);
        let mut records = Vec::from_iter(all.by_ref().take(count));
        records.reverse();
        Latest { run, records, is_cut: all.next().is_some() }
    };
    shown.into_iter().map(of_run).collect()
}

/// What tells an alarm from all others, whichever read it came from.
pub fn identity(entry: &Entry<'_>) -> (usize, u32, u64, u64, &'static str) {
    (entry.run.index, entry.thread.serial, entry.number, entry.time, entry.kind_name())
}

/// The section with the table. `named` are the spans that other sections speak of, the most telling
/// first.
pub fn section<'t>(
    report: &Report<'t>,
    latest: &[Latest<'t>],
    named: &[&Record<'t>],
    chosen: &Filter,
) -> Markup {
    let (trace, rows) = (report.trace, rows(report, latest, named, chosen));
    let conditions =
        Vec::from_iter(chosen.conditions().iter().map(|it| it.to_string())).join(" and ");
    let is_partial = latest.iter().any(|it| it.is_cut) || latest.len() < trace.runs.len();
    let count: usize = latest.iter().map(|it| it.records.len()).sum();
    let coverage = Coverage::of_records(trace, &Filter::all());
    let sites = report.survey.runs.iter().flat_map(|it| &it.severe_sites);
    let recorded = sites.fold(0, |sum, site| site.events.saturating_add(sum));
    html! {
        div.card {
            @if !conditions.is_empty() { p { "Only events with " code { (Text::paragraph(&conditions)) } " are listed." } }
            @if rows.is_empty() {
                p { @if conditions.is_empty() && coverage.is_whole_run() { "No events were recorded." } @else { "There are none." } }
            } @else {
                p {
                    @if !(is_partial && coverage.is_whole_run()) { (covers(coverage.is_whole_run())) " " }
                    @if is_partial {
                        "Only the last " (amount::count(count as u64)) " events are here, and some earlier "
                        "warnings, errors and marks of loss. " code { "ringtape cat" } " prints the rest."
                    } @else if conditions.is_empty() { "Every event that the trace holds." }
                    @if let gone @ 1.. = recorded.saturating_sub(report.survey.alarms.severe_count) {
                        " Of " (amount::count(recorded)) " warnings and errors, the trace lacks " (amount::count(gone)) "."
                    }
                }
                (coverage_note(trace, &coverage))
                (search())
                div #table.tall tabindex="0" { (events::table(report, rows.into_iter())) }
            }
        }
    }
}

fn rows<'a, 't>(
    report: &'a Report<'t>,
    latest: &'a [Latest<'t>],
    named: &[&'a Record<'t>],
    chosen: &Filter,
) -> Vec<EventRow<'a, 't>> {
    let (alarms, matcher) = (&report.survey.alarms, Matcher::new(report.trace, chosen));
    let last = latest.iter().flat_map(|it| &it.records);
    let mut listed: HashSet<_> = last.clone().filter_map(|it| it.entry.span_id()).collect();
    let is_new = |span: &&Record<'_>| {
        matcher.matches(&span.record()) && span.entry.span_id().is_some_and(|id| listed.insert(id))
    };
    let spans = named.iter().copied().filter(is_new).take(MAX_NAMED);
    // Among equal times the order stays: an alarm, the gap after it, the cut, the last events.
    let row = |record: &'a Record<'t>| (record.entry.time, EventRow::from(record));
    let mut rows = Vec::from_iter(alarms.kept().chain(spans).map(row));
    rows.extend(alarms.gaps().map(|((since, until), what)| {
        (since, EventRow::Cut(format!("{what} left out, from here to {}.", time_of_day(until))))
    }));
    for Latest { run, records, .. } in latest.iter().filter(|it| it.is_cut) {
        let whose = match report.trace.runs.len() {
            1 => String::new(),
            _ => format!(" of process {}", run.info.pid),
        };
        let words =
            format!("The last {}{whose} begin here.", counted(records.len() as u64, "event"));
        rows.extend(records.first().map(|first| (first.entry.time, EventRow::Cut(words))));
    }
    rows.extend(last.map(row));
    rows.order_by_key(|&(time, _)| time);
    rows.into_iter().map(|(_, row)| row).collect()
}

/// The search box. It is hidden until the page's script runs, as it needs the script.
fn search() -> Markup {
    let levels = [Level::Error, Level::Warn, Level::Info, Level::Debug];
    html! {
        div #search.search hidden {
            input #query type="search" aria-label="Search the events" spellcheck="false" autocapitalize="off"
                placeholder="Search: words, \"a phrase\", id=17, or a span's id";
            select #level aria-label="Level" {
                option value=(u8::MAX) { "All levels" }
                @for level in levels { option value=(level as u8) { (level.as_str()) " and above" } }
            }
            select #thread aria-label="Thread" { option value="" { "All threads" } }
            output #count.aside {}
        }
    }
}
