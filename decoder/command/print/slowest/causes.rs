//! Why a slow span was slow, in words.

use ringtape_decoder::{
    Cause,
    amount::{self, duration},
    stats::slowest::{SlowSpan, Stretch},
};

pub fn name(cause: Cause) -> &'static str {
    if cause == Cause::PageFaults { "page faults" } else { cause.as_str() }
}

/// The verdict and its figures. Parts under half a percent are left out.
pub fn words(span: &SlowSpan<'_>) -> Option<String> {
    let (parts, verdict) = (span.causes?, name(span.cause()?));
    // A few long polls say nothing of a span that mostly waits.
    if parts.measured < span.duration / 10 {
        return None;
    }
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

/// Says what a run with these `settings` would tell about some `spans`.
pub fn advice(settings: &str, spans: &str) -> String {
    format!(
        "a run with {settings} tells whether {spans} were running, preempted, blocked or faulting"
    )
}

/// A time to one digit, rounded down, as a setting takes it.
pub fn as_typed(nanos: u64) -> String {
    let unit = 10u64.pow(nanos.max(1).ilog10());
    let text = duration(nanos / unit * unit).replace(".00", "").replace(".0", "");
    text.replace(' ', "").replace('µ', "u")
}
