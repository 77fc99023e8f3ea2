//! What `start:` and `deadline:` gave a span.

use super::Timing;
use ringtape_format::{
    catalog::{REFUSED_START, Site},
    value::{Value, Values},
};
use std::num::NonZeroU64;

/// The time from a span's own start to its call, and its deadline. Its records hold them as values
/// that are no fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timetable {
    /// One more than the nanoseconds before the call, so that `None` takes no room: every record has a
    /// timetable. All ones for a refused start.
    before: Option<NonZeroU64>,
    /// One more than the nanoseconds of the deadline, so that `None` takes no room.
    deadline: Option<NonZeroU64>,
}

impl Timetable {
    /// The timetable of a span with these values.
    #[inline]
    pub fn of(site: &Site, payload: &[u8]) -> Self {
        match (site.before_at(), site.deadline_at()) {
            (None, None) => Self::default(),
            (before_at, deadline_at) => Self::read(site, payload, before_at, deadline_at),
        }
    }

    #[inline(never)]
    fn read(
        site: &Site,
        payload: &[u8],
        before_at: Option<usize>,
        deadline_at: Option<usize>,
    ) -> Self {
        let (mut values, mut before, mut deadline) =
            (Values::new(&site.types, payload), None, None);
        let all = site.fields.iter().map_while(|field| values.read(field.type_id).ok());
        for (at, value) in all.enumerate() {
            let Value::Unsigned(nanos) = value else { continue };
            if Some(at) == before_at {
                before = Some(nanos);
            } else if Some(at) == deadline_at {
                deadline = Some(nanos);
            }
        }
        Self::of_values(before, deadline)
    }

    /// From the two values, as a record has them.
    #[inline]
    pub(crate) fn of_values(before: Option<u64>, deadline: Option<u64>) -> Self {
        let [before, deadline] =
            [before, deadline].map(|it| it.map(|nanos| NonZeroU64::MIN.saturating_add(nanos)));
        Self { before, deadline }
    }

    /// Whether the span's `start:` lay in the future or too long ago, so that it was timed from its
    /// call.
    #[inline]
    pub fn is_start_refused(self) -> bool {
        self.before.is_some_and(|it| it.get() == REFUSED_START)
    }

    /// The nanoseconds from `start:` to the call. `None` without `start:`, if the recorder refused
    /// it, or if the span's values are gone.
    #[inline]
    pub fn before(self) -> Option<u64> {
        self.before.filter(|_| !self.is_start_refused()).map(|it| it.get() - 1)
    }

    /// The nanoseconds from the span's start to its deadline.
    #[inline]
    pub fn deadline(self) -> Option<u64> {
        self.deadline.map(|it| it.get() - 1)
    }

    /// Whether a span of `site` that ended so has passed its deadline. `None` if it had none.
    #[inline]
    pub fn missed(self, site: &Site, timing: Timing) -> Option<bool> {
        site.deadline_at()?;
        let is_beyond = self.deadline().map(|deadline| timing.duration > deadline);
        is_beyond.or(timing.finish.map(|it| it.missed))
    }
}
