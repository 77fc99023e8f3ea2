//! A span's time from the kernel's records of its thread.

use super::{
    accounts::{self, Accounts, narrow},
    marks::Mark,
    precision::Precision,
    window::{Window, overlap, stretch, visit_stretches},
};
use ringtape_format::causes::{Breakdown, Cause, OffCore, Source};
use ringtape_store::sys::KernelRecords;
use std::ops::Range;
use zerocopy::IntoBytes;

/// How many stretches one record has.
const PER_RECORD: usize = 32;
/// A fault that needs I/O has blocked its thread within so many nanoseconds.
const FAULT_TO_BLOCK: u64 = 200_000;
/// Interrupts may take one part in so many of the time between two readings.
const BACKGROUND: u64 = 100;

/// Gives `write` the stretches that ended in `time`, as far as they are not overwritten. The first
/// of `windows` that has a stretch divides it.
pub fn write_stretches(
    records: &KernelRecords,
    time: Range<u64>,
    windows: [Option<&Window>; 2],
    write: &dyn Fn(&[u8]),
) {
    let count = records.switch_count() / 2;
    let is_late =
        |&number: &u64| stretch(records, number).is_some_and(|it| it.0.end() > time.start);
    let first = (0..count).rev().take_while(is_late).last().unwrap_or(count);
    let all = (first..count).filter_map(|number| stretch(records, number));
    let all = all.map(|(stretch, _)| stretch).take_while(|it| it.end() <= time.end);
    let divide = |it: OffCore| {
        let window = windows.into_iter().flatten().find(|window| window.has(&it));
        window.map_or([Some(it), None], |window| window.divide(it))
    };
    let mut all = all.flat_map(divide).flatten();
    loop {
        let mut payload = [[0; 2]; PER_RECORD];
        let len = payload.iter_mut().zip(&mut all).map(|(to, it)| *to = it.to_words()).count();
        if len == 0 {
            return;
        }
        write(payload[..len].as_bytes());
    }
}

/// The number of the first fault from `time` on, or `Err` with that of the oldest that is left.
fn first_fault(records: &KernelRecords, among: Range<u64>, time: u64) -> Result<u64, u64> {
    let (mut low, mut high) = (among.start, among.end);
    while low < high {
        let middle = low + (high - low) / 2;
        match records.fault_time(middle) {
            Some(at) if at >= time => high = middle,
            _ => low = middle + 1,
        }
    }
    if low == among.start || records.fault_time(low - 1).is_some() { Ok(low) } else { Err(low) }
}

/// Splits `span`, which is on the monotonic clock, after the mark and before the accounts. The `window`
/// lies between the mark's accounts and those accounts.
pub fn split(
    records: &KernelRecords,
    (mark, after): (&Mark, &Accounts),
    window: Option<&Window>,
    precision: Precision,
    span: Range<u64>,
) -> Breakdown {
    let (before, measured) = (&mark.accounts, span.end - span.start);
    let mut parts = Breakdown { measured, source: Source::Kernel, ..Breakdown::default() };
    let (between, faults) = (before.mono..after.mono, mark.faults..records.fault_count());
    let fault_at = |time| first_fault(records, faults.clone(), time);
    let major_faults = after.count_since(before, |it| it.major_faults);
    let follows_fault = |it: &OffCore| {
        let from = it.start.saturating_sub(FAULT_TO_BLOCK).max(span.start);
        fault_at(from).unwrap_or_else(|it| it) < fault_at(it.start).unwrap_or_else(|it| it)
    };
    let seen_from = visit_stretches(records, span.start, |stretch, has_moved| {
        let (inside, is_blocked) = (overlap(stretch, &span), stretch.cause == Cause::Blocked);
        // The span's start is known only as well as the counter's rate.
        if inside <= stretch.length / 2 {
            return;
        }
        parts.switches += 1;
        parts.core_changes += u16::from(has_moved);
        *if is_blocked { &mut parts.blocked } else { &mut parts.runnable } += inside;
        let may_be_major = is_blocked && u64::from(parts.major_faults) < major_faults;
        if may_be_major && follows_fault(stretch) {
            parts.major_faults += 1;
            parts.faulting += inside;
        }
    });
    let seen = span.end.saturating_sub(seen_from);
    parts.running = seen.saturating_sub(parts.runnable + parts.blocked);
    if let Some(window) = window {
        correct_by_accounts(&mut parts, before, after, window, precision);
    } else if seen < measured {
        let by_accounts = accounts::split((before, after), precision, measured);
        if by_accounts.uncertain() < parts.uncertain() {
            return by_accounts;
        }
    }

    let end = fault_at(span.end).unwrap_or_else(|oldest| oldest);
    let (counted, sure) = match fault_at(span.start) {
        Ok(first) => (end.saturating_sub(first), end.saturating_sub(first)),
        Err(oldest) => {
            let (all, early) =
                (end - faults.start, span.start.saturating_sub(after.mono_at(mark.ticks)));
            (all, accounts::faults_beyond(all, early).max(end.saturating_sub(oldest)))
        }
    };
    // Only the accounts count the faults inside system calls.
    let outside = between.end.saturating_sub(between.start).saturating_sub(measured);
    let with_calls = accounts::faults_beyond(after.count_since(before, |it| it.faults), outside);
    parts.page_faults = narrow(counted.max(with_calls));
    accounts::add_faulting(&mut parts, sure.max(with_calls), before, after);
    parts
}

/// No record tells when a thread was woken, or when its core was taken from under it.
fn correct_by_accounts(
    parts: &mut Breakdown,
    before: &Accounts,
    after: &Accounts,
    window: &Window,
    precision: Precision,
) {
    let off_core = window.blocked + window.preempted;
    let on_core = after.mono.saturating_sub(before.mono).saturating_sub(off_core);
    let missing = on_core.saturating_sub(after.cpu_since(before, precision).1);
    let background = on_core.saturating_sub(parts.running) / BACKGROUND;
    parts.unaccounted = missing.saturating_sub(background).min(parts.running);
    parts.running -= parts.unaccounted;
    parts.excludes_interrupts = precision.excludes_interrupts;

    let woken = window.woken_in(parts.blocked);
    parts.blocked -= woken;
    parts.runnable += woken;
    parts.faulting = parts.faulting.min(parts.blocked);
}
