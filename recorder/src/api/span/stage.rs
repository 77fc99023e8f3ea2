//! Stages: the program takes a thread into a span that began elsewhere, by a guard or in a closure.

use super::{
    async_span::AsyncSpan,
    async_state::State,
    beginning::debug_as_name,
    current::{self, Parent},
    poll::Poll,
    pool::Pooled,
    stay::Stay,
};
use crate::{
    base::{levels::ENABLED, stack},
    ring::Move,
};
use std::thread::panicking;

/// Keeps its thread in an async span until it is dropped. [`AsyncSpan::enter`] returns it.
#[must_use = "the thread leaves the span when this is dropped; keep it with `let _entered = …`"]
pub struct Entered<'a> {
    span: &'a AsyncSpan,
    /// Absent unless the span is being timed. The stage is boxed, as a large guard is slow to move.
    stage: Option<Pooled<Stage>>,
}

struct Stage {
    stay: Stay,
    /// A stage that a destructor begins is no victim of the panic that runs it.
    began_unwinding: bool,
}

impl AsyncSpan {
    /// Has all that this thread records belong to the span, until the guard is dropped. So a span
    /// can travel with a message: each thread that enters it is a stage, and the rest is time in queues.
    ///
    /// Several threads may be in a span at once, and guards may be dropped in any order. Do not hold
    /// one across an `.await`; a future takes [`in_span`](crate::InSpan::in_span).
    ///
    /// ```
    /// let (sender, receiver) = std::sync::mpsc::channel();
    /// sender.send((7, ringtape::async_span!("order"))).unwrap();
    /// # drop(sender);
    /// let worker = std::thread::spawn(move || {
    ///     for (id, span) in receiver {
    ///         let entered = span.enter();
    ///         ringtape::info!("checked {id}");
    ///         drop(entered);
    ///         span.finish();
    ///     }
    /// });
    /// # worker.join().unwrap();
    /// ```
    #[inline(always)]
    pub fn enter(&self) -> Entered<'_> {
        let stage = self.0.as_deref().filter(|_| ENABLED).and_then(begin_stage::<true>);
        Entered { span: self, stage }
    }
}

/// Generic so that it is compiled with its caller, as `Span::end` is.
#[inline(never)]
fn begin_stage<const WITH_CALLER: bool>(span: &State) -> Option<Pooled<Stage>> {
    #[cold]
    #[inline(never)]
    fn with_calls(span: &State, stage: &mut Stage) {
        stage.stay = Stay::of(span.enter(Move::Stage));
    }
    stack::with_room_in_debug(|| {
        let began_unwinding = panicking();
        let mut stage = Pooled::new(|| Stage { stay: Stay::none(), began_unwinding })?;
        match span.enter_at_once(Move::Stage) {
            Some(poll) => stage.stay = Stay::of(poll),
            None => with_calls(span, &mut stage),
        }
        Some(stage)
    })
}

#[inline(never)]
fn end_stage<const WITH_CALLER: bool>(span: &State, stage: Pooled<Stage>) {
    stack::with_room_in_debug(|| {
        span.end_stay(&stage.stay);
        if !stage.began_unwinding {
            span.note_unwinding();
        }
    })
}

impl Drop for Entered<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some((span, stage)) = self.span.0.as_deref().zip(self.stage.take()) {
            end_stage::<true>(span, stage);
        }
    }
}

debug_as_name!(Entered<'_>);

/// Has a closure run in the span that is current here, on whichever thread calls it. That thread shows
/// as a stage of the span. The closure does not keep the span open.
///
/// ```
/// let _request = ringtape::span!("request");
/// let load = ringtape::in_current_span(|| drop(ringtape::span!("load")));
/// std::thread::spawn(load).join().unwrap();
/// ```
///
/// The result can be called once. For a parallel iterator, share an [`AsyncSpan`] and
/// [`enter`](AsyncSpan::enter) it in the closure.
pub fn in_current_span<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    struct ClosureStage(Stay);
    impl Drop for ClosureStage {
        fn drop(&mut self) {
            self.0.end(None);
        }
    }
    let span = Parent::here();
    current::note_lending();
    move || match span.link.is_none() {
        // A pool's thread may take up this work while it waits inside another span.
        true => Parent::NONE.around(work),
        false => {
            let _stage = ClosureStage(Stay::of(Poll::of_closure(span)));
            work()
        }
    }
}
