//! The thread that a figure is from.

use crate::{
    source::{Run, ThreadLog, Trace},
    stream::{Entry, Filter},
};
use ringtape_format::batch::Thread;
use serde::Serialize;

/// The key that keeps apart the threads of one name.
pub(super) const TID: &str = "tid";

/// How many bytes of a thread's name a worst span keeps, less those of a character that is split.
const KEPT_NAME: usize = 21;

/// The thread that a part of a total is from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Owner {
    /// [`Run::index`]
    #[serde(skip)]
    pub run: usize,
    /// [`ThreadLog::serial`]
    #[serde(skip)]
    pub serial: u32,
    /// The id of the thread's process.
    pub pid: u32,
    /// The system's id for the thread.
    pub tid: u32,
    /// The thread's name, or its id if it has none. Not escaped.
    #[serde(rename = "thread")]
    pub name: String,
    /// How many threads that had ended before this thread began are counted with it.
    pub earlier_threads: u64,
}

impl Owner {
    pub(super) fn new(run: &Run, thread: &Thread, earlier_threads: u64) -> Self {
        let &Thread { serial, tid, .. } = thread;
        // What is kept beside the totals may be only the start of the name.
        let (log, kept) = (run.thread(serial), thread.name());
        let start = kept.trim_end_matches(char::REPLACEMENT_CHARACTER);
        let is_cut = |name: &&String| start.len() >= KEPT_NAME && name.starts_with(start);
        let name = match log {
            Some(log) if kept.is_empty() => log.name.clone(),
            _ => log
                .and_then(|it| [&it.name].into_iter().chain(&it.names).find(is_cut))
                .cloned()
                .unwrap_or(kept),
        };
        let name = if name.is_empty() { tid.to_string() } else { name };
        Self { run: run.index, serial, pid: run.info.pid, tid, name, earlier_threads }
    }

    /// Whether the thread is among the selected threads. It may have totals and no records.
    pub(super) fn is_in(&self, trace: &Trace, filter: &Filter) -> bool {
        let (serial, tid, name) = (self.serial, self.tid, self.name.clone());
        let thread = ThreadLog { serial, tid, name, ..ThreadLog::default() };
        filter.has_thread(&trace.runs[self.run], &thread)
    }

    /// The thread of a record, under the name that it had then.
    pub(super) fn of_entry(entry: &Entry<'_>) -> Self {
        Self { name: entry.thread_label(), ..Self::of_log(entry.run, entry.thread) }
    }

    /// A thread of a run, under its latest name.
    pub fn of_log(run: &Run, log: &ThreadLog) -> Self {
        Self::new(run, &Thread { serial: log.serial, tid: log.tid, ..Thread::NONE }, 0)
    }
}
