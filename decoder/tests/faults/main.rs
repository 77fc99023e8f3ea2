//! Whatever happens, the program lives on, the evidence stays, and the command takes the file.
#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

#[path = "../support/mod.rs"]
mod support;

mod address_space;
mod clocks;
mod containers;
#[allow(dead_code)]
#[path = "../archives/common.rs"]
mod counting;
mod daemons;
mod damage;
mod files;
#[cfg(target_arch = "x86_64")]
mod film;
mod folders;
mod forged;
mod full_disk;
mod hostile;
mod last_words;
mod libraries;
mod limits;
mod locks;
mod os;
#[cfg(target_arch = "x86_64")]
mod overdue;
mod processes;
mod recovery;
mod reentry;
mod retention;
#[cfg(target_arch = "x86_64")]
mod sandbox;
mod setuid;
mod signals;
mod stacks;
#[cfg(target_arch = "x86_64")]
mod stepping;
#[cfg(target_arch = "x86_64")]
mod stepping_totals;
mod text;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod unwinding;
mod varied;
mod volume;

use serde_json::Value;
use std::path::Path;
use support::{Folder, skips};

/// Whether an emulator or a sanitizer stands between the program and the kernel, and changes `what`.
fn is_hosted(what: &str) -> bool {
    ["TEST_EMULATOR", "TEST_SANITIZER"]
        .iter()
        .any(|host| skips(host, &format!("it changes {what}")))
}

/// In a program: gives idle threads the room that `init` reserved, so that the file must grow next.
fn use_up_reserved_room() {
    for _ in 0..8 {
        let (warmed, is_warm) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            ringtape::warm_thread_with(32 << 10);
            warmed.send(()).unwrap();
            loop {
                std::thread::park();
            }
        });
        is_warm.recv().unwrap();
    }
}

/// What `info` says of the one run in a file or a folder.
#[track_caller]
fn info(folder: &Folder, path: &Path) -> Value {
    let mut runs = folder.json(&["info", path.to_str().unwrap()]);
    assert_eq!(runs.len(), 1);
    runs.remove(0)
}

/// How many events a run has kept, and how many it has lost.
#[track_caller]
fn kept_and_lost(folder: &Folder, path: &Path) -> (u64, u64) {
    let info = info(folder, path);
    (info["events"].as_u64().unwrap(), info["lost"].as_u64().unwrap())
}

/// The messages in a file or a folder, which must be undamaged.
#[track_caller]
fn messages(folder: &Folder, path: &Path) -> Vec<String> {
    let output = folder.ringtape(&["cat", "--format", "message", path.to_str().unwrap()]);
    output.succeeded().stdout.lines().map(String::from).collect()
}

/// The messages of each ring file in the folder, sorted.
#[track_caller]
fn messages_by_run(folder: &Folder) -> Vec<Vec<String>> {
    let mut runs: Vec<_> = folder.files("rtape").iter().map(|it| messages(folder, it)).collect();
    runs.sort();
    runs
}
