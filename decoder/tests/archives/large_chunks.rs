//! Rings whose chunks have the greatest length, full of integers that are stored in eight bytes.

use crate::{common::*, support::*};
use ringtape_format::{
    batch::{BatchHead, Thread},
    catalog::{SiteKind, SiteSource},
    chunk::{self, Chunk, ONE_RECORD, Place},
    layout::{block, run_tag},
    level::Level,
    record::{self, Anchor, Role},
    run::{RunInfo, fact},
    schema::Leaf,
    word,
};
use ringtape_store::ring_writer::RingWriter;
use rustix::process::Signal;
use std::fs;

const RING: &str = "large.rtape";
const RUN: [u8; 16] = [7; 16];
const CHUNKS: u32 = 4;
/// A head and two integers.
const RECORD_LEN: usize = record::HEAD + 2 * 9;
const PER_CHUNK: u64 = ((chunk::MAX_LEN - chunk::HEAD_WORDS * 8) / RECORD_LEN) as u64;
const EVENTS: u64 = CHUNKS as u64 * PER_CHUNK;

/// A folder with the ring file of a dead run, which has the events of `count(0..EVENTS)`.
fn folder_with_full_ring() -> Folder {
    let (folder, anchor) = (Folder::new(), Anchor { ticks: 1, mono: 1, wall: 1 << 60 });
    let facts = [(fact::PROGRAM.into(), b"large".into())].into();
    let (info, path) = (RunInfo { id: RUN, pid: 1, start: anchor, facts }, folder.join(RING));
    let file = fs::File::options().read(true).write(true).create_new(true).open(&path).unwrap();
    let mut writer = RingWriter::create(file, &path, &info, 0, 8 << 20).unwrap();

    let (kind, level, format, fields) = (SiteKind::Event, Level::Info, "{0} {1:x}", "\n\n");
    let site =
        SiteSource { kind, level, line: 1, target: "t", file: "f", name: "", format, fields };
    let mut entry = [0; 256];
    let entry = site.write(
        1,
        "main",
        &|schema| (0..2).for_each(|_| schema.leaf(Leaf::U64)),
        &mut [0; _],
        &mut entry,
    );
    let catalog =
        writer.add_block(64 << 10, |words| block::format(words, block::CATALOG, run_tag(&RUN)));
    block::append(catalog.unwrap(), 0, entry.unwrap());

    for index in 0..CHUNKS {
        let (first, mut records) = (u64::from(index) * PER_CHUNK, Vec::new());
        for number in first..first + PER_CHUNK {
            let [low, high] = [number, noise(number)].map(u64::to_le_bytes);
            record::push(&mut records, 1, Role::Event, number + 1, &[&[8], &low, &[8], &high]);
        }
        let (thread, start_ticks) = (Thread::new(1, b"main"), first + 1);
        let head =
            BatchHead { thread, first, count: 0, dropped: 0, unlisted: 0, anchor, start_ticks };
        let chunk = Chunk::new(writer.add_block(chunk::MAX_LEN, |_| {}).unwrap()).unwrap();
        chunk.format(run_tag(&RUN), Place { ring: 0, chunks: CHUNKS, index });
        chunk.open(u64::from(index) + 1, first, &head, || 0);
        word::store_bytes(chunk.body(), &records);
        chunk::commit(chunk.commit_word(), PER_CHUNK * ONE_RECORD + records.len() as u64);
    }
    // A copy, as the writer's lock would show a live run.
    fs::copy(&path, folder.join("copy")).and(fs::rename(folder.join("copy"), &path)).unwrap();
    folder
}

#[track_caller]
fn assert_whole_and_small(folder: &Folder, file: &str) {
    assert_eq!(counted(folder, &[file]), [(0, EVENTS)]);
    // At most the eight bytes of noise take room.
    assert!(size(folder.join(file)) < EVENTS * 81 / 10, "{}", size(folder.join(file)));
}

#[test]
fn both_kinds_of_snapshot_keep_them_whole() {
    let folder = folder_with_full_ring();
    folder.ringtape(&["snapshot", "-o", "command.rtar", RING]).succeeded();
    let (ring, out) = (folder.join(RING), folder.join("call.rtar"));
    ringtape_store::snapshot::save(run_tag(&RUN), &ring, None, &out).unwrap();
    remove_ring_files(&folder);
    assert_whole_and_small(&folder, "command.rtar");
    assert_whole_and_small(&folder, "call.rtar");
}

#[test]
fn a_drain_keeps_them_whole() {
    let folder = folder_with_full_ring();
    let mut sidecar = start_sidecar(&folder, &[]);
    send(&sidecar, Signal::TERM);
    assert!(sidecar.wait().success());
    remove_ring_files(&folder);
    assert_whole_and_small(&folder, OUT);
}
