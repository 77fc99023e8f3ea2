//! Sampling one thread for as long as it is inside overdue work. All times are in nanoseconds.

use super::{
    note,
    table::{StackSample, StackSlots},
};
use crate::{
    base::clock,
    ring::watched::{self, ThreadId, WatchedWork},
    run::Run,
};
use ringtape_format::{causes::Source, stacks::Obstacle};
use ringtape_store::sys::{self, CpuTimer, CpuTimers, PerfSampler, Sandbox};

/// The time between samples is a share of the work's age, within these bounds. So work that is open
/// for a week costs next to nothing, and a hang is still seen as it is now.
pub const MIN_INTERVAL: u64 = 1_000_000;
const MAX_INTERVAL: u64 = 1_000_000_000;
const AGE_SHARE: u64 = 32;
/// Up to this interval the kernel samples all the time. At longer intervals, the kernel is asked for
/// one sample.
const CONTINUOUS: u64 = 3 * MIN_INTERVAL;
/// A thread that has run for so long without a record is in the kernel, where only a timer finds it.
const IN_KERNEL: u64 = 3 * MIN_INTERVAL;

pub fn interval_after(age: u64) -> u64 {
    (age / AGE_SHARE).clamp(MIN_INTERVAL, MAX_INTERVAL)
}

/// What all pursuits share.
pub struct SamplingTools {
    run: &'static Run,
    sandbox: Sandbox,
    timers: CpuTimers,
    table: StackSlots,
}

impl SamplingTools {
    pub fn new(run: &'static Run, sandbox: Sandbox, timers: CpuTimers) -> Self {
        Self { run, sandbox, timers, table: StackSlots::new(run) }
    }
}

pub struct Pursuit {
    thread: ThreadId,
    /// What was overdue at the last look.
    overdue: Vec<WatchedWork>,
    /// The monotonic time of the last look, and the thread's CPU time then.
    last_look: Option<(u64, u64)>,
    next_look: u64,
    /// The CPU time that no sample stands for yet.
    unsampled: u64,
    /// Where the last look found the thread blocked.
    blocked: Option<StackSample>,
    /// The kernel's sampler, with the CPU time from which it has had no sample.
    perf: Option<(PerfSampler, u64)>,
    timer: Option<CpuTimer>,
}

impl Pursuit {
    pub fn new(thread: ThreadId) -> Self {
        let (overdue, last_look, next_look, unsampled, blocked, perf, timer) = Default::default();
        Self { thread, overdue, last_look, next_look, unsampled, blocked, perf, timer }
    }

    pub fn next_look(&self) -> u64 {
        self.next_look
    }

    /// Whether it is time for a look, or other work is overdue than at the last.
    pub fn is_due(&self, overdue: &[WatchedWork], now: u64) -> bool {
        now >= self.next_look
            || overdue.len() != self.overdue.len()
            || !overdue.iter().zip(&self.overdue).all(|(now, then)| now.is_same(then))
    }

    pub fn look(&mut self, overdue: &[WatchedWork], means: &mut SamplingTools) {
        let (now, ticks) = (clock::monotonic(), clock::precise());
        let youngest = overdue.iter().map(|work| work.start).max().unwrap_or(ticks);
        let interval = interval_after(clock::to_nanos(ticks.saturating_sub(youngest)));
        self.next_look = now + interval;
        let Some(cpu) = sys::cpu_time_of(self.thread.tid) else { return };
        let last = self.last_look.replace((now, cpu));
        let (then, cpu_then) = last.unwrap_or((now.saturating_sub(MIN_INTERVAL), cpu));
        self.unsampled += cpu.saturating_sub(cpu_then);

        let was_sampled = self.take_running(cpu, interval, means);
        if !overdue.iter().any(|work| self.overdue.iter().any(|it| it.is_same(work))) {
            (self.unsampled, self.timer) = (0, None);
        }
        let before = std::mem::replace(&mut self.overdue, overdue.to_vec());
        if overdue.is_empty() {
            return;
        }
        // A thread that has not run is where it was.
        if cpu != cpu_then || self.blocked.is_none() {
            let found = sys::read_blocked_thread(self.thread.tid, means.sandbox);
            if found.is_err() && sys::cpu_time_of(self.thread.tid).is_some() {
                note(means.run, Obstacle::Proc);
            }
            self.blocked = found.ok().flatten().map(|it| StackSample::blocked(self.thread, it));
        }
        if let Some(sample) = &self.blocked {
            for work in self.still_open(means.run) {
                let is_new = !before.iter().any(|it| it.is_same(&work));
                let time = if is_new { MIN_INTERVAL } else { now.saturating_sub(then) };
                means.table.add(work.span, sample, time);
            }
        }
        if interval > CONTINUOUS && (was_sampled || self.blocked.is_some()) {
            (self.perf, self.timer) = (None, None);
        } else if self.blocked.is_none() {
            // Starting to sample is wasted on a thread that is overdue for want of a core.
            if sys::cpu_time_of(self.thread.tid).is_some_and(|cpu| cpu != cpu_then) {
                self.sample_running(cpu, means);
            }
            // A thread that gets no core may keep the watcher waiting.
            let wait = if last.is_some() && cpu == cpu_then { interval / 8 } else { 0 };
            self.next_look = now + wait.max(MIN_INTERVAL);
        }
    }

    /// The overdue work that has not ended, and so was open all the time since it was found.
    fn still_open(&self, run: &Run) -> Vec<WatchedWork> {
        let mut open = Vec::with_capacity(self.overdue.len());
        watched::collect(run, &mut open, |thread, work| {
            thread == self.thread && self.overdue.iter().any(|it| it.is_same(work))
        });
        open.into_iter().map(|(_, work)| work).collect()
    }

    /// Enters the samples that were taken since the last look. Returns whether there were any.
    fn take_running(&mut self, cpu: u64, interval: u64, means: &mut SamplingTools) -> bool {
        let mut was_sampled = false;
        if let Some((stack, starts)) = self.timer.as_mut().and_then(CpuTimer::take) {
            let (sample, time) = (StackSample::running(self.thread, &stack), self.unsampled);
            // The work may be over by now, as after a long system call that was its last step.
            for work in self.overdue.iter().filter(|work| starts.contains(&work.start)) {
                means.table.add(work.span, &sample, time.max(MIN_INTERVAL));
            }
            (self.timer, self.unsampled, was_sampled) = (None, 0, true);
        }
        let Some((perf, quiet_since)) = &mut self.perf else { return was_sampled };
        let stacks = perf.take();
        if was_sampled || !stacks.is_empty() {
            *quiet_since = cpu;
        }
        if stacks.is_empty() {
            return was_sampled;
        }
        let time = (self.unsampled / stacks.len() as u64).clamp(1, 2 * interval);
        let open = self.still_open(means.run);
        for sample in stacks.iter().map(|stack| StackSample::running(self.thread, stack)) {
            open.iter().for_each(|work| means.table.add(work.span, &sample, time));
        }
        (self.timer, self.unsampled) = (None, 0);
        true
    }

    /// Sees to it that the running thread's next sample will be taken.
    fn sample_running(&mut self, cpu: u64, means: &mut SamplingTools) {
        let tid = self.thread.tid;
        if self.perf.is_none() && self.timer.is_none() && means.run.causes == Some(Source::Kernel) {
            self.perf = PerfSampler::open(tid, MIN_INTERVAL, means.sandbox).map(|perf| (perf, cpu));
        }
        let is_served = self.perf.as_ref().is_some_and(|it| cpu.saturating_sub(it.1) < IN_KERNEL);
        if !is_served && self.timer.is_none() {
            match means.timers.start(tid) {
                Ok(timer) => self.timer = timer,
                // A thread that has just ended is no obstacle.
                Err(obstacle) if self.perf.is_none() && sys::cpu_time_of(tid).is_some() => {
                    note(means.run, obstacle);
                }
                Err(_) => {}
            }
        }
    }
}
