//! Threads: identity, exit, sleeping, and helpers that stay out of the host's way.

use super::BlockedSignals;
use std::{
    io,
    sync::atomic::{AtomicU64, Ordering},
    thread::JoinHandle,
    time::Duration,
};

/// The system's id for this thread.
pub fn thread_id() -> u32 {
    #[cfg(target_os = "linux")]
    // SAFETY: the call takes no pointer.
    return unsafe { libc::syscall(libc::SYS_gettid) as u32 };
    #[cfg(not(target_os = "linux"))]
    {
        let mut id = 0;
        // SAFETY: the call writes one `u64`.
        unsafe { libc::pthread_threadid_np(0, &mut id) };
        id as u32
    }
}

/// Whether this is the thread that the process began with.
pub fn is_main_thread() -> bool {
    #[cfg(target_os = "linux")]
    return thread_id() == std::process::id();
    #[cfg(not(target_os = "linux"))]
    // SAFETY: the call takes no pointer.
    unsafe {
        libc::pthread_main_np() != 0
    }
}

/// The system's name for this thread, padded with zeros, and whether `std` knows better
/// and may be asked.
pub fn thread_name() -> ([u8; 64], bool) {
    let mut name = [0u8; 64];
    // SAFETY: the call writes at most the length that it is given.
    unsafe { libc::pthread_getname_np(libc::pthread_self(), name.as_mut_ptr().cast(), name.len()) };
    (name, cfg!(target_os = "linux") && has_stds_alternate_stack())
}

/// `std` gives a thread an alternate stack for just as long as the thread's closure runs. Asking `std`
/// for the current thread any earlier aborts the process, and much later it panics. Other runtimes give
/// threads alternate stacks too, of other sizes.
fn has_stds_alternate_stack() -> bool {
    #[cfg(target_os = "linux")]
    // SAFETY: the call takes no pointer.
    let least = unsafe { libc::getauxval(libc::AT_MINSIGSTKSZ) } as usize;
    #[cfg(not(target_os = "linux"))]
    let least = 0;
    // SAFETY: zeros are a valid `stack_t`, which the call fills in.
    unsafe {
        let mut stack: libc::stack_t = std::mem::zeroed();
        libc::sigaltstack(std::ptr::null(), &mut stack) == 0
            && stack.ss_flags & libc::SS_DISABLE == 0
            && stack.ss_size == libc::SIGSTKSZ.max(least)
    }
}

type Hook = extern "C" fn(*mut std::ffi::c_void);

/// Calls a function when a thread ends, while its thread-locals without destructors are still there.
pub struct ThreadExitHook {
    /// This key's value is the argument while the hook is armed.
    key: libc::pthread_key_t,
    #[cfg_attr(target_os = "linux", expect(dead_code))]
    hook: Hook,
}

impl ThreadExitHook {
    /// The library that holds `hook` must [stay loaded](super::stay_loaded).
    pub fn new(hook: Hook) -> io::Result<Self> {
        let mut key = 0;
        // SAFETY: the call writes one key.
        match unsafe { libc::pthread_key_create(&mut key, Some(hook)) } {
            0 => Ok(Self { key, hook }),
            code => Err(io::Error::from_raw_os_error(code)),
        }
    }

    /// Has the hook called once for this thread, with `argument`, which is not null. Called from inside
    /// the hook, this has it called once more, up to four times in all.
    #[allow(clippy::not_unsafe_ptr_arg_deref)]
    pub fn arm(&'static self, argument: *const std::ffi::c_void) {
        #[cfg(target_os = "macos")]
        self.run_before_thread_locals_go();
        // SAFETY: the key is valid, and the system does not follow the value.
        unsafe { libc::pthread_setspecific(self.key, argument) };
    }

    /// Keys are destroyed in the order in which they were made, and dyld frees a thread's
    /// thread-locals by a key that is older than ours. Only its key for their destructors is older
    /// still, so the hook runs as one of those. The main thread has none: `exit` would run it.
    #[cfg(target_os = "macos")]
    fn run_before_thread_locals_go(&'static self) {
        unsafe extern "C" {
            fn _tlv_atexit(destructor: Hook, argument: *mut std::ffi::c_void);
        }
        extern "C" fn fire(this: *mut std::ffi::c_void) {
            // SAFETY: it was registered with a hook that lives for ever, whose key is valid.
            unsafe {
                let this = &*this.cast::<ThreadExitHook>();
                let argument = libc::pthread_getspecific(this.key);
                if !argument.is_null() {
                    libc::pthread_setspecific(this.key, std::ptr::null());
                    (this.hook)(argument);
                }
            }
        }
        // SAFETY: the key is valid, and `fire` stays loaded.
        unsafe {
            if libc::pthread_getspecific(self.key).is_null() && !is_main_thread() {
                _tlv_atexit(fire, std::ptr::from_ref(self).cast_mut().cast());
            }
        }
    }
}

/// Sleeps until [`wake`], a signal or `timeout`, unless the low half of `word` is no longer that
/// of `seen`. It works across processes. Where there is no futex it sleeps a little and returns.
pub fn wait(word: &AtomicU64, seen: u64, timeout: Duration) {
    #[cfg(target_os = "linux")]
    {
        let limit =
            libc::timespec { tv_sec: timeout.as_secs() as _, tv_nsec: timeout.subsec_nanos() as _ };
        // SAFETY: the kernel only reads the word and `limit`.
        unsafe {
            libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAIT, seen as u32, &limit)
        };
    }
    #[cfg(not(target_os = "linux"))]
    if word.load(Ordering::Relaxed) == seen {
        std::thread::sleep(timeout.min(Duration::from_millis(10)));
    }
}

/// How many cores the machine has online, whichever of them this thread is pinned to.
pub fn core_count() -> u32 {
    // SAFETY: the call takes no pointer.
    unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as u32
}

/// Adds one to `word` and ends every [`wait`] on it.
pub fn wake(word: &AtomicU64) {
    word.fetch_add(1, Ordering::Release);
    #[cfg(target_os = "linux")]
    // SAFETY: the kernel uses only the word's address.
    unsafe {
        libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE, i32::MAX)
    };
}

/// Starts a thread that takes none of the host's signals, and has neither the caller's pinned
/// core nor its real-time priority, unless a seccomp filter may forbid leaving them.
pub fn spawn_helper(
    name: &str,
    body: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let _inherited = BlockedSignals::all_but_faults();
    let (ready, is_ready) = std::sync::mpsc::channel::<()>();
    let thread = std::thread::Builder::new().name(name.to_owned()).spawn(move || {
        schedule_normally();
        drop(ready);
        body();
    })?;
    // A real-time caller that spins would never let the thread get as far as leaving its core.
    let _ = is_ready.recv();
    Ok(thread)
}

/// Allows every core but the isolated ones: the scheduler never moves a thread off one of those,
/// so the helper would stay beside the caller.
#[cfg(target_os = "linux")]
fn leave_pinned_core() {
    let list = std::fs::read_to_string("/sys/devices/system/cpu/isolated").unwrap_or_default();
    for avoided in [&*list, ""] {
        // SAFETY: zeros are a valid set, each core is within it, and the call only reads it.
        unsafe {
            let mut cores: libc::cpu_set_t = std::mem::zeroed();
            for core in (0..libc::CPU_SETSIZE as usize).filter(|&core| !is_listed(avoided, core)) {
                libc::CPU_SET(core, &mut cores);
            }
            if libc::sched_setaffinity(0, size_of_val(&cores), &cores) == 0 {
                return;
            }
        }
    }
}

/// Whether `core` is in a list such as `2-3,8`.
#[cfg(target_os = "linux")]
fn is_listed(list: &str, core: usize) -> bool {
    ringtape_format::typed::items(list).any(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        matches!((first.parse(), last.parse()), (Ok(first), Ok(last)) if (first..=last).contains(&core))
    })
}

/// Whether this thread is under a seccomp filter. Nothing tells what one allows, and hardened
/// services are killed for changing their scheduling.
#[cfg(target_os = "linux")]
pub fn is_filtered() -> bool {
    // SAFETY: the call takes no pointer.
    match unsafe { libc::prctl(libc::PR_GET_SECCOMP, 0, 0, 0, 0) } {
        -1 => io::Error::last_os_error().raw_os_error() != Some(libc::EINVAL),
        mode => mode != 0,
    }
}

/// Warns of a real-time caller. At equal real-time priority, a caller that spins on the same core would
/// starve a helper.
#[cfg(target_os = "linux")]
fn remark_on_real_time() {
    static HAS_SAID: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);
    // SAFETY: the call takes no pointer.
    let policy = unsafe { libc::syscall(libc::SYS_sched_getscheduler, 0) } as libc::c_int;
    let is_real_time = [libc::SCHED_FIFO, libc::SCHED_RR].contains(&policy);
    if is_real_time && !HAS_SAID.swap(true, Ordering::Relaxed) {
        super::write_stderr(
            b"ringtape: under a seccomp filter its threads keep the real-time priority and the \
              cores of the thread that starts them; call init before setting those\n",
        );
    }
}

fn schedule_normally() {
    #[cfg(target_os = "linux")]
    match is_filtered() {
        true => return remark_on_real_time(),
        false => leave_pinned_core(),
    }
    // SAFETY: zeros are a valid `sched_param`, and the calls only read what they are given.
    unsafe {
        let mut normal: libc::sched_param = std::mem::zeroed();
        let policy = libc::SCHED_OTHER;
        normal.sched_priority =
            (libc::sched_get_priority_min(policy) + libc::sched_get_priority_max(policy)) / 2;
        libc::pthread_setschedparam(libc::pthread_self(), policy, &normal);
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    #[test]
    fn lists_of_cores_are_read_as_the_kernel_writes_them() {
        let listed =
            |list| (0..12).filter(|&core| super::is_listed(list, core)).collect::<Vec<_>>();
        assert_eq!(listed("2-4,10\n"), [2, 3, 4, 10]);
        assert!(listed("\n").is_empty());
    }
}
