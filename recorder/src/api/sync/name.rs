//! What a lock is called: the name that it was given, or else its type and a line of its user's.

use std::{io, iter::successors, panic::Location};

pub type SourcePlace = &'static Location<'static>;

/// The most bytes kept of a path's end: short enough that a wait's values stay whole among the worst
/// spans.
const MAX_PATH: usize = 36;
/// The most bytes kept of a type's name. That leaves room for the line.
const MAX_TYPE: usize = 100;

/// What a lock knows of itself from the start.
#[derive(Clone, Copy)]
pub struct LockOrigin {
    /// Empty if the lock has no name.
    pub given: &'static str,
    pub made_at: SourcePlace,
    /// Whether `Default` has made the lock. A derived `Default` gives all its fields one place.
    pub is_default: bool,
}

/// All that tells one name from another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct LockName {
    pub given: &'static str,
    guarded_type: &'static str,
    made_at: SourcePlace,
    /// The line that the lock is named after.
    pub place: SourcePlace,
    /// The lock's address, if nothing else shows which locks belong together.
    instance: Option<usize>,
}

impl LockName {
    /// Where the place at which a lock was made says nothing, the place of its first use stands in.
    /// That may be in a function that takes all kinds of locks, so the lock's `address` then counts
    /// too.
    pub fn of(
        origin: LockOrigin,
        guarded_type: &'static str,
        first_taken: SourcePlace,
        address: usize,
    ) -> Self {
        let LockOrigin { given, made_at, is_default } = origin;
        let is_anonymous = given.is_empty() && (is_default || is_in_a_library(made_at));
        let guarded_type = if given.is_empty() { guarded_type } else { "" };
        let place = if is_anonymous { first_taken } else { made_at };
        Self { given, guarded_type, made_at, place, instance: is_anonymous.then_some(address) }
    }

    /// The name of all locks that differ from this one only in their address.
    pub fn without_address(self) -> Self {
        Self { instance: None, ..self }
    }

    /// Such as `Vec<Order> at src/book.rs:12`.
    pub fn write(&self, out: &mut impl io::Write) -> io::Result<()> {
        if !self.given.is_empty() {
            return out.write_all(self.given.as_bytes());
        }
        let mut room = MAX_TYPE;
        for piece in self.guarded_type.split_inclusive(|c: char| "<>()[],;& ".contains(c)) {
            let last_segment = piece.rsplit("::").next().unwrap_or_default();
            let Some(left) = room.checked_sub(last_segment.len()) else {
                out.write_all("…".as_bytes())?;
                break;
            };
            room = left;
            out.write_all(last_segment.as_bytes())?;
        }
        write!(out, " at {}:{}", path_end(self.place), self.place.line())
    }
}

/// Whether the standard library called `new`, as in `.map(Mutex::new)`. Through a function
/// pointer, the caller is `new` itself.
fn is_in_a_library(place: SourcePlace) -> bool {
    let folders = || place.file().rsplit(['/', '\\']).skip(1);
    let is_std = |(name, parent)| parent == "library" && ["core", "alloc", "std"].contains(&name);
    let own_folder = file!().trim_end_matches("name.rs");
    folders().zip(folders().skip(1)).any(is_std) || place.file().starts_with(own_folder)
}

/// The place's file, with as many of the last folders as fit.
pub fn path_end(place: SourcePlace) -> &'static str {
    let path = place.file();
    if path.len() <= MAX_PATH {
        return path;
    }
    let after = |at: usize| &path[at + 1..];
    let slashes = successors(Some(path.len()), |&end| {
        path.as_bytes()[..end].iter().rposition(|byte| b"/\\".contains(byte))
    });
    let mut ends = slashes.skip(1).map(after);
    let name = ends.next().unwrap_or(path);
    ends.take_while(|end| end.len() <= MAX_PATH).last().unwrap_or(name)
}
