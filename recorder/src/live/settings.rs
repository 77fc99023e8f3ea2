//! The settings that decide what a site does with its events.

use super::event::Handler;
use crate::{
    base::{
        buffer::Buffer,
        lock::{Lock, Rank},
        stderr,
    },
    run::{
        Run,
        config::{self, Config, EchoStyle},
    },
    site::switchboard::{BOARD, Switch},
};
use ringtape_format::{filter, level::Level};
use std::{
    borrow::Cow,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::*},
    },
};

/// The settings that sites consult. They are replaced whole, never changed in place.
#[derive(Clone)]
pub struct Settings {
    /// In force while no file holds the filter.
    pub filter: Cow<'static, str>,
    /// A filter; empty for none.
    pub echo: String,
    /// The targets of `enable_debug_logging`.
    pub debug_targets: Vec<String>,
    pub style: EchoStyle,
    pub print: bool,
    /// Oldest first.
    pub handlers: Vec<Handler>,
    /// How many threads are in `test::capture`.
    pub captures: usize,
}

pub static DEFAULT: Settings = Settings {
    filter: Cow::Borrowed("debug"),
    echo: String::new(),
    debug_targets: Vec::new(),
    style: EchoStyle::Debug,
    print: false,
    handlers: Vec::new(),
    captures: 0,
};

/// Keeps changes apart. Unlike the next lock, it may be held while allocating.
pub static CHANGING: Lock<()> = Lock::new(Rank::ChangeOfSettings, ());
/// `None` until someone has changed anything.
pub static SETTINGS: Lock<Option<Arc<Settings>>> = Lock::new(Rank::LiveSettings, None);
static HAS_READ_ENVIRONMENT: AtomicBool = AtomicBool::new(false);

impl Settings {
    pub fn apply(&mut self, config: &Config) {
        if let Some(filter) = &config.filter {
            self.filter = filter.clone().into();
        }
        (self.echo, self.style, self.print) =
            (config.echo.clone(), config.echo_style, config.print);
    }

    fn echoes(&self, target: &str, level: Level) -> bool {
        let is_debugged =
            || self.debug_targets.iter().any(|prefix| filter::is_within(target, prefix));
        filter::allows(&self.echo, target, level) || level <= Level::Debug && is_debugged()
    }
}

/// Changes the settings. `None` if this thread is in the middle of another change.
pub fn change<T>(edit: impl FnOnce(&mut Settings) -> T) -> Option<T> {
    read_environment();
    let changing = CHANGING.lock()?;
    let (result, old) = replace(edit);
    // Dropping a handler runs the program's code, which may want to change something too.
    drop(changing);
    drop(old);
    Some(result)
}

fn replace<T>(edit: impl FnOnce(&mut Settings) -> T) -> (T, Option<Arc<Settings>>) {
    let mut live = current().as_deref().unwrap_or(&DEFAULT).clone();
    let (result, live) = (edit(&mut live), Arc::new(live));
    // The old settings are returned, to be freed outside these locks.
    let old = BOARD.lock().zip(SETTINGS.lock()).and_then(|(board, mut settings)| {
        board.reset();
        settings.replace(live)
    });
    (result, old)
}

/// The settings in force, unless they are the defaults.
pub fn current() -> Option<Arc<Settings>> {
    SETTINGS.lock()?.clone()
}

/// The switch that a site with this target and level is to have now.
pub fn decide(target: &str, level: Level, is_print: bool, run: Option<&Run>) -> Switch {
    let settings = SETTINGS.lock();
    let live = settings.as_ref().and_then(|it| it.as_deref()).unwrap_or(&DEFAULT);
    let mut buffer = run.and_then(|_| Buffer::borrow());
    let stored =
        run.zip(buffer.as_mut()).and_then(|(run, it)| run.control().filter(it.bytes_mut()));
    let filter = stored.unwrap_or(&live.filter);
    let (passes, echoes) = match is_print {
        true => (live.print, live.print),
        false => (filter::allows(filter, target, level), live.echoes(target, level)),
    };
    let has_handlers = !live.handlers.is_empty();
    let is_used = run.is_some() || has_handlers || level <= Level::Warn;
    let is_special = run.is_none_or(|run| level <= Level::Error && run.triggers.on_error);
    let bits = [
        (Switch::RECORD, passes && is_used),
        (Switch::ECHO, echoes),
        (Switch::HANDLERS, passes && has_handlers),
        (Switch::SLOW, passes && is_used && is_special || live.captures > 0),
    ];
    Switch::of(&bits)
}

/// Applies the variables that work without `init`, once. False while this thread is doing that.
pub fn read_environment() -> bool {
    if HAS_READ_ENVIRONMENT.load(Acquire) {
        return true;
    }
    let Some(_changing) = CHANGING.lock() else { return false };
    if !HAS_READ_ENVIRONMENT.load(Acquire) {
        match config::live_variables() {
            Ok(None) => {}
            Ok(Some(config)) => {
                replace(|live| live.apply(&config));
                remark_on_filters(&config);
            }
            Err(error) => stderr::remark(&error),
        }
        HAS_READ_ENVIRONMENT.store(true, Release);
    }
    true
}

/// Points out the words in a filter that were probably not meant as targets.
pub fn remark_on_filter(text: &str) {
    filter::remarks(text).for_each(|remark| stderr::remark(&remark));
}

pub fn remark_on_filters(config: &Config) {
    config.filter.iter().chain([&config.echo]).for_each(|text| remark_on_filter(text));
}

/// Keeps the environment from being read, for `init`, which reads the variables itself and returns
/// their errors.
pub fn skip_environment() {
    HAS_READ_ENVIRONMENT.store(true, Release);
}
