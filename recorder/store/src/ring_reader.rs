//! A ring file from the outside: live or dead, whole or damaged.

use crate::{
    Context, Error, Result,
    control::Control,
    file_io::read_at,
    guarded_file::GuardedFile,
    mapping::{Access, Mapping},
    sys,
};
use ringtape_format::{
    batch::Batch,
    chunk::{self, Chunk, ChunkState},
    in_flight::InFlight,
    layout::{self, Identity, block},
    run::{Ending, EndingKind, Limit, RunInfo, Status},
    severe::page::Contents,
    stacks::Stacks,
    totals::{Totals, cell::dropped},
    wire::{Malformed, Reader},
    word::{self, Word},
};
use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    ops::Range,
    path::{Path, PathBuf},
    sync::atomic::AtomicU64,
};
use zerocopy::FromBytes;

/// How far to look for the next block after damage.
const MAX_GAP: usize = 64 << 20;
const CUT_OFF: &str = "is cut off before the end of its header";

/// Reads what a ring file says about itself. The error names what else the file is.
pub fn read_description(mut file: &File, path: &Path) -> Result<(Identity, RunInfo)> {
    if !file.metadata().context("examine", path)?.is_file() {
        return Err(Error::new(path, "is not a regular file"));
    }
    let mut start = Vec::new();
    let mut read_to = |end: usize, start: &mut Vec<u8>| {
        (&mut file).take((end - start.len()) as u64).read_to_end(start).context("read", path)
    };
    read_to(size_of::<Identity>(), &mut start)?;
    let cut_off = || Error::new(path, CUT_OFF);
    let identity = match Identity::read_from_prefix(&start) {
        _ if start.is_empty() => return Err(Error::new(path, "is empty")),
        _ if !layout::MAGIC.iter().zip(&start).all(|(ours, theirs)| ours == theirs) => {
            return Err(Error::new(path, "is not a ringtape trace"));
        }
        Ok((identity, _)) => identity,
        Err(_) => return Err(cut_off()),
    };
    check_version(identity.version, path)?;
    let len = (identity.description_len as usize).min(layout::DESCRIPTION.len());
    let end = layout::DESCRIPTION.start + len;
    read_to(end, &mut start)?;
    let description = start.get(layout::DESCRIPTION.start..end).ok_or_else(cut_off)?;
    // Without its description a run is nameless, but its events can still be read.
    let info =
        RunInfo::read(&mut Reader(description)).ok().filter(|info| info.id == identity.run_id);
    Ok((identity, info.unwrap_or(RunInfo { id: identity.run_id, ..RunInfo::default() })))
}

/// Refuses a format version that this release does not know.
pub fn check_version(version: u32, path: &Path) -> Result<()> {
    match version {
        1..=layout::VERSION => Ok(()),
        0 => Err(Error::new(path, "is damaged: it claims format version 0")),
        _ => Err(Error::newer_format(path, version).advise(&format!(
            "this ringtape reads up to version {}, so upgrade it",
            layout::VERSION
        ))),
    }
}

/// Where one ring's chunks lie.
#[derive(Clone, Debug, Default)]
pub struct Ring {
    /// How many chunks the ring should have.
    pub chunk_count: u32,
    /// The bytes of each chunk that was found, by its index.
    pub chunks: BTreeMap<u32, Range<usize>>,
}

impl Ring {
    /// The bytes of the chunk that holds, held or will hold `generation`.
    pub fn chunk_of(&self, generation: u64) -> Option<&Range<usize>> {
        let index = generation.checked_sub(1)?.checked_rem(self.chunk_count.into())?;
        self.chunks.get(&(index as u32))
    }
}

/// About so many bytes of totals stay in memory while they are read by lane.
const MAX_RESIDENT_TOTALS: usize = 16 << 20;

/// The blocks found so far in a mapped ring file.
#[derive(Default)]
struct FoundBlocks {
    scanned: usize,
    rings: BTreeMap<u32, Ring>,
    /// Each block, and how many bytes of it were handed out.
    catalog: Vec<(Range<usize>, usize)>,
    totals: Vec<Range<usize>>,
    kept: Vec<(Contents, Range<usize>)>,
    in_flight: Vec<Range<usize>>,
    /// By first byte: what the chunks hold that were found after the program had gone.
    final_states: BTreeMap<usize, Option<ChunkState>>,
    damage: Vec<String>,
}

impl FoundBlocks {
    /// Finds the blocks that were added since the last call. Those of a file that is not `alive`
    /// are found even if it has forgotten its length.
    fn scan(&mut self, file: &File, mapping: &Mapping, run_tag: u64, alive: bool) {
        let claimed = Control::new(mapping).word(layout::control::LENGTH).acquire();
        let claimed = usize::try_from(claimed).unwrap_or(usize::MAX);
        let end = if alive { claimed.min(mapping.usable()) } else { mapping.usable() };
        let mut at = self.scanned.max(layout::BLOCKS);
        let mut gap_start = at;
        while at < end && at - gap_start < MAX_GAP {
            let head = at..end.min(at + chunk::HEAD_WORDS * 8);
            let copy = (!alive).then(|| copy_words(file, &head)).flatten();
            let head = copy.as_deref().or_else(|| mapping.words(head)).unwrap_or_default();
            match block::identify(head, run_tag) {
                Some((_, len)) if alive && at + len > end => break,
                Some((kind, len)) if self.add(head, kind, at..end.min(at + len)) => {
                    self.note_gap(gap_start..at);
                    if !alive && kind == block::CHUNK {
                        self.final_states.insert(at, Chunk::new(head).and_then(Chunk::state));
                    }
                    // Looking at a head pulls in the pages around it.
                    if alive && at >> 22 != (at + len) >> 22 {
                        mapping.release(layout::BLOCKS..at);
                    }
                    at = end.min(at + len);
                    gap_start = at;
                }
                _ => at += block::ALIGN,
            }
        }
        self.note_gap(gap_start..at.min(claimed).min(end));
        self.scanned = if alive { at.min(end) } else { end };
    }

    fn note_gap(&mut self, gap: Range<usize>) {
        if !gap.is_empty() {
            self.damage.push(format!("bytes {} to {} are damaged", gap.start, gap.end));
        }
    }

    fn add(&mut self, head: &[AtomicU64], kind: u32, bytes: Range<usize>) -> bool {
        match kind {
            block::CATALOG => self.catalog.push((bytes, 0)),
            block::TOTALS => self.totals.push(bytes),
            block::KEPT => self.kept.extend(Contents::of(head).map(|contents| (contents, bytes))),
            block::IN_FLIGHT => self.in_flight.push(bytes),
            block::CHUNK => {
                let place = Chunk::new(head).map(Chunk::place);
                let Some(chunk::Place { ring, chunks, index }) = place else { return false };
                if index >= chunks || bytes.len() > chunk::MAX_LEN {
                    return false;
                }
                let ring = self.rings.entry(ring).or_default();
                ring.chunk_count = chunks;
                // A chunk whose place was damaged must not hide the one that belongs there.
                let spare = u32::MAX - ring.chunks.len() as u32;
                ring.chunks
                    .insert(if ring.chunks.contains_key(&index) { spare } else { index }, bytes);
            }
            // A kind from a later release is skipped. Kinds are four capitals.
            _ => return kind.to_le_bytes().iter().all(u8::is_ascii_uppercase),
        }
        true
    }

    /// The catalog entries that were added since the last call.
    pub fn take_catalog(&mut self, mapping: &Mapping) -> Vec<u8> {
        let mut entries = Vec::new();
        for (bytes, taken) in &mut self.catalog {
            let block = mapping.words(bytes.clone()).unwrap_or_default();
            let all = block.get(block::HEAD_WORDS..).unwrap_or_default();
            let (words, used) = block::contents(block).unwrap_or((all, all.len() * 8));
            if used > *taken {
                let copy = word::load_bytes(&words[*taken / 8..], used - *taken / 8 * 8);
                let new = &copy[*taken % 8..];
                // Only whole entries, so that damage in one block does not run into the next.
                let whole: usize = ringtape_format::catalog::entries(new).map(<[u8]>::len).sum();
                if whole < new.len() {
                    self.damage.push(format!("the catalog at byte {} is damaged", bytes.start));
                }
                entries.extend_from_slice(&new[..whole]);
                *taken = used;
            }
        }
        entries
    }

    /// All totals that can be read, and what is wrong with the rest.
    pub fn totals(&self, mapping: &Mapping) -> (Totals, Option<Malformed>) {
        let blocks =
            self.totals.iter().map(|bytes| mapping.words(bytes.clone()).unwrap_or_default());
        Totals::read(&blocks.collect::<Vec<_>>())
    }

    /// As [`totals`](Self::totals), a lane at a time, in the order of their numbers.
    fn totals_by_lane(
        &self,
        mapping: &Mapping,
        visit: &mut dyn FnMut(Totals),
    ) -> Option<Malformed> {
        // Looking at a block pulls in the pages around it, so all are given up now and then.
        let mut resident = 0;
        let mut note_read = |len: usize| {
            resident += len;
            if resident > MAX_RESIDENT_TOTALS {
                mapping.release(layout::BLOCKS..mapping.usable());
                resident = 0;
            }
        };
        let mut lanes = BTreeMap::<u32, Vec<_>>::new();
        for words in
            self.totals.iter().map(|bytes| mapping.words(bytes.clone()).unwrap_or_default())
        {
            let lane = words.get(block::LANE).map_or(0, |lane| lane.get() as u32);
            lanes.entry(lane).or_default().push(words);
            note_read(size_of_val(words));
        }
        let read = |blocks: Vec<&[AtomicU64]>| {
            let (totals, problem) = Totals::read(&blocks);
            note_read(blocks.iter().copied().map(size_of_val).sum());
            visit(totals);
            problem
        };
        lanes.into_values().map(read).fold(None, Option::or)
    }
}

/// Reads words with a system call. For a file that no longer changes, that is several times quicker
/// than mapping its pages.
fn copy_words(file: &File, bytes: &Range<usize>) -> Option<Vec<AtomicU64>> {
    let mut words = vec![0u64; bytes.len() / 8];
    let buffer = bytemuck::cast_slice_mut(&mut words);
    let is_whole = read_at(file, bytes.start as u64, buffer).ok()? == buffer.len();
    is_whole.then(|| words.into_iter().map(AtomicU64::new).collect())
}

/// As [`Chunk::read`], for the chunk in `bytes` of a file that no longer changes.
pub fn read_final_chunk(file: &File, bytes: &Range<usize>) -> Option<(ChunkState, Batch)> {
    let start = bytes.start + chunk::HEAD_WORDS * 8;
    let state = Chunk::new(&copy_words(file, &(bytes.start..start))?)?.state()?;
    let mut records = vec![0; state.len.min(bytes.end.checked_sub(start)?)];
    let is_whole = read_at(file, start as u64, &mut records).ok()? == records.len();
    is_whole.then_some((state, Batch { head: state.head, bytes: records }))
}

/// An open ring file.
pub struct RingReader {
    path: PathBuf,
    file: GuardedFile,
    access: Access,
    mapping: Mapping,
    run_tag: u64,
    info: RunInfo,
    blocks: FoundBlocks,
    alive: bool,
    /// Whether the file system refused a store, which ended the recording.
    was_refused: bool,
}

impl RingReader {
    /// Opens a ring file and finds its blocks. Call [`sys::guard_mappings`] first, or a file that
    /// shrinks raises `SIGBUS`.
    pub fn open(path: &Path, access: Access) -> Result<Self> {
        let file = sys::open_existing(path, access == Access::Write).and_then(sys::above_stdio);
        let file = file.and_then(GuardedFile::new).context("open", path)?;
        let (identity, info) = read_description(&file, path)?;
        if file.metadata().context("examine", path)?.len() < layout::BLOCKS as u64 {
            return Err(Error::new(path, CUT_OFF));
        }
        let mapping = map(&file, access).context("map", path)?;
        let (run_tag, blocks) = (identity.run_tag(), FoundBlocks::default());
        let path = path.to_owned();
        let mut reader = Self {
            path,
            file,
            access,
            mapping,
            run_tag,
            info,
            blocks,
            alive: true,
            was_refused: false,
        };
        if reader.info.facts.is_empty() {
            reader.blocks.damage.push("the description of the run is damaged".to_owned());
        }
        reader.refresh()?;
        Ok(reader)
    }

    /// Asks again whether the program lives, then finds the blocks that it has added.
    pub fn refresh(&mut self) -> Result<()> {
        let was_alive = self.alive;
        self.alive = was_alive && sys::is_held(&self.file);
        self.find_new_blocks()?;
        if was_alive && !self.alive {
            let len = self.file.metadata().context("examine", &self.path)?.len();
            self.was_refused = layout::is_marked_as_refused(len, self.claimed_len());
        }
        let (claimed, size) = (self.claimed_len(), self.mapping.usable() as u64);
        if was_alive && !self.alive && claimed > size {
            self.blocks
                .damage
                .push(format!("the file is cut off: it has {size} of {claimed} bytes"));
        }
        Ok(())
    }

    /// Finds the blocks that were added. It makes no system call unless the file has grown.
    pub fn find_new_blocks(&mut self) -> Result<()> {
        self.check()?;
        if self.claimed_len() > self.mapping.usable() as u64 {
            let remap = |file: &File| map(file, self.access);
            self.mapping = self.file.with(&self.path, remap).context("map", &self.path)?;
        }
        self.blocks.scan(&self.file, &self.mapping, self.run_tag, self.alive);
        self.check()
    }

    fn claimed_len(&self) -> u64 {
        self.control().word(layout::control::LENGTH).acquire()
    }

    /// Fails if the file has shrunk, so that what was read since the last check may be zeros.
    pub fn check(&self) -> Result<()> {
        match self.mapping.is_lost() {
            true => Err(Error::new(&self.path, "shrank while it was being read")),
            false => Ok(()),
        }
    }

    /// The path that the file was opened by.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The open file.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// For a thread that keeps the file open inside the program: see [`GuardedFile::set_aside`].
    pub(crate) fn set_aside(&mut self) {
        self.file.set_aside();
    }

    /// What never changes in the run.
    pub fn info(&self) -> &RunInfo {
        &self.info
    }

    /// Whether the program held the file at the last [`refresh`](Self::refresh).
    pub fn is_alive(&self) -> bool {
        self.alive
    }

    /// The words that the program shares. Storing to them needs [`Access::Write`].
    pub fn control(&self) -> Control<'_> {
        Control::new(&self.mapping)
    }

    /// The file's mapping.
    pub fn mapping(&self) -> &Mapping {
        &self.mapping
    }

    /// The file's rings, by number.
    pub fn rings(&self) -> &BTreeMap<u32, Ring> {
        &self.blocks.rings
    }

    /// The chunk at bytes that a [`Ring`] lists.
    pub fn chunk(&self, bytes: &Range<usize>) -> Option<Chunk<'_, AtomicU64>> {
        Chunk::new(self.mapping.words(bytes.clone())?)
    }

    /// As [`Chunk::state`], for the chunk in `bytes`.
    pub fn chunk_state(&self, bytes: &Range<usize>) -> Option<ChunkState> {
        let known = self.blocks.final_states.get(&bytes.start).copied();
        known.unwrap_or_else(|| self.chunk(bytes)?.state())
    }

    /// As [`Chunk::read`], for the chunk in `bytes`.
    pub fn read_chunk(&self, bytes: &Range<usize>) -> Option<(ChunkState, Batch)> {
        let copy = (!self.alive).then(|| read_final_chunk(&self.file, bytes));
        // If the file has shrunk, the mapping is what notices.
        copy.flatten().or_else(|| self.chunk(bytes)?.read())
    }

    /// The catalog entries that were added since the last call. To have all that some records
    /// refer to, read the records, call [`find_new_blocks`](Self::find_new_blocks), then this.
    pub fn take_catalog(&mut self) -> Vec<u8> {
        self.blocks.take_catalog(&self.mapping)
    }

    /// All totals that can be read, and what is wrong with the rest.
    pub fn totals(&self) -> (Totals, Option<Malformed>) {
        self.blocks.totals(&self.mapping)
    }

    /// As [`totals`](Self::totals), in parts, which takes little memory: first what all threads share,
    /// then each lane.
    pub fn totals_by_lane(&self, visit: &mut dyn FnMut(Totals)) -> Option<Malformed> {
        self.blocks.totals_by_lane(&self.mapping, visit)
    }

    /// The first byte and the words of each `KEPT` block that has these contents.
    pub(crate) fn kept_blocks(
        &self,
        contents: Contents,
    ) -> impl Iterator<Item = (usize, &[AtomicU64])> {
        let blocks = self.blocks.kept.iter().filter(move |it| it.0 == contents);
        blocks.filter_map(|(_, bytes)| Some((bytes.start, self.mapping.words(bytes.clone())?)))
    }

    /// The run's status now. `written` is the sum, over the rings, of the newest chunk's
    /// `ring_first` and count: the caller knows which chunks it has read.
    pub fn status(&self, written: u64) -> Status {
        let mut status = self.control().status(self.alive, written);
        let blocks =
            self.blocks.totals.iter().filter_map(|bytes| self.mapping.words(bytes.clone()));
        status.dropped_updates =
            blocks.map(dropped::sum).fold(status.dropped_updates, u64::saturating_add);
        if self.was_refused {
            status.limits |= 1 << Limit::Refused as u8;
            status.ending.get_or_insert_with(|| Ending {
                kind: EndingKind::Shutdown,
                code: 0,
                tid: 0,
                address: 0,
                instruction: 0,
                at: self.info.start,
                text: String::new(),
            });
        }
        status
    }

    /// As [`status`](Self::status), with the open async spans.
    pub fn full_status(&self, written: u64) -> Status {
        Status { in_flight: self.in_flight(), ..self.status(written) }
    }

    /// The async spans that are open now.
    pub fn in_flight(&self) -> InFlight {
        let blocks = self.blocks.in_flight.iter().filter_map(|it| self.mapping.words(it.clone()));
        let unlisted = self.control().word(layout::control::UNLISTED_SPANS).get();
        InFlight::of(blocks, unlisted)
    }

    /// The stacks of overdue spans now. Their modules are in the catalog by then.
    pub fn stacks(&self) -> Stacks {
        let obstacles = self.control().word(layout::control::STACK_OBSTACLES).get();
        Stacks::of(self.kept_blocks(Contents::Stacks).map(|(_, block)| block), obstacles)
    }

    /// What was found damaged since the last call.
    pub fn take_damage(&mut self) -> Vec<String> {
        std::mem::take(&mut self.blocks.damage)
    }
}

fn map(file: &File, access: Access) -> io::Result<Mapping> {
    match usize::try_from(file.metadata()?.len()) {
        Ok(size @ layout::BLOCKS..) => Mapping::new(file, size, access),
        Ok(_) => Err(io::Error::other(format!("it {CUT_OFF}"))),
        Err(_) => Err(io::Error::other("it is too large")),
    }
}
