//! A distribution from the totals that the recorder keeps.

use super::{Histogram, Step, Worst};
use crate::{
    amount::counted,
    source::Trace,
    stats::{
        Distribution, Group, GroupKey, GroupLabel, Key, Metrics, Owner, group_key::THREAD,
        groups::Grouped, labels::label_name, owner::TID, totals::Steps,
    },
    stream::Filter,
};
use std::collections::BTreeMap;

/// Some histograms of one name and unit. Of the filter, only the window and the threads count.
pub(super) struct Summed<'a> {
    pub trace: &'a Trace,
    pub filter: &'a Filter,
    pub keys: &'a [Key],
}

impl Summed<'_> {
    /// Their sum, unless the totals have none of them. `by` is a label, or a key for threads.
    pub fn measure(&self, steps: Option<Steps>, by: Option<&str>) -> Option<Histogram> {
        let metrics = Metrics::during(
            self.trace,
            &Filter::all().between(self.filter.since, self.filter.until),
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
        let step =
            |it: Metrics| self.sum(&it).map(|it| Step { values: it.all, coverage: it.coverage });
        sum.steps = steps.map(|it| it.totals(self.trace).filter_map(step).collect());
        by.inspect(|by| sum.set_groups(self.grouped(&metrics, by), by));
        Some(sum)
    }

    fn sum(&self, metrics: &Metrics) -> Option<Histogram> {
        let mut sum = None::<Histogram>;
        for total in self.keys.iter().filter_map(|key| metrics.histograms.get(key)) {
            let sum = sum.get_or_insert_default();
            sum.coverage.join(&total.coverage);
            sum.cancelled.add(total.polls.cancelled);
            match self.filter.tests_threads() {
                true => self.selected(&total.threads).for_each(|(_, part)| sum.all.merge(part)),
                false => sum.all.merge(&total.all),
            }
        }
        sum
    }

    fn grouped(&self, metrics: &Metrics, by: &str) -> Grouped {
        let text =
            |it: &String| GroupLabel { key: GroupKey::Text(it.clone().into()), thread: None };
        let mut groups = BTreeMap::<Option<GroupLabel>, Distribution>::new();
        for (key, total) in self.keys.iter().filter_map(|it| metrics.histograms.get_key_value(it)) {
            for (owner, values) in self.selected(&total.threads) {
                let label = match by {
                    THREAD => Some(text(&owner.name)),
                    TID => Some(GroupLabel::of_thread(owner.clone())),
                    _ => key
                        .labels
                        .iter()
                        .find(|it| Some(&*it.0) == label_name(by))
                        .map(|it| text(&it.1)),
                };
                groups.entry(label).or_default().merge(values);
            }
        }
        let keyless = groups.remove(&None).map_or(0, |values| values.count);
        let groups =
            groups.into_iter().filter_map(|(it, values)| Some(Group { label: it?, values }));
        Grouped { keyless, ..Grouped::new(groups.collect()) }
    }

    /// The parts that are from selected threads.
    fn selected<'h>(
        &self,
        parts: &'h BTreeMap<Owner, Distribution>,
    ) -> impl Iterator<Item = (&'h Owner, &'h Distribution)> {
        parts.iter().filter(|(owner, _)| owner.is_in(self.trace, self.filter))
    }
}
