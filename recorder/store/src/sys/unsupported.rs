//! Systems where ringtape compiles and prints, but does not record. See `unix` for each meaning.
#![allow(missing_docs)]

use super::{Clock, FileSystem, LoadedModule, MemoryUse, SignalObserver};
use std::{
    fs::{File, Metadata, OpenOptions},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::{LazyLock, atomic::AtomicU64},
    thread::JoinHandle,
    time::{Duration, Instant, SystemTime},
};

pub const SUPPORTED: bool = false;

/// Declares functions that do nothing, or fail as unsupported.
macro_rules! absent {
    ($($(#[$attribute:meta])* $visibility:vis $([$unsafe:tt])? fn $name:ident($($argument:ty),*) -> $result:ty = $value:expr;)*) => {$(
        $(#[$attribute])* $visibility $($unsafe)? fn $name($(_: $argument),*) -> $result { $value }
    )*};
}

fn unsupported<T>() -> io::Result<T> {
    Err(io::ErrorKind::Unsupported.into())
}

absent! {
    pub fn owner(&Metadata) -> u32 = 0;
    pub fn file_id(&Metadata) -> (u64, u64) = (0, 0);
    pub fn allocated(&Metadata) -> u64 = u64::MAX;
    pub fn punch_hole(&File, std::ops::Range<usize>) -> io::Result<()> = unsupported();
    pub fn copy_to_high_number(&File) -> io::Result<File> = unsupported();
    pub fn file_size_limit() -> u64 = u64::MAX;
    pub fn reserve(&File, std::ops::Range<usize>) -> io::Result<()> = unsupported();
    pub fn reopen(&std::ffi::CStr) -> io::Result<File> = unsupported();
    pub fn id_and_len(&File) -> io::Result<((u64, u64), u64)> = unsupported();
    pub fn wait_for_lock(&std::sync::atomic::AtomicU32, Duration) -> Option<bool> = None;
    pub fn hand_lock_on(&std::sync::atomic::AtomicU32) -> () = ();
    pub fn file_system(&File) -> io::Result<FileSystem> = unsupported();
    pub fn page_size() -> usize = 4096;
    pub fn is_literal(&str) -> bool = false;
    pub fn shared_word() -> Option<&'static AtomicU64> = None;
    pub fn core_count() -> u32 = 1;
    pub(crate) [unsafe] fn replace_with_file(*mut u8, usize, &File, usize) -> io::Result<()> = unsupported();
    pub fn populate(&[AtomicU64]) -> bool = false;
    pub fn lock_in_memory(&[AtomicU64]) -> io::Result<()> = unsupported();
    pub fn write_back(&[AtomicU64]) -> io::Result<()> = unsupported();
    pub fn user_id() -> u32 = 0;
    pub fn is_privileged() -> bool = false;
    pub fn executable() -> PathBuf = PathBuf::new();
    pub fn host_name() -> Vec<u8> = Vec::new();
    pub fn random_id() -> io::Result<[u8; 16]> = unsupported();
    pub fn memory_limit() -> Option<u64> = None;
    pub fn memory_use() -> MemoryUse = MemoryUse::default();
    pub fn stay_loaded() -> () = ();
    pub fn on_fork(extern "C" fn(), extern "C" fn(), extern "C" fn()) -> () = ();
    pub fn on_exit(fn(Option<i32>)) -> () = ();
    pub fn alternate_stack() -> std::ops::Range<usize> = 0..0;
    pub fn on_spare_stack(&mut dyn FnMut()) -> bool = false;
    pub fn thread_id() -> u32 = 0;
    pub fn is_main_thread() -> bool = false;
    pub fn thread_name() -> ([u8; 64], bool) = ([0; 64], true);
    pub fn wake(&AtomicU64) -> () = ();
    pub fn guard_mappings() -> () = ();
    pub fn observe_fatal_signals(SignalObserver) -> () = ();
    pub fn observe_aborts_again() -> () = ();
    pub fn may_be_in_handler(i32) -> bool = false;
    pub fn call_stack(super::VisitFrame<'_>) -> () = ();
    pub fn mapped_path(u64, &mut [u8]) -> Option<&[u8]> = None;
    pub fn wait_for_stderr(Duration) -> bool = true;
    pub fn for_each_module(&mut dyn FnMut(LoadedModule<'_>)) -> () = ();
}

pub fn create_private(path: &Path) -> io::Result<File> {
    File::create_new(path)
}

pub fn create_private_folder(path: &Path) -> io::Result<()> {
    std::fs::create_dir(path)
}

pub fn open_existing(path: &Path, write: bool) -> io::Result<File> {
    OpenOptions::new().read(true).write(write).open(path)
}

pub fn above_stdio(file: File) -> io::Result<File> {
    Ok(file)
}

pub fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}

pub fn write_stderr(bytes: &[u8]) {
    let _ = io::stderr().write_all(bytes);
}

pub fn now(clock: Clock) -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    match clock {
        Clock::Monotonic | Clock::Coarse => START.elapsed().as_nanos() as u64,
        Clock::Wall => SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64,
        Clock::Cpu => 0,
    }
}

/// The time in UTC, as there is no portable way to the time zone.
pub fn local_time(seconds: u64) -> [i32; 6] {
    let (mut day, time) = ((seconds / 86_400) as i32, (seconds % 86_400) as i32);
    let (mut year, mut month) = (1970, 1);
    loop {
        let leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
        let days = [31, 28 + i32::from(leap), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31][month - 1];
        if day < days {
            return [year, month as i32, day + 1, time / 3600, time / 60 % 60, time % 60];
        }
        (day, year, month) = (day - days, year + i32::from(month == 12), month % 12 + 1);
    }
}

pub fn wait(_: &AtomicU64, _: u64, timeout: Duration) {
    std::thread::sleep(timeout.min(Duration::from_millis(10)));
}

pub fn spawn_helper(
    name: &str,
    body: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    std::thread::Builder::new().name(name.to_owned()).spawn(body)
}

/// A mapped file cannot be cut short here.
pub(crate) struct Guard;

impl Guard {
    pub unsafe fn take(_: (*mut u8, usize), _: Option<&'static Self>) -> io::Result<&'static Self> {
        Ok(&Self)
    }

    pub fn give_back(&self) {}

    pub fn parts(&self) -> impl Iterator<Item = (*mut u8, usize)> {
        std::iter::empty()
    }

    pub fn replace(&self) -> bool {
        false
    }

    pub fn lose(&self) -> bool {
        false
    }

    pub fn is_lost(&self) -> bool {
        false
    }
}

pub struct KeepErrno;

impl KeepErrno {
    pub fn now() -> Self {
        Self
    }
}

pub struct BlockedSignals;

impl BlockedSignals {
    pub fn all_but_faults() -> Self {
        Self
    }
}

pub struct ThreadExitHook;

impl ThreadExitHook {
    pub fn new(_: extern "C" fn(*mut std::ffi::c_void)) -> io::Result<Self> {
        unsupported()
    }

    pub fn arm(&'static self, _: *const std::ffi::c_void) {}
}
