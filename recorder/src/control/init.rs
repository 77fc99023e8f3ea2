//! `init`: from settings and variables to a recording.

use super::{
    fork, hooks,
    lifecycle::{STATE, watch_exit},
    start,
};
use crate::{
    base::{
        error::{Error, ErrorKind},
        hot::HOT,
        levels::ENABLED,
        stderr, thread,
    },
    live::settings,
    metric::debug_counters,
    run::config::{Config, remarks_on_unknown_variables},
};
use std::sync::atomic::Ordering::SeqCst;

/// Starts recording with the default [`Config`] and the environment's variables.
///
/// There is no guard to hold, and by default no thread is started. A second call without a [`shutdown`](crate::shutdown) in
/// between fails with [`ErrorKind::AlreadyInitialized`]. If there is no room for a ring file, it says
/// so on stderr, and succeeds without recording.
///
/// # What came before
///
/// While nothing is recording, `warn` and above go to stderr. `init` carries those events into the
/// trace, with their own threads and times: the first 256 KiB, and then each site's next and last.
/// The first `init` also carries over up to 4 MiB of totals, and 65,536 spans and timers of each
/// thread; rates leave those out. The rest is counted as dropped.
///
/// After a `fork` both go to the process that calls `init` first. Of the totals, it gets what the
/// forking thread and ended threads had counted.
pub fn init() -> Result<(), Error> {
    Config::new().init()
}

/// As [`init`], but a failure is only printed to stderr. A second call does nothing.
pub fn init_or_warn() {
    Config::new().init_or_warn();
}

impl Config {
    /// Starts recording, with the environment's variables applied over these settings.
    pub fn init(self) -> Result<(), Error> {
        initialize(self)
    }

    /// As [`init`](Self::init), but a failure is only printed to stderr. A second call does nothing.
    pub fn init_or_warn(self) {
        match self.init() {
            Err(error) if error.kind() != ErrorKind::AlreadyInitialized => {
                stderr::remark(&format_args!("not recording: {error}"));
            }
            _ => {}
        }
    }
}

fn initialize(config: Config) -> Result<(), Error> {
    let mut state = STATE.lock().ok_or_else(Error::reentered)?;
    if state.is_initialized {
        let problem = "ringtape is initialized already; call `shutdown` first to start again";
        return Err(Error::new(ErrorKind::AlreadyInitialized, problem));
    }
    if ENABLED {
        remarks_on_unknown_variables().for_each(|remark| stderr::remark(&remark));
        let mut config = config.with_variables()?;
        settings::skip_environment();
        settings::remark_on_filters(&config);
        config.filter = settings::change(|live| {
            live.apply(&config);
            live.filter.to_string()
        });
        debug_counters::set_up(&config);
        if debug_counters::has_work_at_exit() {
            watch_exit();
        }
        if config.enabled {
            fork::watch_forks();
            // This call remembers the name, which threads that are started from here inherit.
            thread::name();
            if config.hooks {
                hooks::install();
            }
            state.drain = start::record(config, None)?;
        }
        // If no recording has begun, none is coming: nothing more is counted or timed for one.
        HOT.is_early.store(false, SeqCst);
    }
    (state.is_initialized, state.last_words) = (true, None);
    Ok(())
}
