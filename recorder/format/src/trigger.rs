//! The text that sets triggers, and which spans its names mean.

use crate::typed;

/// What marks a moment, as `RINGTAPE_TRIGGER` lists it.
#[derive(Clone, Debug, Default)]
pub struct Triggers {
    /// Whether an `error!` marks a moment.
    pub on_error: bool,
    /// A span's name as it was typed, and the nanoseconds that it may take.
    pub spans: Vec<(String, u64)>,
    /// Whether any span that misses its deadline marks a moment.
    pub on_any_miss: bool,
    /// The names, as they were typed, of the spans whose misses mark a moment.
    pub misses: Vec<String>,
}

impl Triggers {
    /// Parses the setting. The error quotes the first bad item.
    pub fn parse(mut list: &str) -> Result<Self, String> {
        let mut triggers = Self::default();
        while !list.is_empty() {
            let mut ends = list.match_indices(',').map(|(at, _)| at).chain([list.len()]);
            let mut end = ends.next().unwrap_or_default();
            if let Err(problem) = triggers.add(&list[..end]) {
                // The comma may be one of `Map<K, V>::get`.
                let is_whole = |&end: &usize| closes_generics(&list[..end]);
                let longer = ends.find(is_whole).filter(|_| list[..end].contains('<'));
                end = longer.ok_or(problem)?;
                triggers.add(&list[..end])?;
            }
            list = list.get(end + 1..).unwrap_or_default();
        }
        Ok(triggers)
    }

    fn add(&mut self, item: &str) -> Result<(), String> {
        const ACCEPTED: &str = "an item is `NAME>TIME` such as `match>200us`, `NAME>deadline`, \
            `missed`, `error` or `call`";
        let item = item.trim();
        if let Some((name, limit)) = item.rsplit_once('>')
            && limit.trim().eq_ignore_ascii_case("deadline")
            && !name.is_empty()
        {
            self.misses.push(name.trim().to_owned());
            return Ok(());
        }
        match item.rsplit_once('>').map(|(name, time)| (name.trim(), typed::duration(time))) {
            Some((name, Ok(time))) if !name.is_empty() => {
                let nanos = u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
                self.spans.push((name.to_owned(), nanos));
            }
            Some((_, Err(problem))) => return Err(format!("in {item:?}: {problem}")),
            None if item.eq_ignore_ascii_case("error") => self.on_error = true,
            None if item.eq_ignore_ascii_case("call") || typed::switch(item) == Ok(true) => {}
            None if item.eq_ignore_ascii_case("missed") => self.on_any_miss = true,
            None if item.is_empty() => {}
            _ => return Err(format!("{item:?} is not a trigger; {ACCEPTED}")),
        }
        Ok(())
    }

    /// The longest time that a span of this name may take without a mark. It does not allocate.
    pub fn threshold(&self, name: &str) -> u64 {
        let matching = self.spans.iter().filter(|(typed, _)| is_named(name, typed));
        matching.map(|&(_, nanos)| nanos).min().unwrap_or(u64::MAX)
    }

    /// Whether a span of this name leaves a mark when it misses its deadline. It does not allocate.
    pub fn marks_miss(&self, name: &str) -> bool {
        self.on_any_miss || self.misses.iter().any(|typed| is_named(name, typed))
    }

    /// The names of spans that the setting has, as they were typed.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.spans.iter().map(|(name, _)| name).chain(&self.misses).map(String::as_str)
    }
}

/// Whether each `<` of an item has its `>`, beside the one before the time.
fn closes_generics(item: &str) -> bool {
    item.matches('>').count() > item.matches('<').count()
}

/// Whether `typed` is `path` or its last segments, with or without their generics: `run` and
/// `Walk::run` both name `app::Walk<'_, T>::run`.
pub fn is_named(path: &str, typed: &str) -> bool {
    let is_last_segments = |before: &str| before.is_empty() || before.ends_with("::");
    if path.strip_suffix(typed).is_some_and(is_last_segments) {
        return true;
    }
    let (mut wanted, mut depth) = (typed.bytes(), 0);
    for (at, byte) in path.bytes().enumerate().rev() {
        match byte {
            // The `>` of `fn() -> T` closes nothing.
            b'>' if !path[..at].ends_with('-') => depth += 1,
            b'<' => depth -= 1,
            _ if depth != 0 => {}
            _ if wanted.next_back() != Some(byte) => return false,
            _ if wanted.len() == 0 => return path.get(..at).is_some_and(is_last_segments),
            _ => {}
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_the_end_of_a_path() {
        let path = "app::Walk<'_, fn() -> Vec<u8>>::run";
        for typed in [path, "run", "Walk::run", "app::Walk::run", &path[5..]] {
            assert!(is_named(path, typed), "{typed}");
        }
        for typed in ["un", "alk::run", "Walk", "my::app::Walk::run", "Walk<u8>::run", ""] {
            assert!(!is_named(path, typed), "{typed}");
        }
    }

    #[test]
    fn a_comma_within_generics_ends_no_item() {
        let triggers = Triggers::parse("a<b>1ns, Map<Vec<u8>, K, V>::get > 2ns,error,").unwrap();
        assert_eq!(triggers.spans, [("a<b".into(), 1), ("Map<Vec<u8>, K, V>::get".into(), 2)]);
        assert!(triggers.on_error);
        assert!(Triggers::parse("a<2ms,b>1ms").unwrap_err().starts_with("\"a<2ms\" is not"));
    }
}
