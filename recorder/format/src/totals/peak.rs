//! When a histogram got its greatest value, and from which thread.

use super::{Band, Figure};
use crate::word::{self, Word};

/// The first of a lane's greatest values of one histogram. Spans and timers have their
/// [worst](super::WorstSpan) instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Peak {
    /// When the value came, on the monotonic clock. This word guards the cell.
    pub mono: u64,
    /// The value's band.
    pub band: Band,
    /// The value's magnitude in that band.
    pub magnitude: u64,
    /// The serial number of the value's thread, or zero before the run began.
    pub serial: u32,
    /// The system's id for that thread.
    pub tid: u32,
}

impl Peak {
    /// The length of a peak's cell's body.
    pub const WORDS: usize = 4;

    /// The value.
    pub fn figure(&self) -> Figure {
        self.band.figure(self.magnitude)
    }

    /// The peak as a cell and a sample hold it.
    pub fn to_words(self) -> [u64; Self::WORDS] {
        let ids = u64::from(self.serial) | u64::from(self.tid) << 32;
        [self.mono, self.band.code().into(), self.magnitude, ids]
    }

    /// Undoes [`to_words`](Self::to_words), unless there is no such band.
    pub fn from_words([mono, band, magnitude, ids]: [u64; Self::WORDS]) -> Option<Self> {
        let (band, serial, tid) = (Band::from_code(band as u16)?, ids as u32, (ids >> 32) as u32);
        Some(Self { mono, band, magnitude, serial, tid })
    }

    /// Replaces the peak in a cell's `body`.
    pub fn write<W: Word>(self, body: &[W]) {
        let [mono, rest @ ..] = self.to_words();
        // A guard must differ from the previous guard, and a clock may stand still.
        word::write_guarded(&body[0], mono.max(body[0].get().wrapping_add(1)), || {
            body[1..].iter().zip(rest).for_each(|(word, value)| word.set(value));
        });
    }

    /// The peak in a cell's `body`, unless it has none or changes meanwhile.
    pub fn read<W: Word>(body: &[W]) -> Option<Self> {
        let load = || std::array::from_fn(|at| body[at].get());
        Self::from_words(word::read_guarded(&body[0], load)?.1)
    }
}
