//! Writing the events from before `init`, each with its own thread and time.

use super::{Stamp, Writer, rings::next_step, with_writer};
use crate::run::{
    Run,
    catalog::CATALOG,
    early_events::{EarlyEvent, EarlyEvents},
};
use ringtape_format::{
    batch::Thread,
    catalog::Site,
    filter,
    record::{Role, control},
    run::Limit,
    severe::Severity,
};
use ringtape_store::sys;
use std::{collections::BTreeMap, sync::atomic::Ordering::Relaxed};
use zerocopy::IntoBytes;

/// Moves the early events that pass `filter` into the file of `run`, which has just begun.
pub fn write_early_events(run: &'static Run, filter: &str) {
    let take = |events: &mut EarlyEvents| std::mem::replace(events, EarlyEvents::new());
    let Some(events) = CATALOG.lock().map(|mut it| take(&mut it.early_events)) else { return };
    run.control().count_dropped(0, events.dropped);
    if events.dropped > 0 {
        run.note_limit(Limit::Severe);
    }
    let mut by_thread = BTreeMap::<u32, Vec<_>>::new();
    for event in events.take() {
        let site = site_with(event.site).filter(|it| filter::allows(filter, &it.target, it.level));
        let severity = site.and_then(|site| Severity::of(site.kind, site.level));
        by_thread.entry(event.thread.tid).or_default().extend(severity.map(|it| (event, it)));
    }
    for (tid, events) in by_thread.into_iter().filter(|(_, events)| !events.is_empty()) {
        if tid == sys::thread_id() {
            with_writer(|writer| writer.write_past(run, &events));
        } else {
            // The writer of the event's own thread is out of reach, and may be gone.
            let stand_in = Writer::new();
            run.first_threads.fetch_add(1, Relaxed);
            stand_in.join_as(run, Thread { serial: run.next_serial(), ..events[0].0.thread });
            stand_in.take_ring(run, next_step(run, 0));
            stand_in.write_past(run, &events);
            stand_in.release(run);
        }
    }
}

fn site_with(id: u16) -> Option<Site> {
    // Nothing may allocate under the catalog's lock.
    let mut entry = Vec::with_capacity(ringtape_format::catalog::MAX_ENTRY);
    entry.extend_from_slice(CATALOG.lock()?.site_entry(id)?);
    Site::from_entry(&entry).ok()
}

impl Writer {
    fn write_past(&self, run: &'static Run, events: &[(EarlyEvent<'_>, Severity)]) {
        let _inside = self.gate.enter();
        // The stand-in does not call `join`, which would say that the thread has no record from before
        // now.
        if !self.is_in(run) {
            self.join_as(run, run.thread());
        }
        for (EarlyEvent { at, site, values, replaced, .. }, severity) in events {
            self.anchor.set(*at);
            self.earliest.set(at.ticks);
            self.width.set(1);
            if let Some(chunk) = self.cursor.chunk_head() {
                chunk.set_has_anchors();
                let anchor = (control::ANCHOR, Role::Control);
                // Without room for the anchor's record, the event opens a chunk, whose head has the
                // anchor.
                let _ = self.cursor.append(anchor, at.ticks, |out| out.raw(at.as_bytes()));
            }
            match self.write(run, (*site, Role::Event), Stamp::At(at.ticks), values) {
                Some(_) => self.keep(*severity, *site, values.len()),
                None => self.count_dropped(run, false),
            }
            for _ in 0..*replaced {
                self.count_dropped(run, false);
                self.copiers[*severity as usize].count(*site);
            }
        }
        self.width.set(0);
    }
}
