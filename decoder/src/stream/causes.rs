//! The figures behind a verdict, under the names that every format has for them.

use ringtape_format::causes::{BeforeCall, Breakdown};

/// The keys of a slow span's figures in JSON and Parquet.
pub const CAUSE_FIGURES: [&str; 9] = [
    "running_ns",
    "runnable_ns",
    "blocked_ns",
    "unaccounted_ns",
    "uncertain_ns",
    "page_faults",
    "major_faults",
    "switches",
    "core_changes",
];

/// A breakdown's figures with their names, in the order of [`CAUSE_FIGURES`].
pub fn cause_figures(parts: &Breakdown) -> impl Iterator<Item = (&'static str, u64)> + use<> {
    let times =
        [parts.running, parts.runnable, parts.blocked, parts.unaccounted, parts.uncertain()];
    let counts = [parts.page_faults, parts.major_faults, parts.switches, parts.core_changes.into()];
    CAUSE_FIGURES.into_iter().zip(times.into_iter().chain(counts.map(u64::from)))
}

/// How much of those figures lies between the span's `start:` and its call. None for a span without
/// `start:`.
pub fn before_figures(parts: &Breakdown) -> impl Iterator<Item = (&'static str, u64)> + use<> {
    let BeforeCall { length, running, runnable, blocked } = parts.before;
    let names = ["before_running_ns", "before_runnable_ns", "before_blocked_ns"];
    names.into_iter().zip([running, runnable, blocked]).filter(move |_| length > 0)
}
