//! A trace recorder whose events cost one clock read, survive `kill -9`, and decode from the file
//! alone.
//!
//! Each thread writes its events' values into its own ring in a memory-mapped file. The `ringtape`
//! command, from the `ringtape-decoder` package, formats them later.
//!
//! ```
//! use ringtape::{count, info, span};
//!
//! fn main() -> Result<(), ringtape::Error> {
//! #   let folder = tempfile::tempdir().unwrap();
//! #   unsafe { std::env::set_var("RINGTAPE_DIR", folder.path()) };
//!     ringtape::init()?; // no guard to hold, no thread started
//!     for id in 0..1000u64 {
//!         let _span = span!("match", "order {id}");
//!         info!("filled {} at {:.2}", id % 500, 101.25);
//!         count!("orders");
//!     }
//!     Ok(())
//! }
//! ```
//!
//! | for | see |
//! |---|---|
//! | setting up | [`init`], [`Config`], [`warm_thread`], [`set_filter`] |
//! | events | [`info!`] and the other levels, [`tap!`], [`row!`], [`context!`], [`backtrace!`] |
//! | values | [`Record`](trait@Record), [`display`], [`debug()`], [`Si`], [`Bytes`], [`Bitmap`], [`Hex`] |
//! | timing | [`span!`], [`async_span!`], [`timed`], [`timer!`] |
//! | totals | [`count!`], [`gauge!`], [`histogram!`], [`totals`] |
//! | live output | [`enable_debug_logging`], [`debug_print!`], [`push_handler`], [`test::capture`] |
//! | keeping more | [`Config::archive`], [`snapshot`], [`trigger()`] |
//! | bisection | [`debug_counter`] |
//!
//! # Features
//!
//! | feature | what it does |
//! |---|---|
//! | `archive` | compressed archives, written from inside the program |
//! | `log`, `tracing`, `metrics` | the `bridge` module takes those crates' records |
//! | `max_level_*`, `release_max_level_*` | compiles out the finer levels; for final binaries only |
//! | `off` | compiles out everything; for final binaries only |

mod backtrace;
#[cfg(any(feature = "log", feature = "metrics", feature = "tracing"))]
pub mod bridge;
mod clock;
mod config;
mod crash;
pub mod debug_counter;
mod drain;
mod emit;
mod encode;
mod error;
mod event;
mod fork;
mod gate;
mod lifecycle;
mod live;
#[allow(unsafe_code)]
mod lock;
mod macros;
#[allow(unsafe_code)]
mod memory;
mod recording;
mod registry;
mod ring;
mod scope;
mod session;
mod site;
mod space;
mod switchboard;
mod thread;
pub mod totals;
mod trigger;

pub use {
    config::{Clock, Config, EchoStyle, WhenFull},
    encode::{Record, debug, display},
    error::{Error, ErrorKind},
    event::{Event, default_handler},
    lifecycle::{init, init_or_warn, shutdown},
    live::{
        Flow,
        echo::{disable_all_debug_logging, enable_debug_logging},
        handlers::{num_handlers, pop_handler, push_handler},
    },
    recording::{
        buffer_size, flush, max_event_size, path, set_filter, snapshot, sync, warm_thread,
        warm_thread_with,
    },
    ringtape_format::{
        level::{Level, ParseLevelError},
        shapes::{Bitmap, BitmapView, Hex},
        units::{Bytes, Si, si},
    },
    scope::{AsyncSpan, Context, Span, Timer},
    switchboard::known_targets,
    trigger::trigger,
};

/// Lets a struct or an enum be recorded as bytes, and printed under `{:?}` as `derive(Debug)` would.
///
/// It does not use a `Debug` that was written by hand: a field that one hides must be skipped here too.
///
/// | attribute | on | effect |
/// |---|---|---|
/// | `#[record(skip)]` | a field | it is left out |
/// | `#[record(debug)]` | a field | it is formatted at the call, with its `Debug` |
/// | `#[record(crate = path)]` | the type | names this crate, if it has been renamed |
///
/// ```
/// #[derive(Debug, ringtape::Record)]
/// struct Order {
///     id: u64,
///     #[record(skip)]
///     password: String,
/// }
///
/// let order = Order { id: 7, password: "secret".into() };
/// let events = ringtape::test::capture(|| ringtape::info!("new {order:?}"));
/// assert_eq!(events[0].message, "new Order { id: 7 }");
/// ```
pub use ringtape_macros::Record;

/// Puts a [`span!`] around a function, or an [`async_span!`] around an `async fn`.
///
/// It takes what `span!` takes, and `crate = path`. The name is the function's full path by default.
///
/// ```
/// #[ringtape::timed]
/// fn settle() {}
///
/// #[ringtape::timed("fetch", "key {key}")]
/// async fn fetch(key: u64) {}
/// # settle();
/// ```
pub use ringtape_macros::timed;

/// Help for unit tests.
pub mod test {
    pub use crate::live::capture::{Captured, capture};
}

/// What the macros expand to. It changes without notice.
#[doc(hidden)]
pub mod __private {
    pub use {
        crate::{
            backtrace::Backtrace,
            clock::inject_clock,
            emit::{emit, emit_2, emit_3, emit_4},
            encode::{Encoder, Fits, ValueSpec, describe_text, placeholder},
            event::fatal,
            scope::{AsyncSpan, Context, Span},
            site::{ENABLED, Site, compiled_in},
            totals::MetricSite,
        },
        ringtape_format::{
            catalog::SiteKind,
            level::Level,
            record::Anchor,
            schema::Schema,
            spec::{Spec, Style},
        },
        ringtape_macros::site,
    };
}
