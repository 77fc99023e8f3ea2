//! The span that a thread works for. A record marks each change, so events need not say it.

use crate::{
    base::{clock, gate::rarely, hot::HOT, levels::ENABLED, stack},
    control,
    ring::{Current, Move, Writer, with_writer},
};
use ringtape_format::link::{Entered, Link};
use std::{cell::Cell, marker::PhantomData, mem::ManuallyDrop, sync::atomic::Ordering::Relaxed};

/// A span of some recording, or none.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Parent {
    pub(crate) epoch: u64,
    pub(crate) link: Link,
}

impl Parent {
    /// No span.
    pub const NONE: Self = Self { epoch: 0, link: Link::NONE };

    /// The innermost span that this thread is in.
    #[inline]
    pub fn here() -> Self {
        if !ENABLED {
            return Self::NONE;
        }
        with_writer(|writer| Self { epoch: writer.epoch(), link: writer.innermost_span() })
    }

    /// The span's link, if it is a span of the recording with this epoch.
    #[inline(always)]
    pub(crate) fn link_in(self, epoch: u64) -> Link {
        if self.epoch == epoch { self.link } else { Link::NONE }
    }

    /// Makes this span the parent of the span of a future that was made in it. If that future is polled
    /// by another of its children, such as an `in_span` around it, that child is the better parent.
    #[inline]
    pub fn adopt(self) -> Option<ParentGuard> {
        let is_inside = with_writer(|writer| writer.current.get().parent == self.link);
        if !ENABLED || self.link.is_none() || is_inside { None } else { self.make_current() }
    }

    /// Has this thread's records lie in this span, or in no span if it is none, while the guard lives.
    #[inline]
    pub(crate) fn make_current(self) -> Option<ParentGuard> {
        let epoch = HOT.epoch.load(Relaxed);
        let span = self.link_in(epoch);
        if span == Self::here().link_in(epoch) {
            return None;
        }
        let span = Self { epoch, link: span };
        SpanSwitch::begin(span, Link::NONE, Move::Inside, clock::precise()).map(ParentGuard)
    }

    /// Has what `record` writes lie in this span. Later records still lie in a scope that `record`
    /// begins.
    #[inline]
    pub fn around<T>(self, record: impl FnOnce() -> T) -> T {
        struct Return(Option<ParentGuard>);
        impl Drop for Return {
            fn drop(&mut self) {
                if let Some(guard) = self.0.take() {
                    let SpanSwitch { epoch, before, .. } = ManuallyDrop::new(guard).0;
                    switch(epoch, Move::Inside, clock::precise(), |_| before);
                }
            }
        }
        let _return = Return(self.make_current());
        record()
    }
}

/// Takes its thread back out of a [`Parent`] when it is dropped.
pub struct ParentGuard(SpanSwitch);

impl Drop for ParentGuard {
    fn drop(&mut self) {
        self.0.end(clock::precise());
    }
}

/// A change of a thread's current span, with what it takes to go back.
#[derive(Clone, Copy)]
pub struct SpanSwitch {
    epoch: u64,
    how: Move,
    pub(super) before: Current,
    on_one_thread: PhantomData<*const ()>,
}

impl SpanSwitch {
    /// Enters `span`, which lies in `parent`.
    #[inline(always)]
    pub fn begin(span: Parent, parent: Link, how: Move, ticks: u64) -> Option<Self> {
        let before = switch(span.epoch, how, ticks, move |writer| from_now(writer, span, parent))?;
        Some(Self { epoch: span.epoch, how, before, on_one_thread: PhantomData })
    }

    /// As [`begin`](Self::begin), if that takes only stores. `keep` gets the switch before it is made,
    /// which spares a copy on the stack.
    #[inline(always)]
    pub fn begin_at_once(
        span: Parent,
        parent: Link,
        how: Move,
        ticks: u64,
        keep: impl FnOnce(Self),
    ) -> Option<()> {
        with_writer(
            #[inline(always)]
            |writer| {
                let (inside, epoch) = (writer.gate.enter_for(span.epoch)?, span.epoch);
                keep(Self { epoch, how, before: writer.current.get(), on_one_thread: PhantomData });
                writer.switch_span_fast(&inside, how, ticks, &from_now(writer, span, parent))
            },
        )
    }

    /// Whether the switch began a poll or a stage.
    #[inline(always)]
    pub fn is_poll(&self) -> bool {
        self.how != Move::Inside
    }

    /// As [`end`](Self::end), if the switch is a poll and that takes only stores.
    #[inline(always)]
    pub fn end_poll_at_once(&self, writer: &Writer, ticks: u64) -> Option<()> {
        if !self.is_poll() {
            return None;
        }
        let inside = writer.gate.enter_for(self.epoch)?;
        if writer.scopes.has_any_since(writer.current.get().entered.since) {
            return None;
        }
        writer.switch_span_fast(&inside, Move::Leave, ticks, &self.before)
    }

    /// Takes the thread back to where it was.
    #[inline]
    pub fn end(&self, ticks: u64) {
        self.end_in(self.before, 0, ticks);
    }

    /// Takes the thread to `before`, and ends so many `outer_polls` on the way.
    #[inline(never)]
    pub fn end_in(&self, before: Current, outer_polls: u32, ticks: u64) {
        let how = if self.is_poll() { Move::Leave } else { Move::Inside };
        switch(self.epoch, how, ticks, move |writer| {
            let mut back = before;
            // A plain span that is held across an `.await` must not take in other tasks' records.
            if writer.scopes.has_any_since(writer.current.get().entered.since) {
                rarely();
                back.entered.since = writer.next_number();
            }
            back
        });
        for _ in 0..outer_polls {
            switch_slowly(self.epoch, Move::Leave, ticks, |writer| writer.current.get());
        }
    }
}

/// The state of a thread that is in `span` from the thread's next record on.
#[inline(always)]
fn from_now(writer: &Writer, span: Parent, parent: Link) -> Current {
    Current { entered: Entered { span: span.link, since: writer.next_number() }, parent }
}

/// Changes the thread's current span, unless that recording is over. Returns the span that was current
/// before.
#[inline(always)]
fn switch(
    epoch: u64,
    how: Move,
    ticks: u64,
    change: impl Fn(&Writer) -> Current + Copy,
) -> Option<Current> {
    let at_once = with_writer(|writer| {
        let inside = writer.gate.enter_for(epoch)?;
        let before = writer.current.get();
        writer.switch_span_fast(&inside, how, ticks, &change(writer)).map(|()| before)
    });
    at_once.or_else(|| switch_slowly(epoch, how, ticks, change))
}

#[cold]
#[inline(never)]
fn switch_slowly(
    epoch: u64,
    how: Move,
    ticks: u64,
    change: impl Fn(&Writer) -> Current,
) -> Option<Current> {
    stack::with_room(|| {
        let run = control::prepare_run().filter(|run| run.epoch == epoch)?;
        with_writer(|writer| writer.switch_span(run, how, ticks, &change))
    })
}

thread_local! {
    /// The thread's next number when it last gave one of its plain spans to a closure.
    static LENT_AT: Cell<u64> = const { Cell::new(0) };
}

/// Whether other threads may have worked for the plain span that this thread's record `number` began.
pub fn has_lent_since(number: u64) -> bool {
    number < LENT_AT.get()
}

/// Notes that the thread gives its current span to a closure.
#[inline]
pub fn note_lending() {
    with_writer(|writer| {
        if ENABLED && writer.scopes.innermost_span().is_some() {
            LENT_AT.set(writer.next_number());
        }
    });
}
