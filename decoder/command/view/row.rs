//! A line of a page, which takes any width, and where Enter on it leads.

use super::{
    plot::Plot,
    text::{self, BOLD, FAINT, PLAIN},
};
use crate::{Result, print::table::Table};
use ratatui_core::{
    style::Style,
    text::{Line, Span},
};
use ringtape_decoder::{HeldRecord, Position, Record, stats::Key, stats::slowest::SlowSpan};
use ringtape_format::text::escape;
use std::io;
use unicode_width::UnicodeWidthStr;

/// A longer paragraph is cut into several rows, so that the cursor can go through all of it.
const MAX_PARAGRAPH: usize = 600;

/// A place among the events.
#[derive(Clone, Copy)]
pub enum Place {
    First,
    Last,
    /// The first record from this time on.
    Time(u64),
    /// This record, which had about this time.
    Record(Position, u64),
}

impl Place {
    pub fn of(record: &Record<'_>) -> Self {
        Self::Record(record.position(), record.entry.time)
    }
}

/// What finds a span again in any later reading of its trace.
#[derive(Clone)]
pub struct SpanKey {
    pub name: String,
    pub end: u64,
    pub duration: u64,
    /// A timer has no record, so no condition can ask for its duration.
    pub has_site: bool,
}

impl SpanKey {
    pub fn of_slow(name: &str, span: &SlowSpan<'_>) -> Self {
        let (end, duration, has_site) = (span.end(), span.duration, span.site.is_some());
        Self { name: name.to_owned(), end, duration, has_site }
    }

    /// `None` unless the record is a span that has ended.
    pub fn of(record: &Record<'_>) -> Option<Self> {
        let duration = record.entry.duration().filter(|_| record.entry.is_span())?;
        let end = record.entry.began().saturating_add(duration);
        Some(Self { name: record.site()?.name.clone(), end, duration, has_site: true })
    }
}

/// A screen that can be opened. With `is_long`, it lists more than fits a small terminal.
#[derive(Clone)]
pub enum Target {
    Timings,
    Timing {
        name: String,
        is_long: bool,
    },
    Span {
        key: SpanKey,
        is_long: bool,
    },
    /// A counter or a gauge.
    Total(Key),
    Record(Box<HeldRecord>),
    Events(Place),
    /// The events that also meet a condition.
    Matching {
        condition: String,
        place: Place,
    },
}

impl Target {
    pub fn events_at(record: &Record<'_>) -> Self {
        Self::Events(Place::of(record))
    }
}

/// How many columns the words before a plot get.
#[derive(Clone, Copy)]
pub enum WordsWidth {
    Columns(usize),
    Half,
}

#[derive(Clone)]
enum Shape {
    /// An empty line, which a small terminal leaves out.
    Gap,
    /// The row's text goes on in further lines.
    Paragraph,
    /// The row's text is cut at the edge.
    Line,
    /// The `figure` ends the words before the plot.
    Plot { room: WordsWidth, figure: String, plot: Plot },
}

/// One row of a page. Its text is escaped when the row is made.
#[derive(Clone)]
pub struct Row {
    text: String,
    style: Style,
    shape: Shape,
    pub target: Option<Target>,
    /// The command that prints the row, if that is not the command of its page.
    pub command: Option<String>,
    /// Whether the cursor starts on the row.
    pub is_start: bool,
    is_heading: bool,
}

impl Row {
    fn new(text: &str, style: Style, shape: Shape) -> Self {
        Self {
            text: escape(text).into_owned(),
            style,
            shape,
            target: None,
            command: None,
            is_start: false,
            is_heading: false,
        }
    }

    pub fn gap() -> Self {
        Self::new("", PLAIN, Shape::Gap)
    }

    pub fn heading(text: &str) -> Self {
        Self::line(text).into_heading()
    }

    pub fn line(text: &str) -> Self {
        Self::new(text, PLAIN, Shape::Line)
    }

    pub fn paragraph(text: &str) -> Self {
        Self::new(text, PLAIN, Shape::Paragraph)
    }

    pub fn plot(text: &str, figure: &str, room: WordsWidth, plot: Plot) -> Self {
        Self::new(text, PLAIN, Shape::Plot { room, figure: figure.to_owned(), plot })
    }

    /// The lines of a text of any length, without the empty ones.
    pub fn paragraphs(text: &str) -> Vec<Self> {
        let lines = text.lines().filter(|line| !line.trim().is_empty());
        let parts = lines.flat_map(|line| text::wrap(&escape(line), MAX_PARAGRAPH));
        parts.map(|part| Self::paragraph(&part)).collect()
    }

    /// What a function of `print` writes, as text.
    pub fn printed(write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> Result<String> {
        let mut text = Vec::new();
        write(&mut text)?;
        Ok(String::from_utf8_lossy(&text).into_owned())
    }

    /// The lines of a text whose columns line up.
    pub fn lines(text: &str) -> Vec<Self> {
        text.lines()
            .map(|line| if line.is_empty() { Self::gap() } else { Self::line(line) })
            .collect()
    }

    /// A table's heading, if it has one, and its rows, which lead to `targets` in turn.
    pub fn table(table: &Table, targets: impl IntoIterator<Item = Target>) -> Result<Vec<Self>> {
        let text = Self::printed(|out| table.write(out))?;
        let (mut lines, mut targets) = (text.lines(), targets.into_iter());
        let heading = table.headings().and_then(|_| lines.next()).map(Self::heading);
        Ok(heading.into_iter().chain(lines.map(|it| Self::line(it).to(targets.next()))).collect())
    }

    pub fn to(self, target: impl Into<Option<Target>>) -> Self {
        Self { target: target.into(), ..self }
    }

    pub fn styled(self, style: Style) -> Self {
        Self { style, ..self }
    }

    pub fn faint(self) -> Self {
        self.styled(FAINT)
    }

    /// The same words in so many `columns`, before a plot.
    pub fn with_plot(self, columns: usize, plot: Plot) -> Self {
        Self {
            shape: Shape::Plot { room: WordsWidth::Columns(columns), figure: String::new(), plot },
            ..self
        }
    }

    pub fn width(&self) -> usize {
        self.text.width()
    }

    pub fn into_heading(self) -> Self {
        Self { is_heading: true, style: BOLD, ..self }
    }

    pub fn takes_cursor(&self) -> bool {
        !self.is_heading && !self.text.is_empty()
    }

    /// The row's lines, with `highlight` on its words. Lines that are cut lack the first `shift`
    /// columns.
    pub fn draw(
        &self,
        width: usize,
        shift: usize,
        has_gaps: bool,
        highlight: Style,
    ) -> Vec<Line<'static>> {
        let style = self.style.patch(highlight);
        let words = |text: &str, width| Span::styled(text::fit(text, width), style);
        let shifted = text::shifted(&self.text, shift);
        match &self.shape {
            Shape::Gap => Vec::from_iter(has_gaps.then(Line::default)),
            Shape::Line => vec![words(shifted, width).into()],
            Shape::Paragraph => {
                text::wrap(&self.text, width).iter().map(|it| words(it, width).into()).collect()
            }
            Shape::Plot { room, figure, plot } => {
                let room = match *room {
                    WordsWidth::Columns(columns) => columns.min(width),
                    WordsWidth::Half => width * 5 / 9,
                };
                let figure = if figure.is_empty() { String::new() } else { format!(" {figure}") };
                let text = text::fit(shifted, room.saturating_sub(figure.width())) + &figure;
                let space = Span::raw(if room > 0 { " " } else { "" });
                let plot = plot.draw(width.saturating_sub(room + space.width()));
                vec![Line::from_iter([words(&text, room), space].into_iter().chain(plot))]
            }
        }
    }
}
