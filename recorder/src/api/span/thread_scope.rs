//! A scope that nests in its thread: a span or a context.

use super::{
    beginning::{Beginning, encode_end},
    ending::EndingSpan,
};
use crate::{
    api::event::{Fresh, write_slowly, write_with_calls},
    base::{clock, gate::Inside},
    live::event::Recorded,
    ring::{Stamp, Writer, WriterHandle, with_writer},
    site::Ticket,
    value::{Encoder, Values, signature},
};
use ringtape_format::{
    link::Outcome,
    record::{End, KEPT_PAYLOAD, Role},
};
use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread::panicking,
};

// `OFF` and `UNRECORDED` stand in place of an epoch. No gate is ever in either state.
/// The scope's site is off.
const OFF: u64 = 2;
/// The scope is in no ring, but live output is indented until it ends.
const UNRECORDED: u64 = 3;

// The flags below are added to a scope's number, which then matches no scope on the fast path.
const FAILED: u64 = 1 << 63;
/// A span that a destructor begins is no victim of the panic that runs it.
const BEGAN_UNWINDING: u64 = 1 << 62;
/// The span has gained fields.
const ANNOTATED: u64 = 1 << 61;
/// The span's outcome is not known yet.
const IN_DOUBT: u64 = 1 << 60;
/// The span has `start:` or `deadline:`.
const HAS_TIMETABLE: u64 = 1 << 59;
const FLAGS: u64 = FAILED | BEGAN_UNWINDING | ANNOTATED | IN_DOUBT | HAS_TIMETABLE;

/// The `start` of a span that has a timetable, and keeps its real start in its `Call`. No short time
/// leads from this value to any end, so the fast path of other spans gives up at its first test.
const SEE_CALL: u64 = u64::MAX / 2;

/// The flags of a scope that begins now.
#[inline(always)]
fn first_flags() -> u64 {
    if panicking() { BEGAN_UNWINDING } else { 0 }
}

pub struct ThreadScope {
    /// When the scope began. Zero if nothing was recording.
    pub start: u64,
    epoch: u64,
    /// The number of the record that began the scope, and the flags. Atomic only so that a shared
    /// reference can set a flag.
    number: AtomicU64,
    site: PaddedSite,
    /// The thread's writer. The handle also keeps the scope on its thread.
    pub writer: WriterHandle,
}

/// A site's id, and zeros. It is a whole word, as a move would copy padding in pieces.
type PaddedSite = [u16; 4];

#[inline(always)]
fn padded(site: u16) -> PaddedSite {
    zerocopy::transmute!(u64::from(site))
}

impl ThreadScope {
    /// A scope whose site is off.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn off(start: u64) -> Self {
        let writer = WriterHandle::of_this_thread();
        Self { start, epoch: OFF, number: first_flags().into(), site: padded(0), writer }
    }

    #[inline(always)]
    pub fn is_off(&self) -> bool {
        self.epoch == OFF
    }

    /// Whether the scope's site is off, and it has no flag but that of a timetable.
    #[inline(always)]
    pub fn is_only_timed(&self) -> bool {
        self.is_off() && self.number.load(Relaxed) & !HAS_TIMETABLE == 0
    }

    /// Whether a ring has the scope's beginning.
    pub fn is_recorded(&self) -> bool {
        self.epoch > UNRECORDED
    }

    /// Opens the scope whose beginning has just been written.
    #[inline(always)]
    pub fn open(Fresh { writer, inside, site, written }: Fresh<'_>) -> Self {
        writer.scopes.open(site, written);
        Self {
            start: written.ticks,
            epoch: inside.epoch(),
            number: written.number.into(),
            site: padded(site),
            writer: writer.handle(),
        }
    }

    /// Begins a span, if that takes no call.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn begin_at_once<V: Values>(
        writer: &Writer,
        ticket: Ticket<'_>,
        values: V,
    ) -> Option<Self> {
        let state = writer.gate.state();
        let site = ticket.admits(signature::<V>(), state)?.first_id();
        let inside = &writer.gate.enter_open(state);
        let (head, ticks) = ((site, Role::Begin), writer.span_start(inside, site)?);
        let written = writer.append_anchored(inside, head, ticks, |out| values.encode(out))?;
        Some(Self::open(Fresh { writer, inside, site, written }))
    }

    /// Writes the scope's beginning by the slow path.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn begin<V: Values + Copy>(ticket: Ticket<'_>, values: V, stamp: Stamp) -> Self {
        write_with_calls(ticket, values, (Role::Begin, stamp), Self::open)
            .unwrap_or_else(|| Self::of_slow_path(write_slowly(ticket, values, stamp)))
    }

    fn of_slow_path(recorded: Option<Recorded>) -> Self {
        let Some(Recorded { epoch, site, written }) = recorded else {
            with_writer(|writer| writer.unrecorded_scopes.update(|count| count.wrapping_add(1)));
            return Self { epoch: UNRECORDED, ..Self::off(clock::start_timing()) };
        };
        let number = written.number | first_flags();
        let writer = WriterHandle::of_this_thread();
        Self { start: written.ticks, epoch, number: number.into(), site: padded(site), writer }
    }

    fn number(&self) -> u64 {
        self.number.load(Relaxed) & !FLAGS
    }

    pub fn fail(&mut self) {
        *self.number.get_mut() |= FAILED;
    }

    #[inline(always)]
    pub fn set_in_doubt(&mut self, is_in_doubt: bool) {
        let number = self.number.get_mut();
        *number = if is_in_doubt { *number | IN_DOUBT } else { *number & !IN_DOUBT };
    }

    #[inline(always)]
    pub fn has_timetable(&self) -> bool {
        self.number.load(Relaxed) & HAS_TIMETABLE != 0
    }

    #[inline(always)]
    pub fn with_timetable(self) -> Self {
        Self { start: SEE_CALL, number: (self.number.into_inner() | HAS_TIMETABLE).into(), ..self }
    }

    pub fn is_annotated(&self) -> bool {
        self.number.load(Relaxed) & ANNOTATED != 0
    }

    pub fn mark_as_annotated(&self) {
        self.number.store(self.number.load(Relaxed) | ANNOTATED, Relaxed);
    }

    /// The record that began the scope, if a ring has that record.
    pub fn recorded_beginning(&self) -> Option<Beginning> {
        self.is_recorded().then(|| with_writer(|writer| self.beginning(writer)))
    }

    /// Copies the values of a scope that is open, and returns their length.
    pub fn copy_values(&self, buffer: &mut [u8; KEPT_PAYLOAD]) -> usize {
        let scope =
            with_writer(|it| it.scopes.listed().rfind(|it| it.begin.number == self.number()));
        scope.map_or(0, |scope| scope.begin.values.load(self.site[0], buffer).len())
    }

    pub fn outcome(&self) -> Outcome {
        match self.number.load(Relaxed) {
            number if panicking() && number & BEGAN_UNWINDING == 0 => Outcome::Panicked,
            number if number & FAILED != 0 => Outcome::Error,
            number if number & IN_DOUBT != 0 => Outcome::Unknown,
            _ => Outcome::Ok,
        }
    }

    /// Tells the thread that the scope is no span, and so no parent.
    pub fn mark_as_context(&self) {
        with_writer(|writer| writer.scopes.mark_context(self.number()));
    }

    /// Enters the gate, if the scope's end can take the fast path. Its run may have just ended, which
    /// is harmless.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn enter<'w>(&self, writer: &'w Writer) -> Option<Inside<'w>> {
        writer.gate.enter_for(self.epoch)
    }

    /// Writes the scope's end, if that takes only stores. Unless it has a timetable, `ticks` must be
    /// [anchored](Writer::append_anchored).
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn end_at_once<const WITH_TIMETABLE: bool>(
        &self,
        writer: &Writer,
        inside: &Inside<'_>,
        ticks: u64,
        duration: u64,
    ) -> Option<()> {
        let number = self.number.load(Relaxed) & !if WITH_TIMETABLE { HAS_TIMETABLE } else { 0 };
        let encode = |out: &mut Encoder<'_>| {
            encode_end(End { thread: writer.serial(), begin: number, duration }, out)
        };
        writer.scopes.close_innermost(inside, number, || match WITH_TIMETABLE {
            true => writer.append_fast(inside, (self.site[0], Role::End), ticks, encode),
            false => writer.append_anchored(inside, (self.site[0], Role::End), ticks, encode),
        })
    }

    /// Writes the scope's end by the slow path. Returns whether the end was written.
    #[inline(never)]
    pub fn end(&self, ticks: u64, duration: u64, details: &[u8]) -> bool {
        with_writer(|writer| {
            if self.epoch == UNRECORDED {
                writer.unrecorded_scopes.update(|count| count.wrapping_sub(1));
                return false;
            }
            let (beginning, close) =
                (self.beginning(writer), || writer.scopes.close(self.number()));
            let is_written =
                beginning.end(writer, Role::End, ticks, duration, details, close).is_some();
            // Perhaps no hook has seen the panic. This branch sends the spans that destructors begin
            // the slow way.
            if panicking() {
                drop(writer.gate.enter());
            }
            // Live output must not stay indented.
            if !is_written
                && writer.epoch() == self.epoch
                && let Some(_inside) = writer.gate.enter()
            {
                close();
            }
            is_written
        })
    }

    fn beginning(&self, writer: &Writer) -> Beginning {
        Beginning {
            epoch: self.epoch,
            number: self.number(),
            thread: writer.serial(),
            site: self.site[0],
        }
    }
}

impl EndingSpan for ThreadScope {
    const ROLE: Role = Role::End;

    #[inline(always)]
    fn write_end(&self, ticks: u64, duration: u64, details: &[u8]) -> Option<Beginning> {
        (!self.is_off() && self.end(ticks, duration, details)).then(|| self.recorded_beginning())?
    }

    fn values<'a>(&'a self, site: u16, buffer: &'a mut [u8; KEPT_PAYLOAD]) -> &'a [u8] {
        with_writer(|writer| writer.scopes.closed_values(self.number())).load(site, buffer)
    }
}
