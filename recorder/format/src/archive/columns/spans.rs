//! The end of a span mostly repeats what the batch has said already: which record began it, and
//! how long ago. Only the difference is kept.

use crate::{
    batch::BatchHead,
    record::{End, HEAD, Record, Role},
    wire::Reader,
};
use zerocopy::FromBytes;

/// How many bits of a tick's length in nanoseconds lie after the point.
pub(super) const TICK_FRACTION: u32 = 24;

/// Added to what is stored, so that the zero duration of a context can stay zero.
const BIAS: u64 = 1 << 40;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Encode,
    Decode,
}

pub(super) fn is_end(role: Role) -> bool {
    matches!(role, Role::End | Role::AsyncEnd)
}

/// What the ends in one batch are stored against.
pub(super) struct EndCoder<'a> {
    pub head: &'a BatchHead,
    pub tick: u32,
    pub direction: Direction,
}

impl EndCoder<'_> {
    /// Converts an end at `low_ticks` between its plain and its stored form. `times` are the low ticks
    /// of the numbered records before it.
    #[inline]
    pub fn convert(&self, end: End, low_ticks: u32, times: &[u32]) -> End {
        let End { thread, begin, duration } = end;
        if thread != self.head.thread.serial {
            return end;
        }
        let other = self.head.first.wrapping_add(times.len() as u64).wrapping_sub(begin);
        let back = if self.direction == Direction::Encode { other } else { begin };
        let began = (times.len() as u64).checked_sub(back).and_then(|at| times.get(at as usize));
        let ticks = began.map_or(0, |&began| low_ticks.wrapping_sub(began));
        let offset =
            ((u64::from(ticks) * u64::from(self.tick)) >> TICK_FRACTION).wrapping_sub(BIAS);
        let duration = match (self.direction, duration) {
            (_, 0) => 0,
            (Direction::Encode, _) if duration == offset => offset.wrapping_neg(),
            (Direction::Encode, _) => duration.wrapping_sub(offset),
            (Direction::Decode, _) if duration == offset.wrapping_neg() => offset,
            (Direction::Decode, _) => duration.wrapping_add(offset),
        };
        End { thread, begin: other, duration }
    }

    /// Converts the end that `payload` starts with, if it is long enough for one.
    #[inline]
    pub fn rewrite(&self, payload: &mut [u8], low_ticks: u32, times: &[u32]) {
        if let Ok((end, _)) = End::mut_from_prefix(payload) {
            *end = self.convert(*end, low_ticks, times);
        }
    }

    /// Converts all ends among some records.
    pub fn rewrite_all(&self, bytes: &mut [u8]) {
        let (mut at, mut times) = (0, Vec::<u32>::with_capacity(bytes.len() / 16));
        while let Ok(record) = Record::read(&mut Reader(&bytes[at..])) {
            let (Record { role, low_ticks, .. }, payload) = (record, at + HEAD);
            at = payload + record.payload.len();
            if is_end(role) {
                self.rewrite(&mut bytes[payload..at], low_ticks, &times);
            }
            if role.is_numbered() {
                times.push(low_ticks);
            }
        }
    }
}
