//! `why` as paragraphs of text.

use super::{
    advice::{advice_on_causes, omissions, too_few},
    findings::{findings, meanwhile, slowest},
    headlines::{headline, misses_headline, worst_headline},
};
use crate::print::{coverage::coverage_text, slowest::causes::as_typed};
use ringtape_decoder::{
    amount::{count, counted, duration},
    source::Trace,
    stats::why::{Above, Among, Example, Tail, Why},
};

/// The window's tail gets a single line if the worst spans take this many times as long.
const FAR_MILDER: u64 = 10;

/// Gives the command that shows one of the slow spans.
pub type ExampleCommand<'a> = &'a dyn Fn(&Example) -> String;

/// The whole answer as lines of text, not escaped.
pub fn lines(
    trace: &Trace,
    answer: &Why,
    above: Above,
    command: ExampleCommand<'_>,
) -> Vec<String> {
    let chosen = if answer.is_narrowed { " chosen" } else { "" };
    let (spans, extent) = (counted(answer.spans, "span"), coverage_text(trace, &answer.coverage));
    let Why { name, tail, window, .. } = answer;
    if window.is_none() && tail.among != Among::Misses {
        let heading = vec![format!("{name}: {spans}{chosen} in {extent}")];
        return [heading, omissions(answer), tail_lines(trace, answer, tail, above, command)]
            .concat();
    }
    let headline = if window.is_some() { worst_headline(answer) } else { misses_headline(answer) };
    let mut lines = vec![format!("{name}: {headline}")];
    let findings = findings(answer, tail).into_iter().chain(slowest(tail)).chain(meanwhile(tail));
    lines.extend(findings.map(|line| format!("  {line}")));
    lines.extend(advice_on_causes(trace, tail));
    lines.extend(match &tail.findings.example {
        Some(it) if it.duration == tail.max_ns => Some(format!("to see it: {}", command(it))),
        _ => example(tail, command),
    });
    lines.push(String::new());
    lines.push(match tail.rest {
        0 => "no ordinary span is left to compare with".to_owned(),
        _ => format!("compared with {spans}{chosen} in {extent}"),
    });
    lines.extend(omissions(answer));
    let Some(window) = window else {
        lines.push("--above worst explains the slowest, whatever their deadlines".to_owned());
        return lines;
    };
    let next = answer.next_above_ns.map(as_typed);
    lines.extend(next.map(|above| format!("--above {above} takes in the next worst too")));
    // A tail that holds the worst span too would only tell of it again, diluted.
    let is_milder = window.means[0] < tail.means[0] / FAR_MILDER || window.max_ns == tail.max_ns;
    if window.is_compared && is_milder && above == Above::Worst {
        let (spans, above) = (counted(window.count, "span"), duration(window.above_ns));
        lines.push(format!("--above p99 explains the slowest {spans} of that time, above {above}"));
    } else if window.is_compared {
        lines.extend(tail_lines(trace, answer, window, above, command));
    }
    lines
}

/// The paragraph on the slowest spans of the time that is covered.
fn tail_lines(
    trace: &Trace,
    answer: &Why,
    tail: &Tail,
    above: Above,
    command: ExampleCommand<'_>,
) -> Vec<String> {
    let mut lines = vec![String::new()];
    if tail.count > 0 && tail.rest > 0 {
        lines.push(headline(answer, tail));
        lines.extend(findings(answer, tail).iter().map(|line| format!("  {line}")));
        lines.extend(answer.window.is_none().then(String::new));
    }
    lines.extend(too_few(answer, tail, above));
    lines.extend(advice_on_causes(trace, tail).filter(|_| tail.is_compared));
    if let Some((few, above)) = tail.far_out.filter(|_| tail.findings.fields.is_empty()) {
        let (few, above) = (count(few), as_typed(above));
        lines.push(format!("{few} of them have most of the extra time: try --above {above}"));
    }
    lines.extend(example(tail, command));
    lines
}

fn example(tail: &Tail, command: ExampleCommand<'_>) -> Option<String> {
    let example = tail.findings.example.as_ref()?;
    Some(format!("one that took {}: {}", duration(example.duration), command(example)))
}
