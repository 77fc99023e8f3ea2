//! Buffers that are too large for a signal handler's stack. A thread keeps those that it has used.

use super::thread::AtExit;
use memmap2::MmapMut;
use ringtape_store::sys;
use std::{
    cell::Cell,
    ptr::{self, NonNull},
    sync::atomic::{Ordering::SeqCst, compiler_fence},
};

/// The bytes of a buffer.
pub const LEN: usize = 8000;

pub static AT_EXIT: AtExit = AtExit::new(free_all);

/// A buffer's bookkeeping, which lies in the memory that it owns.
#[repr(C)]
struct BufferNode {
    memory: MmapMut,
    next: *mut BufferNode,
    /// Whether the buffer will be freed when its thread ends. If not, it is freed after one use.
    is_kept: bool,
    words: [usize; LEN / size_of::<usize>()],
}

thread_local! {
    /// A list of the buffers that are not in use. A signal handler leaves it as it found it, or longer.
    static UNUSED: Cell<*mut BufferNode> = const { Cell::new(ptr::null_mut()) };
}

/// `LocalKey::set` is not always inlined.
#[cfg_attr(not(debug_assertions), inline(always))]
fn set_unused(first: *mut BufferNode) {
    UNUSED.with(|unused| unused.set(first));
}

/// A buffer that is borrowed until it is dropped. It holds whatever it was last used for.
pub struct Buffer(NonNull<BufferNode>);

impl Buffer {
    /// `None` if the system has no memory.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn borrow() -> Option<Self> {
        let Some(node) = NonNull::new(UNUSED.get()) else { return Self::new() };
        // SAFETY: the list has only nodes of this thread, which live until they leave it.
        set_unused(unsafe { (*node.as_ptr()).next });
        compiler_fence(SeqCst);
        Some(Self(node))
    }

    #[cold]
    fn new() -> Option<Self> {
        let _errno = sys::KeepErrno::now();
        let mut memory = MmapMut::map_anon(size_of::<BufferNode>()).ok()?;
        let node = NonNull::new(memory.as_mut_ptr().cast::<BufferNode>())?;
        // SAFETY: the memory is aligned and large enough, and zeros are valid for the other fields.
        unsafe {
            (&raw mut (*node.as_ptr()).memory).write(memory);
            (*node.as_ptr()).is_kept = AT_EXIT.arm();
        }
        Some(Self(node))
    }

    #[inline(always)]
    pub fn bytes(&self) -> &[u8; LEN] {
        // SAFETY: the node is this buffer's alone, and words have no padding.
        unsafe { &*(&raw const (*self.0.as_ptr()).words).cast() }
    }

    /// The buffer's first `N` bytes.
    #[inline(always)]
    pub fn bytes_mut<const N: usize>(&mut self) -> &mut [u8; N] {
        const { assert!(N <= LEN) };
        // SAFETY: as in `bytes`, and any bytes are valid words.
        unsafe { &mut *self.words_mut().as_mut_ptr().cast() }
    }

    #[inline(always)]
    pub fn words_mut(&mut self) -> &mut [usize] {
        // SAFETY: the node is this buffer's alone.
        unsafe { &mut (*self.0.as_ptr()).words }
    }
}

impl Drop for Buffer {
    #[inline(always)]
    fn drop(&mut self) {
        let node = self.0.as_ptr();
        // SAFETY: the node is this buffer's alone, and is not used again.
        unsafe {
            if (*node).is_kept {
                (*node).next = UNUSED.get();
                compiler_fence(SeqCst);
                set_unused(node);
            } else {
                free(node);
            }
        }
    }
}

/// # Safety
/// The caller must not use the node again.
#[cold]
unsafe fn free(node: *mut BufferNode) {
    // SAFETY: passed on from the caller.
    drop(unsafe { (&raw const (*node).memory).read() });
}

fn free_all() {
    while !UNUSED.get().is_null()
        && let Some(buffer) = Buffer::borrow()
    {
        // SAFETY: the buffer is not dropped.
        unsafe { free(std::mem::ManuallyDrop::new(buffer).0.as_ptr()) };
    }
}
