//! A writer's fast paths: each writes a record only if its conditions hold, and otherwise returns `None`.

use super::{Stamp, Writer, begins_span};
use crate::ring::{
    current_span::{Current, Move},
    cursor::Written,
};
use crate::{
    base::gate::{Inside, rarely},
    value::{Encoder, Fits},
};
use ringtape_format::{link::Entered, record::Role};
use std::cell::Cell;

/// With less room than this, a record that has left the fast path goes in the next chunk.
const NEARLY_FULL: usize = 256;

/// For so many ticks, nearly a millisecond, what a span has used counts as still in the caches.
const STAYS_WARM: u64 = 1 << 21;

impl Writer {
    /// Writes a record if that takes nothing but stores.
    #[inline(always)]
    pub fn append_fast(
        &self,
        _: &Inside<'_>,
        head: (u16, Role),
        ticks: u64,
        payload: impl FnOnce(&mut Encoder<'_>) -> Fits,
    ) -> Option<Written> {
        let width = if head.1 == Role::Begin { &self.span_width } else { &self.width };
        self.append_within(width, head, ticks, payload)
    }

    /// As [`append_fast`](Self::append_fast), for `ticks` that the anchor is known to serve: a
    /// [`span_start`](Self::span_start), or the end of a span that began less than
    /// [`SHORT`](crate::base::clock::SHORT) ago. The anchor of its beginning reaches that far, and so
    /// does any later anchor if the end was read inside the gate.
    #[inline(always)]
    pub fn append_anchored(
        &self,
        _: &Inside<'_>,
        head: (u16, Role),
        ticks: u64,
        payload: impl FnOnce(&mut Encoder<'_>) -> Fits,
    ) -> Option<Written> {
        self.cursor.append(head, ticks, payload).ok()
    }

    #[inline(always)]
    fn append_within(
        &self,
        width: &Cell<u64>,
        head: (u16, Role),
        ticks: u64,
        payload: impl FnOnce(&mut Encoder<'_>) -> Fits,
    ) -> Option<Written> {
        let is_in_time = ticks.wrapping_sub(self.earliest.get()) < width.get();
        is_in_time.then(|| self.cursor.append(head, ticks, payload).ok())?
    }

    /// As [`append_fast`](Self::append_fast), with any clock, and in the next chunk if this chunk is
    /// nearly full.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn append_with_calls(
        &self,
        _: &Inside<'_>,
        head: (u16, Role),
        stamp: Stamp,
        payload: impl FnOnce(&mut Encoder<'_>) -> Fits,
    ) -> Option<Written> {
        let mut ticks = stamp.read();
        if self.cursor.room() < NEARLY_FULL {
            self.switch_chunk(ticks)?;
            // A span is not billed for the chunk switch.
            if matches!(stamp, Stamp::Precise) {
                ticks = stamp.read();
            }
        }
        let width = if begins_span(head.1, stamp) { &self.span_width } else { &self.width };
        self.append_within(width, head, ticks, payload)
    }

    /// Now, for the beginning of a span of `site`, if that takes no call. After a pause it first has
    /// the caches fetch what the span's end will need.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn span_start(&self, inside: &Inside<'_>, site: u16) -> Option<u64> {
        let since = |ticks: u64| ticks.wrapping_sub(self.earliest.get());
        let ticks = self.clocks.precise()?;
        if since(ticks) < self.warm_width.get() {
            return Some(ticks);
        }
        rarely();
        self.cell_addresses.prefetch(site, self.lane(inside));
        self.scopes.prefetch();
        let ticks = self.clocks.precise().filter(|&ticks| since(ticks) < self.span_width.get())?;
        self.warm_width.set(self.span_width.get().min(since(ticks) + STAYS_WARM));
        Some(ticks)
    }

    /// Now, for a span that is about to begin, unless that needs [`prepare_span`](Self::prepare_span).
    #[inline(always)]
    pub fn span_ticks_at_once(&self) -> Option<u64> {
        let ticks = self.clocks.precise()?;
        let is_in_time = ticks.wrapping_sub(self.earliest.get()) < self.span_width.get();
        (is_in_time && self.gate.is_open()).then_some(ticks)
    }

    /// Marks a change of the current span with a control record, if that takes nothing
    /// but stores.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn switch_span_fast(
        &self,
        inside: &Inside<'_>,
        how: Move,
        ticks: u64,
        to: &Current,
    ) -> Option<()> {
        // Each of the two payloads has a constant length.
        match how == Move::Leave && to.entered == Entered::NONE {
            true => self.append_fast(inside, how.head(), ticks, |_| Ok(()))?,
            false => self.append_fast(inside, how.head(), ticks, |out| to.encode(how, out))?,
        };
        self.current.set(to);
        Some(())
    }
}
