//! An event's way from its call site to the ring. Each of three paths hands on what it cannot do.
//!
//! | path | takes |
//! |---|---|
//! | [`write_at_once`] | nearly all events. It calls nothing, so it saves no registers; a copy calls the monotonic clock |
//! | [`write_with_calls`] | a full chunk, the other clocks, and a generic site's further types |
//! | [`dispatch`] | a first event, a new anchor, long values, echo and handlers |
//!
//! A severe event is also copied out of the ring. Its site has another key, so the first path is closed
//! to it unless the macro knew its level, and called [`severe`]. The other two paths look at the site.

use super::switch::resolve;
use crate::{
    base::{
        gate::{Inside, rarely},
        levels::ENABLED,
        stack,
    },
    control::{self, ending},
    live::{
        capture,
        deliver::{self, with_event},
        echo,
        event::{Event, Flow, Recorded},
        handlers,
    },
    ring::{self, Stamp, Writer, Written, with_writer},
    run,
    site::{SEVERE_KEY, Site, Ticket, switchboard::Switch},
    value::{Record, Values, WithTexts, signature, with_texts},
};
use ringtape_format::record::Role;
use ringtape_store::sys;

macro_rules! emit_functions {
    ($is_severe:literal) => {
        emit_functions! {
            $is_severe;
            /// Records an event. Sites with the same types share its code.
            emit(values: V: Values) = values;
            /// As [`emit`]. Passed one by one, values travel in registers, where a list would be stored
            /// and loaded.
            emit_2(a: A: Record, b: B: Record) = (a, (b, ()));
            /// As [`emit_2`].
            emit_3(a: A: Record, b: B: Record, c: C: Record) = (a, (b, (c, ())));
            /// As [`emit_2`].
            emit_4(a: A: Record, b: B: Record, c: C: Record, d: D: Record) = (a, (b, (c, (d, ()))));
        }
    };
    ($is_severe:literal; $($(#[$doc:meta])* $name:ident($($value:ident: $type:ident: $bound:ident),*) = $list:expr;)*) => {$(
        $(#[$doc])*
        #[inline(never)]
        pub fn $name<$($type: $bound + Copy),*>(ticket: Ticket<'_>, $($value: $type),*) {
            #[inline(never)]
            fn with_calls<$($type: $bound + Copy),*>(ticket: Ticket<'_>, $($value: $type),*) {
                let keep = |fresh: Fresh<'_>| fresh.keep(ticket);
                if write_with_calls(ticket, $list, (Role::Event, Stamp::Event), keep).is_none() {
                    write_slowly(ticket, $list, Stamp::Event);
                }
            }
            #[inline(never)]
            fn by_monotonic_clock<$($type: $bound + Copy),*>(ticket: Ticket<'_>, $($value: $type),*) {
                let now = |_: &Writer| Some(sys::now(sys::Clock::Monotonic));
                let keep = |fresh: Fresh<'_>| if $is_severe { fresh.keep(ticket) };
                if write_at_once::<$is_severe, _, _>(ticket, $list, (Role::Event, now), keep).is_none() {
                    rarely();
                    with_calls(ticket, $($value),*);
                }
            }
            if $list.if_any_text(move || format_and_emit::<$is_severe, _>(ticket, $list)).is_some() {
                return;
            }
            let now = |writer: &Writer| writer.clocks.for_event();
            let keep = |fresh: Fresh<'_>| if $is_severe { fresh.keep(ticket) };
            if write_at_once::<$is_severe, _, _>(ticket, $list, (Role::Event, now), keep).is_none() {
                rarely();
                if with_writer(|writer| writer.clocks.events_are_monotonic()) {
                    by_monotonic_clock(ticket, $($value),*);
                } else {
                    with_calls(ticket, $($value),*);
                }
            }
        }
    )*};
}

emit_functions!(false);

/// The functions for sites of the level `warn` and above.
pub mod severe {
    use super::*;

    emit_functions!(true);
}

/// Formats the values that need it, and then takes the same three paths.
#[inline]
fn format_and_emit<const IS_SEVERE: bool, V: Values + Copy>(ticket: Ticket<'_>, values: V) {
    #[inline(never)]
    fn with_calls<V: Values + Copy>(
        ticket: Ticket<'_>,
        values: WithTexts<'_, V>,
        signature: usize,
    ) {
        let (keep, how) = (|fresh: Fresh<'_>| fresh.keep(ticket), (Role::Event, Stamp::Event));
        if write_signed(ticket, (values, signature), how, keep).is_none() {
            dispatch_as_is(ticket.site(), &values, signature, None);
        }
    }
    stack::with_room(move || {
        with_texts(values, ticket.site().specs, |values| {
            let now = |writer: &Writer| writer.clocks.for_event();
            let keep = |fresh: Fresh<'_>| {
                if IS_SEVERE {
                    fresh.keep(ticket)
                }
            };
            if write_at_once::<IS_SEVERE, _, _>(ticket, values, (Role::Event, now), keep).is_none()
            {
                rarely();
                with_calls(ticket, values, signature::<WithTexts<'_, V>>());
            }
        });
    });
}

/// A record that has just been written, while nothing can interrupt the thread's writer.
pub struct Fresh<'a> {
    pub writer: &'a Writer,
    pub inside: &'a Inside<'a>,
    pub site: u16,
    pub written: Written,
}

impl Fresh<'_> {
    #[inline(always)]
    fn keep(&self, ticket: Ticket<'_>) {
        if let Some(severity) = ticket.site().severity {
            self.writer.keep(severity, self.site, self.written.values.len());
        }
    }
}

/// Writes a record if that takes nothing but stores, and shows it to `then`.
#[inline(always)]
pub fn write_at_once<const IS_SEVERE: bool, V: Values, T>(
    ticket: Ticket<'_>,
    values: V,
    (role, now): (Role, impl FnOnce(&Writer) -> Option<u64>),
    then: impl FnOnce(Fresh<'_>) -> T,
) -> Option<T> {
    with_writer(|writer| {
        let state = writer.gate.state();
        let site = ticket
            .admits(signature::<V>(), state.wrapping_add(u64::from(IS_SEVERE) * SEVERE_KEY))?;
        let inside = writer.gate.enter_open(state);
        let (ticks, site) = (now(writer)?, site.first_id());
        let written = writer.append_fast(&inside, (site, role), ticks, |out| values.encode(out))?;
        Some(then(Fresh { writer, inside: &inside, site, written }))
    })
}

/// As [`write_at_once`], for an event whose `payload` has the types that its site was first used with.
#[cfg(any(feature = "log", feature = "tracing"))]
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn write_as_first_form(
    ticket: Ticket<'_>,
    payload: impl FnOnce(&mut crate::value::Encoder<'_>) -> crate::value::Fits,
) -> Option<()> {
    with_writer(
        #[inline(always)]
        |writer| {
            let state = writer.gate.state();
            let site = ticket.admits(ticket.site().first_signature()?, state)?;
            let inside = writer.gate.enter_open(state);
            let (ticks, head) = (writer.clocks.for_event()?, (site.first_id(), Role::Event));
            writer.append_fast(&inside, head, ticks, payload).map(drop)
        },
    )
}

/// As [`write_at_once`], if it takes no more than a call for the time or for the next chunk.
#[inline(always)]
pub fn write_with_calls<V: Values, T>(
    ticket: Ticket<'_>,
    values: V,
    how: (Role, Stamp),
    then: impl FnOnce(Fresh<'_>) -> T,
) -> Option<T> {
    write_signed(ticket, (values, signature::<V>()), how, then)
}

#[inline(always)]
fn write_signed<V: Values, T>(
    ticket: Ticket<'_>,
    (values, signature): (V, usize),
    (role, stamp): (Role, Stamp),
    then: impl FnOnce(Fresh<'_>) -> T,
) -> Option<T> {
    if values.text_count() != 0 || !ticket.is_plain() {
        return None;
    }
    let site = ticket.site().known_id(signature)?;
    with_writer(|writer| {
        let inside = writer.gate.enter_fast()?;
        let written =
            writer.append_with_calls(&inside, (site, role), stamp, |out| values.encode(out))?;
        Some(then(Fresh { writer, inside: &inside, site, written }))
    })
}

/// This function takes the [`signature`] where the faster paths do, so that they find the form that it
/// adds. The site's kind tells which clock to read, so of all stamps only a [`Stamp::At`] counts.
#[inline(always)]
pub fn write_slowly<V: Values + Copy>(
    ticket: Ticket<'_>,
    values: V,
    stamp: Stamp,
) -> Option<Recorded> {
    #[cold]
    #[inline(never)]
    fn slowly<V: Values + Copy>(
        site: &Site,
        values: V,
        signature: usize,
        called: Option<u64>,
    ) -> Option<Recorded> {
        match values.if_any_text(|| format_and_dispatch(site, &values, called)) {
            Some(recorded) => recorded,
            None => dispatch_as_is(site, &values, signature, called),
        }
    }
    let called = if let Stamp::At(ticks) = stamp { Some(ticks) } else { None };
    slowly(ticket.site(), values, signature::<V>(), called)
}

fn format_and_dispatch<V: Values + Copy>(
    site: &Site,
    values: &V,
    called: Option<u64>,
) -> Option<Recorded> {
    let then =
        |it: WithTexts<'_, V>| dispatch_as_is(site, &it, signature::<WithTexts<'_, V>>(), called);
    stack::with_room(|| with_texts(*values, site.specs, then))
}

#[inline(always)]
fn dispatch_as_is(
    site: &Site,
    values: &dyn Values,
    signature: usize,
    called: Option<u64>,
) -> Option<Recorded> {
    let switch = resolve(site);
    if switch == Switch::RECORD && drop_if_refused(site, signature) {
        return None;
    }
    dispatch(site, values, signature, switch, called).filter(|recorded| recorded.epoch != 0)
}

/// Counts a record as dropped, without encoding it, if its thread or its site was just refused room.
#[inline(never)]
fn drop_if_refused(site: &Site, signature: usize) -> bool {
    let refused = run::current().filter(|run| ring::is_refused(run) || site.is_refused(signature));
    let Some(run) = refused else { return false };
    ring::count_dropped(run, site.source.kind);
    true
}

/// Does all that `switch` asks for. The program's own formatting code runs first, and outside any
/// lock or gate, so it may record or panic. `called` is as in [`Event`].
#[inline(never)]
pub fn dispatch(
    site: &Site,
    values: &dyn Values,
    signature: usize,
    switch: Switch,
    called: Option<u64>,
) -> Option<Recorded> {
    let deliver = |event: &Event<'_>| {
        event.called.set(called);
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
    };
    stack::with_room(|| with_event(site, values, signature, switch, deliver))
}

/// The handler at the bottom of the stack. It records the event, once however often it is called.
/// While nothing is recording, it prints `warn` and above to stderr.
pub fn default_handler(event: &Event<'_>) -> Flow {
    deliver::record_once(event, control::prepare_run);
    Flow::Stop
}

/// Records and prints an event whatever the filter says, then aborts.
#[cold]
pub fn fatal<V: Values + Copy>(site: &Site, values: V) -> ! {
    if ENABLED {
        stack::with_room(|| {
            with_texts(values, site.specs, |it| announce_fatal(site, &it, signature::<V>()))
        });
    }
    std::process::abort()
}

fn announce_fatal(site: &Site, values: &dyn Values, signature: usize) {
    with_event(site, values, signature, Switch::ECHO, |event| {
        default_handler(event);
        ending::note_fatal(event.message());
        echo::print_fatal(event);
        handlers::run(event);
    });
}
