//! See `accounts` and `records` for each meaning.
#![allow(missing_docs)]

use super::{Switch, ThreadUsage};

pub fn is_filtered() -> bool {
    false
}

pub fn thread_usage() -> Option<ThreadUsage> {
    None
}

pub fn thread_cpu_time() -> Option<u64> {
    None
}

pub fn time_waited_for_core() -> Option<u64> {
    None
}

pub fn current_core() -> Option<u32> {
    None
}

pub struct KernelRecords(());

impl KernelRecords {
    pub fn open() -> std::io::Result<Self> {
        Err(std::io::ErrorKind::Unsupported.into())
    }

    pub fn switch_count(&self) -> u64 {
        0
    }

    pub fn switch(&self, _: u64) -> Option<Switch> {
        None
    }

    pub fn fault_count(&self) -> u64 {
        0
    }

    pub fn fault_time(&self, _: u64) -> Option<u64> {
        None
    }
}
