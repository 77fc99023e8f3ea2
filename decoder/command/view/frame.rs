//! What every screen has: a head that says where one is, and a foot with its keys and its command.

use super::text::{self, BAD, BOLD, CHOSEN, FAINT, PLAIN};
use ratatui_core::{
    buffer::Buffer,
    text::{Line, Span},
};
use ringtape_decoder::{Ended, Trace, amount::counted};
use ringtape_format::text::escape;
use unicode_width::UnicodeWidthStr;

/// The lines of the head and the foot. A long command takes one more.
pub const HEIGHT: usize = 3;

/// Keys and what each does, the most useful first.
pub type Hints = Vec<(&'static str, &'static str)>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tab {
    Overview,
    Timings,
    Events,
    /// The screen belongs to no tab.
    Other,
}

/// What a screen has to show.
pub struct Content {
    pub tab: Tab,
    pub body: Vec<Line<'static>>,
    pub hints: Hints,
    /// What stands in place of the hints while something is typed.
    pub prompt: Option<Line<'static>>,
    /// The command that prints the same, without the files. Not escaped.
    pub command: Option<String>,
}

/// The command with `files` at its end, in one line or two.
fn command_lines(content: &Content, files: &str, width: usize) -> Vec<String> {
    let command =
        content.command.as_ref().map(|it| format!("$ ringtape {it}{files}")).unwrap_or_default();
    let command = escape(&command);
    // A shell takes both lines as one, unless the break lies between quotes.
    let spaces = command.match_indices(' ').map(|it| it.0);
    let mut breaks = spaces.filter(|&at| {
        command[..at].width() + 2 <= width && command[..at].matches('\'').count().is_multiple_of(2)
    });
    match breaks.next_back().filter(|_| command.width() > width) {
        Some(at) => vec![format!("{} \\", &command[..at]), text::cut(&command[at..], width)],
        None => vec![text::cut(&command, width)],
    }
}

/// The last line or two of the screen: any `news`, or else the command.
pub fn last_lines(
    content: &Content,
    files: &str,
    news: Option<&str>,
    width: usize,
) -> Vec<Line<'static>> {
    let Some(news) = news else {
        return command_lines(content, files, width)
            .into_iter()
            .map(|it| Line::styled(it, FAINT))
            .collect();
    };
    let lines = text::wrap(&escape(news), width).into_iter().take(2);
    lines.map(|it| Line::styled(text::fit(&it, width), CHOSEN.bold())).collect()
}

pub fn draw(buffer: &mut Buffer, trace: &Trace, content: Content, last: Vec<Line<'static>>) {
    let (width, height) = (usize::from(buffer.area.width), usize::from(buffer.area.height));
    let Content { tab, mut body, hints, prompt, .. } = content;
    body.resize(height.saturating_sub(HEIGHT - 1 + last.len()), Line::default());
    let foot = [prompt.unwrap_or_else(|| hint_line(&hints, width))].into_iter().chain(last);
    let lines = [head(trace, tab, width)].into_iter().chain(body).chain(foot);
    for (y, line) in (0..buffer.area.height).zip(lines) {
        buffer.set_line(0, y, &line, buffer.area.width);
    }
}

fn head(trace: &Trace, current: Tab, width: usize) -> Line<'static> {
    let tabs = [
        (Tab::Overview, " o overview "),
        (Tab::Timings, " t timings "),
        (Tab::Events, " e events "),
    ];
    let tab = |(tab, name)| Span::styled(name, if tab == current { CHOSEN.bold() } else { PLAIN });
    let mut line = Line::from_iter(tabs.map(tab));
    let (runs, state) = match &trace.runs[..] {
        [run] => (
            format!("{}, pid {}", run.program(), run.info.pid),
            match run.ended() {
                Ended::Running => "running",
                Ended::Exit => "exited",
                Ended::Panic => "panicked",
                Ended::Signal => "crashed",
                Ended::Killed => "killed",
                _ => "end unknown",
            },
        ),
        all => (counted(all.len() as u64, "run"), if trace.is_alive() { "running" } else { "" }),
    };
    let is_bad = trace.is_damaged() || trace.runs().any(|run| run.has_failed());
    let damage = if trace.is_damaged() { "  damaged" } else { "" };
    let state = format!("  {state}{damage} ");
    let room = width.saturating_sub(line.width() + state.width());
    let runs = text::cut(&escape(&runs), room);
    line.push_span(" ".repeat(room.saturating_sub(runs.width())) + &runs);
    line.push_span(Span::styled(state, if is_bad { BAD } else { BOLD }));
    line
}

/// The line of hints: as many as fit, and always the ways to help and out.
fn hint_line(hints: &Hints, width: usize) -> Line<'static> {
    const ALWAYS: [(&str, &str); 2] = [("?", "help"), ("q", "quit")];
    let columns = |(key, does): &(&str, &str)| key.width() + does.width() + 3;
    let mut used: usize = ALWAYS.iter().map(columns).sum();
    let fitting = hints.iter().take_while(|hint| {
        used += columns(hint);
        used <= width + 2
    });
    let spans = |&(key, does): &(&'static str, &str)| {
        [Span::styled(key, BOLD), format!(" {does}  ").into()]
    };
    fitting.chain(&ALWAYS).flat_map(spans).collect()
}
