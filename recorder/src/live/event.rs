//! An event off the hot path, as handlers see it.

use crate::{
    ring::{self, Stamp, Written, with_writer},
    run::{Run, catalog::CATALOG, trigger},
    site::Site,
    value::Values,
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
    borrow::Cow,
    cell::{Cell, OnceCell},
    io::Write,
    sync::Arc,
};

/// A record in a ring, with all that it takes to end the scope that it begins.
#[derive(Clone, Copy)]
pub struct Recorded {
    pub epoch: u64,
    pub site: u16,
    pub written: Written,
}

impl Recorded {
    /// A record that is in no recording.
    pub const NOT: Self = Self { epoch: 0, site: 0, written: Written::NOTHING };
}

pub type Handler = Arc<dyn Fn(&Event<'_>) -> Flow + Send + Sync>;

/// What a handler wants done with an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// Nothing more: the event is not recorded.
    Stop,
    /// Pass the event to the next handler, and at last to [`default_handler`](crate::default_handler).
    Continue,
}

/// An event on its way through the [handlers](crate::push_handler).
pub struct Event<'a> {
    pub(crate) site: &'a Site,
    pub(super) values: &'a dyn Values,
    pub(super) signature: usize,
    pub(super) payload: &'a [u8],
    pub(super) is_printed: bool,
    pub(super) message: OnceCell<String>,
    /// For a span that has read the clock already: that reading.
    pub(crate) called: Cell<Option<u64>>,
    pub(crate) recorded: Cell<Option<Recorded>>,
}

impl Event<'_> {
    /// How severe the event is.
    pub fn level(&self) -> Level {
        self.site.source.level
    }

    /// The event's subsystem: the module's path, unless the site names another.
    pub fn target(&self) -> &str {
        self.site.source.target
    }

    /// The source file of the event's site.
    pub fn file(&self) -> &str {
        self.site.source.file
    }

    /// The line of the event's site.
    pub fn line(&self) -> u32 {
        self.site.source.line
    }

    /// The full path of the function around the event's site.
    pub fn function(&self) -> &str {
        self.site.function()
    }

    /// The event's message, which is formatted by the first call. A span's message starts with the
    /// span's name.
    pub fn message(&self) -> &str {
        let render = || self.with_entry(|entry| message_of(entry, self.payload));
        self.message.get_or_init(|| render().unwrap_or_default())
    }

    /// The event's message as stderr has it: after skipped calls, it says how many.
    pub(super) fn line_of_text(&self) -> Cow<'_, str> {
        let skipped = |entry: &[u8]| catalog::Site::from_entry(entry).ok()?.skipped(self.payload);
        let is_limited = self.site.source.fields.lines().next_back() == Some(catalog::SKIPPED);
        let mut note = Vec::new();
        if let Some(count) = is_limited.then(|| self.with_entry(skipped)).flatten().flatten() {
            render::skipped(count, &mut note);
        }
        match &*String::from_utf8_lossy(&note) {
            "" => self.message().into(),
            note => [self.message(), note].concat().into(),
        }
    }

    /// Shows `body` the catalog entry of the event's site.
    fn with_entry<T>(&self, body: impl Fn(&[u8]) -> T) -> Option<T> {
        let within =
            |len: usize| self.site.write_entry(1, self.values, &mut vec![0; len]).map(&body);
        within(1 << 10).or_else(|| within(MAX_ENTRY))
    }

    /// Keeps a severe event until there is a run.
    pub(super) fn keep_for_init(&self) {
        if self.site.severity.is_some() {
            let site = self.site.id(self.values, self.signature);
            let Some(mut catalog) = CATALOG.lock() else { return };
            match catalog.space.as_ref().map(|space| space.run) {
                // The run has begun meanwhile, and may have taken the other early events already.
                Some(run) => ring::count_dropped(run, self.site.source.kind),
                None => catalog.early_events.add(site, self.payload),
            }
        }
    }

    pub(super) fn record(&self, run: &'static Run) {
        let Some(site) = self.site.id(self.values, self.signature) else {
            return ring::count_dropped(run, self.site.source.kind);
        };
        let of_span = self.called.get().map_or(Stamp::Precise, Stamp::At);
        let (role, stamp) = match self.site.source.kind {
            SiteKind::Span => (Role::Begin, of_span),
            SiteKind::AsyncSpan => (Role::AsyncBegin, of_span),
            SiteKind::Context => (Role::Begin, Stamp::Event),
            _ => (Role::Event, Stamp::Event),
        };
        self.recorded.set(with_writer(|writer| {
            writer.append(run, (site, role), stamp, self.payload, |written| {
                if role == Role::Begin {
                    writer.scopes.open(site, written);
                } else if let Some(severity) = self.site.severity {
                    writer.keep(severity, site, self.payload.len());
                }
                Recorded { epoch: run.epoch, site, written }
            })
        }));
        if self.level() <= Level::Error && run.triggers.on_error {
            trigger::mark(run, BY_ERROR, 0);
        }
    }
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
