//! Passing over records without timing each: those that are not wanted, or are only to be counted.

use super::ThreadCursor;
use crate::stream::{RawKind, matcher::SiteTests, wanted::Wanted};
use ringtape_format::{
    record::{self, End, Role},
    wire::Reader,
};

impl<'t> ThreadCursor<'t> {
    /// Moves past the plain events of known sites that come next, as long as `takes` takes them.
    #[inline(always)]
    pub(super) fn pass_events(
        &mut self,
        bytes: &[u8],
        mut takes: impl FnMut(&Wanted<'t>, &record::Record<'_>) -> bool,
    ) {
        let (mut reader, mut number) =
            (Reader(bytes.get(self.cursor.offset..).unwrap_or_default()), self.cursor.number);
        let (sites, mut low_ticks) = (&*self.sites, None);
        while number < self.end
            && let mut ahead = reader
            && let Ok(record) = record::Record::read(&mut ahead)
            && record.role == Role::Event
            && let Some(wanted) = sites.get(usize::from(record.site))
            && takes(wanted, &record)
        {
            (reader, number, low_ticks) = (ahead, number.saturating_add(1), Some(record.low_ticks));
        }
        if let Some(ticks) = low_ticks.map(|low| self.cursor.anchor.widen(low)) {
            (self.cursor.offset, self.cursor.number) = (bytes.len() - reader.0.len(), number);
            self.advance_ticks(ticks);
        }
    }

    /// After a record: hands `visit` the site's id and the values of the wanted events that follow,
    /// without timing each, until it refuses one. Returns the time of the last, if there were any.
    #[inline(always)]
    pub fn skim(&mut self, mut visit: impl FnMut(u16, &[u8]) -> bool) -> Option<u64> {
        let (run, mut last) = (self.entry.run, None);
        let is_within = self.window.1 == u64::MAX || run.time(self.ceiling) <= self.window.1;
        let is_read =
            self.entry.kind == RawKind::Event && self.batch.is_some() && self.queue.is_empty();
        if !(is_within && is_read) {
            return None;
        }
        let bytes = std::mem::take(&mut self.bytes);
        // Apart, so that the loop without tests stays small.
        if self.tests_values {
            self.pass_events(&bytes, |wanted, it| {
                wanted.refuses(it.payload)
                    || matches!(wanted, Wanted::If(_))
                        && visit(it.site, it.payload).then(|| last = Some(it.low_ticks)).is_some()
            });
        } else {
            self.pass_events(&bytes, |wanted, it| match wanted {
                Wanted::Yes(_) => {
                    visit(it.site, it.payload).then(|| last = Some(it.low_ticks)).is_some()
                }
                _ => matches!(wanted, Wanted::No),
            });
        }
        self.bytes = bytes;
        self.position.mono = self.mono_at(self.cursor.anchor.widen(last?));
        Some(run.time(self.position.mono))
    }

    /// Whether the next record fails its site's tests, or belongs to a scope that is sure to.
    #[inline(never)]
    pub(super) fn is_left_out(&self, tests: &SiteTests<'t>, record: &record::Record<'_>) -> bool {
        match record.role {
            Role::Event => !tests.pass(record.payload),
            Role::Begin => tests.rule_out(record.payload),
            Role::End => record.parse::<End>().is_ok_and(|(End { begin, .. }, _)| {
                let scope = self.scopes.listed.iter().rfind(|scope| scope.open.begin == begin);
                scope.is_some_and(|scope| tests.rule_out(scope.payload()))
            }),
            _ => false,
        }
    }

    #[inline(never)]
    pub(super) fn pass_refused(&mut self, bytes: &[u8]) {
        self.pass_events(bytes, |wanted, record| wanted.refuses(record.payload));
    }
}
