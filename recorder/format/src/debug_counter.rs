//! The text that sets debug counters, and the rule that they follow.

use crate::typed;

/// One item of `tag-skip=N,tag-count=M`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    /// How many executions to skip.
    Skip(i64),
    /// How many to allow after those.
    Count(i64),
}

/// Each item's tag and setting. The error quotes the first bad item.
pub fn parse(list: &str) -> Result<Vec<(&str, Setting)>, String> {
    typed::items(if typed::is_off(list) { "" } else { list }).map(parse_item).collect()
}

fn parse_item(item: &str) -> Result<(&str, Setting), String> {
    let (name, value) = item.split_once('=').map_or((item, ""), |(a, b)| (a.trim(), b.trim()));
    if value.is_empty() {
        return Err(format!("{item:?} has no value; write `tag-skip=N` or `tag-count=N`"));
    }
    let number = parse_number(value).ok_or_else(|| {
        format!(
            "{item:?} has a value that is not a number; write it as 12, -1, 0xc, 0b1100 or 0o14"
        )
    })?;
    match name.rsplit_once('-').filter(|(tag, _)| !tag.is_empty()) {
        Some((tag, ending)) if ending.eq_ignore_ascii_case("skip") => {
            Ok((tag, Setting::Skip(number)))
        }
        Some((tag, ending)) if ending.eq_ignore_ascii_case("count") => {
            Ok((tag, Setting::Count(number)))
        }
        _ => Err(format!("{item:?} has a name that is not a tag followed by `-skip` or `-count`")),
    }
}

fn parse_number(text: &str) -> Option<i64> {
    let text = text.to_ascii_lowercase();
    let magnitude = text.strip_prefix(['-', '+']).unwrap_or(&text);
    let prefixed =
        [("0x", 16), ("0b", 2), ("0o", 8), ("0", 8)].into_iter().find_map(|(prefix, radix)| {
            Some((magnitude.strip_prefix(prefix).filter(|_| magnitude != "0")?, radix))
        });
    let (digits, radix) = prefixed.unwrap_or((magnitude, 10));
    let magnitude =
        i128::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with(['-', '+']))?;
    i64::try_from(if text.starts_with('-') { -magnitude } else { magnitude }).ok()
}

/// Whether the execution that made a counter's count `count` is to happen.
pub fn executes(count: i64, skip: i64, limit: i64) -> bool {
    skip < 0 || count > skip && (limit < 0 || count - skip <= limit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_come_in_every_base() {
        let numbers = ["0", "12", "+12", "0xC", "0b1100", "0o14", "014", "-0x8000000000000000"];
        assert_eq!(numbers.map(parse_number), [0, 12, 12, 12, 12, 12, 12, i64::MIN].map(Some));
        assert_eq!(
            ["", "0x", "09", "--1", "0x-1", "1.5", "9223372036854775808"].map(parse_number),
            [None; 7]
        );
    }

    #[test]
    fn the_limit_does_not_overflow() {
        assert!(executes(i64::MAX, 5, i64::MAX));
        assert!(!executes(i64::MAX, i64::MAX, i64::MAX));
    }
}
