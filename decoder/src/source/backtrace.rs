//! Backtraces as frames with names: in full for programs, and folded for people.

use crate::amount;
use ringtape_format::{catalog::Module, shapes::Hex};
use serde::{Serialize, Serializer};
use std::{collections::BTreeMap, fmt};

/// The most frames that one turn of a recursion is looked for in.
const MAX_CYCLE: usize = 16;
/// With more frames than this outside the runtime, those of dependencies are folded too.
const FEW_FRAMES: usize = 10;
/// How many crates the line for a stretch of dependencies names.
const NAMED_CRATES: usize = 4;

/// Whose code a frame is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The program's own code, as far as can be told.
    Program,
    /// The code of a crate that Cargo fetched, or of a shared library without sources, by its name.
    Dependency(String),
    /// The code of `std`, the C library, Tokio or ringtape.
    Runtime,
    /// No function: the frame stands for turns of a recursion that the recorder left out.
    LeftOut,
}

/// One function of a backtrace. An inlined function has a frame of its own. Its text is not escaped.
#[derive(Clone, PartialEq)]
pub struct Frame<'r> {
    /// The function's name. Empty if it is not known.
    pub function: String,
    /// `file:line`, or else `module+offset`.
    pub place: String,
    /// Whose code the function is.
    pub origin: Origin,
    /// The frame's module, if a binary with symbols would tell the function's name.
    pub(super) unnamed_in: Option<&'r Module>,
}

impl fmt::Display for Frame<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let at = if self.function.is_empty() { "" } else { " at " };
        write!(f, "{}{at}{}", self.function, self.place)
    }
}

/// A stack. It serialises as a list of every frame's text, and prints folded, each line after a newline.
#[derive(Clone)]
pub struct Backtrace<'r> {
    /// The frames, innermost first.
    pub frames: Vec<Frame<'r>>,
    /// The indexes of frames that are never folded.
    pub(super) pinned: Vec<usize>,
    /// Why the outermost frames are missing, if they are.
    pub(super) shortfall: Option<&'static str>,
    /// Whether the user has asked that nothing be folded.
    pub(super) shows_all: bool,
}

impl Serialize for Backtrace<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.frames.iter().map(Frame::to_string))
    }
}

impl Backtrace<'_> {
    /// The index of the innermost frame in the program's own code; without such a frame, the innermost
    /// in a dependency; and without that, the frame that asked to abort, or else the innermost of all.
    pub fn own_frame(&self) -> Option<usize> {
        let distance = |at: &usize| match self.frames[*at].origin {
            Origin::Program => 0,
            Origin::Dependency(_) => 1,
            Origin::Runtime => 2,
            Origin::LeftOut => 3,
        };
        let nearest = (0..self.frames.len()).min_by_key(distance)?;
        Some(self.aborter().filter(|_| distance(&nearest) >= 2).unwrap_or(nearest))
    }

    /// For each frame outside the runtime that has no name, a sentence about the build that it needs.
    pub fn missing_names(&self) -> impl Iterator<Item = String> {
        let outside = self.frames.iter().filter(|it| it.origin != Origin::Runtime);
        outside.filter_map(|it| it.unnamed_in).map(names_needed)
    }

    /// The index of the frame that called `abort`. Code of the program's own may be inlined into it.
    pub(super) fn aborter(&self) -> Option<usize> {
        let abort = self.frames.iter().rposition(|it| it.function.ends_with("abort"))?;
        Some(abort + 1).filter(|&caller| caller < self.frames.len())
    }

    /// The backtrace as a message has it: from the panic's handler to the start of the thread, both of
    /// which `std` marks. Each line follows a newline.
    pub(crate) fn unfolded(&self) -> String {
        let marker = |all: &[Frame<'_>], name| all.iter().position(|it| it.function.contains(name));
        let first = marker(&self.frames, "__rust_end_short_backtrace").map_or(0, |at| at + 1);
        let frames = &self.frames[first..];
        let count = marker(frames, "__rust_begin_short_backtrace").unwrap_or(frames.len());
        (0..count).map(|number| format!("\n{number:>4}: {}", frames[number])).collect()
    }

    /// For each frame, whether it goes into a line that stands for a stretch of foreign code.
    fn foreign_frames(&self) -> Vec<bool> {
        let outside = self.frames.iter().filter(|it| it.origin != Origin::Runtime).count();
        let has_own = self.frames.iter().any(|it| it.origin == Origin::Program);
        // The innermost frame in a dependency stays, as that may be where the failure happened.
        let first = self.frames.iter().position(|it| matches!(it.origin, Origin::Dependency(_)));
        let aborter = self.aborter();
        let is_foreign = |(at, frame): (usize, &Frame<'_>)| match frame.origin {
            _ if self.shows_all || self.pinned.contains(&at) => false,
            Origin::Runtime => outside > 0 || aborter.is_some_and(|it| it != at),
            Origin::Dependency(_) => has_own && outside > FEW_FRAMES && first != Some(at),
            Origin::Program | Origin::LeftOut => false,
        };
        self.frames.iter().enumerate().map(is_foreign).collect()
    }
}

/// One line stands for each stretch of foreign code, and one for the further turns of a recursion.
/// The last lines name the builds that frames without names need.
impl fmt::Display for Backtrace<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (is_foreign, mut wanted, mut at) = (self.foreign_frames(), BTreeMap::new(), 0);
        while let Some(frame) = self.frames.get(at) {
            let foreign = is_foreign[at..].iter().take_while(|&&it| it).count();
            let repeated = if self.shows_all { 0 } else { repeated_at(&self.frames, at) };
            match (repeated, foreign) {
                (0, 0) if frame.origin == Origin::LeftOut => write!(f, "\n      {frame}"),
                (0, 0) => {
                    wanted.extend(frame.unnamed_in.map(|module| (module.id, module)));
                    write!(f, "\n{at:>4}: {frame}")
                }
                (0, count) => write!(f, "\n      … {}", stretch_text(&self.frames[at..][..count])),
                (count, _) => write!(f, "\n      … {count} more frames of this recursion"),
            }?;
            at += if repeated > 0 { repeated } else { foreign.max(1) };
        }
        wanted
            .into_values()
            .try_for_each(|module| write!(f, "\n      {}", names_needed(module)))?;
        self.shortfall.map_or(Ok(()), |reason| write!(f, "\n      … {reason}"))
    }
}

/// What the frames in a module lack for their names.
fn names_needed(module: &Module) -> String {
    let (name, id) = (super::frames::name_of(module), Hex(&module.build_id));
    match module.build_id.is_empty() {
        true => format!("{name} has no build id to find its names by"),
        false => format!("names need the symbols of the {name} with build id {id}"),
    }
}

/// `12 frames of axum, tower`
fn stretch_text(frames: &[Frame<'_>]) -> String {
    let mut crates = Vec::new();
    for frame in frames {
        match &frame.origin {
            Origin::Dependency(name) if !crates.contains(name) => crates.push(name.clone()),
            _ => {}
        }
    }
    let owners = match crates.len() {
        0 => "std, the runtime or ringtape".to_owned(),
        _ => amount::listed(crates.into_iter(), NAMED_CRATES),
    };
    format!("{} of {owners}", amount::counted(frames.len() as u64, "frame"))
}

/// How many frames from `at` on repeat those just before it, if they do so at least three times.
fn repeated_at(frames: &[Frame<'_>], at: usize) -> usize {
    let repeated = |cycle: usize| {
        let pairs = frames[at..].iter().zip(&frames[at - cycle..]);
        Some(pairs.take_while(|(a, b)| a == b).count()).filter(|&count| count >= 3 * cycle)
    };
    (1..=MAX_CYCLE.min(at)).find_map(repeated).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_backtrace_keeps_the_frames_of_the_program() {
        let folded = |crates: &[&str]| {
            let frame = |(at, &name): (usize, &&str)| {
                let origin = match name {
                    "own" => Origin::Program,
                    "std" | "abort" => Origin::Runtime,
                    _ => Origin::Dependency(name.into()),
                };
                Frame { function: name.into(), place: at.to_string(), origin, unnamed_in: None }
            };
            let frames = crates.iter().enumerate().map(frame).collect();
            let stack = Backtrace { frames, pinned: Vec::new(), shortfall: None, shows_all: false };
            Vec::from_iter(stack.to_string().lines().skip(1).map(str::trim)).join("|")
        };
        assert_eq!(
            folded(&["std", "abort", "std", "std"]),
            "… 2 frames of std, the runtime or ringtape|2: std at 2|… 1 frame of std, the runtime or ringtape"
        );
        assert_eq!(folded(&["own", "axum", "axum"]), "0: own at 0|1: axum at 1|2: axum at 2");
        assert_eq!(
            folded(&[&["own", "axum", "axum", "std"][..], &["tower"; 20], &["own"]].concat()),
            "0: own at 0|1: axum at 1|… 22 frames of axum, tower|24: own at 24"
        );
    }
}
