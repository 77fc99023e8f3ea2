//! What the system tells a thread of its own time. Only Linux tells any.

#[cfg(target_os = "linux")]
mod accounts;
#[cfg(target_os = "linux")]
mod core_waits;
#[cfg(target_os = "linux")]
pub(super) mod perf_event;
#[cfg(target_os = "linux")]
mod records;
#[cfg(target_os = "linux")]
pub use {accounts::*, core_waits::CoreWaitFile, records::KernelRecords};

mod locked_memory;
pub use locked_memory::LockedMemory;

#[cfg(not(target_os = "linux"))]
mod absent;
#[cfg(not(target_os = "linux"))]
pub use absent::*;

/// A thread's counts since it began.
#[derive(Clone, Copy, Debug, Default)]
pub struct ThreadUsage {
    /// How often the thread has blocked.
    pub blocks: u64,
    /// How often the thread was preempted.
    pub preemptions: u64,
    /// Minor and major page faults.
    pub faults: u64,
    /// The faults that needed I/O.
    pub major_faults: u64,
    /// Nanoseconds in the kernel. Most kernels only sample that, at their timer's ticks.
    pub system: u64,
}

/// A thread has left a core, or got one.
#[derive(Clone, Copy, Debug)]
pub struct Switch {
    /// When the switch was, on the monotonic clock.
    pub time: u64,
    /// Which core.
    pub core: u32,
    /// Whether the thread has left the core.
    pub is_out: bool,
    /// Whether the thread could have gone on.
    pub is_preempted: bool,
}
