//! The slowest spans of each name, and what went on around them.

use super::{
    Report,
    events::{self, Row},
    lanes,
    survey::may_be_span,
    timings,
    waterfall::waterfall,
    words::{Text, covers, left_out, time_of_day},
};
use crate::print::{
    locks::lock_time_text,
    slowest::{causes, text::silence},
};
use maud::{Markup, html};
use ringtape_decoder::{
    amount::{counted, duration},
    stats::{Request, SlowSpan, Surroundings, slowest},
    stream::Filter,
};
use std::{collections::HashSet, iter::successors};

const MAX_NAMES: usize = 6;
const OF_RUN: usize = 4;
/// How many are added from the surviving window, if the surroundings of the others are gone.
const OF_WINDOW: usize = 2;
/// How many records of each thread are drawn.
const MAX_RECORDS: usize = 40;
const MAX_ROWS: usize = 24;
const MAX_CHILDREN: usize = 5;

pub fn section(report: &Report<'_>) -> Option<Markup> {
    // The label sets of a name share a card.
    let mut names = HashSet::new();
    let keys = timings::charted(report.metrics).into_iter();
    let keys = keys.filter(|&key| may_be_span(key) && names.insert(&key.name));
    let found = keys.filter_map(|key| {
        let spans = slowest(report.trace, &key.name, OF_RUN, &Filter::all());
        (!spans.is_empty()).then_some((&*key.name, spans))
    });
    let cards = found.take(MAX_NAMES).map(|(name, spans)| card(report, name, &spans));
    let cards = Vec::from_iter(cards);
    (!cards.is_empty()).then(|| {
        html! {
            @for card in &cards { (card) }
            @if cards.len() == MAX_NAMES {
                p.aside { "For spans of any other name, see " code { "ringtape slowest" } "." }
            }
        }
    })
}

fn card<'t>(report: &Report<'t>, name: &str, spans: &[SlowSpan<'t>]) -> Markup {
    let mut has_timeline = false;
    let of_run = list(report, name, spans, &mut has_timeline);
    let surviving = report.survey.spans.get(name).and_then(|series| series.times);
    let of_window = surviving.filter(|_| !has_timeline).map(|(first, _)| {
        let window = Filter::all().between(first, u64::MAX);
        list(report, name, &slowest(report.trace, name, OF_WINDOW, &window), &mut has_timeline)
    });
    let is_certain = spans.iter().all(|span| span.is_rank_certain);
    html! {
        article.card.slowest {
            h3 {
                code { (Text::line(name)) } " "
                (covers(is_certain))
            }
            (of_run)
            @if let Some(of_window) = of_window {
                h4 { "The slowest that are still in the trace " (covers(false)) }
                (of_window)
            }
        }
    }
}

/// It unfolds the first span whose own thread's history is whole, and says so in `has_timeline`.
fn list<'t>(
    report: &Report<'t>,
    name: &str,
    spans: &[SlowSpan<'t>],
    has_timeline: &mut bool,
) -> Markup {
    html! {
        @for span in spans {
            @let around = Surroundings::of(report.trace, span, MAX_RECORDS);
            @let request = Request::of(report.trace, span);
            @let is_whole = request.as_ref().map_or(around.is_own_history_whole(), |it| !it.has_gaps);
            details.span open[is_whole && !std::mem::replace(has_timeline, true)] {
                summary {
                    b { (duration(span.duration)) }
                    @if let Some(cause) = span.cause() { span.covers.warn { (causes::name(cause)) } }
                    code { (Text::line(&span.message())) }
                    span.aside {
                        "on " (Text::line(&span.thread.name))
                        @if report.trace.runs.len() > 1 { " of process " (span.run.info.pid) }
                        " from " (time_of_day(span.start))
                    }
                    @if !is_whole { span.aside.warn { "its thread's history is missing" } }
                }
                @if let Some(words) = causes::words(span) { p { "Cause: " (words) } }
                @for line in lock_time_text(report.trace, span) { p { (Text::paragraph(&line)) } }
                @if let Some(request) = &request {
                    (waterfall(report, request, &around.off_core))
                } @else {
                    (lanes::timeline(report, name, span, &around))
                    (children(span, &around))
                    (meanwhile(report, &around))
                }
            }
        }
    }
}

fn children(span: &SlowSpan<'_>, around: &Surroundings<'_>) -> Markup {
    let children = &around.inside.children;
    html! {
        @for it in children.iter().take(MAX_CHILDREN) {
            p {
                "Inside it: " code { (Text::line(it.name)) } " took " b { (duration(it.total)) }
                @if it.count > 1 { " in " (counted(it.count, "span")) ", the longest " (duration(it.max())) }
                @for inner in successors(it.inner.first(), |it| it.inner.first()) {
                    ", of which " code { (Text::line(inner.name)) } " " (duration(inner.total))
                }
            }
        }
        (left_out(children.len(), MAX_CHILDREN, "inner name", "slowest"))
        @if let Some(words) = silence(span, around) { p { "Its longest silence: " (Text::paragraph(&words)) } }
    }
}

/// Alarms come first for room, then the events of the span's own thread.
fn meanwhile(report: &Report<'_>, around: &Surroundings<'_>) -> Markup {
    let threads = around.threads.iter();
    let mut records =
        Vec::from_iter(threads.flat_map(|it| it.records().map(|record| (it.is_own, record))));
    let omitted: u64 = around.threads.iter().map(|it| it.omitted).sum();
    let count = records.len() as u64 + omitted;
    records.sort_by_key(|(is_own, it)| (events::tone(it).is_none(), !is_own, it.time));
    records.truncate(MAX_ROWS);
    records.sort_by_key(|(_, it)| it.time);
    html! {
        @if count > 0 {
            details.more {
                summary {
                    @if count > records.len() as u64 { (records.len()) " of " }
                    (counted(count, "event")) " meanwhile"
                }
                (events::table(report, records.into_iter().map(|(_, it)| Row::Event(it))))
            }
        }
    }
}
