//! Choosing threads by name or id.

use crate::{ReadError, Result, source::ThreadLog};
use regex::Regex;

/// What a thread's name, or its id, must or must not be.
#[derive(Clone, Debug)]
pub(crate) struct NameTest {
    pattern: Regex,
    /// Whether the pattern is also tried on the id.
    takes_ids: bool,
    is_negated: bool,
}

impl NameTest {
    /// A test for any of these names and ids. A `*` in a name matches anything.
    pub fn any_of(names: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        let names = names.into_iter().map(|it| regex::escape(it.as_ref()).replace(r"\*", ".*"));
        let pattern = format!("^(?s:{})$", Vec::from_iter(names).join("|"));
        Ok(Self { takes_ids: true, ..Self::matching(&pattern)? })
    }

    /// A test for the names that match a regular expression.
    pub fn matching(pattern: &str) -> Result<Self> {
        let pattern = Regex::new(pattern).map_err(ReadError::new)?;
        Ok(Self { pattern, takes_ids: false, is_negated: false })
    }

    pub fn negated_if(self, is_negated: bool) -> Self {
        Self { is_negated, ..self }
    }

    pub fn passes(&self, name: &str) -> bool {
        self.pattern.is_match(name) != self.is_negated
    }

    /// Whether the test has the thread's id, so that its names do not matter.
    pub fn has_id_of(&self, thread: &ThreadLog) -> bool {
        self.takes_ids && self.pattern.is_match(&thread.tid.to_string())
    }

    /// Whether any record of the thread may pass.
    pub fn may_pass(&self, thread: &ThreadLog) -> bool {
        match self.has_id_of(thread) {
            true => !self.is_negated,
            false => thread.may_be_named(|name| self.passes(name)),
        }
    }
}
