//! The processor's trap flag, and with it each state that a ring file passes through.

use crate::{os, support::*};
use libc::c_int;
use ringtape_format::layout::{CONTROL, control};
use std::{
    arch::asm,
    fs::{self, File},
    io::Write,
    ops::Range,
    path::Path,
    sync::Mutex,
};

/// Where a ring file says how many of its bytes are formatted.
const LENGTH: usize = CONTROL.start + 8 * control::LENGTH;

/// Runs `body`, and `handler` after each of its instructions.
pub fn step_through(handler: extern "C" fn(c_int), body: impl FnOnce()) {
    os::on_signal(libc::SIGTRAP, handler);
    // SAFETY: only the trap flag changes, and the signal that it raises is handled.
    unsafe { asm!("pushfq", "or qword ptr [rsp], 0x100", "popfq") };
    body();
    // SAFETY: as above.
    unsafe { asm!("pushfq", "and qword ptr [rsp], ~0x100", "popfq") };
}

/// Saves each state that the ring file passes through. It allocates nothing.
struct Camera {
    ring: File,
    /// Longer than the file, which grows into it.
    view: memmap2::Mmap,
    /// Whole blocks that the states leave out.
    hidden: Range<usize>,
    film: File,
    last: Vec<u8>,
}

static CAMERA: Mutex<Option<Camera>> = Mutex::new(None);

extern "C" fn photograph(_: c_int) {
    let _errno = ringtape_store::sys::KeepErrno::now();
    let mut camera = CAMERA.lock().unwrap();
    let Camera { ring, view, hidden, film, last } = camera.as_mut().unwrap();
    let now = (&view[..hidden.start], &view[hidden.end..ring.metadata().unwrap().len() as usize]);
    if last.split_at_checked(hidden.start) != Some(now) {
        last.clear();
        last.extend_from_slice(now.0);
        last.extend_from_slice(now.1);
        let length = (formatted_length(last) - hidden.len()).to_le_bytes();
        for part in [&last.len().to_le_bytes(), &last[..LENGTH], &length, &last[LENGTH + 8..]] {
            film.write_all(part).unwrap();
        }
    }
}

/// Where the blocks of a ring file end.
pub fn formatted_length(file: &[u8]) -> usize {
    usize::from_le_bytes(*file[LENGTH..].first_chunk().unwrap())
}

/// In a program: runs `body`, and saves the ring file after each instruction that changes it.
pub fn film(body: impl FnOnce()) {
    film_without(0..0, body);
}

/// The same, as if the file lacked some blocks that `body` does not use.
pub fn film_without(hidden: Range<usize>, body: impl FnOnce()) {
    const ROOM: usize = 1 << 20;
    let (ring, film) =
        (File::open(ringtape::path().unwrap()).unwrap(), File::create("film").unwrap());
    // SAFETY: it is read only up to the file's end, and while the one thread that writes is stopped.
    let view = unsafe { memmap2::MmapOptions::new().len(ROOM + hidden.len()).map(&ring) }.unwrap();
    let last = Vec::with_capacity(ROOM);
    *CAMERA.lock().unwrap() = Some(Camera { ring, view, hidden, film, last });
    step_through(photograph, body);
}

/// Runs a program that films, and has `read` take each state as the file of a run that died then.
/// Returns what that found, without repeats.
pub fn deaths<T: PartialEq>(filming: &Program, read: impl Fn(&Folder, &Path) -> T) -> Vec<T> {
    let folder = Folder::new();
    folder.run(filming, &[("RINGTAPE_RING_SIZE", "32K"), NO_STORIES]).succeeded();
    let (film, state) = (fs::read(folder.join("film")).unwrap(), folder.join("state"));
    let (mut film, mut seen) = (&film[..], Vec::new());
    while let Some((len, rest)) = film.split_first_chunk() {
        let bytes;
        (bytes, film) = rest.split_at(usize::from_le_bytes(*len));
        fs::write(&state, bytes).unwrap();
        seen.push(read(&folder, &state));
    }
    assert!(seen.len() > 3, "only {} stores were seen", seen.len());
    seen.dedup();
    seen
}
