//! A frame's records, all or some, rebuilt from its columns.

use super::{
    PADDING, WRONG_LENGTH,
    frame::{Buffers, FrameColumns},
    numbers::Rows,
    outline::{Group, GroupOutline},
    rebuild::Loaded,
    spans::{self, Direction, EndCoder},
    timeline::{RowPlace, Timeline},
};
use crate::{
    batch::{Batch, BatchHead},
    record::{self, HEAD, Role, control},
    wire::Malformed,
};
use std::{io, ops::Range};

/// The most that a record's head can state.
const MAX_RECORD: u32 = 0x1fff;
/// The length of a record of the kind [`control::SKIPPED`].
const SKIP_LEN: usize = HEAD + 8;

/// Where fewer than one record in so many is kept, sorting those is quicker than passing all.
const SPARSE: usize = 16;

/// Which rows of a group become records.
#[derive(Clone, Copy, Debug)]
pub enum Keep<'a> {
    /// All rows.
    All,
    /// These rows, which are ascending.
    Rows(&'a [u32]),
}

/// A batch with this head, all of whose records are left out.
pub fn skipped(head: &BatchHead) -> Batch {
    let (mut bytes, count) = (Vec::new(), head.count.to_le_bytes());
    record::push(&mut bytes, control::SKIPPED, Role::Control, head.start_ticks, &[&count]);
    Batch { head: *head, bytes }
}

/// The rows of one group that are kept.
struct KeptGroup<'a> {
    outline: &'a GroupOutline,
    rows: Rows<'a>,
    columns: Vec<Loaded>,
    /// Where the group's rows are in [`Buffers::lens`].
    lens: Range<usize>,
    /// How many of the kept rows have been laid out.
    done: usize,
    /// How many of all the group's rows have been passed.
    passed: u32,
}

impl KeptGroup<'_> {
    /// The place of the kept row with this index.
    #[inline(always)]
    fn place(&self, index: usize, timeline: &Timeline) -> RowPlace {
        let row = self.rows.map_or(index, |rows| rows[index] as usize);
        timeline.places[self.outline.rows_before + row]
    }
}

impl FrameColumns<'_> {
    /// The frame's records. Numbered records that `keep` leaves out become [`control::SKIPPED`]
    /// records, with the ticks of the last of them. A frame without [groups](Self::groups) keeps all.
    pub fn batch<'k>(&mut self, keep: impl Fn(Group) -> Keep<'k>) -> io::Result<Batch> {
        if let Some(records) = self.records {
            return Ok(Batch { head: self.head, bytes: records.to_vec() });
        }
        self.read_timeline()?;
        let Buffers { timeline, rebuilder, lens, .. } = &mut *self.buffers;
        rebuilder.start(self.len);
        lens.clear();
        let mut groups = Vec::with_capacity(self.outline.groups.len());
        for outline in &self.outline.groups {
            let rows = match outline.group.role.is_numbered().then(|| keep(outline.group)) {
                Some(Keep::Rows(rows)) if rows.len() < outline.group.rows => Some(rows),
                _ => None,
            };
            let start = lens.len();
            lens.resize(start + rows.map_or(outline.group.rows, <[u32]>::len), 0);
            let columns =
                rebuilder.load(&mut self.data, &outline.columns, rows, &mut lens[start..])?;
            groups.push(KeptGroup {
                outline,
                rows,
                columns,
                lens: start..lens.len(),
                done: 0,
                passed: 0,
            });
        }
        let len = lens.iter().map(|&len| len as usize + HEAD).sum::<usize>();
        let is_whole = lens.len() == timeline.places.len();
        if len > self.len || is_whole && len < self.len {
            return Err(WRONG_LENGTH.into());
        }
        let skips = if is_whole { 0 } else { lens.len() + 1 };
        let mut bytes = vec![0; len + skips * SKIP_LEN + PADDING];
        let len = lay_out(&mut groups, timeline, lens, &mut bytes)?;
        let coder =
            EndCoder { head: &self.head, tick: self.outline.tick, direction: Direction::Decode };
        for group in &groups {
            let places = &mut lens[group.lens.clone()];
            let ends =
                if spans::is_end(group.outline.group.role) { places.to_vec() } else { Vec::new() };
            rebuilder.write(&group.columns, places, &mut bytes);
            for (index, (&start, &end)) in ends.iter().zip(&*places).enumerate() {
                let place = group.place(index, timeline);
                let times = &timeline.times[..place.numbered as usize];
                coder.rewrite(&mut bytes[start as usize..end as usize], place.low_ticks, times);
            }
        }
        bytes.truncate(len);
        Ok(Batch { head: self.head, bytes })
    }
}

/// Writes the heads, and replaces each row's length with where its payload starts. Returns the
/// length of all records.
fn lay_out(
    groups: &mut [KeptGroup<'_>],
    timeline: &Timeline,
    lens: &mut [u32],
    bytes: &mut [u8],
) -> Result<usize, Malformed> {
    let mut writer = HeadWriter { bytes, at: 0, numbered: 0, times: &timeline.times };
    let is_sparse = lens.len() < timeline.places.len() / SPARSE;
    let mut lay_out_until = |group: &mut KeptGroup<'_>, end: usize| {
        let Group { site, role, .. } = group.outline.group;
        for (index, len) in (group.done..end).zip(&mut lens[group.lens.start + group.done..]) {
            if *len > MAX_RECORD - HEAD as u32 {
                return Err(WRONG_LENGTH);
            }
            let place = group.place(index, timeline);
            writer.skip_to(place.numbered);
            writer.put(record::head(site, role, *len as usize, place.low_ticks.into()));
            writer.numbered += u32::from(role.is_numbered());
            writer.at += std::mem::replace(len, writer.at as u32) as usize;
        }
        group.done = end;
        Ok(())
    };
    if is_sparse {
        let mut order = Vec::new();
        for (at, group) in groups.iter().enumerate() {
            order.extend(
                (0..group.lens.len()).map(|index| (group.place(index, timeline).position, at)),
            );
        }
        order.sort();
        for (_, at) in order {
            let end = groups[at].done + 1;
            lay_out_until(&mut groups[at], end)?;
        }
    } else {
        for (at, len) in timeline.streaks() {
            let group = &mut groups[at];
            group.passed += len as u32;
            let end = group.rows.map_or(group.passed as usize, |rows| {
                group.done
                    + rows[group.done..].iter().take_while(|&&row| row < group.passed).count()
            });
            lay_out_until(group, end)?;
        }
    }
    writer.skip_to(timeline.times.len() as u32);
    Ok(writer.at)
}

struct HeadWriter<'a> {
    bytes: &'a mut [u8],
    at: usize,
    /// How many numbered records were written or skipped.
    numbered: u32,
    times: &'a [u32],
}

impl HeadWriter<'_> {
    #[inline(always)]
    fn put(&mut self, word: u64) {
        self.bytes[self.at..self.at + 8].copy_from_slice(&word.to_le_bytes());
        self.at += 8;
    }

    #[inline(always)]
    fn skip_to(&mut self, numbered: u32) {
        if numbered > self.numbered {
            let ticks = self.times[numbered as usize - 1];
            self.put(record::head(control::SKIPPED, Role::Control, 8, ticks.into()));
            self.put((numbered - self.numbered).into());
            self.numbered = numbered;
        }
    }
}
