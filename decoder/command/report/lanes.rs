//! A timeline of the threads while a span lasted, one lane each.

use super::{
    Report,
    axis::{Axis, percent},
    events,
    words::{Text, left_out},
};
use maud::{Markup, html};
use ringtape_decoder::{
    amount::{counted, duration},
    stats::slowest::{Activity, History, Story, Stretch, longest_stretches},
    stream::{Record, RecordRef},
};
use ringtape_format::{causes::Cause, order::OrderBy};

const MAX_LANES: usize = 8;
/// Spans that overlap more deeply share the last row.
const MAX_ROWS: usize = 5;
const MAX_STRETCHES: usize = 40;
/// The height of a row, in pixels.
pub const ROW_HEIGHT: usize = 18;
/// In percent of the lane: no bar is narrower, and no tick is closer to the edge than half of this.
const MIN_WIDTH: f64 = 0.3;
/// In percent of the lane: a narrower bar has no room for words.
const LABELLED_WIDTH: f64 = 7.0;

/// Places times across the slow span.
pub struct TimeScale {
    pub start: u64,
    pub axis: Axis,
}

impl TimeScale {
    pub fn place(&self, time: u64) -> f64 {
        self.axis.place(time.saturating_sub(self.start) as f64)
    }
}

pub struct Bar {
    pub left: f64,
    pub right: f64,
    pub title: String,
    /// The span's duration. `None` if no end was seen.
    pub duration: Option<u64>,
    pub is_slow: bool,
}

impl Bar {
    /// The bar of a span, from its call. Without a duration it runs to the edge.
    pub fn of(span: &Record<'_>, scale: &TimeScale) -> Self {
        let (start, duration) = (span.entry.time, span.entry.duration());
        let length = duration.map(|it| it.saturating_sub(span.entry.before().unwrap_or(0)));
        let [left, right] =
            [0, length.unwrap_or(u64::MAX)].map(|it| scale.place(start.saturating_add(it)));
        Self { left, right, title: span.record().title(), duration, is_slow: false }
    }
}

pub fn timeline(report: &Report<'_>, story: &Story<'_, '_>) -> Markup {
    let Story { name, span, around, off_core, .. } = story;
    let scale = TimeScale { start: span.start, axis: Axis::elapsed(span.duration) };
    let is_silent = |it: &Activity<'_>| it.events.is_empty() && it.inside.is_empty();
    let mut threads = Vec::from_iter(&around.threads);
    threads.order_by_key(|it| (!it.is_own, is_silent(it), it.history == History::Whole));
    let slow = || {
        let (title, duration) = ((*name).to_owned(), Some(span.duration));
        Bar { left: 0.0, right: 100.0, title, duration, is_slow: true }
    };
    let before = span.before().map(|before| {
        let (right, title) = (scale.place(span.called()), "before the call".to_owned());
        Bar { left: 0.0, right, title, duration: Some(before), is_slow: false }
    });
    html! {
        div.lanes {
            @for it in threads.iter().take(MAX_LANES) {
                span.mono.own[it.is_own] { (Text::line(&report.layout.thread(it.run, it.thread))) }
                (lane(it, it.is_own.then(slow), &scale))
                @if let Some(before) = before.as_ref().filter(|_| it.is_own) {
                    span.mono.faint { "before the call" }
                    svg.lane height=(ROW_HEIGHT) { g.amber { (draw(before, 0)) } }
                }
                @if it.is_own { (off_core_lane(off_core, &scale)) }
            }
            span {}
            svg height="16" aria-hidden="true" { (scale.axis.labels("0", 12)) }
        }
        p.aside {
            span.key.bad { "this span" } span.key { "other spans" } span.key.tick { "event" }
            (off_core_keys(off_core))
            span.key.gone { "history gone" }
            @if around.has_unknown_threads { "Other threads left no trace, and may have been busy." }
        }
        (left_out(threads.len(), MAX_LANES, "thread", "slowest"))
    }
}

/// The longest stretches in which the slow span's thread was on no core.
pub fn off_core_lane(all: &[Stretch<'_>], scale: &TimeScale) -> Markup {
    let bar = |it: &Stretch<'_>| Bar {
        left: scale.place(it.time),
        right: scale.place(it.time.saturating_add(it.duration)),
        title: it.cause.as_str().to_owned(),
        duration: Some(it.duration),
        is_slow: false,
    };
    html! {
        @if !all.is_empty() {
            span.mono.faint {
                "off its core"
                @if all.len() > MAX_STRETCHES { ", longest " (MAX_STRETCHES) " of " (all.len()) }
            }
            svg.lane height=(ROW_HEIGHT) {
                @for it in longest_stretches(all, MAX_STRETCHES) {
                    g.(it.cause.as_str()) { (draw(&bar(&it), 0)) }
                }
            }
        }
    }
}

pub fn off_core_keys(all: &[Stretch<'_>]) -> Markup {
    html! {
        @for cause in [Cause::Blocked, Cause::Preempted] {
            @if all.iter().any(|it| it.cause == cause) { span.key.(cause.as_str()) { (cause.as_str()) } }
        }
    }
}

/// Puts each bar in the first row that is free by then. Returns the rows.
fn stack(bars: &[Bar]) -> Vec<usize> {
    let mut ends = [f64::MIN; MAX_ROWS];
    let row = |bar: &Bar| {
        let row = ends.iter().position(|&end| end <= bar.left).unwrap_or(MAX_ROWS - 1);
        ends[row] = bar.right;
        row
    };
    bars.iter().map(row).collect()
}

fn lane(activity: &Activity<'_>, slow: Option<Bar>, scale: &TimeScale) -> Markup {
    let inside = &activity.inside[activity.inside.len().saturating_sub(2)..];
    let (spans, events): (Vec<_>, Vec<_>) =
        activity.events.iter().partition(|it| it.entry.is_span());
    let mut bars =
        Vec::from_iter(inside.iter().filter(|it| it.entry.is_span()).map(|it| Bar::of(it, scale)));
    bars.extend(slow.into_iter().chain(spans.into_iter().map(|it| Bar::of(it, scale))));
    let rows = stack(&bars);
    let words = match activity.history {
        History::Gone if activity.run.is_filtered => Some("nothing in this snapshot"),
        History::Partial if activity.run.is_filtered => Some("only what the snapshot has"),
        History::Gone => Some("history gone: it may have been busy"),
        History::Partial => Some("history partly gone"),
        History::Whole => {
            (activity.events.is_empty() && !activity.is_own).then_some("recorded nothing")
        }
    };
    // Events, the words and what is left out have the row below the bars.
    let has_floor = !events.is_empty() || words.is_some() || activity.omitted > 0;
    let floor = rows.iter().max().map_or(0, |row| row + 1) * ROW_HEIGHT;
    let height = floor + usize::from(has_floor) * ROW_HEIGHT;
    let is_whole = activity.history == History::Whole;
    html! {
        svg.lane height=(height) data-history=(activity.history.as_str()) {
            @if !is_whole { rect.gone width="100%" height="100%" {} }
            (omitted(activity, scale, floor))
            @for (bar, row) in bars.iter().zip(rows) { (draw(bar, row)) }
            @for event in &events { (tick(&event.record(), scale, floor, height)) }
            @if let Some(words) = words { text.warn[!is_whole] x="6" y=(floor + 13) { (words) } }
        }
    }
}

/// Fills the stretch whose records are too many to draw, so that it does not look idle.
fn omitted(activity: &Activity<'_>, scale: &TimeScale, floor: usize) -> Markup {
    let (([.., before], [after, ..]), 1..) = (activity.halves(), activity.omitted) else {
        return html! {};
    };
    let (left, right) = (scale.place(before.entry.time), scale.place(after.entry.time));
    let words = counted(activity.omitted, "more event") + ", not drawn";
    html! {
        svg.busy x=(percent(left)) width=(percent(right - left)) {
            rect width="100%" height="100%" { title { (words) } }
            @if right - left > 3.0 * LABELLED_WIDTH {
                text x="50%" y=(floor + 13) text-anchor="middle" { (words) }
            }
        }
    }
}

pub fn tick(event: &RecordRef<'_, '_>, scale: &TimeScale, top: usize, bottom: usize) -> Markup {
    let x = percent(scale.place(event.time).clamp(MIN_WIDTH / 2.0, 100.0 - MIN_WIDTH / 2.0));
    html! {
        line.tick.(events::tone(event).unwrap_or("")) x1=(x) x2=(x) y1=(top + 3) y2=(bottom - 3) {
            title { (Text::line(&event.title())) }
        }
    }
}

/// A bar with its duration and title, as far as those fit. How wide it is shows only in the browser.
pub fn draw(bar: &Bar, row: usize) -> Markup {
    let width = (bar.right - bar.left).max(MIN_WIDTH);
    let (took, title) =
        (bar.duration.map_or("no end".to_owned(), duration), Text::line(&bar.title));
    html! {
        svg.bar.bad[bar.is_slow] x=(percent(bar.left.min(100.0 - width))) y=(row * ROW_HEIGHT)
            width=(percent(width)) height=(ROW_HEIGHT) {
            title { (title) " (" (took) ")" }
            rect width="100%" height="100%" {}
            @if width > LABELLED_WIDTH {
                foreignObject width="100%" height="100%" { div.label { b { (took) } span { (title) } } }
            } @else {
                // A stroke keeps its pixels on a screen where the rectangle has less than one.
                line x1="50%" x2="50%" y1="0.5" y2=(ROW_HEIGHT as f64 - 0.5) {}
            }
        }
    }
}
