//! The name that a thread had at each record, and selecting records by it.

use super::ThreadCursor;
use crate::stream::thread_test::NameTest;
use foldhash::HashMap;
use ringtape_format::{
    batch::{Step, Thread},
    record::{End, Role},
};

/// Selects the records that a thread made under some of its names. A scope counts for the name
/// that it began under.
pub struct NameFilter {
    tests: Vec<NameTest>,
    /// Whether the name in force passes.
    passes: bool,
    /// Whether each open scope passes, by the number of its beginning.
    scopes: HashMap<u64, bool>,
}

impl NameFilter {
    /// Whether a scope passes. A scope that is new to the filter counts for the name in force.
    pub fn has_scope(&mut self, begin: u64) -> bool {
        *self.scopes.entry(begin).or_insert(self.passes)
    }
}

impl<'t> ThreadCursor<'t> {
    /// Has the cursor leave out the records whose thread's name fails any of `tests`.
    pub fn only_named(mut self, tests: Vec<NameTest>) -> Self {
        let filter = NameFilter { tests, passes: true, scopes: HashMap::default() };
        self.name_filter = (!filter.tests.is_empty()).then(|| Box::new(filter));
        self
    }

    /// Takes the name of `thread` for the records from here on.
    pub(super) fn rename(&mut self, thread: &Thread) {
        if self.entry.thread.is_renamed() {
            self.name = self.entry.run.keep_name(self.entry.thread, thread.name());
        }
        if let Some(filter) = &mut self.name_filter {
            filter.passes = filter.tests.iter().all(|test| test.passes(self.name));
        }
    }

    /// The thread's name at the severe event with this number, if that passes the filter.
    pub(super) fn name_at_copy(&self, number: u64) -> Option<&'t str> {
        let (run, thread) = (self.entry.run, self.entry.thread);
        let name = thread.copy_names.get(&number).filter(|_| thread.is_renamed());
        let name = name.map_or(&*thread.name, |name| run.keep_name(thread, name.clone()));
        let mut tests = self.name_filter.iter().flat_map(|filter| &filter.tests);
        tests.all(|test| test.passes(name)).then_some(name)
    }

    /// Whether a numbered record passes the filter.
    #[cold]
    pub(super) fn is_named(&mut self, step: &Step<'_>) -> bool {
        let Some(filter) = &mut self.name_filter else { return true };
        match (step.record.role, step.record.parse::<End>()) {
            (Role::Begin | Role::AsyncBegin, _) => filter.has_scope(step.number),
            (Role::End | Role::AsyncEnd, Ok((End { thread, begin, .. }, _))) => {
                let known = || filter.scopes.get(&begin).copied().unwrap_or(filter.passes);
                // Another thread's span is selected by that thread.
                thread != self.entry.thread.serial || known()
            }
            _ => filter.passes,
        }
    }

    /// Forgets the scope that a record ends, once the record has been read.
    #[cold]
    pub(super) fn forget_scope(&mut self, begin: u64) {
        self.name_filter.as_mut().map(|filter| filter.scopes.remove(&begin));
    }
}
