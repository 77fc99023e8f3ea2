//! Reads the traces that `ringtape` records: ring files and archives, live or dead, whole or damaged.
//!
//! ```no_run
//! use ringtape_decoder::{Kind, Trace};
//!
//! let trace = Trace::open("engine.rtape")?;
//! for record in trace.records() {
//!     match record.kind() {
//!         Kind::Lost { count, .. } => eprintln!("{count} records are missing here"),
//!         _ => println!("{} {:?}", record.message(), record.field("price")),
//!     }
//! }
//! # Ok::<(), ringtape_decoder::OpenError>(())
//! ```

mod amount;
mod api;
mod cli;
mod error;
mod export;
mod parallel;
mod print;
mod report;
mod rewrite;
mod source;
mod spans;
mod stats;
mod stream;
mod supervise;

pub use api::{CallSite, Kind, OpenError, Record, Run, Trace, Value};
#[doc(hidden)]
pub use cli::main as command_line;
use error::{Error, Result};
pub use ringtape_format::level::Level;
pub use source::{Ended, Loss};

/// Runs the code in the docs. This is the package whose tests have every feature.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/commands.md")]
#[doc = include_str!("../../docs/configuration.md")]
#[doc = include_str!("../../docs/debugging.md")]
#[doc = include_str!("../../docs/guide.md")]
#[doc = include_str!("../../docs/migrating.md")]
struct Manual;
