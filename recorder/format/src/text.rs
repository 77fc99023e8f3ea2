//! Keeping users' text harmless.

use std::{borrow::Cow, fmt::Write};

/// What marks a value that was cut short.
pub const CUT_MARK: &str = "…[cut]";

/// Whether a terminal would act on `c`, or use it to reorder or break the line.
pub fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` with every control character, newlines too, written as an escape.
pub fn escape(text: &str) -> Cow<'_, str> {
    if !text.contains(is_control) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_control(c) {
            let _ = write!(escaped, "{}", c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    Cow::Owned(escaped)
}

/// The longest start of `text` that has at most `max` bytes and ends between characters.
pub fn prefix(text: &str, max: usize) -> &str {
    &text[..text.floor_char_boundary(max)]
}

/// The text in a fixed-size field, which ends at its first zero byte.
pub fn from_padded(field: &[u8]) -> String {
    String::from_utf8_lossy(field.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

/// Prints as one word for a shell, in quotes if it needs them.
pub struct ShellWord<'a>(pub &'a str);

impl std::fmt::Display for ShellWord<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.0.chars().all(|c| c.is_alphanumeric() || "_-./:=@+,".contains(c)) {
            return f.write_str(self.0);
        }
        f.write_char('\'')?;
        for c in self.0.chars() {
            if c == '\'' { f.write_str(r"'\''")? } else { f.write_char(c)? }
        }
        f.write_char('\'')
    }
}

/// `text` in about `max` bytes, for showing it. A longer one loses its middle, as its end often has
/// the cause of an error.
pub fn abridged(text: &str, max: usize) -> Cow<'_, str> {
    if text.len() <= max {
        return Cow::Borrowed(text);
    }
    let end = &text[text.ceil_char_boundary(text.len() - max / 3)..];
    Cow::Owned(format!("{}{CUT_MARK}…{end}", prefix(text, max - end.len())))
}
