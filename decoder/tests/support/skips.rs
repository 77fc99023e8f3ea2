//! The one way in which a test leaves something out. `.ci/skips.py` reads the lines that this prints,
//! and fails unless the machine really lacks what the test asked for.

use std::{env, io::Write, thread};

/// What a test needs and a machine may lack. `.ci/skips.py` has a probe for each.
#[derive(Clone, Copy, Debug)]
pub enum Need {
    Linux,
    Root,
    TwoCores,
    /// The right to `SCHED_FIFO`.
    RealTime,
    /// `perf_event_open` on its own threads, for an ordinary user.
    PerfEvents,
    /// The kernel's account of each thread's waits for a core.
    Schedstat,
    /// A time stamp counter that the recorder trusts.
    Counter,
    /// Page faults of no more than a few microseconds.
    QuickPageFaults,
    /// The right to install a seccomp filter.
    Seccomp,
    /// That the tests run under no seccomp filter.
    NoSeccompFilter,
    MountAndPidNamespaces,
    UserAndPidNamespaces,
    /// A `ulimit -l` of 8 MiB.
    UsualLockedMemory,
    /// A `ulimit -l` that covers a whole test program.
    MuchLockedMemory,
    /// Enough room in `/dev/shm` that the default caps allow a ring of 1 GiB.
    MuchSharedMemory,
    /// A target folder that is not in memory.
    Disk,
    Valgrind,
    SystemdAnalyze,
}

/// Says that this test, or a part of it, cannot run for lack of `need`. A test must first have made
/// sure that its program did not simply fail.
pub fn skip(need: Need) {
    report(&format!("it needs {need:?}"));
}

/// Whether the test cannot run `under` this variable's emulator, sanitizer or linking, and says so.
pub fn skips(under: &str, reason: &str) -> bool {
    let Ok(host) = env::var(under) else { return false };
    report(&format!("under {host}, {reason}"));
    true
}

/// Whether the stack of a blocked thread would not lead to the program's own function, and says so.
pub fn skips_blocked_stacks() -> bool {
    skips("TEST_EMULATOR", "/proc shows the emulator's registers")
        || skips("TEST_SANITIZER", "it puts its own frames around system calls")
        || skips("TEST_STATIC", "musl has no unwind tables")
}

/// Writes past the harness, which would hide the line.
fn report(reason: &str) {
    let line = format!("SKIPPED {}: {reason}\n", thread::current().name().unwrap());
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}
