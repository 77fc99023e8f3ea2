//! Parquet's encodings of integers, as `Encodings.md` of its specification has them.
//!
//! The `parquet` crate keeps its own encoders private, behind column writers that hash, compare and
//! count references for every value. Most of our columns are constant or null for long stretches.

use prost::encoding::encode_varint;

/// The values in a block of [`deltas`], and in each of its miniblocks.
const BLOCK: usize = 128;
const MINIBLOCK: usize = 32;

/// How many bits `value` needs.
pub fn width_of(value: u64) -> u32 {
    u64::BITS - value.leading_zeros()
}

/// Appends values of up to `width` bits, lowest bit first, and zeros up to a multiple of `group` values,
/// which is a multiple of 8.
pub fn pack<T: Copy + Into<u64>>(values: &[T], width: u32, group: usize, out: &mut Vec<u8>) {
    let end = out.len() + values.len().next_multiple_of(group) / 8 * width as usize;
    let (mut pending, mut bits) = (0u128, 0);
    for &value in values {
        pending |= u128::from(value.into()) << bits;
        bits += width;
        if bits >= 64 {
            out.extend_from_slice(&(pending as u64).to_le_bytes());
            (pending, bits) = (pending >> 64, bits - 64);
        }
    }
    out.extend_from_slice(&(pending as u64).to_le_bytes());
    out.resize(end, 0);
}

/// Appends `RLE`, the hybrid of runs and packed bits, for values of 1 to 16 bits.
pub fn runs<T: Copy + Eq + Into<u64>>(values: &[T], width: u32, out: &mut Vec<u8>) {
    let packed = |values: &[T], out: &mut Vec<u8>| {
        if !values.is_empty() {
            encode_varint((values.len().div_ceil(8) as u64) << 1 | 1, out);
            pack(values, width, 8, out);
        }
    };
    // Packed values come in groups of eight, so runs are looked for in whole groups too.
    let groups = values.as_chunks::<8>().0;
    let (mut written, mut at) = (0, 0);
    while let Some(&[first, ..]) = groups.get(at) {
        let same = groups[at..].iter().take_while(|&&group| group == [first; 8]).count();
        if same >= 2 {
            packed(&values[written * 8..at * 8], out);
            encode_varint((same as u64 * 8) << 1, out);
            out.extend_from_slice(&first.into().to_le_bytes()[..width.div_ceil(8) as usize]);
            written = at + same;
        }
        at += same.max(1);
    }
    packed(&values[written * 8..], out);
}

/// Appends levels of one bit as a data page has them, after their length.
pub fn levels(levels: &[u8], out: &mut Vec<u8>) {
    let start = out.len() + 4;
    out.resize(start, 0);
    runs(levels, 1, out);
    let len = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&len.to_le_bytes());
}

/// Appends `DELTA_BINARY_PACKED` for a column of 32 or 64 `bits`. The values must span less than half
/// of that range.
pub fn deltas(values: &[u64], bits: u32, out: &mut Vec<u8>) {
    let zigzag = |value: i64| (value << 1 ^ value >> 63) as u64;
    let first = values.first().map_or(0, |&it| (it << (64 - bits)) as i64 >> (64 - bits));
    for number in [BLOCK as u64, (BLOCK / MINIBLOCK) as u64, values.len() as u64, zigzag(first)] {
        encode_varint(number, out);
    }
    let later = values.get(1..).unwrap_or_default();
    for (earlier, later) in values.chunks(BLOCK).zip(later.chunks(BLOCK)) {
        let steps = &mut [0; BLOCK][..later.len()];
        for (step, (earlier, later)) in steps.iter_mut().zip(earlier.iter().zip(later)) {
            *step = later.wrapping_sub(*earlier);
        }
        let least = steps.iter().map(|&step| step as i64).min().unwrap_or(0);
        steps.iter_mut().for_each(|step| *step = step.wrapping_sub(least as u64));
        encode_varint(zigzag(least), out);
        let widths = out.len();
        out.extend([0; BLOCK / MINIBLOCK]);
        for (index, miniblock) in steps.chunks(MINIBLOCK).enumerate() {
            let width = width_of(miniblock.iter().fold(0, |all, step| all | step));
            out[widths + index] = width as u8;
            pack(miniblock, width, MINIBLOCK, out);
        }
    }
}
