//! Ways to write results, all of which keep the text in a trace harmless.

pub mod amount;
pub mod csv;
pub mod file;
pub mod json;
pub mod lines;
pub mod table;
pub mod terminal;
pub mod time;
