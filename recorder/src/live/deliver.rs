//! Making an [`Event`] of a site's values, and its last step: into the ring, or else to stderr.

use super::{
    echo,
    event::{Event, Recorded},
    handlers,
};
use crate::{
    run::Run,
    site::{Site, switchboard::Switch},
    value::{Scratch, Values, encode_to_fit},
};
use ringtape_format::level::Level;

#[inline(always)]
pub fn with_event<T>(
    site: &Site,
    values: &dyn Values,
    signature: usize,
    switch: Switch,
    body: impl FnOnce(&Event<'_>) -> T,
) -> T {
    let mut scratch = Scratch::new();
    let count = || site.source.fields.split_terminator('\n').count();
    encode_to_fit(values, count, site.specs, &mut scratch);
    let (message, called, recorded) = Default::default();
    let (payload, is_printed) = (scratch.bytes(), switch.has(Switch::ECHO));
    let event = Event { site, values, signature, payload, is_printed, message, called, recorded };
    let result = body(&event);
    if let Some(message) = event.message.into_inner() {
        // An allocator may record this too, and that event's message would be freed in turn.
        echo::muted(|| handlers::muted(|| drop(message)));
    }
    result
}

/// Records the event, once however often it is called. Without a run, prints `warn` and above, and
/// keeps them for the next run.
pub fn record_once(event: &Event<'_>, run: impl FnOnce() -> Option<&'static Run>) {
    if event.recorded.get().is_none() {
        match run() {
            Some(run) => event.record(run),
            None if event.level() <= Level::Warn => {
                event.keep_for_init();
                if !event.is_printed {
                    echo::print_plain(event);
                }
            }
            None => {}
        }
        event.recorded.set(event.recorded.get().or(Some(Recorded::NOT)));
    }
}
