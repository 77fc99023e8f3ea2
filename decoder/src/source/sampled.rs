//! The stacks of overdue spans with their functions' names, and the function to blame for each.

use super::{Backtrace, Frame, Origin, Run, function_names};
use crate::amount;
use ringtape_format::{
    backtrace::StackEnd,
    order::OrderBy,
    stacks::{SampledStack, ThreadState},
};
use serde::{Serialize, Serializer, ser::SerializeStruct};
use std::{cmp::Reverse, collections::BTreeMap, fmt};

/// The crates that only pass a wait on to the kernel. Their caller is what a user looks for.
const PLUMBING: [&str; 10] = [
    "libc",
    "rustix",
    "nix",
    "mio",
    "socket2",
    "parking_lot",
    "parking_lot_core",
    "lock_api",
    "crossbeam_channel",
    "crossbeam_utils",
];

/// One place in which a thread was found while a span was overdue. Its text is not escaped.
#[derive(Clone)]
pub struct Stack<'r> {
    /// What the thread was doing.
    pub state: ThreadState,
    /// How often the thread was found there.
    pub samples: u64,
    /// An estimate of the nanoseconds that the thread spent there once the span was overdue.
    pub duration: u64,
    /// When the stack's first and its last sample were taken, in nanoseconds since 1970.
    pub times: (u64, u64),
    /// The system call that the thread was blocked in.
    pub call: Option<String>,
    /// The file or socket of that call's descriptor.
    pub file: Option<String>,
    /// The stack's calls. There may be none.
    pub frames: Backtrace<'r>,
}

/// Stacks that differ in their functions, calls or files: the longest first.
#[derive(Clone, Default, Serialize)]
#[serde(transparent)]
pub struct Stacks<'r>(pub Vec<Stack<'r>>);

/// The time under one function, in one state and system call. It prints as
/// `blocked 34 ms in fdatasync(journal/7), from Journal::persist`, which is not escaped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blame {
    /// What the thread was doing.
    pub state: ThreadState,
    /// As [`Stack::function`].
    pub function: Option<String>,
    /// The system call that the thread was blocked in.
    pub call: Option<String>,
    /// The file or socket of that call, if all samples had the same.
    pub file: Option<String>,
    /// How many samples count for this function.
    pub samples: u64,
    /// The nanoseconds that those samples stand for.
    pub duration: u64,
}

impl Frame<'_> {
    /// The frame's function, or else its place.
    fn name(&self) -> &str {
        if self.function.is_empty() { &self.place } else { &self.function }
    }

    /// Its source file, or else its module and offset.
    fn file(&self) -> &str {
        self.place.rsplit_once(':').map_or(&self.place, |it| it.0)
    }

    /// Whether it is a closure or an `async` body whose function is not known. Line tables give an
    /// inlined one only a name such as `{closure#0}`.
    fn is_anonymous(&self) -> bool {
        self.function.starts_with('{')
    }

    /// Whether the frame is of the program, or of a dependency that does work of its own.
    fn may_be_blamed(&self) -> bool {
        let is_plumbing = |name: &str| PLUMBING.contains(&&*name.replace('-', "_"));
        match &self.origin {
            Origin::Runtime | Origin::LeftOut => false,
            Origin::Dependency(name) => !is_plumbing(name),
            // Without debug information, only a function's path tells that it is a dependency's.
            Origin::Program => {
                !function_names::first_crate(&self.function).is_some_and(is_plumbing)
            }
        }
    }
}

/// `fdatasync(journal/7)`. A path is cut to its last two parts.
fn call_text(call: Option<&str>, file: Option<&str>) -> Option<String> {
    let Some(file) = file else { return call.map(String::from) };
    let folders = file.rmatch_indices('/').nth(1).filter(|_| file.starts_with(['/', '…']));
    let start = folders.map(|(at, _)| at + 1).filter(|&at| at > 1).unwrap_or(0);
    Some(format!("{}({})", call?, &file[start..]))
}

impl Stack<'_> {
    fn add(&mut self, samples: u64, duration: u64, (first, last): (u64, u64)) {
        self.samples = self.samples.saturating_add(samples);
        self.duration = self.duration.saturating_add(duration);
        self.times = (self.times.0.min(first), self.times.1.max(last));
    }

    fn blamed(&self) -> Option<usize> {
        let frames = &self.frames.frames;
        let named = || frames.iter().position(|it| !it.function.is_empty());
        let innermost = frames.iter().position(Frame::may_be_blamed).or_else(named)?;
        // An anonymous frame counts as its nearest caller with a name, if that is in the same file.
        let caller = (innermost..frames.len())
            .find(|&at| frames[at].may_be_blamed() && !frames[at].is_anonymous());
        caller.filter(|&at| frames[at].file() == frames[innermost].file()).or(Some(innermost))
    }

    /// The function to blame: the innermost that is not the runtime's, or else the innermost that has a
    /// name. A closure counts as the function that it is written in. Without the binary, the name is
    /// the module and the offset.
    pub fn function(&self) -> Option<String> {
        let frame = &self.frames.frames[self.blamed()?];
        Some(match frame.file().rsplit('/').next().filter(|_| frame.is_anonymous()) {
            Some(file) => format!("{} in {file}", frame.function),
            None => function_names::without_closures(frame.name()).to_owned(),
        })
    }

    /// The system call with its file, as `fdatasync(journal/7)`.
    pub fn call_text(&self) -> Option<String> {
        call_text(self.call.as_deref(), self.file.as_deref())
    }

    /// The stack's functions, outermost first: those of the program and its dependencies, and then
    /// those of the runtime that the [one to blame](Self::function) has called.
    pub fn functions(&self) -> Vec<&str> {
        let (blamed, frames) = (self.blamed().unwrap_or(0), self.frames.frames.iter().enumerate());
        let is_shown = |(at, frame): &(usize, &Frame<'_>)| match at.cmp(&blamed) {
            std::cmp::Ordering::Less => !frame.function.is_empty(),
            std::cmp::Ordering::Equal => true,
            std::cmp::Ordering::Greater => frame.may_be_blamed(),
        };
        frames.rev().filter(is_shown).map(|(_, frame)| frame.name()).collect()
    }

    /// `main > Journal::persist > File::sync_data > fdatasync(journal/7)`: the innermost `room` of
    /// its [functions](Self::functions), with only the first of the runtime's, and its call.
    pub fn folded(&self, room: usize) -> String {
        let (mut functions, blamed) = (self.functions(), self.blamed().unwrap_or(0));
        let called = self.frames.frames.iter().take(blamed).filter(|it| !it.function.is_empty());
        functions.truncate(functions.len() - called.count().saturating_sub(1));
        let mut steps = Vec::from_iter(functions.into_iter().map(function_names::short));
        steps.dedup();
        if steps.len() > room {
            steps.splice(..steps.len() - room, ["…".to_owned()]);
        }
        steps.pop_if(|last| Some(&*last) == self.call.as_ref());
        steps.extend(self.call_text());
        if steps.is_empty() { "no frame could be read".to_owned() } else { steps.join(" > ") }
    }

    /// The stack as one line's parts.
    pub fn blame(&self) -> Blame {
        let &Self { state, samples, duration, .. } = self;
        let (call, file) = (self.call.clone(), self.file.clone());
        Blame { state, function: self.function(), call, file, samples, duration }
    }
}

impl Serialize for Stack<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut object = to.serialize_struct("Stack", 7)?;
        object.serialize_field("state", self.state.as_str())?;
        object.serialize_field("samples", &self.samples)?;
        object.serialize_field("duration_ns", &self.duration)?;
        object.serialize_field("call", &self.call)?;
        object.serialize_field("file", &self.file)?;
        object.serialize_field("function", &self.function())?;
        object.serialize_field("frames", &self.frames)?;
        object.end()
    }
}

impl Stacks<'_> {
    /// The stacks' times added up by state, function and call: the longest first.
    pub fn by_function(&self) -> Vec<Blame> {
        let mut sums = BTreeMap::<_, Blame>::new();
        for blame in self.0.iter().map(Stack::blame) {
            let key = (blame.state, blame.function.clone(), blame.call.clone());
            let sum = sums.entry(key).or_insert(Blame { samples: 0, duration: 0, ..blame.clone() });
            sum.samples = sum.samples.saturating_add(blame.samples);
            sum.duration = sum.duration.saturating_add(blame.duration);
            sum.file.take_if(|file| Some(&*file) != blame.file.as_ref());
        }
        let mut all = Vec::from_iter(sums.into_values());
        all.order_by_key(|it| Reverse((it.duration, it.samples)));
        all
    }
}

impl Blame {
    /// The function to blame without generics and outer modules, as `Journal::persist`.
    pub fn short_function(&self) -> Option<String> {
        self.function.as_deref().map(function_names::short)
    }

    /// ` in fdatasync(journal/7), from Journal::persist`, or as much of that as is known.
    pub fn place(&self) -> String {
        match (call_text(self.call.as_deref(), self.file.as_deref()), self.short_function()) {
            (Some(call), Some(function)) => format!(" in {call}, from {function}"),
            (Some(place), None) | (None, Some(place)) => format!(" in {place}"),
            (None, None) => String::new(),
        }
    }
}

impl fmt::Display for Blame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", self.state.as_str(), amount::duration(self.duration), self.place())
    }
}

impl Run {
    /// One entry of the run's table, with names.
    pub(crate) fn named_stack(&self, entry: &SampledStack) -> Stack<'_> {
        let text = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let frames = self.backtrace(entry.frames.iter().copied());
        let shortfall = match entry.end {
            StackEnd::Whole => None,
            StackEnd::Cut | StackEnd::Broken => Some("the outer frames were not recorded"),
        };
        let mut stack = Stack {
            state: entry.state,
            samples: entry.samples,
            duration: entry.time,
            times: (self.time(entry.first), self.time(entry.last)),
            call: text(&entry.call),
            file: text(&entry.file),
            frames: Backtrace { shortfall, ..frames },
        };
        // What the program had called stays in view.
        stack.frames.pinned.extend(stack.blamed().map(|at| at.saturating_sub(1)));
        stack
    }

    /// Entries with names. Those that differ only in their lines become one, with the lines of the
    /// longest entry.
    pub(crate) fn named_stacks<'e>(
        &self,
        entries: impl IntoIterator<Item = &'e SampledStack>,
    ) -> Stacks<'_> {
        // A long span has few different stacks in many entries, and each is named once.
        let mut alike = BTreeMap::<_, Stack<'_>>::new();
        for entry in entries {
            let times = (self.time(entry.first), self.time(entry.last));
            (alike.entry((entry.state, &entry.call, &entry.file, &entry.frames)))
                .and_modify(|sum| sum.add(entry.samples, entry.time, times))
                .or_insert_with(|| self.named_stack(entry));
        }
        let mut sums = BTreeMap::<_, Stack<'_>>::new();
        for stack in longest_first(alike.into_values()) {
            let functions = Vec::from_iter(stack.functions().into_iter().map(String::from));
            (sums.entry((stack.state, stack.call.clone(), stack.file.clone(), functions)))
                .and_modify(|sum| sum.add(stack.samples, stack.duration, stack.times))
                .or_insert(stack);
        }
        Stacks(longest_first(sums.into_values()))
    }
}

fn longest_first<'r>(stacks: impl Iterator<Item = Stack<'r>>) -> Vec<Stack<'r>> {
    let mut all = Vec::from_iter(stacks);
    all.order_by_key(|it| Reverse((it.duration, it.samples)));
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_closure_that_line_tables_do_not_name_is_blamed_on_its_caller_or_its_file() {
        let blamed = |frames: [(&str, &str); 3]| {
            let frame = |(function, place): (&str, &str)| Frame {
                function: function.into(),
                place: place.into(),
                origin: if place.starts_with("/rustc") { Origin::Runtime } else { Origin::Program },
                unnamed_in: None,
            };
            let (frames, pinned) = (frames.map(frame).into(), Vec::new());
            let frames = Backtrace { frames, pinned, shortfall: None, shows_all: false };
            let (state, (samples, duration, times, call, file)) =
                (ThreadState::Running, Default::default());
            Stack { state, samples, duration, times, call, file, frames }.function().unwrap()
        };
        let (closure, fold) = (("{closure#0}", "src/mix.rs:7"), ("fold", "/rustc/iter.rs:1"));
        assert_eq!(blamed([closure, fold, ("app::mix", "src/mix.rs:6")]), "app::mix");
        assert_eq!(
            blamed([closure, fold, ("pool::run", "src/pool.rs:2")]),
            "{closure#0} in mix.rs"
        );
    }

    #[test]
    fn a_call_shows_the_end_of_a_path_and_all_of_a_socket() {
        let text = |file| super::call_text(Some("read"), Some(file)).unwrap();
        assert_eq!(text("/var/db/journal/7"), "read(journal/7)");
        assert_eq!(text("/dev/tty"), "read(/dev/tty)");
        assert_eq!(text("unix /run/a/x.sock"), "read(unix /run/a/x.sock)");
    }
}
