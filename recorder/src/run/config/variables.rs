//! Reading settings from the environment, and checking them wherever they came from.

use super::{Causes, Clock, Config, EchoStyle, Ordered, WhenFull};
use crate::{
    base::{counter, error::Error},
    run::ring_size,
};
use ringtape_format::{debug_counter, filter, tags, trigger::Triggers, typed, units::Bytes};
use ringtape_store::sys;
use std::{ffi::OsString, path::PathBuf, time::Duration};

/// A variable's value. An empty one is unset, and so are all in a set-uid program.
pub fn variable(name: &str) -> Option<OsString> {
    let value = std::env::var_os(name).filter(|_| !sys::is_privileged())?;
    (!value.as_encoded_bytes().trim_ascii().is_empty()).then_some(value)
}

/// Replaces `setting` with the variable `name`, if that is set.
fn read<T, S: From<T>>(
    name: &str,
    setting: &mut S,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Result<(), Error> {
    if let Some(value) = variable(name) {
        let parsed = value.to_str().ok_or_else(|| "it is not UTF-8".to_owned()).and_then(parse);
        *setting = parsed.map_err(|problem| Error::setting(name, &value, problem))?.into();
    }
    Ok(())
}

fn read_path(name: &str, setting: &mut Option<PathBuf>) {
    *setting = variable(name).map(PathBuf::from).or(setting.take());
}

fn text(value: &str) -> Result<String, String> {
    Ok(value.trim().to_owned())
}

/// A list, or a word for "none".
fn list_or_off(value: &str) -> Result<String, String> {
    text(if typed::switch(value) == Ok(false) { "" } else { value })
}

fn narrow(number: u64) -> usize {
    usize::try_from(number).unwrap_or(usize::MAX)
}

fn check<T>(name: &str, value: &str, result: Result<T, String>) -> Result<T, Error> {
    result.map_err(|problem| Error::setting(name, value, problem))
}

/// The settings that echo and handlers take from the environment without `init`, if any is set.
pub fn live_variables() -> Result<Option<Config>, Error> {
    let names = ["RINGTAPE_FILTER", "RINGTAPE_ECHO", "RINGTAPE_ECHO_STYLE", "RINGTAPE_PRINT"];
    if names.iter().all(|name| variable(name).is_none()) {
        return Ok(None);
    }
    let mut config = Config::new();
    config.read_live().map(|()| Some(config))
}

/// The settings that debug counters take from the environment.
pub fn debug_counter_variables() -> Result<Config, Error> {
    let mut config = Config::new();
    config.read_debug_counters().map(|()| config)
}

impl Config {
    /// Applies every variable, and checks the result.
    pub(crate) fn with_variables(mut self) -> Result<Self, Error> {
        read("RINGTAPE", &mut self.enabled, typed::switch)?;
        self.read_live()?;
        self.read_debug_counters()?;
        if self.enabled {
            self.read_rings()?;
            self.read_drain()?;
            self.read_tags()?;
        }
        Ok(self)
    }

    pub(crate) fn triggers(&self) -> Result<Triggers, Error> {
        check("RINGTAPE_TRIGGER", &self.trigger, Triggers::parse(&self.trigger))
    }

    fn read_live(&mut self) -> Result<(), Error> {
        use EchoStyle::*;
        read("RINGTAPE_FILTER", &mut self.filter, text)?;
        read("RINGTAPE_ECHO", &mut self.echo, |value| match typed::switch(value) {
            Ok(true) => text("debug"),
            _ => list_or_off(value),
        })?;
        let styles = [("debug", Debug), ("cpu", Cpu), ("plain", Plain)];
        read("RINGTAPE_ECHO_STYLE", &mut self.echo_style, |value| typed::keyword(value, &styles))?;
        read("RINGTAPE_PRINT", &mut self.print, typed::switch)?;
        if !self.echo.is_empty() {
            check("RINGTAPE_ECHO", &self.echo, filter::check(&self.echo))?;
        }
        self.filter.iter().try_for_each(|text| check("RINGTAPE_FILTER", text, filter::check(text)))
    }

    fn read_debug_counters(&mut self) -> Result<(), Error> {
        read("RINGTAPE_DEBUG_COUNTER", &mut self.debug_counter, list_or_off)?;
        read("RINGTAPE_PRINT_DEBUG_COUNTER", &mut self.print_debug_counter, typed::switch)?;
        let parsed = debug_counter::parse(&self.debug_counter).map(drop);
        check("RINGTAPE_DEBUG_COUNTER", &self.debug_counter, parsed)
    }

    fn read_tags(&mut self) -> Result<(), Error> {
        let keys = Vec::from_iter(self.tags.keys().map(String::as_str)).join(",");
        check("tag", &keys, tags::check(&self.tags))?;
        let mut all = self.tags.clone();
        read("RINGTAPE_TAGS", &mut self.tags, |text| {
            for (key, value) in tags::parse(if typed::is_off(text) { "" } else { text })? {
                let advice = "expected key=value, such as version=1.2,region=eu";
                let value = value.ok_or_else(|| format!("`{key}` has no value; {advice}"))?;
                all.insert(key, value);
            }
            tags::check(&all).map(|()| all)
        })
    }

    fn read_rings(&mut self) -> Result<(), Error> {
        read_path("RINGTAPE_FILE", &mut self.file);
        read_path("RINGTAPE_DIR", &mut self.dir);
        read("RINGTAPE_KEEP", &mut self.keep, |value| typed::count(value).map(narrow))?;
        read("RINGTAPE_MAX_SIZE", &mut self.max_size, typed::size)?;
        read("RINGTAPE_MAX_FILE_SIZE", &mut self.max_file_size, typed::size)?;
        read("RINGTAPE_TOTALS_SIZE", &mut self.totals_size, typed::size)?;
        read("RINGTAPE_OUTLIERS_SIZE", &mut self.outliers_size, |value| match value.trim() {
            "0" => Ok(0),
            _ => typed::size(value),
        })?;
        read("RINGTAPE_RING_SIZE", &mut self.ring_size, |value| check_ring(typed::size(value)?))?;
        check("ring_size", &self.ring_size.to_string(), check_ring(self.ring_size as u64))?;
        read("RINGTAPE_MLOCK", &mut self.mlock, typed::switch)?;
        let clocks = [
            ("auto", Clock::Auto),
            ("monotonic", Clock::Monotonic),
            ("coarse", Clock::Coarse),
            ("counter", Clock::Counter),
        ];
        read("RINGTAPE_CLOCK", &mut self.clock, |value| typed::keyword(value, &clocks))?;
        if self.clock == Clock::Counter && !counter::EXISTS {
            let problem = "ringtape reads the counters of x86-64 and aarch64 only";
            return Err(Error::setting("RINGTAPE_CLOCK", "counter", problem));
        }
        let orders = [("spans", Ordered::Spans), ("all", Ordered::All), ("off", Ordered::Off)];
        read("RINGTAPE_ORDERED", &mut self.ordered, |value| match typed::switch(value) {
            Ok(false) => Ok(Ordered::Off),
            _ => typed::keyword(value, &orders),
        })?;
        read("RINGTAPE_CPU_TIME", &mut self.cpu_time, typed::switch)?;
        let sources = [
            ("off", Causes::Off),
            ("on", Causes::On),
            ("kernel", Causes::Kernel),
            ("usage", Causes::Usage),
        ];
        read("RINGTAPE_CAUSES", &mut self.causes, |value| match typed::switch(value) {
            Ok(true) => Ok(Causes::On),
            _ if typed::is_off(value) || typed::switch(value).is_ok() => Ok(Causes::Off),
            _ => typed::keyword(value, &sources),
        })?;
        read("RINGTAPE_CAUSES_ABOVE", &mut self.causes_above, typed::duration)?;
        read("RINGTAPE_STACKS_ABOVE", &mut self.stacks_above, |value| {
            typed::or_off(value, typed::duration).map(Some)
        })?;
        read("RINGTAPE_LAST_WORDS", &mut self.last_words, typed::switch)?;
        read("RINGTAPE_HOOKS", &mut self.hooks, typed::switch)
    }

    fn read_drain(&mut self) -> Result<(), Error> {
        read_path("RINGTAPE_ARCHIVE", &mut self.archive);
        match self
            .archive
            .as_ref()
            .and_then(|path| path.to_str())
            .map(|text| (text, typed::switch(text)))
        {
            Some((_, Ok(false))) => self.archive = None,
            Some((text, Ok(true))) => {
                return Err(Error::setting(
                    "RINGTAPE_ARCHIVE",
                    text,
                    "give the archive's path, or `off`",
                ));
            }
            _ => {}
        }
        let choices = [("overwrite", WhenFull::Overwrite), ("wait", WhenFull::Wait)];
        read("RINGTAPE_WHEN_FULL", &mut self.when_full, |value| typed::keyword(value, &choices))?;
        read("RINGTAPE_WAIT_LIMIT", &mut self.wait_limit, typed::duration)?;
        let size_or_off = |value: &str| typed::or_off(value, typed::size);
        read("RINGTAPE_ROTATE_SIZE", &mut self.rotate_size, size_or_off)?;
        read("RINGTAPE_ROTATE_AGE", &mut self.rotate_age, |v| typed::or_off(v, positive_duration))?;
        read("RINGTAPE_ARCHIVE_MAX_SIZE", &mut self.archive_max_size, size_or_off)?;
        read("RINGTAPE_TOTALS_INTERVAL", &mut self.totals_interval, positive_duration)?;
        read("RINGTAPE_TRIGGER", &mut self.trigger, list_or_off)?;
        if typed::is_off(&self.trigger) {
            self.trigger.clear();
        }
        read_path("RINGTAPE_TRIGGER_DIR", &mut self.trigger_dir);
        read("RINGTAPE_TRIGGER_FILES", &mut self.trigger_files, |v| typed::count(v).map(narrow))?;
        self.triggers().map(drop)
    }
}

fn positive_duration(value: &str) -> Result<Duration, String> {
    Some(typed::duration(value)?)
        .filter(|time| !time.is_zero())
        .ok_or("it must be above zero".into())
}

fn check_ring(size: u64) -> Result<usize, String> {
    let (least, most) = (Bytes(ring_size::MIN_LEN as u64), Bytes(ring_size::MAX_LEN as u64));
    let fits = (least.0..=most.0).contains(&size);
    fits.then_some(size as usize).ok_or_else(|| format!("a ring takes from {least} to {most}"))
}
