//! Archives, outside recording, snapshots and triggers, as their users meet them.
#![cfg(target_os = "linux")]

mod bursts;
mod common;
mod damage;
mod drain;
mod evidence;
mod kills;
mod large_chunks;
mod many_files;
mod record;
mod rotation;
mod snapshot;
mod snapshot_answers;
mod stacks;
#[path = "../support/mod.rs"]
mod support;
mod together;
mod triggers;
mod whole;
