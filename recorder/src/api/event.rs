//! An event's way, from its call site to the ring.

use super::switch::resolve;
use crate::{
    base::{clock, levels::ENABLED},
    control::{self, ending},
    live::{
        capture,
        deliver::{self, with_event},
        echo,
        event::{Event, Flow, Recorded},
        handlers,
    },
    ring::with_writer,
    site::{Site, switchboard::Switch},
    value::{Record, Values, signature},
};
use ringtape_format::record::Role;

/// Records an event of a site that [is on](Site::is_on). Sites with the same types share its code.
#[inline(never)]
pub fn emit<V: Values + Copy>(site: &Site, values: V) {
    if !emit_fast(site, values) {
        emit_slowly(site, values);
    }
}

macro_rules! emit_in_registers {
    ($($name:ident($($value:ident: $type:ident),*) = $list:expr;)*) => {$(
        /// As [`emit`]. Apart, values travel in registers, where a list would be stored and loaded.
        #[inline(never)]
        pub fn $name<$($type: Record + Copy),*>(site: &Site, $($value: $type),*) {
            #[cold]
            #[inline(never)]
            fn slowly<$($type: Record),*>(site: &Site, $($value: $type),*) {
                emit_slowly(site, $list);
            }
            if !emit_fast(site, $list) {
                slowly(site, $($value),*);
            }
        }
    )*};
}

emit_in_registers! {
    emit_2(a: A, b: B) = (a, (b, ()));
    emit_3(a: A, b: B, c: C) = (a, (b, (c, ())));
    emit_4(a: A, b: B, c: C, d: D) = (a, (b, (c, (d, ()))));
}

#[inline(always)]
fn emit_fast<V: Values>(site: &Site, values: V) -> bool {
    let written = with_writer(|writer| {
        let id = site.fast_id(signature::<V>())?;
        let inside = writer.enter_fast()?;
        let ticks = clock::for_event(clock::counter);
        writer.append_fast(&inside, (id, Role::Event), ticks, |out| values.encode(out))
    });
    written.is_some()
}

#[cold]
#[inline(never)]
fn emit_slowly<V: Values>(site: &Site, values: V) {
    dispatch(site, &values, signature::<V>(), resolve(site));
}

/// Does all that `switch` asks for. The program's own formatting code runs first, and outside any
/// lock or gate, so it may record or panic.
#[inline(never)]
pub fn dispatch(
    site: &Site,
    values: &dyn Values,
    signature: usize,
    switch: Switch,
) -> Option<Recorded> {
    with_event(site, (values, signature), switch, |event| {
        if switch.has(Switch::SLOW) {
            capture::offer(event);
        }
        if switch.has(Switch::ECHO) {
            echo::print(event);
        }
        let is_stopped = switch.has(Switch::HANDLERS) && handlers::run(event) == Flow::Stop;
        if switch.has(Switch::RECORD) && !is_stopped {
            default_handler(event);
        }
        event.recorded.get()
    })
}

/// The handler at the bottom of the stack. It records the event, once however often it is called.
/// While nothing is recording, it prints `warn` and above to stderr.
pub fn default_handler(event: &Event<'_>) -> Flow {
    deliver::record_once(event, control::prepare_run);
    Flow::Stop
}

/// Records and prints an event whatever the filter says, then aborts.
#[cold]
pub fn fatal<V: Values>(site: &Site, values: V) -> ! {
    if ENABLED {
        announce_fatal(site, &values, signature::<V>());
    }
    std::process::abort()
}

fn announce_fatal(site: &Site, values: &dyn Values, signature: usize) {
    with_event(site, (values, signature), Switch::ECHO, |event| {
        default_handler(event);
        ending::note_fatal(event.message());
        echo::print_fatal(event);
        handlers::run(event);
    });
}
