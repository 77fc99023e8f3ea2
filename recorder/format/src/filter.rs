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
    if let Some(problem) = unsupported(item) {
        return Err(format!("in {item:?}: {problem}"));
    }
    let Some((target, _)) = directive(item) else {
        let name = item.split_once('=').map_or(item, |(_, name)| name);
        let reason = name.parse::<Level>().err().map(|e| e.to_string()).unwrap_or_default();
        return Err(format!("in {item:?}: {reason}, or off, or 0 (off) to 5 (trace)"));
    };
    // These come of a wrong separator, or of quotes that no shell removed.
    let is_stray = |c: char| c.is_whitespace() || c.is_control() || matches!(c, ';' | '"' | '\'');
    if target.contains(is_stray) || item.starts_with('=') {
        return Err(format!(
            "{item:?} is not `level`, `target` or `target=level`; commas separate those"
        ));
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

/// Names what `env_logger` or `EnvFilter` would do with `item`, if ringtape cannot.
fn unsupported(item: &str) -> Option<&'static str> {
    // A slash is `env_logger`'s, except in `http/server=debug`, where it is part of a target.
    let has_pattern = item.split_once('/').is_some_and(|(before, _)| {
        threshold(before).is_some() || !item.contains('=') || directive(item).is_none()
    });
    if has_pattern {
        Some("filters by message, as in `info/pattern`, are not supported; use `cat --grep`")
    } else if item.contains(['[', ']', '{', '}']) {
        Some("filters by span or field, as in `target[span{field}]`, are not supported")
    } else if item.contains('*') {
        Some("wildcards are not supported; a target covers all below it, and a bare level all")
    } else {
        None
    }
}

/// What to say about bare words that are valid targets, but were probably meant as something else.
pub fn remarks(filter: &str) -> impl Iterator<Item = String> {
    const ALL: [&str; 8] = ["all", "any", "everything", "full", "on", "true", "verbose", "yes"];
    const NONE: [&str; 4] = ["false", "no", "none", "quiet"];
    bare_targets(filter).filter_map(|word| {
        let is_among = |words: &[&str]| words.iter().any(|it| word.eq_ignore_ascii_case(it));
        let meant = match word.rsplit_once(':') {
            Some((target, name)) if !target.ends_with(':') && threshold(name).is_some() => {
                format!("{target}={name}")
            }
            _ if is_among(&ALL) || word.parse::<u64>().is_ok() => "trace".to_owned(),
            _ if is_among(&NONE) => "off".to_owned(),
            _ => return None,
        };
        Some(format!("`{word}` in the filter is read as a target; did you mean `{meant}`?"))
    })
}

/// Whether `filter` lets an event of `level` from `target` through. The longest match wins; of
/// equals one with the target's own dashes, and then the last. A target that nothing matches is off.
pub fn allows(filter: &str, target: &str, level: Level) -> bool {
    let (mut best, mut finest) = ((0, false), None);
    for (prefix, threshold) in items(filter).filter_map(directive) {
        if let Some(closeness) = closeness(target, prefix).filter(|&it| it >= best) {
            (best, finest) = (closeness, threshold);
        }
    }
    Some(level) <= finest
}

/// The targets that `filter` names.
pub fn targets(filter: &str) -> impl Iterator<Item = &str> {
    items(filter).filter_map(directive).map(|(target, _)| target).filter(|it| !it.is_empty())
}

/// Whether the filter names targets, and has no level for all others.
pub fn turns_others_off(filter: &str) -> bool {
    items(filter).count() == targets(filter).count() && targets(filter).next().is_some()
}

/// The items that are neither a level nor have one.
pub fn bare_targets(filter: &str) -> impl Iterator<Item = &str> {
    items(filter).filter(|item| !item.contains('=') && threshold(item).is_none())
}

/// Whether `target` is `prefix` or lies below it, by whole segments. A dash matches an underscore,
/// as a package's name has one where its modules' paths have the other.
pub fn is_within(target: &str, prefix: &str) -> bool {
    closeness(target, prefix).is_some()
}

/// How many segments `prefix` has and whether they are spelled as in `target`, if that is within it.
fn closeness(target: &str, prefix: &str) -> Option<(usize, bool)> {
    let fold = |byte| if byte == b'-' { b'_' } else { byte };
    let (mut target, mut count, mut is_exact) = (segments(target), 0, true);
    for wanted in segments(prefix) {
        let found = target.next()?;
        if !found.bytes().map(fold).eq(wanted.bytes().map(fold)) {
            return None;
        }
        (count, is_exact) = (count + 1, is_exact && found == wanted);
    }
    Some((count, is_exact))
}

fn segments(path: &str) -> impl Iterator<Item = &str> {
    path.split([':', '.']).filter(|segment| !segment.is_empty())
}

fn items(filter: &str) -> impl Iterator<Item = &str> {
    crate::typed::items(filter)
}

/// The finest level that a name or one of `EnvFilter`'s numbers allows (`None`: off).
fn threshold(name: &str) -> Option<Option<Level>> {
    use Level::*;
    const NUMBERED: [Option<Level>; 6] =
        [None, Some(Error), Some(Warn), Some(Info), Some(Debug), Some(Trace)];
    match name.trim().parse::<usize>() {
        Ok(number) => NUMBERED.get(number).copied(),
        Err(_) if name.trim().eq_ignore_ascii_case("off") => Some(None),
        Err(_) => level::from_name(name).map(Some),
    }
}

/// An item's target and its [`threshold`]. A target without a level has them all.
fn directive(item: &str) -> Option<(&str, Option<Level>)> {
    match (item.split_once('='), threshold(item)) {
        (Some((target, "")), _) => Some((target.trim(), Some(Level::TracePoll))),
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
    fn of_two_spellings_the_targets_own_wins() {
        for filter in ["a-b=off,a_b=info", "a_b=info,a-b=off"] {
            assert!(allows(filter, "a_b::c", Level::Info) && !allows(filter, "a-b", Level::Info));
        }
    }

    #[test]
    fn mistakes_are_named() {
        for (filter, says) in [
            ("net=loud", "\"loud\" is not a level"),
            ("net=6", "0 (off) to 5"),
            ("inof", "did you mean info"),
            ("=info", "is not `level`"),
            ("info/abc", "by message"),
            ("net=info/a=b", "by message"),
            ("net[conn{a=1,b=2}]=debug", "by span or field"),
            ("net::*=debug", "wildcards"),
            ("info;net=trace", "commas"),
            ("info net", "is not `level`"),
            (" , ", "empty"),
        ] {
            assert!(check(filter).unwrap_err().contains(says), "{filter}");
        }
    }
}
