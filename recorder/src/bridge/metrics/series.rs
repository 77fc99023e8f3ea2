//! One name with one set of labels, and how each update of `metrics` reaches its total.

use super::scale::{self, Scale};
use crate::{control, totals};
use metrics::{CounterFn, GaugeFn, HistogramFn, Key};
use once_cell::race::OnceBox;
use ringtape_format::catalog::MetricKind;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*, fence};

pub struct Series {
    pub kind: MetricKind,
    pub key: Key,
    /// Whether it stands for many sets of labels.
    is_overflow: bool,
    /// Made by the first update, so that a description may still come after the registration.
    total: OnceBox<(Total, Scale)>,
    /// As `metrics` sees it: a counter's sum, or the bits of a gauge's value.
    value: AtomicU64,
    /// Of the recording that a counter's sum is for.
    epoch: AtomicU64,
    has_rounded: AtomicBool,
}

enum Total {
    Counter(totals::Counter),
    Gauge(totals::Gauge),
    Histogram(totals::Histogram),
    /// There was no room for it.
    Lost,
}

fn count_lost_update() {
    control::prepare_run().inspect(|run| run.count_dropped_update());
}

impl Series {
    pub fn new(kind: MetricKind, key: Key, is_overflow: bool) -> Self {
        let epoch = AtomicU64::new(control::prepare_run().map_or(0, |run| run.epoch));
        let (total, value, has_rounded) = Default::default();
        Self { kind, key, is_overflow, total, value, epoch, has_rounded }
    }

    /// One that keeps nothing, and counts its updates as dropped.
    pub fn lost(kind: MetricKind) -> Self {
        let total = OnceBox::with_value(Box::new((Total::Lost, Scale::WHOLE)));
        Self { total, ..Self::new(kind, Key::from_static_name(""), true) }
    }

    #[inline]
    fn total(&self, first: f64) -> &(Total, Scale) {
        self.total.get_or_init(|| {
            let name = self.key.name();
            let scale = scale::on_first_update(self.kind, name, first);
            let labels = self.key.labels().map(|label| (label.key(), label.value()));
            let labels: Vec<_> = labels.chain(scale.label()).collect();
            let total = match self.kind {
                MetricKind::Counter => {
                    Total::Counter(totals::Counter::with_labels(name, &labels, scale.unit))
                }
                MetricKind::Gauge => {
                    Total::Gauge(totals::Gauge::with_labels(name, &labels, scale.unit))
                }
                _ => Total::Histogram(totals::Histogram::with_labels(name, &labels, scale.unit)),
            };
            Box::new((total, scale))
        })
    }

    /// Adds what `advance` returns when it has moved the sum. Each recording starts from zero.
    #[inline]
    fn count(&self, advance: impl FnOnce(&AtomicU64) -> u64) {
        let Some(epoch) = control::prepare_run().map(|run| run.epoch) else { return };
        if self.epoch.load(Relaxed) != epoch && self.epoch.swap(epoch, Relaxed) != epoch {
            self.value.store(0, Relaxed);
        }
        match self.total(0.0) {
            (Total::Counter(counter), scale) => {
                counter.add(advance(&self.value).saturating_mul(scale.factor));
            }
            _ => count_lost_update(),
        }
    }

    #[inline]
    fn change_gauge(&self, change: impl Fn(f64) -> f64) {
        let (Total::Gauge(gauge), scale) = self.total(0.0) else { return count_lost_update() };
        let changed = |bits| change(f64::from_bits(bits)).to_bits();
        let (Ok(old) | Err(old)) =
            self.value.fetch_update(SeqCst, SeqCst, |bits| Some(changed(bits)));
        let mut bits = changed(old);
        // Threads may reach the file in another order, so each checks that its value is still the latest.
        loop {
            let value = f64::from_bits(bits) * scale.factor as f64;
            let is_whole = value.fract() == 0.0 && value.abs() < i64::MAX as f64;
            if is_whole {
                gauge.set(value as i64)
            } else {
                gauge.set(value)
            }
            fence(SeqCst);
            let latest = self.value.load(SeqCst);
            if std::mem::replace(&mut bits, latest) == latest {
                return;
            }
        }
    }

    #[cold]
    fn warn_of_rounding(&self, value: f64) {
        if !self.has_rounded.load(Relaxed) && !self.has_rounded.swap(true, Relaxed) {
            let name = self.key.name();
            crate::warn!(
                target: "ringtape::bridge",
                "the histogram {name:?} holds whole numbers, so values such as {value} are \
                 rounded; give it a unit with `describe_histogram!` before its first use"
            );
        }
    }
}

impl CounterFn for Series {
    fn increment(&self, amount: u64) {
        self.count(|sum| {
            sum.fetch_add(amount, Relaxed);
            amount
        });
    }

    fn absolute(&self, value: u64) {
        // What the value adds depends on the last one with the same labels, which is not known.
        if self.is_overflow {
            return count_lost_update();
        }
        self.count(|sum| value.saturating_sub(sum.fetch_max(value, Relaxed)));
    }
}

impl GaugeFn for Series {
    fn increment(&self, amount: f64) {
        self.change_gauge(|value| value + amount);
    }

    fn decrement(&self, amount: f64) {
        self.change_gauge(|value| value - amount);
    }

    fn set(&self, value: f64) {
        self.change_gauge(|_| value);
    }
}

impl HistogramFn for Series {
    fn record(&self, value: f64) {
        if !(0.0..f64::INFINITY).contains(&value) {
            return count_lost_update();
        }
        let (Total::Histogram(histogram), scale) = self.total(value) else {
            return count_lost_update();
        };
        let scaled = (value * scale.factor as f64).round();
        if scaled >= u64::MAX as f64 {
            return count_lost_update();
        }
        histogram.record(scaled as u64);
        if *scale == Scale::WHOLE && scaled != value {
            self.warn_of_rounding(value);
        }
    }
}
