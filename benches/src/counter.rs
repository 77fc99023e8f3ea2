//! Bare reads of the processor's counter.

use std::arch::asm;

/// The yardstick that rows call *clock*.
#[inline(always)]
pub fn read() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it touches no memory.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(target_arch = "aarch64")]
    // SAFETY: it touches no memory.
    unsafe {
        let ticks: u64;
        asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack));
        ticks
    }
}

/// Read after all earlier instructions have finished.
#[inline(always)]
pub fn read_ordered() -> u64 {
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a barrier changes nothing.
    unsafe {
        asm!("dsb ld", options(nostack));
    }
    barrier();
    read()
}

/// Read after all earlier instructions, and before all later ones.
#[inline(always)]
pub fn read_fenced() -> u64 {
    let ticks = read_ordered();
    barrier();
    ticks
}

#[inline(always)]
fn barrier() {
    // SAFETY: a barrier changes nothing.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("lfence", options(nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("isb", options(nostack));
    }
}
