//! `slowest` in each format.

pub mod causes;
pub mod lead;
pub mod legs;
pub mod request;
pub mod screen;
pub mod text;

use super::{csv::Sheet, figures::Format, json, locks, terminal};
use ringtape_decoder::{
    Trace,
    stats::slowest::{Slowest, Story},
};
use ringtape_format::text::escape;
use screen::ScreenRoom;
use std::io::{self, Write};

#[rustfmt::skip]
const COLUMNS: &[&str] = &[
    "rank", "name", "duration_ns", "time", "run_id", "pid", "tid", "thread", "message", "history",
    "rank_certain", "cause", "running_ns", "runnable_ns", "blocked_ns", "unaccounted_ns",
    "uncertain_ns", "page_faults", "major_faults", "switches", "core_changes", "before_ns",
    "before_cause", "deadline_ns", "missed", "miss",
];

/// What the user has asked to see. Text fits the rest to one screen.
#[derive(Clone, Copy)]
pub struct Asked {
    /// Whether every span is wanted in detail.
    pub each_span: bool,
    /// How many records of each thread.
    pub events: Option<usize>,
}

/// Prints the spans. Returns whether the text had to show that a span's own records are gone.
pub fn print(
    trace: &Trace,
    slowest: &Slowest<'_>,
    asked: Asked,
    format: Format,
) -> io::Result<bool> {
    let (events, count) = (asked.events.unwrap_or(screen::EVENTS), slowest.spans.len());
    let mut whole_stories = (0..count).map(|index| {
        let mut story = slowest.story(index, events);
        story.add_surroundings(events);
        story
    });
    let (mut out, mut has_gaps, mut needs_causes) = (terminal::stdout(), false, false);
    match format {
        Format::Json => whole_stories.try_for_each(|it| json::line(&mut out, &it))?,
        Format::Csv => {
            let mut sheet = Sheet::new(&mut out, COLUMNS)?;
            whole_stories.try_for_each(|it| sheet.row(&it)).and_then(|()| sheet.flush())?;
        }
        Format::Text if count == 0 => {}
        Format::Text => {
            let mut text = Vec::new();
            text::write_list(trace, slowest, &mut text)?;
            out.write_all(&text)?;
            let is_fitted = !asked.each_span && asked.events.is_none();
            let mut left = screen::LINES.saturating_sub(screen::lines(&text));
            // The first and the last miss are always shown, and share the screen with the slowest.
            let is_due = |at: usize| at == 0 || slowest.spans[at].miss.is_some();
            let due = (0..count).filter(|&at| is_due(at)).count();
            let room = if is_fitted { left / due } else { screen::LINES };
            let mut is_full = false;
            for at in 0..count {
                let is_optional = is_fitted && !is_due(at);
                if is_optional && (is_full || due > 1) {
                    is_full = true;
                    continue;
                }
                let mut story = slowest.story(at, events);
                let text = story_text(trace, &mut story, asked.events, room)?;
                if is_optional && screen::lines(&text) > left {
                    is_full = true;
                    continue;
                }
                left = left.saturating_sub(screen::lines(&text));
                has_gaps |= story.has_lost_records();
                needs_causes |= story.needs_causes();
                out.write_all(&text)?;
            }
            if is_full {
                let ranked = slowest.spans.iter().filter(|it| it.is_ranked).count();
                writeln!(out, "\n`-n {ranked}` shows each of them like this")?;
            }
        }
    }
    out.flush()?;
    if needs_causes {
        terminal::remark(causes::advice("RINGTAPE_CAUSES=on", "such spans"));
    }
    Ok(has_gaps)
}

/// One span's story as text. Without a number of `events`, it shows as many events as `lines` have room
/// for.
fn story_text(
    trace: &Trace,
    story: &mut Story<'_, '_>,
    events: Option<usize>,
    lines: usize,
) -> io::Result<Vec<u8>> {
    let mut out = Vec::new();
    text::write_title(story, &mut out)?;
    for line in locks::lock_time_text(story) {
        writeln!(out, "  {}", escape(&line))?;
    }
    if let Some(request) = &story.request {
        text::write_stretches(trace, story, &mut out)?;
        let rows = request::ROWS.min(lines.saturating_sub(screen::lines(&out) + 5)).max(8);
        return request::write(trace, story, request, rows, events.unwrap_or(usize::MAX), &mut out)
            .map(|()| out);
    }
    let head = out.len();
    // What a span did after a late start is not what made it slow.
    let rooms = &ScreenRoom::SHRINKING
        [if story.span.began_late() { ScreenRoom::SHRINKING.len() - 1 } else { 0 }..];
    for room in events.map_or(rooms.into(), |events| vec![ScreenRoom::all(events)]) {
        out.truncate(head);
        for it in &mut story.around.threads {
            it.shorten(if it.is_own { room.own_events } else { room.events });
        }
        text::write_surroundings(trace, story, room, &mut out)?;
        if screen::lines(&out) <= lines {
            break;
        }
    }
    Ok(out)
}
