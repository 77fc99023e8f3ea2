//! Reading and writing files that other threads, or the program's limits, also bear on.

use crate::sys;
use std::{fs::File, io};

/// Reads until `buffer` is full or the file ends, and returns how much. Threads may share `file`.
pub(crate) fn read_at(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
    let mut len = 0;
    while len < buffer.len() {
        let (rest, at) = (&mut buffer[len..], offset + len as u64);
        #[cfg(unix)]
        let result = std::os::unix::fs::FileExt::read_at(file, rest, at);
        #[cfg(windows)]
        let result = std::os::windows::fs::FileExt::seek_read(file, rest, at);
        #[cfg(not(any(unix, windows)))]
        let result: io::Result<usize> = Err(io::ErrorKind::Unsupported.into());
        match result {
            Ok(0) => break,
            Ok(read) => len += read,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(len)
}

/// Writes some of `bytes` to the end of a file of `len` bytes, without ever raising `SIGXFSZ`: that
/// takes a write at the process's limit, and one across it is only cut short.
pub(crate) fn write_within_limit(file: &File, len: u64, bytes: &[u8]) -> io::Result<usize> {
    if len >= sys::file_size_limit() {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::write_at(file, bytes, len);
    #[cfg(windows)]
    return std::os::windows::fs::FileExt::seek_write(file, bytes, len);
    #[cfg(not(any(unix, windows)))]
    Err(io::ErrorKind::Unsupported.into())
}
