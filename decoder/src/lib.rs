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
//!
//! The default feature `cli` is the `ringtape` command. A library needs none of it:
//! `default-features = false`.
//!
//! # Damage
//!
//! Damage is no error: the rest is read, and [`Trace::is_damaged`] and [`Trace::take_remarks`] tell of
//! it. Remarks also say what a figure has left out.
//!
//! # What it does to your process
//!
//! - It installs a `SIGBUS` handler, so that a file which shrinks cannot end the process. Other faults
//!   go on to the handler that was there.
//! - Long reads use threads of their own, which end with the read.
//! - It changes no resource limit, and prints nothing.
//! - Text is as the traced program gave it: escape it before it reaches a terminal or a page.

// The layers below the command also hold what only the command asks of them.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod amount;
mod api;
#[cfg(feature = "cli")]
mod cli;
mod error;
#[cfg(feature = "cli")]
mod export;
#[cfg(feature = "cli")]
mod manage;
mod parallel;
#[cfg(feature = "cli")]
mod print;
#[cfg(feature = "cli")]
mod report;
#[cfg(feature = "cli")]
mod rewrite;
mod source;
mod spans;
mod stats;
mod stream;
#[cfg(feature = "cli")]
mod supervise;

pub use api::*;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::main as command_line;
pub use error::ErrorKind;
use error::{Error, Result};
pub use hdrhistogram;
pub use ringtape_format::{causes::Cause, level::Level, link::Outcome};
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
