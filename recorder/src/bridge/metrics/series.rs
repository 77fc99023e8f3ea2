//! One name with one set of labels, and how each update of `metrics` reaches its total.

use super::scale::{self, Scale};
use crate::{
    api::totals::{handles::Name, site::NO_SERIES, update},
    base::{
        chain::ChainTable,
        hash::hash,
        hot::{EARLY_EPOCH, EPOCH_STEP},
    },
    metric::overflow::SeriesRoom,
    run::catalog::note_literal,
    totals::Unit,
};
use once_cell::race::OnceBox;
use ringtape_format::catalog::{MetricKind, OVERFLOW};
use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::*, fence},
};

static SERIES: ChainTable<Arc<Series>> = ChainTable::new();

pub struct Series {
    pub kind: MetricKind,
    name: Box<str>,
    labels: Vec<(Box<str>, Box<str>)>,
    /// The kind of room that the series has. Without any, it only counts its updates as dropped.
    room: Option<SeriesRoom>,
    /// Made by the first update, so that a description may still come after the registration.
    total: OnceBox<(Name, Scale)>,
    /// The value as `metrics` sees it: a counter's sum, or the bits of a gauge's value.
    value: AtomicU64,
    /// The epoch of the recording that a counter's sum is for.
    epoch: AtomicU64,
}

/// The epoch of the recording that gets what is counted now, if any does.
fn counting_epoch() -> Option<u64> {
    Some(update::prepare_totals()?.map_or(EARLY_EPOCH.wrapping_add(EPOCH_STEP), |run| run.epoch))
}

impl Series {
    fn new<'a>(
        kind: MetricKind,
        room: Option<SeriesRoom>,
        name: &str,
        labels: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> Arc<Self> {
        let labels = labels.map(|(key, value)| (key.into(), value.into())).collect();
        let (total, value, epoch) =
            (OnceBox::new(), 0.into(), counting_epoch().unwrap_or(0).into());
        Arc::new(Self { kind, name: name.into(), labels, room, total, value, epoch })
    }

    fn find<'a>(
        kind: MetricKind,
        room: SeriesRoom,
        name: &str,
        labels: impl Iterator<Item = (&'a str, &'a str)> + Clone,
    ) -> Option<&'static Arc<Self>> {
        // Labels may come in any order.
        let chain = SERIES.chain(labels.clone().map(hash).fold(hash(name), u64::wrapping_add));
        let is_same = |it: &Arc<Self>| {
            (it.kind, &*it.name, it.labels.len()) == (kind, name, labels.clone().count())
                && labels.clone().all(|label| it.labels().any(|own| own == label))
        };
        chain.find(is_same).or_else(|| {
            let new = || {
                labels.clone().map(|(key, _)| key).chain([name]).for_each(note_literal);
                Self::new(kind, Some(room), name, labels.clone())
            };
            room.admits(name, labels.clone()).then(|| chain.add_boxed(new(), is_same))
        })
    }

    /// The series with this name and these labels, if there is room for it.
    pub fn own<'a>(
        kind: MetricKind,
        name: &str,
        labels: impl Iterator<Item = (&'a str, &'a str)> + Clone,
    ) -> Option<&'static Arc<Self>> {
        Self::find(kind, SeriesRoom::Own, name, labels)
    }

    /// The series that takes a name's overflow, or else one that only counts losses.
    pub fn overflow(kind: MetricKind, name: &str) -> &'static Arc<Self> {
        static LOST: OnceBox<Arc<Series>> = OnceBox::new();
        Self::find(kind, SeriesRoom::Overflow, name, [OVERFLOW].into_iter()).unwrap_or_else(|| {
            LOST.get_or_init(|| Box::new(Self::new(kind, None, "", [].into_iter())))
        })
    }

    fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.labels.iter().map(|(key, value)| (&**key, &**value))
    }

    /// The series' total. If there is none, the update that asks for it is counted as dropped.
    #[inline]
    fn total(&self) -> Option<&(Name, Scale)> {
        if self.room.is_none() {
            update::drop_update(&NO_SERIES, self.kind, Unit::Plain);
            return None;
        }
        Some(self.total.get_or_init(|| {
            let scale = scale::on_first_update(self.kind, &self.name);
            let labels = Vec::from_iter(self.labels());
            Box::new((Name::new(self.kind, &self.name, &labels, Some(scale.unit)), scale))
        }))
    }

    pub fn add_to_counter(&self, amount: u64) {
        self.count(|sum| {
            sum.fetch_add(amount, Relaxed);
            amount
        });
    }

    pub fn raise_counter(&self, value: u64) {
        if self.room == Some(SeriesRoom::Own) {
            self.count(|sum| value.saturating_sub(sum.fetch_max(value, Relaxed)));
        } else if let Some((total, scale)) = self.total() {
            // What the value adds depends on the last value with the same labels, which is not known.
            update::drop_update(total, self.kind, scale.unit);
        }
    }

    /// Adds what `advance` returns when it has moved the sum. Each recording starts from zero.
    #[inline]
    fn count(&self, advance: impl FnOnce(&AtomicU64) -> u64) {
        let Some(epoch) = counting_epoch() else { return };
        let Some((total, scale)) = self.total() else { return };
        if self.epoch.load(Relaxed) != epoch && self.epoch.swap(epoch, Relaxed) != epoch {
            self.value.store(0, Relaxed);
        }
        let amount = advance(&self.value);
        match amount.checked_mul(scale.factor) {
            Some(scaled) => update::count(total, scaled),
            None => update::count(total, scale.apply(amount as f64)),
        }
    }

    #[inline]
    pub fn change_gauge(&self, change: impl Fn(f64) -> f64) {
        let Some((total, scale)) = self.total() else { return };
        let changed = |bits| change(f64::from_bits(bits)).to_bits();
        let (Ok(old) | Err(old)) =
            self.value.fetch_update(SeqCst, SeqCst, |bits| Some(changed(bits)));
        let mut bits = changed(old);
        // Threads may reach the file in another order, so each checks that its value is still the latest.
        loop {
            let value = f64::from_bits(bits) * scale.factor as f64;
            let is_whole = value.fract() == 0.0 && value.abs() < i64::MAX as f64;
            if is_whole {
                update::set(total, value as i64)
            } else {
                update::set(total, value)
            }
            fence(SeqCst);
            let latest = self.value.load(SeqCst);
            if std::mem::replace(&mut bits, latest) == latest {
                return;
            }
        }
    }

    pub fn add_to_histogram(&self, value: f64) {
        if let Some((total, scale)) = self.total() {
            update::record(total, scale.apply(value));
        }
    }
}
