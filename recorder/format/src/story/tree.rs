//! Which records of a chunk lie in the tree of an async span, or of a plain one that closures took
//! to other threads.
//!
//! A span is in the tree if it began, or was polled, inside a span that is in the tree. The threads
//! pool the members that they find in the root's [slot](super::shelf::Slot).

use super::{
    shelf::{Slot, Wanted},
    walk::{Records, Step, entered_after},
};
use crate::{
    link::{EndDetails, Link},
    record::{End, Role, control},
    word::Word,
};
use zerocopy::{FromBytes, IntoBytes};

/// The start of the payload of [`Role::AsyncEnd`].
#[derive(FromBytes, IntoBytes)]
#[repr(C, packed)]
struct AsyncEnd(End, EndDetails);

/// Follows a thread in and out of one tree.
pub struct Tree<'a, W> {
    root: Link,
    /// For a plain root, the number of its thread's first record after it. Otherwise zero.
    plain_end: u64,
    slot: Slot<'a, W>,
    /// Is told of each span that the thread enters from outside the tree, and that is not known to be a
    /// member. If that span began on another thread, the callback may [`discover`] the chunk that has
    /// its start.
    look_up: &'a dyn Fn(Link),
    is_inside: bool,
}

impl<W> Clone for Tree<'_, W> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<W> Copy for Tree<'_, W> {}

impl<'a, W: Word> Tree<'a, W> {
    /// Starts with a thread that is outside the tree.
    pub fn new(root: &Wanted, slot: Slot<'a, W>, look_up: &'a dyn Fn(Link)) -> Self {
        let plain_end = if root.is_async { 0 } else { root.after };
        Self { root: root.span, plain_end, slot, look_up, is_inside: false }
    }

    #[inline]
    fn has(&self, span: Link) -> bool {
        span.is_same_span(self.root) || !span.is_none() && self.slot.has_member(span)
    }

    /// Notes that the thread has entered `span`, or is back in it.
    pub(super) fn move_to(&mut self, span: Link) {
        if !span.is_none() && !self.has(span) {
            (self.look_up)(span);
        }
        self.is_inside = self.has(span);
    }

    /// Takes in the next record, and returns whether it lies in the tree.
    #[inline]
    pub(super) fn follow(&mut self, records: &Records<'_, W>, step: &Step) -> bool {
        let is_in_plain_root = (self.root.number..self.plain_end).contains(&step.number)
            && records.head.thread.serial == self.root.thread();
        let was_inside = self.is_inside || is_in_plain_root;
        match step.role {
            Role::Control if step.switches_span() => {
                let span = entered_after(records, step).span;
                if step.site == control::ENTER && was_inside {
                    self.slot.add_member(span);
                }
                self.move_to(span);
                match step.site {
                    control::ENTER => self.is_inside,
                    kind => kind == control::LEAVE && was_inside,
                }
            }
            Role::Begin | Role::AsyncBegin if was_inside => {
                self.slot.add_member(records.link_of(step));
                true
            }
            Role::AsyncBegin => records.link_of(step).is_same_span(self.root),
            Role::AsyncEnd => {
                let AsyncEnd(End { thread, begin, .. }, details) = records.parse(step);
                let span = Link::new(thread, begin, 0);
                if self.has(details.parent) {
                    self.slot.add_member(span);
                }
                was_inside || self.has(span)
            }
            Role::Late => was_inside || self.has(records.parse(step)),
            Role::Open => false,
            _ => was_inside,
        }
    }
}

/// Learns which of the spans that began in a chunk, from the counter value `from` on, are in `tree`.
pub fn discover<W: Word>(mut tree: Tree<'_, W>, mut records: Records<'_, W>, from: u64) {
    let mut entered = Link::NONE;
    let mut first = None;
    while let Some(step) = records.step() {
        if step.ticks >= from {
            first = Some(step);
            break;
        } else if step.switches_span() {
            entered = entered_after(&records, &step).span;
        }
    }
    tree.move_to(entered);
    while let Some(step) = first.take().or_else(|| records.step()) {
        tree.follow(&records, &step);
    }
}
