//! The lines under a slow span's title, which say why it was slow.

use super::{causes, legs};
use crate::print::stacks;
use ringtape_decoder::{
    Cause,
    amount::duration,
    stats::slowest::{SlowSpan, Story},
};

/// How many stacks a span shows.
const STACKS: usize = 4;

/// The function to blame and the stacks, a missed deadline, the time before the call, the causes,
/// and what held the threads that it waited for. Not escaped.
pub fn lines(story: &Story<'_, '_>) -> Vec<String> {
    with_stacks(story, stacks::lines(&story.stacks, STACKS))
}

/// As [`lines`], with these lines for the stacks.
pub fn with_stacks(story: &Story<'_, '_>, folded: Vec<String>) -> Vec<String> {
    let span = story.span;
    let blame = story.stacks.by_function().into_iter().next().map(|it| it.to_string());
    let folded = folded.into_iter().map(|it| format!("  {it}"));
    let mut lines = Vec::from_iter(blame.into_iter().chain(folded));
    let (stack_lines, has_stacks) = (lines.len(), !lines.is_empty());
    lines.extend(miss(span));
    lines.extend(before(span));
    let waits = story.waits.iter().filter(|_| story.request.is_none());
    lines.extend(waits.filter_map(legs::occupation));
    // The stacks of a span that began late tell of its smaller part.
    if span.began_late() {
        lines.rotate_left(stack_lines);
    }
    // Stacks do not show the wait for a core, so they too tell of the smaller part then.
    let leads = has_stacks && !span.began_late() && span.cause() == Some(Cause::Preempted);
    let at = if leads { 0 } else { lines.len() };
    lines.splice(at..at, causes::words(span, has_stacks));
    lines
}

fn miss(span: &SlowSpan<'_>) -> Option<String> {
    span.missed.filter(|&it| it)?;
    Some(span.deadline().map_or("missed its deadline".to_owned(), |deadline| {
        let late = duration(span.duration.saturating_sub(deadline));
        format!("missed its {} deadline by {late}", duration(deadline))
    }))
}

fn before(span: &SlowSpan<'_>) -> Option<String> {
    let before = span.before()?.min(span.duration);
    let parts = span.causes.map(|it| it.before).filter(|it| it.length > 0);
    let thread = parts.and_then(|it| match it.verdict() {
        Cause::Running => Some(("was busy with other work", it.running)),
        Cause::Preempted => Some(("was waiting for a core", it.runnable)),
        Cause::Blocked => Some(("was blocked", it.blocked)),
        _ => None,
    });
    let (late, rest) = (duration(before), duration(span.duration - before));
    let thread =
        thread.map(|(state, time)| format!(", while its thread {state} for {}", duration(time)));
    Some(match span.began_late() {
        true => format!(
            "began late: {late} passed before the call{}; then it took {rest}",
            thread.unwrap_or_default()
        ),
        false => format!(
            "took {rest} after the call; {late} passed before it{}",
            thread.filter(|_| before >= span.duration / 10).unwrap_or_default()
        ),
    })
}
