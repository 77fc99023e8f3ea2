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
//! # Ok::<(), ringtape_decoder::Error>(())
//! ```

mod analyze;
mod api;
mod cli;
mod error;
mod export;
mod output;
mod read;
mod report;

pub use api::{CallSite, Kind, Record, Run, Trace, Value};
#[doc(hidden)]
pub use cli::main as command_line;
pub use error::Error;
use error::Result;
pub use read::{Ended, Loss};
