//! What the macros and the public functions call. Each fast path stands beside its slow path.

pub mod async_span;
pub mod async_state;
pub mod context;
pub mod current;
pub mod debug_counter;
pub mod event;
pub mod future;
pub mod late;
pub mod level;
pub mod limit;
mod macros;
mod nested;
pub mod parent;
pub mod poll;
#[allow(unsafe_code)]
mod pool;
pub mod returns;
mod scope;
mod slow;
pub mod span;
pub mod strict;
pub mod switch;
pub mod sync;
pub mod timer;
pub mod totals;
