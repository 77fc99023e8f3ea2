//! From records to a body.

use super::{
    PADDING, layout,
    memory::Memory,
    op,
    pieces::{BodyParts, BodyWriter, PiecePacker},
    predict::NumberWriter,
    spans::{self, Direction, EndCoder, TICK_FRACTION},
    split::{RunBuffers, Splitter},
    word_at,
};
use crate::{
    archive::parts::Extent,
    batch::{Batch, BatchHead, names_among},
    catalog::Catalog,
    record::{Anchor, HEAD, Record, Role, control},
    wire::{Put, Reader},
};

/// The least length of a batch that is split into columns. Shorter batches are smaller as they are.
const MIN_SPLIT: usize = 160;
/// The least length of a batch whose sites are listed. Shorter batches are quicker to read than a list
/// of their sites is worth.
const MIN_INDEXED: usize = 4 << 10;
/// The fewest records of a frame that has pieces. With fewer, a frame is read whole as quickly as in
/// parts, and is smaller in one.
const MIN_PIECED: u64 = 1024;
/// The least length of a piece. A shorter stretch does not repay a checksum and a read of its own.
const MIN_PIECE: usize = 256;
/// The most sites that a batch's summary lists.
const MAX_LISTED: usize = 256;
/// The bits of a record's head that name its group: the site and the role.
const KIND: u32 = 0xe000_ffff;

/// After so many records of one kind in a row, more are expected.
const STREAK: u32 = 8;
/// How many records of such a streak are taken at a time.
const STRIDE: usize = 255;

/// The records of one site and role. Each list has an item for each of them.
#[derive(Default)]
struct GroupRecords {
    kind: u32,
    /// Where each record's payload starts.
    starts: Vec<u32>,
    ends: Vec<u32>,
    /// Each record's ticks since the record before it, of any group.
    ticks: Vec<u64>,
}

impl GroupRecords {
    /// Each record, and where its payload starts.
    fn records<'a>(&self, bytes: &'a [u8]) -> impl DoubleEndedIterator<Item = (u32, Record<'a>)> {
        self.starts.iter().filter_map(|&start| {
            Some((start, Record::read(&mut Reader(bytes.get(start as usize - HEAD..)?)).ok()?))
        })
    }

    fn first<'a>(&self, bytes: &'a [u8]) -> Option<Record<'a>> {
        self.records(bytes).next().map(|(_, record)| record)
    }

    /// Adds the records from `at` on while they are of this group's kind. Returns where they end.
    #[inline(always)]
    fn add_records(&mut self, bytes: &[u8], mut at: usize, last_ticks: &mut u32) -> usize {
        let mut count = 0;
        while let Some(head) = head_at(bytes, at).filter(|&head| head as u32 & KIND == self.kind) {
            if count >= STREAK {
                at = self.add_streak(bytes, at, last_ticks);
                continue;
            }
            let (end, ticks) = (at + length_in(head as u32), (head >> 32) as u32);
            self.starts.push((at + HEAD) as u32);
            self.ends.push(end as u32);
            self.ticks.push(since(std::mem::replace(last_ticks, ticks), ticks));
            (at, count) = (end, count + 1);
        }
        at
    }

    /// Adds some of the records from `start` on that are of this group's kind, and returns where they
    /// end.
    #[inline(never)]
    fn add_streak(&mut self, bytes: &[u8], start: usize, last_ticks: &mut u32) -> usize {
        let (mut ends, mut ticks) = ([start as u32; STRIDE + 1], [*last_ticks; STRIDE + 1]);
        let (shape, mut count, mut at) = (word_at(bytes, start) as u32, 0, start);
        // While the length stays the same, finding the next record need not wait for a load.
        for record in bytes[start..].chunks_exact(length_in(shape).max(HEAD)).take(STRIDE) {
            let head = word_at(record, 0);
            if head as u32 != shape {
                break;
            }
            (count, at) = (count + 1, at + record.len());
            (ends[count], ticks[count]) = (at as u32, (head >> 32) as u32);
        }
        while count < STRIDE
            && let Some(head) = head_at(bytes, at).filter(|&head| head as u32 & KIND == self.kind)
        {
            (count, at) = (count + 1, at + length_in(head as u32));
            (ends[count], ticks[count]) = (at as u32, (head >> 32) as u32);
        }
        *last_ticks = ticks[count];
        self.ticks
            .extend(ticks[..count].iter().zip(&ticks[1..]).map(|(&old, &new)| since(old, new)));
        self.starts.extend(ends[..count].iter().map(|&end| end + HEAD as u32));
        self.ends.extend(&ends[1..=count]);
        at
    }
}

/// The head at `at`, if a whole record is there.
#[inline(always)]
fn head_at(bytes: &[u8], at: usize) -> Option<u64> {
    let rest = bytes.get(at..)?;
    let head = u64::from_le_bytes(*rest.first_chunk()?);
    (HEAD..=rest.len()).contains(&length_in(head as u32)).then_some(head)
}

/// The length in a record's *shape*, which is the low half of its head.
fn length_in(shape: u32) -> usize {
    (shape >> 16 & 0x1fff) as usize
}

/// The signed difference of two records' ticks.
#[inline(always)]
fn since(old: u32, new: u32) -> u64 {
    new.wrapping_sub(old) as i32 as u64
}

/// A batch's body, and what its summary should say.
pub struct EncodedBatch<'a> {
    /// The front of the body, which the frame compresses and checks.
    pub front: &'a [u8],
    /// The rest of the body, as it is stored.
    pub pieces: &'a [u8],
    /// Ascending offsets in the front where the bytes change in character, and so an entropy coder
    /// should start afresh.
    pub cuts: &'a [usize],
    /// How much the batch held, and until when.
    pub extent: Extent,
}

/// Turns batches into bodies, and keeps its buffers between them.
#[derive(Default)]
pub struct ColumnEncoder {
    /// By site and role, the number of a group. The number is stale unless that group has this site and
    /// role.
    places: Vec<u32>,
    groups: Vec<GroupRecords>,
    /// An empty group, kept for its memory.
    spare: GroupRecords,
    /// The group of each record, once there are two groups.
    order: Vec<u64>,
    offsets: Vec<u32>,
    values: Vec<u64>,
    numbers: NumberWriter,
    runs: RunBuffers,
    memory: Memory,
    parts: BodyParts,
    front: Vec<u8>,
}

impl ColumnEncoder {
    /// Encodes a batch of at most [`MAX_BATCH`](super::MAX_BATCH) bytes, and leaves it without
    /// records. The catalog and the length of a tick in nanoseconds only make the result smaller.
    pub fn encode(
        &mut self,
        batch: &mut Batch,
        catalog: &Catalog,
        tick: f64,
        packer: &mut dyn PiecePacker,
    ) -> EncodedBatch<'_> {
        let Batch { head, bytes } = batch;
        self.parts.rewind([0; 4]);
        self.front.clear();
        let is_whole = self.group(bytes, head.start_ticks as u32) == bytes.len();
        let mut extent = self.extent(head, bytes);
        if is_whole && bytes.len() >= MIN_INDEXED {
            extent.sites = self.sites();
        }
        if is_whole && bytes.len() >= MIN_SPLIT {
            let tick = (tick * f64::from(1 << TICK_FRACTION)) as u32;
            let mut firsts = self.groups.iter().filter_map(|group| group.first(bytes));
            let has_ends = firsts.any(|first| spans::is_end(first.role));
            if has_ends {
                EndCoder { head, tick, direction: Direction::Encode }.rewrite_all(bytes);
            }
            self.split(bytes, catalog, tick, packer);
            if self.front.len() + self.parts.pieces.len() > bytes.len() {
                self.front.clear();
                self.parts.rewind([0; 4]);
                if has_ends {
                    EndCoder { head, tick, direction: Direction::Decode }.rewrite_all(bytes);
                }
            }
        }
        if self.front.is_empty() {
            self.front.put_u8(layout::RECORDS);
            self.front.put(bytes);
        }
        bytes.clear();
        let BodyParts { cuts, pieces, .. } = &self.parts;
        extent.pieces_len = pieces.len();
        EncodedBatch { front: &self.front, pieces, cuts, extent }
    }

    /// Sorts the records into groups. Returns how many bytes are whole records.
    fn group(&mut self, bytes: &[u8], mut last_ticks: u32) -> usize {
        let largest = self.groups.drain(..).max_by_key(|group| group.starts.capacity());
        self.spare = largest.unwrap_or_default();
        self.spare.starts.clear();
        self.spare.ends.clear();
        self.spare.ticks.clear();
        self.order.clear();
        let mut at = 0;
        while let Some(head) = head_at(bytes, at) {
            let place = self.place(head as u32 & KIND);
            let group = &mut self.groups[place];
            let before = group.starts.len();
            at = group.add_records(bytes, at, &mut last_ticks);
            let count = group.starts.len() - before;
            if self.groups.len() > 1 {
                self.order.extend(std::iter::repeat_n(place as u64, count));
            }
        }
        at
    }

    #[inline]
    fn place(&mut self, kind: u32) -> usize {
        let key = kind.rotate_left(3) as usize;
        let known = self.places.get(key).map(|&place| place as usize);
        let is_current = |&place: &usize| self.groups.get(place).is_some_and(|g| g.kind == kind);
        known.filter(is_current).unwrap_or_else(|| {
            self.places.resize(self.places.len().max(key + 1), 0);
            self.places[key] = self.groups.len() as u32;
            if let [only] = &self.groups[..] {
                self.order.resize(only.starts.len(), 0);
            }
            self.groups.push(GroupRecords { kind, ..std::mem::take(&mut self.spare) });
            self.groups.len() - 1
        })
    }

    fn sites(&self) -> Vec<u16> {
        let named = self.groups.iter().filter(|group| group.kind >> 29 != Role::Control as u32);
        let mut sites: Vec<u16> = named.map(|group| group.kind as u16).collect();
        sites.sort_unstable();
        sites.dedup();
        if sites.len() <= MAX_LISTED { sites } else { Vec::new() }
    }

    fn extent(&self, head: &BatchHead, bytes: &[u8]) -> Extent {
        let mut extent = Extent { len: bytes.len(), ..Extent::default() };
        let (mut last_anchor, mut last_numbered) = ((0, head.anchor), None::<(u32, u32)>);
        let mut anchors = Vec::new();
        for group in &self.groups {
            let records = group.records(bytes);
            match group.first(bytes).map(|first| (first.role, first.site)) {
                Some((Role::Control, control::ANCHOR)) => anchors.extend(
                    records.filter_map(|(at, record)| Some((at, record.parse::<Anchor>().ok()?.0))),
                ),
                Some((Role::Control, control::THREAD_NAME)) => {
                    extent.names = names_among(records.map(|(_, record)| record)).into();
                }
                Some((role, _)) if role.is_numbered() => {
                    let last = records.rev().map(|(at, record)| (at, record.low_ticks)).next();
                    last_numbered = last_numbered.max(last);
                }
                _ => {}
            }
        }
        extent.end_ticks = last_numbered.map_or(head.start_ticks, |(last, low_ticks)| {
            last_anchor =
                anchors.iter().rfind(|(at, _)| *at < last).copied().unwrap_or(last_anchor);
            last_anchor.1.widen(low_ticks)
        });
        extent.anchors = anchors.into_iter().map(|(_, anchor)| anchor).collect();
        extent.anchors.retain(|anchor| *anchor != head.anchor);
        extent.anchors.dedup();
        extent
    }

    fn split(
        &mut self,
        bytes: &mut Vec<u8>,
        catalog: &Catalog,
        tick: u32,
        packer: &mut dyn PiecePacker,
    ) {
        bytes.extend([0; PADDING]);
        let Self { groups, order, offsets, values, numbers, runs, memory, parts, .. } = self;
        let records = groups.iter().map(|group| group.starts.len() as u64).sum();
        let min_piece = if records < MIN_PIECED { bytes.len() } else { MIN_PIECE };
        let mut out = BodyWriter { parts, memory, packer, min_piece };
        [tick.into(), records, groups.len() as u64, min_piece as u64]
            .into_iter()
            .for_each(|number| out.put_packed(number));
        // No record is of the site 0.
        out.memory.start_group(0);
        // A column of zeros is the same at any length.
        numbers.write(if order.is_empty() { &[0] } else { order }, &mut out);
        let fuel = 8 * bytes.len();
        let mut splitter =
            Splitter { bytes, values, numbers, runs, out, number: None, fuel, depth: 0 };
        for group in groups {
            let Some(Record { site, role, .. }) = group.first(bytes) else { continue };
            let out = &mut splitter.out;
            out.memory.start_group(group.kind);
            out.parts.outline.put(&site.to_le_bytes());
            out.put_u8(role as u8);
            out.put_packed(group.starts.len() as u64);
            splitter.numbers.write(&group.ticks, out);
            let mark = out.parts.mark();
            offsets.clone_from(&group.starts);
            let fits = split_payloads(&mut splitter, site, role, catalog, offsets, &group.ends);
            if fits.is_none() || *offsets != group.ends {
                splitter.out.parts.rewind(mark);
                splitter.rest(&group.starts, &group.ends);
            }
            splitter.out.put_u8(op::END);
        }
        bytes.truncate(bytes.len() - PADDING);
        self.front.put_u8(layout::PIECES);
        self.front.put_bytes(&self.parts.outline);
        self.parts.cuts.iter_mut().for_each(|cut| *cut += self.front.len());
        self.front.put(&self.parts.data);
    }
}

fn split_payloads(
    splitter: &mut Splitter<'_>,
    site: u16,
    role: Role,
    catalog: &Catalog,
    at: &mut [u32],
    ends: &[u32],
) -> Option<()> {
    let lengths: &[u8] = match (role, site) {
        (Role::Event | Role::Begin | Role::AsyncBegin, _) => {
            let site = catalog.site(site)?;
            let mut fields = site.fields.iter();
            return fields.try_for_each(|field| splitter.value(&site.types, field.type_id, at, 0));
        }
        (Role::End, _) => &[4, 8, 8],
        (Role::AsyncEnd, _) => &[4, 8, 8, 4, 4, 8, 8, 8, 4, 4],
        (Role::Control, control::ENTER | control::LEAVE | control::INSIDE) => &[8, 4, 4, 8],
        (Role::Control, control::ANCHOR) => &[8, 8, 8],
        (Role::Control, control::CPU_TIME | control::SKIPPED) => &[8],
        _ => return None,
    };
    // These records may stop early, or go on.
    let mut shared = at.iter().zip(ends).map(|(start, end)| end - start).min()?;
    for &len in lengths {
        let Some(left) = shared.checked_sub(len.into()) else { break };
        splitter.fixed(len, len.into(), false, at);
        shared = left;
    }
    if at != ends {
        splitter.rest(at, ends);
        at.copy_from_slice(ends);
    }
    Some(())
}
