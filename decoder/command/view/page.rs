//! A screen of rows, whose sections fill in as jobs find them.

use super::{
    frame::{Content, Tab},
    job::{Job, Reader},
    keys::{Key, Move},
    row::{Place, Row, Target},
    text::{BAD, CHOSEN, PLAIN},
};
use crate::Result;
use ratatui_core::text::{Line, Span};
use ringtape_decoder::Trace;
use std::{collections::BTreeMap, sync::Arc};

/// A page that has fewer lines has no empty lines between its sections.
const ROOMY: usize = 28;

/// Rows, each lot with the number of the section that it is.
pub type Sections = Vec<(u8, Vec<Row>)>;
type Build = Arc<dyn Fn(&Trace) -> Result<Sections> + Send + Sync>;
/// The number of a section, and a row's index in it. Unlike a line's number, it stays while other
/// sections fill in.
type RowId = (u8, usize);

/// What one job finds.
struct Part {
    /// The section that stands for the job's result until it comes, and what that section says is
    /// coming.
    section: u8,
    subject: &'static str,
    build: Build,
    job: Option<Job<Result<Sections>>>,
    has_result: bool,
}

pub struct Page {
    pub tab: Tab,
    command: Option<String>,
    parts: Vec<Part>,
    sections: BTreeMap<u8, Vec<Row>>,
    /// Whether the page keeps up with a running program.
    is_live: bool,
    /// The same page with longer lists.
    pub longer: Option<Target>,
    /// The row that has the cursor. `None` until the user moves the cursor.
    cursor: Option<RowId>,
    top: RowId,
    shift: usize,
    /// How many rows were last shown.
    shown: usize,
}

impl Page {
    pub fn new(tab: Tab, command: impl Into<Option<String>>) -> Self {
        let (parts, sections, is_live, longer, cursor, top, shift, shown) = Default::default();
        Self {
            tab,
            command: command.into(),
            parts,
            sections,
            is_live,
            longer,
            cursor,
            top,
            shift,
            shown,
        }
    }

    pub fn live(self) -> Self {
        Self { is_live: true, ..self }
    }

    /// Adds a job that finds several sections, of which `section` is the first.
    pub fn sections(
        mut self,
        section: u8,
        subject: &'static str,
        build: impl Fn(&Trace) -> Result<Sections> + Send + Sync + 'static,
    ) -> Self {
        self.parts.push(Part {
            section,
            subject,
            build: Arc::new(build),
            job: None,
            has_result: false,
        });
        self
    }

    /// Adds a job that finds one section.
    pub fn section(
        self,
        section: u8,
        subject: &'static str,
        build: impl Fn(&Trace) -> Result<Vec<Row>> + Send + Sync + 'static,
    ) -> Self {
        self.sections(section, subject, move |trace| Ok(vec![(section, build(trace)?)]))
    }

    /// Starts the jobs that are due, and takes in their results.
    pub fn take_in(&mut self, reader: &Reader) {
        for part in &mut self.parts {
            while let Some(result) = part.job.as_mut().and_then(Job::take) {
                let failure =
                    |error| vec![Row::paragraph(&format!("{}: {error}", part.subject)).styled(BAD)];
                self.sections
                    .extend(result.unwrap_or_else(|error| vec![(part.section, failure(error))]));
                part.has_result = true;
            }
            if part.job.as_ref().is_none_or(|job| self.is_live && job.is_outdated(reader)) {
                let build = part.build.clone();
                part.job = Some(reader.start(move |trace, hand_over| hand_over(build(trace))));
            }
            if let Some(job) = part.job.as_ref().filter(|_| !part.has_result) {
                let words = format!("{}: reading… {}%", part.subject, job.percent());
                self.sections.insert(part.section, vec![Row::gap(), Row::heading(&words).faint()]);
            }
        }
    }

    /// Whether a section is yet to come.
    pub fn is_filling(&self) -> bool {
        self.parts.iter().any(|part| !part.has_result)
    }

    fn rows(&self) -> Vec<(RowId, &Row)> {
        let sections = self.sections.iter();
        sections.flat_map(|(&section, rows)| (0..).map(move |at| (section, at)).zip(rows)).collect()
    }

    /// The index among `rows` of the row that has the cursor.
    fn chosen(&self, rows: &[(RowId, &Row)]) -> Option<usize> {
        let takes = |at: &usize| rows[*at].1.takes_cursor();
        let from = match self.cursor {
            Some(cursor) => rows.partition_point(|it| it.0 < cursor),
            None => rows.iter().position(|it| it.1.is_start).unwrap_or(0),
        };
        (from..rows.len()).find(takes).or_else(|| (0..from).rfind(takes))
    }

    /// Where the chosen row leads.
    pub fn target(&self) -> Option<Target> {
        let rows = self.rows();
        rows[self.chosen(&rows)?].1.target.clone()
    }

    /// The moment that the chosen row tells of, or else the page, unless that is of a whole run.
    pub fn place(&self) -> Option<Place> {
        let own = self.rows().into_iter().filter_map(|it| it.1.target.clone());
        let mut targets = self.target().into_iter().chain(own.filter(|_| !self.is_live));
        targets.find_map(|target| match target {
            _ if self.tab == Tab::Overview => None,
            Target::Events(place) | Target::Matching { place, .. } => Some(place),
            Target::Span { key, .. } => Some(Place::Time(key.end.saturating_sub(key.duration))),
            _ => None,
        })
    }

    /// Handles a key, and returns the screen that it opens.
    pub fn press(&mut self, key: Key) -> Option<Target> {
        self.shift = key.shifted(self.shift);
        let rows = self.rows();
        let (now, last) = (self.chosen(&rows)?, rows.len() - 1);
        let takes = |at: &usize| rows[*at].1.takes_cursor();
        let starts_list = |at: &usize| takes(at) && (*at == 0 || !takes(&(at - 1)));
        let next = match (key, key.as_move(self.shown)) {
            (Key::Enter, _) => return self.target(),
            (Key::Tab, _) => (now + 1..=last).chain(0..now).find(starts_list),
            (Key::BackTab, _) => (now + 1..=last).chain(0..now).rfind(starts_list),
            (_, Some(Move::First)) => (0..=last).find(takes),
            (_, Some(Move::Last)) => (0..=last).rfind(takes),
            (_, Some(Move::Lines(lines))) => {
                let to = now.saturating_add_signed(lines).min(last);
                let (later, earlier) = ((to..=last).find(takes), (0..=to).rfind(takes));
                if lines > 0 { later.or(earlier) } else { earlier.or(later) }
            }
            _ => None,
        };
        self.cursor = next.map(|at| rows[at].0).or(self.cursor);
        None
    }

    pub fn draw(&mut self, width: usize, height: usize) -> Content {
        let rows = self.rows();
        let chosen = self.chosen(&rows);
        let lines = |at: usize| {
            let is_chosen = Some(at) == chosen;
            let highlight = if is_chosen { CHOSEN } else { PLAIN };
            let mut lines =
                rows[at].1.draw(width.saturating_sub(2), self.shift, height >= ROOMY, highlight);
            for (number, line) in lines.iter_mut().enumerate() {
                line.spans.insert(0, Span::raw(if is_chosen && number == 0 { ">" } else { " " }));
            }
            lines
        };
        let mut top = rows.partition_point(|it| it.0 < self.top);
        if let Some(chosen) = chosen {
            // The headings and plots beside the chosen row come into view with it.
            let takes = |at: &usize| rows[*at].1.takes_cursor();
            let first = (0..chosen).rfind(takes).map_or(0, |at| at + 1);
            let end =
                if (chosen + 1..rows.len()).any(|at| takes(&at)) { chosen + 1 } else { rows.len() };
            let mut used = 0;
            let fitting = (0..end).rev().take_while(|&at| {
                used += lines(at).len();
                used <= height
            });
            top = top.min(first).max(fitting.last().unwrap_or(chosen).min(chosen));
        }
        let (mut body, mut end) = (Vec::<Line<'_>>::new(), top);
        while end < rows.len() && body.len() < height {
            body.extend(lines(end));
            end += 1;
        }
        let has_more = end < rows.len() || body.len() > height;
        if let Some(line) = body.get_mut(height.saturating_sub(1)).filter(|_| has_more) {
            line.push_span(" ".repeat(width.saturating_sub(line.width() + 1)) + "↓");
        }
        let command = chosen.and_then(|at| rows[at].1.command.clone()).or(self.command.clone());
        (self.top, self.shown) = (rows.get(top).map_or((0, 0), |it| it.0), end - top);
        Content { tab: self.tab, body, hints: self.hints(), prompt: None, command }
    }

    fn hints(&self) -> Vec<(&'static str, &'static str)> {
        let enter = self.target().map(|target| match target {
            Target::Events(_) => ("Enter", "see in the events"),
            Target::Matching { .. } => ("Enter", "filter by this value"),
            Target::Span { .. } => ("Enter", "open the span"),
            _ => ("Enter", "open"),
        });
        let hints = [
            enter,
            self.place().map(|_| ("e", "events then")),
            self.longer.as_ref().map(|_| ("+", "more")),
            (self.tab != Tab::Overview).then_some(("Esc", "back")),
            Some(("↑↓", "move")),
            Some(("Tab", "next list")),
            Some(("←→", "shift")),
        ];
        hints.into_iter().flatten().collect()
    }
}
