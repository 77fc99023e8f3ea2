//! The names of threads by their ids, so that one thread can name another that has recorded nothing.

use super::thread;
use ringtape_format::{batch::NAME_LEN, word};
use ringtape_store::sys;
use std::{
    cell::Cell,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

const WORDS: usize = NAME_LEN / 8;

/// An id, which guards a name. A later thread may take an earlier one's place.
static ROSTER: [(AtomicU64, [AtomicU64; WORDS]); 1024] =
    [const { (AtomicU64::new(0), [const { AtomicU64::new(0) }; _]) }; _];

thread_local!(static OWN_ID: Cell<u32> = const { Cell::new(0) });

/// This thread's id, or zero until it has been [entered](enter).
#[inline(always)]
pub fn own_id() -> u32 {
    OWN_ID.get()
}

/// Puts this thread on the roster, and returns its id.
pub fn enter() -> u32 {
    // First, as asking for the name may lead back here.
    let id = sys::thread_id().max(1);
    OWN_ID.set(id);
    let ((guard, words), name) = (&ROSTER[id as usize % ROSTER.len()], thread::name());
    let name: [u64; WORDS] = zerocopy::transmute!(name);
    word::write_guarded(guard, id.into(), || {
        words.iter().zip(name).for_each(|(to, it)| to.store(it, Relaxed))
    });
    id
}

/// For a thread whose id or name has changed.
pub fn leave() {
    OWN_ID.set(0);
}

/// A thread's name, padded with zeros. It is empty if that is not known.
pub fn name_of(id: u32) -> [u8; NAME_LEN] {
    let (guard, words) = &ROSTER[id as usize % ROSTER.len()];
    match word::read_guarded(guard, || words.each_ref().map(|word| word.load(Relaxed))) {
        Some((found, name)) if found == u64::from(id) => zerocopy::transmute!(name),
        _ => [0; NAME_LEN],
    }
}
