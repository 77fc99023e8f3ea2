//! Warnings and errors from before `init`, which wait here until there is a file.
//!
//! A `fork` copies them, and either process may be the one that goes on to record: a daemon's child, or
//! each worker. So an event goes to the first process that records.

use crate::base::{clock, memory::List, thread};
use ringtape_format::{
    batch::{NAME_LEN, Thread},
    record::Anchor,
};
use ringtape_store::sys;
use std::{
    ops::Range,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The bytes in which every event is kept: some 2,000 short ones. As many bytes again keep each site's
/// next event and its last.
const MAX_LEN: usize = 256 << 10;

/// What stands before an event's values.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct EventHead {
    at: Anchor,
    name: [u8; NAME_LEN],
    /// Counts all early events from 1.
    number: u64,
    replaced: u64,
    tid: u32,
    site: u16,
    len: u16,
}

pub struct EarlyEvent<'a> {
    pub at: Anchor,
    /// The event's thread, which has no serial number yet.
    pub thread: Thread,
    pub site: u16,
    pub values: &'a [u8],
    /// How many earlier events of the same site have made way for this event.
    pub replaced: u64,
}

/// The events that one process has added.
#[derive(Clone, Copy)]
struct AddingProcess {
    pid: u32,
    /// The number of that process's last event, as far as this process knows.
    last: u64,
    /// Shared with that process's forked children: the number up to which a recording has taken the
    /// events.
    taken: &'static AtomicU64,
}

pub struct EarlyEvents {
    bytes: List<u8>,
    /// Where the events start that came after [`MAX_LEN`] was reached.
    overflow: Option<usize>,
    /// This process's forebears, and perhaps itself. Oldest first.
    origins: List<AddingProcess>,
    /// How many events found no room, and are counted against no site.
    pub dropped: u64,
}

impl EarlyEvents {
    pub const fn new() -> Self {
        Self { bytes: List::new(), overflow: None, origins: List::new(), dropped: 0 }
    }

    /// Keeps an event that this thread has had just now. Its site may have got no id.
    pub fn add(&mut self, site: Option<u16>, values: &[u8]) {
        let kept = site.and_then(|site| self.keep(site, values));
        self.dropped += u64::from(kept.is_none());
    }

    fn keep(&mut self, site: u16, values: &[u8]) -> Option<()> {
        let len = size_of::<EventHead>() + values.len();
        if self.bytes.len() + len > MAX_LEN {
            self.overflow.get_or_insert(self.bytes.len());
        }
        let of_site = self.entries(self.overflow.unwrap_or(self.bytes.len()));
        let last = of_site.filter(|(head, _)| head.site == site).nth(1);
        let freed = last.as_ref().map_or(0, |(_, bytes)| bytes.len());
        if self.bytes.len() - freed + len > 2 * MAX_LEN {
            return None;
        }
        self.bytes.reserve(len)?;
        let number = self.next_number()?;
        let replaced = last.map_or(0, |(head, bytes)| {
            self.bytes.remove_range(bytes);
            head.replaced + 1
        });
        let (at, name, tid) = (clock::anchor_before_run(), thread::name(), sys::thread_id());
        let head = EventHead { at, name, number, replaced, tid, site, len: values.len() as u16 };
        let (start, rest) = self.bytes.spare(len)?.1.split_at_mut(size_of::<EventHead>());
        start.copy_from_slice(head.as_bytes());
        rest.copy_from_slice(values);
        self.bytes.keep(len);
        Some(())
    }

    fn next_number(&mut self) -> Option<u64> {
        let (pid, last) = (std::process::id(), self.origins.last().map_or(0, |it| it.last));
        if self.origins.last().is_none_or(|origin| origin.pid != pid) {
            self.origins.push(AddingProcess { pid, last, taken: sys::shared_word()? })?;
        }
        self.origins.last_mut()?.last += 1;
        Some(last + 1)
    }

    /// Each event from the byte `at` on, and where it lies.
    fn entries(&self, mut at: usize) -> impl Iterator<Item = (EventHead, Range<usize>)> {
        std::iter::from_fn(move || {
            let (head, _) = EventHead::read_from_prefix(self.bytes.get(at..)?).ok()?;
            let end = at + size_of::<EventHead>() + usize::from(head.len);
            Some((head, std::mem::replace(&mut at, end)..end))
        })
    }

    /// Takes the events that no other process has taken: oldest first, by the clock of the run in
    /// progress.
    pub fn take(&self) -> impl Iterator<Item = EarlyEvent<'_>> {
        let claim = |it: &AddingProcess| (it.last, it.taken.fetch_max(it.last, Relaxed));
        let claims = Vec::from_iter(self.origins.iter().map(claim));
        let is_ours = move |number| {
            claims
                .iter()
                .find(|&&(last, _)| number <= last)
                .is_some_and(|&(_, taken)| number > taken)
        };
        self.entries(0).filter(move |(head, _)| is_ours(head.number)).map(|(head, bytes)| {
            let EventHead { at, name, tid, site, replaced, .. } = head;
            let (at, thread) = (clock::anchor_in_run(at), Thread { serial: 0, tid, name });
            EarlyEvent {
                at,
                thread,
                site,
                values: &self.bytes[bytes][size_of::<EventHead>()..],
                replaced,
            }
        })
    }
}
