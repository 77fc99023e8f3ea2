//! A ring file as a source.

use super::{
    file::{RunScan, Scan, Source},
    reopen::{self, FileId},
};
use crate::Result;
use ringtape_format::{
    batch::{Batch, Cursor, names_among},
    chunk::ChunkState,
    record::{Role, control},
    run::Status,
    story::KeptSpan,
    totals::Totals,
};
use ringtape_store::{
    Context,
    mapping::Access,
    ring_reader::{RingReader, read_final_chunk},
    severe_reader::SevereReader,
    story_reader::StoryReader,
    sys,
};
use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

/// How much of a live ring is copied at once, before the program can overwrite it.
const MAX_COPIED: usize = 128 << 20;
/// How much is read from the mapping before its pages are given back.
const RELEASE_AFTER: usize = 16 << 20;
/// How often a live ring is gone through, at most, to get the better part of it.
const ATTEMPTS: usize = 4;

const CHANGED: &str = "the file changed while it was being read";

/// One state of one chunk, or an excerpt, which always has a `copy`.
struct ListedChunk {
    bytes: Range<usize>,
    generation: u64,
    copy: Option<Batch>,
}

pub struct RingSource {
    path: PathBuf,
    id: FileId,
    state: State,
}

enum State {
    Open(Box<OpenRing>),
    /// The file is closed, as its program has gone and descriptors are short. It keeps its chunks, by
    /// place.
    Closed(HashMap<u64, ListedChunk>),
}

impl RingSource {
    pub fn open(path: &Path) -> Result<Self> {
        let ring = OpenRing::open(path)?;
        let id = FileId::new(path, &ring.reader.file().metadata().context("examine", path)?);
        Ok(Self { path: path.to_owned(), id, state: State::Open(Box::new(ring)) })
    }

    fn reopen(&self) -> Result<std::fs::File, String> {
        self.id.reopen(&self.path).map_err(|error| reopen::describe(&error))
    }
}

impl Source for RingSource {
    fn is_ring(&self) -> bool {
        true
    }

    fn scan(&mut self) -> Result<Scan> {
        let State::Open(ring) = &mut self.state else { return Ok(Scan::default()) };
        let scan = ring.scan();
        if !ring.reader.is_alive() && reopen::is_scarce(ring.reader.file()) {
            self.state = State::Closed(std::mem::take(&mut ring.listed));
        }
        scan
    }

    fn load(&self, place: u64, _: &[bool]) -> Result<Option<Batch>, String> {
        let listed = match &self.state {
            State::Open(ring) => return ring.load(place),
            State::Closed(listed) => listed.get(&place),
        };
        let Some(listed) = listed else { return Ok(None) };
        if listed.copy.is_some() {
            return Ok(listed.copy.clone());
        }
        match read_final_chunk(&self.reopen()?, &listed.bytes) {
            Some((state, batch)) if state.generation == listed.generation => Ok(Some(batch)),
            _ => Err(CHANGED.into()),
        }
    }

    fn totals(&self, _: u64, visit: &mut dyn FnMut(Totals)) -> Option<String> {
        match &self.state {
            State::Open(ring) => ring.totals(visit),
            State::Closed(_) => {
                let ring = OpenRing::open(&self.path).map_err(|error| error.to_string());
                self.reopen().and(ring).map_or_else(Some, |ring| ring.totals(visit))
            }
        }
    }

    fn forget(&mut self, place: u64) {
        match &mut self.state {
            State::Open(ring) => ring.forget(place),
            State::Closed(listed) => drop(listed.remove(&place)),
        }
    }
}

struct OpenRing {
    reader: RingReader,
    severe: SevereReader,
    stories: StoryReader,
    /// The chunks that were listed, by place.
    listed: HashMap<u64, ListedChunk>,
    next_place: u64,
    copied: usize,
    /// What each chunk held at the last scan, by its first byte.
    seen: HashMap<usize, ChunkState>,
    touched: AtomicUsize,
}

impl OpenRing {
    fn open(path: &Path) -> Result<Self> {
        sys::guard_mappings();
        let reader = RingReader::open(path, Access::Read)?;
        let (severe, stories, listed, seen, touched) = Default::default();
        Ok(Self { reader, severe, stories, listed, next_place: 0, copied: 0, seen, touched })
    }

    /// Keeps the resident set small: pages that were read count as ours until they are released.
    fn touch(&self, bytes: usize) {
        if self.reader.is_alive() && self.touched.fetch_add(bytes, Relaxed) > RELEASE_AFTER {
            self.touched.store(0, Relaxed);
            self.reader.mapping().release(0..self.reader.mapping().usable());
        }
    }

    fn list_chunks(&mut self, run: &mut RunScan) {
        let rings: Vec<Vec<Range<usize>>> = self
            .reader
            .rings()
            .values()
            .map(|ring| ring.chunks.values().cloned().collect())
            .collect();
        for (index, chunks) in rings.iter().enumerate() {
            let share = MAX_COPIED.saturating_sub(self.copied) / (rings.len() - index);
            let limit = if self.reader.is_alive() { self.copied + share } else { 0 };
            // The program can lap a ring while this process waits for a core.
            let _ = (0..ATTEMPTS).any(|_| self.list_ring(chunks, limit, run));
        }
    }

    /// Lists a ring's changed chunks from the newest back, and copies them until `limit` bytes are
    /// held. Fails if the program overwrote half of them first.
    fn list_ring(&mut self, chunks: &[Range<usize>], limit: usize, run: &mut RunScan) -> bool {
        let generation = |bytes: &Range<usize>| {
            self.touch(bytes.len());
            self.reader.chunk_state(bytes).map_or(0, |state| state.generation)
        };
        // Chunks older than a chunk that has been seen are complete, so they leave no false gap.
        let seen = self.reader.is_alive().then(|| chunks.iter().map(generation).max());
        let newest = seen.flatten().unwrap_or(u64::MAX);
        let mut chunks: Vec<_> = chunks.iter().map(|bytes| (generation(bytes), bytes)).collect();
        chunks.sort_by_key(|&(generation, _)| std::cmp::Reverse(generation));
        chunks.retain(|&(generation, _)| generation > 0);
        let is_listed = |&&(generation, bytes): &&(u64, &Range<usize>)| {
            generation <= newest && self.list_chunk(bytes, generation, limit, run).is_some()
        };
        chunks.iter().filter(is_listed).count() * 2 >= chunks.len()
    }

    fn list_chunk(
        &mut self,
        bytes: &Range<usize>,
        generation: u64,
        limit: usize,
        run: &mut RunScan,
    ) -> Option<()> {
        self.touch(bytes.len());
        let state = self.reader.chunk_state(bytes);
        let mut state = state.filter(|state| state.generation == generation)?;
        if self.seen.get(&bytes.start) == Some(&state) {
            return Some(());
        }
        let (mut copy, keep) = (None, self.copied < limit);
        if keep || state.has_anchors {
            let batch;
            let read = self.reader.read_chunk(bytes);
            (state, batch) = read.filter(|(state, _)| state.generation == generation)?;
            if state.has_anchors {
                add_controls(&batch, self.next_place, run);
            }
            self.copied += if keep { batch.bytes.len() } else { 0 };
            copy = keep.then_some(batch);
        }
        self.seen.insert(bytes.start, state);
        run.batches.push((state.head, self.next_place));
        self.listed.insert(self.next_place, ListedChunk { bytes: bytes.clone(), generation, copy });
        self.next_place += 1;
        Some(())
    }

    /// Lists the excerpts that are new, and returns all stories.
    fn list_excerpts(&mut self, run: &mut RunScan) -> Result<Vec<KeptSpan>> {
        let (excerpts, stories) = self.stories.read(&mut self.reader)?;
        for batch in excerpts {
            let end_ticks = add_controls(&batch, self.next_place, run);
            run.excerpt_ends.insert(self.next_place, end_ticks);
            run.batches.push((batch.head, self.next_place));
            self.copied += batch.bytes.len();
            let listed = ListedChunk { bytes: 0..0, generation: 0, copy: Some(batch) };
            self.listed.insert(self.next_place, listed);
            self.next_place += 1;
        }
        Ok(stories)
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

    fn scan(&mut self) -> Result<Scan> {
        self.reader.refresh()?;
        let mut run = RunScan { info: self.reader.info().clone(), ..RunScan::default() };
        run.catalog = self.reader.take_catalog();
        run.severe = self.severe.read(&mut self.reader)?;
        // A thread that has ended by now has all its chunks among these blocks.
        self.reader.find_new_blocks()?;
        self.list_chunks(&mut run);
        let stories = self.list_excerpts(&mut run)?;
        self.reader.find_new_blocks()?;
        // The open spans and the stacks are read before the catalog, which then has their sites and
        // modules.
        let in_flight = self.reader.in_flight();
        run.stacks.push(self.reader.stacks());
        self.reader.find_new_blocks()?;
        run.late_catalog = self.reader.take_catalog();
        run.anchors.extend(self.reader.control().second_anchor());
        let mut damage = self.reader.take_damage();
        let severe = self.severe.damage.drain(..).map(|it| ("the severe events", it));
        let of_stories = self.stories.damage.drain(..).map(|it| ("the worst spans' records", it));
        damage.extend(
            severe
                .chain(of_stories)
                .map(|(what, (at, problem))| format!("among {what} at byte {at}, {problem}")),
        );
        let status = self.reader.status(self.count_written(&mut damage));
        run.status = Some(Status { in_flight, stories, ..status });
        self.reader.check()?;
        Ok(Scan { runs: vec![run], damage, ..Scan::default() })
    }

    fn load(&self, place: u64) -> Result<Option<Batch>, String> {
        let Some(listed) = self.listed.get(&place) else { return Ok(None) };
        if listed.copy.is_some() {
            return Ok(listed.copy.clone());
        }
        self.touch(listed.bytes.len());
        let read = self.reader.read_chunk(&listed.bytes);
        if self.reader.check().is_err() {
            return Err("the file shrank while it was being read".to_owned());
        }
        match read.filter(|(state, _)| state.generation == listed.generation) {
            None if !self.reader.is_alive() => Err(CHANGED.into()),
            read => Ok(read.map(|(_, batch)| batch)),
        }
    }

    fn totals(&self, visit: &mut dyn FnMut(Totals)) -> Option<String> {
        let problem = self.reader.totals_by_lane(visit);
        let shrank = self.reader.check().err().map(|_| "the file shrank while it was being read");
        shrank.or(problem.map(|problem| problem.0)).map(String::from)
    }

    fn forget(&mut self, place: u64) {
        let copy = self.listed.remove(&place).and_then(|listed| listed.copy);
        self.copied -= copy.map_or(0, |batch| batch.bytes.len());
    }
}

/// Takes the anchors and the thread's names from among a batch's records. Returns the counter at
/// its last numbered record.
fn add_controls(batch: &Batch, place: u64, run: &mut RunScan) -> u64 {
    let (mut cursor, mut names) = (Cursor::new(&batch.head), Vec::new());
    let mut end_ticks = batch.head.start_ticks;
    while let Ok(Some(step)) = cursor.next(&batch.bytes) {
        if step.record.role.is_numbered() {
            end_ticks = step.ticks;
        } else if (step.record.role, step.record.site) == (Role::Control, control::ANCHOR) {
            run.anchors.push(cursor.anchor);
        } else if step.record.is_thread_name() {
            names.push(step.record);
        }
    }
    if !names.is_empty() {
        run.names.insert(place, names_among(names.into_iter()).into());
    }
    end_ticks
}
