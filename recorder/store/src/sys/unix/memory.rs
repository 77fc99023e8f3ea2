//! Changing what backs addresses.

use super::check;
use std::{fs::File, io, os::fd::AsRawFd, sync::atomic::AtomicU64};

/// The size of a page.
pub fn page_size() -> usize {
    // SAFETY: the call takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// A word of zero that this process shares with the children that it forks. It is never freed.
pub fn shared_word() -> Option<&'static AtomicU64> {
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANON);
    // SAFETY: a new mapping changes no memory that is in use. It is aligned, zeroed and never unmapped.
    unsafe {
        let at = libc::mmap(std::ptr::null_mut(), size_of::<AtomicU64>(), access, flags, -1, 0);
        (at != libc::MAP_FAILED).then(|| &*at.cast::<AtomicU64>())
    }
}

/// # Safety
/// The same contract holds as for [`replace_with_anonymous`].
unsafe fn map_fixed(
    start: *mut u8,
    len: usize,
    flags: i32,
    fd: i32,
    offset: usize,
) -> io::Result<()> {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the caller owns the range.
    let at =
        unsafe { libc::mmap(start.cast(), len, access, flags | libc::MAP_FIXED, fd, offset as _) };
    if at == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Backs a range with zeroed private memory, in one step.
///
/// # Safety
/// The caller owns the range, and its users cope with the contents changing.
pub(super) unsafe fn replace_with_anonymous(start: *mut u8, len: usize) -> io::Result<()> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_NORESERVE;
    // SAFETY: passed on from the caller.
    unsafe {
        map_fixed(start, len, flags, -1, 0).or_else(|_| {
            // After `mlockall`, the old memory and the new count against the limit together.
            libc::munlock(start.cast(), len);
            map_fixed(start, len, flags, -1, 0)
        })
    }
}

/// Backs a range with a part of `file`, in one step.
///
/// # Safety
/// As for [`replace_with_anonymous`].
pub(crate) unsafe fn replace_with_file(
    start: *mut u8,
    len: usize,
    file: &File,
    offset: usize,
) -> io::Result<()> {
    // SAFETY: passed on from the caller.
    unsafe { map_fixed(start, len, libc::MAP_SHARED, file.as_raw_fd(), offset) }
}

/// The whole pages around `words`.
fn pages(words: &[AtomicU64]) -> (*mut libc::c_void, usize) {
    let lead = words.as_ptr().addr() % page_size();
    (words.as_ptr().cast_mut().wrapping_byte_sub(lead).cast(), lead + size_of_val(words))
}

/// Faults `words` in for writing with one call, where the system can. Returns whether it did. Where
/// a store would raise `SIGBUS`, as on a full file system, it only fails.
pub fn populate(words: &[AtomicU64]) -> bool {
    let (_start, _len) = pages(words);
    #[cfg(target_os = "linux")]
    // SAFETY: the call changes no contents.
    return unsafe { libc::madvise(_start, _len, libc::MADV_POPULATE_WRITE) == 0 };
    #[cfg(not(target_os = "linux"))]
    false
}

/// Keeps `words` in memory.
pub fn lock_in_memory(words: &[AtomicU64]) -> io::Result<()> {
    let (start, len) = pages(words);
    // SAFETY: the call changes no contents.
    check(unsafe { libc::mlock(start, len) })
}

/// Writes `words` of a file mapping to its disk, and waits for that.
pub fn write_back(words: &[AtomicU64]) -> io::Result<()> {
    let (start, len) = pages(words);
    // SAFETY: the call changes no contents.
    check(unsafe { libc::msync(start, len, libc::MS_SYNC) })
}
