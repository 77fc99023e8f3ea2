//! The spans that a thread has entered. `tracing` has no guard of ours to keep each stay in.

use crate::api::span::stay::Stay;
use std::cell::RefCell;
use tracing_core::span::Id;

/// The most entered spans that a thread keeps. Any more are guards that were held across an `.await`,
/// and left on another thread.
const MAX_ENTERED: usize = 256;

/// A layer's serial, and its span.
type LayerSpan = (u64, Id);

thread_local!(static ENTERED: RefCell<Vec<(LayerSpan, Stay)>> = const { RefCell::new(Vec::new()) });

fn with_entered<T>(body: impl FnOnce(&mut Vec<(LayerSpan, Stay)>) -> Option<T>) -> Option<T> {
    ENTERED.try_with(|entered| body(&mut *entered.try_borrow_mut().ok()?)).ok()?
}

pub fn enter(span: LayerSpan, begin: impl FnOnce() -> Option<Stay>) {
    with_entered(|entered| {
        if entered.len() == MAX_ENTERED {
            entered.remove(0).1.end(None);
        }
        begin().map(|stay| entered.push((span, stay)))
    });
}

/// The thread's latest stay in a span, which the caller is to end.
pub fn take(span: LayerSpan) -> Option<Stay> {
    with_entered(|entered| Some(entered.remove(entered.iter().rposition(|it| it.0 == span)?).1))
}
