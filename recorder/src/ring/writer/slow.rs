//! A writer's slow path: all that a record may need first, such as a ring, an anchor or a new chunk.

use super::{Stamp, Writer, begins_span, is_fast};
use crate::ring::{
    current_span::{Current, Move},
    cursor::Written,
    severe::SevereCopier,
    watched,
};
use crate::{base::clock, causes, run::Run};
use ringtape_format::{
    chunk::CONTROL_RECORDS,
    link::{Entered, Link},
    record::{HEAD, Role, control},
};
use ringtape_store::sys;
use zerocopy::IntoBytes;

impl Writer {
    /// As [`switch_span_fast`](Self::switch_span_fast), by the slow path. A thread without a ring
    /// records the change when it gets one. Returns the span that was current before.
    pub fn switch_span(
        &self,
        run: &'static Run,
        how: Move,
        ticks: u64,
        change: &dyn Fn(&Self) -> Current,
    ) -> Option<Current> {
        let inside = self.gate.enter()?;
        self.join(run);
        let to = change(self);
        let len = if how == Move::Poll { size_of::<Link>() } else { size_of::<Entered>() };
        let payload = &to.entered.as_bytes()[..len];
        let written = self.write(run, how.head(), Stamp::At(ticks), payload);
        if written.is_some() && is_fast(run) {
            inside.open_for(run.epoch);
        }
        let before = self.current.get();
        self.current.set(&to);
        Some(before)
    }

    /// Writes a record by the slow path, and calls `then` before anything can interrupt. A record that
    /// cannot be written is counted.
    pub fn append<T>(
        &self,
        run: &'static Run,
        head: (u16, Role),
        stamp: Stamp,
        payload: &[u8],
        then: impl FnOnce(Written) -> T,
    ) -> Option<T> {
        let inside = self.gate.enter();
        let written = inside.as_ref().and_then(|_| self.write(run, head, stamp, payload));
        match (written, &inside) {
            (Some(_), Some(inside)) if is_fast(run) => inside.open_for(run.epoch),
            (Some(_), _) => {}
            (None, _) => self.count_dropped(run, matches!(head.1, Role::Begin | Role::AsyncBegin)),
        }
        written.map(then)
    }

    pub(super) fn write(
        &self,
        run: &'static Run,
        head: (u16, Role),
        stamp: Stamp,
        payload: &[u8],
    ) -> Option<Written> {
        self.join(run);
        self.provide_ring(run, !self.has_room_for(payload))?;
        if matches!(stamp, Stamp::Precise) {
            run.stories.prepare(run);
        }
        self.write_in_ring(run, head, stamp, payload)
    }

    /// Whether the open chunk takes a record, and any control records before it.
    pub(super) fn has_room_for(&self, payload: &[u8]) -> bool {
        self.cursor.room() >= HEAD + payload.len() + CONTROL_RECORDS
    }

    /// A function of its own, so that its frame is not on the stack while a ring is made.
    pub(super) fn write_in_ring(
        &self,
        run: &Run,
        head: (u16, Role),
        stamp: Stamp,
        payload: &[u8],
    ) -> Option<Written> {
        if begins_span(head.1, stamp) {
            self.prepare_causes(run);
        }
        let mut ticks = stamp.read();
        let is_anchored = self.is_anchored(ticks);
        if !is_anchored {
            ticks = self.take_anchor(run, stamp);
        }
        if !self.has_room_for(payload) {
            self.open_chunk(run, ticks)?;
        } else if !is_anchored {
            self.cursor.chunk_head()?.set_has_anchors();
            self.append_control(control::ANCHOR, ticks, self.anchor.get().as_bytes());
        }
        if self.is_renamed.get() {
            self.append_name(run, ticks);
        }
        if run.config.cpu_time {
            self.cpu.set(sys::now(sys::Clock::Cpu));
            self.append_control(control::CPU_TIME, ticks, &self.cpu.get().to_le_bytes());
        }
        self.cursor.append(head, ticks, |out| out.raw(payload)).ok()
    }

    /// Does what comes before a span's time, for a span whose caller reads the clock itself.
    pub fn prepare_span(&self, run: &'static Run) {
        let Some(_inside) = self.gate.enter_fast().or_else(|| self.gate.enter()) else { return };
        self.join(run);
        if self.provide_ring(run, false).is_some() {
            run.stories.prepare(run);
            self.prepare_causes(run);
        }
    }

    pub(super) fn prepare_causes(&self, run: &Run) {
        if run.causes.is_some() {
            watched::note_work(run);
            let due = causes::prepare(run, &|ticks| self.scopes.start_since(ticks));
            self.mark_due.set(due.unwrap_or(0));
            self.fit_span_width();
        }
    }

    fn fit_span_width(&self) {
        // Under the coarse clock `earliest` may lie before zero.
        let until_due = match self.mark_due.get() {
            u64::MAX => u64::MAX,
            due => (due.wrapping_sub(self.earliest.get()) as i64).max(0) as u64,
        };
        self.span_width.set(until_due.min(self.width.get()));
        self.warm_width.update(|width| width.min(self.span_width.get()));
    }

    /// Whether [`append`](Self::append) has a ring to write to, and interrupts nothing.
    pub fn can_append(&self, run: &Run) -> bool {
        self.is_in(run) && self.ring.get().is_some() && !self.gate.is_busy()
    }

    /// Records the thread's new name. Even a new chunk starts with the old name, so chunks whose heads
    /// agree can be joined.
    #[cold]
    #[inline(never)]
    pub(super) fn append_name(&self, run: &Run, ticks: u64) {
        self.is_renamed.set(false);
        let thread = run.thread();
        if self.thread.replace(thread) != thread {
            self.copiers.iter().for_each(SevereCopier::note_new_name);
            if let Some(chunk) = self.cursor.chunk_head() {
                chunk.set_has_anchors();
            }
            self.append_control(control::THREAD_NAME, ticks, thread.name_bytes());
        }
    }

    pub(super) fn append_control(&self, kind: u16, ticks: u64, payload: &[u8]) {
        let written = self.cursor.append((kind, Role::Control), ticks, |out| out.raw(payload));
        debug_assert!(written.is_ok(), "room was made for it");
    }

    /// Takes a new anchor, and returns a time for `stamp` that the new anchor can express.
    pub(super) fn take_anchor(&self, run: &Run, stamp: Stamp) -> u64 {
        let anchor = clock::anchor();
        // The coarse clock lags, so its anchors serve earlier readings too.
        let lag = if clock::is_coarse() { clock::REACH } else { 0 };
        self.anchor.set(anchor);
        self.earliest.set(anchor.ticks.wrapping_sub(lag));
        self.width.set(lag + clock::validity(anchor.mono.saturating_sub(run.start.mono)));
        self.warm_width.set(0);
        self.fit_span_width();
        let ticks = stamp.read();
        let distance = (ticks.wrapping_sub(anchor.ticks) as i64).unsigned_abs();
        if distance <= clock::REACH { ticks } else { anchor.ticks }
    }
}
