//! Reading addresses that may be rubbish, without a fault.

use std::ops::Range;

/// No page is smaller.
pub const PAGE: u64 = 4096;

/// Whether the page around `address` can be read.
///
/// The kernel copies a signal mask in before it looks at what to do with it, so a request that
/// makes no sense fails with `EINVAL` only after the copy has worked. Every sandbox that lets a
/// program record allows this call; one that forbids `process_vm_readv` would kill for it.
pub fn is_readable(address: u64) -> bool {
    const NONSENSE: libc::c_long = -1;
    // SAFETY: the call changes nothing, and the kernel checks the address.
    let result = unsafe {
        libc::syscall(libc::SYS_rt_sigprocmask, NONSENSE, address & !7, 0usize, size_of::<u64>())
    };
    result == -1 && std::io::Error::last_os_error().raw_os_error() == Some(libc::EINVAL)
}

/// The word at `address`.
pub fn word(address: u64) -> Option<u64> {
    // SAFETY: the address is aligned, and readable.
    (address.is_multiple_of(8) && is_readable(address))
        .then(|| unsafe { (address as *const u64).read_volatile() })
}

/// Reads the words of one stack, and asks the kernel only once for each page.
#[derive(Default)]
pub struct StackReader {
    readable_page: Option<u64>,
}

impl StackReader {
    /// As [`word`].
    pub fn word(&mut self, address: u64) -> Option<u64> {
        if self.readable_page == Some(address / PAGE) && address.is_multiple_of(8) {
            // SAFETY: the address is aligned, and its page was readable just now.
            return Some(unsafe { (address as *const u64).read_volatile() });
        }
        word(address).inspect(|_| self.readable_page = Some(address / PAGE))
    }
}

/// The bytes in `range`, if both its ends can be read. A module that is unloaded loses all of a
/// segment, and one whose file is cut short loses the end.
///
/// # Safety
/// The range lies in one segment of a module, and nothing writes to it.
pub unsafe fn bytes(range: Range<u64>) -> Option<&'static [u8]> {
    let len = range.end.checked_sub(range.start).filter(|&len| len > 0)?;
    // SAFETY: passed on from the caller.
    (is_readable(range.start) && is_readable(range.end - 1))
        .then(|| unsafe { std::slice::from_raw_parts(range.start as *const u8, len as usize) })
}

/// The text from `address` to the next zero, if that comes within a page's length.
///
/// # Safety
/// Nothing writes to the text.
pub unsafe fn text(address: u64) -> Option<&'static [u8]> {
    for at in address..address.checked_add(PAGE)? {
        if (at == address || at.is_multiple_of(PAGE)) && !is_readable(at) {
            return None;
        }
        // SAFETY: each page up to here is readable.
        unsafe {
            if *(at as *const u8) == 0 {
                return Some(std::slice::from_raw_parts(address as _, (at - address) as usize));
            }
        }
    }
    None
}
