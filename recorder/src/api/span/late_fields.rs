//! Fields that a span gains after its start: `annotate!`, and `record` of `tracing`.
//!
//! Each call writes one record with its own values. The span then has another site, whose values are
//! those of all such calls and its own, and a reader puts them together. The span keeps a short
//! copy of each too, for the list of worst spans and that of open ones.

use super::{beginning::Beginning, pool::Pooled};
use crate::{
    base::{
        buffer::{self, Buffer},
        chain::ChainTable,
        hash::hash,
        stack,
    },
    control,
    ring::{self, Stamp, Writer, with_writer},
    run::{Run, catalog::CATALOG, value_types},
    site::Site,
    value::{Scratch, Values, encode_to_fit, signature, with_texts},
};
use ringtape_format::{
    catalog::SiteKind,
    link,
    record::{KEPT_PAYLOAD, MAX_PAYLOAD, Role},
};
use std::iter::successors;
use zerocopy::IntoBytes;

/// A span takes late fields from this many sites. Further calls are counted as dropped.
const MAX_SITES: usize = 32;
/// The most bytes of values in one record.
const MAX_VALUES: usize = MAX_PAYLOAD - size_of::<link::Late>();

/// What [`annotate!`](crate::annotate) takes: either kind of span.
#[diagnostic::on_unimplemented(message = "`annotate!` takes the guard of a span, not `{Self}`")]
pub trait Annotated {
    /// Whether a ring has the span's beginning.
    fn is_recorded(&self) -> bool;
    /// Gives the span these fields.
    fn add_fields(&self, fields: &LateFields<'_>);
}

impl<T: Annotated + ?Sized> Annotated for &T {
    #[inline]
    fn is_recorded(&self) -> bool {
        T::is_recorded(self)
    }

    fn add_fields(&self, fields: &LateFields<'_>) {
        T::add_fields(self, fields);
    }
}

impl<T: Annotated + ?Sized> Annotated for &mut T {
    #[inline]
    fn is_recorded(&self) -> bool {
        T::is_recorded(self)
    }

    fn add_fields(&self, fields: &LateFields<'_>) {
        T::add_fields(self, fields);
    }
}

/// The values of one call, encoded.
pub struct LateFields<'a> {
    run: &'static Run,
    site: u16,
    payload: &'a [u8],
}

/// What `annotate!` calls.
#[inline(never)]
pub fn annotate<V: Values + Copy>(span: &dyn Annotated, site: &Site, values: V) {
    stack::with_room(|| {
        with_texts(values, site.specs, |values| add(span, site, &values, signature::<V>()));
    });
}

pub(crate) fn add(span: &dyn Annotated, site: &Site, values: &dyn Values, signature: usize) {
    let Some(run) = control::prepare_run() else { return };
    let Some(id) = site.id(values, signature) else {
        return ring::count_dropped(run, SiteKind::LateFields);
    };
    let (mut scratch, count) = (Scratch::new(), || site.source.fields.lines().count());
    encode_to_fit(values, count, site.specs, &mut scratch);
    span.add_fields(&LateFields { run, site: id, payload: scratch.bytes() });
}

impl LateFields<'_> {
    /// Counts the fields as dropped, when the span cannot take them.
    pub(super) fn count_as_dropped(&self) {
        ring::count_dropped(self.run, SiteKind::LateFields);
    }
}

/// A short copy of the values of one site.
struct ValuesCopy {
    older: Option<Pooled<ValuesCopy>>,
    site: u16,
    /// The length of the values in `bytes`. `None` if some are missing, so that no other part can
    /// follow.
    len: Option<u8>,
    bytes: [u8; KEPT_PAYLOAD],
}

impl ValuesCopy {
    fn new(site: u16, values: &[u8]) -> Option<Pooled<Self>> {
        let mut part = Pooled::new(|| Self { older: None, site, len: None, bytes: [0; _] })?;
        part.len = value_types::fit_exactly(site, values, &mut part.bytes).map(|len| len as u8);
        Some(part)
    }
}

/// The late fields of one span.
pub struct GainedFields {
    /// The latest first. The span's own values are the last.
    parts: Option<Pooled<ValuesCopy>>,
    sequence: u64,
    /// The site that has the fields of all parts.
    site: u16,
}

impl GainedFields {
    pub const NONE: Self = Self { parts: None, sequence: 0, site: 0 };

    pub(super) fn is_empty(&self) -> bool {
        self.parts.is_none()
    }

    fn parts(&self) -> impl Iterator<Item = &ValuesCopy> {
        successors(self.parts.as_deref(), |part| part.older.as_deref())
    }

    /// Records `fields` for the span. `own` copies the values that it began with, and gives their
    /// length. `then` runs with the thread's gate still shut. Returns whether the span has changed.
    pub(super) fn add(
        &mut self,
        beginning: Beginning,
        own: impl FnOnce(&mut [u8; KEPT_PAYLOAD]) -> usize,
        fields: &LateFields<'_>,
        then: impl FnOnce(&Self, &Writer),
    ) -> bool {
        if beginning.epoch != fields.run.epoch {
            return false;
        } else if self.parts.is_none() {
            let buffer = &mut [0; _];
            let len = own(buffer);
            (self.parts, self.site) =
                (ValuesCopy::new(beginning.site, &buffer[..len]), beginning.site);
        }
        let (Some(site), Some(mut buffer)) = (self.put_first(fields), Buffer::borrow()) else {
            fields.count_as_dropped();
            return false;
        };
        (self.site, self.sequence) = (site, self.sequence + 1);
        let late =
            link::Late { span: Beginning { site, ..beginning }.link(), sequence: self.sequence };
        let (head, values) = buffer.bytes_mut::<{ buffer::LEN }>().split_at_mut(size_of_val(&late));
        head.copy_from_slice(late.as_bytes());
        let values =
            value_types::fit_exactly(fields.site, fields.payload, &mut values[..MAX_VALUES]);
        let len = size_of_val(&late) + values.unwrap_or(MAX_VALUES);
        let payload = &buffer.bytes_mut::<{ buffer::LEN }>()[..len];
        with_writer(|writer| {
            let head = (fields.site, Role::Late);
            writer.append(fields.run, head, Stamp::Event, payload, |_| then(self, writer))
        });
        true
    }

    /// Makes `fields` the first part, in place of any of their site. Returns the span's new site.
    fn put_first(&mut self, fields: &LateFields<'_>) -> Option<u16> {
        let (mut sites, mut count) = ([fields.site; 1 + MAX_SITES], 1);
        for part in self.parts().filter(|part| part.site != fields.site) {
            *sites.get_mut(count)? = part.site;
            count += 1;
        }
        let (&base, late) = sites[..count].split_last().filter(|_| count > 1)?;
        let site = late.iter().rev().try_fold(base, |inner, &late| site_with(inner, late))?;
        let mut first = ValuesCopy::new(fields.site, fields.payload)?;
        let mut link = &mut self.parts;
        while link.as_ref().is_some_and(|part| part.site != fields.site) {
            link = &mut link.as_mut()?.older;
        }
        *link = link.take().and_then(|mut replaced| replaced.older.take());
        first.older = self.parts.take();
        self.parts = Some(first);
        Some(site)
    }

    /// The span's site and all its values, shortened to fit `buffer`. `None` if it has gained none.
    pub(super) fn values<'b>(&self, buffer: &'b mut [u8]) -> Option<(u16, &'b [u8])> {
        const _: () = assert!((1 + MAX_SITES) * KEPT_PAYLOAD <= buffer::LEN);
        self.parts.as_ref()?;
        let (mut joined, mut len) = (Buffer::borrow()?, 0);
        for part in self.parts() {
            let bytes = &part.bytes[..part.len.map_or(KEPT_PAYLOAD, usize::from)];
            joined.bytes_mut::<{ buffer::LEN }>()[len..][..bytes.len()].copy_from_slice(bytes);
            len += bytes.len();
            if part.len.is_none() {
                break;
            }
        }
        Some((
            self.site,
            value_types::fit(self.site, &joined.bytes_mut::<{ buffer::LEN }>()[..len], buffer),
        ))
    }
}

/// One result of [`site_with`].
struct SiteWithLate {
    inner: u16,
    late: u16,
    site: u16,
}

/// The site that a span of the site `inner` has once it gains the fields of the site `late`.
fn site_with(inner: u16, late: u16) -> Option<u16> {
    /// The results so far. They are added under the catalog's lock.
    static KNOWN: ChainTable<SiteWithLate, 1024> = ChainTable::new();
    let chain = KNOWN.chain(hash((inner, late)));
    let find = || chain.find(|it| (it.inner, it.late) == (inner, late)).map(|it| it.site);
    find().or_else(|| {
        let _errno = ringtape_store::sys::KeepErrno::now();
        let mut catalog = CATALOG.lock()?;
        find().or_else(|| {
            let site = catalog.add_site_with_late(inner, late)?;
            chain.add_in(&mut catalog.arena, SiteWithLate { inner, late, site })?;
            Some(site)
        })
    })
}
