//! `view`: a trace in the terminal.
//!
//! One thread answers keys and draws. It never reads records: each screen has `job`s for that, whose
//! results it takes in as they come. Each module uses only those above it in this list.
//!
//! ```text
//! text, plot, row     what fits a line; plots of any width; a line of a page, and where it leads
//! job, live           reading on other threads; a running program's trace as it is now
//! frame, keys         the head and the foot of the screen; what keys mean on any screen
//! page, pages/        a screen of rows; what each such screen says
//! events/             the screen of events
//! app                 the screens that are open, and the way between them
//! tty                 the terminal's modes, keys and signals
//! ```

mod app;
mod events;
mod frame;
mod job;
mod keys;
mod live;
mod page;
mod pages;
mod plot;
mod row;
mod text;
mod tty;

pub use tty::check_terminal;

use crate::{Result, print::progress};
use app::App;
use crossbeam_channel::select;
use job::Reader;
use ringtape_decoder::Trace;
use std::{
    sync::Arc,
    time::{Duration, Instant},
};
use tty::{Input, Tty};

/// How long a key's answer may wait for quick reads. That spares the eye a half-filled screen, and
/// lets keys that were typed ahead find what they are meant for.
const PATIENCE: Duration = Duration::from_millis(30);
/// How often the screen is drawn while nothing but progress changes.
const TICK: Duration = Duration::from_millis(100);

/// Where a trace is from.
pub struct TraceOrigin {
    /// What ends a command that reads the same trace.
    pub words: String,
    pub reopen: live::Reopen,
}

/// Shows a trace until the user quits, and returns it as it was last read.
pub fn run(trace: Trace, TraceOrigin { words, reopen }: TraceOrigin) -> Result<Arc<Trace>> {
    progress::stop();
    let (waker, woken) = crossbeam_channel::bounded(1);
    let mut app = App::new(Reader::new(trace, waker), reopen, words);
    let (mut tty, inputs) = Tty::open()?;
    let mut has_key = true;
    loop {
        let deadline = Instant::now() + PATIENCE;
        app.take_in();
        while has_key && app.is_filling() && woken.recv_deadline(deadline).is_ok() {
            app.take_in();
        }
        app.reader().check_threads()?;
        if inputs.is_empty() {
            tty.draw(|buffer| app.draw(buffer))?;
        }
        let tick =
            if app.is_busy() { crossbeam_channel::after(TICK) } else { crossbeam_channel::never() };
        let input = select! {
            recv(inputs) -> input => Some(input.unwrap_or(Input::Closed)),
            recv(woken) -> _ => None,
            recv(tick) -> _ => None,
        };
        has_key = input.is_some();
        match input {
            Some(Input::Key(key)) if !app.press(key) => break,
            Some(Input::Closed) => break,
            Some(Input::Suspend) => tty.suspend()?,
            Some(Input::Signal(signal)) => tty.die_of(signal),
            _ => {}
        }
    }
    Ok(app.into_trace())
}
