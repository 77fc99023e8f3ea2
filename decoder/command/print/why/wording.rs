//! How `why` words shares, values and lists.

use crate::print::groups::key_text;
use ringtape_decoder::stats::GroupKey;

/// How many children, and how many values, the text lists.
pub(super) const LISTED: usize = 5;

/// How many characters of a value the text shows.
const MAX_VALUE: usize = 60;

pub(super) fn condition(name: &str, relation: &str, value: &GroupKey<'_>) -> String {
    let argument = if name.parse::<usize>().is_ok() { "argument " } else { "" };
    format!("{argument}{name}{relation}{}", value_text(value))
}

pub(super) fn value_text(value: &GroupKey<'_>) -> String {
    let mut text = key_text(value);
    if let Some((at, _)) = text.char_indices().nth(MAX_VALUE) {
        text.replace_range(at.., "…");
    }
    text
}

pub(super) fn listed<T>(all: &[T], line: impl Fn(&T) -> String) -> Vec<String> {
    let more = all.len().checked_sub(LISTED).filter(|&more| more > 0);
    let more = more.map(|more| format!("… {more} more in --format json"));
    all.iter().take(LISTED).map(line).chain(more).collect()
}

/// A share in percent, which rounding never makes 0% or 100%.
pub(super) fn percent(share: f64) -> String {
    match share * 100.0 {
        0.0 => "0%".to_owned(),
        ..0.01 => "under 0.01%".to_owned(),
        small @ ..0.995 => format!("{}%", format!("{small:.2}").trim_end_matches('0')),
        large @ 99.0..100.0 => format!("{:.1}%", large.min(99.9)),
        other => format!("{other:.0}%"),
    }
}
