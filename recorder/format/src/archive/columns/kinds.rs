//! What the numbers in a column mean: their order, and floats that are decimal fractions.

use crate::{schema::Leaf, wire::unzigzag};

/// What the 64 bits of a number are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NumberKind {
    /// A `u64`.
    Unsigned,
    /// An `i64`.
    Signed,
    /// An `f64`.
    Float,
}

impl NumberKind {
    /// The kind of a leaf which is one number.
    pub fn of(leaf: Leaf) -> Option<Self> {
        use Leaf::*;
        match leaf {
            Bool | Char | U8 | U16 | U32 | U64 | Bytes | Pointer => Some(Self::Unsigned),
            I8 | I16 | I32 | I64 => Some(Self::Signed),
            F32 | F64 | Si => Some(Self::Float),
            _ => None,
        }
    }

    /// A key that sorts as the number does; a float as [`f64::total_cmp`] has it.
    #[inline(always)]
    pub fn key(self, number: u64) -> u64 {
        match self {
            Self::Unsigned => number,
            Self::Signed => number ^ 1 << 63,
            Self::Float => number ^ ((number as i64 >> 63) as u64 | 1 << 63),
        }
    }

    /// Undoes [`key`](Self::key).
    fn number(self, key: u64) -> u64 {
        match self {
            Self::Float => key ^ ((!key as i64 >> 63) as u64 | 1 << 63),
            _ => self.key(key),
        }
    }

    /// The least and the greatest `number` of what is `stored`.
    #[inline(always)]
    fn range(self, stored: &[u64], number: impl Fn(u64) -> u64) -> (u64, u64) {
        let widen = |(a, b): (u64, u64), &it: &u64| {
            (self.key(number(it)).min(a), self.key(number(it)).max(b))
        };
        // Two halves at once, so that a comparison need not wait for the one before.
        let halves = stored.iter().zip(&stored[stored.len() / 2..]);
        let both = |[first, second]: [_; 2], (a, b)| [widen(first, a), widen(second, b)];
        let [first, second] = halves.fold([(u64::MAX, 0); 2], both);
        (self.number(first.0.min(second.0)), self.number(first.1.max(second.1)))
    }
}

fn widen_float(stored: u64) -> u64 {
    f64::from(f32::from_bits(stored as u32)).to_bits()
}

/// Turns what a column of this leaf stores into numbers.
pub(super) fn to_numbers(leaf: Leaf, stored: &mut [u64]) {
    fn each(values: &mut [u64], number: impl Fn(u64) -> u64) {
        values.iter_mut().for_each(|value| *value = number(*value));
    }
    match leaf {
        Leaf::Bool => each(stored, |it| (it as u8 != 0).into()),
        Leaf::U8 => each(stored, |it| it as u8 as u64),
        Leaf::U16 => each(stored, |it| it as u16 as u64),
        Leaf::U32 | Leaf::Char => each(stored, |it| it as u32 as u64),
        Leaf::I8 => each(stored, |it| it as i8 as u64),
        Leaf::I16 => each(stored, |it| it as i16 as u64),
        Leaf::I32 => each(stored, |it| it as i32 as u64),
        Leaf::I64 => each(stored, |it| unzigzag(it) as u64),
        Leaf::F32 => each(stored, widen_float),
        _ => {}
    }
}

/// The least and the greatest number of a column that is about to be stored, if it has numbers.
pub(super) fn range(leaf: Leaf, stored: &[u64]) -> Option<(u64, u64)> {
    use NumberKind::*;
    Some(match (leaf, NumberKind::of(leaf)?) {
        (Leaf::Bool, _) => return None,
        (Leaf::I64, _) => Signed.range(stored, |it| unzigzag(it) as u64),
        (Leaf::F32, _) => Float.range(stored, widen_float),
        (_, Unsigned) => Unsigned.range(stored, |it| it),
        (_, Signed) => Signed.range(stored, |it| it),
        (_, Float) => Float.range(stored, |it| it),
    })
}

/// The most digits after the point of a decimal fraction.
pub(super) const MAX_DIGITS: u8 = 9;
/// Adding this constant rounds a float below 2⁵¹ to an integer, which the low bits then hold.
const ROUNDER: f64 = (3u64 << 51) as f64;

fn scale(digits: u8) -> f64 {
    10u32.pow(digits.into()).into()
}

/// Turns counts of a decimal unit into the bits of floats.
pub(super) fn from_decimals(values: &mut [u64], digits: u8) {
    let scale = scale(digits);
    values.iter_mut().for_each(|value| *value = (*value as i64 as f64 / scale).to_bits());
}

/// Fills `counts` with `floats` in units of 10⁻ᵈ, and returns *d*, if [`from_decimals`] gives
/// each back exactly.
pub(super) fn to_decimals(floats: &[u64], counts: &mut Vec<u64>) -> Option<u8> {
    // The count, and the bits in which it fails.
    let convert = |bits: u64, scale: f64| {
        let rounded = f64::from_bits(bits) * scale + ROUNDER;
        let count = rounded.to_bits().wrapping_sub(ROUNDER.to_bits());
        let excess = count.wrapping_add(1 << 50) >> 51;
        (count, excess | ((rounded - ROUNDER) / scale).to_bits() ^ bits)
    };
    let fits = |digits: u8, bits: u64| convert(bits, scale(digits)).1 == 0;
    let (mut digits, mut misfit) = (0, *floats.first()?);
    counts.resize(floats.len(), 0);
    loop {
        digits = (digits..=MAX_DIGITS).find(|&digits| fits(digits, misfit))?;
        let scale = scale(digits);
        let fails = |(floats, counts): &mut (&[u64], &mut [u64])| {
            floats.iter().zip(counts.iter_mut()).fold(0, |all, (&bits, count)| {
                let wrong;
                (*count, wrong) = convert(bits, scale);
                all | wrong
            }) != 0
        };
        let mut strips = floats.chunks(64).zip(counts.chunks_mut(64));
        let Some(strip) = strips.find_map(|mut strip| fails(&mut strip).then_some(strip.0)) else {
            return Some(digits);
        };
        misfit = *strip.iter().find(|&&bits| !fits(digits, bits))?;
        digits += 1;
    }
}
