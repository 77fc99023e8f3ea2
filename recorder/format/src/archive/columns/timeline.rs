//! Where each row of a frame stands among its records, and when.

use super::{WRONG_LENGTH, outline::Outline, pieces::BodyData};
use std::{io, ops::Range};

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
    /// The stretches of records of one group, in order: the group, and which of its rows.
    pub streaks: Vec<(u32, Range<u32>)>,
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
        self.read_streaks(outline, data)?;
        self.since.clear();
        for group in &outline.groups {
            group.ticks.read(data, None, &mut self.since)?;
        }
        self.places.resize(self.since.len(), RowPlace::default());
        self.times.resize(self.since.len(), 0);
        let mut next = RowPlace { low_ticks: start as u32, ..RowPlace::default() };
        for (group, rows) in &self.streaks {
            let group = &outline.groups[*group as usize];
            let rows =
                group.rows_before + rows.start as usize..group.rows_before + rows.end as usize;
            let is_numbered = u32::from(group.group.role.is_numbered());
            for (place, &since) in self.places[rows.clone()].iter_mut().zip(&self.since[rows]) {
                next.low_ticks = next.low_ticks.wrapping_add(since as u32);
                (*place, self.times[next.numbered as usize]) = (next, next.low_ticks);
                next.position += 1;
                next.numbered += is_numbered;
            }
        }
        self.times.truncate(next.numbered as usize);
        self.is_read = true;
        Ok(())
    }

    fn read_streaks(&mut self, outline: &Outline, data: &mut BodyData<'_>) -> io::Result<()> {
        self.streaks.clear();
        if let [only] = &outline.groups[..] {
            self.streaks.push((0, 0..only.group.rows as u32));
            return Ok(());
        }
        outline.order.read_all(data, &mut self.order)?;
        let mut taken = vec![0; outline.groups.len()];
        for streak in self.order.chunk_by(|a, b| a == b) {
            let group = usize::try_from(streak[0]).ok().and_then(|group| taken.get_mut(group));
            let taken = group.ok_or(WRONG_LENGTH)?;
            self.streaks.push((streak[0] as u32, *taken..*taken + streak.len() as u32));
            *taken += streak.len() as u32;
        }
        let is_stated = outline.groups.iter().map(|group| group.group.rows as u32).eq(taken);
        if is_stated { Ok(()) } else { Err(WRONG_LENGTH.into()) }
    }
}
