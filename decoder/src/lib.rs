//! Reads the traces that `ringtape` records.
#![allow(dead_code, unused_imports)] // Until every command has landed.

mod cli;
mod error;
mod output;
mod read;

#[doc(hidden)]
pub use cli::main as command_line;
pub use error::Error;
use error::Result;
