//! Marking a moment whose surroundings the drain is to save.

use super::Run;
use crate::base::clock;
use ringtape_format::{layout::control, typed, word::Word};
use std::sync::atomic::Ordering::*;

/// What marks a moment, as `RINGTAPE_TRIGGER` lists it.
#[derive(Clone, Debug, Default)]
pub struct Triggers {
    pub on_error: bool,
    /// A span's name, and the nanoseconds that it may take.
    spans: Vec<(String, u64)>,
}

impl Triggers {
    pub fn parse(list: &str) -> Result<Self, String> {
        const ACCEPTED: &str = "an item is `NAME>TIME` such as `match>200us`, `error` or `call`";
        let mut triggers = Self::default();
        for item in typed::items(list) {
            match item.rsplit_once('>').map(|(name, time)| (name.trim(), typed::duration(time))) {
                Some((name, Ok(time))) if !name.is_empty() => {
                    let nanos = u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
                    triggers.spans.push((name.to_owned(), nanos));
                }
                Some((_, Err(problem))) => return Err(format!("in {item:?}: {problem}")),
                None if item.eq_ignore_ascii_case("error") => triggers.on_error = true,
                None if item.eq_ignore_ascii_case("call") || typed::switch(item) == Ok(true) => {}
                _ => return Err(format!("{item:?} is not a trigger; {ACCEPTED}")),
            }
        }
        Ok(triggers)
    }

    /// The longest time that a span of this name may take without a mark.
    pub fn threshold(&self, name: &str) -> u64 {
        let matching = self.spans.iter().filter(|(wanted, _)| wanted == name);
        matching.map(|&(_, nanos)| nanos).min().unwrap_or(u64::MAX)
    }
}

/// While the drain has yet to take a mark, later ones fall inside its window.
pub fn mark(run: &Run, cause: u64) {
    let at = run.control().word(control::TRIGGER_AT);
    if at.load(Acquire) == 0 {
        run.control().word(control::TRIGGER_CAUSE).set(cause);
        at.store(clock::monotonic().max(1), Release);
    }
}
