//! Why a slow span was slow, in words.

use ringtape_decoder::{
    Cause,
    amount::{self, duration},
    stats::slowest::{SlowSpan, Stretch},
};
use ringtape_format::order::OrderBy;

pub fn name(cause: Cause) -> &'static str {
    if cause == Cause::PageFaults { "page faults" } else { cause.as_str() }
}

/// A cause in a sentence. Many kernels count interrupts as the running of the thread that they hit.
pub fn state(cause: Cause) -> &'static str {
    match cause {
        Cause::Running => "on a core",
        Cause::Preempted => "waiting for a core",
        Cause::PageFaults => "in page faults",
        Cause::Lock => "waiting for locks",
        other => name(other),
    }
}

/// How a span's time divides from its call on. Parts under half a percent are left out. Running is
/// its own work if it `has_stacks` that show so.
pub fn words(span: &SlowSpan<'_>, has_stacks: bool) -> Option<String> {
    let (whole, verdict) = (span.causes?, span.cause()?);
    let (parts, length) = (whole.after_call(), span.duration.saturating_sub(whole.before.length));
    // A few long polls say nothing of a span that mostly waits.
    if parts.measured < span.duration / 10 {
        return None;
    }
    let is_own_work = parts.excludes_interrupts || has_stacks;
    let is_in_doubt = !is_own_work && parts.verdict(parts.measured) == Cause::Running;
    let mut times = [
        (
            if is_own_work { "running" } else { "on a core" },
            parts.running,
            is_in_doubt.then_some(" (its own work, or interrupts)"),
        ),
        ("waiting for a core", parts.runnable, None),
        ("blocked", parts.blocked, None),
        ("unaccounted", parts.unaccounted, Some(" (stolen, or interrupts)")),
        ("uncertain", parts.uncertain(), None),
    ];
    times.order_by_key(|it| std::cmp::Reverse(it.1));
    let times = times.iter().filter(|it| it.1 > parts.measured / 200);
    let time = |(what, time, remark): &(&str, u64, Option<&str>)| {
        format!("{what} {}{}", duration(*time), remark.unwrap_or(""))
    };
    let mut clauses = vec![Vec::from_iter(times.map(time)).join(", ")];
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
    // The other verdicts are the first of the figures.
    let figures = match verdict {
        Cause::PageFaults => format!("mostly page faults: {figures}"),
        Cause::Lock => format!("mostly waiting for locks: {figures}"),
        _ => figures,
    };
    Some(match (parts.measured < length && !span.is_plain(), whole.before.length > 0) {
        (true, _) => {
            format!("in its long polls, which took {}: {figures}", duration(parts.measured))
        }
        (false, true) => format!("after the call: {figures}"),
        (false, false) => figures,
    })
}

pub fn stretch_words(stretch: &Stretch<'_>) -> String {
    let what = match stretch.cause {
        Cause::Unknown => "asleep, then waiting for a core",
        cause => state(cause),
    };
    format!("off its core: {what}  [{}]", duration(stretch.duration))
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
