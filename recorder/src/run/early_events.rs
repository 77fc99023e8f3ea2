//! Warnings and errors from before `init`, which wait here until there is a file.

use crate::base::{clock, memory::List, thread};
use ringtape_format::{
    batch::{NAME_LEN, Thread},
    record::Anchor,
    wire::Reader,
};
use ringtape_store::sys;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The most bytes that are kept: some 2,000 short events.
const MAX_LEN: usize = 256 << 10;

/// What stands before an event's values.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Head {
    at: Anchor,
    name: [u8; NAME_LEN],
    tid: u32,
    site: u16,
    len: u16,
}

pub struct EarlyEvent<'a> {
    pub at: Anchor,
    /// It has no serial number yet.
    pub thread: Thread,
    pub site: u16,
    pub values: &'a [u8],
}

pub struct EarlyEvents {
    bytes: List<u8>,
    /// How many found no room.
    pub dropped: u64,
}

impl EarlyEvents {
    pub const fn new() -> Self {
        Self { bytes: List::new(), dropped: 0 }
    }

    /// Keeps an event that this thread has had just now. Its site may have got no id.
    pub fn add(&mut self, site: Option<u16>, values: &[u8]) {
        let kept = site.and_then(|site| {
            let (at, name, tid) = (clock::anchor_before_run(), thread::name(), sys::thread_id());
            let head = Head { at, name, tid, site, len: values.len() as u16 };
            let len = size_of::<Head>() + values.len();
            let (_, room) =
                (self.bytes.len() + len <= MAX_LEN).then(|| self.bytes.spare(len))??;
            let (start, rest) = room.split_at_mut(size_of::<Head>());
            start.copy_from_slice(head.as_bytes());
            rest.copy_from_slice(values);
            self.bytes.keep(len);
            Some(())
        });
        self.dropped += u64::from(kept.is_none());
    }

    /// Oldest first, timed by the clock of the run in progress.
    pub fn iter(&self) -> impl Iterator<Item = EarlyEvent<'_>> {
        let mut reader = Reader(&self.bytes);
        std::iter::from_fn(move || {
            let Head { at, name, tid, site, len } =
                Head::read_from_bytes(reader.take(size_of::<Head>()).ok()?).ok()?;
            let (at, thread) = (clock::anchor_in_run(at), Thread { serial: 0, tid, name });
            Some(EarlyEvent { at, thread, site, values: reader.take(len.into()).ok()? })
        })
    }
}
