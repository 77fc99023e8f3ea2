//! The guard of `async_span!`.

use super::{
    event::{write_slowly, write_with_calls},
    scope::{Beginning, add_duration_slowly, debug_as_name},
    totals::MetricSite,
};
use crate::{
    base::{clock, levels::ENABLED},
    metric::{histogram::SpanOrigin, lane},
    ring::{Stamp, Writer, Written, with_writer},
    site::Ticket,
    value::Values,
};
use ringtape_format::record::{KEPT_PAYLOAD, Role};

/// Ends an [`async_span!`](crate::async_span) when it is dropped, on any thread.
#[must_use = "the span ends when this is dropped; keep it with `let _span = …`"]
pub struct AsyncSpan {
    metric: &'static MetricSite,
    /// Zero if nothing was recording.
    start: u64,
    beginning: Option<Beginning>,
    /// The start of its values, in case it turns out to be one of the worst.
    payload: [u8; KEPT_PAYLOAD],
    payload_len: u8,
}

#[doc(hidden)]
impl AsyncSpan {
    #[inline(never)]
    pub fn begin<V: Values + Copy>(
        metric: &'static MetricSite,
        ticket: Ticket<'_>,
        values: V,
    ) -> Self {
        let of = |epoch, site, written: Written| {
            let (number, thread) = (written.number, with_writer(Writer::serial));
            let mut payload = [0; KEPT_PAYLOAD];
            let payload_len = written.values.load(&mut payload).len() as u8;
            let beginning = Some(Beginning { epoch, number, thread, site });
            Self { metric, start: written.ticks, beginning, payload, payload_len }
        };
        let how = (Role::AsyncBegin, Stamp::Precise);
        write_with_calls(ticket, values, how, |it| (it.inside.epoch(), it.site, it.written))
            .or_else(|| write_slowly(ticket, values).map(|it| (it.epoch, it.site, it.written)))
            .map_or_else(
                || Self::unrecorded(metric),
                |(epoch, site, written)| of(epoch, site, written),
            )
    }

    #[inline]
    pub fn unrecorded(metric: &'static MetricSite) -> Self {
        let start = clock::start_timing();
        Self { metric, start, beginning: None, payload: [0; KEPT_PAYLOAD], payload_len: 0 }
    }

    #[inline(never)]
    fn end(&self) {
        let ticks = clock::precise();
        let duration = clock::elapsed(self.start, ticks);
        let ended = self.beginning.as_ref().filter(|beginning| {
            with_writer(|writer| beginning.end(writer, (Role::AsyncEnd, ticks, duration), || ()))
                .is_some()
        });
        if !lane::record_span_fast(self.metric, duration) {
            let payload = &self.payload[..self.payload_len.into()];
            let origin = ended.map_or(SpanOrigin::NONE, |beginning| beginning.origin(payload));
            add_duration_slowly(self.metric, duration, origin);
        }
    }
}

impl Drop for AsyncSpan {
    #[inline(always)]
    fn drop(&mut self) {
        if ENABLED && self.start != 0 {
            self.end();
        }
    }
}

debug_as_name!(AsyncSpan);
