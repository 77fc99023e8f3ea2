//! Variables that look like ringtape's, and are none.

use super::Config;
use ringtape_format::text::escape;
use ringtape_store::sys;

const PREFIX: &str = "RINGTAPE_";
/// The variables that are not named for a field of [`Config`].
const OTHERS: [&str; 3] = ["TAGS", "DEBUG_COUNTER_MARK", "RECORDED_TO"];
/// What people expect from other tools, and what it is called here.
const EXPECTED: [(&str, &str); 5] = [
    ("ENABLED", "RINGTAPE"),
    ("LOG", "RINGTAPE_FILTER"),
    ("LEVEL", "RINGTAPE_FILTER"),
    ("FOLDER", "RINGTAPE_DIR"),
    ("PATH", "RINGTAPE_FILE"),
];

/// A remark on each variable in the environment that starts as ours do, and sets nothing.
pub fn remarks_on_unknown_variables() -> impl Iterator<Item = String> {
    let names = std::env::vars_os().filter(|(_, value)| !value.is_empty() && !sys::is_privileged());
    names.filter_map(|(name, _)| remark(&name.to_string_lossy()))
}

fn remark(name: &str) -> Option<String> {
    let upper = name.to_ascii_uppercase();
    let typed = upper.strip_prefix(PREFIX)?;
    let fields = Config::FIELDS.iter().filter(|&&field| field != "enabled");
    let known = Vec::from_iter(fields.chain(&OTHERS).map(|field| field.to_ascii_uppercase()));
    if name == upper && known.iter().any(|it| it == typed) {
        return None;
    }
    let words = known.iter().map(|it| (&**it, [PREFIX, it].concat()));
    let words = words.chain(EXPECTED.map(|(word, variable)| (word, variable.to_owned())));
    let ranked = words.map(|(word, variable)| (edits(typed, word), word, variable));
    let is_near = |(edits, word, _): &(usize, &str, String)| {
        *edits <= word.len().div_ceil(3)
            || typed.len() > 3 && (word.contains(typed) || typed.contains(word))
    };
    let nearest = ranked.filter(is_near).min_by_key(|it| (it.0, it.1.len().abs_diff(typed.len())));
    let hint = nearest.map(|(.., variable)| format!("; did you mean {variable}?"));
    Some(format!("{} is not a setting, and is ignored{}", escape(name), hint.unwrap_or_default()))
}

/// The Levenshtein distance.
fn edits(from: &str, to: &str) -> usize {
    let mut row = Vec::from_iter(0..=to.len());
    for from in from.bytes() {
        let mut diagonal = row[0];
        row[0] += 1;
        for (at, to) in to.bytes().enumerate() {
            let best = (diagonal + usize::from(from != to)).min(row[at] + 1).min(row[at + 1] + 1);
            diagonal = std::mem::replace(&mut row[at + 1], best);
        }
    }
    row[to.len()]
}
