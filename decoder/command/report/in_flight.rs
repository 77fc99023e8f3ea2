//! The async spans that a run had open: counted by name, and listed under each name.

use super::words::{Text, left_out};
use crate::print::info::in_flight::{mark, summary, table};
use maud::{Markup, html};
use ringtape_decoder::{
    amount::{self, duration},
    stats::Info,
    stream::Record,
};

const MAX_NAMES: usize = 24;
/// How many spans the lists of all runs and names have together.
const MAX_SPANS: usize = 1200;

/// How many spans of each name were open, and the spans that the run ended in.
pub fn headline(info: &Info<'_>) -> Markup {
    html! {
        @if let Some(words) = summary(info) { p { "In flight: " (Text::paragraph(&words)) } }
        @for span in info.in_flight.spans_ended_in() {
            p {
                span.covers.bad { (mark(info)) } " " code { b { (Text::cell(&span.record().title())) } } " "
                code.id { (span.span_id().unwrap_or_default()) }
                span.aside { " open for " (duration(info.in_flight.age_of(span))) }
            }
        }
    }
}

/// A list for each name, to be opened. The page's room is shared among so many `runs`.
pub fn lists(info: &Info<'_>, runs: usize) -> Markup {
    let all = &info.in_flight;
    let room = (MAX_SPANS / runs / all.names.len().clamp(1, MAX_NAMES)).max(1);
    let listed = |name| {
        let is_listed = |&(at, span): &(usize, &Record<'_>)| at < room || all.has_ended_in(span);
        Vec::from_iter(all.named(name).enumerate().filter(is_listed).map(|(_, span)| span))
    };
    html! {
        @for it in all.names.iter().take(MAX_NAMES) {
            @let spans = listed(it.name);
            details.in-flight {
                summary {
                    b { (amount::count(it.count)) } " " code { (Text::line(it.name)) }
                    span.aside { " the oldest open for " (duration(all.age_of(spans[0]))) }
                    @if spans.iter().any(|span| all.has_ended_in(span)) { " " span.covers.bad { (mark(info)) " one" } }
                }
                (table(info, spans.iter().copied()))
                (left_out(it.count as usize, spans.len(), "span", "info --all-spans"))
            }
        }
        (left_out(all.names.len(), MAX_NAMES, "name", "info --all-spans"))
    }
}
