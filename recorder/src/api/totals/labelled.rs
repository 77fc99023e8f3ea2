//! `labels:`: from a site and the values of its labels to their series, without a lock or the allocator.

use super::{
    label::{Digest, LabelValue},
    site::{MetricSite, NO_SERIES},
    update,
};
use crate::{
    base::{
        chain::{Chain, ChainTable},
        hash::hasher,
        link::Link,
        memory::Arena,
        quota::MAX_ITEM_TEXT,
        stack,
    },
    control,
    metric::{
        named::Named,
        overflow::{SeriesRoom, text_len},
    },
    run::catalog::CATALOG,
};
use ringtape_format::catalog::{MetricKind, OVERFLOW};
use std::{
    hash::Hasher,
    ptr,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

/// Twice as many as there can be series.
const CHAINS: usize = 1 << 14;

/// All series by their hash. They and the families are added under the catalog's lock.
static SERIES: ChainTable<Series, CHAINS> = ChainTable::new();
static FAMILIES: Chain<SeriesFamily> = Chain::new();

/// One use of `labels:`.
pub struct LabelledSite<const N: usize> {
    family: Link<SeriesFamily>,
    kind: MetricKind,
    /// The site without labels, which has the name.
    plain: &'static MetricSite,
    /// The labels' keys, sorted.
    keys: [&'static str; N],
}

/// What all sites with one kind, name and list of keys share. Its texts are copies, as `dlclose` may
/// free a site.
struct SeriesFamily {
    kind: MetricKind,
    name: &'static str,
    keys: &'static [&'static str],
    /// Whether the family has been refused room for a series.
    is_full: AtomicBool,
    overflow: Link<MetricSite>,
}

/// One set of label values in a family. With one label, an update that finds it at the head of its
/// chain reads only its first cache line.
#[repr(C)]
struct Series {
    family: &'static SeriesFamily,
    /// The digest of the first key's value. `others` has those of the other keys.
    first: Digest,
    others: &'static [Digest],
    metric: MetricSite,
}

impl<const N: usize> LabelledSite<N> {
    /// `keys` are sorted.
    pub const fn new(
        kind: MetricKind,
        plain: &'static MetricSite,
        keys: [&'static str; N],
    ) -> Self {
        Self { family: Link::new(), kind, plain, keys }
    }

    /// The series that takes the updates that have these values, one for each key.
    #[inline(always)]
    pub fn series(&self, values: [LabelValue<'_>; N]) -> &'static MetricSite {
        // This is no `and_then`: its closure might not be inlined, and would then have to ask what kind
        // each value is.
        if let Some(family) = self.family.get()
            && let Ok(known) = family.find(values)
        {
            return known;
        }
        self.series_slowly(values)
    }

    #[cold]
    #[inline(never)]
    fn series_slowly(&self, values: [LabelValue<'_>; N]) -> &'static MetricSite {
        // Only a gauge keeps anything once a recording has ended.
        if !update::is_counting() && self.kind != MetricKind::Gauge {
            return &NO_SERIES;
        }
        let found = stack::with_room(|| {
            let _errno = ringtape_store::sys::KeepErrno::now();
            let family = self.family.get().or_else(|| self.join_family())?;
            let own = if family.is_full.load(Relaxed) { None } else { family.add(values) };
            // Another thread may have added the series, and then taken the last room.
            own.or_else(|| family.find(values).ok()).or_else(|| family.overflow())
        });
        found.unwrap_or(&NO_SERIES)
    }

    fn join_family(&self) -> Option<&'static SeriesFamily> {
        control::watch_forks();
        let family = SeriesFamily::of(self.kind, self.plain.name(), &self.keys)?;
        self.family.set(family);
        Some(family)
    }
}

impl SeriesFamily {
    fn of(kind: MetricKind, name: &str, keys: &[&str]) -> Option<&'static Self> {
        let mut catalog = CATALOG.lock()?;
        keys.iter().chain([&name]).for_each(|text| catalog.note_literal(text));
        let arena = &mut catalog.arena;
        let is_same = |it: &Self| (it.kind, it.name, it.keys) == (kind, name, keys);
        FAMILIES.find(is_same).or_else(|| {
            let (name, copies) = (arena.leak_str(name)?, arena.leak_slice(keys.len(), |_| "")?);
            for (copy, key) in copies.iter_mut().zip(keys) {
                *copy = arena.leak_str(key)?;
            }
            let (is_full, overflow) = (false.into(), Link::new());
            FAMILIES.add_in(arena, Self { kind, name, keys: copies, is_full, overflow })
        })
    }

    /// The family's series with these values, or else the chain where such a series belongs.
    #[inline(always)]
    fn find<const N: usize>(
        &self,
        values: [LabelValue<'_>; N],
    ) -> Result<&'static MetricSite, &'static Chain<Series>> {
        let (mut digests, mut hasher) = ([[0; 3]; N], hasher());
        for (digest, value) in digests.iter_mut().zip(values) {
            *digest = value.digest();
            hasher.write_u64(digest[1].wrapping_add(digest[0]));
            hasher.write_u64(digest[2] ^ ptr::from_ref(self).addr() as u64);
        }
        let chain = SERIES.chain(hasher.finish());
        let known = chain.find(
            #[inline(always)]
            |series| ptr::eq(series.family, self) && series.has(&digests, values),
        );
        match known {
            Some(series) => Ok(&series.metric),
            None => Err(chain),
        }
    }

    /// Adds the series with these values, if there is room.
    fn add<const N: usize>(
        &'static self,
        values: [LabelValue<'_>; N],
    ) -> Option<&'static MetricSite> {
        let (mut buffers, mut labels) = ([[0; 20]; N], [("", ""); N]);
        for (at, buffer) in buffers.iter_mut().enumerate() {
            labels[at] = (self.keys[at], values[at].text(buffer)?);
        }
        if text_len(self.name, labels.into_iter()) > MAX_ITEM_TEXT {
            return None;
        }
        let arena = &mut CATALOG.lock()?.arena;
        let chain = match self.find(values) {
            Ok(known) => return Some(known),
            Err(chain) => chain,
        };
        if !SeriesRoom::Own.admits(self.name, labels.into_iter()) {
            self.is_full.store(true, Relaxed);
            return None;
        }
        let metric = self.metric(&labels, arena)?;
        let first = values.first().map_or([0; 3], |value| value.digest());
        let others = arena.leak_slice(N.saturating_sub(1), |at| values[at + 1].digest())?;
        Some(&chain.add_in(arena, Series { family: self, first, others, metric })?.metric)
    }

    fn metric(&self, labels: &[(&str, &str)], arena: &mut Arena) -> Option<MetricSite> {
        let copies = arena.leak_slice(labels.len(), |at| (self.keys[at], ""))?;
        for (copy, (_, value)) in copies.iter_mut().zip(labels) {
            copy.1 = arena.leak_str(value)?;
        }
        Some(MetricSite::new(self.name).with_labels(copies))
    }

    fn overflow(&self) -> Option<&'static MetricSite> {
        self.overflow.get().or_else(|| {
            let arena = &mut CATALOG.lock()?.arena;
            if self.overflow.get().is_none() {
                self.overflow.set(
                    match SeriesRoom::Overflow.admits(self.name, [OVERFLOW].into_iter()) {
                        true => arena.leak(MetricSite::new(self.name).with_labels(&[OVERFLOW]))?,
                        false => &NO_SERIES,
                    },
                );
            }
            self.overflow.get()
        })
    }
}

impl Series {
    #[inline(always)]
    fn has<const N: usize>(&self, digests: &[Digest; N], values: [LabelValue<'_>; N]) -> bool {
        let mut is_same = true;
        for at in 0..N {
            let own = if at == 0 { Some(&self.first) } else { self.others.get(at - 1) };
            let (Some(own), other) = (own, digests[at]) else { return false };
            is_same &= (own[0] ^ other[0]) | (own[1] ^ other[1]) | (own[2] ^ other[2]) == 0;
            if let Some(text) = values[at].long_text() {
                is_same &= self.metric.labels[at].1 == text;
            }
        }
        is_same
    }
}
