//! Text that fits so many columns.

use ringtape_format::text::escape;
use std::io::{self, Write};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// How many columns an answer may take.
pub const SCREEN: usize = 120;

/// Splits text after as much as fits `width` columns.
fn split_at_column(text: &str, width: usize) -> (&str, &str) {
    let mut used = 0;
    let is_beyond = |(_, letter): &(usize, char)| {
        used += letter.width().unwrap_or(0);
        used > width
    };
    text.split_at(text.char_indices().find(is_beyond).map_or(text.len(), |it| it.0))
}

/// At most `width` columns, ending in `…` if more would follow.
pub fn cut(text: &str, width: usize) -> String {
    match split_at_column(text, width) {
        (all, "") => all.to_owned(),
        _ if width == 0 => String::new(),
        _ => split_at_column(text, width - 1).0.to_owned() + "…",
    }
}

/// At most `width` columns, without the middle: names often differ only in their ends.
pub fn abridged(text: &str, width: usize) -> String {
    match text.width() {
        whole if whole <= width => text.to_owned(),
        whole => cut(text, width - width / 3) + shifted(text, whole - width / 3),
    }
}

/// Exactly `width` columns.
pub fn fit(text: &str, width: usize) -> String {
    let text = cut(text, width);
    let padding = " ".repeat(width.saturating_sub(text.width()));
    text + &padding
}

/// What is left without the first so many `columns`.
pub fn shifted(text: &str, columns: usize) -> &str {
    split_at_column(text, columns).1
}

/// Lines of at most `width` columns, broken at spaces where possible. Later ones are indented further.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let indent = (text.len() - text.trim_start_matches(' ').len() + 2).min(width / 2);
    let (mut lines, mut rest) = (Vec::new(), text);
    loop {
        let margin = if lines.is_empty() { 0 } else { indent };
        let (mut line, beyond) = split_at_column(rest, (width - margin).max(2));
        if !beyond.is_empty() && !beyond.starts_with(' ') {
            line = &line[..line.rfind(' ').filter(|&at| at > line.len() / 2).unwrap_or(line.len())];
        }
        lines.push(" ".repeat(margin) + line);
        rest = rest[line.len()..].trim_start_matches(' ');
        if rest.is_empty() || line.is_empty() {
            return lines;
        }
    }
}

/// Writes a sentence with its indentation, escaped, on as many lines as the screen needs.
pub fn write_wrapped(sentence: &str, out: &mut impl Write) -> io::Result<()> {
    wrap(&escape(sentence), SCREEN).iter().try_for_each(|line| writeln!(out, "{line}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_letters_are_never_split_or_lost() {
        assert_eq!(fit("注文書です", 6), "注文… ");
        assert_eq!(shifted("注文書", 3), "文書");
        assert_eq!(wrap("注文書です ok", 7), ["注文書", "  です", "  ok"]);
        assert_eq!(wrap("", 0), [""]);
    }
}
