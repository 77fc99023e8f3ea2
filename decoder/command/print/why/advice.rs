//! What an answer of `why` lacks, and how to get a better one.

use super::headlines::is_worst;
use crate::print::{
    coverage::coverage_notes,
    slowest::causes::{self, as_typed},
};
use ringtape_decoder::{
    amount::{count, counted, duration},
    source::Trace,
    spans::LegKind,
    stats::{
        slowest::USUAL_CAUSES_ABOVE,
        why::{Above, ENOUGH, MAX_COLUMNS, Tail, Why},
    },
};
use ringtape_format::run::fact;

/// Which settings would record causes, if there are none and no child has most of the extra time.
pub(super) fn advice_on_causes(trace: &Trace, tail: &Tail) -> Option<String> {
    let in_children = tail.findings.parts.iter().filter(|it| {
        !it.is_own_time && it.leg.as_ref().is_none_or(|leg| leg.kind == LegKind::Queue)
    });
    let is_explained = in_children.map(|it| it.share).sum::<f64>() > 0.5;
    if !tail.findings.causes.is_empty() || is_explained {
        return None;
    }
    let fact = |key| trace.runs.iter().find_map(|run| run.info.facts.get(key));
    let least = fact(fact::CAUSES_ABOVE).and_then(|it| str::from_utf8(it).ok()?.parse().ok());
    let is_below = tail.means[0] < least.unwrap_or(USUAL_CAUSES_ABOVE);
    let lower = format!("RINGTAPE_CAUSES_ABOVE={}", as_typed(tail.above_ns));
    let settings = match (fact(fact::CAUSES).or(fact(fact::CAUSES_NOTE)), is_below) {
        (None, false) => "RINGTAPE_CAUSES=on".to_owned(),
        (None, true) => format!("RINGTAPE_CAUSES=on {lower}"),
        (Some(_), true) => lower,
        (Some(_), false) => return None,
    };
    Some(causes::advice(&settings, if tail.count == 1 { "such spans" } else { "they" }))
}

/// What the spans that were compared lack.
pub(super) fn omissions(answer: &Why) -> Vec<String> {
    let loss = match answer.gone {
        Some(gone @ 1..) if gone == answer.kept => None,
        Some(gone @ 1..) => {
            let gone = gone - answer.kept;
            let (gone, all) = (count(gone), count(answer.run_spans));
            Some(format!("{gone} of the whole run's {all} are gone, or lack some of their records"))
        }
        _ => coverage_notes(&answer.coverage).into_iter().next(),
    };
    let inner = (answer.inner_calls > 0).then(|| {
        format!("each holds its recursion: {} in all", counted(answer.inner_calls, "inner call"))
    });
    let fields = (answer.tail.findings.has_more_fields)
        .then(|| format!("only the first {MAX_COLUMNS} fields are compared"));
    let max = answer.missed_max_ns.map(|max| {
        format!(
            "the whole run's slowest took {}, and is not among those explained here",
            duration(max)
        )
    });
    [loss, max, inner, fields].into_iter().flatten().collect()
}

pub(super) fn too_few(answer: &Why, tail: &Tail, asked: Above) -> Option<String> {
    let (spans, slow, above) = (answer.spans, tail.count, duration(tail.above_ns));
    if is_worst(answer, tail) {
        return None;
    }
    let advice = match asked {
        _ if spans == 0 => {
            let reason = match answer.run_spans {
                0 => "none has ended",
                _ if answer.is_narrowed => "none that is left is chosen",
                _ if answer.kept > 0 => {
                    "only the run's worst are left, which --above worst explains"
                }
                _ => "none is left",
            };
            return Some(format!("too few spans to tell: {reason}"));
        }
        _ if spans < 2 * ENOUGH => "record more of them",
        _ if slow > spans / 2 => "try a higher --above",
        Above::Percentile(90.1..) | Above::Worst if spans >= 10 * ENOUGH => "try --above p90",
        _ => "try a lower --above",
    };
    let (spans, slow) = (count(spans), count(slow));
    tail.too_few
        .then(|| format!("too few spans to tell: {slow} of {spans} took over {above}; {advice}"))
}
