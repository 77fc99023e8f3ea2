//! Each site's switch: one byte that says what to do with its events.
//!
//! A change of any setting stores zero in all switches, and each site then asks again. While there is a
//! recording the bytes lie in its file, so `ringtape set` can do the same from outside.

use super::Site;
use crate::{
    base::{
        lock::{Lock, Rank},
        memory::List,
    },
    run::{self, Run, catalog::CATALOG},
};
use ringtape_format::layout;
use ringtape_store::{mapping::Window, ring_writer::RingWriter};
use std::{
    io,
    sync::atomic::{AtomicU8, Ordering::*, fence},
};

/// A switch's value. Another process can store any, so all values are harmless.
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

    /// Set beside the last three bits, so that one signed comparison tells off, plain and the rest apart.
    const NOT_PLAIN: u8 = 128;

    /// A switch with these bits, or else off.
    pub fn of(bits: &[(Self, bool)]) -> Self {
        let mut all = 0;
        for &(bit, is_set) in bits {
            all |= if is_set { bit.0 } else { 0 };
        }
        match Self(all) {
            Self::ASK => Self::OFF,
            Self::RECORD => Self::RECORD,
            _ => Self(all | Self::NOT_PLAIN),
        }
    }

    /// Whether recording is all there is to do, for a switch that is not off.
    #[inline(always)]
    pub const fn is_plain(self) -> bool {
        self.0 as i8 > Self::OFF.0 as i8
    }

    pub const fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Whether the switch has any bit of `other`.
    pub const fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

pub struct Board {
    switches: Option<Window>,
    used: usize,
    /// The targets of all sites that were reached, back to back.
    targets: List<u8>,
    /// Where each target lies in `targets`, sorted by text.
    target_index: List<(usize, usize)>,
}

pub static BOARD: Lock<Board> = Lock::new(
    Rank::Switchboard,
    Board { switches: None, used: 0, targets: List::new(), target_index: List::new() },
);

impl Board {
    fn window(&mut self) -> io::Result<&mut Window> {
        let window =
            self.switches.take().map_or_else(|| Window::new(layout::SWITCHES.len()), Ok)?;
        Ok(self.switches.insert(window))
    }

    /// Makes every site ask again.
    pub fn reset(&self) {
        let switches = self.switches.iter().flat_map(|window| &window.bytes()[..self.used]);
        switches.for_each(|switch| switch.store(Switch::ASK.0, Relaxed));
    }

    /// Moves the switches into a new ring file, where they are all zero.
    pub fn attach(&mut self, writer: &mut RingWriter) -> io::Result<()> {
        writer.share_switches(self.window()?)?;
        self.window()?.bytes()[0].store(Switch::ASK.0, Relaxed);
        Ok(())
    }

    /// Moves the switches back into private memory, and makes every site ask again.
    pub fn detach(&self) {
        self.switches.iter().for_each(Window::detach);
        self.reset();
    }

    /// The targets of all sites that were reached, sorted.
    pub fn targets(&self) -> impl Iterator<Item = &str> {
        let text = |&(start, end): &(usize, usize)| str::from_utf8(&self.targets[start..end]).ok();
        self.target_index.iter().filter_map(text)
    }

    fn add_site(&mut self, target: &str) -> Option<&'static AtomicU8> {
        let text = |&(start, end): &(usize, usize)| &self.targets[start..end];
        if let Err(index) = self.target_index.binary_search_by_key(&target.as_bytes(), text) {
            let start = self.targets.len();
            self.targets.spare(target.len())?.1.copy_from_slice(target.as_bytes());
            self.targets.keep(target.len());
            self.target_index.insert(index, (start, self.targets.len()))?;
            // A site that is off has no entry of its own, so this shows what a filter could match.
            if let Some(mut catalog) = CATALOG.lock() {
                catalog.add_target(target);
            }
        }
        let switch = self.window().ok()?.bytes().get(self.used)?;
        self.used += 1;
        Some(switch)
    }
}

/// Asks `decide` for a site's switch, and stores that until the next change if it `may_last`.
pub fn settle(site: &Site, may_last: bool, decide: impl FnOnce(Option<&Run>) -> Switch) -> Switch {
    let mut board = BOARD.lock();
    let own =
        board.as_mut().and_then(|board| site.own_switch(|| board.add_site(site.source.target)));
    let run = run::current();
    let filter_number = || run.map(|run| run.control().filter_number());
    // A change from outside may come in between. If changes keep coming, the site asks again later.
    let before = filter_number();
    let switch = decide(run);
    if board.is_some() && own.is_none() && may_last {
        site.spare_switch.store(switch.0, Relaxed);
        site.switch_refusal.remember();
    }
    if let Some(own) = own.filter(|_| may_last) {
        site.renew_key();
        own.store(switch.0, Release);
        fence(SeqCst);
        if filter_number() != before {
            own.store(Switch::ASK.0, Relaxed);
        }
    }
    switch
}

/// The target of every call site that the program has reached so far, sorted.
pub fn known_targets() -> Vec<String> {
    // The allocator may record, so it is not called under the lock.
    let mut copy: Vec<u8> = Vec::new();
    while let Some(board) = BOARD.lock_patiently() {
        let needed = board.targets.len() + board.target_index.len();
        if needed <= copy.capacity() {
            board.targets().for_each(|target| copy.extend(target.bytes().chain([0])));
            break;
        }
        drop(board);
        copy.reserve(needed);
    }
    String::from_utf8_lossy(&copy).split_terminator('\0').map(String::from).collect()
}
