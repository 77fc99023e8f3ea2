//! Level filters in `RUST_LOG` syntax: `info,net=trace,net::poll=off`.
//!
//! Matching works on the text itself and never allocates, so a site can consult the filter from a
//! signal handler or an allocator.

use crate::level::{self, Level};

/// The longest filter, in bytes: what one slot of a ring file holds.
pub const MAX_LEN: usize = 2000;

/// Says what is wrong with `filter`, if anything is.
pub fn check(filter: &str) -> Result<(), String> {
    if filter.len() > MAX_LEN {
        return Err(format!("the filter has {} bytes, and {MAX_LEN} fit", filter.len()));
    }
    if items(filter).next().is_none() {
        return Err("the filter is empty; write `off` to record nothing".to_owned());
    }
    items(filter).try_for_each(check_item)
}

fn check_item(item: &str) -> Result<(), String> {
    let Some((target, _)) = directive(item) else {
        let name = item.split_once('=').map_or(item, |(_, name)| name);
        let reason = name.parse::<Level>().err().map(|e| e.to_string()).unwrap_or_default();
        return Err(format!("in {item:?}: {reason}, or off"));
    };
    let in_name = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | ':' | '.' | '#');
    if !target.chars().all(in_name) || item.starts_with('=') {
        return Err(format!("{item:?} is not `level`, `target` or `target=level`"));
    }
    // A bare target turns all others off, so a mistyped level would silently lose everything.
    let sorted = |text: &str| {
        let mut letters = text.to_ascii_lowercase().into_bytes();
        letters.sort_unstable();
        letters
    };
    match Level::ALL.iter().find(|level| target == item && sorted(level.as_str()) == sorted(item)) {
        Some(level) => Err(format!(
            "{item:?} is not a level: did you mean {level}? For a target, write {item}=trace"
        )),
        None => Ok(()),
    }
}

/// Whether `filter` lets an event of `level` from `target` through. The longest match wins, and
/// of equals the last. A target that nothing matches is off.
pub fn allows(filter: &str, target: &str, level: Level) -> bool {
    items(filter)
        .filter_map(directive)
        .filter(|(prefix, _)| is_within(target, prefix))
        .max_by_key(|(prefix, _)| segments(prefix).count())
        .is_some_and(|(_, finest)| Some(level) <= finest)
}

/// The targets that `filter` names.
pub fn targets(filter: &str) -> impl Iterator<Item = &str> {
    items(filter).filter_map(directive).map(|(target, _)| target).filter(|it| !it.is_empty())
}

/// Whether it names targets, and has no level for all others.
pub fn turns_others_off(filter: &str) -> bool {
    items(filter).count() == targets(filter).count() && targets(filter).next().is_some()
}

/// Whether `target` is `prefix` or lies below it, by whole segments.
pub fn is_within(target: &str, prefix: &str) -> bool {
    let mut target = segments(target);
    segments(prefix).all(|segment| target.next() == Some(segment))
}

fn segments(path: &str) -> impl Iterator<Item = &str> {
    path.split([':', '.']).filter(|segment| !segment.is_empty())
}

fn items(filter: &str) -> impl Iterator<Item = &str> {
    crate::typed::items(filter)
}

/// An item's target and the finest level it allows (`None`: off).
fn directive(item: &str) -> Option<(&str, Option<Level>)> {
    let threshold = |name: &str| match name.trim().eq_ignore_ascii_case("off") {
        true => Some(None),
        false => level::from_name(name).map(Some),
    };
    match (item.split_once('='), threshold(item)) {
        (Some((target, name)), _) => Some((target.trim(), threshold(name)?)),
        (None, Some(finest)) => Some(("", finest)),
        (None, None) => Some((item, Some(Level::TracePoll))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_whole_segment_match_wins() {
        let filter = " INFO , net.poll = Off, net=trace,";
        check(filter).unwrap();
        assert!(allows(filter, "net::tcp", Level::Trace));
        assert!(!allows(filter, "net::tcp", Level::TraceReq));
        assert!(!allows(filter, "net::poll::fd", Level::Error));
        assert!(!allows(filter, "network", Level::Debug));
        assert!(allows(filter, "network", Level::Info));
    }

    #[test]
    fn a_bare_target_turns_on_only_that_target() {
        assert!(allows("net", "net", Level::TracePoll));
        assert!(!allows("net", "db", Level::Error));
    }

    #[test]
    fn mistakes_are_named() {
        for (filter, says) in [
            ("net=loud", "\"loud\" is not a level"),
            ("net=", "is not a level"),
            ("inof", "did you mean info"),
            ("=info", "is not `level`"),
            ("info/abc", "is not `level`"),
            ("info net", "is not `level`"),
            (" , ", "empty"),
        ] {
            assert!(check(filter).unwrap_err().contains(says), "{filter}");
        }
    }
}
