//! `slowest` in each format.

pub mod causes;
pub mod request;
pub mod screen;
pub mod text;

use super::{csv::Sheet, figures::Format, json, locks, terminal};
use ringtape_decoder::{
    Trace,
    stats::slowest::{Slowest, Story},
};
use ringtape_format::text::escape;
use screen::Room;
use std::io::{self, Write};

#[rustfmt::skip]
const COLUMNS: &[&str] = &[
    "rank", "name", "duration_ns", "time", "run_id", "pid", "tid", "thread", "message", "history",
    "rank_certain", "cause", "running_ns", "runnable_ns", "blocked_ns", "unaccounted_ns",
    "uncertain_ns", "page_faults", "major_faults", "switches", "core_changes",
];

/// What the user has asked to see. Text fits the rest to one screen.
#[derive(Clone, Copy)]
pub struct Asked {
    /// Whether every span is wanted in detail.
    pub each_span: bool,
    /// How many records of each thread.
    pub events: Option<usize>,
}

/// Prints the spans. Returns whether text had to show that a span's own records are gone.
pub fn print(
    trace: &Trace,
    slowest: &Slowest<'_>,
    asked: Asked,
    format: Format,
) -> io::Result<bool> {
    let (events, count) = (asked.events.unwrap_or(screen::EVENTS), slowest.spans.len());
    let stories = (0..count).map(|index| slowest.story(index, events));
    let mut whole_stories = stories.clone().map(|mut story| {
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
            let room = if is_fitted { left } else { screen::LINES };
            for mut story in stories {
                let text = story_text(trace, &mut story, asked.events, room)?;
                if is_fitted && story.rank > 1 && screen::lines(&text) > left {
                    writeln!(out, "\n`-n {count}` shows each of them like this")?;
                    break;
                }
                left = left.saturating_sub(screen::lines(&text));
                has_gaps |= story.has_lost_records();
                needs_causes |= story.needs_causes();
                out.write_all(&text)?;
            }
        }
    }
    out.flush()?;
    if needs_causes {
        terminal::remark(causes::advice("RINGTAPE_CAUSES=on", "such spans"));
    }
    Ok(has_gaps)
}

/// Without a number of `events`, it shows as many as `lines` have room for.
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
        return request::write(trace, request, events.unwrap_or(usize::MAX), &mut out)
            .map(|()| out);
    }
    let head = out.len();
    for room in events.map_or(Room::SHRINKING.into(), |events| vec![Room::all(events)]) {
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
