//! Saying how a run ends: panics, fatal signals, `fatal!` and exits.

use crate::{
    backtrace::Backtrace,
    clock,
    encode::{Values, signature},
    event::{self, default_handler, with_event},
    lock::Lock,
    registry::REGISTRY,
    ring::with_writer,
    session::{self, Session},
    site::Site,
    switchboard::Switch,
};
use ringtape_format::{
    catalog::{MAX_ENTRY, SiteKind},
    layout::control,
    level::Level,
    record::KEPT_PAYLOAD,
    run::{Ending, EndingKind},
    text,
    word::Word,
};
use ringtape_store::sys::{self, FatalSignal, SignalObserver};
use std::{
    panic::{self, PanicHookInfo},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

/// The status of a Rust program whose main thread panicked.
const PANIC_STATUS: i32 = 101;

/// The latest panic, which may or may not have been caught.
pub struct LastPanic {
    tid: u32,
    is_on_main_thread: bool,
    text: String,
}

pub static LAST_PANIC: Lock<Option<LastPanic>> = Lock::new(None);
static HAS_HOOKS: AtomicBool = AtomicBool::new(false);

/// Has panics and fatal signals recorded, while the recording asks for that.
pub fn install_hooks() {
    if std::thread::panicking() || HAS_HOOKS.swap(true, Relaxed) {
        return;
    }
    sys::observe_fatal_signals(SignalObserver { arrived: note_signal, survived: forget_signal });
    let earlier = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if session::current().is_some_and(|session| session.config.hooks) {
            record_panic(info);
        }
        earlier(info);
    }));
}

#[inline(never)]
fn record_panic(info: &PanicHookInfo<'_>) {
    const FORMAT: &str = "panicked at {place}: {message}{open}{backtrace}";
    const TEXTS: [&str; 5] = ["panic", "", "", FORMAT, "message\nplace\nopen\nbacktrace\n"];
    static SITE: Site = Site::new(SiteKind::Panic, Level::Error, 0, TEXTS, || "", &[]);

    let message = info.payload_as_str().unwrap_or("Box<dyn Any>");
    let place = info.location().map(ToString::to_string).unwrap_or_default();
    let (open, backtrace) = (open_scopes(), Backtrace::capture());
    record_unfiltered(&SITE, &(message, (&*place, (&*open, (&backtrace, ())))));

    let text = format!("{place}: {}", text::prefix(message, 512));
    let panic = LastPanic { tid: sys::thread_id(), is_on_main_thread: sys::is_main_thread(), text };
    let _earlier = LAST_PANIC.lock().and_then(|mut last| last.replace(panic));
}

fn record_unfiltered<V: Values>(site: &Site, values: &V) {
    with_event(site, (values, signature::<V>()), Switch::ECHO, default_handler);
}

/// A line for each of this thread's open spans and contexts, innermost first.
fn open_scopes() -> String {
    let mut scopes: Vec<_> = with_writer(|writer| writer.scopes.listed().collect());
    scopes.sort_by_key(|(_, begin)| std::cmp::Reverse(begin.number));
    let mut entry = Vec::with_capacity(MAX_ENTRY);
    let lines = scopes.into_iter().filter_map(|(site, begin)| {
        entry.clear();
        entry.extend_from_slice(REGISTRY.lock()?.site_entry(site)?);
        Some(format!(
            "\n  in {}",
            event::message_of(&entry, begin.values.load(&mut [0; KEPT_PAYLOAD]))
        ))
    });
    lines.collect()
}

fn ending(kind: EndingKind, code: i32, text: &str) -> Ending<&str> {
    let (tid, at) = (sys::thread_id(), clock::anchor());
    Ending { kind, code, tid, address: 0, instruction: 0, at, text }
}

/// The first word stands: a stack overflow, for one, goes on to abort.
fn say(session: &Session, ending: &Ending<&str>) -> bool {
    let is_first = !session.is_dying.swap(true, Relaxed);
    if is_first {
        session.control().set_ending(ending);
    }
    is_first
}

pub fn note_fatal(message: &str) {
    session::existing().map(|session| say(session, &ending(EndingKind::Fatal, 0, message)));
}

fn note_signal(signal: &FatalSignal) -> bool {
    let Some(session) = session::existing().filter(|session| session.config.hooks) else {
        return false;
    };
    let last_panic = LAST_PANIC.try_lock();
    let cause = last_panic.as_ref().and_then(|last| last.as_ref());
    let ending = match cause.filter(|_| signal.name == "SIGABRT" && std::thread::panicking()) {
        Some(panic) => ending(EndingKind::Panic, signal.number, &panic.text),
        None => ending(EndingKind::Signal, signal.number, signal.name),
    };
    say(session, &Ending { address: signal.address, instruction: signal.instruction, ..ending })
}

fn forget_signal() {
    if let Some(session) = session::existing() {
        session.control().word(control::ENDING).set(0);
        session.is_dying.store(false, Relaxed);
    }
}

/// The process is exiting, with `status` where the system tells it.
pub fn note_exit(session: &Session, status: Option<i32>) {
    let last_panic = LAST_PANIC.lock();
    let is_cause =
        |panic: &&LastPanic| status.map_or(panic.is_on_main_thread, |s| s == PANIC_STATUS);
    // A later crash, in another library's destructor, still gets its say.
    session.control().set_ending(&match last_panic
        .as_ref()
        .and_then(|last| last.as_ref())
        .filter(is_cause)
    {
        Some(panic) => {
            Ending { tid: panic.tid, ..ending(EndingKind::Panic, PANIC_STATUS, &panic.text) }
        }
        None => ending(EndingKind::Exit, status.unwrap_or(-1), ""),
    });
}

pub fn note_shutdown(session: &Session) {
    say(session, &ending(EndingKind::Shutdown, 0, ""));
}
