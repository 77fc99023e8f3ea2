//! An open frame of events: its groups, and the numbers and times of their rows.

use super::{
    MAX_BATCH, WRONG_LENGTH, layout,
    outline::{Column, Group, Outline, Shape},
    pieces::{BodyData, PieceReader},
    rebuild::Rebuilder,
    spans::{self, Direction, EndCoder},
    timeline::Timeline,
};
use crate::{
    batch::BatchHead,
    record::{Anchor, End, Role, control},
    wire::{Malformed, Reader},
};
use std::io;

/// How many columns an [`End`] takes.
pub(super) const END_COLUMNS: usize = 3;

/// Opens bodies, and keeps its buffers between them.
#[derive(Default)]
pub struct ColumnDecoder {
    unpacked: Vec<u8>,
    buffers: Buffers,
}

#[derive(Default)]
pub(super) struct Buffers {
    pub timeline: Timeline,
    pub rebuilder: Rebuilder,
    pub values: Vec<u64>,
    pub narrow: Vec<u32>,
    /// By row: first the length of its bytes, then where its next value goes.
    pub lens: Vec<u32>,
}

/// A frame of events whose columns are read only when they are asked for.
///
/// Damage is an error of kind [`InvalidData`](io::ErrorKind::InvalidData). Whatever the body holds,
/// each call's time and memory are bounded by the length of its records.
pub struct FrameColumns<'a> {
    pub(super) head: BatchHead,
    /// The length of the frame's records.
    pub(super) len: usize,
    /// The records, if the body has them as they are. The outline is then empty.
    pub(super) records: Option<&'a [u8]>,
    pub(super) outline: Outline,
    pub(super) data: BodyData<'a>,
    pub(super) buffers: &'a mut Buffers,
}

/// A row's place in its thread, as in a [`Step`](crate::batch::Step).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The number of the row's record. If that record has none, the number of the next record.
    pub number: u64,
    /// The row's whole counter value.
    pub ticks: u64,
}

impl ColumnDecoder {
    /// Opens the body of a batch with this head, whose records are said to take `len` bytes.
    pub fn open<'a>(
        &'a mut self,
        head: &BatchHead,
        len: usize,
        front: &'a [u8],
        pieces: impl PieceReader + 'a,
    ) -> io::Result<FrameColumns<'a>> {
        let (mut reader, mut records) = (Reader(front), None);
        let layout = reader.u8()?;
        let outline = match layout {
            _ if len > MAX_BATCH => Err(Malformed("a block is longer than 2 MiB"))?,
            layout::RECORDS if reader.0.len() == len => {
                records = Some(reader.0);
                None
            }
            layout::COLUMNS | layout::PIECES if front.len() <= len => Some(Reader(reader.bytes()?)),
            layout::RECORDS | layout::COLUMNS | layout::PIECES => Err(WRONG_LENGTH)?,
            _ => Err(Malformed("a block is laid out in an unknown way"))?,
        };
        let (pieces, unpacked) = (Box::new(pieces), &mut self.unpacked);
        let mut data = BodyData { front: reader.0, pieces, unpacked };
        let read = |outline| Outline::read(outline, layout == layout::PIECES, len, &mut data);
        let outline = outline.map(read).transpose()?.unwrap_or_default();
        self.buffers.timeline.is_read = false;
        Ok(FrameColumns { head: *head, len, records, outline, data, buffers: &mut self.buffers })
    }
}

impl FrameColumns<'_> {
    /// The batch's head: which thread wrote the frame's records, their numbers, and their start.
    pub fn head(&self) -> &BatchHead {
        &self.head
    }

    /// The frame's groups, unless it is too small for columns and has only a [`batch`](Self::batch).
    pub fn groups(&self) -> Option<Vec<Group>> {
        self.records.is_none().then(|| self.outline.groups.iter().map(|it| it.group).collect())
    }

    pub(super) fn read_timeline(&mut self) -> io::Result<()> {
        self.buffers.timeline.read(&self.outline, &mut self.data, self.head.start_ticks)
    }

    /// Replaces `out` with the place of each row of `group`.
    pub fn places(&mut self, group: Group, out: &mut Vec<Place>) -> io::Result<()> {
        self.read_timeline()?;
        let (anchors, skips) = (self.controls(control::ANCHOR)?, self.controls(control::SKIPPED)?);
        let (mut anchors, mut skips) = (&anchors[..], &skips[..]);
        let (mut anchor, mut first) = (self.head.anchor, self.head.first);
        let rows_before = self.outline.groups[group.index].rows_before;
        let mut rest = &self.buffers.timeline.places[rows_before..][..group.rows];
        out.clear();
        while let Some(row) = rest.first() {
            // An anchor is in force at its own record, and a skip only after its own.
            while let [(at, ticks), later @ ..] = anchors
                && *at <= row.position
            {
                (anchor, anchors) = (Anchor { ticks: *ticks, ..anchor }, later);
            }
            while let [(at, count), later @ ..] = skips
                && *at < row.position
            {
                (first, skips) = (first.saturating_add(*count), later);
            }
            let changes =
                anchors.first().map(|it| it.0).into_iter().chain(skips.first().map(|it| it.0 + 1));
            let change = changes.min().unwrap_or(u32::MAX);
            let rows;
            (rows, rest) = rest.split_at(rest.partition_point(|row| row.position < change));
            out.extend(rows.iter().map(|row| Place {
                number: first.saturating_add(row.numbered.into()),
                ticks: anchor.widen(row.low_ticks),
            }));
        }
        Ok(())
    }

    /// The position and the first word of each control record of this kind, in order.
    fn controls(&mut self, kind: u16) -> io::Result<Vec<(u32, u64)>> {
        let (Buffers { timeline, values, .. }, mut found) = (&mut *self.buffers, Vec::new());
        for group in &self.outline.groups {
            if (group.group.role, group.group.site) == (Role::Control, kind) {
                let Some(Column { numbers, shape: Shape::Fixed(8) }) = group.columns.first() else {
                    return Err(Malformed::SHORT.into());
                };
                numbers.read_all(&mut self.data, values)?;
                let positions = timeline.places[group.rows_before..].iter().map(|it| it.position);
                found.extend(positions.zip(values.iter().copied()));
            }
        }
        found.sort_unstable();
        Ok(found)
    }

    /// Replaces `out` with what each row of a group of ends says. Returns false if the group does not
    /// have its ends in columns.
    pub fn ends(&mut self, group: Group, out: &mut Vec<End>) -> io::Result<bool> {
        self.read_timeline()?;
        let Buffers { timeline, values, .. } = &mut *self.buffers;
        let outline = &self.outline.groups[group.index];
        let Some(columns) = outline.columns.first_chunk::<END_COLUMNS>() else { return Ok(false) };
        let shapes = columns.each_ref().map(|column| &column.shape);
        if !spans::is_end(group.role)
            || !matches!(shapes, [Shape::Fixed(4), Shape::Fixed(8), Shape::Fixed(8)])
        {
            return Ok(false);
        }
        values.clear();
        for column in columns {
            column.numbers.read(&mut self.data, None, values)?;
        }
        let [threads, begins, durations] =
            [0, 1, 2].map(|at| &values[at * group.rows..][..group.rows]);
        let coder =
            EndCoder { head: &self.head, tick: self.outline.tick, direction: Direction::Decode };
        out.clear();
        out.extend((0..group.rows).zip(&timeline.places[outline.rows_before..]).map(
            |(row, place)| {
                let end = End {
                    thread: threads[row] as u32,
                    begin: begins[row],
                    duration: durations[row],
                };
                coder.convert(end, place.low_ticks, &timeline.times[..place.numbered as usize])
            },
        ));
        Ok(true)
    }
}
