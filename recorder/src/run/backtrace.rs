//! Backtraces: addresses and module identities only. The decoder finds the names.

use super::catalog::{CATALOG, Catalog};
use crate::{
    base::{
        buffer::{self, Buffer},
        lock::Guard,
    },
    value::{Encoder, Fits, Record},
};
use ringtape_format::{
    backtrace::Calls,
    schema::{Leaf, Schema},
    shapes::Hex,
    value::{NO_MODULE, StackFrame, frames},
};
use ringtape_store::sys::{self, LoadedModule};
use std::{path::PathBuf, sync::OnceLock};

const MAX_FRAMES: usize = 96;

static EXECUTABLE: OnceLock<PathBuf> = OnceLock::new();

/// The calls that are on this thread's stack, innermost first.
pub struct Backtrace {
    /// Each frame is a module's id and an address within it.
    frames: [[u8; 10]; MAX_FRAMES],
    len: usize,
}

/// The program's own file.
pub fn executable() -> &'static PathBuf {
    EXECUTABLE.get_or_init(sys::executable)
}

/// The build id of the program's own file, in hexadecimal. It is the first module.
pub fn build_id() -> String {
    let mut first = None;
    sys::for_each_module(&mut |module| {
        _ = first.get_or_insert_with(|| Hex(module.build_id).to_string())
    });
    first.unwrap_or_default()
}

/// The id of a module, which is added to the catalog if it is new. `lock` takes the catalog.
pub(super) fn module_id(
    module: &LoadedModule<'_>,
    lock: impl FnOnce() -> Option<Guard<'static, Catalog>>,
) -> Option<u16> {
    // Before any `init` the program's path is unknown, and an entry without it would stay.
    let own = EXECUTABLE.get()?.as_os_str().as_encoded_bytes();
    // The loader keeps a path as it was given, which means nothing in another folder.
    let is_relative = !module.path.starts_with(b"/") && module.path.contains(&b'/');
    let mut buffer = is_relative.then(Buffer::borrow).flatten();
    let mapped = buffer
        .as_mut()
        .and_then(|it| sys::mapped_path(module.range.start, it.bytes_mut::<{ buffer::LEN }>()));
    lock()?.module(module, mapped.unwrap_or(if module.path.is_empty() { own } else { module.path }))
}

fn register(module: &LoadedModule<'_>) -> Option<u16> {
    module_id(module, || CATALOG.lock())
}

/// Puts all loaded modules in the catalog, as a signal's handler may find the catalog busy.
pub fn register_modules() {
    executable();
    sys::for_each_module(&mut |module| _ = register(&module));
}

impl Backtrace {
    /// Captures the stack from the caller outward.
    #[inline(never)]
    pub fn capture() -> Self {
        let _errno = sys::KeepErrno::now();
        let (mut calls, mut is_own) = (Calls::<MAX_FRAMES>::EMPTY, true);
        sys::call_stack(&mut |address| std::mem::take(&mut is_own) || calls.push(address));
        Self::of(calls.addresses())
    }

    /// The frames at these addresses, whose modules it puts in the catalog.
    pub(crate) fn of(addresses: &[u64]) -> Self {
        let frame = |module, address| StackFrame { module, address }.to_bytes();
        let mut frames = [[0; 10]; MAX_FRAMES];
        frames.iter_mut().zip(addresses).for_each(|(to, &at)| *to = frame(NO_MODULE, at));
        sys::for_each_module(&mut |module| {
            let inside =
                frames.iter_mut().zip(addresses).filter(|(_, at)| module.range.contains(at));
            let mut inside = inside.peekable();
            if let Some(id) = inside.peek().and_then(|_| register(&module)) {
                inside.for_each(|(to, at)| *to = frame(id, at.wrapping_sub(module.bias)));
            }
        });
        Self { frames, len: addresses.len() }
    }

    pub(crate) fn frames(&self) -> impl Iterator<Item = StackFrame> {
        frames(self.frames[..self.len].as_flattened())
    }
}

impl Record for Backtrace {
    crate::__carry!(by_reference);

    fn describe(schema: &mut Schema<'_>) {
        schema.leaf(Leaf::Backtrace);
    }

    fn encode(&self, out: &mut Encoder<'_>) -> Fits {
        out.bytes_from_start(self.frames[..self.len].as_flattened())
    }
}
