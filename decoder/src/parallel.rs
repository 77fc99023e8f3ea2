//! The one way to work on several cores: each thread takes the next job itself, and so works on
//! what is still in its cache. What must happen in the jobs' order waits for its [`Turn`].

use crossbeam_channel::{Receiver, bounded};
use std::{sync::Mutex, thread};

/// Values may nest 640 deep.
const STACK: usize = 16 << 20;

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// A job's place in the order.
pub struct Turn {
    /// Hears when the job before has succeeded.
    before: Option<Receiver<()>>,
    is_cancelled: bool,
}

impl Turn {
    /// Waits until the job before has succeeded. If it has failed or panicked, this returns false,
    /// and the job should return too. Either all jobs wait, or none.
    pub fn wait(&mut self) -> bool {
        self.is_cancelled |= self.before.take().is_some_and(|it| it.recv().is_err());
        !self.is_cancelled
    }
}

/// Does `jobs` on up to `most` threads, this one among them. Each thread has a state of its own,
/// and those are returned.
pub fn run<J: Send, S: Send, E: Send>(
    jobs: impl Iterator<Item = J> + Send,
    most: usize,
    new: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, J, &mut Turn) -> Result<(), E> + Sync,
) -> Result<Vec<S>, E> {
    let mut jobs = jobs.fuse();
    let first = [jobs.next(), jobs.next()];
    let threads = if first[1].is_some() { cores().min(most) } else { 1 };
    let queue = Mutex::new((first.into_iter().flatten().chain(jobs), None));
    let take = || {
        let (jobs, last) = &mut *queue.lock().ok()?;
        let (job, (done, heard)) = (jobs.next()?, bounded(1));
        Some((job, Turn { before: last.replace(heard), is_cancelled: false }, done))
    };
    let work = || {
        let mut state = new();
        while let Some((job, mut turn, done)) = take() {
            work(&mut state, job, &mut turn)?;
            if turn.is_cancelled {
                break;
            }
            let _ = done.send(());
        }
        Ok(state)
    };
    thread::scope(|scope| {
        // Without more threads it is only slower.
        let start = |_| thread::Builder::new().stack_size(STACK).spawn_scoped(scope, work).ok();
        let others = Vec::from_iter((1..threads).filter_map(start));
        let finish = |other: thread::ScopedJoinHandle<'_, _>| {
            other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        std::iter::once(work()).chain(others.into_iter().map(finish)).collect()
    })
}
