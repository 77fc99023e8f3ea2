//! The records of locks. Each name of a lock gets a call site and a histogram when it is first waited for.

use super::name::{LockName, SourcePlace, path_end};
use crate::{
    api::{
        span::{plain_span::Span, thread_scope::ThreadScope},
        totals::MetricSite,
    },
    base::{chain::ChainTable, hash::hash, roster, stack},
    ring::Stamp,
    run::catalog::CATALOG,
    site::Site,
};
use ringtape_format::{
    catalog::SiteKind,
    level::Level,
    locks::{NAME_PREFIX, TARGET},
};
use std::{
    io::Write,
    mem::ManuallyDrop,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

/// The most names of locks. Further names share one site.
const MAX_NAMES: usize = 1024;
/// So many locks that differ only in their address get a name each. Further ones share one.
const MAX_TWINS: usize = 8;
/// The most bytes of a name.
const MAX_NAME: usize = 200;

const WAIT_FORMAT: &str = "held by {4} at {3}";
const WAIT_FIELDS: &str = "lock_id\nholder_tid\nshared\nheld_at\nholder\n";

/// The holder that a waiter has found.
pub struct SeenHolder {
    /// The holder's thread id, or zero if the waiter found none.
    pub thread: u32,
    pub place: Option<SourcePlace>,
    pub is_shared: bool,
}

struct Waits {
    site: Site,
    metric: MetricSite,
    /// The hash of the lock's name and place, which `dlclose` may free.
    key: u64,
}

impl Waits {
    const fn new(name: &'static str, file: &'static str, line: u32, key: u64) -> Self {
        let texts = [TARGET, file, name, WAIT_FORMAT, WAIT_FIELDS];
        let site = Site::new(SiteKind::Span, Level::Info, line, texts, || "", &[]);
        Self { site, metric: MetricSite::new(name), key }
    }
}

/// The waits of all names, by key. They are added under the catalog's lock.
static WAITS: ChainTable<Waits, 256> = ChainTable::new();
static COUNT: AtomicUsize = AtomicUsize::new(0);
static OTHERS: Waits = Waits::new("lock (others)", "", 0, 0);

static HOLD: Site = {
    let texts = [TARGET, "", "", "holding the lock taken at {1}", "lock_id\nheld_at\n"];
    Site::new(SiteKind::Context, Level::Info, 0, texts, || "", &[])
};

/// The start of `buffer` that `write` has filled, with what fits.
fn written(buffer: &mut [u8], write: impl FnOnce(&mut &mut [u8]) -> std::io::Result<()>) -> &str {
    let (len, mut rest) = (buffer.len(), &mut *buffer);
    let _ = write(&mut rest);
    let len = len - rest.len();
    buffer[..len].utf8_chunks().next().map_or("", |chunk| chunk.valid())
}

/// `file:line`, with as many of the last folders as fit.
fn place_text(place: Option<SourcePlace>, buffer: &mut [u8; MAX_NAME]) -> &str {
    let Some(place) = place else { return "" };
    written(buffer, |out| write!(out, "{}:{}", path_end(place), place.line()))
}

/// The name of a lock's waits, and how many other locks have come to the same text before it. Such
/// locks are numbered, unless they were given their name.
fn unique_text<'a>(name: &LockName, buffer: &'a mut [u8; MAX_NAME]) -> (&'a str, usize) {
    let write = |out: &mut &mut [u8]| write!(out, "{NAME_PREFIX}").and_then(|()| name.write(out));
    let text = written(buffer, write);
    let suffixes = WAITS.iter().filter_map(|it| it.site.source.name.strip_prefix(text));
    let is_twin =
        |suffix: &&str| name.given.is_empty() && (suffix.is_empty() || suffix.starts_with(" ("));
    let twins = suffixes.filter(is_twin).count();
    let text = written(buffer, |out| match twins {
        0 => write(out),
        MAX_TWINS.. => write(out).and_then(|()| write!(out, " (others)")),
        _ => write(out).and_then(|()| write!(out, " ({})", twins + 1)),
    });
    (text, twins)
}

fn known(name: &LockName) -> Option<&'static Waits> {
    let find = |key| WAITS.chain(key).find(|it| it.key == key);
    find(hash(name)).or_else(|| find(hash(name.without_address())))
}

#[cold]
fn add(name: &LockName) -> Option<&'static Waits> {
    if COUNT.load(Relaxed) >= MAX_NAMES {
        return None;
    }
    let mut catalog = CATALOG.lock()?;
    [name.given, name.place.file()].into_iter().for_each(|it| catalog.note_literal(it));
    let (arena, buffer) = (&mut catalog.arena, &mut [0; MAX_NAME]);
    known(name).or_else(|| {
        let (text, twins) = unique_text(name, buffer);
        let key = hash(if twins < MAX_TWINS { *name } else { name.without_address() });
        let file = arena.leak_str(name.place.file())?;
        let waits = Waits::new(arena.leak_str(text)?, file, name.place.line(), key);
        let waits = WAITS.chain(key).add_in(arena, waits)?;
        COUNT.fetch_add(1, Relaxed);
        Some(waits)
    })
}

/// Begins the span of a wait for the lock with this id.
#[inline(never)]
pub fn wait(name: &LockName, lock: usize, seen: SeenHolder) -> Span {
    // If this crate could drop a span, its slower copy of `Span::end` would serve every program.
    ManuallyDrop::into_inner(stack::with_room(|| {
        let _errno = ringtape_store::sys::KeepErrno::now();
        let Waits { site, metric, .. } = known(name).or_else(|| add(name)).unwrap_or(&OTHERS);
        let Some(ticket) = site.ticket() else {
            return ManuallyDrop::new(Span::unrecorded(metric));
        };
        let (padded, place, holder) =
            (roster::name_of(seen.thread), &mut [0; MAX_NAME], &mut [0; MAX_NAME]);
        let own = padded.split(|&byte| byte == 0).next().unwrap_or_default();
        let holder = written(holder, |out| match (own, seen.thread) {
            (_, 0) => out.write_all(b"an unknown thread"),
            ([], id) => write!(out, "{id}"),
            _ => out.write_all(own),
        });
        let place = if seen.place.is_some() { place_text(seen.place, place) } else { "?" };
        let texts = (place, (holder, ()));
        let values = (lock as u64, (seen.thread, (seen.is_shared, texts)));
        ManuallyDrop::new(Span::begin(metric, ticket, values))
    }))
}

/// Begins the context that says that this thread, which is about to wait, reads the lock with this id.
#[cold]
#[inline(never)]
pub fn hold(lock: usize, place: Option<SourcePlace>) -> Option<ThreadScope> {
    stack::with_room(|| {
        let (ticket, buffer) = (HOLD.ticket()?, &mut [0; MAX_NAME]);
        let scope = ThreadScope::begin(
            ticket,
            (lock as u64, (place_text(place, buffer), ())),
            Stamp::Event,
        );
        scope.mark_as_context();
        Some(scope)
    })
}
