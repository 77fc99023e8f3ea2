//! The one slow path by which a span of either kind ends: its record, its totals, and its story.

use super::{beginning::Beginning, current, late_fields::GainedFields, timetable::Call};
use crate::{
    api::totals::{MetricSite, parts, update},
    metric::{lane, outliers::SpanOrigin},
    ring::{Writer, with_writer},
    run::stories::EndedSpan,
};
use ringtape_format::{
    causes::Breakdown,
    link::EndDetails,
    record::{KEPT_PAYLOAD, Role},
};
use zerocopy::IntoBytes;

/// What the two kinds of span do each in their own way.
pub trait EndingSpan {
    /// The role of the record that ends the span.
    const ROLE: Role;
    /// Writes the record that ends the span, by the slow path. Returns the beginning, if the ring now
    /// has both records.
    fn write_end(&self, ticks: u64, duration: u64, details: &[u8]) -> Option<Beginning>;
    /// The values that the span began with. It is called just after the span's end.
    fn values<'a>(&'a self, site: u16, buffer: &'a mut [u8; KEPT_PAYLOAD]) -> &'a [u8];
}

/// All that is known of a span at its end.
pub struct Ending<'a> {
    pub metric: &'static MetricSite,
    pub call: Call,
    /// In nanoseconds, from the call to the end.
    pub since_call: u64,
    /// The details for the end's record. They do not yet say whether the span has missed its deadline.
    pub details: EndDetails,
    pub causes: Option<&'a Breakdown>,
    pub late: Option<&'a GainedFields>,
}

impl Ending<'_> {
    #[inline(always)]
    fn duration(&self) -> u64 {
        self.call.timetable.before().saturating_add(self.since_call)
    }

    /// Ends `span` at the clock reading `ticks`.
    #[inline]
    pub fn finish<S: EndingSpan>(mut self, span: &S, ticks: u64) {
        if self.duration() > self.call.timetable.deadline {
            self.details.outcome |= EndDetails::MISSED;
        }
        let details: &[u8] = match self.causes {
            Some(causes) => &self.details.with_causes(causes),
            None if S::ROLE == Role::AsyncEnd => self.details.as_bytes(),
            None if self.details.outcome == 0 => &[],
            None => self.details.outcome.as_bytes(),
        };
        let beginning = span.write_end(ticks, self.duration(), details);
        if self.call.ticks != 0 {
            self.add_to_totals(span, beginning);
        }
    }

    /// The rest of [`finish`](Self::finish), for a span whose end is written. `beginning` is absent
    /// unless the ring has both its records.
    #[inline]
    pub fn add_to_totals(&self, span: &impl EndingSpan, beginning: Option<Beginning>) {
        // The story of a failure or a miss is wanted however quick it was.
        let is_notable = self.details.outcome().is_failure() || self.details.missed();
        if is_notable || !lane::record_span_fast(self.metric, self.duration()) {
            self.add_with_origin(span, beginning);
        }
        let timetable = self.call.timetable;
        let (deadline, is_refused) = (timetable.deadline(), timetable.is_refused());
        parts::add(self.metric, self.duration(), &self.details, deadline, is_refused);
    }

    /// Adds the span's duration to its histogram, and offers the span to the lists of the worst spans.
    #[cold]
    #[inline(never)]
    fn add_with_origin<S: EndingSpan>(&self, span: &S, beginning: Option<Beginning>) {
        let (start, before) = (self.call.ticks, self.call.timetable.before());
        let (causes, has_missed) = (self.causes, self.details.missed());
        let mut origin = SpanOrigin { before, causes, has_missed, ..SpanOrigin::unrecorded(start) };
        let (own, with_late) = (&mut [0; KEPT_PAYLOAD], &mut [0; KEPT_PAYLOAD]);
        if let Some(beginning @ Beginning { epoch, number, thread, site }) = beginning {
            let with_late = self.late.and_then(|late| late.values(with_late));
            let (site, payload) = with_late.unwrap_or_else(|| (site, span.values(site, own)));
            let is_async = S::ROLE == Role::AsyncEnd;
            let ended = EndedSpan {
                epoch,
                span: beginning.link(),
                start,
                before,
                after: with_writer(Writer::next_number),
                parent: is_async.then_some(self.details.parent),
                is_lent: !is_async && current::has_lent_since(number),
                has_failed: self.details.outcome().is_failure(),
                has_missed,
            };
            origin = SpanOrigin { site, thread, number, payload, ended: Some(ended), ..origin };
        }
        update::record_span_slowly(self.metric, self.duration(), &origin);
        if let Some(Beginning { site, .. }) = beginning.filter(|_| S::ROLE == Role::End) {
            with_writer(|writer| writer.cell_addresses.note(site, self.metric));
        }
    }
}
