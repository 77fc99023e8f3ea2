//! Where each row of a frame stands among its records, and when.

use super::{
    WRONG_LENGTH,
    outline::{GroupOutline, Outline},
    pieces::BodyData,
};
use std::io;

/// One row's place.
#[derive(Clone, Copy, Default)]
pub(super) struct RowPlace {
    pub low_ticks: u32,
    /// How many records come before the row.
    pub position: u32,
    /// How many of those records are numbered.
    pub numbered: u32,
}

#[derive(Default)]
pub(super) struct Timeline {
    pub is_read: bool,
    /// By row, the groups one after another.
    pub places: Vec<RowPlace>,
    /// The low ticks of the numbered records, in order.
    pub times: Vec<u32>,
    /// The group of each record. It is empty if there is only one group.
    order: Vec<u64>,
    since: Vec<u64>,
}

impl Timeline {
    /// Reads the order of the records and their ticks, unless they were read already for this frame.
    pub fn read(
        &mut self,
        outline: &Outline,
        data: &mut BodyData<'_>,
        start: u64,
    ) -> io::Result<()> {
        if self.is_read {
            return Ok(());
        }
        self.since.clear();
        for group in &outline.groups {
            group.ticks.read(data, None, &mut self.since)?;
        }
        self.places.resize(self.since.len(), RowPlace::default());
        self.times.resize(self.since.len(), 0);
        let (places, times) = (&mut self.places[..], &mut self.times[..]);
        let mut next = RowPlace { low_ticks: start as u32, ..RowPlace::default() };
        let mut step = |place: &mut RowPlace, since: u64, is_numbered: bool| {
            next.low_ticks = next.low_ticks.wrapping_add(since as u32);
            (*place, times[next.numbered as usize]) = (next, next.low_ticks);
            next.position += 1;
            next.numbered += u32::from(is_numbered);
        };
        self.order.clear();
        if let [only] = &outline.groups[..] {
            let is_numbered = only.group.role.is_numbered();
            places
                .iter_mut()
                .zip(&self.since)
                .for_each(|(place, &since)| step(place, since, is_numbered));
        } else {
            outline.order.read_all(data, &mut self.order)?;
            let rows_of = |it: &GroupOutline| {
                (it.rows_before..it.rows_before + it.group.rows, it.group.role.is_numbered())
            };
            // The groups have as many rows as there are records, so none is left if none runs out.
            let (mut unplaced, since) =
                (Vec::from_iter(outline.groups.iter().map(rows_of)), &self.since[..]);
            for &group in &self.order {
                let group = usize::try_from(group).ok().and_then(|group| unplaced.get_mut(group));
                let (rows, is_numbered) = group.ok_or(WRONG_LENGTH)?;
                let row = rows.next().ok_or(WRONG_LENGTH)?;
                step(&mut places[row], since[row], *is_numbered);
            }
        }
        self.times.truncate(next.numbered as usize);
        self.is_read = true;
        Ok(())
    }

    /// The stretches of records of one group, in order: the group's index, and how many rows.
    pub fn streaks(&self) -> impl Iterator<Item = (usize, usize)> {
        let only =
            (self.order.is_empty() && !self.places.is_empty()).then_some((0, self.places.len()));
        self.order
            .chunk_by(|a, b| a == b)
            .map(|streak| (streak[0] as usize, streak.len()))
            .chain(only)
    }
}
