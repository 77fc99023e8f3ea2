//! The user's side: results on stdout; remarks and progress on stderr.

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use ringtape_format::text;
use std::{
    fmt::Display,
    io::{self, BufWriter, IsTerminal, Write},
    sync::LazyLock,
    time::{Duration, Instant},
};

/// Work that is done sooner shows no progress.
const PATIENCE: Duration = Duration::from_millis(500);

static BAR: LazyLock<ProgressBar> = LazyLock::new(|| {
    let style = ProgressStyle::with_template("reading [{bar:40}] {percent:>3}%, {eta} left");
    let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ");
    ProgressBar::hidden().with_style(style)
});

/// Buffered stdout. Flush it, or an error at the end goes unseen.
pub fn stdout() -> BufWriter<io::StdoutLock<'static>> {
    clear_progress();
    BufWriter::new(io::stdout().lock())
}

pub fn is_terminal() -> bool {
    io::stdout().is_terminal()
}

/// Whether stdout takes colour: it is a terminal and `NO_COLOR` is unset, or `CLICOLOR_FORCE` is set.
pub fn has_color() -> bool {
    anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never
}

/// Says something on stderr, escaped. A closed stderr is harmless.
pub fn remark(what: impl Display) {
    let line = format!("ringtape: {}\n", text::escape(&what.to_string()));
    clear_progress();
    let _ = io::stderr().write_all(line.as_bytes());
}

/// A listener that draws how much of a long job is done, if stderr is a terminal.
pub fn progress() -> impl Fn(usize, usize) + Send + Sync {
    let start = io::stderr().is_terminal().then(Instant::now);
    move |done, total| {
        if done == total {
            clear_progress();
        } else if start.is_some_and(|start| start.elapsed() > PATIENCE) {
            if BAR.is_hidden() {
                BAR.reset();
                BAR.set_draw_target(ProgressDrawTarget::stderr_with_hz(10));
            }
            BAR.update(|state| {
                state.set_len(total as u64);
                state.set_pos(done as u64);
            });
        }
    }
}

pub fn clear_progress() {
    if !BAR.is_hidden() {
        BAR.finish_and_clear();
        BAR.set_draw_target(ProgressDrawTarget::hidden());
    }
}
