//! The types of each span's and context's values, which any thread can look up without a lock.
//! They tell the text that may be shortened from the numbers that must stay.

use crate::base::{link::Link, memory::Arena, stack};
use ringtape_format::{
    catalog::{SiteKind, SiteOutline},
    shorten::{ValueTypes, shorten},
};

type Row = [Link<ValueTypes<'static>>; 256];

/// The types by the high byte of a site's id, and then by the low byte.
static ROWS: [Link<Row>; 256] = [const { Link::new() }; _];

/// Notes the types in the catalog entry of the site `id`, if it is a scope's. The caller holds the
/// catalog's lock.
pub fn note(arena: &mut Arena, id: u16, entry: &[u8]) -> Option<()> {
    let kinds = [SiteKind::Span, SiteKind::AsyncSpan, SiteKind::Context, SiteKind::LateFields];
    let scope =
        SiteOutline::from_entry(entry).filter(|it| kinds.iter().any(|&kind| it.is(kind)))?;
    let ValueTypes { count, bytes } = scope.types().filter(|types| types.count > 0)?;
    let [low, high] = id.to_le_bytes().map(usize::from);
    if ROWS[high].get().is_none() {
        ROWS[high].set((&*arena.leak_slice(256, |_| Link::new())?).try_into().ok()?);
    }
    let bytes = arena.leak_slice(bytes.len(), |at| bytes[at])?;
    ROWS[high].get()?[low].set(arena.leak(ValueTypes { count, bytes })?);
    Some(())
}

/// The `values` of a scope of `site`, shortened into `buffer` if they are longer than that.
#[inline]
pub fn fit<'a>(site: u16, values: &[u8], buffer: &'a mut [u8]) -> &'a [u8] {
    let len = values.len().min(buffer.len());
    match (len < values.len()).then(|| types_of(site)).flatten() {
        Some(types) => _ = stack::with_room(|| shorten(types, values, buffer)),
        None => buffer[..len].copy_from_slice(&values[..len]),
    }
    &buffer[..len]
}

/// As [`fit`], for values that others are to follow. Returns where they end, if all are there.
pub fn fit_exactly(site: u16, values: &[u8], buffer: &mut [u8]) -> Option<usize> {
    match buffer.get_mut(..values.len()) {
        Some(room) => room.copy_from_slice(values),
        None => return shorten(types_of(site)?, values, buffer),
    }
    Some(values.len())
}

#[inline]
fn types_of(site: u16) -> Option<ValueTypes<'static>> {
    let [low, high] = site.to_le_bytes().map(usize::from);
    ROWS[high].get()?[low].get().copied()
}
