//! The spans and contexts of a cursor's thread: their beginnings and ends, and those that are open.

use super::ThreadCursor;
use crate::stream::{Entry, Finish, RawKind, Record, Timetable, wanted::Wanted};
use ringtape_format::{
    batch::{Scope, Step},
    link::EndDetails,
    record::{End, Role, control},
    wire::Malformed,
};

/// How a thread's history ends.
#[derive(Default, serde::Serialize)]
pub struct Tail<'t> {
    /// The thread's last event, or the start of its last span or context.
    #[serde(rename = "last_event")]
    pub last: Option<Record<'t>>,
    /// The spans and contexts that the thread never ended, outermost first, each at about its start.
    pub open: Vec<Record<'t>>,
    /// How many more scopes were open, beyond the depth that the recorder lists.
    #[serde(rename = "open_unlisted")]
    pub unlisted: u64,
}

impl<'t> ThreadCursor<'t> {
    /// Shows the scopes that a batch starts in, even if none of its records is selected.
    pub(super) fn restate(&mut self, bytes: &[u8], time: u64) {
        let mut ahead = self.cursor;
        while let Ok(Some(step)) = ahead.next(bytes)
            && matches!(
                (step.record.role, step.record.site),
                (Role::Open, _) | (Role::Control, control::INSIDE)
            )
            && self.scopes.follow(&step, 0).is_ok()
        {
            self.cursor = ahead;
        }
        self.enter(time, self.position.mono);
    }

    /// Makes the entry that of a record which begins or ends a scope.
    #[inline(never)]
    pub(super) fn scope(&mut self, step: &Step<'_>, mono: u64) -> Result<(), Malformed> {
        let closed = self.scopes.follow(step, mono)?;
        self.around = None;
        if matches!(step.record.role, Role::Begin | Role::AsyncBegin) {
            self.entry.kind = RawKind::Begin { duration: None };
            self.clear_aside();
            self.entry.timetable = timetable_of(&self.entry, step.record.payload);
            return Ok(());
        }
        let End { thread, begin, duration } = step.record.parse()?.0;
        if self.name_filter.is_some() && thread == self.entry.thread.serial {
            self.forget_scope(begin);
        }
        self.entry.kind = RawKind::End { thread, number: begin, duration };
        self.entry.depth = self.scopes.depth() as u32;
        let details = EndDetails::of(&step.record);
        self.entry.finish = Finish::of(&details, EndDetails::causes_in(&step.record));
        self.entry.around =
            if step.record.role == Role::End { self.span_around(begin) } else { details.parent };
        let late = if step.record.role == Role::AsyncEnd { self.late_values() } else { None };
        let aside = self.aside.get_or_insert_with(|| std::mem::take(&mut self.spare));
        aside.clear();
        aside.extend_from_slice(
            closed.as_ref().map(Scope::payload).or(late.as_deref()).unwrap_or_default(),
        );
        self.entry.timetable = timetable_of(&self.entry, aside);
        Ok(())
    }

    /// At the end of an async span whose first record is gone: the fields that it gained later.
    #[inline]
    fn late_values(&self) -> Option<Vec<u8>> {
        let (run, site) = (self.entry.run, self.entry.site.filter(|it| it.late.is_some())?);
        let id = self.entry.span_id().filter(|id| !id.has_start_in(run))?;
        self.trace.late_values(run, site, id.thread, id.number)
    }

    /// Restates the open scopes. That comes before the first record in the window, the first after a
    /// gap, and the first too late.
    #[cold]
    pub(super) fn enter(&mut self, time: u64, mono: u64) {
        if time > self.window.1 {
            (self.is_past, self.position.next) = (true, self.cursor.number);
            return;
        }
        let from = self.unseen_from.take().unwrap_or(u64::MAX);
        let open: Vec<_> = self.open_scopes().filter(|it| it.entry.number >= from).collect();
        for mut record in open {
            (record.entry.time, record.entry.mono) = (time, mono);
            if self.name_filter.as_mut().is_none_or(|it| it.has_scope(record.entry.number)) {
                self.enqueue(record);
            }
        }
    }

    fn open_scopes(&self) -> impl Iterator<Item = Record<'t>> {
        self.scopes.listed.iter().zip(0..).filter_map(|(scope, depth)| {
            let site = match self.sites.get(usize::from(scope.site))? {
                Wanted::Yes(site) => site,
                Wanted::If(tests) if !tests.rule_out(scope.payload()) => tests.site,
                _ => return None,
            };
            let (run, mono) = (self.entry.run, scope.open.mono);
            let note =
                Entry::note(RawKind::Open { began: run.time(mono) }, run, self.entry.thread, mono);
            let (number, around) = (scope.open.begin, self.span_around(scope.open.begin));
            let (timetable, thread_name) = (Timetable::of(site, scope.payload()), self.name);
            let entry =
                Entry { site: Some(site), number, depth, around, thread_name, timetable, ..note };
            Some(Record { entry, payload: scope.payload().to_vec() })
        })
    }

    /// Reads the rest of the batch, and tells how it ends.
    pub fn tail(&mut self) -> Tail<'t> {
        let mut last = None::<Record<'t>>;
        while self.advance() {
            if matches!(self.entry.kind, RawKind::Event | RawKind::Begin { .. }) {
                let last = last.get_or_insert_with(|| self.entry.into());
                last.entry = self.entry;
                self.record().payload.clone_into(&mut last.payload);
            }
        }
        Tail { last, open: self.open_scopes().collect(), unlisted: self.scopes.unlisted }
    }
}

#[inline]
fn timetable_of(entry: &Entry<'_>, payload: &[u8]) -> Timetable {
    entry.site.map_or_else(Timetable::default, |site| Timetable::of(site, payload))
}
