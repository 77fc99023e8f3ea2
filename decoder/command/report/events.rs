//! Tables of events, and the choice of those for the searchable one.

use super::{
    Report, runs,
    words::{Text, covers},
};
use crate::print::{lines, rows::present, time::Stamps};
use maud::{Markup, html};
use ringtape_decoder::{
    amount,
    source::{Run, Trace},
    spans::Timeline,
    stream::{Filter, Matcher, RawKind, Record, RecordRef, named_values, text_of},
};
use ringtape_format::{catalog::SiteKind, level::Level};

/// How many of the last events the searchable table has, over all runs.
const MAX_LATEST: usize = 1500;
/// The bytes of the page that a message may take, and its fields.
const ROOM: (usize, usize) = (400, 200);
/// Warnings and errors, which may carry a backtrace, get this room while a table's spare lasts.
const LONG_ROOM: usize = 8000;
/// A table's spare room is this much a row, and one long message.
const SPARE_A_ROW: usize = 200;
/// In bytes; a UUID is this long.
const SHORT_VALUE: usize = 36;
/// A message with more lines scrolls in a box of its own.
const MAX_LINES: usize = 6;
const MAX_INDENT: u32 = 12;

/// The last events of a run.
pub struct Latest<'t> {
    run: &'t Run,
    pub records: Vec<Record<'t>>,
    /// Whether the files hold earlier ones.
    is_cut: bool,
}

pub enum Row<'a, 't> {
    Event(RecordRef<'t, 'a>),
    /// Words across the table.
    Cut(String),
}

impl<'a, 't> From<&'a Record<'t>> for Row<'a, 't> {
    fn from(record: &'a Record<'t>) -> Self {
        Self::Event(record.record())
    }
}

/// One for each run that is shown, so that a chatty one pushes no other off the page.
pub fn latest<'t>(report: &Report<'t>, listed: &Filter) -> Vec<Latest<'t>> {
    let shown = runs::chosen(report);
    shown
        .iter()
        .map(|it| latest_of(report.trace, it.run, listed, MAX_LATEST / shown.len()))
        .collect()
}

fn latest_of<'t>(trace: &'t Trace, run: &'t Run, listed: &Filter, count: usize) -> Latest<'t> {
    let index = run.index;
    let all = listed.clone().threads_that(move |run, _| run.index == index);
    let read = |part: &Filter| Timeline::new(trace, part).records();
    let (part, surplus) = trace.seek_last(&all, count as u64, |part| read(part).count() as u64);
    Latest { run, records: read(&part).skip(surplus as usize).collect(), is_cut: surplus > 0 }
}

pub fn section(report: &Report<'_>, latest: &[Latest<'_>], chosen: &Filter) -> Markup {
    let matcher = Matcher::new(report.trace, chosen);
    let conditions =
        Vec::from_iter(chosen.conditions().iter().map(|it| it.to_string())).join(" and ");
    let identity = |it: &Record<'_>| {
        (it.entry.run.index, it.entry.thread.serial, it.entry.number, it.entry.time)
    };
    let listed = || latest.iter().flat_map(|it| &it.records);
    let is_new = |alarm: &&Record<'_>| {
        !listed().any(|it| identity(it) == identity(alarm) && it.entry.kind == alarm.entry.kind)
    };
    let alarms = &report.survey.alarms;
    let earlier = alarms
        .iter()
        .flat_map(|it| &it.kept)
        .filter(|it| matcher.matches(&it.record()))
        .filter(is_new);
    let mut rows = Vec::from_iter(earlier.map(|it| (it.entry.time, Row::from(it))));
    for Latest { run, records, is_cut } in latest {
        let cut = records.first().filter(|_| *is_cut).map(|first| {
            let whose = match report.trace.runs.len() {
                1 => String::new(),
                _ => format!(" of process {}", run.info.pid),
            };
            let words = "are left out, except for warnings, errors and marks of loss";
            (first.entry.time, Row::Cut(format!("Earlier events{whose} {words}.")))
        });
        rows.extend(cut.into_iter().chain(records.iter().map(|it| (it.entry.time, it.into()))));
    }
    rows.sort_by_key(|&(time, _)| time);
    let is_partial = latest.iter().any(|it| it.is_cut) || latest.len() < report.trace.runs.len();
    let has_loss = report.survey.runs.iter().any(|it| it.counts.lost() > 0);
    html! {
        div.card {
            @if !conditions.is_empty() { p { "Only events with " code { (Text::paragraph(&conditions)) } " are listed." } }
            @if rows.is_empty() {
                p { @if conditions.is_empty() { "No events were recorded." } @else { "There are none." } }
            } @else {
                p {
                    @if has_loss { (covers(false)) " " }
                    @else if !is_partial { (covers(true)) " " }
                    @if is_partial {
                        "Only the last " (amount::count(listed().count() as u64)) " events are here, with earlier "
                        "warnings, errors and marks of loss. " code { "ringtape cat" } " prints the rest."
                    } @else if conditions.is_empty() { "Every event that the trace holds." }
                    @for (ends, noun) in alarms.iter().zip(["errors", "warnings", "marks"]) {
                        @if is_partial && ends.count > ends.kept.len() as u64 {
                            " Of " (amount::count(ends.count)) " " (noun) ", some between the first and the last "
                            (ends.kept.len() / 2) " may be left out."
                        }
                    }
                }
                (search())
                div #table.tall tabindex="0" { (table(report, rows.into_iter().map(|(_, row)| row))) }
            }
        }
    }
}

/// The script shows it, as it is useless without.
fn search() -> Markup {
    let levels = [Level::Error, Level::Warn, Level::Info, Level::Debug];
    html! {
        div #search.search hidden {
            input #query type="search" aria-label="Search the events" spellcheck="false"
                placeholder="Search: words, or \"a phrase\"";
            select #level aria-label="Level" {
                option value=(u8::MAX) { "All levels" }
                @for level in levels { option value=(level as u8) { (level.as_str()) " and above" } }
            }
            select #thread aria-label="Thread" { option value="" { "All threads" } }
            output #count.aside {}
        }
    }
}

pub fn table<'a, 't: 'a>(report: &Report<'_>, rows: impl Iterator<Item = Row<'a, 't>>) -> Markup {
    let rows = Vec::from_iter(rows);
    let (mut stamps, mut spare) = (Stamps::local(), LONG_ROOM + SPARE_A_ROW * rows.len());
    let mut day = |time| stamps.text(time)[..10].to_owned();
    let has_dates = day(report.trace.start()) != day(report.trace.end());
    html! {
        table.events {
            thead { tr {
                th { "Time" } th { "Level" } th { "Thread" } th { "Target" } th { "Message" }
            } }
            tbody {
                @for row in &rows {
                    @match row {
                        Row::Cut(words) => tr.cut { td colspan="5" { (words) } },
                        Row::Event(record) => {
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
    html! {
        tr class=[tone(record)] data-level=(rank) {
            td.faint { (stamp) }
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
                @if let Some(fields) = fields(record, &title) {
                    " " span.fields { (Text::lines(&fields, ROOM.1)) }
                }
            }
        }
    }
}

/// Its named values, so that `id=7` finds it. A long one that `title` has is not repeated.
fn fields(record: &RecordRef<'_, '_>, title: &str) -> Option<String> {
    // A panic's message has them all, and its addresses resolved.
    let site = record.site.filter(|site| site.kind != SiteKind::Panic)?;
    let values = record.values();
    let pair = |(name, value)| {
        let text = text_of(present(value)?);
        let pair = format!("{name}={text}");
        (!title.contains(if text.len() > SHORT_VALUE { &text } else { &pair })).then_some(pair)
    };
    let pairs = Vec::from_iter(named_values(site, &values).filter_map(pair));
    (!pairs.is_empty()).then(|| pairs.join(" "))
}
