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
    in_flight::{self, InFlight, MAX_VALUES, OpenSpan, SLOTS},
    layout::block,
    level::Level,
    link::Link,
    record::{self, Role},
    render,
    schema::Leaf,
    severe::{
        Context, Severe, counts,
        page::{self, Contents, Page},
    },
    value::StackFrame,
    word::{self, Word},
};
use std::{cell::Cell, sync::atomic::AtomicU64};
use zerocopy::FromBytes;

const BLOCK: usize = block::ALIGN / 8;
const CHUNKS: usize = 2;
/// After the chunks and the catalog.
const OWN_PAGE: usize = CHUNKS + 1;
const SHARED_PAGE: usize = CHUNKS + 2;
const COUNTS: usize = CHUNKS + 3;
const FILE: usize = (COUNTS + 1) * BLOCK;

/// Writes as a recorder does, one step at a time.
struct Writer<'a> {
    file: &'a [Watched],
    generation: Cell<u64>,
    written: Cell<u64>,
    page: Cell<Page<'a, Watched>>,
}

impl<'a> Writer<'a> {
    fn block(&self, index: usize) -> &'a [Watched] {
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

    fn open_page(&self, index: usize, generation: u64, serial: u32) {
        let page = Page::open(self.block(index), generation);
        self.page.set(page.name(&batch_head(serial, 0).thread).unwrap());
    }

    /// Of the event that it has just written.
    fn copy(&self, site: u16, text: &str) {
        let bytes = record_of(site, text);
        let word = |piece: &[u8]| piece.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        let context = || Context { number: self.written.get() - 1, ..Context::default() };
        self.page.set(self.page.get().add(bytes.chunks(8).map(word), context).unwrap());
    }

    fn move_copy(&self, index: usize) {
        let (_, copy) = page::copies(self.block(OWN_PAGE)).nth(index).unwrap();
        self.page.set(self.page.get().add_again(copy).unwrap());
    }

    /// Stores a byte at a time, backward and past the end: no wider store can do worse.
    fn event(&self, site: u16, text: &str) {
        let bytes = record_of(site, text);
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

fn record_of(site: u16, text: &str) -> Vec<u8> {
    let (mut bytes, len) = (Vec::new(), (text.len() as u16).to_le_bytes());
    record::push(&mut bytes, site, Role::Event, 0, &[&len, text.as_bytes()]);
    bytes
}

/// All that a reader finds, in order. It panics at any damage.
fn read(file: &[AtomicU64]) -> Vec<String> {
    let (mut found, mut catalog, mut chunks) = (Vec::new(), Catalog::default(), Vec::new());
    let mut severe = Severe::default();
    for words in file.chunks(BLOCK) {
        match block::identify(words, RUN_TAG) {
            Some((block::CATALOG, _)) => {
                let (entries, len) = block::contents(words).unwrap();
                catalog.extend(&word::load_bytes(entries, len)).unwrap();
                found.push("catalog".to_owned());
            }
            Some((block::KEPT, _)) => match (Contents::of(words).unwrap(), page::read(words)) {
                (Contents::Counts, _) => counts::read(words, &mut severe.counts),
                (_, Some((_, entries))) => severe.add_entries(&entries.unwrap(), 0).unwrap(),
                (_, None) => {}
            },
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
    for (thread, copy) in severe.copies {
        let mut line = format!("copy of {} #{} ", thread.name(), copy.context.number).into_bytes();
        render::message(catalog.site(copy.site).unwrap(), &copy.payload, &|_, _| {}, &mut line)
            .unwrap();
        let line = String::from_utf8(line).unwrap();
        found.extend((!found.contains(&line)).then_some(line));
    }
    found.extend(severe.counts.iter().map(|(site, count)| format!("{count} of site {site}")));
    found
}

#[test]
fn every_store_leaves_the_state_before_or_after_its_step() {
    let memory = watched::memory(FILE);
    let writer =
        Writer { file: &memory, generation: 0.into(), written: 0.into(), page: Page::NONE.into() };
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

    // That was a severe event.
    step(&[], &[], &|| Contents::OwnCopies.format(writer.block(OWN_PAGE), RUN_TAG));
    step(&[], &[], &|| Contents::Counts.format(writer.block(COUNTS), RUN_TAG));
    step(&[], &[], &|| writer.open_page(OWN_PAGE, 1, 1));
    step(&["copy of t1 #2 \"b\"!"], &[], &|| writer.copy(2, "b"));
    let count = |site| {
        let block = writer.block(COUNTS);
        counts::enter(block, site).and_then(|_| counts::add(block, site)).unwrap();
    };
    step(&["1 of site 2"], &[], &|| count(2));

    // The ring wraps, and then passes to another thread.
    step(&[], &["t1 #0 got a", "t1 #1 got two words of it"], &|| writer.switch(1));
    step(&["t1 #3 got c"], &[], &|| writer.event(1, "c"));
    step(&["copy of t1 #3 got c"], &[], &|| writer.copy(1, "c"));
    step(&["1 of site 1"], &[], &|| count(1));
    step(&[], &[], &|| Contents::MovedCopies.format(writer.block(SHARED_PAGE), RUN_TAG));
    step(&[], &[], &|| writer.open_page(SHARED_PAGE, 1, 1));
    step(&[], &[], &|| writer.move_copy(0));
    writer.written.set(0);
    step(&[], &["t1 #2 \"b\"!"], &|| writer.switch(2));
    step(&["t2 #0 got d"], &[], &|| writer.event(1, "d"));

    // So does the page, and only the copy that was moved is left.
    step(&[], &["copy of t1 #3 got c"], &|| writer.open_page(OWN_PAGE, 2, 2));
    step(&["copy of t2 #0 got d"], &[], &|| writer.copy(1, "d"));
    step(&["2 of site 1"], &["1 of site 1"], &|| count(1));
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

#[test]
fn every_store_leaves_an_open_async_span_whole_or_absent() {
    let memory = watched::memory(in_flight::BLOCK_LEN / 8);
    let left: Vec<AtomicU64> = memory.iter().map(|_| AtomicU64::new(0)).collect();
    let read = || InFlight::of([&left[..]].into_iter(), 0).spans;
    let mut states = vec![read()];
    let mut step = |body: &dyn Fn()| {
        for (at, value) in watched::stores(&memory, body) {
            left[at].set(value);
            states.push(read());
        }
    };
    let span = |n: u8, len| {
        let link = |n: u8| Link::read_from_bytes(&[n; size_of::<Link>()]).unwrap();
        OpenSpan { mono: n.into(), own: link(n), parent: link(!n), values: vec![n; len] }
    };
    let fill = |slot, OpenSpan { mono, own, parent, values }: OpenSpan| {
        let words = values.chunks(8).map(|piece| u64::from_le_bytes([piece[0]; 8]));
        in_flight::fill(slot, OpenSpan { mono, own, parent, values: (values.len(), words) });
    };
    let (first, last) = (&in_flight::slots(&memory)[0], &in_flight::slots(&memory)[SLOTS - 1]);
    step(&|| fill(first, span(1, 2 * MAX_VALUES)));
    step(&|| fill(last, span(2, 0)));
    step(&|| in_flight::clear(first));
    // Nothing of the span before it shows through.
    step(&|| fill(first, span(3, 13)));
    step(&|| in_flight::clear(last));
    states.dedup();
    let (long, empty, short) = (span(1, MAX_VALUES), span(2, 0), span(3, 13));
    let expected: [&[&OpenSpan]; _] =
        [&[], &[&long], &[&long, &empty], &[&empty], &[&empty, &short], &[&short]];
    assert_eq!(Vec::from_iter(states.iter().map(Vec::from_iter)), expected);
}
