//! Exact counts of the records that can be read, and of those that cannot.

use super::{Filter, Merge, RawKind, RecordRef};
use crate::source::{Loss, Run, ThreadLog, Trace};

const CAUSES: [Loss; 4] = [Loss::Overwritten, Loss::Dropped, Loss::Damaged, Loss::Elsewhere];

/// The start and the end of a span or context are a record each.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub kept: u64,
    lost: [u64; CAUSES.len()],
}

impl Counts {
    pub fn lost(&self) -> u64 {
        self.lost.into_iter().fold(0, u64::saturating_add)
    }

    pub fn by_cause(&self) -> impl Iterator<Item = (Loss, u64)> {
        CAUSES.into_iter().zip(self.lost)
    }

    /// `5 overwritten, 2 dropped`
    pub fn causes(&self, number: impl Fn(u64) -> String) -> String {
        let causes = self.by_cause().filter(|&(_, count)| count > 0);
        Vec::from_iter(causes.map(|it| format!("{} {}", number(it.1), it.0.as_str()))).join(", ")
    }

    fn lose(&mut self, cause: Loss, count: u64) {
        self.lost[cause as usize] = self.lost[cause as usize].saturating_add(count);
    }
}

/// The counts of one run.
pub struct LossCounts {
    /// In the order of [`Run::threads`].
    pub threads: Vec<Counts>,
    /// Of threads that left no trace of who they were.
    pub unknown: Counts,
}

impl LossCounts {
    /// One for each run. It reads every record, so it finds any damage that can be found.
    pub fn take(trace: &Trace) -> Vec<Self> {
        Self::take_with(trace, |_| {})
    }

    /// Also shows each record to `look`, in order only within its thread.
    pub fn take_with<'t>(trace: &'t Trace, mut look: impl FnMut(&RecordRef<'t, '_>)) -> Vec<Self> {
        let none = Counts::default();
        let empty = |run: &Run| Self { threads: vec![none; run.threads.len()], unknown: none };
        let mut all: Vec<Self> = trace.runs.iter().map(empty).collect();
        let mut merge = Merge::unordered(trace, &Filter::all());
        while let Some(record) = merge.next() {
            look(&record);
            let loss = &mut all[record.run.index];
            let counts = match std::ptr::eq(record.thread, &record.run.nobody) {
                true => &mut loss.unknown,
                false => &mut loss.threads[record.thread.index],
            };
            match record.kind {
                RawKind::Event | RawKind::Begin { .. } | RawKind::End { .. } => counts.kept += 1,
                RawKind::Lost { count, cause } => counts.lose(cause, count),
                _ => {}
            }
        }
        all
    }

    pub fn total(&self) -> Counts {
        self.threads.iter().chain([&self.unknown]).sum()
    }

    pub fn of(&self, threads: &[&ThreadLog]) -> Counts {
        threads.iter().map(|thread| &self.threads[thread.index]).sum()
    }
}

impl<'a> std::iter::Sum<&'a Self> for Counts {
    fn sum<I: Iterator<Item = &'a Self>>(all: I) -> Self {
        let mut total = Self::default();
        for counts in all {
            total.kept += counts.kept;
            counts.by_cause().for_each(|(cause, count)| total.lose(cause, count));
        }
        total
    }
}
