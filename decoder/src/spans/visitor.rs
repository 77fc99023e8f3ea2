//! How a question hears of the records and spans of a walk.

use super::{around::Around, model::Closed};
use crate::stream::RecordRef;

/// What a [`Walk`](super::Walk) tells of records and spans.
pub(crate) trait Visitor<'t> {
    /// What the visitor keeps about each open span or context.
    type Data;

    /// Takes in each record first. A record for which this returns false opens and closes nothing.
    fn see(&mut self, _record: &RecordRef<'t, '_>, _around: &mut Around<'t, Self::Data>) -> bool {
        true
    }

    /// Takes in the first record that tells of a span or context, which may be its end.
    fn begin(
        &mut self,
        record: &RecordRef<'t, '_>,
        around: &mut Around<'t, Self::Data>,
    ) -> Self::Data;

    /// Takes in a span or context that is no longer among those `around`.
    fn end(&mut self, closed: &mut Closed<'t, Self::Data>, around: &mut Around<'t, Self::Data>);

    /// Whether the visitor needs the values of spans at their ends.
    fn wants_values(&self) -> bool {
        true
    }

    /// Whether the visitor wants no more records.
    fn is_done(&self) -> bool {
        false
    }
}

/// A visitor that keeps the same data for each span, and has a function for their ends.
pub(super) struct OnEnd<T, F>(pub T, pub F);

impl<'t, T: Copy, F: FnMut(&Closed<'t, T>)> Visitor<'t> for OnEnd<T, F> {
    type Data = T;

    fn begin(&mut self, _: &RecordRef<'t, '_>, _: &mut Around<'t, T>) -> T {
        self.0
    }

    #[inline]
    fn end(&mut self, closed: &mut Closed<'t, T>, _: &mut Around<'t, T>) {
        self.1(closed);
    }
}
