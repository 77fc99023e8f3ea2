//! What happened to a run.

mod stuck;

pub use stuck::{Stuck, Waiter};
