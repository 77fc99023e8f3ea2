//! Handing a test the events of its own thread.

use super::{echo, event::Event, settings::change};
use ringtape_format::level::Level;
use std::cell::{Cell, RefCell};

/// An event that [`capture`] saw.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Captured {
    /// How severe it is.
    pub level: Level,
    /// Its subsystem.
    pub target: String,
    /// The source file of its site.
    pub file: String,
    /// The line of its site.
    pub line: u32,
    /// The full path of the function around its site.
    pub function: String,
    /// Its message. A span's starts with its name.
    pub message: String,
}

impl Captured {
    pub(crate) fn of(event: &Event<'_>) -> Self {
        let [target, file, function, message] =
            [event.target(), event.file(), event.function(), event.message()].map(String::from);
        Self { level: event.level(), target, file, line: event.line(), function, message }
    }
}

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    static EVENTS: RefCell<Vec<Captured>> = const { RefCell::new(Vec::new()) };
}

/// Runs `body`, and returns the events of all levels that this thread had meanwhile. It needs no
/// `init` and makes no file, and tests that run in parallel do not see each other's events.
///
/// ```
/// let events = ringtape::test::capture(|| ringtape::trace!("retry {}", 2));
/// assert_eq!(events[0].message, "retry 2");
/// ```
pub fn capture(body: impl FnOnce()) -> Vec<Captured> {
    struct Capturing;

    impl Drop for Capturing {
        fn drop(&mut self) {
            if DEPTH.replace(DEPTH.get() - 1) == 1 {
                EVENTS.take();
            }
            change(|live| live.captures = live.captures.saturating_sub(1));
        }
    }

    let first = EVENTS.with_borrow(Vec::len);
    change(|live| live.captures += 1);
    DEPTH.set(DEPTH.get() + 1);
    let _capturing = Capturing;
    body();
    EVENTS.with_borrow(|events| events[first..].to_vec())
}

pub fn is_on_this_thread() -> bool {
    DEPTH.get() > 0
}

pub fn offer(event: &Event<'_>) {
    if is_on_this_thread() {
        echo::unless_printing(|| {
            let captured = Captured::of(event);
            let _ =
                EVENTS.try_with(|events| events.try_borrow_mut().map(|mut all| all.push(captured)));
        });
    }
}

impl std::fmt::Debug for Event<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        Captured::of(self).fmt(f)
    }
}
