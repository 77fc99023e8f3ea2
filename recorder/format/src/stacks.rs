//! The stacks of overdue spans, kept outside the rings: a slot for each distinct stack of each span.
//! Only the watcher thread writes them.

use crate::{
    backtrace::{FRAME_LEN, StackEnd},
    layout::block,
    link::Link,
    severe::page::Contents,
    value::{StackFrame, frames},
    wire::{Malformed, Put, Reader},
    word::{self, Word},
};
use std::ops::Range;
use zerocopy::{FromBytes, IntoBytes};

/// The bytes of a block.
pub const BLOCK_LEN: usize = 64 << 10;
/// The words of a slot.
pub const SLOT_WORDS: usize = 128;
/// The most frames that a slot keeps.
pub const MAX_FRAMES: usize = (SLOT_WORDS - FRAMES) * 8 / FRAME_LEN;
/// The most bytes that a slot keeps of a file's name.
pub const MAX_FILE_LEN: usize = (FILE.end - FILE.start) * 8;

/// Guards the other words, and is zero in a free slot.
const STAMP: usize = 0;
const SPAN: usize = 1;
const THREAD: usize = 3;
/// The state, why the stack ends, and the number of frames.
const SHAPE: usize = 4;
const FIRST: usize = 5;
const LAST: usize = 6;
const SAMPLES: usize = 7;
const TIME: usize = 8;
const CALL: Range<usize> = 9..12;
const FILE: Range<usize> = 12..28;
const FRAMES: usize = 28;

/// What a thread was doing when its stack was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ThreadState {
    /// The thread was on a core.
    Running = 1,
    /// The thread slept, or waited in the kernel.
    Blocked = 2,
}

impl ThreadState {
    /// The word that JSON has for the state.
    pub const fn as_str(self) -> &'static str {
        if matches!(self, Self::Running) { "running" } else { "blocked" }
    }

    fn from_code(code: u8) -> Option<Self> {
        [Self::Running, Self::Blocked].into_iter().find(|&state| state as u8 == code)
    }
}

/// Why some stacks were not taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// There is no unwinder for this system.
    Platform,
    /// The watcher could not be started.
    NoThread,
    /// The files in `/proc` that describe a thread could not be read.
    Proc,
    /// A seccomp filter forbids the calls, or may do so.
    Seccomp,
    /// The kernel's CPU timers may interrupt a system call.
    OldKernel,
    /// The program handles or blocks the timer's signal.
    SignalInUse,
    /// The file had no room.
    NoRoom,
    /// The system refused a timer.
    NoTimer,
    /// The program makes calls that even a timer on the CPU clock could interrupt.
    WouldInterrupt,
    /// A seccomp filter may forbid the watcher.
    ThreadMayBeForbidden,
}

impl Obstacle {
    const ALL: [Self; 10] = {
        use Obstacle::*;
        [
            Platform,
            NoThread,
            Proc,
            Seccomp,
            OldKernel,
            SignalInUse,
            NoRoom,
            NoTimer,
            WouldInterrupt,
            ThreadMayBeForbidden,
        ]
    };

    /// The obstacle's bit in [`STACK_OBSTACLES`](crate::layout::control::STACK_OBSTACLES).
    pub const fn bit(self) -> u64 {
        1 << self as u32
    }

    fn all_in(bits: u64) -> Vec<Self> {
        Self::ALL.into_iter().filter(|it| bits & it.bit() != 0).collect()
    }

    /// What is missing and why, for a user.
    pub const fn explanation(self) -> &'static str {
        match self {
            Self::Platform => "no stacks: they need Linux on x86-64 or aarch64",
            Self::NoThread => "no stacks: the thread that takes them could not be started",
            Self::Proc => {
                "stacks are missing: /proc/self/task could not be read, as after a change of user, \
                 under gVisor, or with no free descriptor"
            }
            Self::Seccomp => {
                "stacks are missing: a seccomp filter forbids the calls that take them, or was \
                 added after init"
            }
            Self::OldKernel => {
                "no stacks of running threads: without perf_event_open they need Linux 5.10, or \
                 5.16 on aarch64"
            }
            Self::SignalInUse => {
                "stacks of running threads are missing: without perf_event_open they need SIGURG, \
                 which the program handles or blocks"
            }
            Self::NoRoom => "stacks are missing: the file had no room; raise RINGTAPE_MAX_SIZE",
            Self::WouldInterrupt => {
                "no stacks of running threads: without perf_event_open they need a signal, which \
                 could interrupt the program's io_uring or KVM calls"
            }
            Self::ThreadMayBeForbidden => {
                "no stacks: a seccomp filter may forbid the thread that takes them; \
                 RINGTAPE_STACKS_ABOVE=3ms starts it"
            }
            Self::NoTimer => {
                "stacks of running threads are missing: perf_event_open and timer_create both failed"
            }
        }
    }
}

/// One distinct stack of one overdue span or poll.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SampledStack {
    /// Tells this entry from all others of its run. It stays the same as samples are added.
    pub stamp: u64,
    /// The span. Its entries include the time in spans inside it on the same thread.
    pub span: Link,
    /// The thread's serial number.
    pub serial: u32,
    /// The system's id for the thread.
    pub tid: u32,
    /// What the thread was doing.
    pub state: ThreadState,
    /// When the first sample was taken, on the monotonic clock.
    pub first: u64,
    /// When the last sample was taken.
    pub last: u64,
    /// How many samples there were.
    pub samples: u64,
    /// An estimate of the nanoseconds that the samples stand for.
    pub time: u64,
    /// The system call that the thread was blocked in, or nothing.
    pub call: String,
    /// The file or socket of that call's descriptor, or nothing.
    pub file: String,
    /// The frames, innermost first. There may be none.
    pub frames: Vec<StackFrame>,
    /// Why there are no more frames.
    pub end: StackEnd,
}

/// The slots of a `KEPT` block, which has none unless it holds stacks.
pub fn slots<W: Word>(block: &[W]) -> &[[W; SLOT_WORDS]] {
    let is_for_stacks = Contents::of(block) == Some(Contents::Stacks);
    block.get(block::HEAD_WORDS..).filter(|_| is_for_stacks).unwrap_or_default().as_chunks().0
}

/// Puts an entry in a slot, in place of any other.
pub fn fill<W: Word>(slot: &[W; SLOT_WORDS], stack: &SampledStack) {
    let [number, origin]: [u64; 2] = zerocopy::transmute!(stack.span);
    let frames = &stack.frames[..stack.frames.len().min(MAX_FRAMES)];
    let mut bytes = [[0; FRAME_LEN]; MAX_FRAMES];
    bytes.iter_mut().zip(frames).for_each(|(to, frame)| *to = frame.to_bytes());
    word::write_guarded(&slot[STAMP], stack.stamp, || {
        slot[SPAN].set(number);
        slot[SPAN + 1].set(origin);
        slot[THREAD].set(u64::from(stack.serial) | u64::from(stack.tid) << 32);
        slot[SHAPE].set(stack.state as u64 | (stack.end as u64) << 8 | (frames.len() as u64) << 16);
        slot[FIRST].set(stack.first);
        set_counts(slot, stack.last, stack.samples, stack.time);
        word::store_bytes(&slot[CALL], stack.call.as_bytes());
        word::store_bytes(&slot[FILE], stack.file.as_bytes());
        word::store_bytes(&slot[FRAMES..], bytes.as_flattened());
    });
}

/// Brings a slot's counts up to date. The guard stays, so a kill meanwhile cannot lose the entry.
pub fn set_counts<W: Word>(slot: &[W; SLOT_WORDS], last: u64, samples: u64, time: u64) {
    slot[LAST].set(last);
    slot[SAMPLES].set(samples);
    slot[TIME].set(time);
}

/// What a slot holds, unless it is free or changes meanwhile.
pub fn read<W: Word>(slot: &[W; SLOT_WORDS]) -> Option<SampledStack> {
    let (stamp, words) = word::read_guarded(&slot[STAMP], || slot.each_ref().map(W::get))?;
    let text = |range: Range<usize>| {
        let bytes = words[range].as_bytes().split(|&byte| byte == 0).next();
        String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned()
    };
    let count = usize::from((words[SHAPE] >> 16) as u16);
    Some(SampledStack {
        stamp,
        span: zerocopy::transmute!([words[SPAN], words[SPAN + 1]]),
        serial: words[THREAD] as u32,
        tid: (words[THREAD] >> 32) as u32,
        state: ThreadState::from_code(words[SHAPE] as u8)?,
        first: words[FIRST],
        last: words[LAST],
        samples: words[SAMPLES],
        time: words[TIME],
        call: text(CALL),
        file: text(FILE),
        frames: frames(words[FRAMES..].as_bytes()).take(count).collect(),
        end: StackEnd::from_code(words[SHAPE] >> 8 & 0xff)?,
    })
}

/// A run's stacks at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stacks {
    /// The stacks, oldest first.
    pub sampled: Vec<SampledStack>,
    /// Why other stacks were not taken.
    pub obstacles: Vec<Obstacle>,
}

impl Stacks {
    /// The stacks in a run's `KEPT` blocks. `obstacles` is the control word of that name.
    pub fn of<'a, W: Word + 'a>(blocks: impl Iterator<Item = &'a [W]>, obstacles: u64) -> Self {
        let mut sampled = Vec::from_iter(blocks.flat_map(slots).filter_map(read));
        sampled.sort_by_key(|stack| stack.stamp);
        Self { sampled, obstacles: Obstacle::all_in(obstacles) }
    }

    /// Appends the stacks to `out`.
    pub fn write(&self, out: &mut Vec<u8>) {
        out.put_packed(self.obstacles.iter().fold(0, |bits, it| bits | it.bit()));
        out.put_packed(self.sampled.len() as u64);
        for stack in &self.sampled {
            let &SampledStack { stamp, serial, tid, first, last, samples, time, .. } = stack;
            out.put(stack.span.as_bytes());
            for number in [stamp, serial.into(), tid.into(), first, last, samples, time] {
                out.put_packed(number);
            }
            out.put(&[stack.state as u8, stack.end as u8]);
            out.put_bytes(stack.call.as_bytes());
            out.put_bytes(stack.file.as_bytes());
            out.put_bytes(&Vec::from_iter(stack.frames.iter().flat_map(|it| it.to_bytes())));
        }
    }

    /// Reads what [`write`](Self::write) wrote, or none if nothing is left.
    pub fn read(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        if reader.0.is_empty() {
            return Ok(Self::default());
        }
        let obstacles = Obstacle::all_in(reader.packed()?);
        let sampled = reader.list(|reader| {
            let span = Link::read_from_bytes(reader.take(size_of::<Link>())?);
            Ok(SampledStack {
                span: span.or(Err(Malformed::SHORT))?,
                stamp: reader.packed()?,
                serial: reader.number()?,
                tid: reader.number()?,
                first: reader.packed()?,
                last: reader.packed()?,
                samples: reader.packed()?,
                time: reader.packed()?,
                state: ThreadState::from_code(reader.u8()?).ok_or(Malformed::SHORT)?,
                end: StackEnd::from_code(reader.u8()?.into()).ok_or(Malformed::SHORT)?,
                call: reader.string()?,
                file: reader.string()?,
                frames: frames(reader.bytes()?).take(MAX_FRAMES).collect(),
            })
        })?;
        Ok(Self { sampled, obstacles })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::AtomicU64;

    #[test]
    fn an_entry_is_the_same_from_a_slot_and_from_an_archive() {
        let block = Vec::from_iter((0..BLOCK_LEN / 8).map(|_| AtomicU64::new(0)));
        Contents::Stacks.format(&block, 1);
        let stack = SampledStack {
            stamp: 9,
            span: Link::new(2, 77, 5),
            serial: 3,
            tid: 4242,
            state: ThreadState::Blocked,
            first: 10,
            last: 20,
            samples: 2,
            time: 3000,
            call: "fdatasync".into(),
            file: "x".repeat(MAX_FILE_LEN),
            frames: (0..MAX_FRAMES as u64)
                .map(|address| StackFrame { module: 1, address })
                .collect(),
            end: StackEnd::Cut,
        };
        fill(&slots(&block)[62], &stack);
        let stacks = Stacks::of([&block[..]].into_iter(), Obstacle::NoRoom.bit());
        assert_eq!(stacks, Stacks { sampled: vec![stack], obstacles: vec![Obstacle::NoRoom] });
        let mut bytes = Vec::new();
        stacks.write(&mut bytes);
        assert_eq!(Stacks::read(&mut Reader(&bytes)).ok(), Some(stacks));
    }
}
