//! An event's hot path, from its call site to the ring.

use crate::{
    clock,
    encode::{Record, Values, signature},
    event::dispatch,
    ring::with_writer,
    site::Site,
};
use ringtape_format::record::Role;

/// Records an event of a site that [is on](Site::is_on). Sites with the same types share its code.
#[inline(never)]
pub fn emit<V: Values + Copy>(site: &Site, values: V) {
    if !emit_fast(site, values) {
        emit_slowly(site, values);
    }
}

macro_rules! emit_in_registers {
    ($($name:ident($($value:ident: $type:ident),*) = $list:expr;)*) => {$(
        /// As [`emit`]. Apart, values travel in registers, where a list would be stored and loaded.
        #[inline(never)]
        pub fn $name<$($type: Record + Copy),*>(site: &Site, $($value: $type),*) {
            #[cold]
            #[inline(never)]
            fn slowly<$($type: Record),*>(site: &Site, $($value: $type),*) {
                emit_slowly(site, $list);
            }
            if !emit_fast(site, $list) {
                slowly(site, $($value),*);
            }
        }
    )*};
}

emit_in_registers! {
    emit_2(a: A, b: B) = (a, (b, ()));
    emit_3(a: A, b: B, c: C) = (a, (b, (c, ())));
    emit_4(a: A, b: B, c: C, d: D) = (a, (b, (c, (d, ()))));
}

#[inline(always)]
fn emit_fast<V: Values>(site: &Site, values: V) -> bool {
    let written = with_writer(|writer| {
        let id = site.fast_id(signature::<V>())?;
        let inside = writer.enter_fast()?;
        let ticks = clock::for_event(clock::counter);
        writer.append_fast(&inside, (id, Role::Event), ticks, |out| values.encode(out))
    });
    written.is_some()
}

#[cold]
#[inline(never)]
fn emit_slowly<V: Values>(site: &Site, values: V) {
    dispatch(site, &values, signature::<V>(), site.resolve());
}
