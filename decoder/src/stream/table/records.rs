//! Gathering a batch's records into the groups of a table.

use super::Group;
use ringtape_format::{
    batch::{Batch, BatchHead, Cursor},
    link::EndDetails,
    record::{self, End, HEAD, Record, Role, control},
    wire::Reader,
};

/// Where a record lies in its batch.
#[derive(Clone, Copy)]
pub(crate) struct Row {
    /// The offset of its payload.
    start: u32,
    end: u32,
    pub(super) number: u64,
}

impl Row {
    #[inline(always)]
    pub(super) fn payload(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.start as usize..self.end as usize]
    }

    /// With its head.
    fn whole(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.start as usize - HEAD..self.end as usize]
    }
}

/// The index of one batch.
#[derive(Default)]
pub(super) struct Records {
    /// By group. Those beyond the batch's groups are only kept for their room.
    rows: Vec<Vec<Row>>,
    groups: Vec<Group>,
    /// By [`kind`]: the index of its group. An entry counts only if that group is of the kind.
    places: Vec<u32>,
}

#[inline(always)]
fn kind(site: u16, role: Role) -> usize {
    usize::from(site) * 8 + role as usize
}

impl Records {
    /// Indexes the records that `head` counts, and the unnumbered ones after them. `None` if any is malformed.
    pub fn gather(&mut self, head: &BatchHead, bytes: &[u8]) -> Option<Vec<Group>> {
        self.groups.clear();
        let (mut cursor, end) = (Cursor::new(head), head.end());
        while let Some(step) = cursor.next(bytes).ok()? {
            let Record { site, role, payload, .. } = step.record;
            if cursor.number > end {
                break;
            }
            let is_its = |&at: &u32| {
                self.groups.get(at as usize).is_some_and(|it| (it.site, it.role) == (site, role))
            };
            let known = self.places.get(kind(site, role)).copied().filter(is_its);
            let group = known.map_or_else(|| self.add_group(site, role), |at| at as usize);
            let (start, end) = ((cursor.offset - payload.len()) as u32, cursor.offset as u32);
            self.rows[group].push(Row { start, end, number: step.number });
        }
        let counted = |(group, rows): (&Group, &Vec<Row>)| Group { rows: rows.len(), ..*group };
        (cursor.number >= end).then(|| self.groups.iter().zip(&self.rows).map(counted).collect())
    }

    #[cold]
    fn add_group(&mut self, site: u16, role: Role) -> usize {
        let index = self.groups.len();
        self.groups.push(Group { index, site, role, rows: 0 });
        self.rows.resize_with(self.rows.len().max(index + 1), Vec::new);
        self.rows[index].clear();
        self.places.resize(self.places.len().max(kind(site, role) + 1), 0);
        self.places[kind(site, role)] = index as u32;
        index
    }

    pub fn rows(&self, group: Group) -> &[Row] {
        &self.rows[group.index]
    }

    /// As [`Table::ends`](super::Table::ends).
    pub fn ends(&self, group: Group, bytes: &[u8], out: &mut Vec<End>) -> Option<()> {
        for row in self.rows(group) {
            out.push(Record::read(&mut Reader(row.whole(bytes))).ok()?.parse().ok()?.0);
        }
        Some(())
    }

    /// As [`Table::end_details`](super::Table::end_details).
    pub fn end_details(&self, group: Group, bytes: &[u8], out: &mut Vec<EndDetails>) -> Option<()> {
        if self.rows(group).iter().any(|it| it.payload(bytes).len() > size_of::<End>()) {
            for row in self.rows(group) {
                out.push(EndDetails::of(&Record::read(&mut Reader(row.whole(bytes))).ok()?));
            }
        }
        Some(())
    }

    /// As [`Table::thinned`](super::Table::thinned).
    pub fn thinned(&self, head: BatchHead, all: &[u8], kept: &[Option<Vec<u32>>]) -> Batch {
        let mut chosen = Vec::new();
        for ((group, rows), kept) in self.groups.iter().zip(&self.rows).zip(kept) {
            match kept.as_ref().filter(|_| group.role.is_numbered()) {
                Some(kept) => chosen.extend(kept.iter().map(|&row| rows[row as usize])),
                // The skips are made anew.
                None if (group.role, group.site) == (Role::Control, control::SKIPPED) => {}
                None => chosen.extend(rows),
            }
        }
        chosen.sort_by_key(|row| row.start);
        let (mut bytes, mut next) = (Vec::new(), head.first);
        let skip = |bytes: &mut Vec<u8>, count: u64| {
            if count > 0 {
                let count = count.to_le_bytes();
                record::push(bytes, control::SKIPPED, Role::Control, head.start_ticks, &[&count]);
            }
        };
        for row in chosen {
            skip(&mut bytes, row.number - next);
            let record = Record::read(&mut Reader(row.whole(all)));
            next = row.number.saturating_add(record.is_ok_and(|it| it.role.is_numbered()).into());
            bytes.extend_from_slice(row.whole(all));
        }
        skip(&mut bytes, head.end() - next);
        Batch { head, bytes }
    }
}
