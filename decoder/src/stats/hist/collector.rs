//! What every figure from events goes through: the last so many, groups, steps and coverage.

use super::{Histogram, Step};
use crate::{
    Result, Unit,
    amount::counted,
    source::Trace,
    stats::{
        Cancelled, Coverage, Figure, GroupKey, Key,
        groups::{Grouped, Groups, Pending},
        tally::Tally,
        totals::Steps,
    },
    stream::{Entry, Filter, RecordRef},
};

/// Which records to take values from, and what parts to keep.
#[derive(Clone, Copy)]
pub(crate) struct Plan<'a> {
    pub trace: &'a Trace,
    pub filter: &'a Filter,
    pub steps: Option<Steps>,
    pub groups: Option<&'a Groups<'a>>,
    /// How many of the earliest values to pass over.
    pub skip: u64,
}

impl Plan<'_> {
    pub fn is_ordered(&self) -> bool {
        self.skip > 0 || self.steps.is_some()
    }

    /// Has `read` take all values, or the `last` so many, as often as that and the groups need.
    /// Unless it `may_seek`, a late value needs records from any time before it.
    pub fn run(
        self,
        last: Option<u64>,
        may_seek: bool,
        read: impl Fn(Plan<'_>) -> Result<Histogram>,
    ) -> Result<(Histogram, Grouped)> {
        let count = |filter: &Filter| {
            read(Plan { filter, steps: None, groups: None, ..self }).map_or(0, |it| it.all.count)
        };
        let (filter, skip) = match last {
            Some(last) if may_seek => self.trace.seek_last(self.filter, last, count),
            _ => (self.filter.clone(), last.map_or(0, |it| count(self.filter).saturating_sub(it))),
        };
        let plan = Plan { filter: &filter, skip, ..self };
        match self.groups {
            Some(groups) => groups.gather(|| read(plan)),
            None => Ok((read(plan)?, Grouped::default())),
        }
    }
}

/// Takes in the values of records.
pub(crate) struct Collector<'a> {
    pub plan: Plan<'a>,
    pub cancelled: Cancelled,
    pub all: Tally,
    /// How many records were only counted.
    pub valueless: u64,
    /// Those of the first value and of the last.
    pub times: (u64, u64),
    step: Option<((u64, u64), Tally)>,
    steps: Vec<Step>,
    pub pending: Option<Pending<'a>>,
}

impl<'a> Collector<'a> {
    pub fn new(plan: Plan<'a>) -> Self {
        let (cancelled, all, valueless, step, steps) = Default::default();
        let (times, pending) = ((u64::MAX, 0), plan.groups.map(Groups::pending));
        Self { plan, cancelled, all, valueless, times, step, steps, pending }
    }

    /// Joins those of several cores.
    pub fn join(mut self, other: Self) -> Self {
        self.all.merge(other.all);
        self.cancelled.add(other.cancelled);
        self.valueless += other.valueless;
        self.times = (self.times.0.min(other.times.0), self.times.1.max(other.times.1));
        self.steps.extend(other.steps);
        Self { step: other.step, ..self }
    }

    /// The key that a record is grouped under.
    #[inline(always)]
    pub fn key_of<'p>(&self, record: &RecordRef<'p, 'p>) -> Option<GroupKey<'p>>
    where
        'a: 'p,
    {
        self.plan.groups?.keys.read(record, record.site?.id, record.payload)
    }

    /// Adds a record, and its value unless it is only counted.
    #[inline(always)]
    pub fn add(&mut self, entry: &Entry<'_>, key: Option<GroupKey<'_>>, value: Option<Figure>) {
        if self.plan.skip > 0 {
            return self.plan.skip -= 1;
        }
        self.times = (self.times.0.min(entry.time), self.times.1.max(entry.time));
        if let Some(pending) = &mut self.pending {
            pending.add(key, value);
        }
        let Some(value) = value else { return self.valueless += 1 };
        self.all.add(value);
        if let Some(steps) = &self.plan.steps {
            self.add_to_step(steps.around(entry.time), value);
        }
    }

    #[inline(never)]
    fn add_to_step(&mut self, times: (u64, u64), value: Figure) {
        let finished = self.step.take_if(|(current, _)| current.0 < times.0);
        self.steps.extend(finished.map(finish_step));
        self.step.get_or_insert_with(|| (times, Tally::default())).1.add(value);
    }

    /// The result of a `plan`. `left_out` is how many of what were not counted, and why.
    pub fn finish(
        mut self,
        plan: Plan<'_>,
        unit: Unit,
        left_out: &[(u64, &str, &str)],
    ) -> Histogram {
        self.steps.extend(self.step.map(finish_step));
        let coverage = Coverage::of_records(plan.trace, plan.filter).partial_if(plan.skip > 0);
        let omission = |&(count, noun, why): &(u64, &str, &str)| {
            (count > 0).then(|| format!("left out {} {why}", counted(count, noun)))
        };
        let mut all = self.all.values();
        all.count += self.valueless;
        Histogram {
            key: Key::new("", unit),
            coverage: coverage.found_between(self.times),
            all,
            steps: plan.steps.map(|_| self.steps),
            cancelled: self.cancelled,
            warnings: left_out.iter().filter_map(omission).collect(),
            ..Histogram::default()
        }
    }
}

fn finish_step((times, tally): ((u64, u64), Tally)) -> Step {
    Step { coverage: Coverage::of_window(times), values: tally.values() }
}
