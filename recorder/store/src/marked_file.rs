//! The recorder's descriptor of its ring file, which the program may close, and then reuse the number.
//!
//! A drain guards its descriptors otherwise, in `guarded_file`: that code allocates, sleeps and takes
//! locks, while this code runs in signal handlers and inside the allocator.

use crate::sys;
use std::{
    ffi::CString,
    fs::File,
    io::{self, Seek, SeekFrom},
    mem::ManuallyDrop,
    path::Path,
};

/// Where the file's cursor rests. This mark tells our descriptor from any other for the same file.
const RESTING_PLACE: u64 = 0x7a9e;

/// A descriptor that is used and closed only while it has our mark. Only `new` allocates.
pub struct MarkedFile {
    file: ManuallyDrop<File>,
    id: (u64, u64),
    path: CString,
}

impl MarkedFile {
    pub fn new(mut file: File, path: &Path) -> io::Result<Self> {
        file.seek(SeekFrom::Start(RESTING_PLACE))?;
        let (id, path) = (sys::id_and_len(&file)?.0, path.as_os_str().as_encoded_bytes());
        Ok(Self { path: CString::new(path)?, file: ManuallyDrop::new(file), id })
    }

    /// The file and its length. If its descriptor has gone, it is opened again by its path.
    pub fn get(&mut self) -> Option<(&File, u64)> {
        let len = self.len_if_ours().or_else(|| self.reopen())?;
        Some((&self.file, len))
    }

    /// The file, unless its descriptor has gone.
    pub fn if_open(&self) -> Option<&File> {
        self.len_if_ours().map(|_| &*self.file)
    }

    fn reopen(&mut self) -> Option<u64> {
        let mut file = sys::reopen(&self.path).ok()?;
        let (_, len) = sys::id_and_len(&file).ok().filter(|(id, _)| *id == self.id)?;
        file.seek(SeekFrom::Start(RESTING_PLACE)).ok()?;
        self.file = ManuallyDrop::new(file);
        Some(len)
    }

    fn len_if_ours(&self) -> Option<u64> {
        let (_, len) = sys::id_and_len(&self.file).ok().filter(|(id, _)| *id == self.id)?;
        ((&*self.file).stream_position().ok()? == RESTING_PLACE).then_some(len)
    }
}

impl Drop for MarkedFile {
    #[allow(unsafe_code)]
    fn drop(&mut self) {
        if self.len_if_ours().is_some() {
            // SAFETY: the file is not used again.
            unsafe { ManuallyDrop::drop(&mut self.file) };
        }
    }
}
