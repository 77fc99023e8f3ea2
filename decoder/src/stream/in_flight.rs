//! The async spans that a run lists as open, as records.

use super::{Entry, RawKind, Record};
use crate::source::Run;

impl Run {
    /// Oldest first. Each is an `Open` at about its start.
    pub fn open_async(&self) -> impl Iterator<Item = Record<'_>> {
        self.status.in_flight.spans.iter().filter_map(|span| {
            let (site, thread) =
                (self.catalog.site(span.own.site())?, self.thread(span.own.thread())?);
            let note =
                Entry::note(RawKind::Open { began: self.time(span.mono) }, self, thread, span.mono);
            let entry =
                Entry { site: Some(site), number: span.own.number, around: span.parent, ..note };
            entry.is_async().then(|| Record { entry, payload: span.values.clone() })
        })
    }
}
