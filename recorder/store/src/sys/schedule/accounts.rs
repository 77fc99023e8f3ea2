//! A thread's accounts, which it needs no permission to read.

use super::ThreadUsage;
use std::{
    fs::File,
    io::Read,
    os::fd::{FromRawFd, IntoRawFd},
};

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

/// This thread's nanoseconds on a core, up to this moment. Those of `getrusage` lag by a tick.
pub fn thread_cpu_time() -> Option<u64> {
    // SAFETY: zeros are a valid `timespec`, which the call fills in.
    let time = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        (libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) == 0).then_some(time)?
    };
    Some(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

/// This thread's nanoseconds in a queue for a core. It keeps no descriptor, which the host could
/// close or run short of, and does not allocate.
pub fn time_waited_for_core() -> Option<u64> {
    let (path, flags) = (c"/proc/thread-self/schedstat", libc::O_RDONLY | libc::O_CLOEXEC);
    // SAFETY: the path ends in a zero, and the descriptor is new.
    let mut file = unsafe {
        let number = libc::open(path.as_ptr(), flags);
        (number >= 0).then(|| File::from_raw_fd(number))?
    };
    let mut text = [0; 64];
    let len = file.read(&mut text);
    // SAFETY: it is ours. Dropping the file would abort a debug build if the host had closed it.
    unsafe { libc::close(file.into_raw_fd()) };
    let mut numbers = str::from_utf8(&text[..len.ok()?]).ok()?.split_ascii_whitespace();
    let (waited, slices) = (numbers.nth(1)?.parse().ok()?, numbers.next()?);
    // A kernel that does not keep these prints zeros.
    (slices != "0").then_some(waited)
}

/// The core that this thread is on, unless asking might be a call that a filter forbids.
pub fn current_core() -> Option<u32> {
    // There the kernel answers in user space.
    let is_safe = cfg!(target_arch = "x86_64") || !crate::sys::is_filtered();
    // SAFETY: it takes no pointer.
    is_safe.then(|| unsafe { libc::sched_getcpu() })?.try_into().ok()
}
