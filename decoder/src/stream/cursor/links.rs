//! Which span each record of a cursor lies in.

use super::ThreadCursor;
use crate::{
    source::Run,
    stream::{Entry, FieldReader, RawKind, is_span, span_id::NUMBERED_BY_TRACING},
};
use ringtape_format::{
    batch::{Cursor, Step},
    catalog::{Site, SiteKind},
    link::Link,
    record::{Role, control},
    run::fact,
    value::Value,
    wire::Malformed,
};

/// The fields in which the bridge for `tracing` numbers a record's span, and a span's parent.
const FIELDS: [&str; 2] = ["span.id", "span.parent"];

/// In a run without polls, these fields are all that ties records to the spans of `tracing`.
pub struct LinkFields<'t> {
    /// The readers of those fields by site id, once a record of it has come.
    sites: Vec<Option<Box<[Option<FieldReader<'t>>; 2]>>>,
}

impl<'t> LinkFields<'t> {
    pub fn of(run: &Run) -> Option<Self> {
        let is_linked = |site: &Site| {
            site.kind == SiteKind::AsyncSpan && site.fields.iter().any(|it| it.name == FIELDS[0])
        };
        let is_needed = !run.info.facts.contains_key(fact::POLLS)
            && run.catalog.sites().any(|site| is_linked(site));
        is_needed.then(|| Self { sites: Vec::new() })
    }

    #[inline(never)]
    pub fn apply(&mut self, entry: &mut Entry<'t>, payload: &[u8]) {
        entry.tracing_number = 0;
        let Some(site) = entry.site.filter(|_| !matches!(entry.kind, RawKind::End { .. })) else {
            return;
        };
        let index = usize::from(site.id);
        self.sites.resize_with(self.sites.len().max(index + 1), || None);
        let readers = self.sites[index]
            .get_or_insert_with(|| Box::new(FIELDS.map(|name| FieldReader::new(site, name))));
        let [own, parent] = readers.each_ref().map(|it| match it.as_ref()?.read(payload)? {
            Value::Unsigned(number) => Some(number),
            _ => None,
        });
        let is_begin = entry.opens() && entry.is_async();
        entry.tracing_number = own.filter(|_| is_begin).unwrap_or(0);
        if let Some(number) = if is_begin { parent } else { own } {
            entry.around = Link::new(NUMBERED_BY_TRACING, number, 0);
        }
    }
}

impl ThreadCursor<'_> {
    /// The innermost open span around the thread's record of this number.
    #[inline]
    pub(super) fn span_around(&self, number: u64) -> Link {
        let catalog = &self.entry.run.catalog;
        let is_span = |site| catalog.site(site).is_some_and(|site| is_span(site));
        self.scopes.span_around(self.entry.thread.serial, number, is_span)
    }

    /// Follows a control record that changes the span which the thread has entered. Returns whether
    /// the entry is now that of a poll's start or end. The record ends at the offset `end`.
    pub(super) fn switch_span(&mut self, step: &Step<'_>, end: usize) -> Result<bool, Malformed> {
        let (left, causes) = (self.scopes.entered.span, self.poll_causes.take());
        self.scopes.follow(step, 0)?;
        self.around = None;
        let (kind, span) = match step.record.site {
            control::ENTER => (RawKind::Enter, self.scopes.entered.span),
            control::LEAVE => (RawKind::Leave, left),
            _ => return Ok(false),
        };
        self.advance_ticks(step.ticks);
        if !self.wants_polls || step.number < self.position.next {
            return Ok(false);
        }
        let mono = self.now();
        let time = self.entry.run.time(mono);
        // Batches may share the records between two numbered records.
        let is_new = step.number > self.position.next || mono >= self.new_polls_from;
        let is_shown = is_new && (self.window.0..=self.window.1).contains(&time);
        if is_shown {
            let note = Entry::note(kind, self.entry.run, self.entry.thread, mono);
            self.entry =
                Entry { number: step.number, around: span, thread_name: self.name, ..note };
            let mark = step.record.payload.len().saturating_sub(size_of::<Link>());
            let mark = if kind == RawKind::Enter { end - mark..end } else { 0..0 };
            (self.position.mono, self.last_poll, self.payload) =
                (mono, mono.saturating_add(1), mark);
            self.clear_aside();
            if kind == RawKind::Leave && causes.is_some() {
                // As after the end of a span, the next record forgets the causes with what is aside.
                (self.entry.finish.causes, self.aside) = (causes, Some(Vec::new()));
            }
        }
        Ok(is_shown)
    }

    /// Reads up to the next poll after the batch's last numbered record.
    #[cold]
    pub(super) fn read_last_polls(&mut self, bytes: &[u8]) -> Result<bool, Malformed> {
        loop {
            let mut after: Cursor = self.cursor;
            let step = after.next(bytes).ok().flatten();
            let is_last =
                |it: &Step<'_>| it.record.role == Role::Control && after.number == it.number;
            let Some(step) = step.filter(is_last) else { return Ok(false) };
            if self.control(&step, after)? {
                return Ok(true);
            }
        }
    }
}
