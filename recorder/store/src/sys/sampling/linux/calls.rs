//! The names of the system calls that a thread may block in.

use libc::c_long;

macro_rules! calls {
    ($($name:ident)*) => { &[$((libc::$name, stringify!($name))),*] };
}

/// The calls whose first argument is a descriptor.
const ON_DESCRIPTOR: &[(c_long, &str)] = calls! {
    SYS_read SYS_write SYS_readv SYS_writev SYS_pread64 SYS_pwrite64 SYS_preadv SYS_pwritev
    SYS_preadv2 SYS_pwritev2 SYS_fsync SYS_fdatasync SYS_syncfs SYS_ftruncate SYS_fallocate
    SYS_flock SYS_fcntl SYS_ioctl SYS_lseek SYS_fstat SYS_fstatfs SYS_getdents64 SYS_readahead
    SYS_splice SYS_tee SYS_copy_file_range SYS_accept SYS_accept4 SYS_connect SYS_shutdown
    SYS_recvfrom SYS_recvmsg SYS_recvmmsg SYS_sendto SYS_sendmsg SYS_sendmmsg
};

/// The other calls. `close` is among them, as its descriptor is gone before it blocks.
const OTHERS: &[(c_long, &str)] = calls! {
    SYS_futex SYS_nanosleep SYS_clock_nanosleep SYS_restart_syscall SYS_ppoll SYS_pselect6
    SYS_epoll_pwait SYS_epoll_pwait2 SYS_epoll_ctl SYS_io_uring_enter SYS_io_getevents
    SYS_io_submit SYS_openat SYS_close SYS_statx SYS_newfstatat SYS_unlinkat SYS_mkdirat
    SYS_renameat2 SYS_linkat SYS_readlinkat SYS_faccessat SYS_truncate SYS_sync SYS_msync SYS_mmap
    SYS_munmap SYS_mremap SYS_mprotect SYS_madvise SYS_mlock SYS_mlockall SYS_brk SYS_wait4
    SYS_waitid SYS_clone SYS_clone3 SYS_execve SYS_rt_sigtimedwait SYS_rt_sigsuspend SYS_semop
    SYS_semtimedop SYS_msgrcv SYS_msgsnd SYS_mq_timedreceive SYS_mq_timedsend SYS_getrandom
    SYS_membarrier SYS_sched_setaffinity
};

#[cfg(target_arch = "x86_64")]
const OF_ARCHITECTURE: [&[(c_long, &str)]; 2] = [
    calls!(SYS_sendfile SYS_sync_file_range SYS_fadvise64),
    calls! {
        SYS_poll SYS_select SYS_epoll_wait SYS_pause SYS_open SYS_stat SYS_lstat SYS_access
        SYS_rename SYS_renameat SYS_unlink SYS_mkdir SYS_rmdir SYS_readlink SYS_fork SYS_vfork
    },
];
/// Not every C library has names for these calls.
#[cfg(target_arch = "aarch64")]
const OF_ARCHITECTURE: [&[(c_long, &str)]; 2] = [
    &[(71, "SYS_sendfile"), (84, "SYS_sync_file_range"), (223, "SYS_fadvise64")],
    &[(38, "SYS_renameat")],
];

/// A call's name, and whether its first argument is a descriptor.
pub fn describe(number: c_long) -> (String, bool) {
    let find = |tables: [&[(c_long, &str)]; 2]| {
        let (_, name) = tables.into_iter().flatten().find(|call| call.0 == number)?;
        Some(name.trim_start_matches("SYS_").to_owned())
    };
    match find([ON_DESCRIPTOR, OF_ARCHITECTURE[0]]) {
        Some(name) => (name, true),
        None => (find([OTHERS, OF_ARCHITECTURE[1]]).unwrap_or(format!("syscall {number}")), false),
    }
}
