//! What the macros and the public functions call. Each fast path stands beside its slow path.

pub mod debug_counter;
pub mod event;
mod macros;
pub mod scope;
pub mod switch;
pub mod totals;
