//! Choosing records by their text.

use super::{Kind, Record};
use crate::{Error, Result};
use regex::bytes::{Regex, RegexBuilder};

/// Tests messages. Each thread should have its own clone.
#[derive(Clone)]
pub struct Grep {
    pattern: Regex,
    title: Vec<u8>,
}

impl Grep {
    pub fn new(pattern: &str, ignore_case: bool) -> Result<Self> {
        let build = |text: &str| RegexBuilder::new(text).case_insensitive(ignore_case).build();
        // What is pasted from a message, such as `read(fd=3)`, finds that message.
        let literal = regex::escape(pattern);
        let either = build(pattern).and_then(|_| build(&format!("{literal}|(?:{pattern})")));
        let pattern = either.or_else(|_| build(&literal)).map_err(Error::new)?;
        Ok(Self { pattern, title: Vec::new() })
    }

    /// Whether the message matches, with a span's name before it. Marks of loss always do.
    pub fn matches(&mut self, record: &Record<'_, '_>) -> bool {
        if matches!(record.kind, Kind::Lost { .. }) {
            return true;
        }
        self.title.clear();
        record.write_title(&mut self.title);
        self.pattern.is_match(&self.title)
    }
}
