//! What a thread knew at some moments: the latest, and the last before each span that is still open.

use super::accounts::Accounts;

/// The most marks of a thread. If more are needed at once, some spans make do with an earlier mark.
const MAX_MARKS: usize = 12;

/// Gives the earliest start among a thread's open scopes, from some ticks on.
pub type OpenSince<'a> = &'a dyn Fn(u64) -> Option<u64>;

#[derive(Clone, Copy)]
pub struct Mark {
    pub ticks: u64,
    /// How many faults the kernel had recorded.
    pub faults: u64,
    /// How many stretches off the core the kernel had recorded.
    pub stretches: u64,
    /// With the kernel's records, the accounts may be from as long ago as the last unusual span.
    pub accounts: Accounts,
    /// The reading before `accounts`. A span's `start:` may lie between the two.
    pub earlier: Option<Accounts>,
    /// How many open polls and unlisted spans need this mark.
    pub holds: usize,
}

/// A thread's marks, oldest first.
pub struct Marks {
    all: [Mark; MAX_MARKS],
    len: usize,
}

impl Marks {
    pub const fn new() -> Self {
        let accounts = Accounts::NONE;
        let none = Mark { ticks: 0, faults: 0, stretches: 0, accounts, earlier: None, holds: 0 };
        Self { all: [none; MAX_MARKS], len: 0 }
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }

    #[inline(always)]
    pub fn newest_mut(&mut self) -> Option<&mut Mark> {
        self.all.get_mut(self.len.wrapping_sub(1))
    }

    /// The last mark up to `ticks`.
    #[inline(always)]
    pub fn at(&mut self, ticks: u64) -> Option<&mut Mark> {
        self.all.get_mut(..self.len)?.iter_mut().rfind(|mark| mark.ticks <= ticks)
    }

    pub fn oldest_held(&self) -> Option<u64> {
        self.all[..self.len].iter().find(|mark| mark.holds > 0).map(|mark| mark.ticks)
    }

    /// Adds a mark, in place of the marks that nothing needs.
    pub fn push(&mut self, mark: Mark, open: OpenSince<'_>) {
        let mut next = mark.ticks;
        for at in (0..self.len).rev() {
            let Mark { ticks, holds, .. } = self.all[at];
            if holds == 0 && open(ticks).is_none_or(|start| start >= next) {
                self.remove(at);
            }
            next = ticks;
        }
        let distance = |&at: &usize| self.all[at].ticks.wrapping_sub(self.all[at - 1].ticks);
        if self.len == MAX_MARKS
            && let Some(closest) = (1..MAX_MARKS).min_by_key(distance)
        {
            self.all[closest - 1].holds += self.all[closest].holds;
            self.remove(closest);
        }
        self.all[self.len] = mark;
        self.len += 1;
    }

    fn remove(&mut self, at: usize) {
        self.all.copy_within(at + 1..self.len, at);
        self.len -= 1;
    }
}
