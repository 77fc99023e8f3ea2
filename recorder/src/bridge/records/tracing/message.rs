//! Whether the message of an event is a constant. `tracing` shows it only as a `dyn Debug`, and
//! its text cannot tell: `"{}"` of a secret prints just as a literal does.

use crate::bridge::records::sites::constant;
use std::{
    fmt::{Arguments, Debug},
    hint::black_box,
    ptr,
};
use tracing_core::{Field, field::Value};

/// The text of `value`, if it is a message that was written without arguments.
#[inline]
#[allow(unsafe_code)]
pub fn constant_message(field: &Field, value: &dyn Debug) -> Option<&'static str> {
    if field.index() != 0 || field.name() != "message" || !is_arguments(field, value) {
        return None;
    }
    // SAFETY: it has the vtable of `Arguments`. Another type can share that only if it has the same
    // size, alignment and code for `Debug`, which reads it as an `Arguments`.
    constant(unsafe { &*ptr::from_ref(value).cast::<Arguments<'_>>() })
}

/// Has `tracing` show an `Arguments` of ours, and compares the vtables. A type may have several,
/// and then a constant is formatted as any other message is.
#[inline]
fn is_arguments(field: &Field, value: &dyn Debug) -> bool {
    let (value, mut is_same) = (ptr::from_ref(value), false);
    let mut compare = |_: &Field, known: &dyn Debug| {
        is_same = ptr::eq(ptr::from_ref(known).with_addr(value.addr()), value);
    };
    // It must run the code that the event ran, and not an inlined copy with a vtable of its own.
    black_box(&format_args!("") as &dyn Value).record(field, &mut compare);
    is_same
}
