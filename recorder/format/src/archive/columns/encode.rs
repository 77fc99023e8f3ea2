//! From records to a body.

use super::{
    BodyWriter, PADDING,
    fields::Splitter,
    layout, numbers, op,
    spans::{self, Direction, TICK_FRACTION},
};
use crate::{
    archive::parts::Extent,
    batch::{Batch, BatchHead},
    catalog::Catalog,
    record::{Anchor, HEAD, Record, Role, control},
    wire::{Put, Reader},
};

/// Shorter batches are smaller as they are.
const MIN_SPLIT: usize = 160;
/// Shorter batches are quicker to read than a list of their sites is worth.
const MIN_INDEXED: usize = 4 << 10;
/// The most sites in that list.
const MAX_LISTED: usize = 256;
/// The bits of a record's head that name its group: the site and the role.
const KIND: u32 = 0xe000_ffff;

/// One record of a group.
#[derive(Clone, Copy)]
struct Row {
    start: u32,
    end: u32,
    /// Since the record before it, of any group.
    ticks: u32,
}

/// The records of one site and role.
struct Group {
    kind: u32,
    rows: Vec<Row>,
}

impl Group {
    fn first<'a>(&self, bytes: &'a [u8]) -> Option<Record<'a>> {
        self.rows.first().and_then(|row| row.record(bytes))
    }
}

impl Row {
    fn record(self, bytes: &[u8]) -> Option<Record<'_>> {
        Record::read(&mut Reader(bytes.get(self.start as usize..)?)).ok()
    }
}

/// A batch's body, and what its summary should say.
pub struct EncodedBatch<'a> {
    /// The body.
    pub body: &'a [u8],
    /// Ascending offsets in it where the bytes change in character, and so an entropy coder
    /// should start afresh.
    pub cuts: &'a [usize],
    /// How much the batch held, and until when.
    pub extent: Extent,
}

/// Turns batches into bodies, and keeps its buffers between them.
#[derive(Default)]
pub struct ColumnEncoder {
    /// By site and role, the number of a group. It is stale unless that group has this kind.
    places: Vec<u32>,
    groups: Vec<Group>,
    spare_rows: Vec<Row>,
    /// The group of each record, once there are two.
    order: Vec<u64>,
    offsets: Vec<u32>,
    values: Vec<u64>,
    numbers: numbers::NumberWriter,
    out: BodyWriter,
    body: Vec<u8>,
}

impl ColumnEncoder {
    /// Encodes a batch of at most [`MAX_BATCH`](super::MAX_BATCH) bytes, and leaves it without
    /// records. The catalog and the length of a tick in nanoseconds only make the result smaller.
    pub fn encode(&mut self, batch: &mut Batch, catalog: &Catalog, tick: f64) -> EncodedBatch<'_> {
        let Batch { head, bytes } = batch;
        self.out.rewind([0; 3]);
        self.body.clear();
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
                spans::rewrite(bytes, head, tick, Direction::Encode);
            }
            self.split(bytes, catalog, tick);
            if self.body.len() > bytes.len() {
                self.body.clear();
                self.out.cuts.clear();
                if has_ends {
                    spans::rewrite(bytes, head, tick, Direction::Decode);
                }
            }
        }
        if self.body.is_empty() {
            self.body.put_u8(layout::RECORDS);
            self.body.put(bytes);
        }
        bytes.clear();
        EncodedBatch { body: &self.body, cuts: &self.out.cuts, extent }
    }

    /// Sorts the records into groups. Returns how many bytes are whole records.
    fn group(&mut self, bytes: &[u8], mut last_ticks: u32) -> usize {
        let rows = self.groups.drain(..).map(|group| group.rows);
        self.spare_rows = rows.max_by_key(Vec::capacity).unwrap_or_default();
        self.spare_rows.clear();
        self.order.clear();
        let mut at = 0;
        while let Some(&[a, b, c, d, ..]) = bytes[at..].first_chunk::<HEAD>() {
            let shape = u32::from_le_bytes([a, b, c, d]);
            let len = (shape >> 16 & 0x1fff) as usize;
            if len < HEAD || len > bytes.len() - at {
                break;
            }
            let place = self.place(shape & KIND);
            let rows = &mut self.groups[place].rows;
            let before = rows.len();
            // While records repeat their length, finding the next need not wait for a load.
            while let Some(&head) = bytes.get(at..at + len).and_then(<[u8]>::first_chunk)
                && let head = u64::from_le_bytes(head)
                && head as u32 == shape
            {
                let ticks = (head >> 32) as u32;
                let since = ticks.wrapping_sub(last_ticks);
                rows.push(Row { start: at as u32, end: (at + len) as u32, ticks: since });
                (at, last_ticks) = (at + len, ticks);
            }
            let count = rows.len() - before;
            if self.groups.len() > 1 {
                if self.order.is_empty() {
                    self.order.resize(self.groups[0].rows.len(), 0);
                }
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
            self.groups.push(Group { kind, rows: std::mem::take(&mut self.spare_rows) });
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
            let records = group.rows.iter().filter_map(|row| Some((row.start, row.record(bytes)?)));
            match group.first(bytes).map(|first| (first.role, first.site)) {
                Some((Role::Control, control::ANCHOR)) => anchors.extend(
                    records.filter_map(|(at, record)| Some((at, record.parse::<Anchor>().ok()?.0))),
                ),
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

    fn split(&mut self, bytes: &mut Vec<u8>, catalog: &Catalog, tick: u32) {
        bytes.extend([0; PADDING]);
        let Self { groups, order, offsets, values, numbers, out, .. } = self;
        let records = groups.iter().map(|group| group.rows.len() as u64).sum();
        [tick.into(), records, groups.len() as u64]
            .into_iter()
            .for_each(|number| out.outline.put_packed(number));
        // A column of zeros is the same at any length.
        numbers.write(if order.is_empty() { &[0] } else { order }, out);
        let mut splitter =
            Splitter { bytes, values, numbers, out, fuel: 8 * bytes.len(), depth: 0 };
        for group in groups {
            let Some(Record { site, role, .. }) = group.first(bytes) else { continue };
            splitter.out.outline.put(&site.to_le_bytes());
            splitter.out.outline.put_u8(role as u8);
            splitter.values.clear();
            splitter.values.extend(group.rows.iter().map(|row| row.ticks as i32 as u64));
            splitter.numbers.write(splitter.values, splitter.out);

            let starts = group.rows.iter().map(|row| row.start + HEAD as u32);
            let ends = group.rows.iter().map(|row| row.end);
            let mark = splitter.out.mark();
            offsets.clear();
            offsets.extend(starts.clone());
            let fits = split_payloads(&mut splitter, (site, role), catalog, offsets).is_some();
            let differences = offsets.iter().zip(ends.clone()).map(|(at, end)| at ^ end);
            if !fits || differences.fold(0, |all, bits| all | bits) != 0 {
                splitter.out.rewind(mark);
                splitter.rest(&starts.collect::<Vec<u32>>(), ends);
            }
            splitter.out.outline.put_u8(op::END);
        }
        bytes.truncate(bytes.len() - PADDING);
        self.body.put_u8(layout::COLUMNS);
        self.body.put_bytes(&out.outline);
        out.cuts.iter_mut().for_each(|cut| *cut += self.body.len());
        self.body.put(&out.data);
    }
}

fn split_payloads(
    splitter: &mut Splitter<'_>,
    (site, role): (u16, Role),
    catalog: &Catalog,
    at: &mut [u32],
) -> Option<()> {
    let lengths: &[u8] = match (role, site) {
        (Role::Event | Role::Begin | Role::AsyncBegin, _) => {
            let site = catalog.site(site)?;
            let mut fields = site.fields.iter();
            return fields.try_for_each(|field| splitter.value(&site.types, field.type_id, at, 0));
        }
        (Role::End | Role::AsyncEnd, _) => &[4, 8, 8],
        (Role::Control, control::ANCHOR) => &[8, 8, 8],
        (Role::Control, control::CPU_TIME | control::SKIPPED) => &[8],
        _ => return None,
    };
    lengths.iter().for_each(|&len| splitter.fixed(len, len.into(), false, at));
    Some(())
}
