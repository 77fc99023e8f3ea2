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

const FATAL: [(c_int, &str); 5] = [
    (libc::SIGBUS, "SIGBUS"),
    (libc::SIGSEGV, "SIGSEGV"),
    (libc::SIGILL, "SIGILL"),
    (libc::SIGFPE, "SIGFPE"),
    (libc::SIGABRT, "SIGABRT"),
];
/// Where `SIGABRT` is among them.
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

fn is_handler(action: &libc::sigaction) -> bool {
    !matches!(action.sa_sigaction, libc::SIG_DFL | libc::SIG_IGN)
}

fn install(index: usize) {
    let (signal, earlier) = (FATAL[index].0, action_of(FATAL[index].0));
    if EARLIER[index].set(earlier).is_err() {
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
    // SAFETY: the handler stays loaded and calls only what is safe in one.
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
    if is_spared || earlier.sa_sigaction == libc::SIG_IGN && fault.is_none() {
        return;
    }
    let (name, address) = (FATAL[index].1, fault.unwrap_or(0) as u64);
    let (instruction, blocked) = (instruction(context), blocked(context));
    let signal = FatalSignal { number, name, address, instruction, blocked, context };
    let observer = OBSERVER.get();

    if !is_handler(earlier) {
        observer.inspect(|observer| (observer.fatal)(&signal));
        // SAFETY: both are safe in a handler. A fault comes again by itself, with its own details.
        unsafe {
            libc::signal(number, libc::SIG_DFL);
            if fault.is_none() {
                libc::raise(number);
            }
        }
        return;
    }
    let is_abort = number == libc::SIGABRT && is_own;
    // A second signal needs a frame of the kernel's and ours, after whatever the handler has taken.
    let is_cramped = alternate_stack().is_some_and(|(used, free)| free < used + (16 << 10));
    if let Some(observer) = observer {
        if is_cramped && number != libc::SIGABRT {
            leave_aborts_alone();
        }
        // While the signal is blocked, one that the handler raises waits until it has returned here.
        let is_unblocked = earlier.sa_flags & libc::SA_NODEFER != 0;
        (observer.passed_on)(&signal, is_abort || is_cramped || is_unblocked);
    }
    call(earlier, number, info, context);
    let Some(observer) = observer else { return };
    if is_cramped {
        observe_aborts_again();
    }
    // `abort` ends the process whatever its handler does, and so does a signal that comes again.
    let comes_again = fault.is_some() || is_pending(number);
    if is_abort || comes_again && action_of(number).sa_sigaction == libc::SIG_DFL {
        (observer.fatal)(&signal);
    } else {
        (observer.survived)();
    }
}

/// Takes our `SIGABRT` handler out of the way. Rust's handler aborts after a stack overflow, and
/// its alternate stack has no room for a second signal.
fn leave_aborts_alone() {
    let is_ours = action_of(libc::SIGABRT).sa_sigaction == handle as *const () as usize;
    if let Some(earlier) = EARLIER[ABORT].get().filter(|_| is_ours) {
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

#[allow(unreachable_code)]
fn instruction(context: *mut c_void) -> u64 {
    // SAFETY: a handler's third argument is a `ucontext_t`.
    let Some(_context) = (unsafe { context.cast::<libc::ucontext_t>().as_ref() }) else { return 0 };
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    return _context.uc_mcontext.gregs[libc::REG_RIP as usize] as u64;
    #[cfg(all(target_os = "linux", target_arch = "aarch64"))]
    return _context.uc_mcontext.pc;
    #[cfg(all(target_os = "linux", target_arch = "arm"))]
    return _context.uc_mcontext.arm_pc.into();
    #[cfg(all(target_os = "macos", target_arch = "x86_64"))]
    // SAFETY: the kernel points it at the saved registers.
    return unsafe { (*_context.uc_mcontext).__ss.__rip };
    #[cfg(all(target_os = "macos", target_arch = "aarch64"))]
    // SAFETY: the kernel points it at the saved registers.
    return unsafe { (*_context.uc_mcontext).__ss.__pc };
    0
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

    /// All but those that instructions raise: the kernel kills a thread that blocks one of those.
    pub fn all_but_faults() -> Self {
        // SAFETY: `set` is a valid set.
        let choose = |set| unsafe {
            libc::sigfillset(set);
            libc::sigdelset(set, libc::SIGTRAP);
            libc::sigdelset(set, libc::SIGSYS);
            for (signal, _) in &FATAL {
                libc::sigdelset(set, *signal);
            }
        };
        Self::block(choose, false)
    }

    /// `SIGPIPE`, which is discarded if it comes meanwhile.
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
                // One that was sent to the process may be gone by now, so this must not wait.
                #[cfg(target_os = "linux")]
                libc::sigtimedwait(&pipe, ptr::null_mut(), &mem::zeroed());
                #[cfg(not(target_os = "linux"))]
                libc::sigwait(&pipe, &mut 0);
            }
            libc::pthread_sigmask(libc::SIG_SETMASK, &self.before, ptr::null_mut());
        }
    }
}
