//! The span that a thread has entered. Each chunk restates that span, so that the chunk reads alone.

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
    /// The parent of the entered span, where it is known.
    pub parent: Link,
}

impl Current {
    const NONE: Self = Self { entered: Entered::NONE, parent: Link::NONE };

    /// The payload of the control record that changes to this span.
    #[inline(always)]
    pub(super) fn encode(&self, how: Move, out: &mut Encoder<'_>) -> Fits {
        match how {
            Move::Poll => {
                out.fixed::<{ size_of::<Link>() }>(zerocopy::transmute!(self.entered.span))
            }
            _ => out.fixed::<{ size_of::<Entered>() }>(zerocopy::transmute!(self.entered)),
        }
    }
}

/// How a thread comes to be in another span.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Move {
    /// A poll of that span begins.
    Poll,
    /// As a poll, but the program has entered the span itself.
    Stage,
    /// A poll or a stage ends.
    Leave,
    /// No poll begins or ends.
    Inside,
}

impl Move {
    /// The head of the record that marks the move.
    #[inline(always)]
    pub(super) fn head(self) -> (u16, Role) {
        let kind = match self {
            Self::Poll | Self::Stage => control::ENTER,
            Self::Leave => control::LEAVE,
            Self::Inside => control::INSIDE,
        };
        (kind, Role::Control)
    }
}

pub struct CurrentSpan {
    current: Cell<Current>,
    /// Whether the current span has ever changed. From then on each chunk restates it, even if the
    /// chunk starts in no span: a reader may join the chunk to another than the one before it.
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
    pub(super) fn set(&self, current: &Current) {
        self.has_changed.set(true);
        self.current.set(*current);
    }

    pub(super) fn clear(&self) {
        self.current.set(Current::NONE);
        self.has_changed.set(false);
    }

    /// Writes the current span near the start of a chunk, where there is always room.
    #[inline(never)]
    pub(super) fn restate(&self, cursor: &Cursor, ticks: u64) {
        let _ =
            cursor.append(Move::Inside.head(), ticks, |out| self.get().encode(Move::Inside, out));
    }

    #[inline(always)]
    pub(super) fn needs_restating(&self) -> bool {
        self.has_changed.get()
    }
}
