//! A distribution from the totals that the recorder keeps.

use super::{Histogram, Step, Worst};
use crate::{
    amount::counted,
    source::Trace,
    stats::{
        Cancelled, Group, GroupKey, GroupLabel, Key, Metrics, Owner, SpanEnds, ThreadPart,
        group_key::THREAD, groups::Grouped, labels::label_name, owner::TID, totals::Steps,
    },
    stream::{Filter, MISSED},
};
use std::{borrow::Cow, collections::BTreeMap};

/// Some histograms of one name and unit. Of the filter, only the window and the threads count.
pub(super) struct Summed<'a> {
    pub trace: &'a Trace,
    pub filter: &'a Filter,
    pub keys: &'a [Key],
    /// Whether to take only the spans that missed their deadlines, or only the others.
    pub missed: Option<bool>,
}

impl Summed<'_> {
    /// Their sum, unless the totals have none of them. `by` is a label, `missed`, or a key for threads.
    pub fn measure(&self, steps: Option<Steps>, by: Option<&str>) -> Option<Histogram> {
        let metrics = Metrics::during(
            self.trace,
            &Filter::all().between(self.filter.since, self.filter.until),
            self.picks_parts() || by.is_some(),
        );
        let mut sum = self.sum(&metrics)?;
        if let lacking @ 1.. = sum.all.unbucketed() {
            let lacking = counted(lacking, "value");
            sum.warnings.push(format!("the percentiles lack {lacking} that found no room"));
        }
        // The recorder's worst spans may be cancelled ones.
        if !(self.trace.omits_cancelled && sum.cancelled.count > 0) {
            sum.worst = Worst::of_totals(self.trace, self.filter, self.keys, sum.coverage.times());
        }
        if let Some(missed) = self.missed {
            // Only a span beyond the longest deadline is sure to have missed its own.
            let longest =
                sum.ends.deadline.filter(|it| missed && it.0 == it.1).map(|it| it.1 as f64);
            sum.worst.retain(|it| longest.is_some_and(|longest| it.value.as_f64() > longest));
            sum.cancelled = Cancelled { count: 0, may_be_more: sum.cancelled.exactly() != Some(0) };
        }
        let step = |it: Metrics| {
            self.sum(&it).map(|it| Step { values: it.all, ends: it.ends, coverage: it.coverage })
        };
        sum.steps =
            steps.map(|it| it.totals(self.trace, self.picks_parts()).filter_map(step).collect());
        if let Some(by) = by {
            sum.set_groups(self.grouped(&metrics, by), by);
        }
        Some(sum)
    }

    /// Whether it takes only some of what each thread has added.
    fn picks_parts(&self) -> bool {
        self.filter.tests_threads() || self.missed.is_some()
    }

    fn sum(&self, metrics: &Metrics) -> Option<Histogram> {
        let mut sum = None::<Histogram>;
        for total in self.keys.iter().filter_map(|key| metrics.histograms.get(key)) {
            let sum = sum.get_or_insert_default();
            sum.coverage.join(&total.coverage);
            sum.cancelled.add(total.polls.cancelled);
            if self.picks_parts() {
                let (missed, deadline) = (total.ends.missed.map(|_| 0), total.ends.deadline);
                sum.ends.add(SpanEnds { missed, deadline, ..SpanEnds::default() });
                for (_, part) in self.selected(&total.threads) {
                    sum.all.merge(&part.values);
                    sum.ends.add(part.ends);
                }
            } else {
                sum.all.merge(&total.all);
                sum.ends.add(total.ends);
            }
        }
        sum
    }

    fn grouped(&self, metrics: &Metrics, by: &str) -> Grouped {
        let text =
            |it: &String| GroupLabel { key: GroupKey::Text(it.clone().into()), thread: None };
        let mut groups = BTreeMap::<Option<GroupLabel>, ThreadPart>::new();
        for (key, total) in self.keys.iter().filter_map(|it| metrics.histograms.get_key_value(it)) {
            for (owner, part) in self.selected(&total.threads) {
                if by == MISSED && part.ends.missed.is_some() {
                    for missed in [false, true].into_iter().filter(|&it| self.missed != Some(!it)) {
                        let label = GroupLabel { key: GroupKey::Bool(missed), thread: None };
                        groups.entry(Some(label)).or_default().merge(&part.only(missed));
                    }
                    continue;
                }
                let label = match by {
                    THREAD => Some(text(&owner.name)),
                    TID => Some(GroupLabel::of_thread(owner.clone())),
                    _ => key
                        .labels
                        .iter()
                        .find(|it| Some(&*it.0) == label_name(by))
                        .map(|it| text(&it.1)),
                };
                groups.entry(label).or_default().merge(&part);
            }
        }
        let keyless = groups.remove(&None).map_or(0, |part| part.values.count);
        let groups = groups.into_iter().filter_map(|(label, ThreadPart { values, ends, .. })| {
            Some(Group { label: label.filter(|_| values.count > 0)?, values, ends })
        });
        Grouped { keyless, ..Grouped::new(groups.collect()) }
    }

    /// The parts that are from selected threads, with only the selected spans.
    fn selected<'h>(
        &self,
        parts: &'h BTreeMap<Owner, ThreadPart>,
    ) -> impl Iterator<Item = (&'h Owner, Cow<'h, ThreadPart>)> {
        let parts = parts.iter().filter(|(owner, _)| owner.is_in(self.trace, self.filter));
        parts.filter_map(|(owner, part)| match self.missed {
            Some(missed) => part.ends.missed.map(|_| (owner, Cow::Owned(part.only(missed)))),
            None => Some((owner, Cow::Borrowed(part))),
        })
    }
}
