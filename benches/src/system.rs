//! What the benchmarks ask of the operating system.

use std::{fs, process::Command};

/// The processor's name, and how many of its cores may be used.
pub fn processor() -> String {
    let field = |text: &str, key: &str| {
        let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
        pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim().to_owned())
    };
    let info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    // Virtual machines give vague names, and aarch64 gives none.
    let numbers = ["cpu family", "model", "CPU implementer", "CPU part"]
        .map(|key| field(&info, key).map(|value| format!(", {key} {value}")).unwrap_or_default());
    let name = field(&info, "model name").unwrap_or_else(|| std::env::consts::ARCH.to_owned());
    format!("{name}{}; {} cores", numbers.concat(), std::thread::available_parallelism().unwrap())
}

/// The cores that this thread may use.
pub fn cores() -> Vec<usize> {
    // SAFETY: zeros are a valid set, which the call fills in, and each core is within it.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&set), &mut set);
        (0..libc::CPU_SETSIZE as usize).filter(|&core| libc::CPU_ISSET(core, &set)).collect()
    }
}

/// Keeps a thread, or with 0 this one, on some of [`cores`].
pub fn pin(tid: u32, cores: &[usize]) {
    // SAFETY: zeros are a valid set, each core is within it, and the call only reads it.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        cores.iter().for_each(|&core| libc::CPU_SET(core, &mut set));
        libc::sched_setaffinity(tid as _, size_of_val(&set), &set);
    }
}

/// How many all threads of this process have had.
pub fn context_switches() -> i64 {
    // SAFETY: zeros are a valid `rusage`, which the call fills in.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage.ru_nvcsw + usage.ru_nivcsw
    }
}

/// The nanoseconds that this thread has been on a core.
pub fn thread_time() -> f64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
    time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
}

/// Has this process killed by `SIGALRM` after so many seconds.
pub fn die_after(seconds: u32) {
    // SAFETY: it takes no pointer.
    unsafe { libc::alarm(seconds) };
}

/// Runs a command, and returns the most memory that it had, in bytes.
#[allow(clippy::zombie_processes)]
pub fn peak_memory(command: &mut Command) -> f64 {
    // A child starts with its parent's peak, which these two bring down to what is in use.
    #[cfg(target_env = "gnu")]
    // SAFETY: it gives back only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
    fs::write("/proc/self/clear_refs", "5").unwrap();
    let child = command.spawn().unwrap();
    let mut status = 0;
    // SAFETY: zeros are a valid `rusage`, and the call writes one of those and one status.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(child.id() as _, &mut status, 0, &mut usage);
        usage
    };
    assert_eq!(status, 0, "the command failed");
    usage.ru_maxrss as f64 * 1024.0
}
