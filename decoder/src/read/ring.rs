//! A ring file as a source.

use super::source::{RunScan, Scan, Source};
use crate::Result;
use ringtape_format::{
    batch::{Batch, Cursor},
    chunk::ChunkState,
    record::{Anchor, Role, control},
    totals::Totals,
};
use ringtape_store::{mapping::Access, ring_reader::RingReader, sys};
use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
    path::Path,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

/// How much of a live ring is copied at once, before the program can overwrite it.
const MAX_COPIED: usize = 128 << 20;
/// How much is read from the mapping before its pages are given back.
const RELEASE_AFTER: usize = 16 << 20;

/// One state of one chunk.
struct Listed {
    bytes: Range<usize>,
    generation: u64,
    copy: Option<Batch>,
}

pub struct RingSource {
    reader: RingReader,
    /// By place.
    listed: HashMap<u64, Listed>,
    next_place: u64,
    copied: usize,
    /// What each chunk held at the last scan, by its first byte.
    seen: HashMap<usize, ChunkState>,
    touched: AtomicUsize,
}

impl RingSource {
    pub fn open(path: &Path) -> Result<Self> {
        sys::guard_mappings();
        let reader = RingReader::open(path, Access::Read)?;
        let (listed, seen, touched) = Default::default();
        Ok(Self { reader, listed, next_place: 0, copied: 0, seen, touched })
    }

    /// Keeps the resident set small: pages that were read count as ours until they are released.
    fn touch(&self, bytes: usize) {
        if self.touched.fetch_add(bytes, Relaxed) > RELEASE_AFTER {
            self.touched.store(0, Relaxed);
            self.reader.mapping().release(0..self.reader.mapping().usable());
        }
    }

    /// The chunks that have changed, and how far each is from its ring's newest.
    fn changed_chunks(&self) -> Vec<(usize, Range<usize>, ChunkState)> {
        let mut changed = Vec::new();
        for ring in self.reader.rings().values() {
            let state = |bytes: &Range<usize>| {
                self.touch(bytes.len());
                let state = self.reader.chunk(bytes)?.state()?;
                (self.seen.get(&bytes.start) != Some(&state)).then(|| (bytes.clone(), state))
            };
            let mut states: Vec<_> = ring.chunks.values().filter_map(state).collect();
            states.sort_by_key(|(_, state)| std::cmp::Reverse(state.generation));
            changed.extend(states.into_iter().enumerate().map(|(age, (at, it))| (age, at, it)));
        }
        changed.sort_by_key(|&(age, ..)| age);
        changed
    }

    /// Lists the chunks that have changed, newest first: the oldest are the next to go.
    fn list_chunks(&mut self, run: &mut RunScan) {
        for (_, bytes, mut state) in self.changed_chunks() {
            let keep = self.reader.is_alive() && self.copied < MAX_COPIED;
            let mut copy = None;
            if keep || state.has_anchors {
                self.touch(bytes.len());
                // A chunk that the program has reopened meanwhile is newer than all the others.
                let read = self.reader.chunk(&bytes).and_then(|chunk| chunk.read());
                let Some((now, batch)) = read else { continue };
                state = now;
                if state.has_anchors {
                    add_anchors(&batch, &mut run.anchors);
                }
                copy = keep.then_some(batch);
            }
            self.copied += copy.as_ref().map_or(0, |batch| batch.bytes.len());
            self.seen.insert(bytes.start, state);
            run.batches.push((state.head, self.next_place));
            self.listed
                .insert(self.next_place, Listed { bytes, generation: state.generation, copy });
            self.next_place += 1;
        }
    }

    /// How many records all rings had taken. A ring whose chunks disagree is damaged.
    fn count_written(&self, damage: &mut Vec<String>) -> u64 {
        let mut written = 0u64;
        for (number, ring) in self.reader.rings() {
            let states = ring.chunks.values().filter_map(|bytes| self.seen.get(&bytes.start));
            let states: BTreeMap<u64, &ChunkState> = states.map(|it| (it.generation, it)).collect();
            let end = |state: &ChunkState| state.ring_first.saturating_add(state.head.count);
            written = written.saturating_add(states.values().next_back().map_or(0, |it| end(it)));
            let follows = |(old, new): (&&ChunkState, &&ChunkState)| {
                let is_same_thread = old.head.thread.serial == new.head.thread.serial;
                old.generation + 1 == new.generation
                    && end(old) == new.ring_first
                    && (!is_same_thread || old.head.end() == new.head.first)
            };
            if !self.reader.is_alive() && !states.values().zip(states.values().skip(1)).all(follows)
            {
                damage.push(format!("the chunks of ring {number} do not follow one another"));
            }
        }
        written
    }
}

fn add_anchors(batch: &Batch, anchors: &mut Vec<Anchor>) {
    let mut cursor = Cursor::new(&batch.head);
    while let Ok(Some(step)) = cursor.next(&batch.bytes) {
        if (step.record.role, step.record.site) == (Role::Control, control::ANCHOR) {
            anchors.push(cursor.anchor);
        }
    }
}

impl Source for RingSource {
    fn is_ring(&self) -> bool {
        true
    }

    fn scan(&mut self) -> Result<Scan> {
        self.reader.refresh()?;
        let mut run = RunScan { info: self.reader.info().clone(), ..RunScan::default() };
        run.catalog = self.reader.take_catalog();
        // A thread that has ended by now has all its chunks among these blocks.
        self.reader.find_new_blocks()?;
        self.list_chunks(&mut run);
        self.reader.find_new_blocks()?;
        run.late_catalog = self.reader.take_catalog();
        run.anchors.extend(self.reader.control().second_anchor());
        let mut damage = self.reader.take_damage();
        run.status = Some(self.reader.status(self.count_written(&mut damage)));
        self.reader.check()?;
        Ok(Scan { runs: vec![run], damage, related: Vec::new() })
    }

    fn load(&self, place: u64) -> Result<Option<Batch>, String> {
        let Some(listed) = self.listed.get(&place) else { return Ok(None) };
        if listed.copy.is_some() {
            return Ok(listed.copy.clone());
        }
        self.touch(listed.bytes.len());
        let read = self.reader.chunk(&listed.bytes).and_then(|chunk| chunk.read());
        if self.reader.check().is_err() {
            return Err("the file shrank while it was being read".to_owned());
        }
        match read.filter(|(state, _)| state.generation == listed.generation) {
            None if !self.reader.is_alive() => {
                Err("the file changed while it was being read".into())
            }
            read => Ok(read.map(|(_, batch)| batch)),
        }
    }

    fn totals(&self, _: u64) -> (Totals, Option<String>) {
        let (totals, problem) = self.reader.totals();
        let shrank = self.reader.check().err().map(|_| "the file shrank while it was being read");
        (totals, shrank.or(problem.map(|problem| problem.0)).map(String::from))
    }

    fn forget(&mut self, place: u64) {
        let copy = self.listed.remove(&place).and_then(|listed| listed.copy);
        self.copied -= copy.map_or(0, |batch| batch.bytes.len());
    }
}
