//! The stack of handlers.

use super::{
    event::{Event, Flow, Handler},
    settings::{self, change},
};
use std::{
    cell::Cell,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

thread_local!(static IS_HANDLING: Cell<bool> = const { Cell::new(false) });

/// Has `handler` see every event that passes the filter, on the event's thread, before all
/// handlers that were pushed earlier.
///
/// A handler's own events go straight to the default handler. A panic in it counts as
/// [`Flow::Continue`]. While there is any handler, events take a slower path.
///
/// ```
/// use ringtape::{Flow, Level};
///
/// ringtape::push_handler(|event| {
///     if event.level() <= Level::Error {
///         println!("page someone: {}", event.message());
///     }
///     Flow::Continue
/// });
/// ringtape::error!("disk {} failed", 3);
/// assert!(ringtape::pop_handler());
/// ```
pub fn push_handler(handler: impl Fn(&Event<'_>) -> Flow + Send + Sync + 'static) {
    let handler: Handler = Arc::new(handler);
    change(|live| live.handlers.push(handler));
}

/// Removes the newest handler. Returns whether there was one.
pub fn pop_handler() -> bool {
    change(|live| live.handlers.pop()).flatten().is_some()
}

/// How many handlers have been pushed and not popped.
pub fn num_handlers() -> usize {
    settings::current().map_or(0, |live| live.handlers.len())
}

/// Runs `body` with this thread's events going straight to the default handler.
pub fn muted(body: impl FnOnce()) {
    let was_handling = IS_HANDLING.replace(true);
    body();
    IS_HANDLING.set(was_handling);
}

pub fn run(event: &Event<'_>) -> Flow {
    if IS_HANDLING.replace(true) {
        return Flow::Continue;
    }
    let stops = |handler: &Handler| {
        catch_unwind(AssertUnwindSafe(|| handler(event))).is_ok_and(|flow| flow == Flow::Stop)
    };
    let live = settings::current();
    let is_stopped = live.as_ref().is_some_and(|live| live.handlers.iter().rev().any(stops));
    IS_HANDLING.set(false);
    if is_stopped { Flow::Stop } else { Flow::Continue }
}
