//! Giving a file the names of its frames: finding the frames, and writing their catalog entries.

use crate::{
    backtrace::Symbol,
    catalog::{self, Site},
    schema::{Leaf, Type},
    text,
    value::{StackFrame, Value, frames},
};
use std::collections::BTreeSet;

/// The frames that a file should hold the names of. Beyond [`MAX`](Self::MAX) it takes no more from events.
#[derive(Clone, Debug, Default)]
pub struct FrameSet(pub BTreeSet<StackFrame>);

impl FrameSet {
    /// Far more calls than a program has on the way to its backtraces.
    pub const MAX: usize = 1 << 16;

    /// Adds those among an event's values.
    pub fn add_event(&mut self, site: &Site, payload: &[u8]) {
        if self.0.len() < Self::MAX && site.has_backtrace() {
            for value in site.values(payload).unwrap_or_default() {
                if let Value::Backtrace(kept) = value {
                    self.0.extend(frames(kept.part));
                }
            }
        }
    }
}

impl Site {
    /// Whether one of its values is a backtrace.
    pub fn has_backtrace(&self) -> bool {
        self.types.nodes.iter().any(|node| matches!(node, Type::Leaf(Leaf::Backtrace)))
    }
}

/// Writes the catalog entry with the functions at `frame`. Names are cut so that all of them fit.
pub fn write_names<'b>(
    frame: StackFrame,
    symbols: &[Symbol],
    buffer: &'b mut [u8],
) -> Option<&'b [u8]> {
    let room = catalog::MAX_ENTRY / 3 / symbols.len().max(1);
    catalog::write_entry(buffer, catalog::NAMES, |out| {
        out.put(&frame.to_bytes());
        out.put_packed(symbols.len() as u64);
        for symbol in symbols {
            out.put_str(text::prefix(&symbol.function, room));
            out.put_str(text::prefix(&symbol.file, room));
            out.put_packed(symbol.line.into());
            out.put_u8(symbol.is_runtime.into());
        }
        true
    })
}
