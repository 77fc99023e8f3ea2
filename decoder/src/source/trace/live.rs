//! Keeping up with programs that are still recording.

use super::{
    Trace,
    listing::{is_coming_or_gone, traces_in},
};
use crate::source::{FilePlace, Run};
use std::sync::PoisonError;

impl Trace {
    /// Whether any of the trace's programs was recording at the last look.
    pub fn is_alive(&self) -> bool {
        self.runs
            .iter()
            .any(|run| run.is_alive() && run.ring.is_some_and(|at| !self.files[at].is_broken))
    }

    /// Takes in what the files have gained, and the files that named folders have gained.
    pub fn refresh(&mut self) {
        for folder in self.folders.clone() {
            let paths = traces_in(&folder).unwrap_or_else(|error| {
                self.notes.unreadable(error.to_string());
                Vec::new()
            });
            for path in paths {
                if let Err(error) = self.add_file(&path)
                    && !is_coming_or_gone(&path)
                {
                    self.notes.unreadable(error.to_string());
                }
            }
        }
        // Rings first: what has left them by then is in the archives.
        self.scan_all(true);
        self.scan_all(false);
        self.add_ring_files();
        self.runs.iter_mut().for_each(Run::settle);
        self.find_late_fields();
    }

    /// Drops each thread's batches before the record that `next` gives for its run's index and its
    /// serial number, or all if none, so that refreshing a live trace takes no more memory.
    pub fn forget(&mut self, next: impl Fn(usize, u32) -> Option<u64>) {
        self.late.iter().flatten().for_each(|late| late.end_round());
        for run in &mut self.runs {
            run.stacks.forget();
            for thread in &mut run.threads {
                let next = next(run.index, thread.serial).unwrap_or(u64::MAX);
                // The last batch stays, to tell how the thread ends.
                let last = thread.batches.iter().rposition(|it| it.numbers.end == it.reach);
                let read =
                    thread.batches.partition_point(|it| it.reach <= next).min(last.unwrap_or(0));
                thread.forgotten = thread.reach_before(read).min(next);
                thread.copies = thread.copies.split_off(&next);
                thread.copy_names = thread.copy_names.split_off(&next);
                let mut gone: Vec<_> = thread.batches.drain(..read).collect();
                // A chunk that has grown is listed again, and its older listings are covered.
                gone.extend(thread.batches.extract_if(.., |it| it.numbers.end < it.reach));
                for FilePlace { file, within } in
                    gone.iter().map(|batch| batch.place).chain(thread.needless.drain(..))
                {
                    self.sources[file]
                        .write()
                        .unwrap_or_else(PoisonError::into_inner)
                        .forget(within);
                }
            }
        }
    }

    /// Has the trace keep the values of async spans until a few calls of [`forget`](Self::forget) after
    /// their ends.
    pub fn keep_async_values(&self) {
        for (run, late) in self.runs.iter().zip(self.late.iter()) {
            late.iter().for_each(|late| late.catch_up(&self.sources, run));
        }
    }
}
