//! How each run ended: the thread that ended it, its last errors and events, its threads and facts.

use super::{
    Report, events, in_flight,
    listing::Latest,
    words::{Text, figure, left_out, time_of_day},
};
use crate::print::{
    info::{overdue, parts},
    locks::stuck_text,
};
use maud::{Markup, Render, html};
use ringtape_decoder::{
    amount::{self, duration},
    source::{Ended, Run, Trace},
    stats::{Alike, Info},
    stream::Counts,
};
use ringtape_format::order::OrderBy;
use std::cmp::Reverse;

const MAX_RUNS: usize = 12;
const MAX_THREADS: usize = 32;
const LAST_EVENTS: usize = 8;
/// How many of a thread's open scopes are named: the innermost.
const MAX_OPEN: usize = 6;
const MAX_SITES: usize = 10;
/// The bytes of the page that the ending's words and backtrace may take.
const ENDING_ROOM: usize = 12_000;

/// The runs that the page has room for: those that ended badly first, then the newest.
pub fn chosen(trace: &Trace) -> Vec<&Run> {
    let mut runs = Vec::from_iter(&trace.runs);
    runs.order_by_key(|run| Reverse((run.has_failed(), run.index)));
    runs.truncate(MAX_RUNS);
    runs
}

/// The name of a run's program. A redacted trace may lack the name.
pub fn program(run: &Run) -> String {
    Some(run.program()).filter(|name| !name.is_empty()).unwrap_or_else(|| "A program".to_owned())
}

pub fn section(report: &Report<'_>, latest: &[Latest<'_>]) -> Markup {
    html! {
        @for it in latest { (card(report, &report.survey.runs[it.run.index], it)) }
        (left_out(report.trace.runs.len(), MAX_RUNS, "run", "info"))
    }
}

fn card(report: &Report<'_>, info: &Info<'_>, latest: &Latest<'_>) -> Markup {
    let Info { run, setup, postmortem, last_seen, counts, .. } = info;
    let tone = match postmortem.ended {
        _ if run.has_failed() => "bad",
        Ended::Exit => "good",
        _ => "",
    };
    let last = &latest.records[latest.records.len().saturating_sub(LAST_EVENTS)..];
    let is_open = report.trace.runs.len() == 1 || run.has_failed();
    let events = |title, records: &[_]| {
        let table = || events::table(report, records.iter().map(Into::into));
        html! { @if !records.is_empty() { (fold(title, is_open, table())) } }
    };
    let (severe_title, severe) = parts::severe_sites(info, MAX_SITES);
    html! {
        article.card.verdict.(tone) {
            h3 { (Text::line(&program(run))) " " (Text::paragraph(&postmortem.ending)) }
            dl.figures {
                (figure("Process", setup.pid))
                (figure("Last seen", time_of_day(last_seen.0)))
                (figure("After", duration(last_seen.0.saturating_sub(setup.started.0))))
                (figure("Threads", amount::count(info.threads.len() as u64)))
                (figure("Events kept", amount::count(counts.kept)))
                (figure("Events lost", losses(counts)))
                @if postmortem.panics > 0 { (figure("Panics caught", amount::count(postmortem.panics))) }
            }
            @if info.cut_off { p.notice.warn.sentence { (parts::CUT_OFF) "." } }
            (in_flight::headline(info))
            (culprit(report, info))
            @for line in stuck_text(&info.stuck) { div.mono { (Text::paragraph(&line)) } }
            @if !info.overdue.is_empty() {
                @let lines = overdue::lines(info, false).join("\n");
                (fold(overdue::TITLE, is_open, html! { div.long.mono tabindex="0" { (Text::lines(&lines, ENDING_ROOM)) } }))
            }
            (events("last errors", &postmortem.last_errors))
            @if !severe.rows().is_empty() { (fold(severe_title, false, severe)) }
            @if !info.in_flight.spans.is_empty() {
                (fold("open async spans", is_open, in_flight::lists(info, report.trace.runs.len().min(MAX_RUNS))))
            }
            (events("last events", last))
            @if !info.threads.is_empty() { (fold("threads", is_open, threads(report, info))) }
            (fold("about the run", false, parts::facts(info)))
        }
    }
}

/// A part of a card that can be opened and closed.
fn fold(title: &str, is_open: bool, body: impl Render) -> Markup {
    html! { details.more open[is_open] { summary { (title) } (body) } }
}

/// The thread that ended the run, with its stack.
fn culprit(report: &Report<'_>, info: &Info<'_>) -> Markup {
    let stack = parts::stack(info);
    html! {
        @if let Some(thread) = info.culprit() {
            p { "Ended by thread " b { (Text::line(&report.layout.thread(info.run, thread.log))) } }
            div.lines { (parts::whereabouts(&Alike(vec![thread]), None, MAX_OPEN, time_of_day)) }
        }
        @if !stack.is_empty() { div.long.mono tabindex="0" { (Text::lines(&stack, ENDING_ROOM)) } }
    }
}

fn losses(counts: &Counts) -> Markup {
    let causes = parts::losses(counts, amount::count);
    html! {
        @match (counts.lost(), counts.may_lack_more) {
            (0, false) => "none",
            (0, true) => span.warn { "unknown" },
            (_, is_least) => span.warn { @if is_least { "at least " } (causes) },
        }
    }
}

fn threads(report: &Report<'_>, info: &Info<'_>) -> Markup {
    let mut rows = info.alike_threads();
    if rows.len() >= MAX_THREADS {
        rows.order_by_key(|Alike(it)| {
            Reverse((!it[0].tail.open.is_empty(), it.len(), it[0].log.written))
        });
    }
    rows.splice(..0, info.culprit().map(|thread| Alike(vec![thread])));
    rows.truncate(MAX_THREADS);
    html! {
        div.scroll { table.threads {
            thead { tr {
                th { "Thread" }
                th { "Events over the run " span.key { "kept" } span.key.gone { "gone" } }
                th.number { "Kept" } th.number { "Lost" } th { "Open spans, and last event" }
            } }
            tbody { @for alike in &rows { (thread_row(report, info.run, alike)) } }
        } }
        @if info.of_unknown_threads.lost() > 0 {
            p.aside { "Threads that left no trace of who they were: " (losses(&info.of_unknown_threads)) "." }
        }
        (left_out(info.threads.len(), rows.iter().map(|it| it.0.len()).sum(), "thread", "info"))
    }
}

fn thread_row(report: &Report<'_>, run: &Run, alike: &Alike<'_, '_>) -> Markup {
    let (counts, last) = (alike.counts(), alike.last_event());
    html! {
        tr {
            @if let [thread] = alike.0[..] {
                td.mono.name title={ "tid " (thread.tid) } { (Text::line(&report.layout.thread(run, thread.log))) }
                td.history { (report.survey.strips[run.index].draw(thread.log)) }
            } @else {
                td.mono.name { (Text::line(&alike.names())) }
                td.history.faint { (alike.0.len()) " alike threads" }
            }
            td.number.kept { (amount::count(counts.kept)) }
            td.number.lost { (losses(&counts)) }
            td.lines {
                (parts::whereabouts(alike, last, MAX_OPEN, time_of_day))
                @if last.is_none() {
                    @if counts.kept > 0 { span.faint { "only parts of spans that began elsewhere" } } @else if counts.lost() > 0 || counts.may_lack_more { span.warn { "history gone" } } @else { span.faint { "recorded nothing" } }
                }
            }
        }
    }
}
