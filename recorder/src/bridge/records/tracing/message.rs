//! Whether the message of an event is a constant. `tracing` shows it only as a `dyn Debug`, and
//! its text cannot tell: `"{}"` of a secret prints just as a literal does.
//!
//! So the message is watched while it is formatted, which it has to be anyway. `std` passes a literal
//! straight on, and all else through further calls. Whatever is in doubt counts as no constant, and
//! is recorded as a value. That test is only a filter: the text must also lie among the program's
//! constants, so nothing that was made at run time gets into a site, however `std` is built.

use crate::{
    base::{hash::hash, quota::Quota},
    bridge::{records::sites::MAX_CONSTANT, table::Table},
};
use once_cell::race::OnceBox;
use ringtape_store::sys;
use std::{
    cell::Cell,
    fmt::{self, Debug, Write},
    hint::black_box,
    ptr,
};
use tracing_core::{Field, field::Value};

/// A message that may be a constant. If it is, it prints nothing, and sets `constant` instead.
pub struct Watched<'a> {
    message: &'a dyn Debug,
    constant: &'a Cell<Option<&'static str>>,
}

impl<'a> Watched<'a> {
    /// `None` unless `value` is a message that is printed by the code of `format_args!`.
    #[inline]
    pub fn new(
        field: &Field,
        value: &'a dyn Debug,
        constant: &'a Cell<Option<&'static str>>,
    ) -> Option<Self> {
        let is_message =
            field.index() == 0 && field.name() == "message" && has_code_of_arguments(field, value);
        is_message.then_some(Self { message: value, constant })
    }
}

impl Debug for Watched<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let literal = depth_of_literal();
        each_piece(self.message, &mut |text, depth| {
            self.constant.set(if Some(depth) == literal { keep(text) } else { None });
            if self.constant.get().is_some() { Ok(()) } else { f.write_str(text) }
        })
    }
}

/// Has `tracing` show an `Arguments` of ours, and compares the vtables. Equal ones have the same code.
#[inline]
fn has_code_of_arguments(field: &Field, value: &dyn Debug) -> bool {
    let (value, mut is_same) = (ptr::from_ref(value), false);
    let mut compare = |_: &Field, known: &dyn Debug| {
        is_same = ptr::eq(ptr::from_ref(known).with_addr(value.addr()), value);
    };
    // It must run the code that the event ran, and not an inlined copy with a vtable of its own.
    black_box(&format_args!("") as &dyn Value).record(field, &mut compare);
    is_same
}

type Visit<'v> = dyn FnMut(&str, usize) -> fmt::Result + 'v;

/// Formats `value`, and shows `visit` each piece of text, with how deep in the stack it was written.
#[inline(never)]
fn each_piece(value: &dyn Debug, visit: &mut Visit<'_>) -> fmt::Result {
    struct Pieces<'a, 'v>(&'a mut Visit<'v>);
    impl Write for Pieces<'_, '_> {
        #[inline(never)]
        fn write_str(&mut self, text: &str) -> fmt::Result {
            let depth = ptr::from_ref(self).addr().abs_diff(ptr::from_ref(black_box(&text)).addr());
            self.0(text, depth)
        }
    }
    fmt::write(&mut Pieces(visit), format_args!("{value:?}"))
}

/// The depth at which a literal is written, if that is less than any other message's pieces have.
fn depth_of_literal() -> Option<usize> {
    /// Writes with as few calls as any value can.
    struct Shallow;
    impl fmt::Display for Shallow {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("value")
        }
    }
    static DEPTH: OnceBox<Option<usize>> = OnceBox::new();
    let least = |message: fmt::Arguments<'_>| {
        let mut least = usize::MAX;
        let _ = each_piece(black_box(&message), &mut |_, depth| {
            least = least.min(depth);
            Ok(())
        });
        least
    };
    *DEPTH.get_or_init(|| {
        let literal = least(format_args!("literal"));
        Box::new((literal < least(format_args!("piece {Shallow}"))).then_some(literal))
    })
}

/// A copy that lasts, unless the text is no literal, empty, too long for a site, or one too many.
fn keep(text: &str) -> Option<&'static str> {
    static KNOWN: Table<String> = Table::new();
    static QUOTA: Quota<{ 1 << 15 }> = Quota::new();
    let (chain, is_same) = (KNOWN.chain(hash(text.as_ptr().addr())), |it: &String| it == text);
    let fits = || {
        sys::is_literal(text)
            && (1..=MAX_CONSTANT).contains(&text.len())
            && QUOTA.admits(text, text.len())
    };
    Some(chain.find(is_same).or_else(|| fits().then(|| chain.add(text.into(), is_same)))?)
}
