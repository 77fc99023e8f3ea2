//! The lines around each match, as `grep -A`, `-B` and `-C` have them.

use ringtape_decoder::{spans::Parcel, stream::RecordRef};
use std::collections::VecDeque;

/// What a record is to the search.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SearchRole {
    Match,
    /// The record is shown wherever it stands, and brings no others, as a mark of loss does.
    Note,
    Other,
}

/// Chooses the lines around matches. It keeps lines and not records, so a live trace can be refreshed
/// between parcels.
pub struct MatchContext {
    before: u64,
    after: u64,
    /// What stands between groups that do not touch.
    separator: &'static [u8],
    /// The lines that a match would bring, and the notes among them.
    held: VecDeque<(SearchRole, Vec<u8>)>,
    held_others: u64,
    /// How many more records the last match brings.
    owed: u64,
    has_shown: bool,
    has_gap: bool,
}

impl MatchContext {
    pub fn new(before: u64, after: u64, separator: &'static [u8]) -> Self {
        let (held, held_others, owed, has_shown, has_gap) = Default::default();
        Self { before, after, separator, held, held_others, owed, has_shown, has_gap }
    }

    /// Appends the lines that are due. `render` also gets the record's index in the parcel.
    pub fn write<'t>(
        &mut self,
        parcel: &Parcel<'t>,
        mut role: impl FnMut(&RecordRef<'t, '_>) -> SearchRole,
        mut render: impl FnMut(usize, &RecordRef<'t, '_>, &mut Vec<u8>),
        out: &mut Vec<u8>,
    ) {
        let mut roles = Vec::from_iter(parcel.iter().map(|record| (role(&record), false)));
        // Only what is near a match is rendered, and the next parcel may start with a match.
        let mut distance = 0;
        for (role, is_near) in roles.iter_mut().rev() {
            distance = if *role == SearchRole::Match {
                0
            } else {
                distance + u64::from(*role == SearchRole::Other)
            };
            *is_near = distance <= self.before;
        }
        for (index, (record, (role, is_near))) in parcel.iter().zip(roles).enumerate() {
            if role == SearchRole::Match {
                while let Some((_, line)) = self.held.pop_front() {
                    self.start_line(out);
                    out.extend(line);
                }
                (self.held_others, self.owed) = (0, self.after);
            } else if role == SearchRole::Other && self.owed > 0 {
                self.owed -= 1;
            } else if role == SearchRole::Other && !is_near {
                self.forget(0, out);
                self.has_gap = true;
                continue;
            } else if role == SearchRole::Other || !self.held.is_empty() {
                let mut line = Vec::new();
                render(index, &record, &mut line);
                self.held.push_back((role, line));
                self.held_others += u64::from(role == SearchRole::Other);
                self.forget(self.before, out);
                continue;
            }
            self.start_line(out);
            render(index, &record, out);
        }
    }

    /// Appends the notes that wait behind other lines, which no match can bring after that.
    pub fn release_notes(&mut self, out: &mut Vec<u8>) {
        let later =
            self.held.iter().rev().take_while(|(role, _)| *role == SearchRole::Other).count();
        self.forget(later as u64, out);
    }

    /// Drops the oldest lines until `kept` are left, and shows the notes that then come first.
    fn forget(&mut self, kept: u64, out: &mut Vec<u8>) {
        while let Some((role, line)) =
            self.held.pop_front_if(|(role, _)| *role == SearchRole::Note || self.held_others > kept)
        {
            if role == SearchRole::Note {
                self.start_line(out);
                out.extend(line);
            } else {
                (self.held_others, self.has_gap) = (self.held_others - 1, true);
            }
        }
    }

    fn start_line(&mut self, out: &mut Vec<u8>) {
        if std::mem::take(&mut self.has_gap) && self.has_shown {
            out.extend_from_slice(self.separator);
        }
        self.has_shown = true;
    }
}
