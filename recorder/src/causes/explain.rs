//! Splitting the time of a span that has just ended, by whichever source its thread has.

use super::{
    OpenSince, ThreadCauses,
    accounts::{self, Accounts},
    before_call,
    marks::Mark,
    precision::Precision,
    timeline,
    window::{Window, visit_stretches},
    with_watch,
};
use crate::{base::clock, run::Run};
use ringtape_format::causes::{Breakdown, Source};
use ringtape_store::sys;

/// Reading the accounts takes a few microseconds. A span that is open around one of so many
/// nanoseconds does not notice that.
const LONG: u64 = 1_000_000;

/// Something unusual that has just ended on this thread.
#[derive(Clone, Copy)]
pub struct Slow {
    /// The ticks of the span's call and of its end.
    pub start: u64,
    pub end: u64,
    /// The nanoseconds between `start` and `end`.
    pub duration: u64,
    /// The nanoseconds from the span's `start:` to its call.
    pub before: u64,
    /// Whether the span will be kept: it is among the worst of its name, or has missed its deadline.
    pub is_kept: bool,
}

/// Where the span's time went. `write` gets the payloads of records of the stretches off the core, each
/// stretch once.
pub fn explain(
    run: &Run,
    slow: Slow,
    open: OpenSince<'_>,
    write: Option<&impl Fn(&[u8])>,
) -> Option<Breakdown> {
    let _errno = sys::KeepErrno::now();
    with_watch(|watch| {
        if watch.epoch != run.epoch {
            return None;
        }
        watch.has_starts |= slow.before > 0;
        let mut parts = watch.split_without_calls(slow, open);
        if parts.is_none() {
            // Two calls, so that the frames of reading and of splitting do not add up on the stack.
            let (mut mark, precision) = (None, Precision::of_system());
            let earliest = watch.mark_end(slow.start, open, &mut mark)?;
            parts = watch.split(slow, mark.as_ref()?, earliest, precision, write);
        }
        parts.map(|it| it.with_lock_time(clock::to_nanos(watch.lock_waits.since(slow.start))))
    })
}

/// Where the `before` nanoseconds up to an async span's call went. The span may end on another
/// thread, so this is for the call itself, and takes no system call but those of a mark.
pub fn explain_before(run: &Run, call: u64, before: u64, open: OpenSince<'_>) -> Option<Breakdown> {
    with_watch(|watch| {
        watch.has_starts = true;
        // However long the call has taken by now, the mark that was left for it is the one to go by.
        let newest = watch.marks.newest_mut().map_or(0, |mark| mark.ticks);
        watch.mark_if_due(run, call.max(newest), open)?;
        let Mark { accounts, earlier, .. } = *watch.marks.newest_mut()?;
        let call = Accounts::on_core_since(call).0.mono;
        let (time, earlier) = (call.saturating_sub(before)..call, earlier.as_ref());
        let (source, before) = match &watch.records {
            Some(records) => {
                let earlier = earlier.filter(|_| accounts.mono > time.start);
                let window = earlier.and_then(|it| Window::between(records, it, &accounts));
                (Source::Kernel, before_call::from_records(records, window.as_ref(), time))
            }
            None => {
                let (earlier, precision) = (earlier?, Precision::of_system());
                (Source::Usage, before_call::from_accounts(earlier, &accounts, precision, time))
            }
        };
        Some(Breakdown { source, ..Breakdown::default() }.with_before(before))
    })
}

impl ThreadCauses {
    /// Spares a parent the system calls for a short child, where the kernel's records show that the
    /// child has kept its core.
    fn split_without_calls(&mut self, slow: Slow, open: OpenSince<'_>) -> Option<Breakdown> {
        let has_parent = || open(0).is_some_and(|start| start < slow.start);
        if slow.is_kept || slow.before > 0 || slow.duration >= LONG || !has_parent() {
            return None;
        }
        let (records, mark) = (self.records.as_ref()?, self.marks.at(slow.start)?);
        let (accounts, after) = Accounts::on_core_since(slow.start);
        let mut has_left_core = false;
        visit_stretches(records, accounts.mono, |_, _| has_left_core = true);
        let (mark, span) =
            (Mark { accounts, ..*mark }, accounts.mono..accounts.mono + slow.duration);
        let split = || timeline::split(records, (&mark, &after), None, Precision::WORST, span);
        (!has_left_core).then(split)
    }

    /// Leaves a mark for now, and puts the mark for `start` in `mark`. Returns the earliest start of
    /// what is open.
    fn mark_end(
        &mut self,
        start: u64,
        open: OpenSince<'_>,
        mark: &mut Option<Mark>,
    ) -> Option<u64> {
        *mark = self.marks.at(start).copied();
        let now = self.read(true)?;
        let earliest = [open(0), self.marks.oldest_held()].into_iter().flatten().min();
        self.marks.push(now, open);
        Some(earliest.unwrap_or(u64::MAX))
    }

    /// Splits the time from `mark` to the newest mark.
    fn split(
        &mut self,
        slow: Slow,
        mark: &Mark,
        earliest: u64,
        precision: Precision,
        write: Option<&impl Fn(&[u8])>,
    ) -> Option<Breakdown> {
        let after = &{ self.marks.newest_mut()?.accounts };
        let end = after.mono_at(slow.end);
        let call = end.saturating_sub(slow.duration);
        let before = call.saturating_sub(slow.before)..call;
        // The readings that have most of the time before the call between them.
        let (older, newer) = match &mark.earlier {
            Some(earlier) if mark.accounts.mono > before.start.midpoint(call) => {
                (earlier, &mark.accounts)
            }
            _ => (&mark.accounts, after),
        };
        let Some(records) = &self.records else {
            let parts = accounts::split((&mark.accounts, after), precision, slow.duration);
            return Some(
                parts.with_before(before_call::from_accounts(older, newer, precision, before)),
            );
        };
        let window = Window::between(records, &mark.accounts, after);
        let window_before =
            (slow.before > 0).then(|| Window::between(records, older, newer)).flatten();
        if let Some(write) = write {
            // Whatever is open around this span is slow too.
            let from = after.mono_at(earliest).min(before.start);
            let windows = [window.as_ref(), window_before.as_ref()];
            timeline::write_stretches(records, from.max(self.written_until)..end, windows, write);
            self.written_until = end;
        }
        let parts = timeline::split(records, (mark, after), window.as_ref(), precision, call..end);
        Some(match slow.before {
            0 => parts,
            _ => parts.with_before(before_call::from_records(
                records,
                window_before.as_ref(),
                before,
            )),
        })
    }
}
