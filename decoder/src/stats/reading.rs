//! The records that figures are taken from: in any order and on all cores, where that will do.

use crate::{
    source::Trace,
    spans::{Ending, Piece, Timeline, walk},
    stream::{Entry, Kind, Matcher, Merge, Record, Selection},
};
use ringtape_format::catalog::SiteKind;

/// Takes in records. Each core has one.
pub(super) trait Reader<'t>: Send {
    fn add(&mut self, record: &Record<'t, '_>);

    /// May take the events after `entry` by [`Merge::skim`].
    fn skim(&mut self, _entry: &Entry<'t>, _merge: &mut Merge<'t>) {}
}

/// Shows readers each selected event, and the start of each selected scope. If they `need_ends`,
/// a span has how it ended.
pub(super) fn read_starts<'t, R: Reader<'t>>(
    trace: &'t Trace,
    selection: &Selection,
    (is_ordered, need_ends): (bool, bool),
    new: impl Fn() -> R + Sync,
) -> Vec<R> {
    let is_start = |it: &Record<'_, '_>| matches!(it.kind, Kind::Event | Kind::Begin { .. });
    if need_ends || selection.tests_durations() {
        let mut reader = new();
        for parcel in Timeline::new(trace, selection) {
            parcel.iter().filter(is_start).for_each(|record| reader.add(&record));
        }
        return vec![reader];
    }
    let matcher = Matcher::for_scopes(trace, selection);
    let read = |reader: &mut R, mut merge: Merge<'t>| {
        while let Some(record) = merge.next() {
            if is_start(&record) && matcher.as_ref().is_none_or(|it| it.matches_scope(&record)) {
                let entry = *record.entry;
                reader.add(&record);
                reader.skim(&entry, &mut merge);
            }
        }
    };
    read_all(trace, selection, is_ordered, new, read)
}

/// Shows readers the end of each selected span that ended in the window. If they `need_values`,
/// it has those of the span's start.
pub(super) fn read_ends<'t, R: Reader<'t>>(
    trace: &'t Trace,
    selection: &Selection,
    (is_ordered, need_values): (bool, bool),
    new: impl Fn() -> R + Sync,
) -> Vec<R> {
    let has_async = trace.runs.iter().any(|run| {
        run.catalog.sites().any(|it| it.kind == SiteKind::AsyncSpan && selection.has_site(run, it))
    });
    if !(need_values || selection.tests_values() || has_async && selection.tests_threads()) {
        return read_all(trace, selection, is_ordered, new, |reader, mut merge| {
            while let Some(record) = merge.next() {
                if matches!(record.kind, Kind::End { .. }) {
                    reader.add(&record);
                }
            }
        });
    }
    let mut reader = new();
    let _ = walk(trace, &with_starts(trace, selection), |piece| {
        if let Piece::Closed(start, closed) = piece
            && let (Ending::On { thread, duration, finish }, Some(id)) =
                (closed.ending, start.span_id())
            && closed.end >= selection.since
        {
            let kind = Kind::End { thread: id.thread, number: id.number, duration };
            let has_moved = thread.serial != start.thread.serial;
            let thread_name = if has_moved { &thread.name } else { start.thread_name };
            let entry =
                &Entry { kind, thread, thread_name, time: closed.end, finish, ..*start.entry };
            reader.add(&Record { entry, ..start });
        }
        Ok(())
    });
    vec![reader]
}

/// Widens the window to the starts of the spans that end in it, as only a start has all values.
pub(super) fn with_starts(trace: &Trace, selection: &Selection) -> Selection {
    let mut wider = selection.clone();
    let find_earliest = |earliest: &mut u64, mut merge: Merge<'_>| {
        while let Some(record) = merge.next() {
            // The recorder's idea of the counter's rate is rougher than ours.
            let slack = record.duration().map_or(0, |duration| duration / 64 + 1_000_000);
            *earliest = record.began().saturating_sub(slack).min(*earliest);
        }
    };
    if selection.since > trace.start() {
        let found = trace.read_in_shares(&selection.on_any_thread(), || u64::MAX, find_earliest);
        wider.since = found.into_iter().fold(selection.since, u64::min);
    }
    wider
}

fn read_all<'t, R: Send>(
    trace: &'t Trace,
    selection: &Selection,
    is_ordered: bool,
    new: impl Fn() -> R + Sync,
    read: impl Fn(&mut R, Merge<'t>) + Sync,
) -> Vec<R> {
    if !is_ordered {
        return trace.read_in_shares(selection, new, read);
    }
    let mut reader = new();
    read(&mut reader, Merge::new(trace, selection));
    vec![reader]
}
