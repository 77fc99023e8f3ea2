//! How each run ended: the thread that ended it, its last errors and events, its threads and facts.

use super::{
    Report, axis,
    events::{self, Latest},
    survey::{BINS, Shown, Strip},
    words::{Text, covers, figure, left_out, time_of_day},
};
use crate::print::{locks::stuck_text, site::with_plain_fields, stack::without_dependencies, time};
use maud::{Markup, html};
use ringtape_decoder::{
    amount::{self, counted, duration},
    source::{Ended, Run, Trace},
    stats::{Alike, InFlight, Stuck, severe_sites},
    stream::{Counts, Tail},
};
use ringtape_format::run::{EndingKind, fact};
use std::cmp::Reverse;

const MAX_RUNS: usize = 12;
const LAST_EVENTS: usize = 8;
/// How many of a thread's open scopes are named: the innermost.
const MAX_OPEN: usize = 6;
const MAX_SITES: usize = 10;
/// The bytes of the page that the ending's words and backtrace may take.
const ENDING_ROOM: usize = 12_000;

/// The runs that the page has room for: those that ended badly first, then the newest.
pub fn chosen(trace: &Trace) -> Vec<&Run> {
    let mut runs = Vec::from_iter(&trace.runs);
    runs.sort_by_key(|run| Reverse((has_failed(run), run.index)));
    runs.truncate(MAX_RUNS);
    runs
}

pub fn has_failed(run: &Run) -> bool {
    match run.ended() {
        Ended::Running | Ended::Unknown => false,
        Ended::Exit => {
            run.status.ending.as_ref().is_some_and(|it| it.kind == EndingKind::Exit && it.code > 0)
        }
        _ => !run.status.stop.is_routine(),
    }
}

/// A redacted trace may lack the name.
pub fn program(run: &Run) -> String {
    Some(run.program()).filter(|name| !name.is_empty()).unwrap_or_else(|| "A program".to_owned())
}

pub fn section(report: &Report<'_>, latest: &[Latest<'_>]) -> Markup {
    html! {
        @for (shown, latest) in report.survey.shown.iter().zip(latest) { (card(report, shown, latest)) }
        (left_out(report.trace.runs.len(), MAX_RUNS, "run", "info"))
    }
}

fn card(report: &Report<'_>, shown: &Shown<'_>, latest: &Latest<'_>) -> Markup {
    let run = shown.run;
    let counts = report.survey.losses[run.index].total();
    let tone = match run.ended() {
        _ if has_failed(run) => "bad",
        Ended::Exit => "good",
        _ => "",
    };
    let last = &latest.records[latest.records.len().saturating_sub(LAST_EVENTS)..];
    let errors = shown.postmortem.last_errors();
    let is_open = report.trace.runs.len() == 1 || has_failed(run);
    html! {
        article.card.verdict.(tone) {
            h3 { (Text::line(&program(run))) " " (Text::paragraph(&run.ending_text())) }
            dl.figures {
                (figure("Process", run.info.pid))
                (figure("Last seen", time_of_day(shown.end)))
                (figure("After", duration(shown.end.saturating_sub(run.start()))))
                (figure("Threads", amount::count(run.threads.len() as u64)))
                (figure("Events kept", amount::count(counts.kept)))
                (figure("Events lost", losses(&counts)))
                @if let caught @ 1.. = shown.postmortem.caught_panics() {
                    (figure("Panics caught", amount::count(caught)))
                }
            }
            (culprit(report, shown))
            @for line in stuck_text(&Stuck::of(report.trace, run)) { div.mono { (Text::paragraph(&line)) } }
            @if !errors.is_empty() {
                details.more open[is_open] {
                    summary { "Last errors" }
                    (events::table(report, errors.into_iter().map(Into::into)))
                }
            }
            (severe(report.trace, run))
            (in_flight(InFlight::of(report.trace, run), is_open))
            @if !last.is_empty() {
                details.more open[is_open] {
                    summary { "Last events" }
                    (events::table(report, last.iter().map(Into::into)))
                }
            }
            @if !run.threads.is_empty() {
                details.more open[is_open] { summary { "Threads" } (threads(report, shown)) }
            }
            p.aside { (facts(run)) }
        }
    }
}

/// The thread that ended the run, with its stack.
fn culprit(report: &Report<'_>, shown: &Shown<'_>) -> Markup {
    let (run, postmortem) = (shown.run, &shown.postmortem);
    let stack = without_dependencies(&postmortem.stack()).join("\n");
    html! {
        @if let Some((thread, row)) = postmortem.culprit.zip(shown.threads.first()) {
            p { "Ended by thread " b { (Text::line(&report.layout.thread(run, thread))) } }
            div.mono { (open_scopes(&row.tail, "open since")) }
        }
        @if !stack.is_empty() {
            div.long.mono tabindex="0" { (Text::lines(stack.trim_start_matches('\n'), ENDING_ROOM)) }
        }
    }
}

fn severe(trace: &ringtape_decoder::Trace, run: &Run) -> Markup {
    let sites = severe_sites(trace, [run]);
    html! {
        @if let Some(first) = sites.first() {
            details.more {
                summary { "Warnings and errors by call site " (covers(first.coverage.is_whole_run())) }
                div.scroll { table {
                    thead { tr { th.number { "Events" } th { "Level" } th { "Site" } th { "Message" } } }
                    tbody {
                        @for site in sites.iter().take(MAX_SITES) {
                            tr {
                                td.number { (amount::count(site.events)) } td { (site.level()) }
                                td.mono { (Text::line(&site.place())) }
                                td.mono { (Text::line(&with_plain_fields(site.site, site.title()))) }
                            }
                        }
                    }
                } }
                (left_out(sites.len(), MAX_SITES, "site", "stats"))
            }
        }
    }
}

fn in_flight(InFlight { oldest, rest }: InFlight<'_>, is_open: bool) -> Markup {
    html! {
        @if !oldest.is_empty() || rest.is_some() {
            details.more open[is_open] {
                summary { "Open async spans, oldest first" }
                div.scroll { table {
                    thead { tr { th.number { "Open for" } th { "Id" } th { "Span" } } }
                    tbody {
                        @for (span, age) in &oldest {
                            tr {
                                td.number { (duration(*age)) }
                                td.mono { @if let Some(id) = span.entry.own_id() { (id) } }
                                td.mono { (Text::line(&span.record().title())) }
                            }
                        }
                    }
                } }
                @if let Some(rest) = rest { p.aside { (Text::paragraph(&rest)) } }
            }
        }
    }
}

fn facts(run: &Run) -> Markup {
    let fact = |key| run.info.fact(key);
    let facts = [
        ("started", time::local_seconds(run.start())),
        ("host", fact(fact::HOST)),
        ("build id", run.build_id().unwrap_or_default()),
        ("tags", run.info.tags_text()),
        ("platform", fact(fact::PLATFORM)),
        ("clock", fact(fact::CLOCK)),
        ("filter", run.status.filters.last().map(|it| it.filter.clone()).unwrap_or_default()),
        ("forked from", fact(fact::PARENT_RUN)),
    ];
    html! {
        "run " (run.id)
        @for (name, value) in facts.iter().filter(|(_, value)| !value.is_empty()) {
            " · " (name) " " (Text::line(value))
        }
        @if run.clock.stepped_back {
            " · the wall clock was set back, and earlier times are moved back with it"
        }
    }
}

fn losses(counts: &Counts) -> Markup {
    html! { @if counts.lost() == 0 { "none" } @else { span.warn { (counts.causes(amount::count)) } } }
}

fn threads(report: &Report<'_>, shown: &Shown<'_>) -> Markup {
    let (run, loss) = (shown.run, &report.survey.losses[shown.run.index]);
    let listed = shown.threads.iter().map(|it| it.threads.len()).sum();
    html! {
        div.scroll { table.threads {
            thead { tr {
                th { "Thread" }
                th { "Events over the run " span.key { "kept" } span.key.gone { "gone" } }
                th.number { "Kept" } th.number { "Lost" } th { "Last event, and open spans" }
            } }
            tbody {
                @for alike @ Alike { threads, tail } in &shown.threads {
                    @let (thread, counts) = (threads[0], loss.of(threads));
                    tr {
                        @if let Some(strip) = shown.strips.get(&thread.index) {
                            td.mono.name title={ "tid " (thread.tid) } {
                                (Text::line(&report.layout.thread(run, thread)))
                            }
                            td.history { (history(strip)) }
                        } @else {
                            td.mono.name { (Text::line(&alike.names())) }
                            td.history.faint { (threads.len()) " alike threads" }
                        }
                        td.number.kept { (amount::count(counts.kept)) }
                        td.number.lost { (losses(&counts)) }
                        td.mono {
                            (last_event(tail, &counts))
                            (open_scopes(tail, if threads.len() > 1 { "open in all, longest since" } else { "open since" }))
                        }
                    }
                }
            }
        } }
        @if loss.unknown.lost() > 0 {
            p.aside { "Threads that left no trace of who they were: " (losses(&loss.unknown)) "." }
        }
        (left_out(run.threads.len(), listed, "thread", "info"))
    }
}

fn history(strip: &Strip) -> Markup {
    let width = 100.0 / BINS as f64;
    let most = strip.records.iter().copied().max().unwrap_or(0) as f64;
    let busy = strip.records.iter().enumerate().filter(|&(_, &count)| count > 0);
    // Even one event makes a bar that can be seen.
    let bars =
        busy.map(|(at, &it)| axis::bar(at as f64 * width, width, 75.0 - 75.0 * it as f64 / most));
    let stretches = strip.is_gone.chunk_by(|a, b| a == b).scan(0, |next, bins| {
        *next += bins.len();
        Some((*next - bins.len(), bins))
    });
    html! {
        svg.lane height="16" role="img" aria-label="Events over the run" {
            @for (at, bins) in stretches.filter(|(_, bins)| bins[0]) {
                rect.gone x=(axis::percent(at as f64 * width)) height="100%"
                    width=(axis::percent(bins.len() as f64 * width)) {}
            }
            (axis::stretched(&html! { path.area d=(String::from_iter(bars)) {} }))
        }
    }
}

fn last_event(tail: &Tail<'_>, counts: &Counts) -> Markup {
    html! {
        @match &tail.last {
            Some(last) => {
                span.faint { (time_of_day(last.entry.time)) } " "
                (Text::line(last.record().title().lines().next().unwrap_or("")))
            }
            None if counts.lost() > 0 => span.warn { "history gone" },
            None => span.faint { "recorded nothing" },
        }
    }
}

fn open_scopes(tail: &Tail<'_>, label: &str) -> Markup {
    let outer = tail.open.len().saturating_sub(MAX_OPEN);
    html! {
        @if outer > 0 { div.faint { "in " (counted(outer as u64, "outer scope")) } }
        @for open in &tail.open[outer..] {
            div {
                span.faint { (label) " " (time_of_day(open.entry.time)) } " "
                b { (Text::line(&open.record().title())) }
            }
        }
        @if tail.unlisted > 0 { div.faint { "and " (amount::count(tail.unlisted)) " more inside these" } }
    }
}
