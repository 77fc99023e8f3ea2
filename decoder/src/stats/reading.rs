//! The records that figures are taken from: in any order and on all cores, where that will do.

use crate::{
    source::Trace,
    spans::{Piece, Timeline, has_async, walk, with_starts},
    stream::{Filter, Matcher, Merge, RawKind, RecordRef},
};

/// Takes in records. Each core has a reader.
pub(super) trait Reader<'t>: Send {
    fn add(&mut self, record: &RecordRef<'t, '_>);
}

/// Shows readers each selected event, and the start of each selected scope. If they `need_ends`,
/// a span has how it ended.
pub(super) fn read_starts<'t, R: Reader<'t>>(
    trace: &'t Trace,
    filter: &Filter,
    is_ordered: bool,
    need_ends: bool,
    new: impl Fn() -> R + Sync,
) -> Vec<R> {
    let is_start =
        |it: &RecordRef<'_, '_>| matches!(it.kind, RawKind::Event | RawKind::Begin { .. });
    if need_ends || filter.tests_durations() {
        let mut reader = new();
        for parcel in Timeline::new(trace, filter) {
            parcel.iter().filter(is_start).for_each(|record| reader.add(&record));
        }
        return vec![reader];
    }
    let matcher = Matcher::for_scopes(trace, filter);
    let read = |reader: &mut R, mut merge: Merge<'t>| {
        while let Some(record) = merge.next() {
            if is_start(&record) && matcher.as_ref().is_none_or(|it| it.matches_scope(&record)) {
                reader.add(&record);
            }
        }
    };
    read_all(trace, filter, is_ordered, new, read)
}

/// Shows readers the end of each selected span that ended in the window. If they `need_values`, the end
/// has the values of the span's start.
pub(super) fn read_ends<'t, R: Reader<'t>>(
    trace: &'t Trace,
    filter: &Filter,
    is_ordered: bool,
    need_values: bool,
    new: impl Fn() -> R + Sync,
) -> Vec<R> {
    if !(need_values || tests_starts(trace, filter)) {
        return read_all(trace, filter, is_ordered, new, |reader, mut merge| {
            while let Some(record) = merge.next() {
                if matches!(record.kind, RawKind::End { .. }) {
                    reader.add(&record);
                }
            }
        });
    }
    let mut reader = new();
    let _ = walk(trace, &with_starts(trace, filter), |piece| {
        if let Piece::Closed(start, closed) = piece
            && let Some(entry) = &closed.last_entry().filter(|it| it.time >= filter.since)
        {
            reader.add(&RecordRef { entry, ..start });
        }
        Ok(())
    });
    vec![reader]
}

/// Whether it takes the start of a span to tell if the span passes a filter.
pub(super) fn tests_starts(trace: &Trace, filter: &Filter) -> bool {
    filter.tests_values() || has_async(trace, filter) && filter.tests_threads()
}

fn read_all<'t, R: Send>(
    trace: &'t Trace,
    filter: &Filter,
    is_ordered: bool,
    new: impl Fn() -> R + Sync,
    read: impl Fn(&mut R, Merge<'t>) + Sync,
) -> Vec<R> {
    if !is_ordered {
        return trace.read_in_shares(filter, new, read);
    }
    let mut reader = new();
    read(&mut reader, Merge::new(trace, filter));
    vec![reader]
}
