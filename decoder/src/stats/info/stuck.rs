//! The waits for locks that a run is stuck in, and the deadlocks among them.

use super::ThreadInfo;
use crate::{
    source::{Run, ThreadLog, Trace},
    stats::{
        coverage::end_of,
        locks::{Holder, Wait, field, has_waits, number},
    },
    stream::{Record, text_of},
};
use ringtape_format::{hold::Hold, locks, order::OrderBy};
use serde::Serialize;
use std::collections::BTreeMap;

/// How long the waits of a deadlock must have lasted. A live program's threads are read one after the
/// other, so a younger circle may never have been a circle.
const SETTLED: u64 = 100_000_000;

/// A thread that waits for a lock at the end of what is known of its run.
#[derive(Clone, Serialize)]
pub struct Waiter<'t> {
    /// The thread's name, or its id if it has none. Not escaped.
    pub thread: String,
    /// The system's id for the thread.
    pub tid: u32,
    /// The wait. Its holder is the thread that has the lock now, as far as that is known.
    #[serde(rename = "lock")]
    pub wait: Wait<'t>,
    /// The ids of all threads that are known to hold the lock.
    #[serde(skip)]
    blockers: Vec<u32>,
}

/// The threads of a run that are waiting for locks.
#[derive(Default, Serialize)]
pub struct Stuck<'t> {
    /// The waiting threads, the longest wait first.
    pub lock_waits: Vec<Waiter<'t>>,
    /// Circles of waiting threads, in which each waits for the next.
    pub deadlocks: Vec<Vec<Waiter<'t>>>,
}

fn holder_of(run: &Run, &Hold { tid, file, line, .. }: &Hold<'_>) -> Holder {
    let name = run.thread_by_tid(tid).map_or_else(|| tid.to_string(), ThreadLog::label);
    Holder { tid, name, held_at: format!("{file}:{line}"), is_shared: false }
}

impl<'t> Stuck<'t> {
    pub(super) fn of(trace: &Trace, run: &Run, threads: &[ThreadInfo<'t>]) -> Self {
        let mut all = Self::default();
        // In a file that is cut off, a wait without an end may well have had one.
        if !has_waits(run) || run.is_cut_off() {
            return all;
        }
        let (end, mut holds) = (end_of(trace, run), BTreeMap::<u64, Vec<Holder>>::new());
        for ThreadInfo { log: thread, tail, .. } in threads {
            for Record { entry, payload } in &tail.open {
                let (Some(site), start) = (entry.site, entry.began()) else { continue };
                let wait = Wait::read(run, site, payload, start, end.saturating_sub(start));
                all.lock_waits.extend(wait.map(|wait| Waiter {
                    thread: thread.label(),
                    tid: thread.tid,
                    wait,
                    blockers: Vec::new(),
                }));
                if let Some(lock) =
                    number(site, locks::LOCK_ID, payload).filter(|_| locks::is_hold(site))
                {
                    let held_at = field(site, locks::HELD_AT, payload)
                        .map(|it| text_of(&it))
                        .unwrap_or_default();
                    let holder =
                        Holder { tid: thread.tid, name: thread.label(), held_at, is_shared: false };
                    holds.entry(lock).or_default().push(holder);
                }
            }
        }
        all.lock_waits.order_by_key(|it| it.wait.start);
        let takers = run.status.in_flight.holds.iter().filter_map(Hold::read);
        let takers = BTreeMap::from_iter(takers.map(|hold| (hold.lock, hold)));
        // A reader that is waiting would have said if it still held the lock.
        let waiting = Vec::from_iter(all.lock_waits.iter().map(|it| it.tid));
        for Waiter { wait, blockers, .. } in &mut all.lock_waits {
            let first =
                wait.holder.take().filter(|it| !(it.is_shared && waiting.contains(&it.tid)));
            let first = match wait.id.and_then(|id| takers.get(&id)) {
                Some(Hold { tid: 0, .. }) => first.filter(|it| it.is_shared),
                Some(hold) => Some(holder_of(run, hold)),
                None => first,
            };
            let known = wait
                .id
                .and_then(|id| holds.get(&id))
                .cloned()
                .unwrap_or_else(|| Vec::from_iter(first));
            *blockers = known.iter().map(|it| it.tid).collect();
            wait.holder = known.into_iter().next();
        }
        all.find_deadlocks(if run.is_alive() { SETTLED } else { 0 });
        all
    }

    /// Follows who waits for whom, and strikes out each circle and each dead end that it comes to.
    fn find_deadlocks(&mut self, least: u64) {
        let settled =
            self.lock_waits.iter().enumerate().filter(|(_, it)| it.wait.duration >= least);
        let mut left = BTreeMap::from_iter(settled.map(|(at, it)| (it.tid, at)));
        let next = |left: &BTreeMap<u32, usize>, at: usize| {
            self.lock_waits[at].blockers.iter().find_map(|tid| left.get(tid).copied())
        };
        while let Some(&start) = left.values().next() {
            let mut path = vec![start];
            while let Some(at) = next(&left, path[path.len() - 1]).filter(|at| !path.contains(at)) {
                path.push(at);
            }
            let closing = next(&left, path[path.len() - 1])
                .and_then(|at| path.iter().position(|&it| it == at));
            let done = path.split_off(closing.unwrap_or(path.len() - 1));
            done.iter().for_each(|&at| _ = left.remove(&self.lock_waits[at].tid));
            let circle = done.iter().map(|&at| self.lock_waits[at].clone());
            self.deadlocks.extend(closing.map(|_| circle.collect()));
        }
    }
}
