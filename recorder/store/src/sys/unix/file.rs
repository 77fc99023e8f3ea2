//! Files and folders.

use super::check;
use crate::sys::FileSystem;
use std::{
    ffi::OsStr,
    fs::{DirBuilder, File, Metadata, OpenOptions},
    io,
    mem::MaybeUninit,
    os::{
        fd::AsRawFd,
        unix::{
            ffi::OsStrExt,
            fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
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

/// The path that these bytes spell.
pub fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// The greatest length that the process may give a file. Going past it raises `SIGXFSZ`.
pub fn file_size_limit() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: it writes one `rlimit`.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur as _
}

/// Grows `file` from `from` to `to` bytes, with real space behind them, so no store can fault.
pub fn reserve(file: &File, from: usize, to: usize) -> io::Result<()> {
    if to as u64 > file_size_limit() {
        return Err(io::Error::from_raw_os_error(libc::EFBIG));
    }
    // An interrupted call may undo its work, so under a profiler's timer it would never finish.
    let _uninterrupted = super::BlockedSignals::all_but_faults();
    loop {
        match allocate(file, from, to) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

#[cfg(target_os = "linux")]
fn allocate(file: &File, from: usize, to: usize) -> io::Result<()> {
    // SAFETY: it takes no pointer.
    match unsafe { libc::posix_fallocate(file.as_raw_fd(), from as _, (to - from) as _) } {
        0 => Ok(()),
        code => Err(io::Error::from_raw_os_error(code)),
    }
}

#[cfg(not(target_os = "linux"))]
fn allocate(file: &File, from: usize, to: usize) -> io::Result<()> {
    let mut request = libc::fstore_t {
        fst_flags: libc::F_ALLOCATEALL,
        fst_posmode: libc::F_PEOFPOSMODE,
        fst_offset: 0,
        fst_length: (to - from) as _,
        fst_bytesalloc: 0,
    };
    // SAFETY: `F_PREALLOCATE` takes one `fstore_t`.
    check(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_PREALLOCATE, &mut request) })?;
    file.set_len(to as u64)
}

/// What holds an open file or folder.
pub fn file_system(file: &File) -> io::Result<FileSystem> {
    let mut status = MaybeUninit::<libc::statfs>::uninit();
    // SAFETY: it fills in one `statfs` when it succeeds.
    let status = unsafe {
        check(libc::fstatfs(file.as_raw_fd(), status.as_mut_ptr()))?;
        status.assume_init()
    };
    #[cfg(target_os = "linux")]
    let (block, in_memory) = {
        const TMPFS_AND_RAMFS: [u32; 2] = [0x0102_1994, 0x8584_58f6];
        (status.f_frsize, TMPFS_AND_RAMFS.contains(&(status.f_type as _)))
    };
    #[cfg(not(target_os = "linux"))]
    let (block, in_memory) = (status.f_bsize, false);
    let blocks: u64 = status.f_blocks as _;
    Ok(FileSystem { size: blocks.saturating_mul(block as _), in_memory })
}

/// Writes all of `bytes` to stderr without a lock or a buffer. A closed one is harmless.
pub fn write_stderr(mut bytes: &[u8]) {
    let _errno = super::KeepErrno::now();
    let _quiet = super::BlockedSignals::broken_pipe();
    while !bytes.is_empty() {
        // SAFETY: it reads `bytes` only.
        let written =
            unsafe { libc::write(libc::STDERR_FILENO, bytes.as_ptr().cast(), bytes.len()) };
        match usize::try_from(written) {
            Ok(written @ 1..) => bytes = &bytes[written..],
            Err(_) if io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => {}
            _ => return,
        }
    }
}

/// Moves a file off descriptors 0 to 2, where a program that closed them would print into it.
pub fn above_stdio(file: File) -> io::Result<File> {
    if file.as_raw_fd() > libc::STDERR_FILENO { Ok(file) } else { file.try_clone() }
}
