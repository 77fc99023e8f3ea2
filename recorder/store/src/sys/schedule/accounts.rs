//! A thread's accounts, which it needs no permission to read.

use super::ThreadUsage;
use std::{fs::File, io::Read};

/// This thread's counts.
pub fn thread_usage() -> Option<ThreadUsage> {
    // SAFETY: zeros are a valid `rusage`, which the call fills in.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::getrusage(libc::RUSAGE_THREAD, &mut usage) == 0).then_some(usage)?
    };
    let micros = usage.ru_stime.tv_sec as u64 * 1_000_000 + usage.ru_stime.tv_usec as u64;
    Some(ThreadUsage {
        blocks: usage.ru_nvcsw as u64,
        preemptions: usage.ru_nivcsw as u64,
        faults: usage.ru_minflt as u64 + usage.ru_majflt as u64,
        major_faults: usage.ru_majflt as u64,
        system: micros * 1000,
    })
}

/// This thread's nanoseconds on a core, up to this moment. The times of `getrusage` lag by a tick.
pub fn thread_cpu_time() -> Option<u64> {
    // SAFETY: zeros are a valid `timespec`, which the call fills in.
    let time = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        (libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) == 0).then_some(time)?
    };
    Some(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

/// Whether the kernel keeps the time of interrupts out of the CPU time of the threads that they hit,
/// as with `CONFIG_IRQ_TIME_ACCOUNTING`. Without that only the timer's tick could count such time,
/// and it never comes inside another interrupt, so the column `irq` stays at zero.
pub fn accounts_for_interrupts() -> bool {
    let mut text = [0; 256];
    let len = File::open("/proc/stat").and_then(|mut file| file.read(&mut text)).unwrap_or(0);
    let irq = str::from_utf8(&text[..len]).ok().and_then(|it| it.split_ascii_whitespace().nth(6));
    // POWER and s390 count that time without taking it from the thread.
    cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) && irq.is_some_and(|it| it != "0")
}

/// `RLIMIT_MEMLOCK`, in bytes.
pub(super) fn locked_memory_limit() -> u64 {
    soft_limit(libc::RLIMIT_MEMLOCK as _)
}

/// `RLIMIT_NOFILE`.
pub fn descriptor_limit() -> u64 {
    soft_limit(libc::RLIMIT_NOFILE as _)
}

fn soft_limit(resource: u8) -> u64 {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the call writes one `rlimit`.
    unsafe { libc::getrlimit(resource.into(), &mut limit) };
    limit.rlim_cur as _
}

/// The core that this thread is on, unless asking might be a call that a filter forbids.
pub fn current_core() -> Option<u32> {
    // On x86-64 the kernel answers in user space.
    let is_safe = cfg!(target_arch = "x86_64") || !crate::sys::is_filtered();
    // SAFETY: the call takes no pointer.
    is_safe.then(|| unsafe { libc::sched_getcpu() })?.try_into().ok()
}
