//! The protocols for shared memory, run over words that explore every ordering or every death.

mod death;
mod model;
mod orderings;
mod stories;
mod totals;
mod watched;

use ringtape_format::{
    batch::{BatchHead, Thread},
    record::Anchor,
};

/// What every block of these tests repeats.
const RUN_TAG: u64 = 0x7a67;

/// The head of an empty batch of thread `serial`.
fn batch_head(serial: u32, first: u64) -> BatchHead {
    let thread = Thread::new(serial.into(), format!("t{serial}").as_bytes());
    let anchor = Anchor::default();
    BatchHead { thread, first, count: 0, dropped: 0, unlisted: 0, anchor, start_ticks: 0 }
}
