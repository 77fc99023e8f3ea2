//! The few hundred lines around the cursor, which are all that is held of a trace of any size.

use super::line::EventLine;
use crate::{
    print::lines::{Layout, Times},
    view::{
        job::{Job, Reader},
        row::Place,
    },
};
use ringtape_decoder::{Direction, Filter, Kind, Loss, Record, Start, Trace, spans::Searched};
use std::collections::VecDeque;

/// How many lines one job reads, how near an edge the cursor comes before a job starts, and how many
/// lines are held.
const BATCH: usize = 300;
const MARGIN: usize = 150;
const MAX_HELD: usize = 4 * BATCH;

const DIRECTIONS: [Direction; 2] = [Direction::Backwards, Direction::Forwards];
const EARLIER: usize = 0;
const LATER: usize = 1;

/// Lines in the order of reading, and how much of the way to the trace's edge has been searched.
struct ReadLines {
    lines: Vec<EventLine>,
    searched: f64,
}

/// One end of the lines.
#[derive(Default)]
struct Edge {
    job: Option<Job<ReadLines>>,
    searched: f64,
    /// The edition of the trace in which nothing lies beyond.
    is_last_in: Option<u64>,
}

pub struct Window {
    filter: Filter,
    pub lines: VecDeque<EventLine>,
    pub cursor: usize,
    /// The line at the top of the screen, unless it is yet to be found from the cursor.
    top: Option<usize>,
    edges: [Edge; 2],
    /// The search for the ends of long spans, which gives their lines anew.
    ends: Option<Job<Vec<EventLine>>>,
    /// Where the cursor is to be, until it has been moved.
    goal: Option<Place>,
    /// How far the cursor is yet to move when more lines come.
    owed: isize,
}

/// Whether a record has a line. Marks of overwritten records would crowd out the few lines that a
/// search leaves; the strip shows those gaps.
fn is_shown(record: &Record<'_>, filter: &Filter) -> bool {
    let is_search = filter.tests_values() || filter.tests_sites_or_text();
    !(is_search
        && matches!(record.kind(), Kind::Lost { cause: Loss::Overwritten | Loss::Elsewhere, .. }))
}

fn layout(trace: &Trace) -> Layout {
    Layout::new(trace, &Filter::all(), Times::Wall, false)
}

impl Window {
    pub fn new(reader: &Reader, filter: Filter, place: Place) -> Self {
        let starts = match place {
            Place::First => [None, Some(Start::Edge)],
            Place::Last => [Some(Start::Edge), None],
            Place::Time(time) | Place::Record(_, time) => {
                [time.checked_sub(1).map(Start::Time), Some(Start::Time(time))]
            }
        };
        let (lines, cursor, top, edges, owed) = Default::default();
        let mut window =
            Self { filter, lines, cursor, top, edges, ends: None, goal: Some(place), owed };
        for (side, start) in starts.into_iter().enumerate() {
            match start {
                Some(start) => window.read(reader, side, start),
                None => window.edges[side].is_last_in = Some(reader.edition),
            }
        }
        window
    }

    fn read(&mut self, reader: &Reader, side: usize, start: Start) {
        let filter = self.filter.clone();
        let job = reader.start(move |trace, hand_over| {
            let layout = layout(trace);
            let (mut lines, mut count) = (Vec::new(), 0);
            for item in trace.search(&filter, start, DIRECTIONS[side]) {
                match item {
                    Searched::Found(record) if is_shown(&record, &filter) => {
                        lines.push(EventLine::new(record, &layout, false));
                        count += 1;
                    }
                    Searched::Found(_) => {}
                    Searched::Progress(share) => {
                        hand_over(ReadLines {
                            lines: std::mem::take(&mut lines),
                            searched: share.min(0.99),
                        });
                    }
                }
                if count == BATCH {
                    return hand_over(ReadLines { lines, searched: 0.0 });
                }
            }
            hand_over(ReadLines { lines, searched: 1.0 });
        });
        self.edges[side] = Edge { job: Some(job), searched: 0.0, is_last_in: None };
    }

    /// Takes in the lines that were read, and has more read if the cursor is near an edge.
    pub fn take_in(&mut self, reader: &Reader) {
        for side in [EARLIER, LATER] {
            while let Some(batch) = self.edges[side].job.as_mut().and_then(Job::take) {
                self.edges[side].searched = batch.searched;
                batch.lines.into_iter().for_each(|line| self.add(side, line));
            }
            let edge = &mut self.edges[side];
            if let Some(job) = edge.job.take_if(|job| !job.is_running()) {
                edge.is_last_in = (edge.searched == 1.0).then_some(job.edition());
            }
        }
        self.complete_spans(reader);
        if let Some(goal) = self.goal {
            (self.cursor, self.top) =
                (self.index_of(goal).min(self.lines.len().saturating_sub(1)), None);
        }
        if self.owed != 0 && !self.lines.is_empty() {
            self.step(0);
        }
        for (side, room) in [(EARLIER, self.cursor), (LATER, self.lines.len() - self.cursor)] {
            // A running program adds only later lines.
            let Edge { job, is_last_in, .. } = &self.edges[side];
            let is_last = is_last_in.is_some_and(|it| side == EARLIER || it == reader.edition);
            let line = if side == EARLIER { self.lines.front() } else { self.lines.back() };
            if let Some(line) = line.filter(|_| room < MARGIN && job.is_none() && !is_last) {
                self.read(reader, side, Start::Past(line.held.position()));
            }
        }
    }

    fn complete_spans(&mut self, reader: &Reader) {
        while let Some(completed) = self.ends.as_mut().and_then(Job::take) {
            for new in completed {
                if let Some(old) =
                    self.lines.iter_mut().find(|it| it.held.position() == new.held.position())
                {
                    *old = new;
                }
            }
        }
        if self.ends.as_ref().is_some_and(Job::is_running)
            || self.is_filling() && self.progress().is_none()
        {
            return;
        }
        let lacking = self
            .lines
            .iter_mut()
            .filter_map(|it| std::mem::take(&mut it.lacks_end).then(|| it.held.clone()));
        let lacking = Vec::from_iter(lacking);
        self.ends = (!lacking.is_empty()).then(|| {
            reader.start_behind(move |trace, hand_over| {
                let (mut spans, layout) = (
                    Vec::from_iter(lacking.iter().filter_map(|it| it.record(trace))),
                    layout(trace),
                );
                trace.find_ends(&mut spans);
                hand_over(spans.into_iter().map(|it| EventLine::new(it, &layout, true)).collect());
            })
        });
    }

    /// Adds a line at one edge, and lets go of a line at the other edge if there are too many.
    fn add(&mut self, side: usize, line: EventLine) {
        let moved = |index: usize, by| index.saturating_add_signed(by);
        if side == EARLIER {
            self.lines.push_front(line);
            (self.cursor, self.top) = (moved(self.cursor, 1), self.top.map(|it| moved(it, 1)));
        } else {
            self.lines.push_back(line);
        }
        if self.lines.len() > MAX_HELD {
            let far = if self.cursor < MAX_HELD / 2 { LATER } else { EARLIER };
            self.edges[far] = Edge::default();
            if far == EARLIER {
                self.lines.pop_front();
                (self.cursor, self.top) =
                    (moved(self.cursor, -1), self.top.map(|it| moved(it, -1)));
            } else {
                self.lines.pop_back();
            }
        }
    }

    fn index_of(&self, place: Place) -> usize {
        let from = |time| self.lines.partition_point(|line| line.time < time);
        match place {
            Place::First => 0,
            Place::Last => usize::MAX,
            Place::Time(time) => from(time),
            Place::Record(position, time) => self
                .lines
                .iter()
                .position(|it| it.held.position() == position)
                .unwrap_or_else(|| from(time)),
        }
    }

    /// Moves the cursor by so many lines, as far as they have been read.
    pub fn step(&mut self, lines: isize) {
        // A turn drops what was owed in the other direction.
        let lines = if lines.signum() * self.owed.signum() < 0 { lines } else { lines + self.owed };
        let to = self.cursor.saturating_add_signed(lines).min(self.lines.len().saturating_sub(1));
        let moved = to as isize - self.cursor as isize;
        let has_more = self.edges[usize::from(lines > 0)].is_last_in.is_none();
        self.owed = if has_more { lines - moved } else { 0 };
        if moved.abs() > 1 {
            self.top = self.top.map(|top| top.saturating_add_signed(moved));
        }
        self.goal = self.goal.filter(|_| self.lines.is_empty());
        self.cursor = to;
    }

    pub fn chosen(&self) -> Option<&EventLine> {
        self.lines.get(self.cursor)
    }

    /// Where the cursor is, or is to be.
    pub fn place(&self) -> Place {
        self.goal.or(self.chosen().map(EventLine::place)).unwrap_or(Place::First)
    }

    /// Whether the lines around the goal are yet to come.
    pub fn is_filling(&self) -> bool {
        (self.goal.is_some() || self.owed != 0) && self.edges.iter().any(|edge| edge.job.is_some())
    }

    /// While lines are being searched for: the least share that has been searched.
    pub fn progress(&self) -> Option<f64> {
        self.edges
            .iter()
            .filter(|it| it.job.is_some() && it.searched > 0.0)
            .map(|it| it.searched)
            .reduce(f64::min)
    }

    /// The indexes of the lines that a screen of this height shows.
    pub fn shown(&mut self, height: usize) -> std::ops::Range<usize> {
        let top = self.top.unwrap_or(self.cursor.saturating_sub(height / 3));
        let top = top.min(self.cursor).max((self.cursor + 1).saturating_sub(height.max(1)));
        let top = top.min(self.lines.len().saturating_sub(height));
        self.top = Some(top);
        top..self.lines.len().min(top + height)
    }
}
