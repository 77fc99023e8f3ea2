//! The process, its clocks and its life.

use crate::sys::{Clock, MemoryUse};
use std::{ffi::CStr, mem::MaybeUninit, sync::OnceLock};

/// Reads a clock, in nanoseconds. Only [`Clock::Cpu`] needs a system call.
#[inline]
pub fn now(clock: Clock) -> u64 {
    let id = match clock {
        Clock::Monotonic => libc::CLOCK_MONOTONIC,
        #[cfg(target_os = "linux")]
        Clock::Coarse => libc::CLOCK_MONOTONIC_COARSE,
        #[cfg(not(target_os = "linux"))]
        Clock::Coarse => libc::CLOCK_MONOTONIC,
        Clock::Wall => libc::CLOCK_REALTIME,
        Clock::Cpu => libc::CLOCK_PROCESS_CPUTIME_ID,
    };
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call writes one `timespec`.
    unsafe { libc::clock_gettime(id, &mut time) };
    (time.tv_sec as u64).wrapping_mul(1_000_000_000).wrapping_add(time.tv_nsec as u64)
}

/// The local year, month, day, hour, minute and second at `seconds` since 1970.
pub fn local_time(seconds: u64) -> [i32; 6] {
    let mut parts = MaybeUninit::<libc::tm>::zeroed();
    // SAFETY: the call reads one `time_t` and writes one `tm`, for which zeros are valid too.
    let parts = unsafe {
        libc::localtime_r(&(seconds as _), parts.as_mut_ptr());
        parts.assume_init()
    };
    [
        parts.tm_year + 1900,
        parts.tm_mon + 1,
        parts.tm_mday,
        parts.tm_hour,
        parts.tm_min,
        parts.tm_sec,
    ]
}

/// The user whose rights the process has.
pub fn user_id() -> u32 {
    // SAFETY: the call takes no pointer.
    unsafe { libc::geteuid() }
}

/// Whether the process has more rights than whoever started it and chose its environment.
pub fn is_privileged() -> bool {
    #[cfg(target_os = "linux")]
    // SAFETY: the call takes no pointer.
    return unsafe { libc::getauxval(libc::AT_SECURE) != 0 };
    #[cfg(not(target_os = "linux"))]
    // SAFETY: the call takes no pointer.
    unsafe {
        libc::issetugid() != 0
    }
}

/// Whether the terminal has sent a signal that came with no cause, and from the process `sender`.
/// macOS names as the sender of a Ctrl-C whoever fed the terminal, which is outside its session.
#[cfg(target_os = "macos")]
pub fn is_from_terminal(sender: i32) -> bool {
    use std::os::fd::AsRawFd;
    let Ok(terminal) = std::fs::File::open("/dev/tty") else { return false };
    // SAFETY: the calls take no pointer.
    unsafe {
        libc::tcgetpgrp(terminal.as_raw_fd()) == libc::getpgrp()
            && ![-1, libc::getsid(0)].contains(&libc::getsid(sender))
    }
}

/// The host's name.
pub fn host_name() -> Vec<u8> {
    let mut name = [0u8; 256];
    // SAFETY: the call writes at most the length that it is given.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    CStr::from_bytes_until_nul(&name).map(|name| name.to_bytes().to_vec()).unwrap_or_default()
}

/// Random bytes from the kernel. Unlike `RandomState`'s, they differ after a fork.
pub fn random_id() -> std::io::Result<[u8; 16]> {
    let mut id = [0u8; 16];
    // SAFETY: the call writes the length that it is given, which is too short to be written in part.
    #[cfg(target_os = "linux")]
    let result = unsafe { libc::getrandom(id.as_mut_ptr().cast(), id.len(), 0) as libc::c_int };
    // SAFETY: the call writes the length that it is given.
    #[cfg(not(target_os = "linux"))]
    let result = unsafe { libc::getentropy(id.as_mut_ptr().cast(), id.len()) };
    super::check(result).map(|()| id)
}

/// The tightest memory limit of the process's cgroup and those above it.
pub fn memory_limit() -> Option<u64> {
    let groups = std::fs::read_to_string("/proc/self/cgroup").ok()?;
    let limits =
        groups.lines().filter_map(|line| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", path] => Some(("/sys/fs/cgroup", path, "memory.max")),
            [_, "memory", path] => Some(("/sys/fs/cgroup/memory", path, "memory.limit_in_bytes")),
            _ => None,
        });
    let files = limits.flat_map(|(root, path, name)| {
        std::path::Path::new(path)
            .ancestors()
            .map(move |at| format!("{root}{}/{name}", at.display()))
    });
    files.filter_map(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok()).min()
}

/// The process's use of memory.
pub fn memory_use() -> MemoryUse {
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: the call writes one `rusage`, for which zeros are valid too.
    let usage = unsafe {
        libc::getrusage(libc::RUSAGE_SELF, usage.as_mut_ptr());
        usage.assume_init()
    };
    let peak = usage.ru_maxrss as u64 * if cfg!(target_os = "linux") { 1024 } else { 1 };
    let resident = resident_size().unwrap_or(0);
    let (minor_faults, major_faults) = (usage.ru_minflt as u64, usage.ru_majflt as u64);
    MemoryUse { resident, peak: peak.max(resident), minor_faults, major_faults }
}

#[cfg(target_os = "linux")]
fn resident_size() -> Option<u64> {
    let fields = std::fs::read_to_string("/proc/self/statm").ok()?;
    Some(fields.split(' ').nth(1)?.parse::<u64>().ok()? * super::page_size() as u64)
}

#[cfg(not(target_os = "linux"))]
fn resident_size() -> Option<u64> {
    let mut info = MaybeUninit::<libc::proc_taskinfo>::zeroed();
    let size = size_of::<libc::proc_taskinfo>() as i32;
    // SAFETY: the call writes at most `size` bytes, and zeros are valid too.
    unsafe {
        let got = libc::proc_pidinfo(
            libc::getpid(),
            libc::PROC_PIDTASKINFO,
            0,
            info.as_mut_ptr().cast(),
            size,
        );
        (got == size).then(|| info.assume_init().pti_resident_size)
    }
}

/// Keeps the library that holds this code loaded: handlers and destructors will point into it.
pub fn stay_loaded() {
    static DONE: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);
    if DONE.swap(true, std::sync::atomic::Ordering::Relaxed) {
        return;
    }
    // The executable stays anyway, and the loader would search for it by `argv[0]`.
    let (here, mut in_executable) = (stay_loaded as *const libc::c_void, None);
    super::for_each_module(&mut |module| {
        in_executable.get_or_insert(module.range.contains(&(here.addr() as u64)));
    });
    let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: `dladdr` fills in `info`, and `RTLD_NOLOAD` runs no new code.
    unsafe {
        if in_executable != Some(true) && libc::dladdr(here, info.as_mut_ptr()) != 0 {
            let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
            if libc::dlopen(info.assume_init().dli_fname, flags).is_null() {
                libc::dlerror();
            }
        }
    }
}

/// Calls `before` ahead of each `fork`, and one of the others after it.
pub fn on_fork(before: extern "C" fn(), parent: extern "C" fn(), child: extern "C" fn()) {
    // SAFETY: the functions live as long as the library that registers them.
    unsafe { libc::pthread_atfork(Some(before), Some(parent), Some(child)) };
}

static ON_EXIT: OnceLock<fn(Option<i32>)> = OnceLock::new();

/// Calls `hook` when the process exits, with the status where the system tells it. On Linux that
/// is after the program's own exit handlers, so that it sees what they record.
pub fn on_exit(hook: fn(Option<i32>)) {
    if ON_EXIT.set(hook).is_ok() {
        register_exit_hook();
    }
}

#[cfg(target_os = "linux")]
fn register_exit_hook() {
    static STATUS: OnceLock<i32> = OnceLock::new();

    #[used]
    #[unsafe(link_section = ".fini_array")]
    static LAST: extern "C" fn() = {
        extern "C" fn last() {
            if let Some(hook) = ON_EXIT.get() {
                hook(STATUS.get().copied());
            }
        }
        last
    };
    std::hint::black_box(&LAST);

    #[cfg(target_env = "gnu")]
    {
        use libc::{c_int, c_void};
        unsafe extern "C" {
            fn on_exit(hook: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
        }
        extern "C" fn note_status(status: c_int, _: *mut c_void) {
            let _ = STATUS.set(status & 0xff);
        }
        stay_loaded();
        // SAFETY: the function stays loaded, and ignores its argument.
        unsafe { on_exit(note_status, std::ptr::null_mut()) };
    }
}

#[cfg(not(target_os = "linux"))]
fn register_exit_hook() {
    extern "C" fn exiting() {
        if let Some(hook) = ON_EXIT.get() {
            hook(None);
        }
    }
    // SAFETY: the function lives as long as the library that registers it.
    unsafe { libc::atexit(exiting) };
}
