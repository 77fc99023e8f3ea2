//! What a seccomp filter allows. Nothing tells that, and a forbidden call may be fatal.

use super::read_text;
use crate::sys::{BlockedSignals, is_filtered};

/// The seccomp filters that a run began under.
#[derive(Clone, Copy)]
pub struct Sandbox {
    /// How many filters there are. Filters are only ever added, so an equal count means the same
    /// filters. `None` if there are some, and the kernel is older than 5.9.
    filters: Option<u32>,
}

/// A value in the text of a `status` file.
pub(super) fn field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).map(str::trim)
}

pub(super) fn status_of(tid: u32) -> Option<String> {
    read_text(&format!("/proc/self/task/{tid}/status")).ok()
}

fn filter_count(status: &str) -> Option<u32> {
    match field(status, "Seccomp") {
        None | Some("0") => Some(0),
        _ => field(status, "Seccomp_filters")?.parse().ok(),
    }
}

fn filters_of(process: &str) -> Option<u32> {
    filter_count(&read_text(&format!("/proc/{process}/status")).ok()?)
}

impl Sandbox {
    /// The filters that this thread has now, and hands down to those that it starts.
    pub fn of_this_thread() -> Self {
        Self { filters: if is_filtered() { filters_of("thread-self") } else { Some(0) } }
    }

    /// Whether starting a thread or a process is known to be safe: there is no filter, or it was not
    /// made for this program. The parent has started this process under it, or it is a container's.
    pub fn allows_threads(self) -> bool {
        let Some(filters @ 1..) = self.filters else { return self.filters.is_some() };
        if std::process::id() == 1 {
            return filters == 1;
        }
        let status = read_text("/proc/self/status").unwrap_or_default();
        // A process that was started from outside a container has no parent in it.
        let parent = field(&status, "PPid").map(|pid| if pid == "0" { "1" } else { pid });
        parent.and_then(filters_of) == Some(filters)
    }

    /// Whether the thread with this `status` has gained no filter since.
    pub(super) fn still_holds(self, status: &str) -> bool {
        self.filters.is_some() && filter_count(status) == self.filters
    }

    /// As [`still_holds`](Self::still_holds), for the calling thread, to which another thread may have
    /// added a filter.
    pub(super) fn still_holds_here(self) -> bool {
        self.filters.is_some() && Self::of_this_thread().filters == self.filters
    }

    /// Whether the filters let `calls` be made without killing. A child process tries them, which
    /// sends no `SIGCHLD`, and which the host's `wait` does not see.
    pub(super) fn survives(self, calls: fn()) -> bool {
        if self.filters == Some(0) {
            return true;
        }
        let (_blocked, mut status) = (BlockedSignals::all_but_faults(), -1);
        // SAFETY: the child has a copy of the memory, and makes only plain system calls.
        unsafe {
            match libc::syscall(libc::SYS_clone, 0usize, 0usize, 0usize, 0usize, 0usize) {
                0 => {
                    libc::prctl(libc::PR_SET_DUMPABLE, 0, 0, 0, 0);
                    libc::signal(libc::SIGSYS, libc::SIG_DFL);
                    calls();
                    libc::_exit(0)
                }
                ..0 => {}
                child => _ = libc::waitpid(child as libc::pid_t, &mut status, libc::__WCLONE),
            }
        }
        status == 0
    }
}
