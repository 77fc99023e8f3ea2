//! One record as a line of the screen.

use crate::{
    print::{
        lines::{Layout, write_span_note},
        time::Stamps,
    },
    view::{
        row::Place,
        text::{self, BOLD, CHOSEN, FAINT, GONE, PLAIN, level_style},
    },
};
use ratatui_core::{
    style::Style,
    text::{Line, Span},
};
use ringtape_decoder::{HeldRecord, Outcome, Record, amount, stream::RawKind};
use ringtape_format::text::{escape, prefix};
use unicode_width::UnicodeWidthStr;

/// How many bytes of a message a line keeps. The record's own page has the whole message.
const MAX_TEXT: usize = 2000;
const MAX_INDENT: usize = 12;
/// From this width on, lines have their targets and their nanoseconds.
const WIDE: usize = 130;

/// One record as a line. It borrows nothing, so it stays when a ring overwrites its record. Its texts
/// are escaped.
pub struct EventLine {
    pub held: HeldRecord,
    pub time: u64,
    level: (&'static str, Style),
    thread: String,
    target: String,
    title: String,
    /// How a span ended, and whether there are further lines.
    note: String,
    /// What is left of the note beside a title that is cut.
    brief: String,
    /// Whether the record is a span whose end has not been looked for.
    pub lacks_end: bool,
}

/// What the lines of one screen share.
pub struct Columns {
    pub width: usize,
    pub shift: usize,
    /// The marked time. Other times are shown as distances from it.
    pub mark: Option<u64>,
    thread: usize,
    target: usize,
    stamps: Stamps,
}

impl Columns {
    pub fn new<'l>(
        lines: impl Iterator<Item = &'l EventLine> + Clone,
        width: usize,
        shift: usize,
        mark: Option<u64>,
    ) -> Self {
        let thread = lines.clone().map(|it| it.thread.width()).max().unwrap_or(0).min(width / 6);
        let target = lines.map(|it| it.target.width() + 1).max().unwrap_or(0).min(width / 7);
        Self {
            width,
            shift,
            mark,
            thread,
            target: if width < WIDE { 0 } else { target },
            stamps: Stamps::local(),
        }
    }

    fn time(&mut self, time: u64) -> String {
        let Some(mark) = self.mark else {
            return self.stamps.text(time)[11..if self.width < WIDE { 26 } else { 29 }].to_owned();
        };
        let sign = if time < mark { '-' } else { '+' };
        format!("{:>9}", format!("{sign}{}", amount::duration(time.abs_diff(mark))))
    }
}

impl EventLine {
    /// A span without a duration may yet get one, unless its end `was_sought`.
    pub fn new(record: Record<'_>, layout: &Layout, was_sought: bool) -> Self {
        let (entry, whole) = (record.entry, record.record().title());
        let (first, rest) = whole.split_once('\n').unwrap_or((&whole, ""));
        let indent = "  ".repeat((entry.depth as usize).min(MAX_INDENT));
        let mut note = Vec::new();
        write_span_note(&entry, &mut note);
        let lacks_end =
            !was_sought && entry.is_span() && entry.kind == RawKind::Begin { duration: None };
        let mut note = if lacks_end {
            " (…)".to_owned()
        } else {
            String::from_utf8_lossy(&note).into_owned()
        };
        let mut brief =
            entry.duration().map(|it| format!(" ({})", amount::duration(it))).unwrap_or_default();
        if entry.missed() == Some(true)
            || !matches!(entry.finish.outcome, Outcome::Ok | Outcome::Unknown)
        {
            brief += " !";
        }
        if let more @ 1.. = rest.lines().count() as u64 {
            note += &format!(" [{}]", amount::counted(more, "more line"));
        }
        Self {
            time: entry.time,
            level: (entry.level_word(), level_style(&entry)),
            thread: layout.thread_as(entry.run, entry.thread, entry.thread_name),
            target: entry.site.map(|site| escape(&site.target).into_owned()).unwrap_or_default(),
            title: indent + &escape(prefix(first, MAX_TEXT)),
            note,
            brief,
            lacks_end,
            held: record.hold(),
        }
    }

    pub fn place(&self) -> Place {
        Place::Record(self.held.position(), self.time)
    }

    pub fn draw(&self, columns: &mut Columns, is_chosen: bool, is_match: bool) -> Line<'static> {
        let gutter = match (is_chosen, is_match) {
            (true, _) => ">",
            (_, true) => "*",
            _ => " ",
        };
        let mut line = Line::from_iter([
            Span::styled(gutter, BOLD),
            Span::styled(columns.time(self.time) + " ", FAINT),
            Span::styled(format!("{:5.5} ", self.level.0), self.level.1),
            Span::raw(
                text::fit(&text::abridged(&self.thread, columns.thread), columns.thread) + " ",
            ),
            Span::styled(text::fit(&(self.target.clone() + " "), columns.target), FAINT),
        ]);
        let room = columns.width.saturating_sub(line.width());
        let whole = self.title.clone() + &self.note;
        let text = match columns.shift {
            0 if whole.width() <= room || self.brief.is_empty() => whole,
            0 => text::cut(&self.title, room.saturating_sub(self.brief.width())) + &self.brief,
            shift => text::shifted(&whole, shift).to_owned(),
        };
        let style = match self.level.1 {
            _ if is_match => BOLD.underlined(),
            GONE => GONE,
            _ => PLAIN,
        };
        let text = text::cut(&text, room);
        let padding = " ".repeat(room.saturating_sub(text.width()));
        line.extend([Span::styled(text, style), Span::raw(padding)]);
        if is_chosen {
            line.spans.iter_mut().skip(1).for_each(|span| span.style = CHOSEN);
        }
        line
    }
}
