//! Output files that appear whole, or not at all.

use crate::Result;
use ringtape_store::Context;
use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};
use tempfile::TempPath;

/// Where `-o` points: a file that replaces any other on [`finish`](Self::finish), or for `-` stdout.
/// Dropping it unfinished leaves nothing behind.
pub struct OutputFile {
    writer: BufWriter<Box<dyn Write + Send>>,
    /// The file that is written, and the path that it will take.
    rename: Option<(TempPath, PathBuf)>,
}

impl OutputFile {
    /// Refuses to replace any of `inputs`. The file is private to its owner, as traces are.
    pub fn create<'a>(path: &Path, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<Self> {
        let buffered = |sink: Box<dyn Write + Send>| BufWriter::with_capacity(1 << 16, sink);
        if path == Path::new("-") {
            return Ok(Self { writer: buffered(Box::new(io::stdout())), rename: None });
        }
        // A device or a pipe is written to, never replaced.
        if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
            let file = File::options().write(true).open(path).context("write to", path)?;
            return Ok(Self { writer: buffered(Box::new(file)), rename: None });
        }
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path));
        let target = target.context("create", path)?;
        if inputs.into_iter().any(|input| fs::canonicalize(input).is_ok_and(|it| it == target)) {
            let error = ringtape_store::Error::new(path, "is one of the traces being read");
            return Err(error.advise("choose another output").into());
        }
        let mut builder = tempfile::Builder::new();
        let folder = target.parent().unwrap_or(&target);
        fs::metadata(folder).context("create", path)?;
        let made = builder.prefix(".ringtape-").suffix(".part").tempfile_in(folder);
        let (file, temporary) = made.context("create", path)?.into_parts();
        Ok(Self { writer: buffered(Box::new(file)), rename: Some((temporary, target)) })
    }

    /// Lets every user read the file.
    pub fn share(&self) -> io::Result<()> {
        #[cfg(unix)]
        if let Some((temporary, _)) = &self.rename {
            fs::set_permissions(temporary, std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.writer.flush()?;
        if let Some((temporary, target)) = self.rename {
            temporary.persist(&target).map_err(|failed| failed.error).context("create", &target)?;
        }
        Ok(())
    }
}

impl Write for OutputFile {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}
