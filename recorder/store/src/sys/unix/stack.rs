//! Leaving the alternate signal stack for a larger one.

use super::{memory::page_size, signal::BlockedSignals};
use std::{ops::Range, ptr};

const SPARE_LEN: usize = 256 << 10;

type Body<'a> = &'a mut dyn FnMut();

fn current() -> libc::stack_t {
    let mut stack = libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: the call writes one `stack_t`.
    unsafe { libc::sigaltstack(ptr::null(), &mut stack) };
    stack
}

/// The addresses of this thread's alternate signal stack, which may be none.
pub fn alternate_stack() -> Range<usize> {
    let stack = current();
    let len = if stack.ss_flags & libc::SS_DISABLE == 0 { stack.ss_size } else { 0 };
    stack.ss_sp.addr()..stack.ss_sp.addr().saturating_add(len)
}

/// Makes a stack the alternate one again when it is dropped.
struct Restore(libc::stack_t);

impl Drop for Restore {
    fn drop(&mut self) {
        self.0.ss_flags &= libc::SS_DISABLE;
        // SAFETY: the thread had this stack, or none, a moment ago.
        unsafe { libc::sigaltstack(&self.0, ptr::null_mut()) };
    }
}

/// Runs `body` on a new stack, and returns whether one could be had.
///
/// A thread that has left its alternate stack would take the next signal at the top of it, over
/// the frames in use. So signals are blocked, and the new stack stands in for it against faults.
pub fn on_spare_stack(body: Body<'_>) -> bool {
    let can_switch =
        cfg!(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")));
    let Some(mut memory) = can_switch.then(spare_stack).flatten() else { return false };
    let spare =
        libc::stack_t { ss_sp: memory.as_mut_ptr().cast(), ss_flags: 0, ss_size: SPARE_LEN };
    let _blocked = BlockedSignals::all_but_faults();
    let _restore = Restore(current());
    on_stack(&mut memory, &mut || {
        // SAFETY: the memory outlives `_restore`.
        unsafe { libc::sigaltstack(&spare, ptr::null_mut()) };
        body();
    });
    true
}

/// Runs `body` with `memory` as its stack, which must be large enough. Signals are blocked.
pub(in crate::sys) fn on_stack(memory: &mut [u8], mut body: Body<'_>) {
    extern "C-unwind" fn call(body: &mut Body<'_>) {
        body();
    }
    let top = memory.as_mut_ptr_range().end.map_addr(|end| end & !15);
    // SAFETY: the memory is this call's alone, and `top` is aligned.
    unsafe { switch(&mut body, call, top) };
}

/// Memory for a stack that is large enough to unwind on.
pub(in crate::sys) fn spare_stack() -> Option<memmap2::MmapMut> {
    let mut memory = memmap2::MmapMut::map_anon(SPARE_LEN).ok()?;
    // SAFETY: the page is ours, and is there to make an overflow fault.
    unsafe { libc::mprotect(memory.as_mut_ptr().cast(), page_size(), libc::PROT_NONE) };
    Some(memory)
}

type Call = extern "C-unwind" fn(&mut Body<'_>);

/// Calls `call` with the stack pointer at `top`. The directives let panics and backtraces pass.
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[unsafe(naked)]
unsafe extern "C-unwind" fn switch(body: &mut Body<'_>, call: Call, top: *mut u8) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rsp, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}

#[cfg(all(target_os = "linux", target_arch = "aarch64"))]
#[unsafe(naked)]
unsafe extern "C-unwind" fn switch(body: &mut Body<'_>, call: Call, top: *mut u8) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, #-16]!",
        "mov x29, sp",
        ".cfi_def_cfa x29, 16",
        ".cfi_offset x29, -16",
        ".cfi_offset x30, -8",
        "mov sp, x2",
        "blr x1",
        "mov sp, x29",
        "ldp x29, x30, [sp], #16",
        ".cfi_def_cfa sp, 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "ret",
        ".cfi_endproc",
    )
}

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
unsafe fn switch(body: &mut Body<'_>, call: Call, _: *mut u8) {
    call(body);
}
