//! What the frames hold, records and totals aside. A reader ignores bytes after the fields it knows.

use crate::{
    backtrace::SignalStack,
    batch::{BatchHead, Thread},
    in_flight::InFlight,
    record::{Anchor, read_anchor, write_anchor},
    run::{Ending, EndingKind, FilterChange, RunInfo, Status, Stop},
    story,
    wire::{Malformed, Put, Reader},
};
use std::collections::BTreeMap;

/// The key of a fact that a run has in a snapshot whose filters may have left some of its events out.
pub const FILTERED_FACT: &str = "filtered";

/// The key of a fact that a run has in a snapshot which has left its values out.
pub const REDACTED_FACT: &str = "redacted";

/// By ring number: how many numbered records, from all its threads, have been archived or lost.
pub type Positions = BTreeMap<u32, u64>;

/// Introduces a run to a file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Opening {
    /// The run.
    pub info: RunInfo,
    /// Whether the file is a snapshot, which nothing is added to, from a ring file or otherwise.
    pub is_snapshot: bool,
    /// Whether other files may hold records of the run that this file lacks.
    pub is_excerpt: bool,
    /// The anchors that no batch carries.
    pub anchors: Vec<Anchor>,
    /// Where the drain stood, so that it can go on without the earlier segments.
    pub earlier: Positions,
}

impl Opening {
    /// Appends the opening to `out`.
    pub fn write(&self, out: &mut Vec<u8>) {
        self.info.write(out);
        out.put_u8(u8::from(self.is_snapshot) | u8::from(self.is_excerpt) << 1);
        write_anchors(&self.anchors, out);
        out.put_packed(self.earlier.len() as u64);
        self.earlier.iter().for_each(|(&ring, &records)| put_all(&[ring.into(), records], out));
    }

    /// Reads what [`write`](Self::write) wrote.
    pub fn read(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let (info, flags) = (RunInfo::read(reader)?, reader.u8()?);
        let anchors = reader.list(read_anchor)?;
        let earlier = reader.list(|r| Ok((r.number()?, r.packed()?)))?.into_iter().collect();
        Ok(Self { info, is_snapshot: flags & 1 != 0, is_excerpt: flags & 2 != 0, anchors, earlier })
    }
}

/// Where in a ring a batch ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// The ring's number.
    pub ring: u32,
    /// How many numbered records the ring had taken by then. Zero if that is not known.
    pub records: u64,
}

impl Origin {
    /// The origin of an [excerpt](crate::story), which comes from no ring.
    pub const EXCERPT: Self = Self { ring: u32::MAX, records: 0 };

    /// Moves the position of the origin's ring up to this origin.
    pub fn advance(self, positions: &mut Positions) {
        if self != Self::EXCERPT {
            let position = positions.entry(self.ring).or_default();
            *position = self.records.max(*position);
        }
    }
}

/// What a walk over a batch's records tells.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    /// The length of the records in bytes.
    pub len: usize,
    /// The counter at the batch's last record.
    pub end_ticks: u64,
    /// The anchors among the batch's records.
    pub anchors: Vec<Anchor>,
    /// The sites that the batch's records name, ascending; or none, if they are not listed.
    pub sites: Vec<u16>,
    /// The [names](crate::batch::names_among) that the batch's records give the thread.
    pub names: Box<[String]>,
    /// How many bytes at the end of the batch's body are [pieces](super::columns::Piece).
    pub pieces_len: usize,
}

/// The index entry of a batch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    /// The batch's thread, record numbers and start.
    pub head: BatchHead,
    /// Where in its ring the batch ends.
    pub origin: Origin,
    /// How much the batch holds, and until when.
    pub extent: Extent,
}

impl Summary {
    /// Appends the summary to `out`.
    pub fn write(&self, out: &mut Vec<u8>) {
        let Self { head, origin, extent } = self;
        head.thread.write(out);
        write_anchor(&head.anchor, out);
        let start = head.start_ticks.wrapping_sub(head.anchor.ticks);
        put_all(&[head.first, head.count, head.dropped, head.unlisted, start], out);
        put_all(&[origin.ring.into(), origin.records], out);
        let length = extent.end_ticks.wrapping_sub(head.start_ticks);
        put_all(&[extent.len as u64, length], out);
        write_anchors(&extent.anchors, out);
        out.put_packed(extent.sites.len() as u64);
        extent.sites.iter().for_each(|&site| out.put_packed(site.into()));
        if !extent.names.is_empty() || extent.pieces_len > 0 {
            out.put_packed(extent.names.len() as u64);
            extent.names.iter().for_each(|name| out.put_str(name));
        }
        if extent.pieces_len > 0 {
            out.put_packed(extent.pieces_len as u64);
        }
    }

    /// Reads what [`write`](Self::write) wrote.
    pub fn read(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let (thread, anchor) = (Thread::read(reader)?, read_anchor(reader)?);
        let head = BatchHead {
            thread,
            anchor,
            first: reader.packed()?,
            count: reader.packed()?,
            dropped: reader.packed()?,
            unlisted: reader.packed()?,
            start_ticks: anchor.ticks.wrapping_add(reader.packed()?),
        };
        let origin = Origin { ring: reader.number()?, records: reader.packed()? };
        let extent = Extent {
            len: reader.number()?,
            end_ticks: head.start_ticks.wrapping_add(reader.packed()?),
            anchors: reader.list(read_anchor)?,
            sites: reader.list(Reader::number)?,
            // Zeros are padding.
            names: match reader.0 {
                [] | [0, ..] => Box::default(),
                _ => reader.list(Reader::string)?.into(),
            },
            pieces_len: match reader.0 {
                [] | [0, ..] => 0,
                _ => reader.number()?,
            },
        };
        Ok(Self { head, origin, extent })
    }
}

/// Whether more of a run follows its status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub enum Closing {
    /// More may follow here, and the ring file may have the rest.
    #[default]
    Open,
    /// The file has all that it was meant to have.
    Whole,
    /// The run goes on in the next segment.
    Continued,
}

impl Closing {
    /// Reads the byte that stands for a closing.
    pub fn read(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let all = [Self::Open, Self::Whole, Self::Continued];
        Ok(all.get(usize::from(reader.u8()?)).copied().unwrap_or_default())
    }
}

/// When totals were sampled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Moment {
    /// The monotonic clock, in nanoseconds.
    pub mono: u64,
    /// The wall clock, in nanoseconds since 1970.
    pub wall: u64,
}

impl Moment {
    /// Appends the moment to `out`.
    pub fn write(&self, out: &mut Vec<u8>) {
        put_all(&[self.mono, self.wall], out);
    }

    /// Reads what [`write`](Self::write) wrote.
    pub fn read(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(Self { mono: reader.packed()?, wall: reader.packed()? })
    }
}

/// Appends a run's status.
pub fn write_status(status: &Status, out: &mut Vec<u8>) {
    out.put_u8(status.alive.into());
    put_all(&[status.written, status.dropped, status.dropped_updates, status.limits], out);
    out.put_packed(status.filters.len() as u64);
    for change in &status.filters {
        put_all(&[change.number, change.wall], out);
        out.put_str(&change.filter);
    }
    write_ending(status.ending.as_ref(), out);
    write_ending(status.open_signal.as_ref(), out);
    SignalStack::write(status.signal_stack.as_ref(), out);
    out.put_str(&status.stop.passed_on);
    out.put_str(&status.stop.ended_by);
    status.in_flight.write(out);
    story::write_list(&status.stories, out);
}

fn write_ending(ending: Option<&Ending>, out: &mut Vec<u8>) {
    out.put_u8(ending.map_or(0, |ending| ending.kind as u8));
    if let Some(ending) = ending {
        out.put(&ending.code.to_le_bytes());
        put_all(&[ending.tid.into(), ending.address, ending.instruction], out);
        write_anchor(&ending.at, out);
        out.put_str(&ending.text);
    }
}

/// Reads what [`write_status`] wrote.
pub fn read_status(reader: &mut Reader<'_>) -> Result<Status, Malformed> {
    Ok(Status {
        alive: reader.u8()? != 0,
        written: reader.packed()?,
        dropped: reader.packed()?,
        dropped_updates: reader.packed()?,
        limits: reader.packed()?,
        filters: reader.list(|r| {
            Ok(FilterChange { number: r.packed()?, wall: r.packed()?, filter: r.string()? })
        })?,
        ending: read_ending(reader)?,
        open_signal: if reader.0.is_empty() { None } else { read_ending(reader)? },
        signal_stack: if reader.0.is_empty() { None } else { SignalStack::read(reader)? },
        stop: match reader.0.is_empty() {
            true => Stop::default(),
            false => Stop { passed_on: reader.string()?, ended_by: reader.string()? },
        },
        in_flight: InFlight::read(reader)?,
        stories: story::read_list(reader)?,
    })
}

fn read_ending(reader: &mut Reader<'_>) -> Result<Option<Ending>, Malformed> {
    let Some(kind) = EndingKind::from_code(reader.u8()?.into()) else { return Ok(None) };
    Ok(Some(Ending {
        kind,
        code: reader.u32()? as i32,
        tid: reader.number()?,
        address: reader.packed()?,
        instruction: reader.packed()?,
        at: read_anchor(reader)?,
        text: reader.string()?,
    }))
}

fn write_anchors(anchors: &[Anchor], out: &mut Vec<u8>) {
    out.put_packed(anchors.len() as u64);
    anchors.iter().for_each(|anchor| write_anchor(anchor, out));
}

pub(super) fn put_all(numbers: &[u64], out: &mut Vec<u8>) {
    numbers.iter().for_each(|&number| out.put_packed(number));
}
