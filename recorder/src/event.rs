//! An event off the hot path: to echo, handlers and the ring, whichever want it.

use crate::{
    crash,
    encode::{Scratch, Values, encode_to_fit, signature},
    live::{Flow, capture, echo, handlers},
    ring::{self, Kept, ScopeKey, Stamp, Written, with_writer},
    session::{self, Session},
    site::{ENABLED, Site},
    switchboard::Switch,
    trigger,
};
use ringtape_format::{
    catalog::{self, MAX_ENTRY, SiteKind},
    layout::control::BY_ERROR,
    level::Level,
    record::Role,
    render,
    value::frames,
};
use std::{
    cell::{Cell, OnceCell},
    fmt,
    io::Write,
};

/// A record in a ring, with all that it takes to end the scope that it begins.
#[derive(Clone, Copy)]
pub struct Recorded {
    pub epoch: u64,
    pub site: u16,
    pub thread: u32,
    pub scope: ScopeKey,
    pub written: Written,
}

impl Recorded {
    /// In no recording.
    pub const NOT: Self = Self {
        epoch: 0,
        site: 0,
        thread: 0,
        scope: ScopeKey::UNLISTED,
        written: Written { number: 0, ticks: 0, values: Kept::NONE },
    };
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

#[inline(always)]
pub fn with_event<T>(
    site: &Site,
    (values, signature): (&dyn Values, usize),
    switch: Switch,
    body: impl FnOnce(&Event<'_>) -> T,
) -> T {
    let mut scratch = Scratch::new();
    let count = || site.source.fields.split_terminator('\n').count();
    encode_to_fit(values, count, site.specs, &mut scratch);
    let (message, recorded) = Default::default();
    let (payload, is_printed) = (scratch.bytes(), switch.has(Switch::ECHO));
    let event = Event { site, values, signature, payload, is_printed, message, recorded };
    let result = body(&event);
    if let Some(message) = event.message.into_inner() {
        // An allocator may record this too, and that event's message would be freed in turn.
        echo::muted(|| handlers::muted(|| drop(message)));
    }
    result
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
        crash::note_fatal(event.message());
        echo::print_fatal(event);
        handlers::run(event);
    });
}

/// An event on its way through the [handlers](crate::push_handler).
pub struct Event<'a> {
    pub(crate) site: &'a Site,
    values: &'a dyn Values,
    signature: usize,
    payload: &'a [u8],
    is_printed: bool,
    message: OnceCell<String>,
    recorded: Cell<Option<Recorded>>,
}

impl Event<'_> {
    /// How severe it is.
    pub fn level(&self) -> Level {
        self.site.source.level
    }

    /// Its subsystem: the module's path, unless the site names another.
    pub fn target(&self) -> &str {
        self.site.source.target
    }

    /// The source file of its site.
    pub fn file(&self) -> &str {
        self.site.source.file
    }

    /// The line of its site.
    pub fn line(&self) -> u32 {
        self.site.source.line
    }

    /// The full path of the function around its site.
    pub fn function(&self) -> &str {
        self.site.function()
    }

    /// Its message, which is formatted by the first call. A span's starts with its name.
    pub fn message(&self) -> &str {
        self.message.get_or_init(|| {
            let render = |len: usize| {
                let buffer = &mut vec![0; len];
                Some(message_of(self.site.write_entry(1, self.values, buffer)?, self.payload))
            };
            render(1 << 10).or_else(|| render(MAX_ENTRY)).unwrap_or_default()
        })
    }

    fn record(&self, session: &'static Session) {
        let Some(site) = self.site.id(self.values, self.signature) else {
            return ring::count_dropped(session);
        };
        let (role, stamp) = match self.site.source.kind {
            SiteKind::Span => (Role::Begin, Stamp::Precise),
            SiteKind::AsyncSpan => (Role::AsyncBegin, Stamp::Precise),
            SiteKind::Context => (Role::Begin, Stamp::Event),
            _ => (Role::Event, Stamp::Event),
        };
        self.recorded.set(with_writer(|writer| {
            writer.append(session, (site, role), (stamp, self.payload), |written| {
                let scope = match role {
                    Role::Begin => writer.scopes.open(site, written),
                    _ => ScopeKey::UNLISTED,
                };
                Recorded { epoch: session.epoch, site, thread: writer.serial(), scope, written }
            })
        }));
        if self.level() <= Level::Error && session.triggers.on_error {
            trigger::mark(session, BY_ERROR);
        }
    }
}

impl fmt::Debug for Event<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        capture::Captured::of(self).fmt(f)
    }
}

/// The handler at the bottom of the stack. It records the event, once however often it is called.
/// While nothing is recording, it prints `warn` and above to stderr.
pub fn default_handler(event: &Event<'_>) -> Flow {
    if event.recorded.get().is_none() {
        match session::current() {
            Some(session) => event.record(session),
            None if event.level() <= Level::Warn && !event.is_printed => echo::print_plain(event),
            None => {}
        }
        event.recorded.set(event.recorded.get().or(Some(Recorded::NOT)));
    }
    Flow::Stop
}

/// A message as the decoder would render it, from a site's catalog entry and a record's values.
pub fn message_of(entry: &[u8], payload: &[u8]) -> String {
    let Ok(site) = catalog::Site::from_entry(entry) else { return String::new() };
    let mut out = Vec::new();
    if matches!(site.kind, SiteKind::Span | SiteKind::AsyncSpan) {
        out.extend([&*site.name, if site.format.is_empty() { "" } else { ": " }].concat().bytes());
    }
    let addresses = |bytes: &[u8], out: &mut Vec<u8>| {
        frames(bytes).for_each(|frame| _ = write!(out, "\n  at {:#x}", frame.address));
    };
    if render::message(&site, payload, &addresses, &mut out).is_err() {
        out.extend(ringtape_format::text::CUT_MARK.bytes());
    }
    String::from_utf8_lossy(&out).into_owned()
}
