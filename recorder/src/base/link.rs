//! A pointer to what is never freed, which any thread can follow without a lock.

use std::{
    marker::PhantomData,
    ptr,
    sync::atomic::{AtomicPtr, Ordering::*},
};

/// Nothing, or something that lives for ever.
pub struct Link<T: 'static>(AtomicPtr<T>, PhantomData<&'static T>);

impl<T> Link<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()), PhantomData)
    }

    #[inline(always)]
    pub fn get(&self) -> Option<&'static T> {
        // SAFETY: the pointer is null, or was made from a reference that lives for ever.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    pub fn clear(&self) {
        self.0.store(ptr::null_mut(), Release);
    }

    /// Sets the link unless it has a target. Returns the target that it had.
    pub fn set_if_empty(&self, target: &'static T) -> Option<&'static T> {
        let target = ptr::from_ref(target).cast_mut();
        let old = self.0.compare_exchange(ptr::null_mut(), target, Release, Acquire).err()?;
        // SAFETY: the pointer was made from a reference that lives for ever.
        unsafe { old.as_ref() }
    }

    /// Replaces any target, so threads that read the link in order to set it must hold a lock.
    pub fn set(&self, target: &'static T) {
        self.0.store(ptr::from_ref(target).cast_mut(), Release);
    }
}
