//! Writing a column of numbers: what a prediction misses, in as few byte planes as hold it.

use super::{
    fold::{self, Dictionary},
    kinds::{self, NumberKind},
    numbers::{STRIP, mode},
    pieces::BodyWriter,
};
use crate::{schema::Leaf, wire::zigzag};

/// The least length of a column that states its range. A shorter column is quicker to read than its
/// range is worth.
const MIN_RANGED: usize = 256;
/// How many values the choice of a prediction looks at.
const SAMPLE: usize = 31;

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

    /// The best of three predictions for `values`, which are not empty.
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
        // A sample's cost varies by chance, and bare planes are the quickest to write and to search.
        let margin = bare.cost.min(centered.cost) / 16;
        // The entropy coder does not care where in a byte the values lie.
        let is_bare_enough = bare.cost == 0
            || centered.cost > 0 && (bare.spread < 256 || bare.cost <= centered.cost + 16 + margin);
        let mut best = match () {
            _ if delta.cost + 8 + margin < bare.cost.min(centered.cost) => delta,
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

fn all_bits(values: &[u64]) -> u64 {
    values.iter().fold(0, |all, value| all | value)
}

fn gcd(mut a: u64, mut b: u64) -> u64 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

/// Divides by multiplying with an inverse modulo 2⁶⁴. Multiplying by `step` undoes that for any value
/// with enough low zeros, but one that is no multiple comes out huge. Returns whether no value came out
/// huge.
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
    decimals: Vec<u64>,
    planes: Vec<u8>,
    pub dictionary: Dictionary,
}

impl NumberWriter {
    /// Writes the column of a leaf that is one number, with its range.
    pub fn write_leaf(&mut self, leaf: Leaf, values: &[u64], out: &mut BodyWriter<'_>) {
        if values.len() >= MIN_RANGED
            && let Some((least, greatest)) = kinds::range(leaf, values)
        {
            out.put_u8(mode::RANGED);
            out.put_packed(least);
            out.put_packed(greatest);
        }
        let mut decimals = std::mem::take(&mut self.decimals);
        if NumberKind::of(leaf) == Some(NumberKind::Float)
            && leaf != Leaf::F32
            && let Some(digits) = kinds::to_decimals(values, &mut decimals)
        {
            out.put_u8(mode::DECIMAL);
            out.put_u8(digits);
            self.write(&decimals, out);
        } else {
            self.write(values, out);
        }
        self.decimals = decimals;
    }

    /// Writes a column, whose length the reader knows. An empty one takes no bytes.
    pub fn write(&mut self, values: &[u64], out: &mut BodyWriter<'_>) {
        if values.is_empty() {
            return;
        }
        let prediction = Prediction::choose(values);
        match self.fold(values, prediction.cost / 16, out) {
            Some([codes, fresh]) => {
                out.put_u8(mode::FOLDED);
                self.write_unfolded(&codes, out);
                out.put_packed(fresh.len() as u64);
                self.write_unfolded(&fresh, out);
            }
            None => self.write_predicted(values, prediction, out),
        }
    }

    /// The codes and the fresh values of numbers that take about `bits` each, if those are shorter.
    /// Prices, ids and addresses are wide, but often few.
    fn fold(
        &mut self,
        values: &[u64],
        bits: u32,
        out: &mut BodyWriter<'_>,
    ) -> Option<[Vec<u64>; 2]> {
        let choice = out.memory.choice();
        if bits < 9 || values.len() <= SAMPLE {
            return None;
        }
        let most = (values.len() / 2).min(1 << (bits - 1).min(24));
        if values.len() < 2 * fold::SAMPLE {
            return self.dictionary.fold_numbers(values, most);
        }
        let repeats = self.dictionary.repeats_among(&values[..fold::SAMPLE]);
        if out.memory.has_failed(choice, repeats) {
            return None;
        }
        let folded = self.dictionary.fold_numbers(values, most);
        if folded.is_none() {
            out.memory.note_failure(choice, repeats);
        }
        folded
    }

    /// As [`write`](Self::write), for numbers that folding cannot shorten, such as codes.
    pub fn write_unfolded(&mut self, values: &[u64], out: &mut BodyWriter<'_>) {
        if !values.is_empty() {
            self.write_predicted(values, Prediction::choose(values), out);
        }
    }

    fn write_predicted(
        &mut self,
        values: &[u64],
        mut prediction: Prediction,
        out: &mut BodyWriter<'_>,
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
            (mode::CENTERED, prediction.center.map(|center| zigzag(center as i64))),
            (mode::DELTA, prediction.delta.then_some(values[0])),
            (mode::STEPPED, (prediction.step > 1).then_some(prediction.step)),
        ];
        let flags = options.iter().filter_map(|(flag, number)| number.map(|_| flag)).sum::<u8>();
        out.put_u8(planes as u8 | flags);
        options.iter().filter_map(|option| option.1).for_each(|number| out.put_packed(number));
        split_planes(misses, planes as usize, &mut self.planes);
        let planes =
            (0..planes as usize).map(|at| &self.planes[at * misses.len()..][..misses.len()]);
        planes.for_each(|plane| out.put_stretch(plane));
    }
}

/// Writes a column of one or more numbers that are all `value`.
pub(super) fn write_constant(value: u64, out: &mut BodyWriter<'_>) {
    out.put_u8(mode::CENTERED);
    out.put_packed(zigzag(value as i64));
}

/// Makes `out` start with the low `planes` bytes of `misses`, one plane after another.
fn split_planes(misses: &[u64], planes: usize, out: &mut Vec<u8>) {
    let len = misses.len();
    out.resize(out.len().max(planes * len), 0);
    for (at, misses) in (0..).step_by(STRIP).zip(misses.chunks(STRIP)).filter(|_| planes > 0) {
        let bits = if planes > 2 { all_bits(misses) } else { u64::MAX };
        // Narrowing to two bytes first takes half the vector instructions.
        let pairs = &mut [0u16; STRIP][..misses.len()];
        for plane in 0..planes {
            let bytes = out[at + plane * len..][..misses.len()].iter_mut();
            if bits >> (8 * plane) == 0 {
                bytes.into_slice().fill(0);
            } else if plane % 2 == 0 {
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
