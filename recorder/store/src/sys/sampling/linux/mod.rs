mod blocked;
mod calls;
mod perf;
mod sandbox;
mod timer;

pub use {
    blocked::read_blocked_thread,
    perf::PerfSampler,
    sandbox::Sandbox,
    timer::{CpuTimer, CpuTimers},
};

use super::CallStack;
use crate::sys::{VisitFrame, for_each_module};
use ringtape_format::backtrace::{Calls, StackEnd};
use std::{
    fs::File,
    io::{self, Read},
    mem::ManuallyDrop,
    os::fd::AsRawFd,
};

/// Whether this system has the means to take stacks.
pub const CAN_TAKE_STACKS: bool = true;

/// A walk ends after so many calls, however well a recursion folds.
const MAX_STEPS: usize = 1024;

/// The clock of a thread's time on a core, as `pthread_getcpuclockid` makes it.
fn cpu_clock(tid: u32) -> libc::clockid_t {
    const OF_THREAD_BY_SCHEDULER: libc::clockid_t = 6;
    (!tid << 3) as libc::clockid_t | OF_THREAD_BY_SCHEDULER
}

/// A thread's nanoseconds on a core, unless it has ended.
pub fn cpu_time_of(tid: u32) -> Option<u64> {
    // SAFETY: zeros are a valid `timespec`, which the call fills in.
    let time = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        (libc::clock_gettime(cpu_clock(tid), &mut time) == 0).then_some(time)?
    };
    Some(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

/// Lends `body` a file that is open only meanwhile.
fn with_file<T>(path: &str, body: impl FnOnce(&File) -> io::Result<T>) -> io::Result<T> {
    let file = ManuallyDrop::new(File::open(path)?);
    let result = body(&file);
    // SAFETY: the descriptor is ours. Dropping the file would abort a debug build if the host had
    // closed it.
    unsafe { libc::close(file.as_raw_fd()) };
    result
}

fn read_text(path: &str) -> io::Result<String> {
    let mut bytes = Vec::with_capacity(2048);
    with_file(path, |file| file.take(u64::MAX).read_to_end(&mut bytes))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

impl CallStack {
    const NONE: Self = Self { calls: Calls::EMPTY, end: StackEnd::Broken };

    /// Takes the calls that `walk` visits. `walk` returns whether it came to the outermost.
    fn collect(&mut self, walk: impl FnOnce(VisitFrame<'_>) -> bool) {
        *self = Self::NONE;
        let mut steps = 0;
        let is_whole = walk(&mut |address| {
            steps += 1;
            if steps > MAX_STEPS || !self.calls.push(address) {
                self.end = StackEnd::Cut;
            }
            self.end != StackEnd::Cut
        });
        if is_whole {
            self.end = StackEnd::Whole;
        }
    }

    /// As [`collect`](Self::collect), for a thread that goes on meanwhile, and so may unload a module
    /// whose tables the walk reads. The loader's lock keeps it from that.
    fn from_outside(walk: impl FnOnce(VisitFrame<'_>) -> bool) -> Self {
        let (mut stack, mut walk) = (Self::NONE, Some(walk));
        for_each_module(&mut |_| walk.take().into_iter().for_each(|walk| stack.collect(walk)));
        stack
    }
}
