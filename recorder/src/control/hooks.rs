//! The hooks for panics and fatal signals, and the record that a panic leaves.

use super::{
    ending,
    fork::prepare_run,
    last_words::{self, Heap},
    open_spans,
    panics::{self, Sequel},
};
use crate::{
    live::deliver,
    run::{Run, backtrace::Backtrace},
    site::{Site, switchboard::Switch},
    value::{Values, signature},
};
use ringtape_format::{catalog::SiteKind, level::Level, text};
use ringtape_store::sys::{self, SignalObserver};
use std::{
    panic::{self, PanicHookInfo},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

static HAS_HOOKS: AtomicBool = AtomicBool::new(false);

/// Has panics and fatal signals recorded, while the recording asks for that.
pub fn install() {
    if std::thread::panicking() || HAS_HOOKS.swap(true, Relaxed) {
        return;
    }
    sys::observe_fatal_signals(SignalObserver {
        fatal: ending::note_fatal_signal,
        passed_on: ending::note_open_signal,
        survived: ending::forget_signal,
    });
    let earlier = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        let Some(run) = prepare_run().filter(|run| run.config.hooks) else { return earlier(info) };
        let is_sequel = Sequel::of(info).is_some_and(|sequel| panics::note_sequel(run, sequel));
        if !is_sequel {
            record_panic(run, info);
        }
        earlier(info);
        // The abort that follows could print only what is safe in a signal handler.
        if is_sequel || cfg!(panic = "abort") {
            // Other threads that are about to abort wait for this thread.
            run.turns.take();
            last_words::print(run, Heap::Usable);
        }
    }));
}

#[inline(never)]
fn record_panic(run: &'static Run, info: &PanicHookInfo<'_>) {
    const FORMAT: &str = "panicked at {place}: {message}{open}{backtrace}";
    const TEXTS: [&str; 5] = ["panic", "", "", FORMAT, "message\nplace\nopen\nbacktrace\n"];
    static SITE: Site = Site::new(SiteKind::Panic, Level::Error, 0, TEXTS, || "", &[]);

    let message = info.payload_as_str().unwrap_or("Box<dyn Any>");
    let place = info.location().map(ToString::to_string).unwrap_or_default();
    let (open, backtrace) = (open_spans::describe(run), Backtrace::capture());
    record_unfiltered(run, &SITE, &(message, (&*place, (&*open, (&backtrace, ())))));

    panics::note(run, format!("{place}: {}", text::prefix(message, 512)));
}

fn record_unfiltered<V: Values>(run: &'static Run, site: &Site, values: &V) {
    deliver::with_event(site, values, signature::<V>(), Switch::ECHO, |event| {
        deliver::record_once(event, || Some(run))
    });
}
