//! Which batches begin no async span whose values pass a filter.
//!
//! The end of an async span has no values, and may lie on any thread. It can be left out only together
//! with its beginning, so both records get their verdict from the batch that holds the beginning.

use super::{
    table::{Table, TableRoom},
    wanted::Wanted,
};
use crate::source::{Batches, FilePlace, Run, ThreadLog};
use foldhash::HashMap;
use ringtape_format::{catalog::SiteKind, record::Role};
use std::{ops::Range, sync::OnceLock};

/// A batch whose records no other batch has.
pub(super) struct StartBatch {
    pub numbers: Range<u64>,
    pub place: FilePlace,
    /// Whether all async spans that begin in the batch fail, once a thread has looked.
    pub all_fail: OnceLock<bool>,
}

/// The [`StartBatch`]es of one run.
pub(super) struct AsyncStarts {
    /// By a thread's serial number, in the order of their records.
    threads: HashMap<u32, Vec<StartBatch>>,
}

impl AsyncStarts {
    /// `None` unless the values of some async spans are tested. `sites` are by site id.
    pub fn new(run: &Run, sites: &[Wanted<'_>]) -> Option<Self> {
        let is_tested = |wanted: &Wanted<'_>| {
            matches!(wanted, Wanted::If(tests)
                if tests.site.kind == SiteKind::AsyncSpan && tests.tests_fields())
        };
        let threads = run.threads.iter().map(|thread| (thread.serial, sole_holders(thread)));
        sites.iter().any(is_tested).then(|| Self { threads: threads.collect() })
    }

    /// The batch that has this thread's record with this number.
    pub fn holder(&self, serial: u32, number: u64) -> Option<&StartBatch> {
        let batches = self.threads.get(&serial)?;
        let batch = batches.get(batches.partition_point(|it| it.numbers.end <= number))?;
        batch.numbers.contains(&number).then_some(batch)
    }
}

/// Where batches overlap, one may be from a redacted or filtered snapshot, and say less than the other.
fn sole_holders(thread: &ThreadLog) -> Vec<StartBatch> {
    let mut holders = Vec::<StartBatch>::new();
    for (index, batch) in thread.batches.iter().enumerate().filter(|it| !it.1.numbers.is_empty()) {
        if thread.reach_before(index) <= batch.numbers.start {
            let (numbers, place) = (batch.numbers.clone(), batch.place);
            holders.push(StartBatch { numbers, place, all_fail: OnceLock::new() });
        } else {
            holders.pop_if(|last| last.numbers.end > batch.numbers.start);
        }
    }
    holders
}

impl StartBatch {
    /// The verdict, which is taken from the batch's own `table` unless it is known.
    pub fn judge(&self, table: &mut Table<'_, '_>, sites: &[Wanted<'_>]) -> bool {
        *self.all_fail.get_or_init(|| {
            let is_whole =
                table.head.first == self.numbers.start && table.head.end() >= self.numbers.end;
            let (groups, mut rows) = (table.groups.clone(), Vec::new());
            let mut starts = groups.into_iter().filter(|group| group.role == Role::AsyncBegin);
            is_whole
                && starts.all(|group| match sites.get(usize::from(group.site)) {
                    Some(Wanted::No) => true,
                    Some(Wanted::If(tests)) => {
                        table.select(group, Some(tests), &mut rows).is_some() && rows.is_empty()
                    }
                    _ => false,
                })
        })
    }

    /// Reads the batch to [`judge`](Self::judge) it. The spans of one that cannot be read may pass.
    pub fn read(
        &self,
        batches: &Batches<'_>,
        run: usize,
        sites: &[Wanted<'_>],
        room: &mut TableRoom,
    ) {
        room.read(batches, run, self.place, None, |table| Some(self.judge(table, sites)));
        self.all_fail.get_or_init(|| false);
    }
}
