//! The processor's caches.

/// Starts to fetch the line at `address`, which may be any number, and does not wait for it.
#[inline(always)]
#[allow(unused_variables)]
pub fn prefetch(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch changes nothing, and never faults.
    unsafe {
        std::arch::asm!("prefetcht0 [{}]", in(reg) address, options(nomem, nostack, preserves_flags));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch changes nothing, and never faults.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nomem, nostack, preserves_flags));
    }
}

/// Starts to take over the line that a ring's writer, now `offset` bytes after `base`, will soon reach.
///
/// A drain's core holds the lines that it has read, and a store waits until that core has given its
/// line up. A prefetch for reading does not ask for that.
#[inline(always)]
#[allow(unused_variables)]
pub fn claim_ahead(base: *const u8, offset: usize) {
    /// Events take longer to fill so many bytes than a line takes to come from another core.
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    const AHEAD: usize = 1024;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch changes nothing, and never faults. Intel's processors from the Core 2 on
    // accept this one, also where `cpuid` does not list it.
    unsafe {
        std::arch::asm!(
            "prefetchw [{} + {} + {}]", in(reg) base.addr(), in(reg) offset, const AHEAD,
            options(nomem, nostack, preserves_flags),
        );
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch changes nothing, and never faults.
    unsafe {
        std::arch::asm!(
            "prfm pstl1keep, [{}, #{}]", in(reg) base.addr() + offset, const AHEAD,
            options(nomem, nostack, preserves_flags),
        );
    }
}

/// Starts to fetch a line of a ring that a drain will read once.
///
/// The line then soon leaves this core's caches, and the ring's writer need not wait to get it back.
#[inline(always)]
#[allow(unused_variables)]
pub(crate) fn borrow<T>(word: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch changes nothing, and never faults.
    unsafe {
        std::arch::asm!("prefetchnta [{}]", in(reg) word, options(readonly, nostack, preserves_flags));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch changes nothing, and never faults.
    unsafe {
        std::arch::asm!("prfm pldl1strm, [{}]", in(reg) word, options(readonly, nostack, preserves_flags));
    }
}
