//! Text and numbers as the page writes them.

use crate::print::{coverage::coverage_text, time};
use maud::{Markup, Render, html};
use ringtape_decoder::{amount::counted, source::Trace, stats::Coverage};
use ringtape_format::text::{self, CUT_MARK};

/// How many holes of a coverage are told one by one.
const MAX_HOLES: usize = 3;

/// Text from a trace: markup and control characters are escaped, and what is too long is cut.
pub struct Text<'a> {
    text: &'a str,
    /// How many bytes of the page the text may take.
    room: usize,
    has_lines: bool,
}

impl<'a> Text<'a> {
    /// A name, or a message where only its ends matter.
    pub fn line(text: &'a str) -> Self {
        Self { text, room: 120, has_lines: false }
    }

    /// A cell of a table that a command prints too.
    pub fn cell(text: &'a str) -> Self {
        Self { text, room: 240, has_lines: false }
    }

    /// A sentence or two.
    pub fn paragraph(text: &'a str) -> Self {
        Self { text, room: 600, has_lines: false }
    }

    /// Text that keeps its line breaks.
    pub fn lines(text: &'a str, room: usize) -> Self {
        Self { text, room, has_lines: true }
    }
}

impl Render for Text<'_> {
    fn render_to(&self, page: &mut String) {
        // Escapes make text longer, so the room is checked again.
        let end = page.len() + self.room + self.room / 4 + 16;
        for c in text::abridged(self.text, self.room).chars() {
            match c {
                _ if page.len() >= end => return page.push_str(CUT_MARK),
                '\n' if self.has_lines => page.push(c),
                _ => text::escape(c.encode_utf8(&mut [0; 4])).render_to(page),
            }
        }
    }
}

/// `09:15:02.280000`
pub fn time_of_day(time: u64) -> String {
    time::local(time)[11..26].to_owned()
}

/// Says how much of the run the figures beside it are about.
pub fn covers(is_whole_run: bool) -> Markup {
    match is_whole_run {
        true => html! { span.covers.good { "whole run" } },
        false => html! {
            span.covers.warn title="Only what the trace still holds" { "part of the run" }
        },
    }
}

/// Says which stretches of time a coverage has, unless those are the whole runs.
pub fn coverage_note(trace: &Trace, coverage: &Coverage) -> Markup {
    let holes = coverage.holes();
    html! {
        @if !coverage.is_whole_run() {
            p.aside {
                "The events cover " (Text::paragraph(&coverage_text(trace, coverage))) "."
                @for hole in holes.iter().take(MAX_HOLES) {
                    " From " (time_of_day(hole.since.0)) " to " (time_of_day(hole.until.0)) ", "
                    (counted(hole.count, "record")) " went missing."
                }
                @if holes.len() > MAX_HOLES { " And so in " (counted((holes.len() - MAX_HOLES) as u64, "more hole")) "." }
            }
        }
    }
}

/// A figure under its name, for a list of class `figures`.
pub fn figure(name: &str, value: impl Render) -> Markup {
    html! { div { dt { (name) } dd { (value) } } }
}

/// Says what a list's cap has left out, if anything, and which command shows it.
pub fn left_out(count: usize, cap: usize, noun: &str, command: &str) -> Markup {
    html! {
        @if count > cap {
            p.aside {
                "Left out: " (counted((count - cap) as u64, &format!("more {noun}")))
                ". See " code { "ringtape " (command) } "."
            }
        }
    }
}
