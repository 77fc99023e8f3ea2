//! Each site's switch: one byte that says what to do with its events.
//!
//! A change of any setting stores zero in all of them, and each site then asks again. While there
//! is a recording the bytes lie in its file, so `ringtape set` can do the same from outside.

use crate::{
    lifecycle,
    live::{self, Live},
    lock::Lock,
    memory::List,
    registry::REGISTRY,
    session::{self, Session},
    site::Site,
};
use ringtape_format::{filter, layout, level::Level};
use ringtape_store::{mapping::Window, ring_writer::RingWriter, sys};
use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering::*, fence},
    },
};

/// A switch's value. Another process can store any, so all are harmless.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Switch(pub u8);

impl Switch {
    pub const ASK: Self = Self(0);
    pub const OFF: Self = Self(1);
    /// The event passes the filter. With no other bit, recording it is all there is to do.
    pub const RECORD: Self = Self(2);
    pub const ECHO: Self = Self(4);
    pub const HANDLERS: Self = Self(8);
    /// Something else wants a look: a capture, a trigger, or stderr while nothing is recording.
    pub const SLOW: Self = Self(16);

    pub const fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Whether it has any bit of `other`.
    pub const fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// Whether anything wants an event from this thread.
    pub fn is_on_here(self) -> bool {
        self.has(Self::RECORD.with(Self::ECHO)) || live::capture::is_on_this_thread()
    }
}

pub struct Board {
    switches: Option<Window>,
    used: usize,
    /// `None` until someone has changed anything.
    live: Option<Arc<Live>>,
    /// Of all sites that were reached, back to back.
    targets: List<u8>,
    /// Where each lies in `targets`, sorted by text.
    target_index: List<(usize, usize)>,
}

pub static BOARD: Lock<Board> = Lock::new(Board {
    switches: None,
    used: 0,
    live: None,
    targets: List::new(),
    target_index: List::new(),
});

impl Board {
    fn window(&mut self) -> io::Result<&mut Window> {
        let window =
            self.switches.take().map_or_else(|| Window::new(layout::SWITCHES.len()), Ok)?;
        Ok(self.switches.insert(window))
    }

    /// Makes every site ask again.
    fn reset(&self) {
        let switches = self.switches.iter().flat_map(|window| &window.bytes()[..self.used]);
        switches.for_each(|switch| switch.store(Switch::ASK.0, Relaxed));
    }

    /// Moves the switches into a new ring file, where they are all zero.
    pub fn attach(&mut self, writer: &RingWriter) -> io::Result<()> {
        writer.share_switches(self.window()?)?;
        self.window()?.bytes()[0].store(Switch::ASK.0, Relaxed);
        Ok(())
    }

    /// Moves them back into private memory, and makes every site ask again.
    pub fn detach(&self) {
        self.switches.iter().for_each(Window::detach);
        self.reset();
    }

    fn add_site(&mut self, target: &str) -> Option<&'static AtomicU8> {
        let text = |&(start, end): &(usize, usize)| &self.targets[start..end];
        if let Err(index) = self.target_index.binary_search_by_key(&target.as_bytes(), text) {
            let start = self.targets.len();
            self.targets.spare(target.len())?.1.copy_from_slice(target.as_bytes());
            self.targets.keep(target.len());
            self.target_index.insert(index, (start, self.targets.len()))?;
        }
        let switch = self.window().ok()?.bytes().get(self.used)?;
        self.used += 1;
        Some(switch)
    }
}

/// Works out a site's switch, and stores it until the next change.
#[cold]
#[inline(never)]
pub fn resolve(site: &Site) -> Switch {
    let _errno = sys::KeepErrno::now();
    // A signal handler has interrupted the holder, and every lock below comes before that one.
    if REGISTRY.is_held_here() {
        return decide(site, session::existing(), None);
    }
    let is_settled = live::read_environment();
    crate::fork::watch();
    if let Some(session) = session::current().filter(|session| !session.file.is_intact()) {
        lifecycle::stop_after_loss(session);
    }
    let Some(mut board) = BOARD.lock() else { return decide(site, session::existing(), None) };
    let own = site.own_switch(|| board.add_site(site.source.target)).filter(|_| is_settled);
    let session = session::existing();
    let filter_number = || session.map(|session| session.control().filter_number());
    // A change from outside may come in between. If they keep coming, the site asks again later.
    let before = filter_number();
    let switch = decide(site, session, board.live.as_deref());
    if let Some(own) = own {
        own.store(switch.0, Relaxed);
        fence(SeqCst);
        if filter_number() != before {
            own.store(Switch::ASK.0, Relaxed);
        }
    }
    switch
}

/// The switch that a site with this target and level would have now.
#[cfg(any(feature = "log", feature = "tracing"))]
#[cold]
pub fn switch_for(target: &str, level: Level) -> Switch {
    live::read_environment();
    let session = session::current();
    let board = BOARD.lock();
    decide_for((target, level, false), session, board.as_ref().and_then(|it| it.live.as_deref()))
}

fn decide(site: &Site, session: Option<&Session>, live: Option<&Live>) -> Switch {
    decide_for((site.source.target, site.source.level, site.is_print), session, live)
}

fn decide_for(
    (target, level, is_print): (&str, Level, bool),
    session: Option<&Session>,
    live: Option<&Live>,
) -> Switch {
    let live = live.unwrap_or(&live::DEFAULT);
    let buffer = &mut [0; filter::MAX_LEN];
    let filter =
        session.and_then(|session| session.control().filter(buffer)).unwrap_or(&live.filter);
    let (passes, echoes) = match is_print {
        true => (live.print, live.print),
        false => (filter::allows(filter, target, level), live.echoes(target, level)),
    };
    let has_handlers = !live.handlers.is_empty();
    let is_used = session.is_some() || has_handlers || level <= Level::Warn;
    let is_special =
        session.is_none_or(|session| level <= Level::Error && session.triggers.on_error);
    let bits = [
        (Switch::RECORD, passes && is_used),
        (Switch::ECHO, echoes),
        (Switch::HANDLERS, passes && has_handlers),
        (Switch::SLOW, passes && is_used && is_special || live.captures > 0),
    ];
    bits.into_iter()
        .filter(|(_, on)| *on)
        .map(|(bit, _)| bit)
        .reduce(Switch::with)
        .unwrap_or(Switch::OFF)
}

/// Puts new settings in force, and returns the old ones to be freed outside the lock.
pub fn set_live(live: Arc<Live>) -> Option<Arc<Live>> {
    let mut board = BOARD.lock()?;
    board.reset();
    board.live.replace(live)
}

/// The settings in force, unless they are the defaults.
pub fn live() -> Option<Arc<Live>> {
    BOARD.lock()?.live.clone()
}

/// The target of every call site that the program has reached so far, sorted.
pub fn known_targets() -> Vec<String> {
    // The allocator may record, so it is not called under the lock.
    let mut copy: Vec<u8> = Vec::new();
    while let Some(board) = BOARD.lock() {
        let needed = board.targets.len() + board.target_index.len();
        if needed <= copy.capacity() {
            let targets = board.target_index.iter().map(|&(start, end)| &board.targets[start..end]);
            targets.for_each(|target| copy.extend(target.iter().chain(&[0])));
            break;
        }
        drop(board);
        copy.reserve(needed);
    }
    String::from_utf8_lossy(&copy).split_terminator('\0').map(String::from).collect()
}
