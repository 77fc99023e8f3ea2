//! Passing over the records that are not wanted.

use super::ThreadCursor;
use crate::stream::{matcher::SiteTests, wanted::Wanted};
use ringtape_format::{
    record::{self, End, Role},
    wire::Reader,
};

impl<'t> ThreadCursor<'t> {
    /// Moves past the events of unwanted sites that come next, without timing each.
    #[inline(always)]
    pub(super) fn pass_unwanted(&mut self, bytes: &[u8]) {
        let (mut reader, mut number) =
            (Reader(bytes.get(self.cursor.offset..).unwrap_or_default()), self.cursor.number);
        let (sites, mut low_ticks) = (&*self.sites, None);
        while number < self.end
            && let mut ahead = reader
            && let Ok(record) = record::Record::read(&mut ahead)
            && record.role == Role::Event
            && let Some(Wanted::No) = sites.get(usize::from(record.site))
        {
            (reader, number, low_ticks) = (ahead, number.saturating_add(1), Some(record.low_ticks));
        }
        if let Some(ticks) = low_ticks.map(|low| self.cursor.anchor.widen(low)) {
            (self.cursor.offset, self.cursor.number) = (bytes.len() - reader.0.len(), number);
            self.advance_ticks(ticks);
        }
    }

    /// Whether the next record fails its site's tests, or belongs to a scope that is sure to fail them.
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
}
