//! Distributions that are taken from events after the fact.

use super::{Figure, Interval, Measured, Owner, Sites, Split, Values, coverage, tally::Tally};
use crate::{
    Error, Result,
    output::amount::counted,
    read::{Entry, FieldReader, Kind, Merge, Selection, Trace},
};
use ringtape_format::{catalog::Unit, value::Value};
use std::collections::BTreeMap;

/// Takes in the values of records.
pub(super) struct Collector<'t> {
    trace: &'t Trace,
    split: Split,
    all: Tally,
    times: (u64, u64),
    /// By the indices of run and thread.
    threads: BTreeMap<(usize, usize), Tally>,
    step: Option<((u64, u64), Tally)>,
    steps: Vec<((u64, u64), Values)>,
}

impl<'t> Collector<'t> {
    pub fn new(trace: &'t Trace, split: Split) -> Self {
        let (all, threads, step, steps) = Default::default();
        Self { trace, split, all, times: (u64::MAX, 0), threads, step, steps }
    }

    /// The records, in order only if the split needs that.
    fn merge(&self, selection: &Selection) -> Merge<'t> {
        match self.split {
            Split::ByTime(_) => Merge::new(self.trace, selection),
            _ => Merge::unordered(self.trace, selection),
        }
    }

    #[inline(always)]
    pub fn add(&mut self, entry: &Entry<'_>, value: Figure) {
        self.all.add(value);
        self.times = (self.times.0.min(entry.time), self.times.1.max(entry.time));
        if !matches!(self.split, Split::None) {
            self.add_to_part(entry, value);
        }
    }

    #[inline(never)]
    fn add_to_part(&mut self, entry: &Entry<'_>, value: Figure) {
        let Split::ByTime(steps) = self.split else {
            return self
                .threads
                .entry((entry.run.index, entry.thread.index))
                .or_default()
                .add(value);
        };
        let times = steps.around(entry.time);
        let finished = self.step.take_if(|(current, _)| current.0 < times.0);
        self.steps.extend(finished.map(|(times, tally)| (times, tally.values())));
        self.step.get_or_insert_with(|| (times, Tally::default())).1.add(value);
    }

    /// `left_out` is how many of what were not counted, and why.
    pub fn finish(
        mut self,
        window: &Selection,
        unit: Unit,
        left_out: &[(u64, &str, &str)],
    ) -> Measured {
        self.steps.extend(self.step.map(|(times, tally)| (times, tally.values())));
        let thread = |((run, thread), tally): ((usize, usize), Tally)| {
            let run = &self.trace.runs[run];
            (Owner::of_log(run, &run.threads[thread]), tally.values())
        };
        let times = match self.times {
            (since, until) if since <= until => (since, until),
            _ => Interval::empty(self.trace, window).times(),
        };
        let omission = |&(count, noun, why): &(u64, &str, &str)| {
            (count > 0).then(|| format!("left out {} {why}", counted(count, noun)))
        };
        Measured {
            unit,
            covers: coverage(self.trace, window),
            times,
            all: self.all.values(),
            threads: self.threads.into_iter().map(thread).collect(),
            steps: self.steps,
            omissions: left_out.iter().filter_map(omission).collect(),
        }
    }
}

/// The durations of the spans that ended in a window.
pub fn span_durations(
    trace: &Trace,
    window: &Selection,
    sites: &Sites<'_>,
    split: Split,
) -> Measured {
    let mut collector = Collector::new(trace, split);
    let mut merge = collector.merge(&sites.select(window));
    while let Some(record) = merge.next() {
        if let Kind::End { duration, .. } = record.kind {
            collector.add(&record, Figure::Whole(duration));
        }
    }
    collector.finish(window, Unit::Nanoseconds, &[])
}

/// The values of a field. The sites must have it: see [`Sites::with_field`].
pub fn field_values(
    trace: &Trace,
    window: &Selection,
    (sites, field): (&Sites<'_>, &str),
    split: Split,
) -> Result<Measured> {
    let readers = sites.table(|site| FieldReader::new(site, field));
    let mut collector = Collector::new(trace, split);
    let (mut units, mut others) = (0u8, 0);
    let mut merge = collector.merge(&sites.select(window));
    while let Some(record) = merge.next() {
        let Some(reader) = readers.get(&record) else { continue };
        match reader.read(record.payload).as_ref().and_then(number) {
            Some((value, unit)) => {
                units |= 1 << unit as u8;
                collector.add(&record, value);
            }
            None => others += 1,
        }
    }
    let mut units = [Unit::Plain, Unit::Nanoseconds, Unit::Bytes]
        .into_iter()
        .filter(|&unit| units >> unit as u8 & 1 == 1);
    let unit = match (units.next(), units.next()) {
        (None, _) if others > 0 => {
            let events = counted(others, "event");
            return Err(Error::new(format!("{field} is not a number in any of {events}")));
        }
        (_, Some(_)) => {
            let problem = format!("{field} has different units in these events");
            return Err(Error::new(format!("{problem}; name one of them: {sites}")));
        }
        (unit, None) => unit.unwrap_or_default(),
    };
    let why = format!("in which {field} is not a finite number");
    Ok(collector.finish(window, unit, &[(others, "event", &why)]))
}

#[inline(always)]
fn number(value: &Value<'_>) -> Option<(Figure, Unit)> {
    let wide = |value: i128| u64::try_from(value).map_or(Figure::Real(value as f64), Figure::Whole);
    let real = |value: f64| value.is_finite().then_some((Figure::Real(value), Unit::Plain));
    match *value {
        Value::Unsigned(value) => Some((Figure::Whole(value), Unit::Plain)),
        Value::Signed(value @ ..0, _) => real(value as f64),
        Value::Signed(value, _) => Some((Figure::Whole(value as u64), Unit::Plain)),
        Value::I128(value) => Some((wide(value), Unit::Plain)),
        Value::U128(value) => {
            Some((value.try_into().map_or(Figure::Real(value as f64), Figure::Whole), Unit::Plain))
        }
        Value::F32(value) => real(value.into()),
        Value::F64(value) | Value::Si(value) => real(value),
        Value::Bytes(value) => Some((Figure::Whole(value), Unit::Bytes)),
        Value::Duration(value) => Some((wide(value.as_nanos() as i128), Unit::Nanoseconds)),
        // A newtype, such as `Price(u32)`.
        Value::Struct(_, ref parts) if parts.len() == 1 => number_inside(&parts[0]),
        _ => None,
    }
}

#[inline(never)]
fn number_inside(value: &Value<'_>) -> Option<(Figure, Unit)> {
    number(value)
}
