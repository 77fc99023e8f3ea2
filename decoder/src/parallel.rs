//! The one way to work on several cores: each thread takes the next job itself, and so works on
//! what is still in its cache.

use crate::cancel;
use std::{
    collections::BTreeMap,
    sync::{Condvar, Mutex, OnceLock, PoisonError},
    thread,
};

/// The stack of a reading thread. Values may nest 640 deep.
const STACK: usize = 16 << 20;

/// How many threads can run at once.
pub fn cores() -> usize {
    // The answer is cached, as asking reads several files of the control group.
    static CORES: OnceLock<usize> = OnceLock::new();
    *CORES.get_or_init(|| thread::available_parallelism().map_or(1, usize::from))
}

/// Does `jobs` on up to `most` threads, this one among them. A thread stops when `work` returns false.
/// Each thread has a state of its own, and the states are returned.
pub fn run<J: Send, S: Send>(
    jobs: impl Iterator<Item = J> + Send,
    most: usize,
    new: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, J) -> bool + Sync,
) -> Vec<S> {
    let mut jobs = jobs.fuse();
    let first = [jobs.next(), jobs.next()];
    let threads = if first[1].is_some() { cores().min(most) } else { 1 };
    let queue = Mutex::new(first.into_iter().flatten().chain(jobs));
    let take = || queue.lock().ok()?.next();
    let work = || {
        let mut state = new();
        while take().is_some_and(|job| work(&mut state, job)) {}
        state
    };
    let cancel = cancel::in_force();
    let help = || cancel::under(cancel.clone(), work);
    thread::scope(|scope| {
        // If no more threads can start, the work is only slower.
        let start = |_| thread::Builder::new().stack_size(STACK).spawn_scoped(scope, help).ok();
        let others = Vec::from_iter((1..threads).filter_map(start));
        let finish = |other: thread::ScopedJoinHandle<'_, _>| {
            other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        std::iter::once(work()).chain(others.into_iter().map(finish)).collect()
    })
}

/// Outputs on their way to being delivered.
struct Outputs<O, E> {
    /// The number of the job whose turn it is.
    turn: usize,
    waiting: BTreeMap<usize, O>,
    spare: Vec<O>,
    /// Once delivery has stopped: its error, or none if a job panicked.
    stop: Option<Option<E>>,
}

/// A job that panics must not leave the other jobs waiting for its output.
struct StopOnPanic<'a, O, E>(&'a Mutex<Outputs<O, E>>, &'a Condvar);

impl<O, E> Drop for StopOnPanic<'_, O, E> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.lock().unwrap_or_else(PoisonError::into_inner).stop = Some(None);
            self.1.notify_all();
        }
    }
}

/// As [`run`], and has `deliver` empty each job's output, in the jobs' order, until it fails. Up to
/// `ahead` outputs wait for an earlier one without holding up a thread. `work` also gets a function
/// that waits for the job's turn and delivers its output so far.
pub fn run_in_order<J: Send, S: Send, O: Default + Send, E: Send>(
    jobs: impl Iterator<Item = J> + Send,
    most: usize,
    ahead: usize,
    new: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, J, &mut O, &dyn Fn(&mut O)) + Sync,
    deliver: impl Fn(&mut O) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let (turn, waiting, spare, stop) = Default::default();
    let (outputs, turned) = (Mutex::new(Outputs { turn, waiting, spare, stop }), Condvar::new());
    let wait = |number: usize, ahead: usize| {
        let is_early = |it: &mut Outputs<O, E>| number - it.turn > ahead && it.stop.is_none();
        let outputs = outputs.lock().unwrap_or_else(PoisonError::into_inner);
        turned.wait_while(outputs, is_early).unwrap_or_else(PoisonError::into_inner)
    };
    let hand_on = |outputs: &mut Outputs<O, E>, output: &mut O| match outputs.stop {
        None => outputs.stop = deliver(output).err().map(Some),
        Some(_) => *output = O::default(),
    };
    let new = || (new(), O::default());
    run(jobs.enumerate(), most, new, |(state, output), (number, job)| {
        let _stop = StopOnPanic(&outputs, &turned);
        work(state, job, output, &|part| hand_on(&mut wait(number, 0), part));
        let outputs = &mut *wait(number, ahead);
        let spare = outputs.spare.pop().unwrap_or_default();
        outputs.waiting.insert(number, std::mem::replace(output, spare));
        while let Some(mut output) = outputs.waiting.remove(&outputs.turn) {
            hand_on(outputs, &mut output);
            outputs.spare.push(output);
            outputs.turn += 1;
        }
        turned.notify_all();
        outputs.stop.is_none()
    });
    outputs.into_inner().unwrap_or_else(PoisonError::into_inner).stop.flatten().map_or(Ok(()), Err)
}
