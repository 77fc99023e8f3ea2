//! Distributions that are taken from events after the fact.

use super::{
    Distribution, Figure, Interval, Measured, Owner, Sites, Split, coverage, tally::Tally,
};
use crate::{
    Error, Result,
    amount::counted,
    source::Trace,
    stream::{Entry, FieldReader, Kind, Merge, Selection},
};
use ringtape_format::{catalog::Unit, schema::Leaf, value::Value, wire::unzigzag};
use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed},
};

/// Takes in the values of records.
pub(super) struct Collector<'t> {
    trace: &'t Trace,
    split: Split,
    all: Tally,
    times: (u64, u64),
    /// By the indices of run and thread.
    threads: BTreeMap<(usize, usize), Tally>,
    step: Option<((u64, u64), Tally)>,
    steps: Vec<((u64, u64), Distribution)>,
}

impl<'t> Collector<'t> {
    pub fn new(trace: &'t Trace, split: Split) -> Self {
        let (all, threads, step, steps) = Default::default();
        Self { trace, split, all, times: (u64::MAX, 0), threads, step, steps }
    }

    /// Has `read` go through the records: in order if the split needs that, and else on all cores.
    fn gather(
        trace: &'t Trace,
        (selection, split): (&Selection, Split),
        read: impl Fn(&mut Self, Merge<'t>) + Sync,
    ) -> Self {
        let mut all = Self::new(trace, split);
        if matches!(split, Split::ByTime(_)) {
            read(&mut all, Merge::new(trace, selection));
            return all;
        }
        for part in trace.read_in_shares(selection, || Self::new(trace, split), read) {
            all.all.merge(part.all);
            all.times = (all.times.0.min(part.times.0), all.times.1.max(part.times.1));
            for (thread, tally) in part.threads {
                all.threads.entry(thread).or_default().merge(tally);
            }
        }
        all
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
    let collector =
        Collector::gather(trace, (&sites.select(window), split), |collector, mut merge| {
            while let Some(record) = merge.next() {
                if let Kind::End { duration, .. } = record.kind {
                    collector.add(&record, Figure::Whole(duration));
                }
            }
        });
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
    let (all_units, all_others) = (AtomicU8::new(0), AtomicU64::new(0));
    let collector =
        Collector::gather(trace, (&sites.select(window), split), |collector, mut merge| {
            let (mut units, mut others) = (0, 0);
            while let Some(record) = merge.next() {
                let Some(reader) = readers.get(&record) else { continue };
                let Some((value, unit)) = reader.read(record.payload).as_ref().and_then(number)
                else {
                    others += 1;
                    continue;
                };
                units |= 1 << unit as u8;
                collector.add(&record, value);
                if matches!(split, Split::None) {
                    let (readers, all) = (readers.of_run(record.run.index), &mut collector.all);
                    let last = merge.skim(|site, payload| {
                        let reader = readers.get(usize::from(site)).and_then(Option::as_ref);
                        let value = reader.and_then(|reader| plain_number(reader, payload));
                        value
                            .map(|value| (all.add(value), units |= 1 << Unit::Plain as u8))
                            .is_some()
                    });
                    collector.times.1 = collector.times.1.max(last.unwrap_or(0));
                }
            }
            all_units.fetch_or(units, Relaxed);
            all_others.fetch_add(others, Relaxed);
        });
    let (units, others) = (all_units.into_inner(), all_others.into_inner());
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

/// What [`number`] gives for the commonest types, without making a [`Value`].
#[inline(always)]
fn plain_number(field: &FieldReader<'_>, payload: &[u8]) -> Option<Figure> {
    let (leaf, mut reader) = field.find_leaf(payload)?;
    let signed =
        |value: i64| u64::try_from(value).map_or(Figure::Real(value as f64), Figure::Whole);
    Some(match leaf {
        Leaf::U64 => Figure::Whole(reader.packed().ok()?),
        Leaf::U32 => Figure::Whole(reader.u32().ok()?.into()),
        Leaf::I64 => signed(unzigzag(reader.packed().ok()?)),
        Leaf::I32 => signed((reader.u32().ok()? as i32).into()),
        Leaf::F64 => {
            Figure::Real(Some(f64::from_bits(reader.u64().ok()?)).filter(|it| it.is_finite())?)
        }
        _ => return None,
    })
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
