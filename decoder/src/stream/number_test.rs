//! A condition as a range of the numbers in a column.
//!
//! The range is found by asking the condition about single values, so the two cannot disagree.

use super::Condition;
use ringtape_format::{schema::Leaf, value::Value};
use std::{cmp::Ordering, sync::OnceLock};

const SIGN: u64 = 1 << 63;

/// The value that a column's number stands for. `None` if values of that type have no order.
#[inline(always)]
pub(super) fn value_of(leaf: Leaf, number: u64) -> Option<Value<'static>> {
    Some(match leaf {
        Leaf::U8 | Leaf::U16 | Leaf::U32 | Leaf::U64 => Value::Unsigned(number),
        Leaf::I8 => Value::Signed(number as i64, 8),
        Leaf::I16 => Value::Signed(number as i64, 16),
        Leaf::I32 => Value::Signed(number as i64, 32),
        Leaf::I64 => Value::Signed(number as i64, 64),
        Leaf::F32 => Value::F32(f64::from_bits(number) as f32),
        Leaf::F64 => Value::F64(f64::from_bits(number)),
        Leaf::Si => Value::Si(f64::from_bits(number)),
        Leaf::Bytes => Value::Bytes(number),
        Leaf::Pointer => Value::Pointer(number),
        _ => return None,
    })
}

/// The number that is so many places above the least of its type. NaNs lie beyond both infinities.
fn number_at(leaf: Leaf, rank: u64) -> u64 {
    match leaf {
        Leaf::I8 | Leaf::I16 | Leaf::I32 | Leaf::I64 => rank ^ SIGN,
        Leaf::F32 | Leaf::F64 | Leaf::Si if rank & SIGN == 0 => !rank,
        Leaf::F32 | Leaf::F64 | Leaf::Si => rank ^ SIGN,
        _ => rank,
    }
}

/// A condition's tests by the tag of a [`Leaf`], each made when it is first needed.
pub(super) type NumberTests = [OnceLock<NumberTest>; Leaf::Dynamic as usize];

/// Which numbers of one type pass: those in a range, or those outside it.
#[derive(Clone, Copy, Debug)]
pub(super) struct NumberTest {
    leaf: Leaf,
    /// The first and the last rank that pass, as for [`number_at`].
    ranks: (u64, u64),
    pub is_outside: bool,
}

impl NumberTest {
    /// `leaf` must be a type that [`value_of`] knows.
    pub fn new(condition: &Condition, leaf: Leaf) -> Self {
        let value =
            |rank: u128| value_of(leaf, number_at(leaf, rank as u64)).unwrap_or(Value::Missing);
        let nans = if matches!(leaf, Leaf::F32 | Leaf::F64 | Leaf::Si) { (1 << 52) - 1 } else { 0 };
        let (start, end) = (nans, (1 << 64) - nans);
        let first_above = |floor: Ordering| {
            let (mut low, mut high) = (start, end);
            while low < high {
                let middle = (low + high) / 2;
                match condition.order_of(&value(middle)) > Some(floor) {
                    true => high = middle,
                    false => low = middle + 1,
                }
            }
            low
        };
        // All numbers between two of these cuts stand alike to the operand.
        let cuts =
            [0, start, first_above(Ordering::Less), first_above(Ordering::Equal), end, 1 << 64];
        let pieces = cuts.windows(2).filter(|it| it[0] < it[1]);
        let verdict =
            |it: &[u128]| (it[0], it[1] - 1, condition.holds_for(&value(it[0])) == Some(true));
        let pieces = Vec::from_iter(pieces.map(verdict));
        // The pieces that differ from the first lie together.
        let first_passes = pieces[0].2;
        let others =
            pieces.iter().filter(|it| it.2 != first_passes).map(|it| (it.0 as u64, it.1 as u64));
        let (ranks, is_outside) = match others.reduce(|all, it| (all.0, it.1)) {
            None => ((0, u64::MAX), !first_passes),
            Some((first, u64::MAX)) if first_passes => ((0, first - 1), false),
            Some(ranks) => (ranks, first_passes),
        };
        Self { leaf, ranks, is_outside }
    }

    /// The least and the greatest number of the test's range.
    pub fn bounds(self) -> (u64, u64) {
        (number_at(self.leaf, self.ranks.0), number_at(self.leaf, self.ranks.1))
    }

    /// A test for the numbers that pass both tests, if those numbers are a range.
    pub fn and(self, other: Self) -> Option<Self> {
        let ranks = (self.ranks.0.max(other.ranks.0), self.ranks.1.min(other.ranks.1));
        (!self.is_outside && !other.is_outside && ranks.0 <= ranks.1)
            .then_some(Self { ranks, ..self })
    }
}
