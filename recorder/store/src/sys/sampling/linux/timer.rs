//! Sampling a running thread by a timer on its CPU clock, whose signal it handles itself.
//!
//! With `CONFIG_POSIX_CPU_TIMERS_TASK_WORK` the kernel fires such a timer on the thread's way back to
//! its own code. So the signal is never pending inside a system call, and none fails with `EINTR`.
//! The signal is `SIGURG`, which is ignored by default: one that comes late harms nothing.

use super::{
    Sandbox, cpu_clock, read_text,
    sandbox::{field, status_of},
};
use crate::sys::{
    CallStack, KeepErrno, Witness,
    schedule::perf_event::kernel_version,
    thread_id,
    unix::{on_stack, spare_stack},
    unwind::walk_interrupted,
};
use libc::{c_int, c_void};
use ringtape_format::stacks::Obstacle;
use std::{
    mem, ptr,
    rc::Rc,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

const SIGNAL: c_int = libc::SIGURG;
/// From this version on, the kernel always has that option.
const SAFE_KERNEL: (u32, u32) = if cfg!(target_arch = "x86_64") { (5, 10) } else { (5, 16) };
/// How long a look at the process's mappings holds.
const MAPPINGS_HOLD: Duration = Duration::from_secs(1);

/// Where a handler leaves its sample. Both sides only try the lock, so neither ever waits.
struct SampleSlot {
    /// The thread that is to fill the slot.
    tid: u32,
    witness: fn() -> Witness,
    /// The handler unwinds on this, as an alternate signal stack is too small.
    stack: memmap2::MmapMut,
    sample: Option<(CallStack, Witness)>,
}

const SLOT_COUNT: usize = 16;
static SLOTS: [Mutex<Option<Box<SampleSlot>>>; SLOT_COUNT] = [const { Mutex::new(None) }; _];
/// By slot: whether a handler has finished with it. Until then the watcher keeps off its lock.
static IS_FILLED: [AtomicBool; SLOT_COUNT] = [const { AtomicBool::new(false) }; _];

/// Starts the timers of one watcher.
pub struct CpuTimers {
    sandbox: Sandbox,
    witness: fn() -> Witness,
    /// What rules timers out for good.
    obstacle: Option<Obstacle>,
    /// A token for each slot. A timer shares the token of its slot.
    tokens: [Rc<()>; SLOT_COUNT],
    handler: std::rc::Weak<SigurgHandler>,
    mappings_seen: Option<Instant>,
}

/// Takes one sample, at the next tick of the kernel's clock that finds its thread on a core.
pub struct CpuTimer {
    id: c_int,
    slot: usize,
    sandbox: Sandbox,
    _shares: (Rc<()>, Rc<SigurgHandler>),
}

impl CpuTimers {
    /// What rules timers out, if anything does. Under a filter it forks, which is cheapest early on.
    pub fn obstacle(sandbox: Sandbox) -> Option<Obstacle> {
        if kernel_version() < SAFE_KERNEL {
            return Some(Obstacle::OldKernel);
        }
        let try_calls = || arm(thread_id(), 0).into_iter().for_each(delete);
        (!sandbox.survives(try_calls)).then_some(Obstacle::Seccomp)
    }

    /// `witness` is called in the signal's handler.
    pub fn new(sandbox: Sandbox, obstacle: Option<Obstacle>, witness: fn() -> Witness) -> Self {
        let (tokens, handler) = Default::default();
        Self { sandbox, witness, obstacle, tokens, handler, mappings_seen: None }
    }

    /// Starts a timer on a thread. `None` if too many timers are running.
    pub fn start(&mut self, tid: u32) -> Result<Option<CpuTimer>, Obstacle> {
        self.look_at_mappings();
        self.obstacle.map_or(Ok(()), Err)?;
        let status = status_of(tid).ok_or(Obstacle::Proc)?;
        if !self.sandbox.still_holds(&status) {
            return Err(Obstacle::Seccomp);
        }
        // A blocked signal would stay pending, and then end a `ppoll` or a `sigwait`.
        let blocked = field(&status, "SigBlk").and_then(|it| u64::from_str_radix(it, 16).ok());
        if blocked.is_none_or(|bits| bits >> (SIGNAL - 1) & 1 == 1)
            || !SigurgHandler::may_be_installed()
        {
            return Err(Obstacle::SignalInUse);
        }
        let mut free = (0..SLOT_COUNT).filter(|&slot| Rc::strong_count(&self.tokens[slot]) == 1);
        let Some((slot, mut guard)) =
            free.find_map(|slot| Some((slot, SLOTS[slot].try_lock().ok()?)))
        else {
            return Ok(None);
        };
        let stack =
            guard.take().map(|old| old.stack).or_else(spare_stack).ok_or(Obstacle::NoTimer)?;
        *guard = Some(Box::new(SampleSlot { tid, witness: self.witness, stack, sample: None }));
        IS_FILLED[slot].store(false, Relaxed);
        drop(guard);
        let handler = self.handler.upgrade().or_else(|| SigurgHandler::install().map(Rc::new));
        let handler = handler.ok_or(Obstacle::SignalInUse)?;
        self.handler = Rc::downgrade(&handler);
        let id = arm(tid, slot).ok_or(Obstacle::NoTimer)?;
        let _shares = (self.tokens[slot].clone(), handler);
        Ok(Some(CpuTimer { id, slot, sandbox: self.sandbox, _shares }))
    }

    /// `io_uring_enter` and `KVM_RUN` fire timers without returning, and would then see the signal.
    fn look_at_mappings(&mut self) {
        if self.obstacle.is_none()
            && self.mappings_seen.is_none_or(|at| at.elapsed() > MAPPINGS_HOLD)
        {
            let mappings = read_text("/proc/thread-self/maps").unwrap_or_default();
            let is_risky = mappings.contains("[io_uring]") || mappings.contains(":kvm-vcpu");
            self.obstacle = is_risky.then_some(Obstacle::WouldInterrupt);
            self.mappings_seen = Some(Instant::now());
        }
    }
}

impl CpuTimer {
    /// The sample, once it has been taken.
    pub fn take(&mut self) -> Option<(CallStack, Witness)> {
        if !IS_FILLED[self.slot].load(Relaxed) {
            return None;
        }
        SLOTS[self.slot].try_lock().ok()?.as_mut()?.sample.take()
    }
}

impl Drop for CpuTimer {
    fn drop(&mut self) {
        if self.sandbox.still_holds_here() {
            delete(self.id);
        }
    }
}

/// Makes a timer that expires at once. It calls the kernel directly, as musl's timers and those of
/// glibc before 2.34 need more than a forked child may do.
fn arm(tid: u32, slot: usize) -> Option<c_int> {
    let mut id: c_int = 0;
    // SAFETY: zeros are valid for both structures, which the calls only read.
    unsafe {
        let (mut event, mut time): (libc::sigevent, libc::itimerspec) = mem::zeroed();
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, SIGNAL);
        event.sigev_notify_thread_id = tid as c_int;
        event.sigev_value.sival_ptr = ptr::without_provenance_mut(slot);
        time.it_value.tv_nsec = 1;
        if libc::syscall(libc::SYS_timer_create, cpu_clock(tid), &event, &mut id) != 0 {
            return None;
        }
        libc::syscall(libc::SYS_timer_settime, id, 0, &time, 0usize);
    }
    Some(id)
}

fn delete(id: c_int) {
    // SAFETY: the call takes no pointer.
    unsafe { libc::syscall(libc::SYS_timer_delete, id) };
}

/// The signal's handler. It is installed only while a timer runs, so that a `SIGURG` from elsewhere
/// goes on being ignored.
struct SigurgHandler;

impl SigurgHandler {
    fn address() -> usize {
        handle as *const () as usize
    }

    fn swap(action: Option<&libc::sigaction>) -> libc::sigaction {
        // SAFETY: zeros are a valid `sigaction`. A new action is ours, or came from the system.
        unsafe {
            let mut earlier = mem::zeroed();
            libc::sigaction(SIGNAL, action.map_or(ptr::null(), ptr::from_ref), &mut earlier);
            earlier
        }
    }

    fn displaces_nothing(earlier: &libc::sigaction) -> bool {
        [libc::SIG_DFL, Self::address()].contains(&earlier.sa_sigaction)
    }

    fn may_be_installed() -> bool {
        Self::displaces_nothing(&Self::swap(None))
    }

    /// Gives the signal this handler, unless the host has set an action of its own.
    fn set(handler: usize) -> Option<()> {
        if !Self::may_be_installed() {
            return None;
        }
        // SAFETY: zeros are a valid `sigaction`, and the call fills its set.
        let mut action: libc::sigaction = unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigfillset(&mut action.sa_mask);
            action
        };
        action.sa_sigaction = handler;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
        let earlier = Self::swap(Some(&action));
        // The host has come between the two calls.
        if !Self::displaces_nothing(&earlier) {
            Self::swap(Some(&earlier));
            return None;
        }
        Some(())
    }

    fn install() -> Option<Self> {
        Self::set(Self::address()).map(|()| Self)
    }
}

impl Drop for SigurgHandler {
    fn drop(&mut self) {
        Self::set(libc::SIG_DFL);
    }
}

extern "C" fn handle(_: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let _errno = KeepErrno::now();
    // SAFETY: `SA_SIGINFO` makes both pointers valid, unless a later handler passes on none. A timer's
    // signal has a value.
    let (slot, context) = unsafe {
        let from_timer = info.as_ref().filter(|info| info.si_code == libc::SI_TIMER);
        let slot = from_timer.map(|info| info.si_value().sival_ptr.addr());
        (slot, context.cast::<libc::ucontext_t>().as_ref())
    };
    let (Some(slot @ ..SLOT_COUNT), Some(context)) = (slot, context) else { return };
    let Ok(mut guard) = SLOTS[slot].try_lock() else { return };
    if let Some(SampleSlot { tid, witness, stack, sample }) = guard.as_deref_mut()
        && *tid == thread_id()
    {
        on_stack(stack, &mut || {
            let (stack, _) = sample.insert((CallStack::NONE, witness()));
            stack.collect(|visit| walk_interrupted(context, visit));
        });
        IS_FILLED[slot].store(true, Relaxed);
    }
}
