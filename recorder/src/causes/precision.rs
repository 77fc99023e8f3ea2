//! What this system's account of a thread's CPU time can bear out.

use ringtape_store::sys;
use std::sync::OnceLock;

/// A CPU clock that is not exact moves at the timer's ticks: gVisor's, and that of a kernel without
/// a fine clock. The slowest of those timers ticks once in so many nanoseconds.
const LONGEST_TICK: u64 = 10_000_000;
/// An exact clock moves at least once in so many nanoseconds.
const PROBE: u64 = 5000;
const PROBES: usize = 8;

static OF_SYSTEM: OnceLock<Precision> = OnceLock::new();

#[derive(Clone, Copy)]
pub struct Precision {
    /// How far off the CPU time between two readings may be, in nanoseconds.
    pub cpu_error: u64,
    /// Whether interrupts are left out of the CPU time. Otherwise the thread that they hit is charged.
    pub excludes_interrupts: bool,
}

impl Precision {
    /// All that can be said before [`measure`](Self::measure).
    pub const WORST: Self = Self { cpu_error: LONGEST_TICK, excludes_interrupts: false };

    /// Measures the system's precision. `init` calls this, as it reads a file.
    pub fn measure() {
        OF_SYSTEM.get_or_init(|| {
            let is_exact = (0..PROBES).filter(|_| does_cpu_clock_move()).count() > PROBES / 4 * 3;
            let excludes_interrupts = sys::accounts_for_interrupts();
            if is_exact { Self { cpu_error: 0, excludes_interrupts } } else { Self::WORST }
        });
    }

    pub fn of_system() -> Self {
        OF_SYSTEM.get().copied().unwrap_or(Self::WORST)
    }
}

fn does_cpu_clock_move() -> bool {
    let (before, start) = (sys::thread_cpu_time(), sys::now(sys::Clock::Monotonic));
    while sys::now(sys::Clock::Monotonic) - start < PROBE {
        std::hint::spin_loop();
    }
    sys::thread_cpu_time() > before
}
