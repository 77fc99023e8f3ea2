//! Sampling a running thread by the kernel's records, which hold its registers and the top of its
//! stack. It needs no signal, but has no samples of the time inside system calls.

use super::Sandbox;
use crate::sys::{
    CallStack, LockedMemory, page_size,
    schedule::perf_event::{Attributes, RECORD_SAMPLE, RecordRing},
    unwind::walk_sampled,
};
use ringtape_format::backtrace::StackEnd;

const COUNT_TASK_CLOCK: u64 = 1;
const SAMPLE_REGISTERS: u64 = 1 << 12;
const SAMPLE_STACK: u64 = 1 << 13;
/// How much of the stack a sample has, and the ring, which holds four samples.
const STACK_BYTES: u32 = 32_000;
const RING_BYTES: usize = 128 << 10;

/// The registers that are asked for, by the kernel's numbers, and where in a sample each lies that
/// DWARF numbers from 0. The instruction pointer is the last.
#[cfg(target_arch = "x86_64")]
const REGISTERS: (u64, &[usize]) =
    (0xff_01ff, &[0, 3, 2, 1, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16, 8]);
#[cfg(target_arch = "aarch64")]
const REGISTERS: (u64, &[usize]) = (
    (1 << 33) - 1,
    &[
        0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24,
        25, 26, 27, 28, 29, 30, 31, 32,
    ],
);

/// Samples one thread until it is dropped.
pub struct PerfSampler {
    ring: RecordRing,
    /// How many bytes of records have been taken.
    tail: u64,
    _share: LockedMemory,
}

impl PerfSampler {
    /// A sampler that takes a sample after each `period` nanoseconds on a core. The caller knows that
    /// the sandbox allowed `perf_event_open` when the run began.
    pub fn open(tid: u32, period: u64, sandbox: Sandbox) -> Option<Self> {
        if !sandbox.still_holds_here() {
            return None;
        }
        let _share = LockedMemory::for_samples(page_size() + RING_BYTES)?;
        let event = Attributes {
            config: COUNT_TASK_CLOCK,
            sample_period: period,
            sample_type: SAMPLE_REGISTERS | SAMPLE_STACK,
            user_registers: REGISTERS.0,
            user_stack: STACK_BYTES,
            ..Attributes::default()
        };
        let ring = RecordRing::open(event, tid, RING_BYTES, libc::PROT_READ | libc::PROT_WRITE);
        Some(Self { ring: ring.ok()?, tail: 0, _share })
    }

    /// The samples since the last call.
    pub fn take(&mut self) -> Vec<CallStack> {
        let (head, mut stacks) = (self.ring.head(), Vec::new());
        std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
        while self.tail < head {
            let header = self.ring.word(self.tail);
            if header as u32 == RECORD_SAMPLE {
                stacks.extend(self.unwind(self.tail + 8));
            }
            self.tail += (header >> 48).max(8);
        }
        // SAFETY: the ring was opened for writing.
        unsafe { self.ring.release(self.tail) };
        stacks
    }

    /// Unwinds a sample. It holds the kind of its registers, the registers, the length of the stack's
    /// copy, that copy, and how many bytes of the copy are filled.
    fn unwind(&self, sample: u64) -> Option<CallStack> {
        const REGISTERS_OF_64_BITS: u64 = 2;
        if self.ring.word(sample) != REGISTERS_OF_64_BITS {
            return None;
        }
        let register = |&at: &usize| self.ring.word(sample + 8 + 8 * at as u64);
        let registers = Vec::from_iter(REGISTERS.1.iter().map(register));
        let (&instruction, registers) = registers.split_last()?;
        let stack = sample + 8 * (REGISTERS.1.len() as u64 + 2);
        let room = self.ring.word(stack - 8);
        let (filled, mut is_cut) = (self.ring.word(stack + room).min(room), false);
        let read = &mut |offset: u64| {
            // Below the stack pointer lie only registers that an epilogue has restored.
            is_cut |= (filled..1 << 32).contains(&offset);
            (offset < filled && offset.is_multiple_of(8)).then(|| self.ring.word(stack + offset))
        };
        let mut calls =
            CallStack::from_outside(|visit| walk_sampled(registers, instruction, read, visit));
        if is_cut && calls.end == StackEnd::Broken {
            calls.end = StackEnd::Cut;
        }
        Some(calls)
    }
}
