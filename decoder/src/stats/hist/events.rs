//! Distributions that are taken from events after the fact.

use super::{Collector, Histogram, Measured, Plan, take_in_bulk};
use crate::{
    ReadError, Result,
    amount::counted,
    stats::{
        Cancelled, Figure, Sites, SpanEnds,
        reading::{Reader, read_ends, read_starts, tests_starts},
        sites::SiteTable,
    },
    stream::{FieldReader, RecordRef},
};
use ringtape_format::{catalog::Unit, value::Value};

/// Of the ends of spans.
impl Reader<'_> for Collector<'_> {
    #[inline]
    fn add(&mut self, record: &RecordRef<'_, '_>) {
        if !self.admits(record) {
            return self.longest_outside = self.longest_outside.max(record.duration());
        }
        let is_cancelled = record.finish.outcome == crate::Outcome::Cancelled;
        if self.plan.skip == 0 {
            self.cancelled.add(Cancelled::of(record.finish.outcome));
        }
        if !(is_cancelled && self.plan.trace.omits_cancelled) {
            let (duration, ends) = (record.duration().map(Figure::Whole), SpanEnds::of(record));
            self.add_with_ends(record, self.key_of(record), duration, Some(ends));
        }
    }
}

/// The durations of the spans that ended in a window.
pub(super) fn span_durations(plan: Plan<'_>, sites: &Sites<'_>) -> Histogram {
    let (new, filter) = (|| Collector::new(plan), sites.select(plan.filter));
    let needs_start = plan.groups.is_some() || tests_starts(plan.trace, &filter);
    let (taken, rest) = take_in_bulk(plan, &filter, Measured::Duration { needs_start });
    let parts = read_ends(plan.trace, &rest, plan.is_ordered(), needs_start, new);
    parts.into_iter().fold(taken, Collector::join).finish(Unit::Nanoseconds, &[])
}

struct FieldCollector<'a> {
    values: Collector<'a>,
    readers: &'a SiteTable<FieldReader<'a>>,
}

impl<'t> Reader<'t> for FieldCollector<'_> {
    #[inline]
    fn add(&mut self, record: &RecordRef<'t, '_>) {
        if !self.values.admits(record) {
            return;
        }
        let value = self.readers.get(record).and_then(|reader| reader.read(record.payload));
        let Some((value, unit)) = value.as_ref().and_then(number) else {
            return self.values.non_numbers += 1;
        };
        self.values.units |= 1 << unit as u8;
        self.values.add(record, self.values.key_of(record), Some(value));
    }
}

/// The values of a field. The sites must have it: see [`Sites::with_field`].
pub(super) fn field_values(plan: Plan<'_>, sites: &Sites<'_>, field: &str) -> Result<Histogram> {
    let readers = &sites.table(|site| FieldReader::new(site, field));
    let new = || FieldCollector { values: Collector::new(plan), readers };
    let need_ends = plan.groups.is_some_and(|it| it.keys.needs_ends);
    let (taken, rest) = take_in_bulk(plan, &sites.select(plan.filter), Measured::Field(readers));
    let parts = read_starts(plan.trace, &rest, plan.is_ordered(), need_ends, new);
    let values = parts.into_iter().fold(taken, |all, part| all.join(part.values));
    let (units, others) = (values.units, values.non_numbers);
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
    let mut all = values.finish(unit, &[(others, "event", &why)]);
    // Plain numbers are read without their times.
    all.worst.retain(|_| unit != Unit::Plain);
    Ok(all)
}

/// The number that a value is, and its unit.
#[inline(always)]
pub(super) fn number(value: &Value<'_>) -> Option<(Figure, Unit)> {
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
