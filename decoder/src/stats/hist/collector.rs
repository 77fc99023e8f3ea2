//! What every figure from events goes through: the last so many, groups, steps and coverage.

use super::{Histogram, Worst, steps::StepTallies, worst::LISTED};
use crate::{
    Result, Unit,
    amount::{counted, duration},
    source::{ThreadLog, Trace},
    stats::{
        Cancelled, Coverage, Figure, GroupKey, Key, Metrics, Owner, Sites, SpanEnds,
        groups::{Grouped, Groups, Pending},
        tally::Tally,
        totals::{Steps, skipped_calls},
    },
    stream::{Entry, Filter, RawKind, RecordRef, table::RowKeys},
};
use std::ops::Range;

/// Which records to take values from, and what parts to keep.
#[derive(Clone, Copy)]
pub(crate) struct Plan<'a> {
    pub trace: &'a Trace,
    pub filter: &'a Filter,
    /// Records that it does not include are left out.
    pub coverage: &'a Coverage,
    pub steps: Option<Steps>,
    pub groups: Option<&'a Groups<'a>>,
    /// How many of the earliest values to pass over.
    pub skip: u64,
}

impl Plan<'_> {
    pub fn is_ordered(&self) -> bool {
        self.skip > 0
    }
}

/// What is asked of the events of some sites.
pub(crate) struct Request<'a> {
    pub trace: &'a Trace,
    pub filter: &'a Filter,
    pub sites: &'a Sites<'a>,
    pub steps: Option<Steps>,
    pub groups: Option<&'a Groups<'a>>,
    /// How many of the latest values to take.
    pub last: Option<u64>,
    /// Whether a value takes two events, of which only one need pass the filter.
    pub is_of_pairs: bool,
}

impl Request<'_> {
    /// Has `read` take the values, as often as the last so many and the groups need.
    pub fn run(self, read: impl Fn(Plan<'_>) -> Result<Histogram>) -> Result<(Histogram, Grouped)> {
        let Self { trace, filter, sites, steps, groups, is_of_pairs, .. } = self;
        let cover = |filter: &Filter| {
            let window = Filter::all().between(filter.since, filter.until);
            let records = sites.select(if is_of_pairs { &window } else { filter });
            let limited = Sites::selected(trace, &records).filter(|site| site.is_limited()).some();
            let skipped = limited.map_or(0, |it| skipped_calls(it.iter(), &Metrics::of(trace)));
            Coverage::of_records(trace, &records).with_skipped(skipped)
        };
        let coverage = &cover(filter);
        let count = |filter: &Filter| {
            let plan = Plan { trace, filter, coverage, steps: None, groups: None, skip: 0 };
            read(plan).map_or(0, |it| it.all.count)
        };
        let (part, skip) = match self.last {
            None => (filter.clone(), 0),
            // A late pair may have started at any time.
            Some(last) if is_of_pairs => (filter.clone(), count(filter).saturating_sub(last)),
            Some(last) => trace.seek_last(filter, last, count),
        };
        let coverage = if part.since > filter.since { cover(&part) } else { coverage.clone() };
        let coverage = &coverage.partial_if(skip > 0);
        let take = |coverage: &Coverage| {
            let plan = Plan { trace, filter: &part, coverage, steps, groups, skip };
            match groups {
                Some(groups) => groups.gather(|| read(plan)),
                None => Ok((read(plan)?, Grouped::default())),
            }
        };
        let fair = take(coverage)?;
        if fair.0.all.count > 0 || !fair.0.has_left_out {
            return Ok(fair);
        }
        // A rare span or warning may be left only among the records that outlived their rings.
        let (mut kept, grouped) = take(&coverage.clone().including_all())?;
        kept.warnings.push(
            "these were kept as warnings or with the worst spans: any others are gone, and may have differed"
                .to_owned(),
        );
        Ok((kept, grouped))
    }
}

/// Takes in the values of records.
pub(crate) struct Collector<'a> {
    pub plan: Plan<'a>,
    pub cancelled: Cancelled,
    /// With groups it has only those that `pending` has finished with.
    all: Tally,
    /// A bit for each [`Unit`] that a field's values had.
    pub units: u8,
    /// How many of a field's values were no numbers.
    pub non_numbers: u64,
    ends: SpanEnds,
    /// How many records were only counted.
    valueless: u64,
    /// How many records the coverage does not include.
    outside: u64,
    /// The greatest duration among those, if they are the ends of spans.
    pub longest_outside: Option<u64>,
    /// The thread of the last record, and the times for which the answer about that holds.
    admitted: (Option<&'a ThreadLog>, Range<u64>),
    /// The greatest values, the greatest first.
    worst: Vec<Worst>,
    /// What a value must exceed to be among those.
    worst_above: f64,
    /// Those of the first value and of the last.
    times: (u64, u64),
    steps: StepTallies,
    pub pending: Option<Pending<'a>>,
}

impl<'a> Collector<'a> {
    pub fn new(plan: Plan<'a>) -> Self {
        let (cancelled, all, valueless, outside, admitted, worst, steps) = Default::default();
        let (times, pending) = ((u64::MAX, 0), plan.groups.map(Groups::pending));
        let worst_above = f64::NEG_INFINITY;
        Self {
            plan,
            cancelled,
            all,
            units: 0,
            non_numbers: 0,
            ends: SpanEnds::default(),
            valueless,
            outside,
            longest_outside: None,
            admitted,
            worst,
            worst_above,
            times,
            steps,
            pending,
        }
    }

    /// Joins those of several cores.
    pub fn join(mut self, mut other: Self) -> Self {
        other.finish_groups();
        self.all.merge(&other.all);
        (self.units, self.non_numbers) =
            (self.units | other.units, self.non_numbers + other.non_numbers);
        self.ends.add(other.ends);
        self.cancelled.add(other.cancelled);
        (self.valueless, self.outside) =
            (self.valueless + other.valueless, self.outside + other.outside);
        self.longest_outside = self.longest_outside.max(other.longest_outside);
        self.worst.extend(other.worst);
        self.times = (self.times.0.min(other.times.0), self.times.1.max(other.times.1));
        self.steps.merge(other.steps);
        self
    }

    /// Hands over its groups, which is otherwise done as it is joined or finished.
    pub fn finish_groups(&mut self) {
        if let Some(pending) = self.pending.take() {
            self.all.merge(&pending.finish());
        }
    }

    /// Whether the coverage includes a record. One that it does not is counted as left out.
    #[inline(always)]
    pub fn admits(&mut self, entry: &Entry<'_>) -> bool {
        let (thread, times) = &self.admitted;
        thread.is_some_and(|it| std::ptr::eq(it, entry.thread)) && times.contains(&entry.time)
            || self.ask_coverage(entry)
    }

    #[inline(never)]
    fn ask_coverage(&mut self, entry: &Entry<'_>) -> bool {
        let until = self.plan.coverage.includes_until(entry);
        let thread = self.plan.trace.runs[entry.run.index].threads.get(entry.thread.index);
        self.admitted = (thread, entry.time..until.unwrap_or(0));
        self.outside += u64::from(until.is_none());
        until.is_some()
    }

    /// The key that a record is grouped under.
    #[inline(always)]
    pub fn key_of<'p>(&self, record: &RecordRef<'p, 'p>) -> Option<GroupKey<'p>>
    where
        'a: 'p,
    {
        self.plan.groups?.keys.read(record, record.site?.id, record.payload)
    }

    /// Adds a record that it [admits](Self::admits), and its value unless it is only counted.
    #[inline(always)]
    pub fn add(&mut self, entry: &Entry<'_>, key: Option<GroupKey<'_>>, value: Option<Figure>) {
        self.add_with_ends(entry, key, value, None);
    }

    /// As [`Self::add`], with how the span ended if the value is its duration.
    #[inline(always)]
    pub fn add_with_ends(
        &mut self,
        entry: &Entry<'_>,
        key: Option<GroupKey<'_>>,
        value: Option<Figure>,
        ends: Option<SpanEnds>,
    ) {
        if self.plan.skip > 0 {
            return self.plan.skip -= 1;
        }
        self.times = (self.times.0.min(entry.time), self.times.1.max(entry.time));
        if let Some(pending) = &mut self.pending {
            let place = pending.place(key);
            pending.add(place, value);
            if let Some(ends) = ends {
                pending.add_ends(place, ends);
            }
            pending.relieve();
        }
        if let Some(ends) = ends {
            self.ends.add(ends);
        }
        let Some(value) = value else { return self.valueless += 1 };
        if self.pending.is_none() {
            self.all.add(value);
        }
        if value.as_f64() > self.worst_above {
            self.add_worst(entry, value);
        }
        if self.plan.steps.is_some() {
            self.add_to_step(entry.time, value, ends);
        }
    }

    /// Has the values whose times do not matter go to the step that `time` lies in, if there are steps.
    pub fn go_to_step(&mut self, time: u64) {
        if let Some(steps) = &self.plan.steps {
            self.steps.go_to(steps, time);
        }
    }

    /// Counts records whose times do not matter. `keys` are empty unless there are groups.
    pub fn count_all(&mut self, count: usize, keys: &RowKeys) {
        self.valueless += count as u64;
        if let Some(pending) = &mut self.pending {
            pending.count_all(keys);
        }
    }

    /// As [`Self::count_all`], with each record's whole value.
    pub fn add_wholes(&mut self, values: &[u64], keys: &RowKeys) {
        match &mut self.pending {
            Some(pending) => pending.add_wholes(keys, values),
            None => self.all.add_wholes(values),
        }
        if let Some((tally, _)) = self.steps.current() {
            tally.add_wholes(values);
        }
    }

    /// As [`Self::count_all`], with each record's value unless that is no number.
    pub fn add_figures(&mut self, values: &[Option<Figure>], keys: &RowKeys) {
        let numbers = || values.iter().flatten().copied();
        self.non_numbers += (values.len() - numbers().count()) as u64;
        match &mut self.pending {
            Some(pending) => {
                let rows = keys.iter().zip(values).filter(|(_, value)| value.is_some());
                rows.for_each(|(place, &value)| pending.add(place, value));
            }
            None => numbers().for_each(|value| self.all.add(value)),
        }
        if let Some((tally, _)) = self.steps.current() {
            numbers().for_each(|value| tally.add(value));
        }
    }

    /// Adds how `count` spans ended. `each` is empty if all were ok, and had no timetable.
    pub fn add_span_ends(&mut self, count: usize, each: &[SpanEnds], keys: &RowKeys) {
        let plain = if each.is_empty() { count as u64 } else { 0 };
        let mut all =
            SpanEnds { spans: plain, failed: (plain > 0).then_some(0), ..SpanEnds::default() };
        each.iter().for_each(|&ends| all.add(ends));
        self.ends.add(all);
        if let Some((_, ends)) = self.steps.current() {
            ends.add(all);
        }
        match &mut self.pending {
            Some(pending) if each.is_empty() => pending.count_spans(keys),
            Some(pending) => {
                keys.iter().zip(each).for_each(|(place, &ends)| pending.add_ends(place, ends));
            }
            None => {}
        }
    }

    #[cold]
    fn add_worst(&mut self, entry: &Entry<'_>, value: Figure) {
        let is_end = matches!(entry.kind, RawKind::End { .. });
        self.worst.push(Worst { is_end, ..Worst::new(value, entry.time, Owner::of_entry(entry)) });
        Worst::keep_listed(&mut self.worst);
        self.worst_above =
            self.worst.get(LISTED - 1).map_or(self.worst_above, |it| it.value.as_f64());
    }

    #[inline(never)]
    fn add_to_step(&mut self, time: u64, value: Figure, ends: Option<SpanEnds>) {
        self.go_to_step(time);
        if let Some(step) = self.steps.current() {
            step.0.add(value);
            step.1.add(ends.unwrap_or_default());
        }
    }

    /// `left_out` is how many of what were not counted, and why.
    pub fn finish(mut self, unit: Unit, left_out: &[(u64, &str, &str)]) -> Histogram {
        self.finish_groups();
        Worst::keep_listed(&mut self.worst);
        let longest = self.longest_outside.map(|it| format!("; the longest took {}", duration(it)));
        let why = "that outlived the records of their time and would distort the figures";
        let why = why.to_owned() + &longest.unwrap_or_default();
        let outside = (self.outside, "event", &*why);
        let omission = |&(count, noun, why): &(u64, &str, &str)| {
            (count > 0).then(|| format!("left out {} {why}", counted(count, noun)))
        };
        let mut all = self.all.values();
        all.count += self.valueless;
        Histogram {
            key: Key::new("", unit),
            coverage: self.plan.coverage.clone().found_between(self.times),
            all,
            worst: self.worst,
            steps: self.plan.steps.map(|_| self.steps.finish(self.plan.coverage)),
            cancelled: self.cancelled,
            ends: self.ends,
            has_left_out: self.outside > 0,
            warnings: left_out.iter().chain([&outside]).filter_map(omission).collect(),
            ..Histogram::default()
        }
    }
}
