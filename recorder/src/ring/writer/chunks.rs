//! Moving a writer on to the next chunk of its ring.

use super::Writer;
use crate::ring::{
    backpressure,
    keeper::{SwitchingThread, save_stories},
};
use crate::{base::stack, run::Run};
use ringtape_format::batch::BatchHead;
use std::sync::atomic::Ordering::Relaxed;

impl Writer {
    /// The short way to the next chunk. It waits for no cold memory: it only stores there.
    #[inline(never)]
    pub(super) fn switch_chunk(&self, ticks: u64) -> Option<()> {
        let run = self.run.get()?;
        // If another program has written over the file, the slow path ends the recording.
        let is_ours = self.cursor.chunk_head()?.run_tag() == run.file.run_tag();
        if !is_ours || !self.is_anchored(ticks) || self.ring.get()?.is_outgrown() {
            return None;
        }
        // Only unoptimised frames are too large for a handler, and asking how much stack is left reads
        // a cold line.
        let open = || self.open_chunk(run, ticks);
        if cfg!(debug_assertions) { stack::with_room(open) } else { open() }
    }

    pub(super) fn open_chunk(&self, run: &Run, ticks: u64) -> Option<()> {
        let mut ring = self.ring.get()?;
        let chunk = ring.advance(self.cursor.count())?;
        backpressure::make_way(run, &mut ring);
        let (scopes, has_polled) = (&self.scopes, self.current.needs_restating());
        let (serial, next) = (self.serial(), self.cursor.next_number());
        let (recent, laps) = ((next - self.cursor.count(), next), &self.laps);
        save_stories(run, &mut ring, SwitchingThread { serial, recent, laps, scopes, has_polled });
        let head = BatchHead {
            thread: self.thread.get(),
            first: self.cursor.next_number(),
            count: 0,
            dropped: self.dropped.load(Relaxed),
            unlisted: self.scopes.unlisted(),
            anchor: self.anchor.get(),
            start_ticks: ticks,
        };
        chunk.open(ring.generation, ring.records, &head, || {
            self.cursor.open(chunk, head.first);
            if self.scopes.is_any_listed() {
                self.scopes.restate(&self.cursor, &self.anchor.get(), ticks);
            }
            if self.current.needs_restating() {
                self.current.restate(&self.cursor, ticks);
            }
            self.cursor.len()
        });
        self.ring.set(Some(ring));
        // A signal handler may have dropped a record since the head was made.
        chunk.set_dropped(self.dropped.load(Relaxed));
        Some(())
    }
}
