//! What the encoder remembers of each site's columns from one frame to the next: where a
//! dictionary or the compressor was tried in vain.

use std::collections::BTreeMap;

/// For how many frames a failure is believed, while the data looks as it did.
const FRAMES_BELIEVED: u8 = 63;
/// With more failures than this, all failures are forgotten.
const MAX_FAILURES: usize = 4096;

/// One of the choices that writing a column takes. It is the same in each frame of like records.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct CodingChoice {
    /// The site and role.
    kind: u32,
    column: u32,
    /// How many choices the column has had before this one.
    earlier: u32,
}

struct Failure {
    regularity: u32,
    frames_left: u8,
}

#[derive(Default)]
pub(super) struct Memory {
    failures: BTreeMap<CodingChoice, Failure>,
    next: CodingChoice,
}

impl Memory {
    pub fn start_group(&mut self, kind: u32) {
        self.next = CodingChoice { kind, column: 0, earlier: 0 };
    }

    pub fn start_column(&mut self) {
        self.next = CodingChoice { column: self.next.column + 1, earlier: 0, ..self.next };
    }

    /// The column's next choice.
    pub fn choice(&mut self) -> CodingChoice {
        self.next.earlier += 1;
        self.next
    }

    /// Whether a try failed lately, on data that was about as regular as a sample says this is.
    pub fn has_failed(&mut self, choice: CodingChoice, regularity: u32) -> bool {
        let Some(failure) = self.failures.get_mut(&choice) else { return false };
        if failure.frames_left == 0 || regularity > failure.regularity * 3 / 2 + 2 {
            self.failures.remove(&choice);
            return false;
        }
        failure.frames_left -= 1;
        true
    }

    pub fn note_failure(&mut self, choice: CodingChoice, regularity: u32) {
        if self.failures.len() == MAX_FAILURES {
            self.failures.clear();
        }
        self.failures.insert(choice, Failure { regularity, frames_left: FRAMES_BELIEVED });
    }
}
