//! Why a span was slow. A usual span does nothing here: a thread leaves a [mark](marks) at most once a
//! millisecond, and when an unusual span ends, looks at what has happened since the last mark before
//! that span's start.

mod accounts;
mod before_call;
mod core_waits;
mod explain;
mod lock_waits;
mod marks;
mod poll_throttle;
mod precision;
mod timeline;
mod unusual;
mod window;

use crate::{
    base::{clock, gate::Gate, stack, thread::AtExit},
    run::{Run, config::Causes},
};
use accounts::Accounts;
use core_waits::CoreWaits;
use lock_waits::LockWaits;
use marks::{Mark, Marks};
use poll_throttle::PollThrottle;
use precision::Precision;
use ringtape_format::{
    causes::{Cause, Source},
    run::Limit,
};
use ringtape_store::sys::{self, KernelRecords};
use std::{cell::RefCell, io, mem::ManuallyDrop};

pub use explain::{Slow, explain, explain_before};
pub use marks::OpenSince;
pub use unusual::publish_limit;
pub use {core_waits::open_requested_accounts, unusual::is_unusual};

/// A mark serves the spans that begin within so many nanoseconds.
const MARK_INTERVAL: u64 = 1_000_000;

pub static AT_EXIT: AtExit = AtExit::new(release);

struct ThreadCauses {
    /// The run that the marks are for.
    epoch: u64,
    /// [`MARK_INTERVAL`] in ticks.
    interval: u64,
    records: Option<KernelRecords>,
    core_waits: Option<CoreWaits>,
    /// Whether a span with `start:` has wanted its causes here. The thread then reads its accounts
    /// after a sleep, as nothing else tells a late wake-up from a long sleep.
    has_starts: bool,
    marks: Marks,
    lock_waits: LockWaits,
    polls: PollThrottle,
    /// The ring has the stretches off the core that it needs, up to this monotonic time.
    written_until: u64,
}

thread_local! {
    // With a destructor, the first use of the thread-local would allocate.
    static WATCH: (Gate, ManuallyDrop<RefCell<ThreadCauses>>) = const {
        let watch = ThreadCauses {
            epoch: 0,
            interval: 0,
            records: None,
            core_waits: None,
            has_starts: false,
            marks: Marks::new(),
            lock_waits: LockWaits::new(),
            polls: PollThrottle::new(),
            written_until: 0,
        };
        (Gate::new(), ManuallyDrop::new(RefCell::new(watch)))
    };
}

/// Runs `body` with this thread's `ThreadCauses`. `None` in a signal handler that has interrupted its use.
#[inline(always)]
fn with_watch<T>(body: impl FnOnce(&mut ThreadCauses) -> Option<T>) -> Option<T> {
    WATCH.with(|(gate, watch)| {
        let _inside = gate.enter()?;
        body(&mut *watch.try_borrow_mut().ok()?)
    })
}

/// The source for a new run, and why it is not the one that was wanted.
pub fn choose(wanted: Causes) -> (Option<Source>, String) {
    if wanted == Causes::Off {
        return (None, String::new());
    } else if Accounts::read(None, None).is_none() {
        return (None, "this system does not tell a thread where its time goes".into());
    }
    Precision::measure();
    unusual::forget_limits();
    with_watch(|watch| {
        watch.find_core_waits(true);
        Some(())
    });
    if wanted == Causes::Usage {
        return (Some(Source::Usage), String::new());
    }
    // The first kernel records of a process take milliseconds to open, so this thread keeps those that
    // it opens here.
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
            "the kernel's records find no room in an eighth of `ulimit -l`; raise that".into()
        }
        Some((io::ErrorKind::Unsupported, _)) => {
            "it needs perf_event_open, of Linux 4.17 or later".into()
        }
        Some((_, error)) => format!("perf_event_open failed: {error}"),
    };
    (Some(Source::Usage), reason)
}

/// Before a span begins: leaves a mark if one is due. Returns the ticks at which the next mark is due.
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

/// Takes note of a slow poll of `site`. Returns whether a poll that `may_pay` gets its causes, and a
/// guess at the nanoseconds above which that site's polls are unusual.
pub fn weigh_poll(site: u16, poll: Slow, may_pay: bool) -> Option<(bool, u64)> {
    with_watch(|watch| {
        let limit = watch.polls.note(site, poll.duration);
        Some((
            may_pay && (poll.duration > limit || watch.polls.take_turn(clock::monotonic())),
            limit,
        ))
    })
}

/// This thread has waited for a lock from `start` until now.
pub fn note_lock_wait(start: u64, open: OpenSince<'_>) {
    with_watch(|watch| {
        watch.lock_waits.push(start, clock::precise(), open);
        Some(())
    });
}

impl ThreadCauses {
    /// Leaves a mark if one is due. Returns the time afterwards, and when the next mark is due.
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
        let reads_accounts = self.records.is_none() || self.has_starts && self.has_just_slept();
        let mark = self.read(reads_accounts)?;
        self.marks.push(mark, open);
        Some(mark.ticks)
    }

    /// Whether the kernel has seen the thread block since its newest mark, or may have.
    fn has_just_slept(&mut self) -> bool {
        let Some((records, mark)) = self.records.as_ref().zip(self.marks.newest_mut()) else {
            return false;
        };
        (mark.stretches..records.switch_count() / 2).any(|number| {
            window::stretch(records, number).is_none_or(|(it, _)| it.cause == Cause::Blocked)
        })
    }

    fn find_core_waits(&mut self, may_open: bool) {
        if self.core_waits.is_none() {
            self.core_waits = CoreWaits::new(may_open);
            AT_EXIT.arm();
        }
    }

    fn join(&mut self, run: &Run) {
        (self.epoch, self.interval) = (run.epoch, clock::to_ticks(MARK_INTERVAL));
        self.marks.clear();
        if run.causes != Some(Source::Kernel) {
            self.records = None;
        } else if self.open_records(run.config.causes).is_err() {
            run.note_limit(Limit::KernelRecords);
        }
        self.find_core_waits(false);
    }

    /// Opens the kernel's records of this thread. The error is `None` if a system call filter made
    /// trying too risky. Each thread may have a filter of its own.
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

    /// A mark for now. Unless it `reads_accounts`, it has the last accounts, and takes no system call.
    fn read(&mut self, reads_accounts: bool) -> Option<Mark> {
        let last = self.marks.newest_mut().map(|mark| (mark.accounts, mark.earlier));
        let (accounts, earlier) = match last {
            Some(last) if !reads_accounts => last,
            _ => {
                let earlier = last.map(|(accounts, _)| accounts);
                (Accounts::read(earlier.as_ref(), self.core_waits.as_ref())?, earlier)
            }
        };
        let (faults, stretches) =
            self.records.as_ref().map_or((0, 0), |it| (it.fault_count(), it.switch_count() / 2));
        Some(Mark { ticks: clock::precise(), faults, stretches, accounts, earlier, holds: 0 })
    }
}

/// Stops the kernel's records for this thread, and closes its file.
pub fn release() {
    with_watch(|watch| Some((watch.records.take(), watch.core_waits.take())));
}

/// In a new child, which lacks the records' mappings: something else may come to lie at those addresses.
pub fn forget_parent() {
    with_watch(|watch| Some(ManuallyDrop::new((watch.records.take(), watch.core_waits.take()))));
    core_waits::forget_parent();
    sys::LockedMemory::forget_parent();
}
