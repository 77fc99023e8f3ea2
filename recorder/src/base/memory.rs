//! Memory straight from the kernel. Recording never uses the allocator: the allocator may be the
//! caller.

use memmap2::MmapMut;
use ringtape_store::mapping::reserve_private;
use std::{
    marker::PhantomData,
    ops::{Deref, DerefMut, Range},
    slice,
};

/// A growing list.
pub struct List<T> {
    memory: Option<MmapMut>,
    /// This many items are written.
    len: usize,
    items: PhantomData<T>,
}

impl<T: Copy> List<T> {
    pub const fn new() -> Self {
        Self { memory: None, len: 0, items: PhantomData }
    }

    /// Makes room for `more` items, unless the system has no memory.
    pub fn reserve(&mut self, more: usize) -> Option<()> {
        let needed = (self.len + more) * size_of::<T>();
        let old = self.memory.as_deref().unwrap_or_default();
        if needed > old.len() {
            let mut larger = MmapMut::map_anon((needed * 2).next_multiple_of(16 << 10)).ok()?;
            let used = self.len * size_of::<T>();
            // SAFETY: both mappings have `used` bytes. They are copied untyped, as items may have
            // padding.
            unsafe { old.as_ptr().copy_to_nonoverlapping(larger.as_mut_ptr(), used) };
            self.memory = Some(larger);
        }
        Some(())
    }

    pub fn insert(&mut self, index: usize, item: T) -> Option<()> {
        self.reserve(1)?;
        // SAFETY: there is room, and pages are aligned for any item.
        unsafe { self.memory.as_mut()?.as_mut_ptr().cast::<T>().add(self.len).write(item) };
        self.len += 1;
        self[index..].rotate_right(1);
        Some(())
    }

    pub fn push(&mut self, item: T) -> Option<()> {
        self.insert(self.len, item)
    }

    pub fn remove(&mut self, index: usize) -> T {
        let item = self[index];
        self.remove_range(index..index + 1);
        item
    }

    pub fn remove_range(&mut self, range: Range<usize>) {
        self.copy_within(range.end.., range.start);
        self.len -= range.len();
    }
}

impl List<u8> {
    /// Returns the bytes that are kept, and `len` bytes after them to write in before
    /// [`keep`](Self::keep).
    pub fn spare(&mut self, len: usize) -> Option<(&[u8], &mut [u8])> {
        self.reserve(len)?;
        let (kept, spare) = self.memory.as_mut()?.split_at_mut(self.len);
        Some((kept, &mut spare[..len]))
    }

    /// Takes in `len` of the [`spare`](Self::spare) bytes.
    pub fn keep(&mut self, len: usize) {
        self.len = (self.len + len).min(self.memory.as_ref().map_or(0, |memory| memory.len()));
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the first `len` items are written.
        let items =
            |memory: &MmapMut| unsafe { slice::from_raw_parts(memory.as_ptr().cast(), self.len) };
        self.memory.as_ref().map_or(&[], items)
    }
}

impl<T> DerefMut for List<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        let Some(memory) = &mut self.memory else { return &mut [] };
        // SAFETY: the first `len` items are written.
        unsafe { slice::from_raw_parts_mut(memory.as_mut_ptr().cast(), self.len) }
    }
}

/// Hands out places that never move and are never freed.
#[derive(Default)]
pub struct Arena(Option<&'static mut [u8]>);

impl Arena {
    pub const fn new() -> Self {
        Self(None)
    }

    /// The next `len` bytes, zeroed, aligned to a cache line.
    fn take(&mut self, len: usize) -> Option<&'static mut [u8]> {
        let len = len.next_multiple_of(64);
        self.reserve(len)?;
        self.0.as_mut()?.split_off_mut(..len)
    }

    fn reserve(&mut self, len: usize) -> Option<&mut [u8]> {
        if self.0.as_ref().is_none_or(|free| free.len() < len) {
            self.0 = Some(reserve_private(len.next_multiple_of(16 << 10) + (16 << 10)).ok()?);
        }
        self.0.as_mut().map(|free| &mut free[..len])
    }

    /// Faults in the next `len` bytes.
    pub fn warm(&mut self, len: usize) {
        if let Some(bytes) = self.reserve(len) {
            std::hint::black_box(bytes).fill(0);
        }
    }

    pub fn leak<T>(&mut self, value: T) -> Option<&'static mut T> {
        const { assert!(align_of::<T>() <= 64) };
        let place = self.take(size_of::<T>())?.as_mut_ptr().cast::<T>();
        // SAFETY: the place is ours for ever, and is aligned and large enough.
        unsafe {
            place.write(value);
            place.as_mut()
        }
    }

    /// `len` items, each made from its index.
    pub fn leak_slice<T>(
        &mut self,
        len: usize,
        item: impl Fn(usize) -> T,
    ) -> Option<&'static mut [T]> {
        const { assert!(align_of::<T>() <= 64) };
        let start = self.take(len * size_of::<T>())?.as_mut_ptr().cast::<T>();
        for index in 0..len {
            // SAFETY: as in `leak`.
            unsafe { start.add(index).write(item(index)) };
        }
        // SAFETY: all items were just written.
        Some(unsafe { slice::from_raw_parts_mut(start, len) })
    }

    pub fn leak_str(&mut self, text: &str) -> Option<&'static str> {
        str::from_utf8(self.leak_slice(text.len(), |at| text.as_bytes()[at])?).ok()
    }
}
