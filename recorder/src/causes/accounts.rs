//! A span's time from two readings of its thread's accounts.
//!
//! The readings lie a little outside the span, and whatever they count may have happened there. So each
//! part gets only what is too long to have happened outside.

use super::{
    core_waits::{CoreWaitReading, CoreWaits},
    precision::Precision,
};
use crate::base::clock;
use ringtape_format::causes::{Breakdown, Source};
use ringtape_store::sys::{self, ThreadUsage};

// A minor fault takes about 1 µs, several where a hypervisor has to find the page too, and many where a
// huge page is cleared. These constants are in nanoseconds.
const QUICK_FAULT: u64 = 1000;
const USUAL_FAULT: u64 = 5000;
const SLOW_FAULT: u64 = 50_000;
/// How far off the time in the kernel may be, as it is sampled at the timer's ticks.
const SYSTEM_ERROR: u64 = 10_000_000;

#[derive(Clone, Copy)]
pub struct Accounts {
    ticks: u64,
    pub mono: u64,
    pub cpu: u64,
    /// The time that the thread has waited for a core.
    waited: Option<CoreWaitReading>,
    core: Option<u32>,
    pub usage: ThreadUsage,
}

/// The bounds of a thread's waits for a core in some time, in nanoseconds.
#[derive(Clone, Copy)]
pub struct Waited {
    pub least: u64,
    pub most: u64,
}

fn switches(usage: &ThreadUsage) -> u64 {
    usage.blocks.wrapping_add(usage.preemptions)
}

impl Accounts {
    pub const NONE: Self = {
        let usage =
            ThreadUsage { blocks: 0, preemptions: 0, faults: 0, major_faults: 0, system: 0 };
        Self { ticks: 0, mono: 0, cpu: 0, waited: None, core: None, usage }
    };

    /// Reads all accounts at one moment. Those that only a context switch changes are read only after a
    /// switch.
    pub fn read(last: Option<&Self>, waits: Option<&CoreWaits>) -> Option<Self> {
        let mut now = *last.unwrap_or(&Self::NONE);
        let mut is_known =
            last.is_some() && (now.waited.is_some() || !waits.is_some_and(CoreWaits::is_open));
        // Asking for the CPU time is where the scheduler may notice that the thread's turn is over.
        for _ in 0..8 {
            let before = switches(&now.usage);
            now.cpu = sys::thread_cpu_time()?;
            (now.ticks, now.mono) = (clock::precise(), sys::now(sys::Clock::Monotonic));
            now.usage = sys::thread_usage()?;
            if is_known && switches(&now.usage) == before {
                return Some(now);
            }
            (now.waited, now.core, is_known) =
                (waits.and_then(CoreWaits::read), sys::current_core(), true);
        }
        // Under a debugger each call is a switch.
        Some(now)
    }

    /// When the counter showed these earlier `ticks`, on the monotonic clock.
    pub fn mono_at(&self, ticks: u64) -> u64 {
        self.mono.saturating_sub(clock::to_nanos(self.ticks.saturating_sub(ticks)))
    }

    /// Stand-ins for readings at `start` and now, of a thread that has kept its core since those
    /// ticks. They take no system call, and count nothing but the time.
    pub fn on_core_since(start: u64) -> (Self, Self) {
        let (ticks, mono) = (clock::precise(), sys::now(sys::Clock::Monotonic));
        let after = Self { ticks, mono, cpu: mono, ..Self::NONE };
        let mono = after.mono_at(start);
        (Self { ticks: start, mono, cpu: mono, ..Self::NONE }, after)
    }

    pub fn waited_since(&self, before: &Self) -> Option<Waited> {
        let CoreWaitReading { waited, at_first, first_mono } = self.waited?;
        // The file may have been opened only after the earlier reading.
        let (earlier, unseen) = match before.waited {
            Some(earlier) => (earlier.waited, 0),
            None => (at_first, first_mono.saturating_sub(before.mono)),
        };
        let least = waited.checked_sub(earlier)?;
        Some(Waited { least, most: least.saturating_add(unseen) })
    }

    /// The least and the most that the thread can have been on a core.
    pub fn cpu_since(&self, before: &Self, precision: Precision) -> (u64, u64) {
        let cpu = self.cpu.saturating_sub(before.cpu);
        (cpu.saturating_sub(precision.cpu_error), cpu.saturating_add(precision.cpu_error))
    }

    pub fn count_since(&self, before: &Self, count: fn(&ThreadUsage) -> u64) -> u64 {
        count(&self.usage).saturating_sub(count(&before.usage))
    }
}

pub fn narrow(count: u64) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}

/// How many of `faults` cannot have happened in `outside` nanoseconds.
pub fn faults_beyond(faults: u64, outside: u64) -> u64 {
    faults.saturating_sub(outside / QUICK_FAULT)
}

/// Estimates how much of the time that a span was running went to page faults. At least `sure` of its
/// faults lie inside the span.
pub fn add_faulting(parts: &mut Breakdown, sure: u64, before: &Accounts, after: &Accounts) {
    let (running, system) = (parts.running, after.count_since(before, |it| it.system));
    let outside = after.cpu.saturating_sub(before.cpu).saturating_sub(running);
    let sure_system = if running < SYSTEM_ERROR { 0 } else { system.saturating_sub(outside) };
    let estimate = |faults: u64| {
        let borne_out = sure_system.min(faults.saturating_mul(SLOW_FAULT));
        let guess = faults.saturating_mul(USUAL_FAULT).max(borne_out);
        guess.min(system.saturating_add(SYSTEM_ERROR)).min(running)
    };
    parts.faulting += estimate(sure);
    parts.may_be_faulting = estimate(parts.page_faults.into()) > (running / 2).max(estimate(sure));
}

/// The time between two readings, and what is sure of its parts. In nanoseconds.
pub struct Sums {
    pub all: u64,
    pub running: u64,
    pub runnable: u64,
    pub blocked: u64,
    unaccounted: u64,
    /// Whether the thread left its core just once.
    pub is_single: bool,
}

impl Sums {
    pub fn between(before: &Accounts, after: &Accounts, precision: Precision) -> Self {
        let count = |count| after.count_since(before, count);
        let (blocks, preemptions) = (count(|it| it.blocks), count(|it| it.preemptions));
        let all = after.mono.saturating_sub(before.mono);
        let (least_cpu, most_cpu) = after.cpu_since(before, precision);
        let off = all.saturating_sub(most_cpu);
        let waited = after.waited_since(before).map(|it| (it.least.min(off), it.most.min(off)));
        let (runnable, blocked, unaccounted) = match (waited, blocks, preemptions) {
            (_, 0, 0) => (0, 0, off),
            (Some((least, most)), 0, _) if least == most => (least, 0, off - least),
            (_, 0, _) => (off, 0, 0),
            (Some((least, _)), _, 0) => (least, off - least, 0),
            (Some((least, most)), _, _) => (least, off - most, 0),
            (None, _, 0) => (0, off, 0),
            (None, _, _) => (0, 0, 0),
        };
        let (running, is_single) = (least_cpu.min(all), blocks + preemptions == 1);
        Self { all, running, runnable, blocked, unaccounted, is_single }
    }
}

pub fn split(
    (before, after): (&Accounts, &Accounts),
    precision: Precision,
    duration: u64,
) -> Breakdown {
    let count = |count| after.count_since(before, count);
    let (blocks, preemptions) = (count(|it| it.blocks), count(|it| it.preemptions));
    let Sums { all, running, runnable, blocked, unaccounted, is_single } =
        Sums::between(before, after, precision);
    let (mut outside, stretch) = (all.saturating_sub(duration), runnable + blocked);
    // A span begins and ends on a core, so a single stretch lies wholly inside it or outside.
    let [runnable, blocked] = if is_single && stretch > outside {
        [runnable, blocked]
    } else if is_single && stretch > duration {
        outside = outside.saturating_sub(stretch);
        [0, 0]
    } else {
        [runnable, blocked].map(|part| part.saturating_sub(outside))
    };
    let mut left = duration;
    let [blocked, runnable, running, unaccounted] =
        [blocked, runnable, running.saturating_sub(outside), unaccounted.saturating_sub(outside)]
            .map(|part| {
                let part = part.min(left);
                left -= part;
                part
            });
    let (has_left_core, faults) = (runnable + blocked > 0, count(|it| it.faults));
    let major_faults = count(|it| it.major_faults);
    let has_moved = before.core.zip(after.core).is_some_and(|(from, to)| from != to);
    let mut parts = Breakdown {
        measured: duration,
        running,
        runnable,
        blocked,
        unaccounted,
        faulting: if major_faults > blocks / 2 { blocked } else { 0 },
        page_faults: narrow(faults),
        major_faults: narrow(major_faults),
        switches: if has_left_core { narrow(blocks + preemptions) } else { 0 },
        core_changes: (has_left_core && has_moved).into(),
        source: Source::Usage,
        excludes_interrupts: precision.excludes_interrupts,
        ..Breakdown::default()
    };
    add_faulting(&mut parts, faults_beyond(faults, outside), before, after);
    parts
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use ringtape_format::causes::Cause::{self, *};

    pub const EXACT: Precision = Precision { cpu_error: 0, excludes_interrupts: true };

    /// Two readings that are `all` apart. Times are in microseconds.
    pub fn readings(
        [all, cpu]: [u64; 2],
        waited: Option<u64>,
        usage: ThreadUsage,
    ) -> (Accounts, Accounts) {
        let reading =
            |waited: u64| CoreWaitReading { waited: waited * 1000, at_first: 0, first_mono: 0 };
        let before = Accounts { waited: Some(reading(0)), ..Accounts::NONE };
        let (mono, cpu, waited) = (all * 1000, cpu * 1000, waited.map(reading));
        (before, Accounts { mono, cpu, waited, usage, ..before })
    }

    /// The verdict for a span of `duration` that ends with the second of two readings.
    fn verdict([duration, all, cpu, waited]: [u64; 4], usage: ThreadUsage) -> (Cause, Breakdown) {
        let (before, after) = readings([all, cpu], Some(waited), usage);
        let parts = split((&before, &after), EXACT, duration * 1000);
        (parts.verdict(parts.measured), parts)
    }

    #[test]
    fn a_cpu_clock_that_moves_in_steps_bears_out_only_long_spans() {
        let verdict = |all: u64, cpu| {
            let usage = ThreadUsage { blocks: 1, ..Default::default() };
            let (before, after) = readings([all, cpu], None, usage);
            split((&before, &after), Precision::WORST, all * 1000).verdict(all * 1000)
        };
        assert_eq!([verdict(3000, 0), verdict(3000, 10_000)], [Unknown; 2]);
        assert_eq!([verdict(50_000, 0), verdict(50_000, 50_000)], [Blocked, Running]);
    }

    #[test]
    fn what_may_have_happened_before_a_span_is_not_its_cause() {
        let (none, blocks) =
            (ThreadUsage::default(), |blocks| ThreadUsage { blocks, ..Default::default() });
        assert_eq!(verdict([200, 1100, 1100, 0], none).0, Running);
        assert_eq!(verdict([200, 1100, 920, 0], blocks(1)).0, Unknown);
        assert_eq!(verdict([200, 1100, 400, 0], blocks(1)).0, Running);
        assert_eq!(verdict([200, 1100, 400, 0], blocks(2)).0, Unknown);
        assert_eq!(verdict([1200, 2100, 950, 0], blocks(1)).1.blocked, 1_150_000);
        assert_eq!(verdict([200, 1100, 1100, 0], ThreadUsage { faults: 600, ..none }).0, Unknown);
    }

    #[test]
    fn time_that_no_account_has_is_not_running() {
        let (cause, parts) = verdict([5000, 5500, 600, 0], ThreadUsage::default());
        assert_eq!((cause, parts.unaccounted, parts.uncertain()), (Unknown, 4_400_000, 500_000));
    }

    #[test]
    fn faults_are_the_cause_only_if_they_can_have_taken_the_time() {
        let faults = |faults, system: u64| ThreadUsage {
            faults,
            system: system * 1000,
            ..Default::default()
        };
        let on_core = [100_000, 100_100, 100_100, 0];
        assert_eq!(verdict(on_core, faults(500, 96_000)).0, Running);
        assert_eq!(verdict(on_core, faults(4000, 96_000)).0, PageFaults);
        assert_eq!(verdict(on_core, faults(15_000, 20_000)).0, Running);
        let on_disk = ThreadUsage { blocks: 3, major_faults: 3, ..faults(3, 0) };
        assert_eq!(verdict([9000, 9100, 300, 0], on_disk).0, PageFaults);
    }
}
