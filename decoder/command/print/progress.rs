//! A line on the terminal that shows that a command is at work, whenever it has been silent.
//!
//! A thread of the line's own draws it, so that no part of the work needs to know of it.

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use std::{
    io::{self, IsTerminal},
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

/// How long a command may be silent.
const PATIENCE: Duration = Duration::from_millis(500);
/// How often the line is drawn.
const TICK: Duration = Duration::from_millis(100);

/// `None` while no progress is to be shown. Whoever writes any output holds the lock.
static LINE: Mutex<Option<ProgressLine>> = Mutex::new(None);
/// How much of the present pass over the trace is done, or [`UNKNOWN`].
static PERCENT: AtomicUsize = AtomicUsize::new(UNKNOWN);
const UNKNOWN: usize = 100;

struct ProgressLine {
    started: Instant,
    silent_since: Instant,
    /// The line, while it is on the screen. Dropping it clears the line.
    bar: Option<ProgressBar>,
}

impl ProgressLine {
    fn draw(&mut self) {
        let bar = self.bar.get_or_insert_with(|| {
            let bar = ProgressBar::with_draw_target(Some(100), ProgressDrawTarget::stderr());
            bar.with_elapsed(self.started.elapsed())
        });
        let percent = PERCENT.load(Relaxed);
        let template = match percent {
            UNKNOWN => "reading {spinner} {elapsed}",
            _ => "reading [{bar:40}] {percent:>3}% {elapsed}",
        };
        let style = ProgressStyle::with_template(template).expect("both templates are valid");
        bar.set_style(style.progress_chars("=> ").tick_chars(r"|/-\ "));
        bar.update(|state| state.set_pos(percent as u64));
    }
}

fn line() -> MutexGuard<'static, Option<ProgressLine>> {
    LINE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Shows progress from now on, if stderr is a terminal.
pub fn start() {
    if !io::stderr().is_terminal() {
        return;
    }
    *line() =
        Some(ProgressLine { started: Instant::now(), silent_since: Instant::now(), bar: None });
    let draw = || {
        loop {
            thread::sleep(TICK);
            let asked = Instant::now();
            let Some(line) = &mut *line() else { return };
            // Output that blocks goes to a pager, whose screen the line would spoil.
            if asked.elapsed() > TICK {
                line.silent_since = Instant::now();
            } else if line.silent_since.elapsed() > PATIENCE {
                line.draw();
            }
        }
    };
    // If the thread cannot start, the command merely shows no progress.
    let _ = thread::Builder::new().name("progress".into()).spawn(draw);
}

/// Shows no more progress, as the command has ended or now waits for a running program.
pub fn stop() {
    *line() = None;
}

/// Says how many of how many steps of a pass are done.
pub fn report(done: usize, total: usize) {
    PERCENT.store((done * 100).checked_div(total).unwrap_or(UNKNOWN).min(UNKNOWN), Relaxed);
}

/// Does `write` while the line is not drawn. If the output `is_on_screen`, the line makes way.
pub fn around<T>(is_on_screen: bool, write: impl FnOnce() -> T) -> T {
    let mut line = line();
    if let Some(line) = line.as_mut().filter(|_| is_on_screen) {
        (line.bar, line.silent_since) = (None, Instant::now());
    }
    write()
}
