//! The test that every call site begins with.

use crate::{
    base::stack,
    control,
    live::{capture, settings},
    site::{
        Site, Ticket,
        switchboard::{self, Switch},
    },
};
use ringtape_store::sys;

impl Site {
    /// Permission to record at this site. `None` unless the arguments are needed.
    #[inline(always)]
    pub fn ticket(&self) -> Option<Ticket<'_>> {
        match self.read_switch() {
            Switch::OFF => None,
            switch if switch.is_plain() => Some(Ticket::plain(self)),
            _ => self.ticket_for_slow_path(),
        }
    }

    #[cold]
    #[inline(never)]
    fn ticket_for_slow_path(&self) -> Option<Ticket<'_>> {
        is_on_here(resolve(self)).then(|| Ticket::slow(self))
    }
}

/// Whether anything wants an event with this switch from this thread.
pub fn is_on_here(switch: Switch) -> bool {
    switch.has(Switch::RECORD.with(Switch::ECHO)) || capture::is_on_this_thread()
}

/// What is to be done with a site's events.
#[inline]
pub fn resolve(site: &Site) -> Switch {
    match site.read_switch() {
        Switch::ASK => site.spare_switch().unwrap_or_else(|| ask(site)),
        known => known,
    }
}

#[cold]
#[inline(never)]
fn ask(site: &Site) -> Switch {
    stack::look_again();
    stack::with_room(|| {
        let _errno = sys::KeepErrno::now();
        control::watch_forks();
        let is_settled = settings::read_environment();
        control::prepare_run();
        let (target, level) = (site.source.target, site.source.level);
        switchboard::settle(site, is_settled, |run| {
            settings::decide(target, level, site.is_print, run)
        })
    })
}

/// The switch that a site with this target and level would have now.
#[cfg(any(feature = "log", feature = "tracing"))]
#[cold]
pub fn switch_for(target: &str, level: ringtape_format::level::Level) -> Switch {
    settings::read_environment();
    settings::decide(target, level, false, control::prepare_run())
}
