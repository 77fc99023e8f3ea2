//! Files and folders.

use super::check;
use crate::sys::FileSystem;
use std::{
    ffi::{CStr, OsStr},
    fs::{DirBuilder, File, Metadata, OpenOptions},
    io,
    mem::MaybeUninit,
    ops::Range,
    os::{
        fd::{AsRawFd, FromRawFd},
        unix::{
            ffi::OsStrExt,
            fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt},
        },
    },
    path::{Path, PathBuf},
};

/// Creates a new file for reading and writing that only its owner can open.
pub fn create_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(path)
}

/// Creates a folder that only its owner can enter.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(path)
}

/// Opens a file without waiting, as opening a named pipe otherwise would.
pub fn open_existing(path: &Path, write: bool) -> io::Result<File> {
    OpenOptions::new().read(true).write(write).custom_flags(libc::O_NONBLOCK).open(path)
}

/// The id of the user who owns a file.
pub fn owner(metadata: &Metadata) -> u32 {
    metadata.uid()
}

/// What tells one file from another, whatever they are called.
pub fn file_id(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

/// The bytes that a file takes from its file system.
pub fn allocated(metadata: &Metadata) -> u64 {
    metadata.blocks().saturating_mul(512)
}

/// Frees the space behind `bytes` of `file`, which read as zeros from then on.
pub fn punch_hole(file: &File, bytes: Range<usize>) -> io::Result<()> {
    let (fd, start, len) = (file.as_raw_fd(), bytes.start as _, bytes.len() as _);
    #[cfg(target_os = "linux")]
    // SAFETY: the call takes no pointer.
    return check(unsafe {
        libc::fallocate(fd, libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE, start, len)
    });
    #[cfg(not(target_os = "linux"))]
    {
        let hole =
            libc::fpunchhole_t { fp_flags: 0, reserved: 0, fp_offset: start, fp_length: len };
        // SAFETY: the call only reads `hole`.
        check(unsafe { libc::fcntl(fd, libc::F_PUNCHHOLE, &hole) })
    }
}

/// The path that these bytes spell.
pub fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// The greatest length that the process may give a file. Going past it raises `SIGXFSZ`.
pub fn file_size_limit() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: the call writes one `rlimit`.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur as _
}

/// Puts real space behind `bytes` of `file`, which hold only zeros, so that no store there faults.
pub fn reserve(file: &File, bytes: Range<usize>) -> io::Result<()> {
    if bytes.end as u64 > file_size_limit() {
        return Err(io::Error::from_raw_os_error(libc::EFBIG));
    }
    #[cfg(target_os = "linux")]
    {
        // An interrupted call may undo its work, so under a profiler's timer it would never finish.
        let _uninterrupted = super::BlockedSignals::all_but_faults();
        let (start, len) = (bytes.start as _, bytes.len() as _);
        // SAFETY: the call takes no pointer.
        let result = check(unsafe { libc::fallocate(file.as_raw_fd(), 0, start, len) });
        let is_unable = |code| matches!(code, libc::EOPNOTSUPP | libc::ENOSYS | libc::EINTR);
        if !result.as_ref().is_err_and(|error| error.raw_os_error().is_some_and(is_unable)) {
            return result;
        }
    }
    static ZEROS: [u8; 4096] = [0; 4096];
    let write = |at: usize| file.write_all_at(&ZEROS[..ZEROS.len().min(bytes.end - at)], at as u64);
    bytes.clone().step_by(ZEROS.len()).try_for_each(write)
}

/// Opens a file again for reading and writing, without the allocator, and follows no link.
pub fn reopen(path: &CStr) -> io::Result<File> {
    open_as(path, libc::O_RDWR)
}

/// As [`reopen`], only for reading.
pub fn open_to_read(path: &CStr) -> io::Result<File> {
    open_as(path, libc::O_RDONLY)
}

fn open_as(path: &CStr, access: libc::c_int) -> io::Result<File> {
    let wary = libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY;
    // SAFETY: the call only reads the path.
    let number = unsafe { libc::open(path.as_ptr(), access | libc::O_CLOEXEC | wary) };
    check(number)?;
    // SAFETY: the descriptor is new.
    above_stdio(unsafe { File::from_raw_fd(number) })
}

/// The [`file_id`] and the length of an open file. It takes less stack than `metadata`.
pub fn id_and_len(file: &File) -> io::Result<((u64, u64), u64)> {
    let mut status = MaybeUninit::<libc::stat>::uninit();
    // SAFETY: the call fills in one `stat` when it succeeds.
    let status = unsafe {
        check(libc::fstat(file.as_raw_fd(), status.as_mut_ptr()))?;
        status.assume_init_ref()
    };
    Ok(((status.st_dev as _, status.st_ino as _), status.st_size as _))
}

/// What holds an open file or folder.
pub fn file_system(file: &File) -> io::Result<FileSystem> {
    let mut status = MaybeUninit::<libc::statfs>::uninit();
    // SAFETY: the call fills in one `statfs` when it succeeds.
    let status = unsafe {
        check(libc::fstatfs(file.as_raw_fd(), status.as_mut_ptr()))?;
        status.assume_init_ref()
    };
    #[cfg(target_os = "linux")]
    let (block, in_memory) = {
        const TMPFS_AND_RAMFS: [u32; 2] = [0x0102_1994, 0x8584_58f6];
        (status.f_frsize, TMPFS_AND_RAMFS.contains(&(status.f_type as _)))
    };
    #[cfg(not(target_os = "linux"))]
    let (block, in_memory) = (status.f_bsize, false);
    let bytes = |blocks: u64| blocks.saturating_mul(block as _);
    Ok(FileSystem {
        size: bytes(status.f_blocks as _),
        free: bytes(status.f_bavail as _),
        in_memory,
    })
}

/// Writes all of `bytes` to stderr without a lock or a buffer. A closed one is harmless.
pub fn write_stderr(mut bytes: &[u8]) {
    let _errno = super::KeepErrno::now();
    let _quiet = super::BlockedSignals::broken_pipe();
    while !bytes.is_empty() {
        // SAFETY: the call reads `bytes` only.
        let written =
            unsafe { libc::write(libc::STDERR_FILENO, bytes.as_ptr().cast(), bytes.len()) };
        match usize::try_from(written) {
            Ok(written @ 1..) => bytes = &bytes[written..],
            Err(_) if io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => {}
            _ => return,
        }
    }
}

/// Waits up to `timeout` for stderr to have room for a line, and returns whether it has.
pub fn wait_for_stderr(timeout: std::time::Duration) -> bool {
    let mut stderr = libc::pollfd { fd: libc::STDERR_FILENO, events: libc::POLLOUT, revents: 0 };
    // SAFETY: the call reads and writes one `pollfd`. An error is for the write to find.
    unsafe { libc::poll(&mut stderr, 1, timeout.as_millis() as _) != 0 }
}

/// Moves a file off descriptors 0 to 2, where a program that closed them would print into it.
pub fn above_stdio(file: File) -> io::Result<File> {
    if file.as_raw_fd() > libc::STDERR_FILENO { Ok(file) } else { file.try_clone() }
}

/// Another descriptor for `file`, far from those that the system gives out next: from 1,024 on, or
/// among the last that the limit allows.
pub fn copy_to_high_number(file: &File) -> io::Result<File> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the first call writes one `rlimit`, and the descriptor from the second is new.
    unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
        let first = limit.rlim_cur.saturating_sub(16).clamp(3, 1024) as libc::c_int;
        let number = libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, first);
        check(number).map(|()| std::os::fd::FromRawFd::from_raw_fd(number))
    }
}
