//! A pointer for lists that only grow, which any thread can follow without a lock.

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
        // SAFETY: it is null, or was made from such a reference.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    pub fn clear(&self) {
        self.0.store(ptr::null_mut(), Release);
    }

    /// Those who add to one list take turns, under a lock.
    pub fn set(&self, target: &'static T) {
        self.0.store(ptr::from_ref(target).cast_mut(), Release);
    }
}
