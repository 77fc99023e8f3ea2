//! The kernel's records of one thread's context switches and page faults: `perf_event_open`.
//!
//! Each kind has a ring of its own, so a burst of faults cannot overwrite the switches, and all
//! records in a ring have one length, so the nth is found without a walk.

use super::{
    LockedMemory, Switch,
    perf_event::{Attributes, RECORD_SAMPLE, RecordRing, kernel_version},
};
use crate::sys::{self, page_size};
use std::io;

const COUNT_PAGE_FAULTS: u64 = 2;
const COUNT_DUMMY: u64 = 9;
const SAMPLE_TIME: u64 = 1 << 2;
const SAMPLE_CPU: u64 = 1 << 7;
const SAMPLE_ID_ALL: u64 = 1 << 18;
const CONTEXT_SWITCH: u64 = 1 << 26;

const RECORD_SWITCH: u32 = 14;
const MISC_SWITCH_OUT: u16 = 1 << 13;
/// Since Linux 4.17.
const MISC_PREEMPTED: u16 = 1 << 14;

/// Room for 341 stretches off the core, and for 512 faults. It counts as locked memory.
const SWITCH_BYTES: usize = 16 << 10;
const FAULT_BYTES: usize = 8 << 10;

/// The records of the thread that opened them. A forked child lacks the mappings, and must forget this
/// value.
pub struct KernelRecords {
    switches: FixedRecords<3>,
    faults: FixedRecords<2>,
    opened_at: u64,
    _share: LockedMemory,
}

impl KernelRecords {
    /// Starts the records. It keeps no descriptor, and does not allocate.
    pub fn open() -> io::Result<Self> {
        // An older kernel would show each preemption as a sleep.
        if kernel_version() < (4, 17) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let switches = Attributes {
            config: COUNT_DUMMY,
            sample_type: SAMPLE_TIME | SAMPLE_CPU,
            flags: CONTEXT_SWITCH | SAMPLE_ID_ALL,
            ..Attributes::default()
        };
        let faults = Attributes {
            config: COUNT_PAGE_FAULTS,
            sample_period: 1,
            sample_type: SAMPLE_TIME,
            ..Attributes::default()
        };
        let bytes = [SWITCH_BYTES, FAULT_BYTES].map(|len| page_size() + len.max(page_size()));
        let share = LockedMemory::for_records(bytes.iter().sum());
        let _share = share.ok_or(io::ErrorKind::OutOfMemory)?;
        let switches = FixedRecords::open(switches, SWITCH_BYTES)?;
        let faults = FixedRecords::open(faults, FAULT_BYTES)?;
        Ok(Self { switches, faults, opened_at: sys::now(sys::Clock::Monotonic), _share })
    }

    /// When the records began, on the monotonic clock.
    pub fn opened_at(&self) -> u64 {
        self.opened_at
    }

    /// How many switches there have been. They alternate, and the first is a switch out.
    pub fn switch_count(&self) -> u64 {
        self.switches.count()
    }

    /// One switch, unless it is overwritten.
    pub fn switch(&self, index: u64) -> Option<Switch> {
        let [head, time, core] = self.switches.get(index, RECORD_SWITCH)?;
        let has = |bit| (head >> 32) as u16 & bit != 0;
        let (is_out, is_preempted) = (has(MISC_SWITCH_OUT), has(MISC_PREEMPTED));
        Some(Switch { time, core: core as u32, is_out, is_preempted })
    }

    /// How many faults the thread's own code has caused. Those inside system calls are left out.
    pub fn fault_count(&self) -> u64 {
        self.faults.count()
    }

    /// When one fault began, on the monotonic clock, unless it is overwritten.
    pub fn fault_time(&self, index: u64) -> Option<u64> {
        self.faults.get(index, RECORD_SAMPLE).map(|[_, time]| time)
    }
}

/// Records of `WORDS` words, of which the kernel overwrites the oldest. It writes only while this
/// thread is interrupted, so order among loads is enough.
struct FixedRecords<const WORDS: usize>(RecordRing);

impl<const WORDS: usize> FixedRecords<WORDS> {
    fn open(event: Attributes, len: usize) -> io::Result<Self> {
        RecordRing::open(event, 0, len, libc::PROT_READ).map(Self)
    }

    fn count(&self) -> u64 {
        self.0.head() / (WORDS as u64 * 8)
    }

    fn get(&self, index: u64, kind: u32) -> Option<[u64; WORDS]> {
        let offset = index.checked_mul(WORDS as u64 * 8)?;
        let word = |at: usize| self.0.word(offset.wrapping_add(at as u64 * 8));
        let words: [u64; WORDS] = std::array::from_fn(word);
        let is_there = (1..=self.0.len as u64).contains(&self.0.head().checked_sub(offset)?);
        (is_there && words[0] as u32 == kind && words[0] >> 48 == WORDS as u64 * 8).then_some(words)
    }
}
