//! The processor's counter.

/// Whether ringtape can read one on this kind of processor.
pub const EXISTS: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));

/// Lets all earlier instructions finish, loads that miss the cache too, before a later one starts.
#[inline(always)]
pub fn wait_for_earlier_work() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a barrier changes nothing.
    unsafe {
        std::arch::asm!("lfence", options(nostack, preserves_flags));
    }
    // `isb` alone would not wait for a load's data.
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a barrier changes nothing.
    unsafe {
        std::arch::asm!("dsb ld", "isb", options(nostack, preserves_flags));
    }
}

/// Reads it, perhaps before earlier instructions have finished: they hide behind the reading.
#[inline(always)]
#[allow(unreachable_code)]
pub fn read() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has it, and it touches no memory.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(target_arch = "aarch64")]
    // SAFETY: systems let programs read the virtual counter, and it touches no memory.
    return unsafe {
        let ticks: u64;
        std::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack));
        ticks
    };
    0
}

/// Whether the counter runs at one rate, and alike on all cores.
#[allow(unreachable_code)]
pub fn is_trustworthy() -> bool {
    #[cfg(target_arch = "x86_64")]
    return {
        use std::arch::x86_64::__cpuid;
        let listed_in = |file: &str| {
            let path = format!("/sys/devices/system/clocksource/clocksource0/{file}");
            Some(std::fs::read_to_string(path).ok()?.split_whitespace().any(|name| name == "tsc"))
        };
        let is_invariant =
            || __cpuid(0x8000_0000).eax >= 0x8000_0007 && __cpuid(0x8000_0007).edx >> 8 & 1 == 1;
        // Linux watches the counter, and takes it off the list when it finds it unstable.
        listed_in("current_clocksource") == Some(true)
            || listed_in("available_clocksource") != Some(false) && is_invariant()
    };
    cfg!(target_arch = "aarch64")
}
