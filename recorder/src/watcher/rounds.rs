//! The watcher's loop: finding the work that is overdue, and sleeping for as long as it can.

use super::{
    WATCHER,
    pursuit::{MIN_INTERVAL, Pursuit, SamplingTools, interval_after},
};
use crate::{
    base::{clock, watcher_bell},
    causes,
    ring::watched::{self, ThreadId, WatchedWork},
    run::{self, Run},
};
use ringtape_store::sys;
use std::{collections::BTreeMap, time::Duration};

// All times are in nanoseconds.
/// The watcher becomes idle after one to two such periods in which no span has begun.
const ACTIVITY_PERIOD: u64 = 25_000_000;
/// An idle watcher still looks this often, for a thread that was preempted while it began a span.
const IDLE_SLEEP: u64 = 1_000_000_000;
/// While nothing is overdue, the watcher takes at most one part in so many of a core. It looks less
/// often where waking up is dear, or threads are many.
const QUIET_SHARE: u64 = 125;
/// Taking stacks uses at most one part in so many of a core, however many threads are overdue.
const CORE_SHARE: u64 = 10;
/// What a round costs is the mean of so many rounds.
const MEASURED_ROUNDS: u64 = 32;

/// Returns when `run` is over.
pub fn watch(run: &'static Run, mut overdue: Option<OverdueThreads>) {
    let mut aged_at = clock::monotonic();
    loop {
        let rings = watcher_bell::count();
        if run::current().is_none_or(|current| current.epoch != run.epoch) {
            return;
        }
        causes::open_requested_accounts();
        let sleep = overdue.as_mut().map_or(IDLE_SLEEP, |overdue| {
            let now = clock::monotonic();
            if now.saturating_sub(aged_at) >= ACTIVITY_PERIOD {
                watcher_bell::age_activity();
                aged_at = now;
            }
            overdue.round(run, now)
        });
        watcher_bell::wait(rings, Duration::from_nanos(sleep));
    }
}

/// The threads that are inside overdue work.
pub struct OverdueThreads {
    above: u64,
    means: SamplingTools,
    found: Vec<(ThreadId, WatchedWork)>,
    pursuits: BTreeMap<ThreadId, Pursuit>,
    /// No stack is taken before this time, so that the watcher keeps to its share.
    rests_until: u64,
    /// The CPU time of a round without its stacks, waking up included.
    round_cost: u64,
    /// How many rounds are being measured for `round_cost`, and the CPU time that is not theirs.
    measured: (u64, u64),
}

impl OverdueThreads {
    pub fn new(above: u64, means: SamplingTools) -> Self {
        let (found, pursuits, rests_until, round_cost) = Default::default();
        let measured = (0, sys::thread_cpu_time().unwrap_or(0));
        Self { above, means, found, pursuits, rests_until, round_cost, measured }
    }

    /// Looks at all threads once. Returns how long to sleep.
    fn round(&mut self, run: &Run, now: u64) -> u64 {
        // Work that begins after this round is not overdue before the next.
        let (above, ticks) = (self.above, clock::precise());
        let mut sleep = if watcher_bell::is_idle() { IDLE_SLEEP } else { above };
        watched::collect(run, &mut self.found, |_, work| {
            let age = clock::to_nanos(ticks.saturating_sub(work.start));
            let is_overdue =
                age >= above && causes::is_unusual(work.span.site(), work.is_poll, age);
            if !is_overdue {
                let usual = interval_after(age).max(above.min(age));
                sleep = sleep.min(above.checked_sub(age).unwrap_or(usual));
            }
            is_overdue
        });
        self.measure_round();
        sleep = sleep.max(self.round_cost * QUIET_SHARE);
        if !self.found.is_empty() || !self.pursuits.is_empty() {
            if now >= self.rests_until {
                self.pursue(now);
            }
            let next = self.pursuits.values().map(Pursuit::next_look).min();
            let until_next = next.unwrap_or(u64::MAX).max(self.rests_until).saturating_sub(now);
            sleep = sleep.min(until_next.max(self.round_cost * CORE_SHARE));
        }
        sleep.clamp(MIN_INTERVAL, IDLE_SLEEP)
    }

    fn measure_round(&mut self) {
        self.measured.0 += 1;
        if self.measured.0 == MEASURED_ROUNDS {
            let cpu_time = sys::thread_cpu_time().unwrap_or(0);
            self.round_cost = cpu_time.saturating_sub(self.measured.1) / MEASURED_ROUNDS;
            self.measured = (0, cpu_time);
        }
    }

    fn pursue(&mut self, now: u64) {
        for &(thread, _) in &self.found {
            self.pursuits.entry(thread).or_insert_with(|| Pursuit::new(thread));
        }
        let mut cpu_time = None;
        self.pursuits.retain(|&thread, pursuit| {
            let of_thread = self.found.iter().filter(|it| it.0 == thread);
            let overdue = Vec::from_iter(of_thread.map(|it| it.1));
            if pursuit.is_due(&overdue, now) {
                cpu_time = cpu_time.or_else(sys::thread_cpu_time);
                let _no_fork = WATCHER.lock();
                pursuit.look(&overdue, &mut self.means);
            }
            !overdue.is_empty()
        });
        if let Some((before, after)) = cpu_time.and_then(|it| Some((it, sys::thread_cpu_time()?))) {
            // Rest that was not needed for a while may be used up, so that a short stall gets all its samples.
            let since = self.rests_until.max(now.saturating_sub(ACTIVITY_PERIOD));
            let spent = after.saturating_sub(before);
            self.rests_until = since + spent * CORE_SHARE;
            self.measured.1 += spent;
        }
    }
}
