//! A thread's writer: its state, and how it joins a run. `fast` and `slow` write its records.

mod chunks;
mod early;
mod fast;
mod rings;
mod severe;
mod slow;
mod thread;

pub use early::write_early_events;
pub use rings::is_refused;
pub use thread::{AT_EXIT, held_len, note_new_name, warm};

use super::{
    current_span::CurrentSpan, cursor::Cursor, open_scopes::OpenScopes, pool::Ring,
    severe::SevereCopier,
};
use crate::{
    base::{
        clock::{self, QuickClocks},
        gate::{Gate, Inside},
        refusal::Refusal,
    },
    metric::{lane::LaneHandle, prefetch::CellAddresses},
    run::{Run, ring_size::STEPS},
};
use ringtape_format::{
    batch::Thread,
    catalog::SiteKind,
    link::Link,
    record::{Anchor, Role},
    severe::Severity,
};
use std::{
    cell::Cell,
    mem::MaybeUninit,
    ptr::NonNull,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

/// Writes one thread's records. Only that thread has it, and changes it only inside the gate.
#[repr(C, align(64))]
pub struct Writer {
    // The first cache line is all that an event needs.
    pub gate: Gate,
    /// The anchor in force serves the `width` counter values from `earliest` on.
    earliest: Cell<u64>,
    width: Cell<u64>,
    pub clocks: QuickClocks,
    cursor: Cursor,
    // The second has what a span needs besides, but for its scope.
    /// As `width`, for the beginnings of spans. It ends early where causes need a new mark.
    span_width: Cell<u64>,
    /// As `span_width`, for the fast path. It ends early where the caches may have gone cold.
    warm_width: Cell<u64>,
    /// A copy of `thread.serial`, in the cache line that spans use.
    serial: Cell<u32>,
    /// Set when the thread joins a run.
    lane: Cell<MaybeUninit<LaneHandle>>,
    /// A span of so many ticks ends the slow way.
    pub quick_below: Cell<u64>,
    pub cell_addresses: CellAddresses,
    pub scopes: OpenScopes,
    pub current: CurrentSpan,
    /// Where the thread last found a slot for an open async span.
    pub in_flight_block: Cell<usize>,

    /// The run that all other fields are for.
    run: Cell<Option<&'static Run>>,
    /// How many records were dropped. It is changed outside the gate too, by whatever interrupts the
    /// thread.
    dropped: AtomicU64,
    ring: Cell<Option<Ring>>,
    /// See [`ThreadState::laps`](super::keeper::SwitchingThread::laps).
    laps: Cell<[u64; 2]>,
    /// The smaller rings that the thread has filled. They stay its own, so that no other thread evicts
    /// them.
    outgrown: [Cell<Option<Ring>>; STEPS.len()],
    anchor: Cell<Anchor>,
    /// The ticks from which a span needs a new mark for its causes.
    mark_due: Cell<u64>,
    thread: Cell<Thread>,
    /// Whether the thread may have another name by now, which its next record is to have.
    is_renamed: Cell<bool>,
    ring_refusal: Refusal,
    /// The CPU time of the last record, or zero.
    cpu: Cell<u64>,
    copiers: [SevereCopier; Severity::ALL.len()],
    /// How many spans and contexts are open that live output shows, but no ring has.
    pub unrecorded_scopes: Cell<u32>,
}

thread_local! {
    // With no destructor the writer is there for the whole life of the thread, and costs no check.
    static WRITER: Writer = const { Writer::new() };
}

impl Writer {
    const fn new() -> Self {
        Self {
            cell_addresses: CellAddresses::new(),
            gate: Gate::new(),
            earliest: Cell::new(0),
            width: Cell::new(0),
            span_width: Cell::new(0),
            warm_width: Cell::new(0),
            serial: Cell::new(Thread::NONE.serial),
            lane: Cell::new(MaybeUninit::uninit()),
            quick_below: Cell::new(0),
            cursor: Cursor::new(),
            clocks: QuickClocks::new(),
            unrecorded_scopes: Cell::new(0),
            run: Cell::new(None),
            dropped: AtomicU64::new(0),
            ring: Cell::new(None),
            laps: Cell::new([0; 2]),
            outgrown: [const { Cell::new(None) }; _],
            anchor: Cell::new(Anchor { ticks: 0, mono: 0, wall: 0 }),
            mark_due: Cell::new(0),
            thread: Cell::new(Thread::NONE),
            is_renamed: Cell::new(false),
            ring_refusal: Refusal::new(),
            cpu: Cell::new(0),
            copiers: [const { SevereCopier::new() }; _],
            scopes: OpenScopes::new(),
            current: CurrentSpan::new(),
            in_flight_block: Cell::new(0),
        }
    }
}

#[inline(always)]
pub fn with_writer<T>(body: impl FnOnce(&Writer) -> T) -> T {
    body(WriterHandle::of_this_thread().get())
}

/// Leads to this thread's writer. In a library a look at a thread-local is compiled as a call, for
/// which a fast path would have to save registers. Its caller has saved them anyway.
#[derive(Clone, Copy)]
pub struct WriterHandle(NonNull<()>);

impl WriterHandle {
    #[inline(always)]
    pub fn of_this_thread() -> Self {
        // `with` is not always inlined when its closure is large, so it is given a small one.
        WRITER.with(Writer::handle)
    }

    #[inline(always)]
    #[allow(unsafe_code)]
    pub fn get(&self) -> &Writer {
        // SAFETY: the writer lives as long as its thread, which a pointer cannot leave.
        unsafe { self.0.cast().as_ref() }
    }
}

/// When a record happened.
#[derive(Clone, Copy)]
pub enum Stamp {
    /// Now, by the clock of events.
    Event,
    /// Now, precisely.
    Precise,
    /// At this precise reading.
    At(u64),
}

impl Stamp {
    #[inline(always)]
    fn read(self) -> u64 {
        match self {
            Stamp::Event => clock::for_event(),
            Stamp::Precise => clock::precise(),
            Stamp::At(ticks) => ticks,
        }
    }
}

/// Whether a record begins a plain span. A context begins with the same role, but with the time of an
/// event.
#[inline(always)]
fn begins_span(role: Role, stamp: Stamp) -> bool {
    matches!((role, stamp), (Role::Begin, Stamp::Precise))
}

impl Writer {
    /// A handle to this writer. A thread can only have its own writer, so the handle leads to this
    /// thread's.
    #[inline(always)]
    pub fn handle(&self) -> WriterHandle {
        WriterHandle(NonNull::from(self).cast())
    }

    /// The thread's lane, for a caller that has found the gate open.
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[allow(unsafe_code)]
    pub fn lane(&self, _: &Inside<'_>) -> LaneHandle {
        // SAFETY: the gate opens only after the thread has joined a run.
        unsafe { self.lane.get().assume_init() }
    }

    #[inline(always)]
    fn is_anchored(&self, ticks: u64) -> bool {
        ticks.wrapping_sub(self.earliest.get()) < self.width.get()
    }

    /// The epoch of the run that the writer last wrote in, or zero.
    #[inline]
    pub fn epoch(&self) -> u64 {
        self.run.get().map_or(0, |run| run.epoch)
    }

    /// How many spans and contexts live output indents by.
    pub fn depth(&self) -> usize {
        self.scopes.count() + self.unrecorded_scopes.get() as usize
    }

    /// The thread's serial number, once it has written in this recording.
    #[inline(always)]
    pub fn serial(&self) -> u32 {
        self.serial.get()
    }

    #[inline(always)]
    pub fn next_number(&self) -> u64 {
        self.cursor.next_number()
    }

    /// About when a recent record was, on the monotonic clock.
    #[inline]
    pub fn mono_at(&self, ticks: u64) -> u64 {
        clock::mono_at(&self.anchor.get(), ticks)
    }

    /// The span that the thread's next record will lie in.
    #[inline]
    pub fn innermost_span(&self) -> Link {
        let plain = self.scopes.innermost_span();
        let plain = plain.map(|(number, site)| Link::new(self.serial(), number, site));
        self.current.get().entered.innermost(plain)
    }

    fn join(&self, run: &'static Run) {
        if !self.is_in(run) {
            self.join_as(run, run.thread());
            self.note_beginning(run);
        }
    }

    /// Forgets any earlier recording.
    fn join_as(&self, run: &'static Run, thread: Thread) {
        self.clocks.choose();
        self.cursor.close(0);
        self.dropped.store(0, Relaxed);
        self.width.set(0);
        self.span_width.set(0);
        self.warm_width.set(0);
        self.lane.set(MaybeUninit::new(LaneHandle::of_this_thread()));
        self.mark_due.set(if run.causes.is_some() { 0 } else { u64::MAX });
        self.quick_below.set(clock::quick_ticks());
        self.ring.set(None);
        self.outgrown.iter().for_each(|ring| ring.set(None));
        self.cpu.set(0);
        self.copiers.iter().for_each(SevereCopier::forget);
        self.scopes.clear();
        self.current.clear();
        self.thread.set(thread);
        self.serial.set(thread.serial);
        self.in_flight_block.set(self.serial() as usize);
        self.run.set(Some(run));
    }

    fn is_in(&self, run: &Run) -> bool {
        self.epoch() == run.epoch
    }

    /// A record that `begins_scope` takes its end with it, so it counts as the two records that a kept
    /// scope has.
    #[cold]
    fn count_dropped(&self, run: &Run, begins_scope: bool) {
        let count = 1 + u64::from(begins_scope);
        run.control().count_dropped(self.serial(), count);
        if self.is_in(run) {
            let dropped = self.dropped.fetch_add(count, Relaxed) + count;
            if let Some(chunk) = self.cursor.chunk_head() {
                chunk.set_dropped(dropped);
            }
        }
    }
}

/// Only the slow path writes the CPU time before a record, and notes that a span begins while a
/// panic unwinds.
fn is_fast(run: &Run) -> bool {
    !run.config.cpu_time && !std::thread::panicking()
}

/// Counts a record of this thread that cannot be written, from a site of this kind.
pub fn count_dropped(run: &Run, kind: SiteKind) {
    let begins_scope = matches!(kind, SiteKind::Span | SiteKind::AsyncSpan | SiteKind::Context);
    with_writer(|writer| writer.count_dropped(run, begins_scope));
}
