//! The end of a span mostly repeats what the batch has said already: which record began it, and
//! how long ago. Only the difference is kept.

use super::word_at;
use crate::{
    batch::BatchHead,
    record::{End, HEAD, Record, Role},
    wire::Reader,
};
use std::mem::offset_of;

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

/// Rewrites the ends of the spans that the batch's own thread began.
pub(super) fn rewrite(bytes: &mut [u8], head: &BatchHead, tick: u32, direction: Direction) {
    let (mut at, mut times) = (0, Vec::<u32>::with_capacity(bytes.len() / 16));
    while let Ok(record) = Record::read(&mut Reader(&bytes[at..])) {
        let (Record { role, low_ticks, .. }, payload) = (record, at + HEAD);
        let is_own_end = is_end(role)
            && record.parse::<End>().is_ok_and(|(end, _)| end.thread == head.thread.serial);
        at = payload + record.payload.len();
        if is_own_end {
            let places = [offset_of!(End, begin), offset_of!(End, duration)].map(|at| payload + at);
            let [begin, duration] = places.map(|at| word_at(bytes, at));
            let other = head.first.wrapping_add(times.len() as u64).wrapping_sub(begin);
            let back = if direction == Direction::Encode { other } else { begin };
            let began =
                (times.len() as u64).checked_sub(back).and_then(|at| times.get(at as usize));
            let ticks = began.map_or(0, |&began| low_ticks.wrapping_sub(began));
            let offset = ((u64::from(ticks) * u64::from(tick)) >> TICK_FRACTION).wrapping_sub(BIAS);
            let duration = match (direction, duration) {
                (_, 0) => 0,
                (Direction::Encode, _) if duration == offset => offset.wrapping_neg(),
                (Direction::Encode, _) => duration.wrapping_sub(offset),
                (Direction::Decode, _) if duration == offset.wrapping_neg() => offset,
                (Direction::Decode, _) => duration.wrapping_add(offset),
            };
            for (at, value) in places.into_iter().zip([other, duration]) {
                bytes[at..at + 8].copy_from_slice(&value.to_le_bytes());
            }
        }
        if role.is_numbered() {
            times.push(low_ticks);
        }
    }
}
