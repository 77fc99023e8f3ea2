//! Why a span was slow. A quick span does nothing here: a thread leaves a [mark](marks) at most once a
//! millisecond, and when a slow span ends, looks at what has happened since the one before its start.

mod accounts;
mod lock_waits;
mod marks;
mod timeline;

use crate::{
    base::{clock, gate::Gate, stack, thread::AtExit},
    run::{Run, config::Causes},
};
use accounts::Accounts;
use lock_waits::LockWaits;
use marks::{Mark, Marks};
use ringtape_format::{
    causes::{Breakdown, Source},
    run::Limit,
};
use ringtape_store::sys::{self, KernelRecords};
use std::{cell::RefCell, io, mem::ManuallyDrop};

pub use marks::OpenSince;

/// A mark serves the spans that begin within so many nanoseconds.
const MARK_INTERVAL: u64 = 1_000_000;

pub static AT_EXIT: AtExit = AtExit::new(release);

struct Watch {
    /// The run that the marks are for.
    epoch: u64,
    /// In ticks.
    interval: u64,
    records: Option<KernelRecords>,
    marks: Marks,
    lock_waits: LockWaits,
    /// The ring has the stretches off the core that it needs, up to this monotonic time.
    written_until: u64,
}

thread_local! {
    // With a destructor, its first use would allocate.
    static WATCH: (Gate, ManuallyDrop<RefCell<Watch>>) = const {
        let (records, marks) = (None, Marks::new());
        let watch = Watch { epoch: 0, interval: 0, records, marks, lock_waits: LockWaits::new(), written_until: 0 };
        (Gate::new(), ManuallyDrop::new(RefCell::new(watch)))
    };
}

/// `None` in a signal handler that has interrupted it.
#[inline(always)]
fn with_watch<T>(body: impl FnOnce(&mut Watch) -> Option<T>) -> Option<T> {
    WATCH.with(|(gate, watch)| {
        let _inside = gate.enter()?;
        body(&mut *watch.try_borrow_mut().ok()?)
    })
}

/// The source for a new run, and why it is not the one that was wanted.
pub fn choose(wanted: Causes) -> (Option<Source>, String) {
    if wanted == Causes::Off {
        return (None, String::new());
    } else if Accounts::read(None).is_none() {
        return (None, "this system does not tell a thread where its time goes".into());
    } else if wanted == Causes::Usage {
        return (Some(Source::Usage), String::new());
    }
    // The first of a process takes milliseconds to open, so this thread keeps its records.
    let problem = match with_watch(|watch| Some(watch.open_records(wanted))) {
        Some(Err(problem)) => problem,
        _ => return (Some(Source::Kernel), String::new()),
    };
    let reason = match problem.map(|error| (error.kind(), error)) {
        None => {
            "a seccomp filter may forbid perf_event_open; RINGTAPE_CAUSES=kernel tries it".into()
        }
        Some((io::ErrorKind::PermissionDenied, _)) => {
            "perf_event_open is denied, by kernel.perf_event_paranoid above 2 or by a sandbox"
                .into()
        }
        Some((io::ErrorKind::OutOfMemory, _)) => {
            "no memory could be locked for the kernel's records; raise `ulimit -l`".into()
        }
        Some((io::ErrorKind::Unsupported, _)) => {
            "it needs perf_event_open, of Linux 4.17 or later".into()
        }
        Some((_, error)) => format!("perf_event_open failed: {error}"),
    };
    (Some(Source::Usage), reason)
}

/// Before a span begins: leaves a mark if one is due. Returns the ticks at which the next is.
pub fn prepare(run: &Run, open: OpenSince<'_>) -> Option<u64> {
    with_watch(|watch| watch.mark_if_due(run, clock::precise(), open).map(|(_, due)| due))
}

/// Begins what a thread's scopes do not list: a poll, or a span that is filtered out. Returns its
/// start, whose mark is kept until [`let_go`].
#[inline]
pub fn hold(run: &Run, open: OpenSince<'_>) -> Option<u64> {
    with_watch(|watch| {
        let (now, _) = watch.mark_if_due(run, clock::precise(), open)?;
        watch.marks.newest_mut()?.holds += 1;
        Some(now)
    })
}

#[inline]
pub fn let_go(start: u64) {
    with_watch(|watch| watch.marks.at(start).map(|mark| mark.holds = mark.holds.saturating_sub(1)));
}

/// Something slow that has just ended on this thread.
#[derive(Clone, Copy)]
pub struct Slow {
    /// In ticks.
    pub start: u64,
    pub end: u64,
    pub duration: u64,
}

/// Where its time went. `write` gets the payloads of records of the stretches off the core, each
/// stretch once.
pub fn explain(
    run: &Run,
    slow: Slow,
    open: OpenSince<'_>,
    write: Option<&impl Fn(&[u8])>,
) -> Option<Breakdown> {
    let _errno = sys::KeepErrno::now();
    with_watch(|watch| {
        (watch.epoch == run.epoch).then_some(())?;
        let before = watch.marks.at(slow.start).copied();
        let now = watch.read(true)?;
        let earliest = [open(0), watch.marks.oldest_held()].into_iter().flatten().min();
        watch.marks.push(now, open);
        let (before, after) = (before?, now.accounts);
        let lock_time = clock::to_nanos(watch.lock_waits.since(slow.start));
        let Some(records) = &watch.records else {
            return Some(
                accounts::split(&before.accounts, &after, slow.duration).with_lock_time(lock_time),
            );
        };
        let end = after.mono_at(slow.end);
        if let Some(write) = write {
            // Whatever is open around it is slow too.
            let from = after.mono_at(earliest.unwrap_or(u64::MAX).min(slow.start));
            timeline::write_stretches(records, from.max(watch.written_until)..end, write);
            watch.written_until = end;
        }
        let parts =
            timeline::split(records, (&before, &after), end.saturating_sub(slow.duration)..end);
        Some(parts.with_lock_time(lock_time))
    })
}

/// This thread has waited for a lock from `start` until now.
pub fn note_lock_wait(start: u64, open: OpenSince<'_>) {
    with_watch(|watch| {
        watch.lock_waits.push(start, clock::precise(), open);
        Some(())
    });
}

impl Watch {
    /// Returns the time afterwards, and when the next is due.
    #[inline(always)]
    fn mark_if_due(&mut self, run: &Run, now: u64, open: OpenSince<'_>) -> Option<(u64, u64)> {
        let newest = self.marks.newest_mut().map(|mark| mark.ticks);
        match newest.filter(|&at| self.epoch == run.epoch && now.wrapping_sub(at) < self.interval) {
            Some(at) => Some((now, at.saturating_add(self.interval))),
            None => {
                let at = stack::with_room(|| self.mark(run, open))?;
                Some((clock::precise(), at.saturating_add(self.interval)))
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn mark(&mut self, run: &Run, open: OpenSince<'_>) -> Option<u64> {
        let _errno = sys::KeepErrno::now();
        if self.epoch != run.epoch {
            self.join(run);
        }
        let mark = self.read(self.records.is_none())?;
        self.marks.push(mark, open);
        Some(mark.ticks)
    }

    fn join(&mut self, run: &Run) {
        (self.epoch, self.interval) = (run.epoch, clock::to_ticks(MARK_INTERVAL));
        self.marks.clear();
        if run.causes != Some(Source::Kernel) {
            self.records = None;
        } else if self.open_records(run.config.causes).is_err() {
            run.note_limit(Limit::KernelRecords);
        }
    }

    /// The error is `None` if it did not dare to try. Each thread may have a filter of its own.
    fn open_records(&mut self, wanted: Causes) -> Result<(), Option<io::Error>> {
        if self.records.is_none() {
            if wanted != Causes::Kernel && sys::is_filtered() {
                return Err(None);
            }
            self.records = Some(KernelRecords::open()?);
            AT_EXIT.arm();
        }
        Ok(())
    }

    /// A mark for now. Unless it `reads_accounts`, it has the last ones, and takes no system call.
    fn read(&mut self, reads_accounts: bool) -> Option<Mark> {
        let accounts = match self.marks.newest_mut().map(|mark| mark.accounts) {
            Some(last) if !reads_accounts => last,
            last => Accounts::read(last.as_ref())?,
        };
        let faults = self.records.as_ref().map_or(0, KernelRecords::fault_count);
        Some(Mark { ticks: clock::precise(), faults, accounts, holds: 0 })
    }
}

/// Stops the kernel's records for this thread.
pub fn release() {
    with_watch(|watch| watch.records.take().map(drop));
}

/// In a new child, which lacks their mappings: something else may come to lie at those addresses.
pub fn forget_parent() {
    with_watch(|watch| watch.records.take().map(ManuallyDrop::new));
}
