//! How long a thread has waited for a core, which only its file `schedstat` in `/proc` tells.

use crate::sys;
use std::{ffi::CString, fs::File, mem::ManuallyDrop, os::unix::fs::FileExt};

/// The `schedstat` file of one thread. The host may close the descriptor and reuse its number, so the
/// file's identity is checked before each use.
pub struct CoreWaitFile {
    file: ManuallyDrop<File>,
    id: (u64, u64),
}

impl CoreWaitFile {
    /// Opens the file of any thread of this process.
    pub fn open(tid: u32) -> Option<Self> {
        let path = CString::new(format!("/proc/self/task/{tid}/schedstat")).ok()?;
        let file = ManuallyDrop::new(sys::open_to_read(&path).ok()?);
        Some(Self { id: sys::id_and_len(&file).ok()?.0, file })
    }

    /// The thread's nanoseconds in a queue for a core. A wait counts once it is over. `None` if the
    /// descriptor has gone, or the kernel keeps no such account. It does not allocate.
    pub fn read(&self) -> Option<u64> {
        let mut text = [0; 64];
        let len = self.is_ours().then(|| self.file.read_at(&mut text, 0))?.ok()?;
        let mut numbers = str::from_utf8(&text[..len]).ok()?.split_ascii_whitespace();
        let (waited, slices) = (numbers.nth(1)?.parse().ok()?, numbers.next()?);
        // A kernel that does not keep these accounts prints zeros.
        (slices != "0").then_some(waited)
    }

    fn is_ours(&self) -> bool {
        sys::id_and_len(&self.file).is_ok_and(|(id, _)| id == self.id)
    }
}

impl Drop for CoreWaitFile {
    fn drop(&mut self) {
        if self.is_ours() {
            // SAFETY: the descriptor is ours. Dropping the file would abort a debug build if the host
            // closed it just now.
            unsafe { libc::close(std::os::fd::AsRawFd::as_raw_fd(&*self.file)) };
        }
    }
}
