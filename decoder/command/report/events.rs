//! Tables of events.

use super::{Report, words::Text};
use crate::print::{lines, rows::present, time::Stamps};
use maud::{Markup, html};
use ringtape_decoder::stream::{RawKind, Record, RecordRef, named_values, text_of};
use ringtape_format::{catalog::SiteKind, level::Level, text::escape};
use std::borrow::Cow;

/// The bytes of the page that a message may take, and its fields.
const ROOM: (usize, usize) = (400, 200);
/// Warnings and errors, which may carry a backtrace, get this room while a table's spare lasts.
const LONG_ROOM: usize = 8000;
/// A table's spare room is this much a row, and one long message.
const SPARE_A_ROW: usize = 200;
/// The most bytes of a short value. A UUID is this long.
const SHORT_VALUE: usize = 36;
/// The most bytes of a value that the search compares whole. A longer value can be searched for only as
/// text.
const MAX_EXACT: usize = 80;
/// A message with more lines scrolls in a box of its own.
const MAX_LINES: usize = 6;
const MAX_INDENT: u32 = 12;

pub enum EventRow<'a, 't> {
    Event(RecordRef<'t, 'a>),
    /// Words across the table.
    Cut(String),
}

impl<'a, 't> From<&'a Record<'t>> for EventRow<'a, 't> {
    fn from(record: &'a Record<'t>) -> Self {
        Self::Event(record.record())
    }
}

pub fn table<'a, 't: 'a>(
    report: &Report<'_>,
    rows: impl Iterator<Item = EventRow<'a, 't>>,
) -> Markup {
    let rows = Vec::from_iter(rows);
    let (mut stamps, mut spare) = (Stamps::local(), LONG_ROOM + SPARE_A_ROW * rows.len());
    let mut day = |time| stamps.text(time)[..10].to_owned();
    let has_dates = day(report.trace.start()) != day(report.trace.end());
    html! {
        table.events {
            thead { tr {
                th { "Time" } th { "Level" } th { "Thread" } th { "Target" } th { "Message" } th { "Span" }
            } }
            tbody {
                @for row in &rows {
                    @match row {
                        EventRow::Cut(words) => tr.cut { td colspan="6" { (words) } },
                        EventRow::Event(record) => {
                            @let stamp = stamps.text(record.time);
                            (event(report, record, &stamp[if has_dates { 0 } else { 11 }..], &mut spare))
                        }
                    }
                }
            }
        }
    }
}

/// The class that colours a record, if it is an alarm.
pub fn tone(record: &RecordRef<'_, '_>) -> Option<&'static str> {
    match (record.site.map(|site| site.level), record.kind) {
        (Some(Level::Fatal | Level::Error), _) | (_, RawKind::Signal) => Some("bad"),
        (Some(Level::Warn), _) | (_, RawKind::Lost { .. }) => Some("warn"),
        _ => None,
    }
}

fn event(
    report: &Report<'_>,
    record: &RecordRef<'_, '_>,
    stamp: &str,
    spare: &mut usize,
) -> Markup {
    // Marks pass whatever level is chosen.
    let rank = record.site.map_or(0, |site| site.level as u8);
    let (title, mut note) = (record.title(), Vec::new());
    lines::write_span_note(record, &mut note);
    let extra = tone(record).map_or(0, |_| (*spare).min(LONG_ROOM));
    let message = html! { (Text::lines(&title, ROOM.0 + extra)) };
    *spare = spare.saturating_sub(message.0.len().saturating_sub(ROOM.0));
    let source = record.site.map(|site| format!("{}:{}", site.file, site.line));
    let (fields, parent) = (fields(record), record.own_id().and(record.parent_id()));
    let (exact, unsaid) = (searchable(&fields), unsaid(&fields, &title));
    html! {
        tr class=[tone(record)] data-level=(rank) data-parent=[parent]
            data-fields=[(!exact.is_empty()).then(|| Text::lines(&exact, ROOM.0))] {
            td.time.faint { (stamp) }
            td.level { (record.level_word()) }
            td.thread { (Text::line(&report.layout.thread_as(record.run, record.thread, record.thread_name))) }
            td.place.faint title=[source.as_deref().map(Text::line)] {
                (Text::line(record.site.map_or("", |site| &site.target)))
            }
            td.message {
                @if title.lines().nth(MAX_LINES).is_some() {
                    div.long tabindex="0" { (message) }
                } @else {
                    ("  ".repeat(record.depth.min(MAX_INDENT) as usize)) (message)
                }
                @if !note.is_empty() { b { (String::from_utf8_lossy(&note)) } }
                @if !unsaid.is_empty() { " " span.fields { (Text::lines(&unsaid, ROOM.1)) } }
            }
            td.id.faint { @if let Some(id) = record.own_id().or(record.parent_id()) { (id) } }
        }
    }
}

/// A record's named values as text.
fn fields<'t>(record: &RecordRef<'t, '_>) -> Vec<(Cow<'t, str>, String)> {
    // A panic's message has all its values, and its addresses resolved.
    let Some(site) = record.site.filter(|site| site.kind != SiteKind::Panic) else {
        return Vec::new();
    };
    let text = |(name, value)| Some((name, text_of(present(value)?)));
    named_values(site, &record.values()).filter_map(text).collect()
}

/// A line of `name=value` for each short field, which the search compares as a whole.
fn searchable(fields: &[(Cow<'_, str>, String)]) -> String {
    let short = fields.iter().filter(|(_, text)| text.len() <= MAX_EXACT);
    Vec::from_iter(short.map(|(name, text)| format!("{name}={}", escape(text)))).join("\n")
}

/// `name=value` for each field that `title` does not have. A long value counts without its name.
fn unsaid(fields: &[(Cow<'_, str>, String)], title: &str) -> String {
    let pair = |(name, text): &(Cow<'_, str>, String)| {
        let pair = format!("{name}={text}");
        (!title.contains(if text.len() > SHORT_VALUE { text } else { &pair })).then_some(pair)
    };
    Vec::from_iter(fields.iter().filter_map(pair)).join(" ")
}
