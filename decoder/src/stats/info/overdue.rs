//! Where the threads stand that are in overdue spans at the end of what is known of a run.

use super::{InFlight, ThreadInfo};
use crate::{
    source::{Run, Stack, ThreadLog, Trace},
    stream::{Record, Rfc3339},
};
use ringtape_format::{order::OrderBy, stacks::SampledStack};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// A thread that is in an overdue span, and the last stack that was taken of it.
#[derive(Serialize)]
pub struct Overdue<'t> {
    /// The thread's name, or its id if it has none. Not escaped.
    pub thread: String,
    /// The system's id for the thread.
    pub tid: u32,
    /// The overdue spans that the thread is in, oldest first. There is at least one.
    pub spans: Vec<Record<'t>>,
    /// For how many nanoseconds the last of those spans has been open.
    pub open_ns: u64,
    /// When the thread was last found at `stack`.
    pub sampled: Rfc3339,
    /// How many nanoseconds before the run's end that was, or before now.
    #[serde(skip)]
    pub sample_age: u64,
    /// The last stack. Its time is all that the span has spent there.
    pub stack: Stack<'t>,
}

impl<'t> Overdue<'t> {
    /// All such threads of a run. The thread whose span has been open for longest comes first.
    pub(super) fn all(
        trace: &Trace,
        run: &'t Run,
        threads: &[ThreadInfo<'t>],
        in_flight: &InFlight<'t>,
    ) -> Vec<Self> {
        // In a file that is cut off, a span without an end may well have had one.
        if !run.has_stacks() || run.is_cut_off() {
            return Vec::new();
        }
        let (mut by_thread, mut entered) = (BTreeMap::<u32, Vec<_>>::new(), BTreeMap::new());
        for span in threads.iter().flat_map(|it| &it.tail.open).chain(&in_flight.spans) {
            let Some(id) = span.entry.span_id() else { continue };
            for entry in run.stacks.of_span(id.thread, id.number) {
                let Some(thread) = run.thread(entry.serial) else { continue };
                // An async span's stack says nothing once the thread has left its poll.
                let is_inside = !span.entry.is_async() && entry.serial == id.thread
                    || (entered.entry(entry.serial))
                        .or_insert_with(|| in_flight.entered_by(trace, run, thread))
                        .contains(&id);
                if is_inside {
                    by_thread.entry(entry.serial).or_default().push((span, entry));
                }
            }
        }
        let describe = |(serial, mut found): (u32, Vec<(&Record<'t>, _)>)| {
            found.order_by_key(|(span, _)| (span.entry.called(), span.entry.number));
            let entries = found.iter().map(|&(_, entry)| entry);
            let latest = entries.max_by_key(|it: &&SampledStack| it.last)?;
            let mut listed = BTreeSet::new();
            found.retain(|(span, _)| listed.insert(span.entry.span_id()));
            let sampled = run.time(latest.last);
            Some(Self {
                thread: run.thread(serial).map(ThreadLog::label)?,
                tid: latest.tid,
                open_ns: in_flight.age_of(found.last()?.0),
                spans: found.into_iter().map(|(span, _)| span.clone()).collect(),
                sampled: Rfc3339(sampled),
                sample_age: in_flight.now.saturating_sub(sampled),
                stack: run.named_stack(latest),
            })
        };
        let mut all = Vec::from_iter(by_thread.into_iter().filter_map(describe));
        all.order_by_key(|it| std::cmp::Reverse(it.open_ns));
        all
    }
}
