//! Starting and ending recordings, and all that a program asks of one.

mod child_paths;
mod drain;
pub mod ending;
mod fork;
mod hooks;
mod init;
mod last_words;
mod lifecycle;
mod open_spans;
mod panics;
mod remarks;
pub mod requests;
mod start;

pub use {
    fork::{prepare_run, watch_forks},
    init::{init, init_or_warn},
    lifecycle::{shutdown, watch_exit},
};
