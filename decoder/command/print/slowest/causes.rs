//! Why a slow span was slow, in words and as JSON.

use crate::print::{figures::object, terminal};
use ringtape_decoder::{
    amount::{self, duration},
    stats::{Children, SlowSpan, Stretch},
    stream::{CAUSE_FIGURES, cause_figures},
};
use ringtape_format::{causes::Cause, run::fact};
use serde_json::{Value, json};

/// What `RINGTAPE_CAUSES_ABOVE` is by default.
pub const USUAL_THRESHOLD: u64 = 50_000;

pub fn name(cause: Cause) -> &'static str {
    if cause == Cause::PageFaults { "page faults" } else { cause.as_str() }
}

/// The verdict and its figures. Parts under half a percent are left out.
pub fn words(span: &SlowSpan<'_>) -> Option<String> {
    let (parts, verdict) = (span.causes?, name(span.cause()?));
    // A few long polls say nothing of a span that mostly waits.
    (parts.measured >= span.duration / 10).then_some(())?;
    let mut times = [
        ("running", parts.running),
        ("waiting for a core", parts.runnable),
        ("blocked", parts.blocked),
        ("unaccounted (stolen, or interrupts)", parts.unaccounted),
        ("uncertain", parts.uncertain()),
    ];
    times.sort_by_key(|&(_, time)| std::cmp::Reverse(time));
    let times = times.iter().filter(|(_, time)| *time > parts.measured / 200);
    let times = Vec::from_iter(times.map(|(what, time)| format!("{what} {}", duration(*time))));
    let mut clauses = vec![times.join(", ")];
    match (parts.page_faults, parts.major_faults) {
        (0, _) => {}
        (all, 0) => clauses.push(amount::counted(all.into(), "page fault")),
        (all, major) => clauses.push(format!(
            "{}, {} from disk",
            amount::counted(all.into(), "page fault"),
            amount::count(major)
        )),
    }
    match parts.core_changes {
        0 => {}
        1 => clauses.push("changed core".into()),
        changes => clauses.push(format!("changed core {changes} times")),
    }
    let figures = clauses.join("; ");
    Some(match parts.measured < span.duration {
        false => format!("{verdict}: {figures}"),
        true => {
            format!(
                "{verdict}; in its long polls, which took {}: {figures}",
                duration(parts.measured)
            )
        }
    })
}

pub fn stretch_words(stretch: &Stretch<'_>) -> String {
    format!("off its core: {}  [{}]", name(stretch.cause), duration(stretch.duration))
}

pub fn as_json(span: &SlowSpan<'_>, stretches: &[Stretch<'_>]) -> Value {
    let figures = match &span.causes {
        Some(parts) => Value::from_iter(cause_figures(parts)),
        None => Value::from_iter(CAUSE_FIGURES.map(|key| (key, Value::Null))),
    };
    let stretch = |it: &Stretch<'_>| {
        json!({
            "cause": it.cause.as_str(),
            "time_ns": it.time.to_string(),
            "duration_ns": it.duration,
            "tid": it.thread.tid,
        })
    };
    let rest = json!({
        "cause_source": span.causes.map(|it| it.source.as_str()),
        "off_core": Vec::from_iter(stretches.iter().map(stretch)),
    });
    object([json!({ "cause": span.cause().map(Cause::as_str) }), figures, rest])
}

/// Whether causes were off, and would have told what its `children` do not.
pub fn is_unexplained(span: &SlowSpan<'_>, children: &[Children<'_>]) -> bool {
    let rest = children.iter().map(|it| it.total).fold(span.duration, u64::saturating_sub);
    span.is_plain() && would_explain(span, rest)
}

/// Whether causes were off, and would have told about `time`, which is most of the span's.
pub fn would_explain(span: &SlowSpan<'_>, time: u64) -> bool {
    let (facts, keys) = (&span.run.info.facts, [fact::CAUSES, fact::CAUSES_NOTE]);
    time > USUAL_THRESHOLD.max(span.duration / 2)
        && span.cause().is_none()
        && keys.iter().all(|&key| !facts.contains_key(key))
}

pub fn advise() {
    terminal::remark(format_args!(
        "a run with RINGTAPE_CAUSES=on tells whether such spans were running, preempted, blocked or faulting"
    ));
}
