//! Choosing records by their text.

use super::{RawKind, RecordRef};
use crate::{ReadError, Result, source::Run};
use regex::bytes::{Regex, RegexBuilder};
use ringtape_format::catalog::Site;
use std::cell::RefCell;

thread_local!(static TITLE: RefCell<Vec<u8>> = RefCell::default());

/// Tests messages. It is quickest if each thread has its own clone.
#[derive(Clone)]
pub struct Grep {
    pattern: Regex,
}

impl Grep {
    /// A test for a regular expression, which is also looked for as plain text.
    pub fn new(pattern: &str, ignore_case: bool) -> Result<Self> {
        let build = |text: &str| RegexBuilder::new(text).case_insensitive(ignore_case).build();
        // What is pasted from a message, such as `read(fd=3)`, finds that message.
        let literal = regex::escape(pattern);
        let either = build(pattern).and_then(|_| build(&format!("{literal}|(?:{pattern})")));
        let pattern = either.or_else(|_| build(&literal)).map_err(ReadError::new)?;
        Ok(Self { pattern })
    }

    /// Whether the message matches, with a span's name before it. Marks of loss always match.
    pub fn matches(&self, record: &RecordRef<'_, '_>) -> bool {
        match (record.site, record.kind) {
            (Some(site), _) => self.matches_values(record.run, site, record.payload),
            (None, RawKind::Lost { .. }) => true,
            (None, _) => self.matches_text(|title| record.write_title(title)),
        }
    }

    pub(super) fn matches_values(&self, run: &Run, site: &Site, payload: &[u8]) -> bool {
        self.matches_text(|title| run.write_unfolded_title(site, payload, title))
    }

    fn matches_text(&self, write: impl FnOnce(&mut Vec<u8>)) -> bool {
        TITLE.with_borrow_mut(|title| {
            title.clear();
            write(title);
            self.pattern.is_match(title)
        })
    }
}
