//! One column of numbers: what a prediction misses, in as few byte planes as hold it.
//!
//! ```text
//! value = (the value before, if DELTA) + center + step × miss      modulo 2⁶⁴
//! ```

use super::{
    BodyReader, BodyWriter,
    fold::{self, Dictionary},
};
use crate::wire::{Malformed, Put, unzigzag, zigzag};

/// The bits of a column's first byte that count its planes.
const PLANES: u8 = 0x0f;
/// A center follows, and the misses are zigzagged.
const CENTERED: u8 = 0x10;
/// The first value follows, and each is predicted from the one before.
const DELTA: u8 = 0x20;
/// A step follows. Otherwise it is 1.
const STEPPED: u8 = 0x40;
/// Alone: a column of codes follows, then one of fresh values.
const FOLDED: u8 = 0x80;

/// How many values the choice of a prediction looks at.
const SAMPLE: usize = 31;
/// High planes are nearly all zeros, and are passed over this many values at a time.
const STRIP: usize = 128;

#[derive(Clone, Copy)]
struct Prediction {
    delta: bool,
    center: Option<u64>,
    step: u64,
    /// About how many bits a miss takes, in sixteenths.
    cost: u32,
    /// All bits of the sample's misses, before the step divides them.
    spread: u64,
}

impl Prediction {
    /// Predicts the median of `sample`, or else zero.
    fn fitted(sample: &mut [u64], delta: bool, centered: bool) -> Self {
        let middle = sample.len() / 2;
        let center =
            centered.then(|| *sample.select_nth_unstable_by_key(middle, |&value| value as i64).1);
        let size = |&value: &u64| match center {
            Some(center) => (value.wrapping_sub(center) as i64).unsigned_abs(),
            None => value,
        };
        let step = sample.iter().map(size).try_fold(0, |a, b| Some(gcd(a, b)).filter(|&g| g != 1));
        let step = step.filter(|&step| step > 1 && step < 1 << 63).unwrap_or(1);
        let bits = |size: u64| match size {
            0 => 0,
            _ => size.ilog2() - step.ilog2() + 1 + u32::from(centered),
        };
        let cost = sample.iter().map(size).map(bits).sum::<u32>() * 16 / sample.len() as u32;
        let spread = sample.iter().map(size).fold(0, |all, size| all | size) << u32::from(centered);
        Self { delta, center, step, cost, spread }
    }

    /// The best of three for `values`, which are not empty.
    fn choose(values: &[u64]) -> Self {
        let count = (values.len() - 1).clamp(1, SAMPLE);
        // Unevenly spaced, so that a period in the data does not hide from the sample.
        let stride = ((values.len() - 1) / count).max(1);
        let place =
            |index: usize| index * stride + (fold::mix(index as u64) >> 40) as usize % stride;
        let (mut plain, mut deltas) = ([0; SAMPLE], [0; SAMPLE]);
        for index in 0..count {
            let at = place(index);
            plain[index] = values[at];
            deltas[index] = values.get(at + 1).map_or(0, |next| next.wrapping_sub(values[at]));
        }
        let bare = Self::fitted(&mut plain[..count], false, false);
        let centered = Self::fitted(&mut plain[..count], false, true);
        let delta = Self::fitted(&mut deltas[..count], true, true);
        // The entropy coder does not care where in a byte the values lie.
        let is_bare_enough = bare.cost == 0
            || centered.cost > 0 && (bare.spread < 256 || bare.cost <= centered.cost + 16);
        let mut best = match () {
            _ if delta.cost + 8 < bare.cost.min(centered.cost) => delta,
            _ if is_bare_enough => bare,
            _ => centered,
        };
        if best.spread < 64 {
            best.step = 1;
        }
        best
    }

    /// Returns all bits of the misses, unless a value is off the step. Fills `misses` if any is set.
    fn apply(self, values: &[u64], misses: &mut Vec<u64>) -> Option<u64> {
        let center = self.center.unwrap_or(0);
        let rises = || values[1..].iter().zip(values).map(|(new, old)| new.wrapping_sub(*old));
        // Counters and constants need no second look.
        let is_exact = self.cost == 0
            && match self.delta {
                true => rises().fold(0, |all, rise| all | (rise ^ center)) == 0,
                false => values.iter().fold(0, |all, value| all | (value ^ center)) == 0,
            };
        if is_exact {
            return Some(0);
        }
        match self.delta {
            true => self.fill(rises(), misses),
            false => self.fill(values.iter().copied(), misses),
        }
    }

    fn fill(
        self,
        numbers: impl ExactSizeIterator<Item = u64>,
        misses: &mut Vec<u64>,
    ) -> Option<u64> {
        let (zeros, center) = (self.step.trailing_zeros(), self.center.unwrap_or(0));
        misses.resize(numbers.len(), 0);
        let rows = misses.iter_mut().zip(numbers.map(|number| number.wrapping_sub(center)));
        // The usual case takes one pass: a multiple of a power of two can be zigzagged, then shifted.
        if self.center.is_some() && self.step.is_power_of_two() {
            let (mut offsets, mut bits) = (0, 0);
            for (miss, offset) in rows {
                *miss = zigzag(offset as i64) >> zeros;
                (offsets, bits) = (offsets | offset, bits | *miss);
            }
            return (offsets.trailing_zeros() >= zeros).then_some(bits);
        }
        rows.for_each(|(miss, offset)| *miss = offset);
        if self.step > 1 && !divide(misses, self.step) {
            return None;
        }
        if self.center.is_some() {
            misses.iter_mut().for_each(|miss| *miss = zigzag(*miss as i64));
        }
        Some(all_bits(misses))
    }
}

pub(super) fn all_bits(values: &[u64]) -> u64 {
    values.iter().fold(0, |all, value| all | value)
}

fn gcd(mut a: u64, mut b: u64) -> u64 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

/// Divides by multiplying with an inverse modulo 2⁶⁴. Multiplying by `step` undoes that for any
/// value with enough low zeros, but one that is no multiple comes out huge. Returns whether none did.
fn divide(values: &mut [u64], step: u64) -> bool {
    let (zeros, before) = (step.trailing_zeros(), all_bits(values));
    let odd = step >> zeros;
    let refine = |guess: u64, _| guess.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(guess)));
    let inverse = (0..5).fold(odd, refine);
    let mut sizes = 0;
    for value in values {
        *value = ((*value as i64 >> zeros) as u64).wrapping_mul(inverse);
        sizes |= zigzag(*value as i64);
    }
    before.trailing_zeros() >= zeros && sizes.checked_mul(odd).is_some_and(|size| size < 1 << 62)
}

/// Writes columns of numbers, and keeps its buffers between them.
#[derive(Default)]
pub(super) struct NumberWriter {
    misses: Vec<u64>,
    pub dictionary: Dictionary,
}

impl NumberWriter {
    /// Writes a column, whose length the reader knows. An empty one takes no bytes.
    pub fn write(&mut self, values: &[u64], out: &mut BodyWriter) {
        if values.is_empty() {
            return;
        }
        let prediction = Prediction::choose(values);
        // Prices, ids and addresses: wide, but often few.
        if prediction.cost > 9 * 16
            && values.len() > SAMPLE
            && let Some([codes, fresh]) = self.dictionary.fold_numbers(values)
            && (fresh.len().ilog2() + 2) * 16 < prediction.cost
        {
            out.outline.put_u8(FOLDED);
            self.write_unfolded(&codes, out);
            self.write_unfolded(&fresh, out);
        } else {
            self.write_predicted(values, prediction, out);
        }
    }

    /// As [`write`](Self::write), for numbers that folding cannot shorten, such as codes.
    pub fn write_unfolded(&mut self, values: &[u64], out: &mut BodyWriter) {
        if !values.is_empty() {
            self.write_predicted(values, Prediction::choose(values), out);
        }
    }

    fn write_predicted(
        &mut self,
        values: &[u64],
        mut prediction: Prediction,
        out: &mut BodyWriter,
    ) {
        let (misses, bits) = loop {
            if prediction.center.is_none() && prediction.step == 1 {
                break (values, all_bits(values));
            }
            match prediction.apply(values, &mut self.misses) {
                Some(bits) => break (&self.misses[..], bits),
                None => prediction.step = 1,
            }
        };
        let planes = (u64::BITS - bits.leading_zeros()).div_ceil(8);
        let options = [
            (CENTERED, prediction.center.map(|center| zigzag(center as i64))),
            (DELTA, prediction.delta.then_some(values[0])),
            (STEPPED, (prediction.step > 1).then_some(prediction.step)),
        ];
        let flags = options.iter().filter_map(|(flag, number)| number.map(|_| flag)).sum::<u8>();
        out.outline.put_u8(planes as u8 | flags);
        options
            .iter()
            .filter_map(|option| option.1)
            .for_each(|number| out.outline.put_packed(number));
        write_planes(misses, planes as usize, out);
    }
}

/// Writes a column of one or more numbers that are all `value`.
pub(super) fn write_constant(value: u64, out: &mut BodyWriter) {
    out.outline.put_u8(CENTERED);
    out.outline.put_packed(zigzag(value as i64));
}

fn write_planes(misses: &[u64], planes: usize, out: &mut BodyWriter) {
    let (start, len) = (out.data.len(), misses.len());
    for _ in 0..planes {
        out.start_stretch(len);
        out.data.resize(out.data.len() + len, 0);
    }
    for (at, misses) in (start..).step_by(STRIP).zip(misses.chunks(STRIP)).filter(|_| planes > 0) {
        let bits = if planes > 2 { all_bits(misses) } else { u64::MAX };
        // Narrowing to two bytes first takes half the vector instructions.
        let pairs = &mut [0u16; STRIP][..misses.len()];
        for plane in (0..planes).take_while(|plane| bits >> (8 * plane) != 0) {
            let bytes = out.data[at + plane * len..].iter_mut();
            if plane % 2 == 0 {
                pairs
                    .iter_mut()
                    .zip(misses)
                    .for_each(|(pair, miss)| *pair = (miss >> (8 * plane)) as u16);
                bytes.zip(&*pairs).for_each(|(byte, &pair)| *byte = pair as u8);
            } else {
                bytes.zip(&*pairs).for_each(|(byte, &pair)| *byte = (pair >> 8) as u8);
            }
        }
    }
}

/// Appends the `count` numbers of the next column to `values`.
pub(super) fn read(
    input: &mut BodyReader<'_>,
    count: usize,
    values: &mut Vec<u64>,
) -> Result<(), Malformed> {
    if count == 0 || input.outline.0.first() != Some(&FOLDED) {
        return read_predicted(input, count, values);
    }
    input.outline.u8()?;
    let start = values.len();
    read_predicted(input, count, values)?;
    read_predicted(input, fold::fresh_count(&values[start..]), values)?;
    let (codes, fresh) = values[start..].split_at_mut(count);
    fold::unfold(codes, fresh)?;
    values.truncate(start + count);
    Ok(())
}

fn read_predicted(
    input: &mut BodyReader<'_>,
    count: usize,
    values: &mut Vec<u64>,
) -> Result<(), Malformed> {
    if count == 0 {
        return Ok(());
    }
    let mode = input.outline.u8()?;
    if mode & FOLDED != 0 || mode & PLANES > 8 {
        return Err(Malformed("a column is coded in an unknown way"));
    }
    let mut option = |flag: u8| (mode & flag != 0).then(|| input.outline.packed()).transpose();
    let (center, first, step) = (option(CENTERED)?, option(DELTA)?, option(STEPPED)?);
    let base = center.map_or(0, |center| unzigzag(center) as u64);
    values.extend(first);
    let (start, count) = (values.len(), count - usize::from(first.is_some()));
    if mode & PLANES == 0 {
        let (mut value, rise) = first.map_or((base, 0), |first| (first, base));
        values.resize(start + count, value);
        if rise != 0 {
            for slot in &mut values[start..] {
                value = value.wrapping_add(rise);
                *slot = value;
            }
        }
        return Ok(());
    }
    values.extend(input.data.take(count)?.iter().map(|&byte| u64::from(byte)));
    let misses = &mut values[start..];
    for shift in (1..mode & PLANES).map(|plane| plane * 8) {
        for (misses, bytes) in misses.chunks_mut(STRIP).zip(input.data.take(count)?.chunks(STRIP)) {
            if bytes.iter().fold(0, |all, byte| all | byte) != 0 {
                misses.iter_mut().zip(bytes).for_each(|(miss, &b)| *miss |= u64::from(b) << shift);
            }
        }
    }
    if center.is_some() {
        misses.iter_mut().for_each(|miss| *miss = unzigzag(*miss) as u64);
    }
    if let Some(step) = step {
        misses.iter_mut().for_each(|miss| *miss = miss.wrapping_mul(step));
    }
    if let Some(mut value) = first {
        for miss in misses {
            value = value.wrapping_add(base.wrapping_add(*miss));
            *miss = value;
        }
    } else if base != 0 {
        misses.iter_mut().for_each(|miss| *miss = miss.wrapping_add(base));
    }
    Ok(())
}
