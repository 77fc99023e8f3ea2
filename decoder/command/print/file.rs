//! Output files that appear whole, or not at all.

use crate::Result;
use ringtape_format::{archive::parts::Opening, wire::Reader};
use ringtape_store::{
    Context,
    archive::{Found, Scanner, Unpacker, is_archive},
    folder::Listing,
};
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
    rename: Option<(Draft, PathBuf)>,
}

/// Where the system allows, it has no name until it is whole, so that a signal leaves nothing either.
/// `tempfile` makes such files, but cannot name them later.
struct Draft {
    file: File,
    name: Option<TempPath>,
}

impl Draft {
    fn create(folder: &Path) -> io::Result<Self> {
        if let Ok(file) = unnamed::create(folder) {
            return Ok(Self { file, name: None });
        }
        let (file, name) = Self::names().tempfile_in(folder)?.into_parts();
        Ok(Self { file, name: Some(name) })
    }

    fn names() -> tempfile::Builder<'static, 'static> {
        let mut builder = tempfile::Builder::new();
        builder.prefix(".ringtape-").suffix(".part");
        builder
    }

    fn replace(self, target: &Path) -> io::Result<()> {
        let (folder, link) =
            (target.parent().unwrap_or(target), |it: &Path| unnamed::link(&self.file, it));
        // A link cannot replace a file, but a rename can.
        let name = match self.name {
            Some(name) => name,
            None => Self::names().make_in(folder, link)?.into_temp_path(),
        };
        name.persist(target).map_err(|failed| failed.error)
    }
}

#[cfg(target_os = "linux")]
mod unnamed {
    use rustix::fs::{AtFlags, CWD, Mode, OFlags};
    use std::{fs::File, io, os::fd::AsRawFd, path::Path};

    fn path_of(file: &File) -> String {
        format!("/proc/self/fd/{}", file.as_raw_fd())
    }

    pub fn create(folder: &Path) -> io::Result<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(folder, flags, Mode::RUSR | Mode::WUSR)?);
        // Without `/proc` the file could never get a name.
        std::fs::metadata(path_of(&file)).map(|_| file)
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, path_of(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use std::{fs::File, io, path::Path};

    pub fn create(_: &Path) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn link(_: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// Whether a file is an original, which unlike a snapshot cannot be made again.
fn is_recording(path: &Path) -> bool {
    let is_snapshot = || {
        let file = File::open(path).ok()?;
        let Found::Opening(frame) = Scanner::new(&file, path).ok()?.next(&file).ok()?? else {
            return None;
        };
        let opening =
            Unpacker::default().parse(&file, &frame, |body| Opening::read(&mut Reader(body)));
        Some(opening.ok()?.is_snapshot)
    };
    // A scanner would search all of any other file, such as an earlier export, for a frame.
    Listing::read(path).is_ok() || is_archive(path) && is_snapshot() == Some(false)
}

impl OutputFile {
    /// Refuses to replace any of `inputs`, or a recording. The file is private to its owner, as traces are.
    pub fn create<'a>(path: &Path, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<Self> {
        let buffered = |sink: Box<dyn Write + Send>| BufWriter::with_capacity(1 << 16, sink);
        if path == Path::new("-") {
            return Ok(Self { writer: buffered(Box::new(super::terminal::Stdout)), rename: None });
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
        if is_recording(&target) {
            let error = ringtape_store::Error::new(path, "is a ring file or an archive");
            return Err(error
                .advise("-o names the output; choose another, or delete it first")
                .into());
        }
        let folder = target.parent().unwrap_or(&target);
        fs::metadata(folder).context("create", path)?;
        let draft = Draft::create(folder).context("create", path)?;
        let file = draft.file.try_clone().context("create", path)?;
        Ok(Self { writer: buffered(Box::new(file)), rename: Some((draft, target)) })
    }

    /// Lets every user read the file.
    pub fn share(&self) -> io::Result<()> {
        #[cfg(unix)]
        if let Some((draft, _)) = &self.rename {
            draft.file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.writer.flush()?;
        if let Some((draft, target)) = self.rename {
            draft.replace(&target).context("create", &target)?;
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
