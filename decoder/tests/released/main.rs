//! What the docs of the last release show, and so must keep working: their programs, and the lists
//! of commands, variables and JSON keys.
//!
//! It holds nothing else, and changes only with an upgrade step in `CHANGELOG.md`. If a test here
//! fails without one, mend the product.

mod lists;
mod programs;
#[path = "../support/mod.rs"]
mod support;
