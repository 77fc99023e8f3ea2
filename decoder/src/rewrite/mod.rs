//! Snapshots. One is built anew from the records that pass, so nothing else can be left in its bytes.

mod copy;
mod rebuild;
mod redact;

pub use copy::Copier;
