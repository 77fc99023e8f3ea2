//! What happens to events at once, with or without a recording: echo, handlers and capture.

pub mod capture;
pub mod echo;
pub mod handlers;

pub use handlers::Flow;

use crate::{
    config::{self, EchoStyle},
    lock::Lock,
    switchboard,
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
pub struct Live {
    /// In force while no file holds the filter.
    pub filter: Cow<'static, str>,
    /// A filter; empty for none.
    pub echo: String,
    /// Those of `enable_debug_logging`.
    pub debug_targets: Vec<String>,
    pub style: EchoStyle,
    pub print: bool,
    /// Oldest first.
    pub handlers: Vec<handlers::Handler>,
    /// How many threads are in `test::capture`.
    pub captures: usize,
}

pub static DEFAULT: Live = Live {
    filter: Cow::Borrowed("debug"),
    echo: String::new(),
    debug_targets: Vec::new(),
    style: EchoStyle::Debug,
    print: false,
    handlers: Vec::new(),
    captures: 0,
};

/// Keeps changes apart. Unlike the switchboard's lock, it may be held while allocating.
pub static CHANGING: Lock<()> = Lock::new(());
static HAS_READ_ENVIRONMENT: AtomicBool = AtomicBool::new(false);

impl Live {
    pub fn echoes(&self, target: &str, level: Level) -> bool {
        let is_debugged =
            || self.debug_targets.iter().any(|prefix| filter::is_within(target, prefix));
        filter::allows(&self.echo, target, level) || level <= Level::Debug && is_debugged()
    }
}

/// Changes the settings. `None` if this thread is in the middle of another change.
pub fn change<T>(edit: impl FnOnce(&mut Live) -> T) -> Option<T> {
    read_environment();
    let changing = CHANGING.lock()?;
    let (result, old) = replace(edit);
    // Dropping a handler runs the program's code, which may want to change something too.
    drop(changing);
    drop(old);
    Some(result)
}

fn replace<T>(edit: impl FnOnce(&mut Live) -> T) -> (T, Option<Arc<Live>>) {
    let mut live = switchboard::live().as_deref().unwrap_or(&DEFAULT).clone();
    (edit(&mut live), switchboard::set_live(Arc::new(live)))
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
            Ok(Some(config)) => _ = replace(|live| config.apply_to(live)),
            Err(error) => echo::remark(&error),
        }
        HAS_READ_ENVIRONMENT.store(true, Release);
    }
    true
}

/// For `init`, which reads the variables itself and returns their errors.
pub fn skip_environment() {
    HAS_READ_ENVIRONMENT.store(true, Release);
}
