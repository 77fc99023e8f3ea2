//! One distribution with its parts, wherever it came from.

use super::{
    Cancelled, Coverage, Distribution, Group, GroupKey, Grouped, Histogram, Interval, Key, Metrics,
    Owner, Steps, coverage::window_of, group_key::THREAD, labels::label_name,
};
use crate::{ReadError, Result, amount::counted, source::Trace, stream::Filter};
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
    pub coverage: Coverage,
    pub all: Distribution,
    pub threads: Vec<(Owner, Distribution)>,
    /// Each with its start and end.
    pub steps: Vec<((u64, u64), Distribution)>,
    pub grouped: Option<Grouped>,
    /// How many spans were cancelled, whether or not they are in it.
    pub cancelled: Cancelled,
    /// What was left out of it, in words.
    pub omissions: Vec<String>,
}

impl Measured {
    pub fn empty(trace: &Trace, window: &Filter, unit: Unit) -> Self {
        let is_all = (window.since, window.until) == (0, u64::MAX);
        let coverage =
            Coverage::default().partial_if(!is_all).found_between(window_of(trace, window));
        let (all, threads, steps, grouped, cancelled, omissions) = Default::default();
        Self { unit, coverage, all, threads, steps, grouped, cancelled, omissions }
    }

    /// The sum of some histograms of one unit, unless the totals have none of them. Of the
    /// filter, only the window and the threads count. `by` is a label, or the key for threads.
    pub fn of_totals(
        trace: &Trace,
        window: &Filter,
        keys: &[Key],
        (split, by): (Split, Option<&str>),
    ) -> Option<Self> {
        let sum = |metrics: &Metrics| {
            let mut all = Distribution::default();
            for histogram in keys.iter().filter_map(|key| metrics.histograms.get(key)) {
                match window.tests_threads() {
                    true => selected(trace, window, histogram).for_each(|it| all.merge(&it.1)),
                    false => all.merge(&histogram.all),
                }
            }
            all
        };
        let interval = Interval::of(trace, &window.without_conditions());
        let found = || keys.iter().filter_map(|key| interval.metrics.histograms.get(key));
        let mut coverage = found().next()?.coverage.clone();
        found().for_each(|it| coverage.join(&it.coverage));
        let mut measured = Self { coverage, ..Self::empty(trace, window, keys[0].unit) };
        match split {
            Split::None => {}
            Split::ByThread => {
                let mut threads = BTreeMap::<Owner, Distribution>::new();
                for (owner, values) in found().flat_map(|it| selected(trace, window, it)) {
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
        if let Some(by) = by {
            let mut groups = BTreeMap::<Option<&str>, Distribution>::new();
            for (key, histogram) in
                keys.iter().filter_map(|it| interval.metrics.histograms.get_key_value(it))
            {
                let label = key
                    .labels
                    .iter()
                    .find(|label| label.0 == label_name(by))
                    .map(|label| &*label.1);
                for (owner, values) in selected(trace, window, histogram) {
                    let value = if by == THREAD { Some(&*owner.name) } else { label };
                    groups.entry(value).or_default().merge(values);
                }
            }
            let keyless = groups.remove(&None).map_or(0, |values| values.count);
            let group = |(key, values): (Option<&str>, Distribution)| {
                Some(Group {
                    key: GroupKey::Text(key?.to_owned().into()),
                    count: values.count,
                    values,
                })
            };
            let all = Grouped::new(groups.into_iter().filter_map(group).collect());
            measured.grouped = Some(Grouped { keyless, ..all });
        }
        let all = sum(&interval.metrics);
        if all.bucketed() < all.count {
            let lacking = counted(all.count - all.bucketed(), "value");
            measured.omissions.push(format!("the percentiles lack {lacking} that found no room"));
        }
        let mut cancelled = Cancelled::default();
        found().for_each(|it| cancelled.add(it.polls.cancelled));
        Some(Self { all, cancelled, ..measured })
    }

    /// Corrects it and its parts for coordinated omission.
    pub fn correct(&mut self, interval: u64) -> Result<()> {
        let parts = self
            .threads
            .iter_mut()
            .map(|it| &mut it.1)
            .chain(self.steps.iter_mut().map(|it| &mut it.1))
            .chain(self.grouped.iter_mut().flat_map(|it| &mut it.groups).map(|it| &mut it.values));
        for values in parts.chain([&mut self.all]) {
            if !values.is_whole() {
                return Err(ReadError::new(
                    "the correction needs whole numbers, none of them negative",
                ));
            }
            *values = values.corrected(interval);
        }
        Ok(())
    }
}

/// The parts of a histogram that are from selected threads.
fn selected<'h>(
    trace: &Trace,
    filter: &Filter,
    histogram: &'h Histogram,
) -> impl Iterator<Item = &'h (Owner, Distribution)> {
    histogram.threads.iter().filter(|(owner, _)| owner.is_in(trace, filter))
}
