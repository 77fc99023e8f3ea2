//! Which events are shown and searched for, as the user has typed it.

use crate::{Error, Result};
use ringtape_decoder::{
    Filter, Level, Trace,
    stats::{Sites, has_field_of, unknown_name},
    stream::{Condition, Grep, OWN_NAMES, field_names},
};
use ringtape_format::{text::ShellWord, typed};

/// What stands between two conditions.
const AND: &str = " && ";

#[derive(Clone, Default, PartialEq)]
pub struct Choice {
    pub conditions: Vec<String>,
    pub level: Option<Level>,
    pub threads: String,
    pub pattern: String,
    /// Whether the events that do not match the pattern are hidden.
    pub only_matches: bool,
}

impl Choice {
    pub fn and(mut self, condition: String) -> Self {
        if !self.conditions.contains(&condition) {
            self.conditions.push(condition);
        }
        self
    }

    pub fn conditions_text(&self) -> String {
        self.conditions.join(AND)
    }

    /// Sets the conditions. Fails if a part of `typed` is no condition, or is about a field that no
    /// event has.
    pub fn set_conditions(&mut self, typed: &str, trace: &Trace) -> Result<()> {
        let all =
            Vec::from_iter(typed.split(AND.trim()).map(str::trim).filter(|it| !it.is_empty()));
        let sites = Sites::that(trace, |_| true);
        for text in &all {
            let condition: Condition =
                text.parse().map_err(|_| Error::new("such as id=4711 or duration>2ms"))?;
            if !OWN_NAMES.contains(&condition.field()) && !has_field_of(&sites, &condition) {
                return Err(unknown_name(
                    "field",
                    condition.field(),
                    sites.iter().flat_map(field_names),
                ));
            }
        }
        self.conditions = all.into_iter().map(String::from).collect();
        Ok(())
    }

    /// Sets the level, from the start of its name.
    pub fn set_level(&mut self, typed: &str) -> Result<()> {
        let (typed, usual) = (
            typed.trim(),
            [Level::Fatal, Level::Error, Level::Warn, Level::Info, Level::Debug, Level::Trace],
        );
        let begun =
            usual.into_iter().find(|level| level.as_str().starts_with(&typed.to_lowercase()));
        self.level = match typed {
            "" => None,
            _ => Some(begun.map_or_else(|| typed.parse().map_err(Error::new), Ok)?),
        };
        Ok(())
    }

    /// The patterns of the threads. Each typed name stands for all names that begin with it, so that
    /// the threads narrow as it is typed.
    fn thread_patterns(&self) -> Vec<String> {
        let is_whole = |name: &str| name.ends_with('*') || name.parse::<u32>().is_ok();
        let pattern =
            |name: &str| if is_whole(name) { name.to_owned() } else { format!("{name}*") };
        typed::items(&self.threads).filter(|it| !it.is_empty()).map(pattern).collect()
    }

    /// A pattern without capitals matches either case.
    fn ignores_case(&self) -> bool {
        !self.pattern.contains(char::is_uppercase)
    }

    pub fn grep(&self) -> Option<Grep> {
        Grep::new(&self.pattern, self.ignores_case()).ok().filter(|_| !self.pattern.is_empty())
    }

    /// What is shown.
    pub fn filter(&self) -> Result<Filter> {
        let filter = self.level.into_iter().fold(Filter::all(), Filter::level);
        let filter = self.conditions.iter().try_fold(filter, |filter, it| filter.matching(it))?;
        let filter = filter.with_grep(self.grep().filter(|_| self.only_matches));
        match self.thread_patterns() {
            names if names.is_empty() => Ok(filter),
            names => filter.threads(names),
        }
    }

    /// The options with which `cat` shows the same, each after a space.
    pub fn options(&self) -> String {
        let grep = if self.ignores_case() { "-i --grep" } else { "--grep" };
        let has_grep = self.only_matches && !self.pattern.is_empty();
        let options = (self.level.map(|it| ("--level", it.as_str().to_owned())).into_iter())
            .chain(self.thread_patterns().into_iter().map(|it| ("--thread", it)))
            .chain(self.conditions.iter().map(|it| ("--where", it.clone())))
            .chain(has_grep.then(|| (grep, self.pattern.clone())));
        options.map(|(option, value)| format!(" {option} {}", ShellWord(&value))).collect()
    }
}
