//! Settings: each is a method of [`Config`] and an environment variable.

mod spelling;
mod variables;

pub use spelling::remarks_on_unknown_variables;
pub use variables::{debug_counter_variables, live_variables, variable};

use super::ring_size;
use crate::base::clock::{Clock, Ordered};
use std::{collections::BTreeMap, path::PathBuf, time::Duration};

/// How echoed events look.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum EchoStyle {
    /// `DEBUG:2026-01-31 09:15:02,280:gc:590: message`
    #[default]
    Debug,
    /// `[   1.234] gc: message`, with the process's CPU seconds.
    Cpu,
    /// `DEBUG gc: message`
    Plain,
}

/// What a thread does when its ring is full of events that are not yet in the archive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WhenFull {
    /// The thread goes on, and the loss is counted.
    Overwrite,
    /// The thread waits for the drain, unless that has died or stalled. Without an archive nothing
    /// waits.
    #[default]
    Wait,
}

/// Whether slow spans get their cause recorded, and from where. Only Linux tells causes.
///
/// A span above [`Config::causes_above`] gets its cause if it is also unusual: longer than 99 % of its
/// name's spans on its thread, or than 90 % and four times their median; among the name's worst; or
/// past its deadline. An async span has the figures of its unusual polls. Timers, and spans that
/// never end, have none.
///
/// - Time in page faults is an estimate: 5 µs each, checked against the time in the kernel in spans
///   of 10 ms and more, and the waits of those that read a disk.
/// - Interrupts count as running, unless the kernel has `CONFIG_IRQ_TIME_ACCOUNTING`. So does time
///   that a hypervisor steals without reporting it.
/// - Where the CPU clock moves in steps, as under gVisor, 10 ms are uncertain.
/// - The cause of the time between a span's `start:` and its call is unknown for a thread's first
///   such span, and where several sleeps lie between two readings of the thread's accounts.
///
/// ```no_run
/// ringtape::Config::new().causes(ringtape::Causes::On).init()?;
/// # Ok::<(), ringtape::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Causes {
    /// No causes are recorded, which costs nothing.
    #[default]
    Off,
    /// As `Kernel`, but as `Usage` under a seccomp filter, which might kill the program for trying.
    On,
    /// From the scheduler's records, which give a timeline. Where those are denied, as `Usage`.
    ///
    /// `perf_event_open` records a thread's switches and faults from its first span on, in 32 KiB of
    /// locked memory, and keeps its last 341 stretches off a core. Threads beyond ringtape's share of
    /// `ulimit -l` get `Usage`. The wait for a core after a wake-up counts as blocked, and stolen time
    /// as running, unless the thread's accounts since its last unusual span show them.
    Kernel,
    /// From the thread's own accounts, which need no permission.
    ///
    /// A thread reads them when an unusual span ends, and at most once a millisecond before a span
    /// starts. So up to 1 ms is uncertain: a shorter span's cause is often unknown, and its counts may
    /// include that millisecond. The accounts do not tell when anything happened, nor the stolen time
    /// of a span that also blocks.
    Usage,
}

/// Declares the fields of [`Config`] with their defaults, and a method that sets each.
macro_rules! settings {
    ($($(#[$doc:meta])* $name:ident($argument:ty) $(as $wrap:ident)?: $type:ty = $default:expr;)*) => {
        /// How to record. Each setting has an environment variable too, and the variable wins.
        ///
        /// ```
        /// # let folder = tempfile::tempdir().unwrap();
        /// ringtape::Config::new().dir(folder.path()).ring_size(4 << 20).filter("info,net=trace").init()?;
        /// # Ok::<(), ringtape::Error>(())
        /// ```
        #[derive(Clone, Debug)]
        #[must_use = "nothing is recorded until `init` is called"]
        pub struct Config {
            $(pub(crate) $name: $type,)*
            pub(crate) tags: BTreeMap<String, String>,
        }

        impl Config {
            /// The names of the settings.
            const FIELDS: &[&str] = &[$(stringify!($name)),*];

            /// The defaults.
            pub fn new() -> Self {
                Self { $($name: $default,)* tags: BTreeMap::new() }
            }

            $(
                $(#[$doc])*
                pub fn $name(mut self, $name: $argument) -> Self {
                    let value = $name.into();
                    $(let value = $wrap(value);)?
                    self.$name = value;
                    self
                }
            )*
        }
    };
}

settings! {
    /// `RINGTAPE`: with `false`, `init` succeeds and nothing is recorded.
    enabled(bool): bool = true;
    /// `RINGTAPE_FILE`: the ring file, with `%p` for the pid. By default a new one in the folder.
    file(impl Into<PathBuf>) as Some: Option<PathBuf> = None;
    /// `RINGTAPE_DIR`: the trace folder, which must exist. By default a private one in memory.
    dir(impl Into<PathBuf>) as Some: Option<PathBuf> = None;
    /// `RINGTAPE_KEEP`: how many ordinary runs are kept, and how many crashes beside the first of a
    /// series. 5 by default.
    ///
    /// A live run also keeps the files of its newest 256 finished workers, and of as many that
    /// crashed, without their unused pages. If any had to go, every command says so. Of other programs
    /// in the folder, the clean runs of the latest 63 stay, and all other runs while there is room.
    keep(usize): usize = 5;
    /// `RINGTAPE_MAX_SIZE`: the bytes of this program's live and kept ring files together.
    ///
    /// By default it is the least of 12 GiB, half the file system and a quarter of the cgroup's
    /// memory. Within it, ordinary runs are deleted before crashes.
    ///
    /// The whole trace folder is capped at that default, or at this setting if it is greater. When the
    /// folder or its file system is short of room, any program's oldest clean runs go, and then those
    /// that failed or were killed. Another program's crashes, and runs that an archive still lacks,
    /// only give up their unused pages. Live runs and crashes may take 1.5 times the folder's cap; as
    /// they near that, new runs get small rings.
    max_size(u64) as Some: Option<u64> = None;
    /// `RINGTAPE_MAX_FILE_SIZE`: the bytes of one ring file. By default a third of `max_size`.
    max_file_size(u64) as Some: Option<u64> = None;
    /// `RINGTAPE_TOTALS_SIZE`: the bytes of all counters and histograms. By default half a file's.
    ///
    /// For each thread, a counter takes 16 bytes, a histogram 520 for each power of two that its
    /// values reach, and the list of a span's 8 longest up to 1.9 KiB.
    ///
    /// After 4,096 pairs of a thread and a label set, further pairs are compact. A histogram then
    /// takes 64 bytes, and 72 for each power of two until a bucket passes 255. A span is listed only
    /// if it is among the 16 longest of its label set, or its thread's 8 longest of the name.
    totals_size(u64) as Some: Option<u64> = None;
    /// `RINGTAPE_OUTLIERS_SIZE`: the bytes for the records of the worst spans; 0 keeps none. By
    /// default as many as their names need, up to a sixteenth of a file's cap and 16 MiB.
    ///
    /// The first span, or [`warm_thread`](crate::warm_thread), takes 1.1 MiB, which serves three names
    /// on one thread. Each name needs 280 KiB, and 40 KiB for each full ring. At the cap all stories
    /// shrink alike. If that is not enough, the name that holds most loses its mildest span, and every
    /// command says so.
    ///
    /// A size that is set, up to 256 MiB, is taken at once. In a larger one each span keeps more.
    outliers_size(u64) as Some: Option<u64> = None;
    /// `RINGTAPE_RING_SIZE`: the bytes of each thread's ring. 1.375 MiB by default, 32 KiB at least.
    ring_size(usize): usize = ring_size::DEFAULT_LEN;
    /// `RINGTAPE_MLOCK`: whether to lock the rings in memory.
    mlock(bool): bool = false;
    /// `RINGTAPE_FILTER`: which events are recorded, such as `info,net=trace`. `debug` by default.
    filter(&str) as Some: Option<String> = None;
    /// `RINGTAPE_CLOCK`: where events get their time.
    clock(Clock): Clock = Clock::Auto;
    /// `RINGTAPE_ORDERED`: which readings of the clock wait for earlier instructions.
    ordered(Ordered): Ordered = Ordered::Spans;
    /// `RINGTAPE_CPU_TIME`: whether events also carry the process's CPU time, at a system call each.
    cpu_time(bool): bool = false;
    /// `RINGTAPE_CAUSES`: whether slow spans get their time split into running, waiting for a core
    /// and blocked.
    causes(Causes): Causes = Causes::Off;
    /// `RINGTAPE_CAUSES_ABOVE`: spans longer than this are slow. 50 µs by default.
    causes_above(Duration): Duration = Duration::from_micros(50);
    /// `RINGTAPE_STACKS_ABOVE`: with causes on, a span or poll that has lasted this long, and is
    /// unusual for its name, has its stacks taken. 3 ms by default; `None` takes none. Setting it
    /// also says that a seccomp filter, if there is one, allows the thread that takes them.
    ///
    /// | the thread | its stack comes from | which needs |
    /// |---|---|---|
    /// | is blocked | `/proc` | a process that has not changed its user since `exec`, or calls `prctl(PR_SET_DUMPABLE, 1)` after that. On aarch64 the stack may end after one frame |
    /// | is running | the kernel's records, each millisecond | the source [`Causes::Kernel`] |
    /// | is running without those, or is in a long system call | a timer on its CPU clock, which interrupts no call | Linux 5.10, or 5.16 on aarch64; `SIGURG` neither handled nor blocked; no io_uring or KVM in the process |
    ///
    /// Only addresses are stored, in up to 4 MiB. Samples thin out as a span ages, to one a second.
    stacks_above(impl Into<Option<Duration>>) as Some: Option<Option<Duration>> = None;
    /// `RINGTAPE_HOOKS`: whether panics and fatal signals are recorded, and a ring file that is cut
    /// short is survived. On by default.
    ///
    /// # Panics
    ///
    /// A panic in an `extern "C"` function or a destructor is named as the cause, not the runtime's
    /// panic that follows it. An exit with status 101 is put down to the exiting thread's panic, or
    /// else to the only named thread that has panicked. If several have, the cause is unknown, and
    /// `ringtape info` lists their last panics. A test harness does not tell which test failed, so a
    /// test that returns `Err` leaves the blame with a lone `#[should_panic]`.
    ///
    /// # Fatal signals
    ///
    /// The handler stores the ending, and then walks the stack by the modules' unwind tables, for
    /// five seconds at most. It maps 256 KiB of stack meanwhile, and other threads that crash or exit
    /// wait for it up to a second.
    ///
    /// A handler that was installed before `init` is then called as the kernel would call it. The
    /// first 16 such signals get a backtrace, and then one a second. Nothing tells ringtape when that
    /// handler leaves by `siglongjmp`, so the ending follows from what is seen next:
    ///
    /// | the program's handler | `ringtape info` says |
    /// |---|---|
    /// | lets the signal kill, or aborts | died of that signal |
    /// | jumps back, and the thread records or the program ends in another known way | whatever ends the run later |
    /// | does not return, and nothing more is seen | was killed, unless it ended in its own handler |
    ///
    /// A handler with `SA_NODEFER`, or on a small alternate stack, can end the process unseen. There
    /// the signal counts as the cause of a kill or an abort until its thread records again, or another
    /// thread takes a slow path a second later.
    hooks(bool): bool = true;
    /// `RINGTAPE_LAST_WORDS`: whether a run that ends badly prints its last errors, and how to read
    /// its trace, to stderr. On by default.
    ///
    /// It prints up to six errors, of which a flood from one site hides no other, and none that was
    /// echoed. It waits half a second for a full stderr. A fatal signal may have ruined the heap, so
    /// after one only numbers, text, times and addresses without format options are printed. Any other
    /// value, and every value after one that has parts, shows as `{…}`.
    last_words(bool): bool = true;
    /// `RINGTAPE_ECHO`: a filter for events that are also printed to stderr at once.
    echo(&str): String = String::new();
    /// `RINGTAPE_ECHO_STYLE`: how echoed events look.
    echo_style(EchoStyle): EchoStyle = EchoStyle::Debug;
    /// `RINGTAPE_PRINT`: whether [`debug_print!`](crate::debug_print) is on.
    print(bool): bool = false;
    /// `RINGTAPE_DEBUG_COUNTER`: `tag-skip=N,tag-count=M,…`
    debug_counter(&str): String = String::new();
    /// `RINGTAPE_PRINT_DEBUG_COUNTER`: whether the debug counters are printed at exit.
    print_debug_counter(bool): bool = false;
    /// `RINGTAPE_ARCHIVE`: a file that keeps the whole run. It needs the `archive` feature.
    archive(impl Into<PathBuf>) as Some: Option<PathBuf> = None;
    /// `RINGTAPE_WHEN_FULL`: what a thread does when it is about to overwrite what is not archived.
    when_full(WhenFull): WhenFull = WhenFull::Wait;
    /// `RINGTAPE_WAIT_LIMIT`: how long a drain may make no progress before nothing waits for it any
    /// more. 2 s by default.
    wait_limit(Duration): Duration = Duration::from_secs(2);
    /// `RINGTAPE_ROTATE_SIZE`: the bytes after which the archive goes on in a new segment.
    rotate_size(u64) as Some: Option<u64> = None;
    /// `RINGTAPE_ROTATE_AGE`: the time after which the archive goes on in a new segment.
    rotate_age(Duration) as Some: Option<Duration> = None;
    /// `RINGTAPE_ARCHIVE_MAX_SIZE`: the bytes of all segments together. The oldest are deleted.
    ///
    /// Each segment repeats the catalog, so it grows to eight times the catalog's size, up to half
    /// this cap. It lacks the last sample of totals if that would take more than an eighth of it.
    /// Totals that would fill half a segment are added up over all threads, so the archive then no
    /// longer has each thread's part.
    archive_max_size(u64) as Some: Option<u64> = None;
    /// `RINGTAPE_TOTALS_INTERVAL`: how often totals are sampled into the archive.
    totals_interval(Duration) as Some: Option<Duration> = None;
    /// `RINGTAPE_TRIGGER`: the moments to save the rings around, such as `match>200us,error`.
    ///
    /// Files are at least a second apart, unless a span is more than twice as long as the last one
    /// saved. The worst mark within that second is saved when it is over, if the rings still hold it.
    trigger(&str): String = String::new();
    /// `RINGTAPE_TRIGGER_DIR`: the folder that triggers' files are saved in.
    trigger_dir(impl Into<PathBuf>) as Some: Option<PathBuf> = None;
    /// `RINGTAPE_TRIGGER_FILES`: the most files that triggers keep.
    trigger_files(usize) as Some: Option<usize> = None;
}

impl Default for Config {
    fn default() -> Self {
        Self::new()
    }
}

impl Config {
    /// `RINGTAPE_TAGS`: adds a tag, which commands show and `--tag` chooses runs by. The variable
    /// adds more, and wins where it has the same key.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// let config = ringtape::Config::new().tag("version", env!("CARGO_PKG_VERSION")).tag("shard", 3);
    /// config.dir(folder.path()).init()?;
    /// # Ok::<(), ringtape::Error>(())
    /// ```
    pub fn tag(mut self, key: impl AsRef<str>, value: impl ToString) -> Self {
        self.tags.insert(key.as_ref().trim().to_owned(), value.to_string().trim().to_owned());
        self
    }

    /// The nanoseconds above which a span is slow.
    pub(crate) fn slow_above(&self) -> u64 {
        self.causes_above.as_nanos().min(i64::MAX as u128) as u64
    }

    /// The bytes of the ring that a thread gets unless it asks for another size.
    pub(crate) fn ring_len(&self) -> usize {
        ring_size::ring_len(self.ring_size)
    }
}
