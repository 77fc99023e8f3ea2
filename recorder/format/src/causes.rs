//! Where the time of a slow span went, and the verdict that this bears out.

use crate::wire::Reader;

/// What held a span up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Cause {
    /// The span was on a core.
    Running,
    /// The span was ready to run, and waited for a core.
    Preempted,
    /// The span slept, or waited in the kernel.
    Blocked,
    /// The span waited for pages of memory.
    PageFaults,
    /// The span waited for a lock of `ringtape::sync`.
    Lock,
    /// Nothing is known to have taken half of the span's time.
    Unknown,
}

impl Cause {
    /// The word that JSON and `--where` have for the cause, such as `page_faults`.
    pub const fn as_str(self) -> &'static str {
        ["running", "preempted", "blocked", "page_faults", "lock", "unknown"][self as usize]
    }
}

/// Each cause.
pub const CAUSES: [Cause; 6] = {
    use Cause::*;
    [Running, Preempted, Blocked, PageFaults, Lock, Unknown]
};

/// Where figures come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Source {
    /// The thread's accounts.
    #[default]
    Usage = 1,
    /// The scheduler's records.
    Kernel = 2,
}

impl Source {
    /// The source's word in `RINGTAPE_CAUSES`.
    pub const fn as_str(self) -> &'static str {
        if matches!(self, Self::Kernel) { "kernel" } else { "usage" }
    }
}

/// A span's time in parts, in nanoseconds. Each has only what is sure to lie inside the span, so
/// they may leave some of it [uncertain](Self::uncertain).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Breakdown {
    /// What was split: the span's duration, or an async span's long polls and its time before the call.
    pub measured: u64,
    /// The time on a core.
    pub running: u64,
    /// The time spent waiting for a core.
    pub runnable: u64,
    /// The time asleep.
    pub blocked: u64,
    /// The time on a core, but not counted as the thread's: taken by a hypervisor or by interrupts.
    pub unaccounted: u64,
    /// An estimate of how much of `running` and `blocked` was page faults.
    pub faulting: u64,
    /// How many page faults there were, minor and major.
    pub page_faults: u32,
    /// How many of the faults needed I/O.
    pub major_faults: u32,
    /// How often the thread left its core.
    pub switches: u32,
    /// How often the thread came back on another core.
    pub core_changes: u16,
    /// Where these figures come from.
    pub source: Source,
    /// Whether faults that may lie just outside the span would make up most of `running`.
    pub may_be_faulting: bool,
    /// How much of `measured` was waits for locks, in 127ths, rounded up. The other parts overlap it.
    pub lock_share: u8,
    /// Whether `running` is known to be the thread's own work. If not, interrupts may have taken any
    /// of it: many kernels charge those to the thread that they hit.
    pub excludes_interrupts: bool,
    /// The part of these figures that lies between the span's `start:` and its call.
    pub before: BeforeCall,
}

/// What a span's thread did between the span's `start:` and the call that began it, in
/// nanoseconds. Each part has only what is sure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BeforeCall {
    /// All the time from the span's `start:` to its call. Zero for a span without `start:`.
    pub length: u64,
    /// The time on a core, with other work.
    pub running: u64,
    /// The time spent waiting for a core, as after a wake-up.
    pub runnable: u64,
    /// The time asleep.
    pub blocked: u64,
}

impl BeforeCall {
    /// What took more than half of the time before the call.
    pub fn verdict(&self) -> Cause {
        Breakdown::default().with_before(*self).verdict(self.length)
    }
}

/// The `lock_share` of a span that did nothing but wait for locks.
const ALL_LOCKS: u128 = 127;

impl Breakdown {
    /// The words of a stored breakdown.
    pub const WORDS: usize = 12;

    /// This breakdown, with the time before the span's call added.
    pub fn with_before(self, before: BeforeCall) -> Self {
        let BeforeCall { length, running, runnable, blocked } = before;
        let (source, excludes_interrupts) = (self.source, self.excludes_interrupts);
        let parts = Self { measured: length, running, runnable, blocked, ..Self::default() };
        self.plus(Self { source, excludes_interrupts, before, ..parts })
    }

    /// This breakdown without the time before the span's call.
    pub fn after_call(&self) -> Self {
        Self {
            measured: self.measured.saturating_sub(self.before.length),
            running: self.running.saturating_sub(self.before.running),
            runnable: self.runnable.saturating_sub(self.before.runnable),
            blocked: self.blocked.saturating_sub(self.before.blocked),
            before: BeforeCall::default(),
            ..*self
        }
        .with_lock_time(self.lock_time())
    }

    /// The time that no part has.
    pub fn uncertain(&self) -> u64 {
        let parts = [self.running, self.runnable, self.blocked, self.unaccounted];
        parts.into_iter().fold(self.measured, u64::saturating_sub)
    }

    /// This breakdown, with so many nanoseconds of it in waits for locks.
    pub fn with_lock_time(self, time: u64) -> Self {
        let share = (u128::from(time) * ALL_LOCKS).div_ceil(self.measured.max(1).into());
        Self { lock_share: share.min(ALL_LOCKS) as u8, ..self }
    }

    fn lock_time(&self) -> u64 {
        (u128::from(self.measured) * u128::from(self.lock_share) / ALL_LOCKS) as u64
    }

    /// What took more than half of `duration`.
    pub fn verdict(&self, duration: u64) -> Cause {
        let is_most = |part: u64| part > duration / 2;
        let computing = self.running.saturating_sub(self.faulting);
        match () {
            _ if is_most(self.lock_time()) => Cause::Lock,
            _ if is_most(self.faulting) => Cause::PageFaults,
            _ if is_most(self.blocked) => Cause::Blocked,
            _ if is_most(self.runnable) => Cause::Preempted,
            _ if is_most(computing) && !self.may_be_faulting => Cause::Running,
            _ => Cause::Unknown,
        }
    }

    /// The sum with the breakdown of another poll of the same span.
    pub fn plus(self, other: Self) -> Self {
        let longer = if self.running >= other.running { &self } else { &other };
        Self {
            measured: self.measured.saturating_add(other.measured),
            running: self.running.saturating_add(other.running),
            runnable: self.runnable.saturating_add(other.runnable),
            blocked: self.blocked.saturating_add(other.blocked),
            unaccounted: self.unaccounted.saturating_add(other.unaccounted),
            faulting: self.faulting.saturating_add(other.faulting),
            page_faults: self.page_faults.saturating_add(other.page_faults),
            major_faults: self.major_faults.saturating_add(other.major_faults),
            switches: self.switches.saturating_add(other.switches),
            core_changes: self.core_changes.saturating_add(other.core_changes),
            source: if self.source == other.source { self.source } else { Source::Usage },
            may_be_faulting: longer.may_be_faulting,
            lock_share: 0,
            excludes_interrupts: longer.excludes_interrupts,
            before: if self.before.length > 0 { self.before } else { other.before },
        }
        .with_lock_time(self.lock_time().saturating_add(other.lock_time()))
    }

    /// The breakdown as it is stored.
    pub fn to_words(&self) -> [u64; Self::WORDS] {
        let faults = u64::from(self.page_faults) | u64::from(self.major_faults) << 32;
        let rest = u64::from(self.switches)
            | u64::from(self.core_changes) << 32
            | (self.source as u64) << 48
            | u64::from(self.excludes_interrupts) << 50
            | u64::from(self.may_be_faulting) << 56
            | u64::from(self.lock_share) << 57;
        let Self { measured, running, runnable, blocked, unaccounted, faulting, before, .. } =
            *self;
        let whole = [measured, running, runnable, blocked, unaccounted, faulting, faults, rest];
        let before = [before.length, before.running, before.runnable, before.blocked];
        std::array::from_fn(|at| *whole.get(at).unwrap_or_else(|| &before[at - whole.len()]))
    }

    /// Undoes [`to_words`](Self::to_words). Zeros stand for none. Version 1 has only eight words.
    pub fn from_words(words: impl IntoIterator<Item = u64>) -> Option<Self> {
        let mut words = words.into_iter();
        let mut whole = [0; 8];
        for word in &mut whole {
            *word = words.next()?;
        }
        let [measured, running, runnable, blocked, unaccounted, faulting, faults, rest] = whole;
        let mut next = || words.next().unwrap_or(0);
        let before =
            BeforeCall { length: next(), running: next(), runnable: next(), blocked: next() };
        (measured != 0).then_some(Self {
            measured,
            running,
            runnable,
            blocked,
            unaccounted,
            faulting,
            page_faults: faults as u32,
            major_faults: (faults >> 32) as u32,
            switches: rest as u32,
            core_changes: (rest >> 32) as u16,
            source: if rest >> 48 & 3 == 2 { Source::Kernel } else { Source::Usage },
            may_be_faulting: rest >> 56 & 1 == 1,
            lock_share: (rest >> 57) as u8,
            excludes_interrupts: rest >> 50 & 1 == 1,
            before,
        })
    }
}

/// A stretch of time in which a thread was on no core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OffCore {
    /// When the stretch began, on the monotonic clock.
    pub start: u64,
    /// The stretch's length in nanoseconds.
    pub length: u64,
    /// `Blocked`; `Preempted` for any wait for a core; or `Unknown` for a sleep and then such a
    /// wait, where nothing tells when the one became the other.
    pub cause: Cause,
}

impl OffCore {
    /// When the stretch ended, on the monotonic clock.
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.length)
    }

    /// The stretch as it is stored.
    pub fn to_words(&self) -> [u64; 2] {
        let is = |cause| u64::from(self.cause == cause);
        [self.start, is(Cause::Unknown) << 63 | self.length << 1 | is(Cause::Preempted)]
    }

    /// The stretches in a record of the kind [`OFF_CORE`](crate::record::control::OFF_CORE), oldest
    /// first.
    pub fn all_in(payload: &[u8]) -> impl Iterator<Item = Self> {
        let mut reader = Reader(payload);
        std::iter::from_fn(move || {
            let (start, rest) = (reader.u64().ok()?, reader.u64().ok()?);
            let cause = match (rest >> 63, rest & 1) {
                (0, 0) => Cause::Blocked,
                (0, _) => Cause::Preempted,
                _ => Cause::Unknown,
            };
            Some(Self { start, length: rest << 1 >> 2, cause })
        })
    }
}
