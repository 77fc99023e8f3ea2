//! The guard of `timer!`.

use super::beginning::debug_as_name;
use crate::{
    api::totals::{MetricSite, update},
    base::{clock, levels::ENABLED},
    metric::{lane, outliers::SpanOrigin},
};

/// Adds the time since [`timer!`](crate::timer) to a histogram when it is dropped, on any thread.
#[must_use = "the timer stops when this is dropped; keep it with `let _timer = …`"]
pub struct Timer {
    metric: &'static MetricSite,
    /// Zero if the timer is not timed.
    start: u64,
}

#[doc(hidden)]
impl Timer {
    #[inline]
    pub fn start(metric: &'static MetricSite) -> Self {
        Self { metric, start: update::start_timing(metric, clock::precise) }
    }

    /// Generic so that it is compiled with its caller, as `Span::end` is.
    #[inline(never)]
    fn stop<const WITH_CALLER: bool>(metric: &MetricSite, start: u64) {
        let duration = clock::elapsed(start, clock::precise());
        if !lane::record_span_fast(metric, duration) {
            update::record_span_slowly(metric, duration, &SpanOrigin::unrecorded(start));
        }
    }
}

impl Drop for Timer {
    #[inline(always)]
    fn drop(&mut self) {
        if ENABLED && self.start != 0 {
            Self::stop::<true>(self.metric, self.start);
        }
    }
}

debug_as_name!(Timer);
