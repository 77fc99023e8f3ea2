//! From a record to the span around it, and to that span's end.

use super::{Tree, beginning_of, find_ends};
use crate::{Record, Trace};

impl Trace {
    /// The span that a record lies in directly, without its duration. `None` if there is no such
    /// span, or the record that began it is gone.
    pub fn span_around<'t>(&'t self, record: &Record<'_>) -> Option<Record<'t>> {
        let id = record.entry.parent_id()?;
        // A span that `tracing` numbered can only be searched for.
        if id.thread == 0 {
            let tree = Tree::of(self, id).filter(|tree| tree.has_root)?;
            return Some(tree.root().record.clone());
        }
        beginning_of(self, id)
    }

    /// Gives each span among `records` its duration, if it has none yet and the trace holds its end.
    /// No span may be among them twice.
    pub fn find_ends<'t>(&'t self, records: &mut [Record<'t>]) {
        find_ends(self, records.iter_mut().map(|it| &mut it.entry), 0);
    }
}
