//! Distributions that are taken from events after the fact.

use super::{Histogram, Step};
use crate::{
    ReadError, Result,
    amount::counted,
    source::Trace,
    stats::{
        Cancelled, Coverage, Figure, GroupKey, Key, Sites,
        groups::{Groups, Pending},
        names::SiteTable,
        reading::{Reader, read_ends, read_starts},
        tally::Tally,
        totals::Steps,
    },
    stream::{Entry, FieldReader, Filter, Merge, RecordRef},
};
use ringtape_format::{catalog::Unit, schema::Leaf, value::Value, wire::unzigzag};

/// Which records to take values from, and what parts to keep.
#[derive(Clone, Copy)]
pub(super) struct Plan<'a> {
    pub filter: &'a Filter,
    pub steps: Option<Steps>,
    pub groups: Option<&'a Groups<'a>>,
    /// How many of the earliest values to pass over.
    pub skip: u64,
}

impl Plan<'_> {
    fn is_ordered(&self) -> bool {
        self.skip > 0 || self.steps.is_some()
    }
}

/// Takes in the values of records.
pub(super) struct Collector<'a> {
    trace: &'a Trace,
    plan: Plan<'a>,
    skipped: u64,
    cancelled: Cancelled,
    all: Tally,
    times: (u64, u64),
    step: Option<((u64, u64), Tally)>,
    steps: Vec<Step>,
    pending: Option<Pending<'a>>,
}

impl<'a> Collector<'a> {
    pub fn new(trace: &'a Trace, plan: Plan<'a>) -> Self {
        let (skipped, cancelled, all, step, steps) = Default::default();
        let (times, pending) = ((u64::MAX, 0), plan.groups.map(Groups::pending));
        Self { trace, plan, skipped, cancelled, all, times, step, steps, pending }
    }

    /// Joins those of several cores.
    fn join(mut self, other: Self) -> Self {
        self.all.merge(other.all);
        self.cancelled.add(other.cancelled);
        self.times = (self.times.0.min(other.times.0), self.times.1.max(other.times.1));
        self.steps.extend(other.steps);
        Self { step: other.step, ..self }
    }

    #[inline(always)]
    fn add_record(&mut self, record: &RecordRef<'_, '_>, value: Figure) {
        let keys = self.plan.groups.zip(record.site);
        let key = keys.and_then(|(it, site)| it.keys.read(record, site.id, record.payload));
        self.add(record, key, value);
    }

    #[inline(always)]
    pub fn add(&mut self, entry: &Entry<'_>, key: Option<GroupKey<'_>>, value: Figure) {
        if self.skipped < self.plan.skip {
            return self.skipped += 1;
        }
        self.all.add(value);
        self.times = (self.times.0.min(entry.time), self.times.1.max(entry.time));
        if let Some(pending) = &mut self.pending {
            pending.add(key, Some(value));
        }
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

    /// `left_out` is how many of what were not counted, and why.
    pub fn finish(mut self, unit: Unit, left_out: &[(u64, &str, &str)]) -> Histogram {
        let (trace, window) = (self.trace, self.plan.filter);
        self.steps.extend(self.step.map(finish_step));
        let coverage = Coverage::of_records(trace, window).partial_if(self.plan.skip > 0);
        let omission = |&(count, noun, why): &(u64, &str, &str)| {
            (count > 0).then(|| format!("left out {} {why}", counted(count, noun)))
        };
        Histogram {
            key: Key::new("", unit),
            coverage: coverage.found_between(self.times),
            all: self.all.values(),
            steps: self.plan.steps.map(|_| self.steps),
            cancelled: self.cancelled,
            warnings: left_out.iter().filter_map(omission).collect(),
            ..Histogram::default()
        }
    }
}

fn finish_step((times, tally): ((u64, u64), Tally)) -> Step {
    Step { coverage: Coverage::of_window(times), values: tally.values() }
}

/// Of the ends of spans.
impl Reader<'_> for Collector<'_> {
    #[inline]
    fn add(&mut self, record: &RecordRef<'_, '_>) {
        let is_cancelled = record.finish.outcome == crate::Outcome::Cancelled;
        if self.skipped == self.plan.skip {
            self.cancelled.add(Cancelled::of(record.finish.outcome));
        }
        if !(is_cancelled && self.trace.omits_cancelled) {
            self.add_record(record, Figure::Whole(record.duration().unwrap_or(0)));
        }
    }
}

/// The durations of the spans that ended in a window.
pub(super) fn span_durations(trace: &Trace, plan: Plan<'_>, sites: &Sites<'_>) -> Histogram {
    let (new, needs) = (|| Collector::new(trace, plan), (plan.is_ordered(), plan.groups.is_some()));
    let parts = read_ends(trace, &sites.select(plan.filter), needs, new);
    parts.into_iter().fold(new(), Collector::join).finish(Unit::Nanoseconds, &[])
}

struct FieldCollector<'a> {
    values: Collector<'a>,
    readers: &'a SiteTable<FieldReader<'a>>,
    /// A bit for each [`Unit`] that was seen.
    units: u8,
    /// How many values were no numbers.
    others: u64,
}

impl<'t> Reader<'t> for FieldCollector<'_> {
    #[inline]
    fn add(&mut self, record: &RecordRef<'t, '_>) {
        let value = self.readers.get(record).and_then(|reader| reader.read(record.payload));
        let Some((value, unit)) = value.as_ref().and_then(number) else { return self.others += 1 };
        self.units |= 1 << unit as u8;
        self.values.add_record(record, value);
    }

    #[inline]
    fn skim(&mut self, entry: &Entry<'t>, merge: &mut Merge<'t>) {
        let Collector { plan: Plan { steps: None, .. }, all, pending, times, .. } =
            &mut self.values
        else {
            return;
        };
        let readers = self.readers.of_run(entry.run.index);
        let last = match pending {
            None => merge.skim(
                #[inline(always)]
                |site, payload| {
                    let Some(value) = plain_number(readers, site, payload) else { return false };
                    all.add(value);
                    true
                },
            ),
            Some(pending) => merge.skim(|site, payload| {
                let Some(value) = plain_number(readers, site, payload) else { return false };
                all.add(value);
                pending.add(pending.groups.keys.read(entry, site, payload), Some(value));
                true
            }),
        };
        if let Some(last) = last {
            (times.1, self.units) = (times.1.max(last), self.units | 1 << Unit::Plain as u8);
        }
    }
}

/// The values of a field. The sites must have it: see [`Sites::with_field`].
pub(super) fn field_values(
    trace: &Trace,
    plan: Plan<'_>,
    (sites, field): (&Sites<'_>, &str),
) -> Result<Histogram> {
    let readers = &sites.table(|site| FieldReader::new(site, field));
    let new =
        || FieldCollector { values: Collector::new(trace, plan), readers, units: 0, others: 0 };
    let FieldCollector { mut values, mut units, mut others, .. } = new();
    for part in read_starts(trace, &sites.select(plan.filter), (plan.is_ordered(), false), new) {
        (values, units, others) =
            (values.join(part.values), units | part.units, others + part.others);
    }
    let mut units = [Unit::Plain, Unit::Nanoseconds, Unit::Bytes]
        .into_iter()
        .filter(|&unit| units >> unit as u8 & 1 == 1);
    let unit = match (units.next(), units.next()) {
        (None, _) if others > 0 => {
            let events = counted(others, "event");
            return Err(ReadError::new(format!("{field} is not a number in any of {events}")));
        }
        (_, Some(_)) => {
            let problem = format!("{field} has different units in these events");
            return Err(ReadError::new(format!("{problem}; name one of them: {sites}")));
        }
        (unit, None) => unit.unwrap_or_default(),
    };
    let why = format!("in which {field} is not a finite number");
    Ok(values.finish(unit, &[(others, "event", &why)]))
}

/// What [`number`] gives for the commonest types, without making a [`Value`].
#[inline(always)]
fn plain_number(fields: &[Option<FieldReader<'_>>], site: u16, payload: &[u8]) -> Option<Figure> {
    let (leaf, mut reader) = fields.get(usize::from(site))?.as_ref()?.find_leaf(payload)?;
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
