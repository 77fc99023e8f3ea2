//! Opening a ring of the kernel's records of one thread: `perf_event_open`.

use crate::sys::page_size;
use std::{
    io, ptr,
    sync::atomic::{
        AtomicU64,
        Ordering::{Release, SeqCst},
        compiler_fence,
    },
};

/// `perf_event_attr` as of Linux 4.1.
#[derive(Default)]
#[repr(C)]
pub struct Attributes {
    pub kind: u32,
    pub size: u32,
    pub config: u64,
    pub sample_period: u64,
    pub sample_type: u64,
    pub read_format: u64,
    pub flags: u64,
    pub wakeup_watermark: u32,
    pub breakpoint_type: u32,
    pub unused: [u64; 3],
    pub user_registers: u64,
    pub user_stack: u32,
    pub clock: i32,
}

const _: () = assert!(size_of::<Attributes>() == 96);

pub const RECORD_SAMPLE: u32 = 9;

const TYPE_SOFTWARE: u32 = 1;
const EXCLUDE_KERNEL: u64 = 1 << 5;
const EXCLUDE_HYPERVISOR: u64 = 1 << 6;
const WATERMARK: u64 = 1 << 14;
const USE_CLOCK: u64 = 1 << 25;
const CLOSE_ON_EXEC: libc::c_ulong = 8;
/// Where the first page has `data_head` and `data_tail`.
const HEAD_AT: usize = 1024;
const TAIL_AT: usize = 1032;

/// The first two numbers of the kernel's release, or zeros.
pub fn kernel_version() -> (u32, u32) {
    // SAFETY: zeros are a valid `utsname`, whose strings the call fills in and ends with a zero.
    let release = unsafe {
        let mut names: libc::utsname = std::mem::zeroed();
        libc::uname(&mut names);
        names.release.map(|byte| byte.to_ne_bytes()[0])
    };
    let mut numbers = release.split(|byte| !byte.is_ascii_digit());
    let mut next = || str::from_utf8(numbers.next()?).ok()?.parse::<u32>().ok();
    next().zip(next()).unwrap_or_default()
}

/// The records of one event, which lasts as long as this mapping. A forked child lacks the mapping.
pub struct RecordRing {
    start: *const u8,
    page: usize,
    /// The bytes after the first page: a power of two.
    pub len: usize,
}

impl RecordRing {
    /// Opens a ring for thread `tid`, or with 0 for the caller. If `access` is read-only the kernel
    /// overwrites the oldest records, and otherwise it drops those that find no [room](Self::release).
    pub fn open(event: Attributes, tid: u32, len: usize, access: libc::c_int) -> io::Result<Self> {
        let (page, len) = (page_size(), len.max(page_size()));
        let event = Attributes {
            kind: TYPE_SOFTWARE,
            size: size_of::<Attributes>() as u32,
            flags: event.flags | EXCLUDE_KERNEL | EXCLUDE_HYPERVISOR | USE_CLOCK | WATERMARK,
            // Nobody waits, and each attempt to wake someone is an interrupt.
            wakeup_watermark: u32::MAX >> 1,
            clock: libc::CLOCK_MONOTONIC,
            ..event
        };
        let (thread, any_core, no_group): (libc::c_long, libc::c_long, libc::c_long) =
            (tid as _, -1, -1);
        // SAFETY: the first call only reads `event`, the descriptor is new, and so is the mapping,
        // which keeps the event alive without it.
        unsafe {
            let (call, event) = (libc::SYS_perf_event_open, &raw const event);
            let number = libc::syscall(call, event, thread, any_core, no_group, CLOSE_ON_EXEC);
            let number = match number {
                ..0 => return Err(io::Error::last_os_error()),
                number => number as libc::c_int,
            };
            let start =
                libc::mmap(ptr::null_mut(), page + len, access, libc::MAP_SHARED, number, 0);
            libc::close(number);
            match start {
                // The kernel calls a full allowance a lack of permission.
                libc::MAP_FAILED => Err(io::ErrorKind::OutOfMemory.into()),
                _ => Ok(Self { start: start.cast(), page, len }),
            }
        }
    }

    /// Another thread than the recorded one also needs a fence after [`head`](Self::head).
    fn load(&self, at: usize) -> u64 {
        compiler_fence(SeqCst);
        // SAFETY: callers give aligned offsets within the mapping.
        unsafe { self.start.add(at).cast::<u64>().read_volatile() }
    }

    /// How many bytes of records there have been.
    pub fn head(&self) -> u64 {
        self.load(HEAD_AT)
    }

    /// The word at an offset into all records that there have been.
    pub fn word(&self, offset: u64) -> u64 {
        self.load(self.page + (offset as usize & (self.len - 8)))
    }

    /// Lets the kernel overwrite the records before `tail`.
    ///
    /// # Safety
    /// The ring was opened for writing.
    #[allow(dead_code, reason = "not every system has an unwinder")]
    pub unsafe fn release(&self, tail: u64) {
        // SAFETY: the word is aligned, and the caller vouches that it is writable.
        unsafe { (*self.start.add(TAIL_AT).cast::<AtomicU64>()).store(tail, Release) };
    }
}

impl Drop for RecordRing {
    fn drop(&mut self) {
        // SAFETY: the mapping is this ring's alone.
        unsafe { libc::munmap(self.start.cast_mut().cast(), self.page + self.len) };
    }
}
