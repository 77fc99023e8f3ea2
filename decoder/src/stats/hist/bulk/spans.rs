//! The spans of a table as rows: each end beside its beginning.

use super::rows::{Left, Rows};
use crate::{
    Outcome, Unit,
    stats::Cancelled,
    stream::{
        Entry, FieldReader, Finish, RawKind, SiteTests, Timetable, Timing,
        table::{Group, Selection, Table},
    },
};
use ringtape_format::{
    catalog::{BEFORE, DEADLINE, Site, SiteKind},
    link::EndDetails,
    record::{End, Role},
    value::Value,
};

/// The most numbers that a batch's beginnings may lie apart. Only skips make them more.
const MAX_NUMBERS: u64 = 1 << 20;
/// In place of a row.
const NONE: u32 = u32::MAX;
/// Marks the row of a beginning whose values fail.
const FAILS: u32 = 1 << 31;

/// Buffers that are kept from table to table.
#[derive(Default)]
pub(super) struct SpanRows {
    ends: Vec<End>,
    details: Vec<EndDetails>,
    numbers: Vec<u64>,
    /// By a record's number from the first beginning's: the row of a beginning that has yet to meet its
    /// end, with [`FAILS`] if that applies.
    open: Vec<u32>,
    passing: Vec<u32>,
    /// By the row of an end: the row of its beginning, as `open` had it.
    starts: Vec<u32>,
    /// For each selected span: its values for `start:`, and for `deadline:`. A list that does not apply is empty.
    timetables: [Vec<Option<u64>>; 2],
}

/// Whether a site's spans have `start:` or `deadline:`.
fn has_timetable(site: &Site) -> bool {
    site.deadline_at().or(site.before_at()).is_some()
}

impl SpanRows {
    /// Fills `rows` with the selected spans that end in a group, and returns the groups of their
    /// beginnings and ends. If they `need_start`, it leaves those that have just one record here.
    pub fn read(
        &mut self,
        table: &mut Table<'_, '_>,
        (group, site, tests): (Group, &Site, Option<&SiteTests<'_>>),
        need_start: bool,
        rows: &mut Rows,
        left: &mut Left,
    ) -> Option<(Option<Group>, Option<Group>)> {
        if tests.is_some_and(|it| it.tests_causes()) {
            return None;
        }
        // As in a cursor, the end of a plain span always has the timetable of its beginning.
        let need_start = need_start || has_timetable(site) && site.kind != SiteKind::AsyncSpan;
        // The sieve leaves out both records of an async span that fails, and could not if one were left here.
        let may_leave =
            site.kind != SiteKind::AsyncSpan || tests.is_none_or(|it| !it.tests_fields());
        let other_role = match group.role {
            Role::Begin => Role::End,
            Role::End => Role::Begin,
            Role::AsyncBegin => Role::AsyncEnd,
            Role::AsyncEnd => Role::AsyncBegin,
            _ => return Some((None, None)),
        };
        let is_other = |it: &Group| need_start && (it.site, it.role) == (site.id, other_role);
        let (other, all) = (table.groups.iter().copied().find(is_other), 0..group.rows as u32);
        if need_start && other.is_none() {
            left.add(Some(group), all);
            return may_leave.then_some((None, None));
        } else if matches!(group.role, Role::Begin | Role::AsyncBegin) {
            return Some((None, None));
        }
        table.ends(group, &mut self.ends)?;
        table.end_details(group, &mut self.details)?;
        self.starts.clear();
        match other {
            Some(starts) => self.pair(table, starts, tests)?,
            None => self.starts.resize(self.ends.len(), 0),
        }
        let tests = tests.filter(|it| it.tests_ends());
        let (mut ends, mut lone) = (std::mem::take(&mut rows.ends), Vec::new());
        if self.details.is_empty() && tests.is_none() {
            ends.resize(group.rows, 0);
            let mut count = 0;
            for (row, &start) in all.zip(&self.starts) {
                ends[count] = row;
                count += usize::from(start < FAILS);
                if start == NONE {
                    lone.push(row);
                }
            }
            ends.truncate(count);
        } else {
            for ((row, &start), end) in all.zip(&self.starts).zip(&self.ends) {
                let details = self.details.get(row as usize).copied().unwrap_or_default();
                let timing =
                    || Timing { duration: end.duration, finish: Some(Finish::of(&details, None)) };
                if start == NONE || details.outcome() == Outcome::Cancelled {
                    lone.push(row);
                } else if start < FAILS && tests.is_none_or(|it| it.pass_end(&[], Some(timing()))) {
                    ends.push(row);
                    rows.cancelled.add(Cancelled::of(details.outcome()));
                }
            }
        }
        if let Some(starts) = other {
            // A cancelled span is left with both its records.
            let of_lone = lone.iter().map(|&row| self.starts[row as usize]);
            let unmet = self.open.iter().copied().chain(of_lone).filter(|&start| start != NONE);
            let unmet = Vec::from_iter(unmet.map(|start| start & !FAILS));
            if !(may_leave || unmet.is_empty() && lone.is_empty()) {
                return None;
            }
            left.add(Some(starts), unmet);
            rows.starts.extend(ends.iter().map(|&row| self.starts[row as usize]));
        }
        left.add(Some(group), lone);
        rows.wholes.extend(ends.iter().map(|&row| self.ends[row as usize].duration));
        rows.ends = ends;
        rows.units = 1 << Unit::Nanoseconds as u8;
        self.read_timetables(
            table,
            other.map(|group| Selection { group, site, rows: &rows.starts }),
        )?;
        Some((other, Some(group)))
    }

    /// Fills `timetables` from the beginnings of the selected spans, if those are at hand.
    fn read_timetables(
        &mut self,
        table: &mut Table<'_, '_>,
        starts: Option<Selection<'_>>,
    ) -> Option<()> {
        for (name, values) in [BEFORE, DEADLINE].into_iter().zip(&mut self.timetables) {
            values.clear();
            let Some(starts) = starts.filter(|it| has_timetable(it.site)) else { continue };
            let Some(field) = FieldReader::new(starts.site, name) else { continue };
            let nanos = |value: Option<&Value<'_>>| match value {
                Some(&Value::Unsigned(nanos)) => Some(nanos),
                _ => None,
            };
            table.map(starts, &field, nanos, values)?;
        }
        Some(())
    }

    /// Whether the spans that were read last may differ in more than their durations.
    pub fn have_details(&self, site: &Site) -> bool {
        !self.details.is_empty() || has_timetable(site)
    }

    /// Shows `visit` the rows `ends` of the group that was read last, as a cursor would but without their
    /// times. `start` stands at the batch's start.
    pub fn visit_ends<'t>(
        &self,
        ends: &[u32],
        start: &Entry<'t>,
        site: &'t Site,
        mut visit: impl FnMut(&Entry<'t>),
    ) {
        let mut entry = Entry { site: Some(site), ..*start };
        for (at, &row) in ends.iter().enumerate() {
            let End { thread, begin, duration } = self.ends[row as usize];
            let [before, deadline] = self.timetables.each_ref().map(|it| *it.get(at)?);
            entry.kind = RawKind::End { thread, number: begin, duration };
            entry.timetable = Timetable::of_values(before, deadline);
            let details = self.details.get(row as usize).copied().unwrap_or_default();
            entry.finish = Finish::of(&details, None);
            visit(&entry);
        }
    }

    /// Fills `starts` for each of `ends` from a group of beginnings. Those that met no end stay in `open`.
    fn pair(
        &mut self,
        table: &mut Table<'_, '_>,
        starts: Group,
        tests: Option<&SiteTests<'_>>,
    ) -> Option<()> {
        table.record_numbers(starts, &mut self.numbers)?;
        let (first, last) = (*self.numbers.first()?, *self.numbers.last()?);
        self.open.clear();
        self.open
            .resize(last.checked_sub(first).filter(|&it| it < MAX_NUMBERS)? as usize + 1, NONE);
        let (open, serial) = (&mut self.open[..], table.head.thread.serial);
        let mark = if tests.is_some() { FAILS } else { 0 };
        for (row, number) in (0..).zip(&self.numbers) {
            *open.get_mut(number.wrapping_sub(first) as usize)? = row | mark;
        }
        if tests.is_some() {
            table.select(starts, tests, &mut self.passing)?;
            for &row in &self.passing {
                open[(self.numbers[row as usize] - first) as usize] = row;
            }
        }
        self.starts.extend(self.ends.iter().map(|&End { thread, begin, .. }| {
            let start =
                open.get_mut(begin.wrapping_sub(first) as usize).filter(|_| thread == serial);
            start.map_or(NONE, |start| std::mem::replace(start, NONE))
        }));
        Some(())
    }
}
