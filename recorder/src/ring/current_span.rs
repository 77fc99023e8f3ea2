//! The span that a thread has entered. Each chunk restates it, so that it reads alone.

use super::cursor::Cursor;
use crate::value::{Encoder, Fits};
use ringtape_format::{
    link::{Entered, Link},
    record::{Role, control},
};
use std::cell::Cell;

#[derive(Clone, Copy)]
pub struct Current {
    pub entered: Entered,
    /// The parent of that span, where it is known.
    pub parent: Link,
}

impl Current {
    const NONE: Self = Self { entered: Entered::NONE, parent: Link::NONE };

    /// The payload of a control record that changes to it.
    #[inline(always)]
    pub(super) fn encode(&self, kind: u16, out: &mut Encoder<'_>) -> Fits {
        let Entered { span, since } = self.entered;
        match kind {
            control::ENTER => out.fixed::<{ size_of::<Link>() }>(zerocopy::transmute!(span)),
            control::LEAVE if span.is_none() && since == 0 => Ok(()),
            _ => out.fixed::<{ size_of::<Entered>() }>(zerocopy::transmute!(self.entered)),
        }
    }
}

pub struct CurrentSpan {
    current: Cell<Current>,
    /// From then on a chunk says so even if it starts in no span: it may be joined to another
    /// than the one before it.
    has_changed: Cell<bool>,
}

impl CurrentSpan {
    pub const fn new() -> Self {
        Self { current: Cell::new(Current::NONE), has_changed: Cell::new(false) }
    }

    #[inline(always)]
    pub fn get(&self) -> Current {
        self.current.get()
    }

    #[inline(always)]
    pub(super) fn replace(&self, current: Current) -> Current {
        self.has_changed.set(true);
        self.current.replace(current)
    }

    pub(super) fn clear(&self) {
        self.current.set(Current::NONE);
        self.has_changed.set(false);
    }

    /// Writes it near the start of a chunk, where there is always room.
    #[inline(never)]
    pub(super) fn restate(&self, cursor: &Cursor, ticks: u64) {
        let head = (control::INSIDE, Role::Control);
        let _ = cursor.append(head, ticks, |out| self.get().encode(control::INSIDE, out));
    }

    #[inline(always)]
    pub(super) fn needs_restating(&self) -> bool {
        self.has_changed.get()
    }
}
