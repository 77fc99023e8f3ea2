//! The terminal: taking it, reading its keys, and giving it back on every way out.

use super::keys::Key;
use crate::{Error, Result, print::terminal};
use crossbeam_channel::{Receiver, Sender};
use ratatui_core::{buffer::Buffer, style::Color, terminal::Terminal};
use ratatui_crossterm::{
    CrosstermBackend,
    crossterm::{
        cursor,
        event::{self, Event, KeyCode, KeyEventKind, KeyModifiers},
        execute, style,
        terminal::{self as modes, Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen},
    },
};
use signal_hook::low_level::emulate_default_handler;
use std::{
    fmt::Display,
    io::{self, BufWriter, Stdout},
    panic, process, thread,
};

/// Room for a whole screen, so that it reaches the terminal in one piece.
const SCREEN_BYTES: usize = 1 << 16;

/// What comes from outside.
#[cfg_attr(not(unix), allow(dead_code))]
pub enum Input {
    Key(Key),
    Resized,
    /// Ctrl-Z, or its signal.
    Suspend,
    /// A signal that ends the process.
    Signal(i32),
    /// Ctrl-C, or the terminal is gone.
    Closed,
}

fn no_terminal(reason: impl Display) -> Error {
    Error::new(format!("`view` needs a terminal, and {reason}; `ringtape cat` prints the events"))
}

/// Fails unless stdout is a terminal that can be drawn on.
pub fn check_terminal() -> Result<()> {
    if !terminal::is_terminal() {
        Err(no_terminal("its output is not one"))
    } else if std::env::var_os("TERM").is_some_and(|name| name == "dumb") {
        Err(no_terminal("TERM is `dumb`"))
    } else {
        Ok(())
    }
}

type Screen = Terminal<CrosstermBackend<BufWriter<Stdout>>>;

/// The terminal while `view` has it. Dropping this gives it back.
pub struct Tty {
    screen: Screen,
    has_color: bool,
}

impl Tty {
    pub fn open() -> Result<(Self, Receiver<Input>)> {
        let (sender, inputs) = crossbeam_channel::unbounded();
        #[cfg(unix)]
        forward_signals(sender.clone())?;
        let report = panic::take_hook();
        // The main thread would draw on after another thread's panic, so any panic ends the process.
        panic::set_hook(Box::new(move |panic| {
            let _no_more_drawing = io::stdout().lock();
            restore();
            report(panic);
            process::exit(101);
        }));
        let has_color = terminal::has_color();
        style::force_color_output(true);
        let screen = take().inspect_err(|_| restore())?;
        let tty = Self { screen, has_color };
        thread::Builder::new().name("keys".into()).spawn(move || forward_keys(&sender))?;
        Ok((tty, inputs))
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Buffer)) -> Result<()> {
        self.screen.draw(|frame| {
            let buffer = frame.buffer_mut();
            draw(buffer);
            if !self.has_color {
                buffer.content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
            }
        })?;
        Ok(())
    }

    /// Stops the process with the terminal as it was, and takes the terminal again when the process is
    /// continued.
    pub fn suspend(&mut self) -> Result<()> {
        restore();
        #[cfg(unix)]
        emulate_default_handler(signal_hook::consts::SIGTSTP)?;
        self.screen = take()?;
        Ok(())
    }

    /// Gives the terminal back, and lets the signal do what it does by default.
    pub fn die_of(&self, signal: i32) -> ! {
        restore();
        let _ = emulate_default_handler(signal);
        process::exit(128 + signal)
    }
}

impl Drop for Tty {
    fn drop(&mut self) {
        restore();
    }
}

fn take() -> Result<Screen> {
    modes::enable_raw_mode()
        .map_err(|error| no_terminal(format_args!("cannot read keys: {error}")))?;
    execute!(io::stdout(), EnterAlternateScreen, Clear(ClearType::All))?;
    let out = BufWriter::with_capacity(SCREEN_BYTES, io::stdout());
    Ok(Terminal::new(CrosstermBackend::new(out))?)
}

/// A terminal that is gone needs no restoring, so errors do not matter.
fn restore() {
    if modes::is_raw_mode_enabled().unwrap_or(true) {
        let _ = execute!(io::stdout(), style::ResetColor, LeaveAlternateScreen, cursor::Show);
        let _ = modes::disable_raw_mode();
    }
}

fn forward_keys(sender: &Sender<Input>) {
    while let Ok(event) = event::read() {
        let key = match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => key,
            Event::Resize(..) => {
                let _ = sender.send(Input::Resized);
                continue;
            }
            _ => continue,
        };
        // Esc and a key that follow each other closely read as that key with Alt.
        if key.modifiers.contains(KeyModifiers::ALT) {
            let _ = sender.send(Input::Key(Key::Esc));
        }
        let input = match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (KeyCode::Char('c'), true) => Some(Input::Closed),
            (KeyCode::Char('z'), true) => Some(Input::Suspend),
            (code, is_control) => Key::of(code, is_control).map(Input::Key),
        };
        input.into_iter().for_each(|input| _ = sender.send(input));
    }
    let _ = sender.send(Input::Closed);
}

#[cfg(unix)]
fn forward_signals(sender: Sender<Input>) -> io::Result<()> {
    use signal_hook::{consts::*, iterator::Signals};
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP])?;
    let input = |signal| if signal == SIGTSTP { Input::Suspend } else { Input::Signal(signal) };
    let forward = move || signals.forever().try_for_each(|it| sender.send(input(it))).is_ok();
    thread::Builder::new().name("signals".into()).spawn(forward).map(drop)
}
