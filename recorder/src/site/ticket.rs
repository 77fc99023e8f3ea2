//! What a call site hands on once it has tested its switch.

use super::Site;
use std::{
    marker::PhantomData,
    mem::offset_of,
    ptr::NonNull,
    sync::atomic::{AtomicU64, Ordering::*},
};

/// A site that is on, and whether recording is all there is to do, in one register: it points to the
/// site's key if so, and else to a word that is no key.
#[derive(Clone, Copy)]
pub struct Ticket<'a>(NonNull<AtomicU64>, PhantomData<&'a Site>);

// SAFETY: it is a `&Site`. A future holds one while it awaits an argument.
unsafe impl Send for Ticket<'_> {}

const NO_KEY: usize = offset_of!(Site, no_key);
const _: () = assert!(offset_of!(Site, key) == 0 && NO_KEY < align_of::<Site>());

impl<'a> Ticket<'a> {
    /// For an event that is only to be recorded.
    #[inline(always)]
    pub(crate) fn plain(site: &'a Site) -> Self {
        Self(NonNull::from(site).cast(), PhantomData)
    }

    /// For one that has to take the slow path.
    #[inline(always)]
    pub(crate) fn slow(site: &'a Site) -> Self {
        // SAFETY: the offset is that of a field.
        Self(unsafe { Self::plain(site).0.byte_add(NO_KEY) }, PhantomData)
    }

    /// One comparison for four things: the event is plain, its types are those of the site's first
    /// form, the thread is in the current run, and it is not interrupting itself. Returns the site if so.
    #[inline(always)]
    pub(crate) fn admits(self, signature: usize, gate: u64) -> Option<&'a Site> {
        // SAFETY: it points to one of two words in a site that lives.
        let key = unsafe { self.0.as_ref() }.load(Acquire);
        // SAFETY: no address and gate add up to zero, so it points to the site's start.
        (key == gate.wrapping_add(signature as u64)).then(|| unsafe { self.0.cast().as_ref() })
    }

    #[inline(always)]
    pub(crate) fn is_plain(self) -> bool {
        self.0.addr().get().is_multiple_of(align_of::<Site>())
    }

    #[inline(always)]
    pub(crate) fn site(self) -> &'a Site {
        let past_start = self.0.addr().get() % align_of::<Site>();
        // SAFETY: it was made from a site that lives, and is less than its alignment into it.
        unsafe { self.0.byte_sub(past_start).cast().as_ref() }
    }
}

impl Site {
    /// The id of its first form, for a ticket that has been admitted.
    #[inline(always)]
    pub(crate) fn first_id(&self) -> u16 {
        // SAFETY: only a `u16` is ever stored there.
        unsafe { self.forms.id.load(Relaxed).try_into().unwrap_unchecked() }
    }
}
