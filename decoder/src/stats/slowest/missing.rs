//! Whether the trace shows that records of a request are gone, and not only others of its time.

use crate::stream::{RawKind, RecordRef, SpanId};
use foldhash::HashMap;

/// Follows a request's polls, as all that is recorded during one belongs to the request.
pub(super) struct LossWatch {
    root: SpanId,
    /// By thread index: for each poll that is going on, whether it is the request's.
    polls: HashMap<usize, Vec<bool>>,
    polls_of_root: u32,
    has_ended: bool,
    has_loss: bool,
}

impl LossWatch {
    pub fn new(root: SpanId) -> Self {
        let (polls, polls_of_root, has_ended, has_loss) = Default::default();
        Self { root, polls, polls_of_root, has_ended, has_loss }
    }

    /// Takes in the next record of any thread, and whether that record `belongs` to the request.
    pub fn see(&mut self, record: &RecordRef<'_, '_>, belongs: bool) {
        if self.has_ended {
            return;
        }
        let polls = self.polls.entry(record.thread.index).or_default();
        match record.kind {
            RawKind::Enter => {
                polls.push(belongs);
                self.polls_of_root += u32::from(record.parent_id() == Some(self.root));
            }
            RawKind::Leave => _ = polls.pop(),
            RawKind::Lost { .. } => self.has_loss |= std::mem::take(polls).contains(&true),
            RawKind::End { .. } => self.has_ended = record.own_id() == Some(self.root),
            _ => {}
        }
    }

    /// Whether one of the request's polls has a gap, or the root has had more polls than were seen.
    pub fn has_loss(&self, polls_of_root: u32) -> bool {
        self.has_loss || self.polls_of_root < polls_of_root
    }
}
