//! What reading has to tell the user beside the results.

use std::{
    path::Path,
    sync::{Mutex, MutexGuard, PoisonError},
};

/// How many different notes are kept. A ruined file could give millions.
const MAX_NOTES: usize = 24;

#[derive(Default)]
struct State {
    all: Vec<String>,
    taken: usize,
    damaged: bool,
}

/// Remarks and reports of damage, each made once, from any thread.
#[derive(Default)]
pub struct Notes(Mutex<State>);

impl Notes {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes something that is worth knowing, and is not damage.
    pub fn remark(&self, text: String) {
        let all = &mut self.state().all;
        if all.len() <= MAX_NOTES && !all.contains(&text) {
            all.push(if all.len() < MAX_NOTES { text } else { "and more is wrong".to_owned() });
        }
    }

    /// Notes that a part of `file` cannot be read.
    pub fn damage(&self, file: &Path, problem: impl std::fmt::Display) {
        self.unreadable(format!("{} is damaged: {problem}", file.display()));
    }

    /// Notes that something cannot be read, in words that name its file.
    pub fn unreadable(&self, text: String) {
        self.state().damaged = true;
        self.remark(text);
    }

    pub fn has_damage(&self) -> bool {
        self.state().damaged
    }

    /// Every note so far, taken or not.
    pub fn all(&self) -> Vec<String> {
        self.state().all.clone()
    }

    /// The notes since the last call.
    pub fn take(&self) -> Vec<String> {
        let mut state = self.state();
        let new = state.all[state.taken..].to_vec();
        state.taken = state.all.len();
        new
    }
}
