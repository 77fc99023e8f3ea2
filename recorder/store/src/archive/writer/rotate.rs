//! Moving an archive on to a new segment, and keeping it to its cap.

use super::Archive;
use crate::archive::{appender::Appender, segments};
use crate::{Context, Error, Result, sys};
use ringtape_format::{
    archive::{frame::SIGNATURE, parts::Closing},
    text,
};
use std::{
    fs, io,
    path::Path,
    time::{Duration, Instant},
};

/// How often a rotation that was refused is tried again.
const ROTATION_RETRY: Duration = Duration::from_secs(1);

impl Archive {
    /// The size of a segment, if old segments are deleted.
    pub(crate) fn capped_segment_size(&self) -> Option<u64> {
        self.rotation.max_size.map(|_| self.rotation.segment_size())
    }

    /// How many bytes the archive has appended since it was opened.
    pub(crate) fn written(&self) -> u64 {
        self.written
    }

    /// If old segments are deleted: the count of [`Self::written`] at which to write again what must
    /// stay. That is a quarter of the cap from now, or `spacing` bytes if those are more.
    pub(crate) fn next_restatement(&self, spacing: u64) -> Option<u64> {
        self.rotation.max_size.map(|cap| self.written.saturating_add(spacing.max(cap / 4)))
    }

    /// Rotates, or lets the file grow if that is forbidden. A program that has given up its rights can
    /// still write to the file that it has.
    pub(super) fn rotate_or_grow(&mut self) -> Result<()> {
        if self.rotation_refused.is_none_or(|at| at.elapsed() >= ROTATION_RETRY) {
            match self.rotate() {
                Err(error)
                    if error.io_kind() == Some(io::ErrorKind::PermissionDenied)
                        && self.file.is_some() =>
                {
                    if self.rotation_refused.replace(Instant::now()).is_none() {
                        let (path, user) = (self.path.display(), sys::user_id());
                        let advice = format!(
                            "{path} grows without rotating until user {user} may write to its folder"
                        );
                        error.advise(&text::escape(&advice)).report();
                    }
                }
                result => return result,
            }
        }
        let size = self.finished_size.saturating_add(self.file.as_ref().map_or(0, Appender::len));
        match self.rotation.max_size.is_some_and(|max_size| size >= max_size) {
            true => Err(Error::new(&self.path, "has reached its cap, and cannot rotate")),
            false => Ok(()),
        }
    }

    /// Deletes the oldest segments if they leave less than `needed` bytes for the newest.
    pub(super) fn keep_to_cap(&mut self, needed: u64) {
        let room = self.rotation.max_size.map_or(u64::MAX, |max| max.saturating_sub(needed));
        if self.finished_size > room && self.rotation_refused.is_none() {
            self.finished_size = segments::trim(&self.path, room);
        }
    }

    /// Moves on to a new segment. At every moment the archive's path names a file from which a reader
    /// finds the ring files.
    fn rotate(&mut self) -> Result<()> {
        self.queue.append(&mut self.repeats);
        self.write_queue()?;
        let Some(mut old) = self.file.take_if(|file| !file.has_left(&self.path)) else {
            self.rotation_refused = None;
            return self.reopen();
        };
        let last = segments::list(&self.path).last().map_or(0, |&(last, _)| last);
        let number = last.max(self.last_segment).saturating_add(1);
        let segment = segments::numbered(&self.path, number);
        let mut closings = Vec::new();
        for (&run, active) in &self.runs {
            self.encoder.status(run, &active.status, Closing::Continued, &mut closings);
        }
        match self.replace_with_next(&segment) {
            Ok(new) => {
                (self.file, self.has_new_frames, self.is_name_synced) = (Some(new), false, false)
            }
            Err(error) => {
                self.queue.clear();
                self.file = Some(old);
                return Err(error);
            }
        }
        self.last_segment = number;
        self.unsynced.get_or_insert(number);
        // Without the closings the segment is still sound: a reader only looks for a ring file in vain.
        let _ = old.append(&segment, &mut closings);
        self.finished_size = self.finished_size.saturating_add(old.len());
        self.rotation_refused = None;
        self.keep_to_cap(self.rotation.segment_size());
        Ok(())
    }

    fn replace_with_next(&mut self, segment: &Path) -> Result<Appender> {
        let mut name = std::ffi::OsString::from(".");
        name.push(self.path.file_name().unwrap_or_default());
        name.push(".next");
        let next = self.path.with_file_name(name);
        let _ = fs::remove_file(&next);
        let mut file = Appender::open(&next)?.ok_or_else(|| Self::taken(&next))?;
        self.queue.extend(SIGNATURE);
        self.introduce_all();
        let result = file
            .append(&next, &mut self.queue)
            .and_then(|()| {
                fs::hard_link(&self.path, segment).or_else(|error| match error.kind() {
                    io::ErrorKind::AlreadyExists => Err(error),
                    // Some file systems have no links.
                    _ => fs::rename(&self.path, segment),
                })
            })
            .and_then(|()| fs::rename(&next, &self.path));
        if result.is_err() {
            self.repeats.clear();
            let _ = fs::remove_file(&next);
        }
        result.context("rotate", &self.path).map(|()| file)
    }
}
