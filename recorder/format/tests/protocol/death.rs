//! Death after every single store: what is left reads as the state before the step or after it.

use crate::{
    RUN_TAG, batch_head,
    watched::{self, Watched},
};
use ringtape_format::{
    backtrace::{SIGNAL_STACK_WORDS, SignalStack, StackEnd},
    batch::Cursor,
    catalog::{Catalog, SiteKind, SiteSource},
    chunk::{self, Chunk, ONE_RECORD, Place},
    layout::block,
    level::Level,
    record::{self, Role},
    render,
    schema::Leaf,
    value::StackFrame,
    word::{self, Word},
};
use std::{cell::Cell, sync::atomic::AtomicU64};

const BLOCK: usize = block::ALIGN / 8;
const CHUNKS: usize = 2;
/// The chunks, then the catalog.
const FILE: usize = (CHUNKS + 1) * BLOCK;

/// Writes as a recorder does, one step at a time.
struct Writer<'a> {
    file: &'a [Watched],
    generation: Cell<u64>,
    written: Cell<u64>,
}

impl Writer<'_> {
    fn block(&self, index: usize) -> &[Watched] {
        &self.file[index * BLOCK..][..BLOCK]
    }

    fn chunk(&self) -> Chunk<'_, Watched> {
        Chunk::new(self.block((self.generation.get() as usize - 1) % CHUNKS)).unwrap()
    }

    fn add_chunk(&self, index: usize) {
        let place = Place { ring: 0, chunks: CHUNKS as u32, index: index as u32 };
        Chunk::new(self.block(index)).unwrap().format(RUN_TAG, place);
    }

    fn add_catalog(&self) {
        block::format(self.block(CHUNKS), block::CATALOG, RUN_TAG);
    }

    fn register(&self, id: u16, format: &str) {
        let (kind, level, target, file, name) = (SiteKind::Event, Level::Info, "t", "f.rs", "");
        let site = SiteSource { kind, level, line: 1, target, file, name, format, fields: "\n" };
        let buffer = &mut [0; 256];
        let entry =
            site.write(id, "main", &|schema| schema.leaf(Leaf::Str), &mut [0; _], buffer).unwrap();
        let catalog = self.block(CHUNKS);
        block::append(catalog, catalog[block::USED].get() as usize, entry);
    }

    fn switch(&self, serial: u32) {
        self.generation.update(|generation| generation + 1);
        let head = batch_head(serial, self.written.get());
        self.chunk().open(self.generation.get(), self.written.get(), &head, || 0);
    }

    /// Stores a byte at a time, backward and past the end: no wider store can do worse.
    fn event(&self, site: u16, text: &str) {
        let mut bytes = Vec::new();
        let len = (text.len() as u16).to_le_bytes();
        record::push(&mut bytes, site, Role::Event, 0, &[&len, text.as_bytes()]);
        let (chunk, state) = (self.chunk(), self.chunk().commit_word().get());
        for (offset, &byte) in [&bytes[..], &[0xff; 7]].concat().iter().enumerate().rev() {
            let at = state as u32 as usize + offset;
            let mut merged = chunk.body()[at / 8].get().to_le_bytes();
            merged[at % 8] = byte;
            chunk.body()[at / 8].set(u64::from_le_bytes(merged));
        }
        chunk::commit(chunk.commit_word(), state + ONE_RECORD + bytes.len() as u64);
        self.written.update(|written| written + 1);
    }
}

/// All that a reader finds, in order. It panics at any damage.
fn read(file: &[AtomicU64]) -> Vec<String> {
    let (mut found, mut catalog, mut chunks) = (Vec::new(), Catalog::default(), Vec::new());
    for words in file.chunks(BLOCK) {
        match block::identify(words, RUN_TAG) {
            Some((block::CATALOG, _)) => {
                let (entries, len) = block::contents(words).unwrap();
                catalog.extend(&word::load_bytes(entries, len)).unwrap();
                found.push("catalog".to_owned());
            }
            Some(_) => {
                let chunk = Chunk::new(words).unwrap();
                found.push(format!("chunk {} of {}", chunk.place().index, chunk.place().chunks));
                chunks.extend(chunk.read());
            }
            None => {}
        }
    }
    found.extend(catalog.sites().map(|site| format!("site {}", site.format)));
    chunks.sort_by_key(|(state, _)| state.generation);
    for (_, batch) in chunks {
        let mut cursor = Cursor::new(&batch.head);
        while let Some(step) = cursor.next(&batch.bytes).unwrap() {
            let mut line = format!("{} #{} ", batch.head.thread.name(), step.number).into_bytes();
            let site = catalog.site(step.record.site).expect("an event has its site");
            render::message(site, step.record.payload, &|_, _| {}, &mut line).unwrap();
            found.push(String::from_utf8(line).unwrap());
        }
        assert_eq!(cursor.number, batch.head.end());
    }
    found
}

#[test]
fn every_store_leaves_the_state_before_or_after_its_step() {
    let memory = watched::memory(FILE);
    let writer = Writer { file: &memory, generation: 0.into(), written: 0.into() };
    let left: Vec<AtomicU64> = (0..FILE).map(|_| AtomicU64::new(0)).collect();
    let step = |gained: &[&str], lost: &[&str], body: &dyn Fn()| {
        let mut states = vec![read(&left)];
        for (index, value) in watched::stores(&memory, body) {
            left[index].set(value);
            states.push(read(&left));
        }
        states.dedup();
        let (before, after) = (&states[0], &states[states.len() - 1]);
        let only_in = |these: &[String], those: &[String]| -> Vec<String> {
            these.iter().filter(|line| !those.contains(line)).cloned().collect()
        };
        assert!(states.len() <= 2, "a state in between: {states:#?}");
        assert_eq!(only_in(after, before), gained);
        assert_eq!(only_in(before, after), lost);
    };
    step(&["catalog"], &[], &|| writer.add_catalog());
    step(&["chunk 0 of 2"], &[], &|| writer.add_chunk(0));
    step(&["chunk 1 of 2"], &[], &|| writer.add_chunk(1));
    step(&["site got {}"], &[], &|| writer.register(1, "got {}"));
    step(&[], &[], &|| writer.switch(1));
    step(&["t1 #0 got a"], &[], &|| writer.event(1, "a"));
    step(&["t1 #1 got two words of it"], &[], &|| writer.event(1, "two words of it"));
    step(&["site {:?}!"], &[], &|| writer.register(2, "{:?}!"));
    step(&[], &[], &|| writer.switch(1));
    step(&["t1 #2 \"b\"!"], &[], &|| writer.event(2, "b"));

    // The ring wraps, and then passes to another thread.
    step(&[], &["t1 #0 got a", "t1 #1 got two words of it"], &|| writer.switch(1));
    step(&["t1 #3 got c"], &[], &|| writer.event(1, "c"));
    writer.written.set(0);
    step(&[], &["t1 #2 \"b\"!"], &|| writer.switch(2));
    step(&["t2 #0 got d"], &[], &|| writer.event(1, "d"));
}

#[test]
fn every_store_leaves_a_signals_stack_whole_or_absent() {
    let memory = watched::memory(SIGNAL_STACK_WORDS);
    let left: Vec<AtomicU64> = memory.iter().map(|_| AtomicU64::new(0)).collect();
    let read = || [7, 8].map(|tid| SignalStack::load(&left, tid));
    let mut states = vec![read()];
    let mut store = |tid: u32, count, end| {
        let frame = |at| StackFrame { module: tid as u16, address: u64::MAX - at };
        let stack = SignalStack { frames: (0..count).map(frame).collect(), end };
        let bytes = Vec::from_iter(stack.frames.iter().map(|frame| frame.to_bytes()));
        for (at, value) in
            watched::stores(&memory, || SignalStack::store(&memory, tid, &bytes, end))
        {
            left[at].set(value);
            states.push(read());
        }
        Some(stack)
    };
    let (long, short) = (store(7, 256, StackEnd::Cut), store(8, 3, StackEnd::Whole));
    states.dedup();
    assert_eq!(states, [[None, None], [long, None], [None, None], [None, short]]);
}
