//! Which value of an event is its message, and so may be a constant. `tracing` shows a message only as
//! a `dyn Debug`, and its text cannot tell: `"{}"` of a secret prints just as a literal does. The
//! `Arguments` behind the message can tell, and the vtable shows that the value is an `Arguments`.

use std::{
    fmt::{Arguments, Debug},
    hint::black_box,
    ptr,
};
use tracing_core::{Field, Metadata, field::Value};

/// The vtable with which `tracing` shows a message of `format_args!`, or zero.
#[derive(Clone, Copy)]
pub struct MessageVtable(usize);

impl MessageVtable {
    /// For values that have no message.
    pub const NONE: Self = Self(0);

    /// Finds the vtable for the values of this call site, by having `tracing` show an `Arguments` of
    /// ours.
    pub fn of(metadata: &Metadata<'_>) -> Self {
        let mut found = Self::NONE;
        if let Some(field) = metadata.fields().iter().next().filter(|it| it.name() == "message") {
            let mut note = |_: &Field, value: &dyn Debug| found = Self(vtable_of(value));
            // This call must run the code that events run, and not an inlined copy with a vtable of its
            // own.
            black_box(&format_args!("") as &dyn Value).record(&field, &mut note);
        }
        found
    }

    /// `value`, if it is the message.
    #[inline(always)]
    pub fn message<'v>(self, field: &Field, value: &'v dyn Debug) -> Option<&'v Arguments<'v>> {
        // SAFETY: the vtable gives the value the size, the alignment and the `fmt` of an `Arguments`.
        // Even if another type shares the vtable, that function reads its values as `Arguments`.
        (field.index() == 0 && vtable_of(value) == self.0)
            .then(|| unsafe { &*ptr::from_ref(value).cast() })
    }
}

#[inline(always)]
fn vtable_of(value: &dyn Debug) -> usize {
    // SAFETY: both halves of a wide pointer are addresses. With one of them zero, their order does
    // not matter.
    let [first, second]: [*const (); 2] =
        unsafe { std::mem::transmute(ptr::from_ref(value).with_addr(0)) };
    first.addr() | second.addr()
}
