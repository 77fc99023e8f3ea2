//! A span's tree and the other threads, as bars on one time axis.

use crate::{
    print::{
        info::parts::headline,
        slowest::{
            causes, legs,
            request::{self, MAX_DEPTH},
            text::state,
        },
    },
    view::{
        plot::{self, Mark, Plot},
        row::{Place, Row, Target, WordsWidth},
        text::{BAD, BARS, BOLD, FAINT, GONE, PLAIN, abridged, level_style},
    },
};
use ratatui_core::style::Style;
use ringtape_decoder::{
    Level, Record,
    amount::duration,
    stats::slowest::{self, Activity, History, Request, Story, longest_stretches},
};
use ringtape_format::order::OrderBy;
use std::cmp::Reverse;

/// How many stretches off the core have a row.
const STRETCHES: usize = 3;
/// How many columns a thread's name and id take.
const MAX_NAME: usize = 20;
const DECIDING: (char, Style) = ('█', PLAIN.red());
const OTHER: (char, Style) = ('━', BARS);

pub struct Waterfall<'a, 's, 't> {
    story: &'a Story<'s, 't>,
    times: (u64, u64),
}

fn indent(depth: usize) -> String {
    " ".repeat(depth.min(MAX_DEPTH))
}

fn is_alarm(record: &Record<'_>) -> bool {
    record.site().is_some_and(|site| site.level <= Level::Warn)
}

fn row(title: &str, length: Option<u64>, marks: Vec<Mark>) -> Row {
    Row::plot(title, &length.map(duration).unwrap_or_default(), WordsWidth::Half, Plot::Lane(marks))
}

impl<'a, 's, 't> Waterfall<'a, 's, 't> {
    pub fn new(story: &'a Story<'s, 't>) -> Self {
        Self { story, times: (story.span.start, story.span.end()) }
    }

    /// About `room` rows of the tree, and one for each other thread.
    pub fn rows(&self, room: usize) -> Vec<Row> {
        let Story { span, request, around, off_core, .. } = self.story;
        let labels = [
            (0.0, "0".to_owned()),
            (1.0, duration(span.duration)),
            (0.5, duration(span.duration / 2)),
        ];
        let axis = Row::plot("inside it", "", WordsWidth::Half, Plot::Axis(labels.into()));
        let mut rows = vec![Row::gap(), axis.into_heading()];
        rows.extend(match request {
            Some(request) => self.tree(request, room),
            None => self.own_thread(room),
        });
        for it in longest_stretches(off_core, STRETCHES) {
            let bar = self.bar(it.time, it.time.saturating_add(it.duration), ('▄', PLAIN.yellow()));
            let title = format!("(off its core: {})", causes::state(it.cause));
            rows.push(
                row(&title, Some(it.duration), vec![bar]).to(Target::Events(Place::Time(it.time))),
            );
        }
        // A request's own thread does other work between its polls.
        let others =
            around.threads.iter().filter(|it| !it.has_ended && (!it.is_own || !span.is_plain()));
        let mut others = Vec::from_iter(others);
        others.order_by_key(|it| Reverse(it.count()));
        rows.extend(super::titled(
            "threads meanwhile",
            others.into_iter().map(|it| self.lane(it)).collect(),
        ));
        rows
    }

    fn bar(&self, from: u64, to: u64, (letter, style): (char, Style)) -> Mark {
        Mark { from: plot::place(from, self.times), to: plot::place(to, self.times), letter, style }
    }

    /// A span without an end runs to the edge.
    fn mark(&self, record: &Record<'_>, look: (char, Style)) -> Mark {
        let entry = &record.entry;
        let end = entry.duration().map_or(u64::MAX, |it| entry.began().saturating_add(it));
        match (entry.is_span(), is_alarm(record)) {
            (true, _) => self.bar(entry.time, end, look),
            (_, true) => self.bar(entry.time, entry.time, ('!', level_style(entry))),
            _ => self.bar(entry.time, entry.time, ('•', PLAIN)),
        }
    }

    fn tree(&self, request: &Request<'_>, room: usize) -> Vec<Row> {
        let look = |decides| if decides { (DECIDING, BOLD) } else { (OTHER, PLAIN) };
        let of_tree = |it| match it {
            slowest::Row::Node(node) => {
                let (title, (bar, style)) =
                    (indent(node.indent) + &request::title(node), look(node.decides));
                let row = row(&title, node.entry().duration(), vec![self.mark(&node.record, bar)]);
                row.styled(style).to(Target::events_at(&node.record))
            }
            slowest::Row::Leg { leg, depth } => {
                let (title, (bar, style)) = (indent(depth) + &legs::title(leg), look(leg.decides));
                let row =
                    row(&title, Some(leg.duration()), vec![self.bar(leg.start, leg.end, bar)]);
                row.styled(style).to(Target::Events(Place::Time(leg.start)))
            }
            slowest::Row::More { count, longest, depth } => {
                Row::line(&(indent(depth) + &request::more(count, longest))).faint()
            }
        };
        request.rows(room, usize::MAX).into_iter().map(of_tree).collect()
    }

    /// A plain span, and what its thread recorded in it: the warnings and the longest spans before others.
    fn own_thread(&self, room: usize) -> Vec<Row> {
        let Story { span, name, around, .. } = self.story;
        let whole = vec![self.bar(span.called(), span.end(), DECIDING)];
        let mut rows = vec![row(name, Some(span.duration), whole).styled(BOLD)];
        if let Some(before) = span.before() {
            let bar = self.bar(
                span.start,
                span.called(),
                if span.began_late() { DECIDING } else { OTHER },
            );
            let row = row(" (before the call)", Some(before), vec![bar]);
            rows.push(row.to(Target::Events(Place::Time(span.start))));
        }
        let Some(own) = around.threads.iter().find(|it| it.is_own) else { return rows };
        let mut records = Vec::from_iter(own.events.iter().chain(&around.inside.longest_children));
        records.order_by_key(|it| it.entry.number);
        records.dedup_by_key(|it| it.entry.number);
        records.order_by_key(|it| Reverse((is_alarm(it), it.entry.duration())));
        records.truncate(room);
        records.order_by_key(|it| it.entry.number);
        let outermost = records.iter().map(|it| it.depth()).min().unwrap_or(0);
        for record in &records {
            let title = indent((record.depth() - outermost) as usize + 1) + &headline(record);
            let length = record.entry.duration();
            let look = if length > Some(span.duration / 2) { DECIDING } else { OTHER };
            let row =
                row(&title, length, vec![self.mark(record, look)]).to(Target::events_at(record));
            rows.push(if is_alarm(record) { row.styled(level_style(&record.entry)) } else { row });
        }
        if let more @ 1.. = own.count().saturating_sub(records.len() as u64) {
            rows.push(Row::line(&format!(" {}", request::more(more, None))).faint());
        }
        rows.extend(
            (own.history != History::Whole)
                .then(|| Row::line(&format!(" {}", state(own))).styled(GONE)),
        );
        rows
    }

    fn lane(&self, thread: &Activity<'_>) -> Row {
        let (since, until) = self.times;
        let ground = if thread.history == History::Whole { ('·', FAINT) } else { ('░', GONE) };
        let mut marks = vec![self.bar(since, until, ground)];
        if let (([.., before], [after, ..]), 1..) = (thread.halves(), thread.omitted) {
            marks.push(self.bar(before.entry.time, after.entry.time, ('▒', BARS)));
        }
        let inside = thread.inside.iter().rfind(|it| it.entry.is_span());
        let mut records = Vec::from_iter(inside.into_iter().chain(&thread.events));
        // The bar of an async span would hide that its thread was idle between its polls.
        records.retain(|it| !it.entry.is_async());
        records.order_by_key(|it| (is_alarm(it), it.entry.is_span()));
        marks.extend(records.iter().map(|it| self.mark(it, OTHER)));
        let doing = match inside.filter(|_| thread.count() == 0) {
            Some(span) => format!("in {}", headline(span)),
            None => state(thread),
        };
        let (name, all) = (thread.thread.label(), &self.story.around.threads);
        let is_shared = all.iter().filter(|it| it.thread.name == thread.thread.name).count() > 1;
        let name = if is_shared {
            abridged(&format!("{name}/{}", thread.owner.tid), MAX_NAME)
        } else {
            name
        };
        let first = thread.events.first().or(inside).or(thread.before.as_ref());
        let row = row(&format!("{name}: {doing}"), None, marks);
        let has_error =
            records.iter().any(|it| it.site().is_some_and(|site| site.level <= Level::Error));
        row.styled(if has_error { BAD } else { PLAIN })
            .to(first.map(|it| Target::Events(Place::Time(it.entry.time))))
    }
}
