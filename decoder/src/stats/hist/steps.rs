//! The values of each step of `--every`, which may come in any order.

use super::Step;
use crate::stats::{Coverage, SpanEnds, tally::Tally, totals::Steps};
use std::collections::BTreeMap;

/// The values of one step, and how they ended if they are the durations of spans.
type StepValues = (Tally, SpanEnds);

/// What one core has added to each step. A step is known by its start and its end.
#[derive(Default)]
pub(super) struct StepTallies {
    /// The step that values go to. It is not among `others`.
    current: Option<((u64, u64), StepValues)>,
    others: BTreeMap<(u64, u64), StepValues>,
}

impl StepTallies {
    /// Makes the step that `time` lies in the current one.
    #[inline]
    pub fn go_to(&mut self, steps: &Steps, time: u64) {
        if self.current.as_ref().is_some_and(|((start, end), _)| (*start..*end).contains(&time)) {
            return;
        }
        self.others.extend(self.current.take());
        let times = steps.around(time);
        let values = self.others.remove(&times);
        self.current =
            Some((times, values.unwrap_or_else(|| (Tally::sparse(), SpanEnds::default()))));
    }

    #[inline]
    pub fn current(&mut self) -> Option<&mut StepValues> {
        self.current.as_mut().map(|(_, values)| values)
    }

    /// Adds what another core has.
    pub fn merge(&mut self, other: Self) {
        self.others.extend(self.current.take());
        for (times, more) in other.others.into_iter().chain(other.current) {
            if let Some((tally, ends)) = self.others.get_mut(&times) {
                tally.merge(&more.0);
                ends.add(more.1);
            } else {
                self.others.insert(times, more);
            }
        }
    }

    /// The steps that have values, the oldest first.
    pub fn finish(mut self, coverage: &Coverage) -> Vec<Step> {
        self.others.extend(self.current);
        let step = |(times, (tally, ends)): (_, StepValues)| Step {
            coverage: coverage.within(times),
            values: tally.values(),
            ends,
        };
        self.others.into_iter().map(step).filter(|step| step.values.count > 0).collect()
    }
}
