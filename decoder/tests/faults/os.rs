//! What the tests' programs do that `std` does not offer.

use libc::{c_int, c_void, pid_t};
use std::{mem, process, ptr};

/// Runs `body` in a forked child, which then exits through its exit handlers.
pub fn fork(body: impl FnOnce()) -> pid_t {
    // SAFETY: the tests' other threads hold no lock that their children take, ringtape's aside.
    let child = unsafe { libc::fork() };
    assert!(child >= 0);
    if child == 0 {
        let ended = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body));
        process::exit(i32::from(ended.is_err()));
    }
    child
}

/// Waits for a child, which must succeed.
#[track_caller]
pub fn reap(child: pid_t) {
    let mut status = -1;
    // SAFETY: it writes one integer.
    unsafe { libc::waitpid(child, &mut status, 0) };
    assert_eq!(status, 0);
}

/// Has the process killed if it hangs.
pub fn watchdog() {
    // SAFETY: it takes no pointer.
    unsafe { libc::alarm(90) };
}

pub fn on_signal(signal: c_int, handler: extern "C" fn(c_int)) {
    // SAFETY: the handler has the signature that the kernel calls.
    unsafe { libc::signal(signal, handler as usize) };
}

/// Sends a signal to this thread.
pub fn raise(signal: c_int) {
    // SAFETY: it takes no pointer.
    unsafe { libc::raise(signal) };
}

/// Sends a signal to a process.
pub fn send(pid: u32, signal: c_int) {
    // SAFETY: it takes no pointer.
    assert_eq!(unsafe { libc::kill(pid as pid_t, signal) }, 0);
}

pub fn exit_at_once(status: c_int) -> ! {
    // SAFETY: it takes no pointer.
    unsafe { libc::_exit(status) }
}

/// Runs `body` on a thread that `std` did not start, as a C library would.
pub fn on_foreign_thread(body: fn()) {
    extern "C" fn start(body: *mut c_void) -> *mut c_void {
        // SAFETY: it was made from such a function below.
        unsafe { mem::transmute::<*mut c_void, fn()>(body)() };
        ptr::null_mut()
    }
    // SAFETY: the thread is joined once, and `start` knows its argument.
    unsafe {
        let mut thread = mem::zeroed();
        assert_eq!(libc::pthread_create(&mut thread, ptr::null(), start, body as *mut c_void), 0);
        libc::pthread_join(thread, ptr::null_mut());
    }
}

pub fn is_root() -> bool {
    ringtape_store::sys::user_id() == 0
}

/// The descriptors of this process that lead to a ring file.
pub fn ring_descriptors() -> Vec<c_int> {
    let entries = std::fs::read_dir("/proc/self/fd").unwrap().map(Result::unwrap);
    let is_ring = |entry: &std::fs::DirEntry| {
        entry.path().read_link().is_ok_and(|to| to.to_string_lossy().contains(".rtape"))
    };
    entries.filter(is_ring).map(|it| it.file_name().to_str().unwrap().parse().unwrap()).collect()
}

/// Sets a soft limit, and raises the hard one if need be. Returns whether that was allowed.
pub fn set_limit(resource: c_int, value: u64) -> bool {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the first call writes one `rlimit`, and the second reads it.
    unsafe {
        libc::getrlimit(resource as _, &mut limit);
        (limit.rlim_cur, limit.rlim_max) = (value as _, limit.rlim_max.max(value as _));
        libc::setrlimit(resource as _, &limit) == 0
    }
}
