//! A record with its values, which are borrowed from its batch.

use super::{Entry, RawKind, Record};
use ringtape_format::value::Value;
use std::ops::Deref;

/// A record whose values are borrowed for `'p`. It has the fields of its [`Entry`].
#[derive(Clone, Copy)]
pub struct RecordRef<'t, 'p> {
    /// All of the record but its values.
    pub entry: &'p Entry<'t>,
    /// The record's values as they were recorded.
    pub payload: &'p [u8],
}

impl<'t> Deref for RecordRef<'t, '_> {
    type Target = Entry<'t>;

    #[inline(always)]
    fn deref(&self) -> &Entry<'t> {
        self.entry
    }
}

impl<'t, 'p> RecordRef<'t, 'p> {
    /// A copy that outlives the next record.
    pub fn keep(&self) -> Record<'t> {
        Record { entry: *self.entry, payload: self.payload.to_vec() }
    }

    /// One value for each of the site's fields. Damage is reported, and leaves them missing.
    pub fn values(&self) -> Vec<Value<'p>> {
        let Some(site) = self.site else { return Vec::new() };
        site.values(self.payload).unwrap_or_else(|problem| {
            self.run.report_damage(format_args!("in an event, {problem}"));
            vec![Value::Missing; site.fields.len()]
        })
    }

    /// Whether the record is the `Enter` of a stage, as from `enter()`, and not that of a poll.
    pub fn is_stage(&self) -> bool {
        self.kind == RawKind::Enter && !self.payload.is_empty()
    }

    /// How many calls were skipped before the record, if it is an event of a limited site.
    #[inline]
    pub fn skipped(&self) -> Option<u64> {
        self.site?.skipped(self.payload)
    }
}
