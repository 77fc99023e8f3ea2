//! ringtape's files, for the recorder and the decoder alike.
//!
//! This crate is internal: it changes without notice. Use `ringtape` or `ringtape-decoder`.

pub mod archive;
#[allow(unsafe_code)]
pub mod cache;
pub mod control;
pub mod drain;
mod error;
mod file_io;
pub mod folder;
#[allow(unsafe_code)]
mod guarded_file;
pub mod last_errors;
#[allow(unsafe_code)]
pub mod mapping;
mod marked_file;
pub mod ring_reader;
pub mod ring_writer;
pub mod severe_reader;
pub mod snapshot;
mod source;
pub mod story_reader;
#[allow(unsafe_code)]
pub mod sys;

pub use error::{Context, Error, Result};
