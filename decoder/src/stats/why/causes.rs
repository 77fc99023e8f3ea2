//! How the slow spans' time divides among the causes.

use ringtape_format::{
    causes::{Breakdown, CAUSES, Cause},
    order::OrderBy,
};
use serde::Serialize;

/// A smaller share is not listed.
const MIN_SHARE: f64 = 0.01;

/// The nanoseconds that are known to be of each cause, in the order of [`CAUSES`].
#[derive(Clone, Copy, Default)]
pub struct TimeByCause([u64; CAUSES.len()]);

impl TimeByCause {
    pub fn of(figures: &Breakdown) -> Self {
        let computing = figures.running.saturating_sub(figures.faulting);
        let waiting_for_pages = figures.faulting.saturating_sub(figures.running);
        Self(CAUSES.map(|cause| match cause {
            Cause::Running if !figures.may_be_faulting => computing,
            Cause::Preempted => figures.runnable,
            Cause::Blocked => figures.blocked.saturating_sub(waiting_for_pages),
            Cause::PageFaults => figures.faulting,
            _ => 0,
        }))
    }

    pub fn before_call(figures: &Breakdown) -> Self {
        Self::of(&Breakdown::default().with_before(figures.before))
    }

    pub fn of_lock(wait: u64) -> Self {
        Self(CAUSES.map(|cause| if cause == Cause::Lock { wait } else { 0 }))
    }

    /// These times with the waits for locks `inside` a span, in which the scheduler saw it sleep, queue
    /// or spin.
    pub fn with_locks_of(mut self, inside: &Self) -> Self {
        let mut left = inside.0[Cause::Lock as usize];
        self.0[Cause::Lock as usize] = left;
        for cause in [Cause::Blocked, Cause::Preempted, Cause::Running] {
            let time = &mut self.0[cause as usize];
            (*time, left) = (time.saturating_sub(left), left.saturating_sub(*time));
        }
        self
    }

    pub fn total(&self) -> u64 {
        self.0.into_iter().fold(0, u64::saturating_add)
    }

    /// Adds a part of each of the times in `other`.
    pub fn add(&mut self, other: &Self, part: impl Fn(u64) -> u64) {
        self.0
            .iter_mut()
            .zip(other.0)
            .for_each(|(own, time)| *own = own.saturating_add(part(time)));
    }
}

/// The part of the slow spans' time that is of one cause.
#[derive(Debug, Serialize)]
pub struct CauseShare {
    /// The cause.
    #[serde(serialize_with = "crate::stats::slowest::cause_name")]
    pub cause: Cause,
    /// The cause's share, from 0 to 1.
    pub share: f64,
}

/// The time of one span, or of one of its legs.
#[derive(Clone, Copy)]
pub struct WeightedTime {
    pub causes: TimeByCause,
    pub duration: u64,
    /// How many spans it stands for.
    pub weight: f64,
    /// Whether it counts even without causes. An async span that waits has none, and leaving it out
    /// would pass the others' causes off as its own.
    pub always_counts: bool,
}

/// The shares of the time of some spans, the largest first. None if no span has causes.
pub fn shares(spans: impl Iterator<Item = WeightedTime> + Clone) -> Vec<CauseShare> {
    // Waits for locks are known of every span, but only the unusual ones are measured.
    let is_measured = |it: &TimeByCause| it.total() > it.0[Cause::Lock as usize];
    let is_any_measured = spans.clone().any(|it| is_measured(&it.causes));
    let spans = spans.filter(|it| !is_any_measured || it.always_counts || it.causes.total() > 0);
    let (mut times, mut all) = ([0.0; CAUSES.len()], 0.0);
    for WeightedTime { causes, duration, weight, .. } in spans {
        times.iter_mut().zip(causes.0).for_each(|(sum, time)| *sum += weight * time as f64);
        all += weight * duration.max(causes.total()) as f64;
    }
    let known: f64 = times.iter().sum();
    if known == 0.0 {
        return Vec::new();
    }
    let share = |(cause, time)| CauseShare {
        cause,
        share: if cause == Cause::Unknown { all - known } else { time } / all,
    };
    let shares = CAUSES.into_iter().zip(times).map(share);
    let mut shares = Vec::from_iter(shares.filter(|it| it.share >= MIN_SHARE));
    shares.order_by(|a, b| b.share.total_cmp(&a.share));
    shares
}

/// Whether most of the time is of causes that, unlike the loss of a core, a span brings on itself.
pub fn are_own_doing(shares: &[CauseShare]) -> bool {
    let own = shares
        .iter()
        .filter(|it| matches!(it.cause, Cause::Blocked | Cause::PageFaults | Cause::Lock));
    own.map(|it| it.share).sum::<f64>() > 0.5
}
