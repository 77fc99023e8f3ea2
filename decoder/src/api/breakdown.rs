//! Why a span was slow.

use ringtape_format::causes::{self, Cause};
use std::time::Duration;

/// Where the time of a slow span went, in a run with `RINGTAPE_CAUSES`. The times are those that
/// are sure to lie inside it, so they may add up to less. An async span has those of its long polls.
///
/// ```
/// # let trace = ringtape_decoder::Trace::open("tests/samples/v1/archive.rtar")?;
/// use ringtape_decoder::Cause;
///
/// let all = trace.records().filter_map(|record| record.breakdown());
/// println!("{} spans lost their core", all.filter(|it| it.verdict == Cause::Preempted).count());
/// # Ok::<(), ringtape_decoder::ReadError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Breakdown {
    /// What took more than half of its duration.
    pub verdict: Cause,
    /// On a core.
    pub running: Duration,
    /// Waiting for a core.
    pub runnable: Duration,
    /// Asleep, or waiting in the kernel.
    pub blocked: Duration,
    /// Taken by a hypervisor or by interrupts.
    pub unaccounted: Duration,
    /// Minor and major ones.
    pub page_faults: u64,
    /// How often its thread came back on another core.
    pub core_changes: u64,
}

impl Breakdown {
    pub(super) fn new(parts: causes::Breakdown, duration: u64) -> Self {
        let times = [parts.running, parts.runnable, parts.blocked, parts.unaccounted];
        let [running, runnable, blocked, unaccounted] = times.map(Duration::from_nanos);
        let (page_faults, core_changes) = (parts.page_faults.into(), parts.core_changes.into());
        let verdict = parts.verdict(duration);
        Self { verdict, running, runnable, blocked, unaccounted, page_faults, core_changes }
    }
}
