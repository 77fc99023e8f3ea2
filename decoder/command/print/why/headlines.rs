//! The first line of each paragraph of `why`: which spans are the slow ones, and by how much.

use super::wording::percent;
use ringtape_decoder::{
    amount::{count, counted, duration},
    stats::why::{Among, Tail, Why},
};

/// Whether a tail is that of the few worst spans, or of the misses.
pub(super) fn is_worst(answer: &Why, tail: &Tail) -> bool {
    tail.among == Among::Misses || answer.window.is_some() && std::ptr::eq(tail, &answer.tail)
}

pub(super) fn misses_headline(answer: &Why) -> String {
    let Why { tail, missed, run_spans, .. } = answer;
    let (missed, [slow, rest]) = (missed.unwrap_or(0).max(tail.count), tail.means.map(duration));
    let about = if tail.is_exact { "" } else { "about " };
    let which = match (tail.count, answer.is_narrowed) {
        (1, _) if missed == 1 => "it takes".to_owned(),
        (all, _) if all == missed => "they take".to_owned(),
        (1, true) => "the one chosen takes".to_owned(),
        (1, false) => "the one that is kept takes".to_owned(),
        (some, true) => format!("{about}{} chosen take", count(some)),
        (some, false) => format!("{about}{} are kept, and take", count(some)),
    };
    let mean = if tail.count > 1 { " on average" } else { "" };
    let rest = if tail.rest > 0 { format!(" (the rest: {rest})") } else { String::new() };
    format!(
        "{} of {} missed the deadline; {which} {slow}{mean}{rest}",
        count(missed),
        count(*run_spans)
    )
}

pub(super) fn worst_headline(answer: &Why) -> String {
    let Why { tail, .. } = answer;
    let whose = if tail.among == Among::Run { "the whole run's" } else { "the window's" };
    let chosen = if answer.is_narrowed { " of those chosen" } else { "" };
    let [slow, rest] = tail.means.map(duration);
    let worst = match tail.count {
        1 => format!("worst{chosen} takes {slow}"),
        many => format!("{} worst{chosen} take {slow} on average", count(many)),
    };
    match tail.rest {
        0 => format!("{whose} {worst} (the median of all: {})", duration(answer.run_p50_ns)),
        _ => format!("{whose} {worst} (the rest: {rest})"),
    }
}

pub(super) fn headline(answer: &Why, tail: &Tail) -> String {
    let [above, extra] = [tail.above_ns, tail.extra_ns].map(duration);
    let [slow, rest] = tail.means.map(duration);
    let whose = if answer.coverage.has_loss() { "in the window, the" } else { "the" };
    let (about, spans) = (if tail.is_exact { "" } else { "about " }, counted(tail.count, "span"));
    let share = percent(tail.count as f64 / answer.spans as f64);
    format!(
        "{whose} slowest {share} ({about}{spans} above {above}) take {extra} more: {slow} on average, against {rest}"
    )
}
