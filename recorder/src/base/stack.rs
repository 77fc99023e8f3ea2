//! Room for slow paths in a signal handler. Rust's alternate stack has 8 KiB, of which the kernel
//! may take 3.5, and an unoptimised first event takes more than the rest.
//!
//! Unoptimised, a frame has room for the locals of all that is inlined into it. So large fast paths are
//! `inline(always)` only without debug assertions, and weigh on no slow path beside them.

use ringtape_store::sys;
use std::cell::Cell;

/// With less of an alternate stack left, a slow path moves to another.
const ENOUGH: usize = if cfg!(debug_assertions) { 64 << 10 } else { 24 << 10 };
const UNKNOWN: (usize, usize) = (0, usize::MAX);

thread_local! {
    /// The start and length of the addresses at which the stack is short. They are cached, as asking
    /// for them takes a system call.
    static SHORT: Cell<(usize, usize)> = const { Cell::new(UNKNOWN) };
}

/// Has the next [`with_room`] ask the system again, as the program may have set another stack.
pub fn look_again() {
    SHORT.set(UNKNOWN);
}

#[inline(always)]
fn may_be_short() -> bool {
    let (start, len) = SHORT.get();
    (&raw const start).addr().wrapping_sub(start) < len
}

/// Runs `body`, on another stack if little is left of this one.
#[inline(always)]
pub fn with_room<T>(body: impl FnOnce() -> T) -> T {
    if !may_be_short() {
        return body();
    }
    let (mut body, mut result) = (Some(body), None);
    ask_and_run(&mut || result = body.take().map(|body| body()));
    result.expect("the body has run")
}

/// As [`with_room`], for a path that is too deep only with the large frames of a debug build.
#[inline(always)]
pub fn with_room_in_debug<T>(body: impl FnOnce() -> T) -> T {
    if cfg!(debug_assertions) { with_room(body) } else { body() }
}

#[cold]
#[inline(never)]
fn ask_and_run(body: &mut dyn FnMut()) {
    let (_errno, stack) = (sys::KeepErrno::now(), sys::alternate_stack());
    let short = (stack.start, stack.len().min(ENOUGH));
    SHORT.set(short);
    if !(may_be_short() && sys::on_spare_stack(body)) {
        body()
    }
    SHORT.set(short);
}
