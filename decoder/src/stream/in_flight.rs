//! The async spans that a run lists as open, as records, and the one that a thread was in.

use super::{Entry, RawKind, Record, SpanId, Timetable, cursor::LinkFields};
use crate::source::{Run, ThreadLog, Trace};
use ringtape_format::batch::{Cursor, Scopes};

impl Run {
    /// The run's open async spans, oldest first. Each is an `Open` at about its start.
    pub fn open_async(&self) -> impl Iterator<Item = Record<'_>> {
        let mut links = LinkFields::of(self);
        self.status.in_flight.spans.iter().filter_map(move |span| {
            let (site, thread) =
                (self.catalog.site(span.own.site())?, self.thread(span.own.thread())?);
            let note =
                Entry::note(RawKind::Open { began: self.time(span.mono) }, self, thread, span.mono);
            let mut entry =
                Entry { site: Some(site), number: span.own.number, around: span.parent, ..note };
            entry.timetable = Timetable::of(site, &span.values);
            if let Some(links) = &mut links {
                links.apply(&mut entry, &span.values);
            }
            entry.is_async().then(|| Record { entry, payload: span.values.clone() })
        })
    }
}

impl Trace {
    /// The async span that a thread had entered when it last recorded, if the files have its very last records.
    pub(crate) fn last_polled(&self, run: &Run, thread: &ThreadLog) -> Option<SpanId> {
        if run.is_filtered || run.is_cut_off() {
            return None;
        }
        let last = thread.batches.iter().rfind(|batch| batch.numbers.end == thread.written)?;
        let batch = self.load(run, last.place).ok()??;
        let (mut cursor, mut scopes) = (Cursor::new(&batch.head), Scopes::default());
        scopes.start_batch(&batch.head);
        while let Some(step) = cursor.next(&batch.bytes).ok()? {
            scopes.follow(&step, 0).ok()?;
        }
        SpanId::of_link(run, scopes.entered.span)
    }
}
