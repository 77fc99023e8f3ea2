//! Writing to stderr, a whole message at a time.

use super::lock::{Lock, Rank};
use ringtape_store::sys;
use std::fmt::Display;

/// A pipe keeps only short writes apart by itself.
pub static STDERR: Lock<()> = Lock::new(Rank::Stderr, ());

/// Tells the operator something about ringtape itself.
pub fn remark(what: &dyn Display) {
    write(format!("ringtape: {what}\n").as_bytes());
}

pub fn write(bytes: &[u8]) {
    let (_errno, _alone) = (sys::KeepErrno::now(), STDERR.lock());
    sys::write_stderr(bytes);
}
