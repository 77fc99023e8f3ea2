//! Loading the batches of a trace, as records or as columns.

use super::{FilePlace, Loaded, SharedSource, file, late::LateFields};
use ringtape_format::{archive::columns::FrameColumns, record::Role};
use std::{
    borrow::Cow,
    sync::{Arc, PoisonError},
};

/// A trace's files. Runs are named by their indices.
pub(crate) struct Batches<'t> {
    pub(super) sources: Cow<'t, [SharedSource]>,
    pub(super) late: Cow<'t, [Option<Arc<LateFields>>]>,
}

impl Batches<'_> {
    /// The same files, for a thread that cannot borrow the trace.
    pub fn into_owned(self) -> Batches<'static> {
        Batches { sources: self.sources.into_owned().into(), late: self.late.into_owned().into() }
    }

    /// A batch in which each span has its last values. The records of the sites whose ids are
    /// `unwanted` may come back as skipped.
    pub fn load(&self, run: usize, place: FilePlace, unwanted: &[bool]) -> Loaded {
        match &self.late[run] {
            Some(late) => late.load(&self.sources, place, unwanted),
            None => file::load(&self.sources, place, unwanted),
        }
    }

    /// What `read` makes of a batch's columns. `None` unless the batch is stored as columns, can be
    /// read, and has no span that may have gained fields. `read` must load no other batch.
    pub fn read_columns<T>(
        &self,
        run: usize,
        place: FilePlace,
        mut read: impl FnMut(&mut FrameColumns<'_>) -> Option<T>,
    ) -> Option<T> {
        let may_change = |frame: &FrameColumns<'_>, late: &LateFields| {
            let groups = frame.groups().unwrap_or_default();
            groups.iter().any(|it| it.role != Role::Control && late.may_change(it.site))
        };
        let mut result = None;
        let source = self.sources[place.file].read().unwrap_or_else(PoisonError::into_inner);
        source.read_columns(place.within, &mut |frame| {
            if !self.late[run].as_ref().is_some_and(|late| may_change(frame, late)) {
                result = read(frame);
            }
        });
        result
    }
}
