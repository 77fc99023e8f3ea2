//! What nothing can beat: a bare read of the counter, and a bare mapped ring.

use memmap2::{Advice, MmapMut};
use std::{fs::File, os::fd::AsRawFd};

pub const RING_LEN: usize = 1 << 20;

#[inline(always)]
pub fn counter() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it touches no memory.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(target_arch = "aarch64")]
    // SAFETY: it touches no memory.
    unsafe {
        let ticks: u64;
        std::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack));
        ticks
    }
}

/// The counter, read after all earlier instructions and before all later ones.
#[inline(always)]
pub fn ordered_counter() -> u64 {
    // SAFETY: a barrier changes nothing.
    let barrier = || unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("lfence", options(nostack));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("isb", options(nostack));
    };
    barrier();
    let ticks = counter();
    barrier();
    ticks
}

/// A ring in shared memory that stores a time and three words, and checks nothing.
pub struct BareRing {
    map: MmapMut,
    at: usize,
}

impl BareRing {
    /// Allocates and faults it in `file`, which is empty.
    pub fn new(file: &File) -> Self {
        // SAFETY: nothing else has the file, and the first call takes no pointer.
        let map = unsafe {
            assert_eq!(libc::posix_fallocate(file.as_raw_fd(), 0, RING_LEN as _), 0);
            MmapMut::map_mut(file).unwrap()
        };
        map.advise(Advice::PopulateWrite).unwrap();
        Self { map, at: 0 }
    }

    pub fn file() -> File {
        tempfile::tempfile_in("/dev/shm").unwrap()
    }

    #[inline(always)]
    pub fn record(&mut self, i: u64) {
        let words = [counter(), i, 3 * i, (i as f64 * 0.25).to_bits()];
        self.map[self.at..][..32].copy_from_slice(zerocopy::IntoBytes::as_bytes(&words));
        self.at = (self.at + 32) % RING_LEN;
        std::hint::black_box(&mut self.at);
    }
}

/// Runs a command, and returns the most memory that it had, in bytes.
#[allow(clippy::zombie_processes)]
pub fn peak_memory(command: &mut std::process::Command) -> f64 {
    // A child starts with its parent's peak, which this resets.
    std::fs::write("/proc/self/clear_refs", "5").unwrap();
    let child = command.spawn().unwrap();
    let mut status = 0;
    // SAFETY: zeros are a valid `rusage`, and the call writes one of those and one status.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(child.id() as _, &mut status, 0, &mut usage);
        usage
    };
    assert_eq!(status, 0, "the command failed");
    usage.ru_maxrss as f64 * 1024.0
}
