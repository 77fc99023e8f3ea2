//! Which values the slow spans have more often than the rest.
//!
//! Slow spans come in bursts, and so do values, so two that meet once prove nothing. Each burst
//! therefore counts once, and is compared with the quick spans next to it. If a value has nothing to
//! do with being slow, the burst is as likely to have it as any of them. A counter or a time of day
//! is the same on both sides, and gives no evidence.

use super::{
    chance::{Burst, FALSE_ALARMS, at_least, is_far_above},
    outliers,
    sample::{Divided, SampleRow},
    values::{Column, Field},
};
use crate::stats::GroupKey;
use foldhash::HashMap;
use ringtape_format::order::OrderBy;
use serde::{Serialize, Serializer};
use std::time::Duration;

/// How many values of one field are listed.
const MAX_VALUES: usize = 3;
/// A number with more values than this is also tried as a range.
const FEW_VALUES: usize = 4;

/// How a field's values compare with the value of a [`Pattern`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    /// `=`
    Equal,
    /// `>=`
    AtLeast,
    /// `<=`
    AtMost,
}

impl Relation {
    /// The operator as a condition has it.
    pub fn as_str(self) -> &'static str {
        ["=", ">=", "<="][self as usize]
    }
}

/// A value, or a range of values, that the slow spans have more often than the rest.
#[derive(Debug, Serialize)]
pub struct Pattern {
    /// Where the value is.
    #[serde(flatten)]
    pub field: Field,
    /// The value, or the bound of the range.
    #[serde(serialize_with = "value_or_range")]
    pub value: (Relation, GroupKey<'static>),
    /// How many of the slow spans have the value, from 0 to 1.
    pub tail_share: f64,
    /// How many of the rest have the value, from 0 to 1.
    pub rest_share: f64,
    /// Whether each row has the value.
    #[serde(skip)]
    pub(super) rows: Vec<bool>,
}

/// Serialises a pattern's value. A range is a string, such as `>=4096`.
fn value_or_range<S: Serializer>(
    (relation, value): &(Relation, GroupKey<'_>),
    to: S,
) -> Result<S::Ok, S::Error> {
    match number(value).filter(|_| *relation != Relation::Equal) {
        Some(bound) => to.collect_str(&format_args!("{}{bound}", relation.as_str())),
        None => value.serialize(to),
    }
}

impl Pattern {
    fn gain(&self) -> f64 {
        self.tail_share - self.rest_share
    }
}

/// The patterns in all columns, the most telling first.
pub fn patterns(divided: &Divided<'_>, bursts: &[Burst], columns: &[Column<'_>]) -> Vec<Pattern> {
    let rows = &divided.even[..];
    let bursts =
        Vec::from_iter(bursts.iter().filter(|it| divided.stands_out(rows[it.slowest].span)));
    let varies = |it: &&Column<'_>| {
        let mut values = it.values.iter().flatten();
        values.next().is_some_and(|first| values.any(|value| value != first))
    };
    let has_outliers = divided.neighbours.is_some();
    // The neighbours have few of their children, so only the span's own field can be tried on them.
    let is_handed_down = |it: &Column<'_>| {
        let is_same = |own: &Column<'_>| {
            (0..rows.len()).all(|at| !rows[at].is_slow || own.values[at] == it.values[at])
        };
        it.field.holder.is_some()
            && columns.iter().any(|own| own.field.holder.is_none() && is_same(own))
    };
    let is_fair =
        |it: &&Column<'_>| !has_outliers || outliers::is_steady(it, rows) && !is_handed_down(it);
    let columns = Vec::from_iter(columns.iter().filter(varies).filter(is_fair));
    let limit = FALSE_ALARMS / columns.len() as f64;
    let mut all = Vec::<Pattern>::new();
    for column in columns {
        for new in (FieldTests { rows, bursts: &bursts, column, limit, has_outliers }).patterns() {
            // A child is often handed its parent's values.
            let repeats = |it: &Pattern| it.value == new.value && it.rows == new.rows;
            if new.field.holder.is_none() || !all.iter().any(repeats) {
                all.push(new);
            }
        }
    }
    let order = |it: &Pattern| (-it.gain(), it.field.is_thread());
    all.order_by(|a, b| order(a).partial_cmp(&order(b)).unwrap_or(std::cmp::Ordering::Equal));
    all
}

/// The tests of one field.
struct FieldTests<'a> {
    rows: &'a [SampleRow<'a>],
    bursts: &'a [&'a Burst],
    column: &'a Column<'a>,
    /// The field's part of the false alarms. Half is for its values, and half for its ranges.
    limit: f64,
    /// Whether some slow spans are from before the rest. `column` then also has their neighbours.
    has_outliers: bool,
}

impl FieldTests<'_> {
    fn patterns(&self) -> Vec<Pattern> {
        // How many of the rest, and of the slow spans, have each value.
        let mut counts = HashMap::<&GroupKey<'_>, [f64; 2]>::default();
        for (row, value) in self.rows.iter().zip(&self.column.values) {
            value
                .iter()
                .for_each(|it| counts.entry(it).or_default()[usize::from(row.is_slow)] += 1.0);
        }
        let totals = [0, 1].map(|side| counts.values().map(|it| it[side]).sum::<f64>().max(1.0));
        let gain = |it: &[f64; 2]| it[1] / totals[1] - it[0] / totals[0];
        let mut values =
            Vec::from_iter(counts.iter().map(|(&value, counts)| (value, gain(counts))));
        values.order_by(|a, b| b.1.total_cmp(&a.1).then_with(|| a.0.cmp(b.0)));

        // A value that comes just once or twice cannot pass, so it is no comparison.
        let tried = counts.values().filter(|it| it[0] + it[1] > 2.0).count().max(1);
        let frequent = values.iter().take(MAX_VALUES).filter(|it| counts[it.0][1] > 2.0);
        let equal =
            Vec::from_iter(frequent.filter_map(|&(value, _)| {
                self.test(Relation::Equal, value, tried, |it| it == value)
            }));
        let covered: f64 = equal.iter().map(Pattern::gain).sum();
        // A number that stands still among the rest may yet have climbed all through the run.
        let has_neighbours = self.column.values[self.rows.len()..].iter().flatten().count() > 2;
        if self.has_outliers
            && !has_neighbours
            && counts.values().filter(|it| it[0] > 0.0).count() <= FEW_VALUES
        {
            return equal;
        }
        let ranges = [Relation::AtLeast, Relation::AtMost].into_iter();
        let ranges = Vec::from_iter(ranges.filter_map(|it| self.range(it, &values)));
        if ranges.iter().map(Pattern::gain).sum::<f64>() > 1.1 * covered { ranges } else { equal }
    }

    /// The range on one side that gains most. Each of `values` comes with its own gain.
    fn range(&self, relation: Relation, values: &[(&GroupKey<'_>, f64)]) -> Option<Pattern> {
        let sign = if relation == Relation::AtLeast { 1.0 } else { -1.0 };
        let numbers = values.iter().filter_map(|&(it, gain)| Some((number(it)? * sign, gain, it)));
        let mut numbers = Vec::from_iter(numbers);
        if numbers.len() <= FEW_VALUES {
            return None;
        }
        numbers.order_by(|a, b| b.0.total_cmp(&a.0));
        let gains = Vec::from_iter(numbers.iter().scan(0.0, |sum, it| {
            *sum += it.1;
            Some(*sum)
        }));
        let best = (0..gains.len()).max_by(|&a, &b| gains[a].total_cmp(&gains[b]))?;
        // A round bound is worth a slightly smaller gain.
        let last = best + gains[best..].iter().take_while(|&&it| it > gains[best] - 0.005).count();
        let (inside, _, like) = numbers[best];
        let outside = numbers.get(last.max(best + 1))?.0;
        let bound = with_number(like, roundest(outside, inside) * sign);
        let least = number(&bound)? * sign;
        let has = |it: &GroupKey<'_>| number(it).is_some_and(|it| it * sign >= least);
        self.test(relation, &bound, 2 * numbers.len(), has)
    }

    /// A pattern, if it is large, and beyond chance although `tried` patterns like it were looked at.
    fn test(
        &self,
        relation: Relation,
        value: &GroupKey<'_>,
        tried: usize,
        has: impl Fn(&GroupKey<'_>) -> bool,
    ) -> Option<Pattern> {
        let known = Vec::from_iter(self.column.values.iter().map(|it| it.as_ref().map(&has)));
        let [tail_share, rest_share] = [true, false].map(|is_slow| {
            let side = self.rows.iter().zip(&known).filter(|it| it.0.is_slow == is_slow);
            let having = side.clone().filter(|it| *it.1 == Some(true)).count();
            having as f64 / side.count().max(1) as f64
        });
        let is_beyond_chance = || self.chance(&known, |_| true) * tried as f64 <= self.limit / 2.0;
        if !is_far_above(tail_share, rest_share) || !is_beyond_chance() {
            return None;
        }
        // One thread's bad stretch lies between other threads' quick spans, and so passes for many
        // bursts. What a thread keeps for long must therefore hold without any third of the run.
        let third = self.rows.len().div_ceil(3);
        let holds_without = |half: usize| {
            let left_out = half * third / 2..half * third / 2 + third;
            self.chance(&known, |row| !left_out.contains(&row)) <= 0.01
        };
        let holds = match self.has_outliers {
            // Nothing is known of the quick spans of a thread that has none among the rest.
            true => rest_share > 0.0 || !self.column.field.is_thread(),
            false => !self.is_lasting(&known) || (0..5).all(holds_without),
        };
        holds.then(|| Pattern {
            field: self.column.field.clone(),
            value: (relation, value.clone().into_owned()),
            tail_share,
            rest_share,
            rows: known.iter().map(|&it| it == Some(true)).collect(),
        })
    }

    /// How likely the value is that so many of the bursts at some rows have it by chance. Spans without
    /// the field are passed over.
    fn chance(&self, known: &[Option<bool>], counts: impl Fn(usize) -> bool) -> f64 {
        let (mut hits, mut trials) = (0, Vec::new());
        let of_outlier = self.has_outliers.then(|| outliers::chance_of(known, self.rows));
        for burst in self.bursts.iter().filter(|it| counts(it.slowest)) {
            let Some(has) = known[burst.slowest] else { continue };
            let others = burst.neighbours.iter().flat_map(|it| &known[it.clone()]).flatten();
            let having = others.clone().filter(|&&it| it).count() + usize::from(has);
            trials.push(of_outlier.unwrap_or(having as f64 / (others.count() + 1) as f64));
            hits += usize::from(has);
        }
        at_least(hits, trials)
    }

    /// Whether a span that has the value mostly follows a span on its thread that has the value too.
    fn is_lasting(&self, known: &[Option<bool>]) -> bool {
        let (mut latest, mut having, mut again) = (HashMap::default(), 0, 0);
        for (row, has) in self.rows.iter().zip(known).map(|(row, &it)| (row, it == Some(true))) {
            let had = latest.insert(row.span.thread, has) == Some(true);
            (having, again) = (having + usize::from(has), again + usize::from(has && had));
        }
        latest.len() > 1 && again * 10 >= having * 8
    }
}

pub(super) fn number(value: &GroupKey<'_>) -> Option<f64> {
    match *value {
        GroupKey::Integer(value) => Some(value as f64),
        GroupKey::Float(bits) => Some(f64::from_bits(bits)).filter(|it| it.is_finite()),
        GroupKey::Time(time) => Some(time.as_nanos() as f64),
        GroupKey::Size(size) => Some(size as f64),
        _ => None,
    }
}

/// A number as the same kind of value as `like`.
fn with_number(like: &GroupKey<'_>, number: f64) -> GroupKey<'static> {
    match like {
        GroupKey::Integer(_) => GroupKey::Integer(number as i128),
        GroupKey::Time(_) => GroupKey::Time(Duration::from_nanos(number as u64)),
        GroupKey::Size(_) => GroupKey::Size(number as u64),
        _ => GroupKey::Float((number + 0.0).to_bits()),
    }
}

/// The number above `low` and up to `high` that people would write: `high` if it is a power of two,
/// or else one with few digits, or any power of two.
fn roundest(low: f64, high: f64) -> f64 {
    let power_of_two = Some(high.log2().floor().exp2()).filter(|&it| it >= 64.0 && it > low);
    let with_digits = |digits: i32| {
        let exponent = high.abs().log10().floor().max(-300.0) as i32 + 1 - digits;
        // The number goes through text, so that it is the float nearest to that decimal.
        let rounded = format!("{}e{exponent}", (high / 10f64.powi(exponent)).floor()).parse();
        rounded.ok().filter(|&it: &f64| it > low && it <= high)
    };
    let found = power_of_two.filter(|&it| it == high).or_else(|| with_digits(1)).or(power_of_two);
    found.or_else(|| (2..16).find_map(with_digits)).unwrap_or(high)
}

#[cfg(test)]
mod tests {
    #[test]
    fn bounds_are_round() {
        let cases = [
            (4090.0, 4101.0, 4096.0),
            (2048.0, 4096.0, 4096.0),
            (980.0, 1030.0, 1000.0),
            (0.27, 0.31, 0.3),
            (-12.0, -9.0, -9.0),
            (-1.0, 0.0, 0.0),
            (4710.0, 4711.0, 4711.0),
        ];
        for (low, high, bound) in cases {
            assert_eq!(super::roundest(low, high), bound);
        }
    }
}
