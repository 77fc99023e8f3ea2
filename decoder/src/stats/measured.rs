//! One distribution with its parts, wherever it came from.

use super::{Covers, Distribution, Interval, Key, Metrics, Owner, Steps};
use crate::{Error, Result, amount::counted, source::Trace, stream::Selection};
use ringtape_format::catalog::Unit;
use std::collections::BTreeMap;

/// What parts of a distribution to keep beside the whole.
#[derive(Clone, Copy)]
pub enum Split {
    None,
    ByThread,
    ByTime(Steps),
}

pub struct Measured {
    pub unit: Unit,
    pub covers: Covers,
    /// The times that its values are from.
    pub times: (u64, u64),
    pub all: Distribution,
    pub threads: Vec<(Owner, Distribution)>,
    /// Each with its start and end.
    pub steps: Vec<((u64, u64), Distribution)>,
    /// What was left out of it, in words.
    pub omissions: Vec<String>,
}

impl Measured {
    pub fn empty(trace: &Trace, window: &Selection, unit: Unit) -> Self {
        let is_all = (window.since, window.until) == (0, u64::MAX);
        let covers = if is_all { Covers::Run } else { Covers::Window };
        let (times, all) = (Interval::empty(trace, window).times(), Distribution::default());
        let (threads, steps, omissions) = Default::default();
        Self { unit, covers, times, all, threads, steps, omissions }
    }

    /// The sum of some histograms of one unit, unless the totals have none of them.
    pub fn of_totals(
        trace: &Trace,
        window: &Selection,
        keys: &[Key],
        split: Split,
    ) -> Option<Self> {
        let sum = |metrics: &Metrics| {
            let mut all = Distribution::default();
            keys.iter()
                .filter_map(|key| metrics.histograms.get(key))
                .for_each(|it| all.merge(&it.all));
            all
        };
        let interval = Interval::of(trace, window);
        let found = || keys.iter().filter_map(|key| interval.metrics.histograms.get(key));
        let covers = found().map(|it| it.covers).max()?;
        let mut measured =
            Self { covers, times: interval.times(), ..Self::empty(trace, window, keys[0].unit) };
        match split {
            Split::None => {}
            Split::ByThread => {
                let mut threads = BTreeMap::<Owner, Distribution>::new();
                for (owner, values) in found().flat_map(|it| &it.threads) {
                    threads.entry(owner.clone()).or_default().merge(values);
                }
                measured.threads = threads.into_iter().collect();
            }
            Split::ByTime(steps) => {
                let has_any =
                    |it: &Interval| keys.iter().any(|key| it.metrics.histograms.contains_key(key));
                let step = |it: Interval| (it.times(), sum(&it.metrics));
                measured.steps = steps.totals(trace).filter(has_any).map(step).collect();
            }
        }
        let all = sum(&interval.metrics);
        if all.bucketed() < all.count {
            let lacking = counted(all.count - all.bucketed(), "value");
            measured.omissions.push(format!("the percentiles lack {lacking} that found no room"));
        }
        Some(Self { all, ..measured })
    }

    /// Corrects it and its parts for coordinated omission.
    pub fn correct(&mut self, interval: u64) -> Result<()> {
        let parts = self
            .threads
            .iter_mut()
            .map(|it| &mut it.1)
            .chain(self.steps.iter_mut().map(|it| &mut it.1));
        for values in parts.chain([&mut self.all]) {
            if values.real_mean.is_some() {
                return Err(Error::new(
                    "--expected-interval needs whole numbers, none of them negative",
                ));
            }
            *values = values.corrected(interval);
        }
        Ok(())
    }
}
