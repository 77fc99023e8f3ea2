//! Ring files and archives, opened and indexed: a [`Trace`] has runs, a [`Run`] has threads, and a
//! [`ThreadLog`] knows where its batches lie. No record is read yet, and nothing else opens a trace.
//!
//! All times are nanoseconds since 1970, and never step back within a run.

mod archive;
mod backtrace;
mod batches;
pub(crate) mod cancelled;
pub(crate) mod clock;
mod ending;
mod file;
mod frames;
mod function_names;
mod late;
mod notes;
mod reopen;
mod ring;
mod run;
mod sampled;
mod stacks;
mod stories;
mod stretches;
mod symbols;
mod thread;
mod trace;

pub use {
    backtrace::{Backtrace, Frame, Origin},
    ending::Ended,
    file::EXTENSIONS,
    ringtape_format::stacks::ThreadState,
    run::{Loss, Run},
    sampled::{Blame, Stack, Stacks},
    symbols::Symbols,
    thread::{FilePlace, ListedBatch, ThreadLog},
    trace::{Trace, traces_in},
};
pub(crate) use {
    batches::Batches,
    file::{Loaded, SharedSource},
    late::OrphanFields,
    thread::BatchEdge,
};
