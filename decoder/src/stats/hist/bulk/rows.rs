//! Taking the rows of one table into a collector: all that it can, or none.

use super::{Measured, SMALL_LEFTOVER, spans::SpanRows};
use crate::{
    Unit,
    stats::{
        Cancelled, Figure, GroupKey, SpanEnds,
        hist::{Collector, Plan, events::number, worst::LISTED},
    },
    stream::{
        Entry, SiteTests, Wanted,
        table::{Group, RowKeys, Selection, Table},
    },
};
use ringtape_format::{batch::Batch, catalog::Site, record::Role, value::Value};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The selected rows of one group. Each list has one item a row, or is empty if it does not apply.
#[derive(Default)]
pub(super) struct Rows {
    /// Of events or beginnings.
    pub starts: Vec<u32>,
    /// For spans, of their ends.
    pub ends: Vec<u32>,
    /// Their values, if all are integers from zero up.
    pub wholes: Vec<u64>,
    /// Their values otherwise, with `None` for one that is no number.
    figures: Vec<Option<Figure>>,
    /// The places of their keys among the pending groups.
    keys: RowKeys,
    /// How the spans ended. It is empty if all were ok, and had neither `start:` nor `deadline:`.
    pub span_ends: Vec<SpanEnds>,
    /// Whether some of the spans may have been cancelled. Those that were are no rows.
    pub cancelled: Cancelled,
    /// As [`Collector::units`].
    pub units: u8,
}

impl Rows {
    fn len(&self) -> usize {
        self.starts.len().max(self.ends.len())
    }

    fn clear(&mut self) {
        self.starts.clear();
        self.ends.clear();
        self.wholes.clear();
        self.figures.clear();
        self.keys.clear();
        self.span_ends.clear();
        (self.cancelled, self.units) = Default::default();
    }

    /// Takes one out, and changes the order of the others. Returns its start and its end.
    fn remove(&mut self, at: usize) -> (Option<u32>, Option<u32>) {
        fn remove<T>(all: &mut Vec<T>, at: usize) -> Option<T> {
            (!all.is_empty()).then(|| all.swap_remove(at))
        }
        remove(&mut self.wholes, at);
        remove(&mut self.figures, at);
        remove(&mut self.keys.codes, at);
        remove(&mut self.span_ends, at);
        (remove(&mut self.starts, at), remove(&mut self.ends, at))
    }
}

/// By group: the rows that are left to the reading of records.
pub(super) struct Left(Vec<Option<Vec<u32>>>);

impl Left {
    pub fn add(&mut self, group: Option<Group>, rows: impl IntoIterator<Item = u32>) {
        if let Some(group) = group {
            self.0[group.index].get_or_insert_default().extend(rows);
        }
    }
}

pub(super) struct RowTaker<'a, 'r> {
    pub collector: Collector<'a>,
    measured: Measured<'a>,
    /// How many more bytes of leftovers all cores may keep.
    leftover_room: &'r AtomicUsize,
    /// The greatest values that it has left, the greatest first.
    greatest: Vec<f64>,
    /// For each selected group of a table.
    rows: Vec<Rows>,
    spans: SpanRows,
}

impl<'a, 'r> RowTaker<'a, 'r> {
    pub fn new(plan: Plan<'a>, measured: Measured<'a>, leftover_room: &'r AtomicUsize) -> Self {
        let (greatest, rows, spans) = Default::default();
        Self { collector: Collector::new(plan), measured, leftover_room, greatest, rows, spans }
    }

    /// Returns what it has left of the batch, and whether that had any value. `start` stands at the
    /// batch's start. Of one that `is_edge`, it leaves each group's first value and its last.
    pub fn take(
        &mut self,
        table: &mut Table<'_, '_>,
        start: &Entry<'_>,
        sites: &[Wanted<'_>],
        is_edge: bool,
    ) -> Option<(Batch, bool)> {
        let (mut all, mut left) =
            (std::mem::take(&mut self.rows), Left(vec![Some(Vec::new()); table.groups.len()]));
        let (mut used, mut has_values) = (0, false);
        for group in table.groups.clone().into_iter().filter(|it| it.role.is_numbered()) {
            let (site, tests) = match sites.get(usize::from(group.site))? {
                Wanted::Unknown => return None,
                Wanted::No => continue,
                Wanted::Yes(site) => (*site, None),
                Wanted::If(tests) => (tests.site, Some(&**tests)),
            };
            all.resize_with(all.len().max(used + 1), Rows::default);
            let rows = &mut all[used];
            if let Some(groups) = self.read(table, (group, site, tests), start, rows, &mut left)? {
                for at in self.positions_to_leave(rows, is_edge).into_iter().rev() {
                    let (start, end) = rows.remove(at);
                    left.add(groups.0, start);
                    left.add(groups.1, end);
                    has_values = true;
                }
                used += 1;
            }
        }
        left.0.iter_mut().flatten().for_each(|rows| rows.sort_unstable());
        let mut batch = table.thinned(&left.0)?;
        batch.bytes.shrink_to_fit();
        let len = batch.bytes.len().saturating_sub(SMALL_LEFTOVER);
        self.leftover_room.fetch_update(Relaxed, Relaxed, |room| room.checked_sub(len)).ok()?;
        self.collector.go_to_step(start.time);
        all[..used].iter().for_each(|rows| self.add(rows));
        self.collector.pending.iter_mut().for_each(|pending| pending.relieve());
        self.rows = all;
        Some((batch, has_values))
    }

    /// Fills `rows`, if the figure is taken from this group. Returns the groups of their starts and ends.
    #[allow(clippy::type_complexity)]
    fn read(
        &mut self,
        table: &mut Table<'_, '_>,
        (group, site, tests): (Group, &Site, Option<&SiteTests<'_>>),
        start: &Entry<'_>,
        rows: &mut Rows,
        left: &mut Left,
    ) -> Option<Option<(Option<Group>, Option<Group>)>> {
        rows.clear();
        let groups = match (self.measured, group.role) {
            (Measured::Duration { needs_start }, _) => {
                self.spans.read(table, (group, site, tests), needs_start, rows, left)?
            }
            (_, Role::Event | Role::Begin | Role::AsyncBegin) => {
                table.select(group, tests, &mut rows.starts)?;
                (Some(group), None)
            }
            _ => (None, None),
        };
        if rows.len() == 0 {
            return Some(None);
        }
        let selection = groups.0.map(|group| Selection { group, site, rows: &rows.starts });
        if let Measured::Field(readers) = self.measured {
            let field = readers.of_run(start.run.index).get(usize::from(site.id))?.as_ref()?;
            let whole = table.wholes(selection?, field, &mut rows.wholes);
            if let Some((_, unit)) = whole.as_ref().and_then(number) {
                rows.units = 1 << unit as u8;
            } else {
                let mut units = 0;
                table.map(
                    selection?,
                    field,
                    #[inline(always)]
                    |value| {
                        let (value, unit) = number(value?)?;
                        units |= 1 << unit as u8;
                        Some(value)
                    },
                    &mut rows.figures,
                )?;
                rows.wholes.clear();
                rows.units = units;
            }
        }
        if groups.1.is_some() && self.spans.have_details(site) {
            let add = |end: &Entry<'_>| rows.span_ends.push(SpanEnds::of(end));
            self.spans.visit_ends(&rows.ends, start, site, add);
        }
        if let Some(pending) = &mut self.collector.pending {
            let keys = &pending.groups.keys;
            match keys.field(start.run.index, site.id) {
                Some(field) => {
                    let mut known = pending.take_entries(start.run.index, site.id);
                    let place = |value: Option<Value<'_>>| pending.place(value.map(GroupKey::of));
                    table.keys(selection?, field, &mut known, place, &mut rows.keys)?;
                    pending.keep_entries(start.run.index, site.id, known);
                }
                None if keys.needs_ends => self.spans.visit_ends(&rows.ends, start, site, |end| {
                    rows.keys.push(pending.place(keys.read(end, site.id, &[])), 1);
                }),
                None => rows.keys.push(pending.place(keys.read(start, site.id, &[])), rows.len()),
            }
        }
        Some(Some(groups))
    }

    /// Those of the rows whose times a result may name, ascending.
    fn positions_to_leave(&mut self, rows: &Rows, is_edge: bool) -> Vec<usize> {
        let mut positions = Vec::new();
        if is_edge {
            let has_value = |&at: &usize| rows.figures.get(at).is_none_or(Option::is_some);
            let all = || (0..rows.len()).filter(has_value);
            positions.extend(all().next().into_iter().chain(all().next_back()));
        }
        // Nobody is told when the greatest plain number came.
        if rows.units & !(1 << Unit::Plain as u8) != 0 {
            let floor = self.greatest.get(LISTED - 1).copied().unwrap_or(f64::NEG_INFINITY);
            let (mut greatest, mut above) = (Vec::<(f64, usize)>::new(), floor.next_down());
            let mut see = |at, value: f64| {
                if value > above {
                    greatest.insert(greatest.partition_point(|it| it.0 >= value), (value, at));
                    greatest.truncate(LISTED);
                    above = greatest.get(LISTED - 1).map_or(above, |it| it.0);
                }
            };
            // Nearly all fail this test, which needs no conversion.
            let least = floor.next_down() as u64;
            let wholes = rows.wholes.iter().enumerate().filter(|&(_, &value)| value >= least);
            wholes.for_each(|(at, &value)| see(at, value as f64));
            let figures = rows.figures.iter().enumerate().filter_map(|(at, it)| Some((at, (*it)?)));
            figures.for_each(|(at, value)| see(at, value.as_f64()));
            positions.extend(greatest.iter().map(|it| it.1));
            self.greatest.extend(greatest.iter().map(|it| it.0));
            self.greatest.sort_by(|a, b| b.total_cmp(a));
            self.greatest.truncate(LISTED);
        }
        positions.sort_unstable();
        positions.dedup();
        positions
    }

    fn add(&mut self, rows: &Rows) {
        let collector = &mut self.collector;
        collector.units |= rows.units;
        match self.measured {
            Measured::Count => collector.count_all(rows.len(), &rows.keys),
            Measured::Field(_) if rows.wholes.is_empty() => {
                collector.add_figures(&rows.figures, &rows.keys)
            }
            Measured::Field(_) => collector.add_wholes(&rows.wholes, &rows.keys),
            Measured::Duration { .. } => {
                collector.add_wholes(&rows.wholes, &rows.keys);
                collector.add_span_ends(rows.len(), &rows.span_ends, &rows.keys);
                collector.cancelled.add(rows.cancelled);
            }
        }
    }
}
