//! The slowest spans of each name, and what went on around them.

use super::{
    Report,
    events::{self, EventRow},
    lanes,
    survey::may_be_span,
    timings,
    waterfall::waterfall,
    words::{Text, covers, left_out, time_of_day},
};
use crate::print::{
    locks::lock_time_text,
    slowest::{
        causes, lead,
        text::{THINNED, silence},
    },
};
use maud::{Markup, html};
use ringtape_decoder::{
    amount::{counted, duration},
    stats::slowest::{SlowSpan, Slowest, Story, Surroundings},
    stream::{Filter, Record},
};
use ringtape_format::order::OrderBy;
use std::{collections::HashSet, iter::successors};

const MAX_NAMES: usize = 6;
const OF_RUN: usize = 4;
/// How many spans are added from the surviving window, if the surroundings of the run's worst are gone.
const OF_WINDOW: usize = 2;
/// How many records of each thread are drawn.
const MAX_RECORDS: usize = 40;
const MAX_ROWS: usize = 24;
const MAX_CHILDREN: usize = 5;
/// A span's story takes a read of all records of its time. This many records are read in a moment.
const FEW_RECORDS: u64 = 1_000_000;
/// Beyond [`FEW_RECORDS`], only the slowest span of a name may take more than one in so many of the
/// run's records.
const COSTLY_PART: u64 = 20;

/// A card for each name. It adds the record of each span that it lists to `named`.
pub fn section<'t>(report: &Report<'t>, named: &mut Vec<Record<'t>>) -> Option<Markup> {
    // The label sets of a name share a card.
    let mut names = HashSet::new();
    let keys = timings::charted(report.metrics).into_iter();
    let keys = keys.filter(|&key| may_be_span(key) && names.insert(&key.name));
    let found = keys.filter_map(|key| report.trace.slowest(&key.name, OF_RUN, &Filter::all()).ok());
    let cards =
        found.filter(|it| !it.spans.is_empty()).take(MAX_NAMES).map(|it| card(report, &it, named));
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

fn card<'t>(report: &Report<'t>, slowest: &Slowest<'t>, named: &mut Vec<Record<'t>>) -> Markup {
    let (name, mut has_timeline) = (&*slowest.name, false);
    let of_run = list(report, slowest, &mut has_timeline, named);
    let surviving = report.survey.spans.get(name).and_then(|series| series.times);
    let of_window = surviving.filter(|_| !has_timeline).and_then(|(first, _)| {
        let found = report.trace.slowest(name, OF_WINDOW, &Filter::all().between(first, u64::MAX));
        Some(list(report, &found.ok()?, &mut has_timeline, named))
    });
    html! {
        article.card.slowest {
            h3 {
                code { (Text::line(name)) } " "
                (covers(slowest.coverage.is_whole_run()))
            }
            (of_run)
            @if let Some(of_window) = of_window {
                h4 { "The slowest that are still in the trace " (covers(false)) }
                (of_window)
            }
        }
    }
}

/// Lists the spans of a name. It unfolds the first span whose own thread's history is whole, and says
/// so in `has_timeline`.
fn list<'t>(
    report: &Report<'t>,
    slowest: &Slowest<'t>,
    has_timeline: &mut bool,
    named: &mut Vec<Record<'t>>,
) -> Markup {
    named.extend(slowest.spans.iter().filter_map(|span| span.record()));
    html! {
        @for (index, span) in slowest.spans.iter().enumerate() {
            @let story = (index == 0 || !is_costly(span)).then(|| slowest.story(index, MAX_RECORDS));
            @let is_whole = story.as_ref().map(Story::is_whole);
            details.span open[is_whole == Some(true) && !std::mem::replace(has_timeline, true)] {
                summary {
                    b { (duration(span.duration)) }
                    @if let Some(cause) = span.cause() { span.covers.warn { (causes::name(cause)) } }
                    code { (Text::line(&span.message())) }
                    @if let Some(id) = span.id { code.id { (id) } }
                    span.aside {
                        "on " (Text::line(&span.thread.name))
                        @if report.trace.runs.len() > 1 { " of process " (span.run.info.pid) }
                        " from " (time_of_day(span.start))
                    }
                    @if is_whole == Some(false) { span.aside.warn { "its thread's history is missing" } }
                }
                (reasons(span, story.as_ref()))
                @if story.as_ref().is_some_and(|it| it.is_thinned) { p.aside { "It was " (THINNED) "." } }
                @if let Some(story) = &story { (tell(report, story)) } @else {
                    p.aside { "Much of the trace lies in its time. For its story, see " code { "ringtape slowest" } "." }
                }
            }
        }
    }
}

/// Why a span was slow, with its stacks. Without its `story`, only the cause is known.
fn reasons(span: &SlowSpan<'_>, story: Option<&Story<'_, '_>>) -> Markup {
    let cause = causes::words(span, story.is_some_and(|it| !it.stacks.0.is_empty()));
    let mut lines = story.map(lead::lines).unwrap_or_default();
    lines.pop_if(|last| Some(&*last) == cause.as_ref());
    html! {
        @for line in &lines {
            @if line.starts_with(' ') {
                div.mono.stack { (Text::paragraph(line)) }
            } @else {
                p.sentence { (Text::paragraph(line)) }
            }
        }
        @if let Some(words) = cause { p { "Cause: " (words) } }
    }
}

/// Whether reading all records of a span's time would be a large part of making the page.
fn is_costly(span: &SlowSpan<'_>) -> bool {
    let (mut all, mut meanwhile) = (0u64, 0u64);
    for batch in span.run.threads.iter().flat_map(|thread| &thread.batches) {
        let count = batch.numbers.end - batch.numbers.start;
        all = all.saturating_add(count);
        if (span.start..span.end()).contains(&span.run.time(batch.start)) {
            meanwhile = meanwhile.saturating_add(count);
        }
    }
    meanwhile > FEW_RECORDS.max(all / COSTLY_PART)
}

fn tell(report: &Report<'_>, story: &Story<'_, '_>) -> Markup {
    html! {
        @for line in lock_time_text(story) { p { (Text::paragraph(&line)) } }
        @if let Some(request) = &story.request {
            (waterfall(report, story, request))
        } @else {
            (lanes::timeline(report, story))
            (children(story))
            (meanwhile(report, &story.around))
        }
    }
}

fn children(story: &Story<'_, '_>) -> Markup {
    let children = &story.around.inside.children;
    html! {
        @for it in children.iter().take(MAX_CHILDREN) {
            p {
                "Inside it: " code { (Text::line(it.name)) } " took " b { (duration(it.total_ns)) }
                @if it.count > 1 { " in " (counted(it.count, if story.is_whole() { "span" } else { "kept span" })) ", the longest " (duration(it.max_ns)) }
                @for inner in successors(it.children.first(), |it| it.children.first()) {
                    ", of which " code { (Text::line(inner.name)) } " " (duration(inner.total_ns))
                }
            }
        }
        (left_out(children.len(), MAX_CHILDREN, "inner name", "slowest"))
        @if let Some(words) = silence(story) { p { "Its longest silence: " (Text::paragraph(&words)) } }
    }
}

/// The table of what went on during a span. Alarms come first for room, then the events of the span's
/// own thread.
fn meanwhile(report: &Report<'_>, around: &Surroundings<'_>) -> Markup {
    let threads = around.threads.iter();
    let mut records = Vec::from_iter(
        threads.flat_map(|it| it.events.iter().map(|event| (it.is_own, event.record()))),
    );
    let omitted: u64 = around.threads.iter().map(|it| it.omitted).sum();
    let count = records.len() as u64 + omitted;
    records.order_by_key(|(is_own, it)| (events::tone(it).is_none(), !is_own, it.time));
    records.truncate(MAX_ROWS);
    records.order_by_key(|(_, it)| it.time);
    html! {
        @if count > 0 {
            details.more {
                summary {
                    @if count > records.len() as u64 { (records.len()) " of " }
                    (counted(count, "event")) " meanwhile"
                }
                (events::table(report, records.into_iter().map(|(_, it)| EventRow::Event(it))))
            }
        }
    }
}
