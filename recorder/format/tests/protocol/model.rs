//! Runs a scenario under `loom`, as shipped or with one kind of ordering weakened.

use crate::watched;
use loom::sync::atomic::{AtomicU64, fence};
use ringtape_format::word::Word;
use std::{
    cell::Cell,
    collections::BTreeSet,
    panic,
    rc::Rc,
    sync::{
        Arc, Mutex,
        atomic::Ordering::{self, Acquire, Relaxed, Release},
    },
};

/// One writer, or several in turn, and a live reader.
pub trait Scenario: 'static {
    /// How many words they share.
    const WORDS: usize;
    /// The state before the reader comes.
    fn prepare<W: Word>(words: &[W]);
    /// What is written while it reads.
    fn write<W: Word>(words: &[W]);
    /// What the reader makes of it.
    fn read<W: Word>(words: &[W]) -> String;
}

/// What a careless edit could leave out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Weakened {
    Nothing,
    ReleaseFences,
    AcquireFences,
    ReleaseStores,
}

thread_local! {
    // All of loom's threads run on the one that started the model.
    static WEAKENED: Cell<Weakened> = const { Cell::new(Weakened::Nothing) };
}

/// Only words that change are given to loom, whose work grows exponentially with their number.
pub enum Modelled {
    Changing(AtomicU64),
    Constant(u64),
}

impl Modelled {
    pub fn changing(value: u64) -> Self {
        Self::Changing(AtomicU64::new(value))
    }
}

impl Word for Modelled {
    fn get(&self) -> u64 {
        match self {
            Self::Changing(word) => word.load(Relaxed),
            Self::Constant(value) => *value,
        }
    }

    fn store(&self, value: u64, order: Ordering) {
        match self {
            Self::Changing(word) if WEAKENED.get() == Weakened::ReleaseStores => {
                word.store(value, Relaxed);
            }
            Self::Changing(word) => word.store(value, order),
            Self::Constant(constant) => assert_eq!(value, *constant),
        }
    }

    fn try_change(&self, change: impl Fn(u64) -> Option<u64>) -> bool {
        match self {
            Self::Changing(word) => word.fetch_update(Relaxed, Relaxed, change).is_ok(),
            Self::Constant(constant) => {
                change(*constant).map(|value| assert_eq!(value, *constant)).is_some()
            }
        }
    }

    fn fence(order: Ordering) {
        match (WEAKENED.get(), order) {
            (Weakened::ReleaseFences, Release) | (Weakened::AcquireFences, Acquire) => {}
            _ => fence(order),
        }
    }
}

/// Each word's value after [`Scenario::prepare`], and whether [`Scenario::write`] changes it.
pub struct Start(Vec<(u64, bool)>);

impl Start {
    pub fn of<S: Scenario>() -> Self {
        let memory = watched::memory(S::WORDS);
        S::prepare(&memory);
        let mut words: Vec<_> = memory.iter().map(|word| (word.get(), false)).collect();
        for (index, value) in watched::stores(&memory, || S::write(&memory)) {
            words[index].1 |= value != words[index].0;
        }
        Self(words)
    }

    pub fn words(&self) -> Rc<[Modelled]> {
        let word = |&(value, changes)| match changes {
            true => Modelled::changing(value),
            false => Modelled::Constant(value),
        };
        self.0.iter().map(word).collect()
    }
}

/// Every result that `execution` can have; `None` if loom finds a data race in one.
pub fn explore(
    weakened: Weakened,
    execution: impl Fn() -> String + Send + Sync + 'static,
) -> Option<BTreeSet<String>> {
    WEAKENED.set(weakened);
    let results = Arc::new(Mutex::new(BTreeSet::new()));
    let found = Arc::clone(&results);
    let model = move || {
        loom::model(move || {
            let result = execution();
            found.lock().unwrap().insert(result);
        })
    };
    match panic::catch_unwind(panic::AssertUnwindSafe(model)) {
        Ok(()) => Some(results.lock().unwrap().clone()),
        Err(cause) => {
            let is_race = |text: &String| text.contains("Causality violation");
            assert!(cause.downcast_ref().is_some_and(is_race), "the model itself failed");
            None
        }
    }
}

/// All that the reader of a scenario can see.
pub fn sights<S: Scenario>(weakened: Weakened) -> BTreeSet<String> {
    let start = Start::of::<S>();
    let execution = move || {
        let words = start.words();
        let shared = Rc::clone(&words);
        let reader = loom::thread::spawn(move || S::read(&shared));
        S::write(&words);
        reader.join().unwrap()
    };
    explore(weakened, execution).expect("atomics cannot race")
}
