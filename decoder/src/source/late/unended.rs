//! The values of async spans in a trace that is followed. Such a span is shown at its end, when the
//! batches with its beginning and its late fields may be forgotten or overwritten.

use super::{LateRecord, MAX_CACHED, SpanKey};
use crate::source::{Run, SharedSource, file};
use foldhash::HashMap;
use ringtape_format::{
    batch::{Batch, Cursor},
    catalog::SiteKind,
    record::{End, Role},
};
use std::sync::Arc;

/// How many batches back the search starts in each thread, so that following a large archive starts at
/// once.
const MAX_BATCHES: usize = 1024;

#[derive(Default)]
pub struct Unended {
    /// By a thread's serial: the number of its first record that was not seen.
    next: HashMap<u32, u64>,
    /// The values of each open span. A span's beginning has the sequence zero.
    pub spans: HashMap<SpanKey, Arc<[LateRecord]>>,
    len: usize,
    /// The spans whose ends were seen in each of the last rounds. An end is shown a round after that.
    ended: [Vec<SpanKey>; 3],
}

impl Unended {
    /// Goes through the records that `run` has gained.
    pub fn catch_up(&mut self, sources: &[SharedSource], run: &Run) {
        for thread in &run.threads {
            for listed in &thread.batches[thread.batches.len().saturating_sub(MAX_BATCHES)..] {
                let next = self.next.get(&thread.serial).copied().unwrap_or(0);
                if listed.numbers.end > next {
                    self.next.insert(thread.serial, listed.numbers.end);
                    let batch = file::load(sources, listed.place, &[]).ok().flatten();
                    if let Some(batch) = batch {
                        self.read(run, &batch, next);
                    }
                }
            }
        }
    }

    fn read(&mut self, run: &Run, batch: &Batch, from: u64) {
        let is_async =
            |site| run.catalog.site(site).is_some_and(|it| it.kind == SiteKind::AsyncSpan);
        let mut cursor = Cursor::new(&batch.head);
        while let Ok(Some(step)) = cursor.next(&batch.bytes) {
            let (record, site) = (&step.record, step.record.site);
            match record.role {
                _ if step.number < from => {}
                Role::AsyncBegin => {
                    let (span, values) =
                        ((batch.head.thread.serial, step.number), record.payload.into());
                    self.add(LateRecord {
                        span,
                        sequence: 0,
                        number: step.number,
                        whole_site: site,
                        site,
                        values,
                    });
                }
                Role::AsyncEnd => self.ended[0]
                    .extend(record.parse().map(|(End { thread, begin, .. }, _)| (thread, begin))),
                _ => LateRecord::of(&step)
                    .filter(|it| is_async(it.whole_site))
                    .into_iter()
                    .for_each(|it| self.add(it)),
            }
        }
    }

    fn add(&mut self, new: LateRecord) {
        // Spans whose ends are lost would stay for ever.
        if self.len > MAX_CACHED {
            (self.spans, self.len) = Default::default();
        }
        let span = new.span;
        let mut all = self.remove(span).map_or(Vec::new(), |it| it.to_vec());
        match all.iter_mut().find(|it| it.site == new.site) {
            Some(old) if old.sequence < new.sequence => *old = new,
            Some(_) => {}
            None => all.push(new),
        }
        self.len += all.iter().map(LateRecord::size).sum::<usize>();
        self.spans.insert(span, all.into());
    }

    fn remove(&mut self, span: SpanKey) -> Option<Arc<[LateRecord]>> {
        self.spans
            .remove(&span)
            .inspect(|all| self.len -= all.iter().map(LateRecord::size).sum::<usize>())
    }

    /// Drops the spans whose ends have been shown.
    pub fn end_round(&mut self) {
        self.ended.rotate_right(1);
        std::mem::take(&mut self.ended[0]).into_iter().for_each(|span| _ = self.remove(span));
    }
}
