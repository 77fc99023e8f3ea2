//! The name, labels and unit of a total.

use super::{METRIC, write_entry};
use crate::wire::{Malformed, Reader};

/// The one label of the series that takes the updates of a name's label sets beyond its bound.
pub const OVERFLOW: (&str, &str) = ("overflow", "true");

/// What a metric's numbers measure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
#[non_exhaustive]
pub enum Unit {
    /// Just numbers.
    #[default]
    Plain,
    /// Time, in nanoseconds.
    Nanoseconds,
    /// Sizes, in bytes.
    Bytes,
}

/// How a metric's values are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
pub enum MetricKind {
    /// Added up.
    Counter,
    /// The last, the least and the greatest.
    Gauge,
    /// Counted in buckets.
    Histogram,
    /// A debug counter's count, skip and limit.
    DebugCounter,
    /// The durations in the histogram of this name whose futures were cancelled.
    Cancelled,
    /// A histogram of the longest poll of each span of this name.
    LongestPolls,
    /// A counter of the time inside the polls of the spans of this name.
    Busy,
    /// A metric without cells, which says that some span of this name had the outcome `unknown`.
    UnknownOutcomes,
    /// The durations in the histogram of this name that passed their deadlines.
    Missed,
    /// A gauge whose extremes are the least and the greatest deadline of the spans of this name.
    Deadlines,
    /// A counter of the spans of this name whose `start:` was refused.
    RefusedStarts,
    /// A counter of the spans of this name that ended with an error or a panic.
    Failed,
}

/// A name that totals are kept under.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Metric {
    /// The id by which cells name the metric. Never zero.
    pub id: u16,
    /// How the metric's values are kept.
    pub kind: MetricKind,
    /// What the values measure.
    pub unit: Unit,
    /// The metric's name.
    pub name: String,
    /// The metric's labels and their values, sorted.
    pub labels: Vec<(String, String)>,
}

impl Metric {
    /// Writes the entry of a metric without allocating.
    pub fn write<'b>(
        id: u16,
        kind: MetricKind,
        unit: Unit,
        name: &str,
        labels: &[(&str, &str)],
        buffer: &'b mut [u8],
    ) -> Option<&'b [u8]> {
        write_entry(buffer, METRIC, |out| {
            out.put(&id.to_le_bytes());
            out.put(&[unit as u8, kind as u8]);
            out.put_str(name);
            out.put_packed(labels.len() as u64);
            labels.iter().flat_map(|&(key, value)| [key, value]).for_each(|text| out.put_str(text));
            true
        })
    }

    /// Writes the entry of a metric that differs from that of `entry` only in id and kind.
    pub fn write_like<'b>(
        entry: &[u8],
        id: u16,
        kind: MetricKind,
        buffer: &'b mut [u8],
    ) -> Option<&'b [u8]> {
        let copy = buffer.get_mut(..entry.len())?;
        copy.copy_from_slice(entry);
        copy[5..7].copy_from_slice(&id.to_le_bytes());
        copy[8] = kind as u8;
        Some(copy)
    }

    /// The bytes of an entry that are equal for metrics that add up: kind, name and labels.
    pub fn identity(entry: &[u8]) -> &[u8] {
        &entry[8..]
    }

    /// Whether a metric's entry has this unit.
    pub fn has_unit(entry: &[u8], unit: Unit) -> bool {
        entry[7] == unit as u8
    }

    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Option<Self>, Malformed> {
        use MetricKind::*;
        let id = reader.u16()?;
        let units = [Unit::Plain, Unit::Nanoseconds, Unit::Bytes];
        let unit = units.get(usize::from(reader.u8()?)).copied().unwrap_or_default();
        let kinds = [
            Counter,
            Gauge,
            Histogram,
            DebugCounter,
            Cancelled,
            LongestPolls,
            Busy,
            UnknownOutcomes,
            Missed,
            Deadlines,
            RefusedStarts,
            Failed,
        ];
        let kind = kinds.get(usize::from(reader.u8()?)).copied();
        let name = reader.string()?;
        let labels = reader.list(|reader| Ok((reader.string()?, reader.string()?)))?;
        Ok(kind.map(|kind| Self { id, kind, unit, name, labels }))
    }
}
