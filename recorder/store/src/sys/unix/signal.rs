//! Fatal signals: absorbing those in our own mappings, observing the rest, and passing them on.

use super::{KeepErrno, guard};
use crate::sys::{FatalSignal, SignalObserver};
use libc::{c_int, c_void, siginfo_t, sigset_t};
use std::{
    mem, ptr,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

const FATAL: [(c_int, &str); 7] = [
    (libc::SIGBUS, "SIGBUS"),
    (libc::SIGSEGV, "SIGSEGV"),
    (libc::SIGILL, "SIGILL"),
    (libc::SIGFPE, "SIGFPE"),
    (libc::SIGABRT, "SIGABRT"),
    (libc::SIGTRAP, "SIGTRAP"),
    (libc::SIGSYS, "SIGSYS"),
];
/// Where `SIGABRT` is among the fatal signals.
const ABORT: usize = 4;

static EARLIER: [OnceLock<libc::sigaction>; FATAL.len()] = [const { OnceLock::new() }; FATAL.len()];
static OBSERVER: OnceLock<SignalObserver> = OnceLock::new();
/// Whether `SIGABRT` has its earlier action for now: see [`leave_aborts_alone`].
static LEAVES_ABORTS_ALONE: AtomicBool = AtomicBool::new(false);

/// Turns a `SIGBUS` inside a [`Mapping`](crate::mapping::Mapping) into the loss of that mapping.
pub fn guard_mappings() {
    install(0);
}

/// Guards the mappings, and tells `observer` of every other fatal signal before it takes its course.
pub fn observe_fatal_signals(observer: SignalObserver) {
    let _ = OBSERVER.set(observer);
    (0..FATAL.len()).for_each(install);
}

fn action_of(signal: c_int) -> libc::sigaction {
    // SAFETY: zeros are a valid `sigaction`, which the call fills in.
    unsafe {
        let mut action = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action
    }
}

/// Whether the process ignores `signal`, which the programs that it starts then do too.
pub fn is_ignored(signal: c_int) -> bool {
    action_of(signal).sa_sigaction == libc::SIG_IGN
}

fn is_observed(signal: c_int) -> bool {
    action_of(signal).sa_sigaction == handle as *const () as usize
}

/// Whether `signal` comes after its instruction, at least on some processors. The program then goes
/// on when the handler returns, and programs have handlers for just that.
fn is_trap(signal: c_int) -> bool {
    matches!(signal, libc::SIGTRAP | libc::SIGSYS)
}

fn is_handler(action: &libc::sigaction) -> bool {
    !matches!(action.sa_sigaction, libc::SIG_DFL | libc::SIG_IGN)
}

fn install(index: usize) {
    let (signal, earlier) = (FATAL[index].0, action_of(FATAL[index].0));
    // Such a handler stands in for forbidden system calls, which ours might make.
    if signal == libc::SIGSYS && is_handler(&earlier) || EARLIER[index].set(earlier).is_err() {
        return;
    }
    super::stay_loaded();
    take_over(signal, earlier);
}

fn take_over(signal: c_int, earlier: libc::sigaction) {
    let mut action = earlier;
    action.sa_sigaction = handle as *const () as usize;
    // The alternate stack is the only one there is after a stack overflow, but it is too small for
    // an earlier handler that did not ask for it.
    let inherited = match is_handler(&earlier) {
        true => earlier.sa_flags & (libc::SA_NODEFER | libc::SA_RESTART | libc::SA_ONSTACK),
        false => libc::SA_RESTART | libc::SA_ONSTACK,
    };
    action.sa_flags = libc::SA_SIGINFO | inherited;
    // SAFETY: the handler stays loaded and calls only what is safe in a handler.
    unsafe { libc::sigaction(signal, &action, ptr::null_mut()) };
}

extern "C" fn handle(number: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let _errno = KeepErrno::now();
    let Some(index) = FATAL.iter().position(|&(signal, _)| signal == number) else { return };
    let Some(earlier) = EARLIER[index].get() else { return };
    // SAFETY: `SA_SIGINFO` makes `info` valid, unless a later handler passes on none.
    let details = unsafe { info.as_ref() };
    // SAFETY: a fault has an address, and a signal that was sent has a sender.
    let (fault, is_own) = unsafe {
        let fault = details.filter(|info| is_fault(info)).map(|info| info.si_addr().addr());
        (fault, fault.is_some() || details.is_none_or(|info| info.si_pid() == libc::getpid()))
    };
    if number == libc::SIGBUS && fault.is_some_and(guard::absorb_fault) {
        return;
    }
    // The kernel spares pid 1 what others send it, unless it has a handler.
    let is_spared = earlier.sa_sigaction == libc::SIG_DFL && !is_own && std::process::id() == 1;
    // Some handlers that came later call the one that they found, and the program means to go on.
    let is_handled_later = is_trap(number) && !is_handler(earlier) && !is_observed(number);
    if is_spared || is_handled_later || earlier.sa_sigaction == libc::SIG_IGN && fault.is_none() {
        return;
    }
    let signal = describe(FATAL[index], fault, context);
    let (observer, is_repeated) = (OBSERVER.get(), fault.is_some() && !is_trap(number));

    if !is_handler(earlier) {
        if let Some(observer) = observer {
            (observer.fatal)(&signal);
        }
        // SAFETY: all these calls are safe in a handler. A fault comes again by itself, with its own
        // details.
        unsafe {
            libc::signal(number, libc::SIG_DFL);
            if is_trap(number) && fault.is_some() && std::process::id() == 1 {
                // The trap would have ended the process, but a signal that the process sends itself
                // does not.
                libc::_exit(128 + number);
            } else if !is_repeated {
                libc::raise(number);
            }
        }
        return;
    }
    let is_abort = number == libc::SIGABRT && is_own;
    // A second signal needs a frame of the kernel's and ours, after whatever the handler has taken.
    let is_cramped = alternate_stack().is_some_and(|(used, free)| free < used + (16 << 10));
    if let Some(observer) = observer {
        // While the signal is blocked, a signal that the handler raises waits until it has returned
        // here.
        let is_unblocked = earlier.sa_flags & libc::SA_NODEFER != 0;
        (observer.passed_on)(&signal, is_abort || is_cramped || is_unblocked);
        // Any sooner, another thread's `abort` would end the process before the backtrace is taken.
        if is_cramped && number != libc::SIGABRT {
            leave_aborts_alone();
        }
    }
    call(earlier, number, info, context);
    let Some(observer) = observer else { return };
    if is_cramped {
        observe_aborts_again();
    }
    // `abort` ends the process whatever its handler does, and so does a signal that comes again.
    let comes_again = is_repeated || is_pending(number);
    if is_abort {
        (observer.fatal)(&signal);
    } else if comes_again && action_of(number).sa_sigaction == libc::SIG_DFL {
        // Meanwhile other threads that fault must come here and wait, and not end the process.
        take_over(number, *earlier);
        (observer.fatal)(&signal);
        // SAFETY: the call is safe in a handler.
        unsafe { libc::signal(number, libc::SIG_DFL) };
    } else {
        (observer.survived)();
    }
}

fn describe(
    (number, name): (c_int, &'static str),
    fault: Option<usize>,
    context: *mut c_void,
) -> FatalSignal {
    let (address, (instruction, stack)) = (fault.unwrap_or(0) as u64, registers(context));
    // `int3` has run by then, and may have been the last instruction of its line or function.
    let has_run = cfg!(target_arch = "x86_64") && number == libc::SIGTRAP && fault.is_some();
    let is_access = matches!(number, libc::SIGSEGV | libc::SIGBUS) && address != instruction;
    FatalSignal {
        number,
        name,
        address,
        instruction: instruction.saturating_sub(has_run.into()),
        is_stack_overflow: is_access && address != 0 && is_beyond_the_stack(address, stack),
        blocked: blocked(context),
        context,
    }
}

/// Whether a fault at `address` is a thread with this stack pointer running out of stack.
fn is_beyond_the_stack(address: u64, stack: u64) -> bool {
    /// A call, a push or a probe reaches no further from the stack pointer.
    const NEAR: u64 = 4096 + 256;
    // Code without probes takes a large frame in one step, and then touches any part of it.
    #[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
    if address >= stack {
        return address - stack < 64 << 20 && !crate::sys::unwind::is_readable(stack);
    }
    address.abs_diff(stack) < NEAR
}

/// Takes our `SIGABRT` handler out of the way. Rust's handler aborts after a stack overflow, and
/// its alternate stack has no room for a second signal.
fn leave_aborts_alone() {
    if let Some(earlier) = EARLIER[ABORT].get().filter(|_| is_observed(libc::SIGABRT)) {
        // SAFETY: the action came from the system.
        unsafe { libc::sigaction(libc::SIGABRT, earlier, ptr::null_mut()) };
        LEAVES_ABORTS_ALONE.store(true, Relaxed);
    }
}

/// To be called once an earlier handler is known to be over, if it did not return.
pub fn observe_aborts_again() {
    if LEAVES_ABORTS_ALONE.swap(false, Relaxed)
        && let Some(&earlier) = EARLIER[ABORT].get()
        && action_of(libc::SIGABRT).sa_sigaction == earlier.sa_sigaction
    {
        take_over(libc::SIGABRT, earlier);
    }
}

/// How many bytes of the alternate stack are used and free, if this thread is on it.
fn alternate_stack() -> Option<(usize, usize)> {
    // SAFETY: zeros are a valid `stack_t`, which the call fills in.
    let stack = unsafe {
        let mut stack: libc::stack_t = mem::zeroed();
        libc::sigaltstack(ptr::null(), &mut stack);
        stack
    };
    let free = ptr::from_ref(&stack).addr().wrapping_sub(stack.ss_sp.addr()).min(stack.ss_size);
    (stack.ss_flags & libc::SS_ONSTACK != 0).then_some((stack.ss_size - free, free))
}

/// Whether this thread shows a sign of being in a handler of `signal`.
pub fn may_be_in_handler(signal: c_int) -> bool {
    // SAFETY: zeros are a valid set, which the first call fills in.
    let is_blocked = unsafe {
        let mut blocked = mem::zeroed();
        libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), &mut blocked);
        libc::sigismember(&blocked, signal) == 1
    };
    is_blocked || alternate_stack().is_some()
}

/// The fatal signals that were blocked where a handler interrupted the thread.
fn blocked(context: *mut c_void) -> u64 {
    let (context, mut bits) = (context.cast::<libc::ucontext_t>(), 0);
    for (signal, _) in FATAL {
        // SAFETY: a handler's third argument is a `ucontext_t`, unless a later handler passes on none.
        let is_blocked = unsafe {
            !context.is_null() && libc::sigismember(&raw const (*context).uc_sigmask, signal) == 1
        };
        bits |= u64::from(is_blocked) << signal;
    }
    bits
}

fn is_pending(signal: c_int) -> bool {
    // SAFETY: zeros are a valid set, which the first call fills in.
    unsafe {
        let mut pending = mem::zeroed();
        libc::sigpending(&mut pending) == 0 && libc::sigismember(&pending, signal) == 1
    }
}

fn call(action: &libc::sigaction, number: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the address is a handler of the kind that its flags say, called as the kernel would.
    unsafe {
        if action.sa_flags & libc::SA_RESETHAND != 0 {
            libc::signal(number, libc::SIG_DFL);
        }
        if action.sa_flags & libc::SA_SIGINFO != 0 {
            type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
            mem::transmute::<usize, Handler>(action.sa_sigaction)(number, info, context);
        } else {
            mem::transmute::<usize, extern "C" fn(c_int)>(action.sa_sigaction)(number);
        }
    }
}

/// Whether an instruction caused the signal, and nobody sent it.
fn is_fault(info: &siginfo_t) -> bool {
    #[cfg(target_os = "linux")]
    if (info.si_signo, info.si_code) == (libc::SIGBUS, libc::BUS_MCEERR_AO) {
        return false; // A warning of bad memory that nothing has touched yet.
    }
    // Senders have codes up to 0 on Linux, and from 0x10001 on macOS.
    info.si_signo != libc::SIGABRT && (1..0x10000).contains(&info.si_code)
}

/// The instruction that a handler has interrupted, and the stack pointer there; or zeros.
#[allow(unreachable_code)]
fn registers(context: *mut c_void) -> (u64, u64) {
    // SAFETY: a handler's third argument is a `ucontext_t`.
    let Some(context) = (unsafe { context.cast::<libc::ucontext_t>().as_ref() }) else {
        return (0, 0);
    };
    let _saved = &context.uc_mcontext;
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    return [libc::REG_RIP, libc::REG_RSP].map(|at| _saved.gregs[at as usize] as u64).into();
    #[cfg(all(target_os = "linux", target_arch = "aarch64"))]
    return (_saved.pc, _saved.sp);
    #[cfg(all(target_os = "linux", target_arch = "arm"))]
    return (_saved.arm_pc.into(), _saved.arm_sp.into());
    #[cfg(all(target_os = "macos", target_arch = "x86_64"))]
    // SAFETY: the kernel points this field at the saved registers.
    return unsafe { ((**_saved).__ss.__rip, (**_saved).__ss.__rsp) };
    #[cfg(all(target_os = "macos", target_arch = "aarch64"))]
    // SAFETY: the kernel points this field at the saved registers.
    return unsafe { ((**_saved).__ss.__pc, (**_saved).__ss.__sp) };
    (0, 0)
}

/// Blocks signals on this thread until it is dropped.
pub struct BlockedSignals {
    before: sigset_t,
    discard_broken_pipe: bool,
}

impl BlockedSignals {
    fn block(choose: impl FnOnce(*mut sigset_t), discard_broken_pipe: bool) -> Self {
        // Unoptimised, each `mem::zeroed` would take several sets' worth of a handler's stack.
        // SAFETY: zeros are a valid set.
        const EMPTY: sigset_t = unsafe { mem::zeroed() };
        let (mut chosen, mut before) = (EMPTY, EMPTY);
        choose(&mut chosen);
        // SAFETY: the calls read and write these two sets.
        let was_blocked = unsafe {
            libc::pthread_sigmask(libc::SIG_BLOCK, &chosen, &mut before);
            libc::sigismember(&before, libc::SIGPIPE) == 1
        };
        Self { before, discard_broken_pipe: discard_broken_pipe && !was_blocked }
    }

    /// Blocks all signals but those that instructions raise: the kernel kills a thread that blocks one
    /// of those.
    pub fn all_but_faults() -> Self {
        // SAFETY: `set` is a valid set.
        let choose = |set| unsafe {
            libc::sigfillset(set);
            for (signal, _) in &FATAL {
                libc::sigdelset(set, *signal);
            }
        };
        Self::block(choose, false)
    }

    /// Blocks `SIGPIPE`, which is discarded if it comes meanwhile.
    pub(super) fn broken_pipe() -> Self {
        // SAFETY: `set` is a valid set.
        Self::block(|set| _ = unsafe { libc::sigaddset(set, libc::SIGPIPE) }, true)
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        // SAFETY: zeros are a valid set, and the calls only read the sets and the time.
        unsafe {
            if self.discard_broken_pipe && is_pending(libc::SIGPIPE) {
                let mut pipe = mem::zeroed();
                libc::sigaddset(&mut pipe, libc::SIGPIPE);
                // A signal that was sent to the process may be gone by now, so this must not wait.
                #[cfg(target_os = "linux")]
                libc::sigtimedwait(&pipe, ptr::null_mut(), &mem::zeroed());
                #[cfg(not(target_os = "linux"))]
                libc::sigwait(&pipe, &mut 0);
            }
            libc::pthread_sigmask(libc::SIG_SETMASK, &self.before, ptr::null_mut());
        }
    }
}
