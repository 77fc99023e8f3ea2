//! Files that were made to hurt: each is refused or read, in bounded time and memory.

use crate::{
    forged::{self, archive, frame, read, read_every_way, ring, site},
    support::*,
};
use ringtape_format::{
    archive::frame::kind,
    batch::BatchHead,
    layout,
    schema::{ENUM, Leaf, REFERENCE, SEQUENCE, STRUCT, TUPLE},
};
use std::{fs, process::Stdio};

const U8: u8 = Leaf::U8 as u8;
/// The packed numbers 0, 1 and 2. The first is also an empty name.
const ZERO: [u8; 2] = [1, 0];
const ONE: [u8; 2] = [1, 1];
const TWO: [u8; 2] = [1, 2];

/// A struct with two fields, each of them itself.
fn endless_tree() -> Vec<u8> {
    let field = [&ZERO[..], &[REFERENCE], &ZERO].concat();
    [&[STRUCT][..], &ZERO, &TWO, &field, &field].concat()
}

/// Structs that each hold the next twice: 2^60 values in no bytes.
fn doubling(level: u8) -> Vec<u8> {
    match level {
        60 => [&[STRUCT][..], &ZERO, &ZERO].concat(),
        _ => [
            &[STRUCT][..],
            &ZERO,
            &TWO,
            &ZERO,
            &doubling(level + 1),
            &ZERO,
            &[REFERENCE, 1, level + 1],
        ]
        .concat(),
    }
}

#[test]
fn a_hostile_site_costs_only_its_own_events() {
    if skips("TEST_SANITIZER", "it changes the size of stack frames") {
        return;
    }
    let chain = [&[ENUM][..], &ONE, &ZERO, &ONE, &ZERO, &[REFERENCE], &ZERO].concat();
    let cases: [(&str, Vec<u8>, Vec<u8>); 8] = [
        (&"{0:65535}".repeat(6000), vec![U8], vec![1]),
        ("{:99999999999}", vec![U8], vec![1]),
        (
            "{:65535.65535?}",
            vec![SEQUENCE, Leaf::F32 as u8],
            [&[0xff, 3][..], &[0x7e; 4092]].concat(),
        ),
        ("{:#?}", endless_tree(), vec![]),
        ("{:#?}", doubling(0), vec![]),
        ("{:#?}", chain, vec![0; 4000]),
        ("{:?}", [vec![SEQUENCE; 50_000], vec![U8]].concat(), vec![]),
        ("{:?}", vec![SEQUENCE, SEQUENCE, Leaf::Unit as u8], [0xff, 0x7f].repeat(2000)),
    ];
    let folder = Folder::new();
    for (format, schema, payload) in cases {
        read_every_way(&folder, &ring(&site(1, format, &schema), &payload, |_, _| {}));
        let output = read(&folder, "cat --format message", Stdio::piped());
        assert_eq!(output.status.code(), Some(3), "{format:.20} {:?}", &schema[..1]);
        assert!(output.stdout.ends_with("sound 7\n") && output.stdout.len() < 9 << 20);
    }
}

#[test]
fn huge_counts_and_lengths_are_not_believed() {
    let folder = Folder::new();
    let plain = site(1, "{}", &[U8]);
    let changes: [fn(&mut BatchHead, &mut u64); 7] = [
        |_, commit| *commit = u64::MAX,
        |head, _| head.first = u64::MAX - 1,
        |head, _| (head.first, head.dropped) = (1 << 63, u64::MAX),
        |head, _| head.unlisted = u64::MAX,
        |head, _| head.unlisted = 1 << 31,
        |head, _| head.thread.serial = u32::MAX,
        |head, _| (head.anchor.mono, head.anchor.wall) = (u64::MAX, u64::MAX),
    ];
    for change in changes {
        read_every_way(&folder, &ring(&plain, &[1], change));
    }
    let endless_tuple = [&[TUPLE, 8][..], &[0xff; 8]].concat();
    read_every_way(&folder, &ring(&site(1, "{:?}", &endless_tuple), &[], |_, _| {}));
}

#[test]
fn a_sparse_file_of_a_terabyte_is_not_searched_to_its_end() {
    let folder = Folder::new();
    let path = folder.join("suspect");
    fs::write(&path, ring(&site(1, "{}", &[U8]), &[1], |_, _| {})).unwrap();
    fs::File::options().write(true).open(path).unwrap().set_len(1 << 40).unwrap();
    assert!(read(&folder, "cat", Stdio::piped()).stdout.contains("sound 7"));
}

#[test]
fn compression_bombs_are_refused() {
    let (folder, zeros) = (Folder::new(), vec![0; 60 << 20]);
    // One owns up to its size, and one does not.
    for claimed in [zeros.len(), 1000] {
        let bomb = frame((1, kind::CATALOG), &zeros, claimed, false);
        fs::write(folder.join("suspect"), [archive(1), bomb.repeat(100)].concat()).unwrap();
        read(&folder, "cat", Stdio::null()).exited(3);
    }
}

#[test]
fn a_small_archive_cannot_claim_much_memory_through_its_catalog() {
    let (folder, format) = (Folder::new(), "{0}".repeat(19_000));
    let catalog =
        |run: u32, site: Vec<u8>| forged::frame((run, kind::CATALOG), &site, site.len(), true);
    let heavy_sites = (1..600).map(|id| catalog(1, site(id, &format, &[U8])));
    let many_runs =
        (1..3000).flat_map(|run| [archive(run), catalog(run, site(u16::MAX, "", &[U8]))]);
    let heavy_runs = (1..600).flat_map(|run| [archive(run), catalog(run, site(1, &format, &[U8]))]);
    let files: [Vec<_>; 3] = [
        [archive(1)].into_iter().chain(heavy_sites).collect(),
        many_runs.collect(),
        heavy_runs.collect(),
    ];
    for frames in files {
        assert!(frames.concat().len() < 1 << 20);
        fs::write(folder.join("suspect"), frames.concat()).unwrap();
        read(&folder, "cat", Stdio::null());
    }
}

#[test]
fn what_is_not_a_regular_file_is_refused_without_waiting() {
    let folder = Folder::new();
    finish(&mut folder.command(["mkfifo", "suspect"])).succeeded();
    read(&folder, "cat", Stdio::null()).exited(2);
    fs::remove_file(folder.join("suspect")).unwrap();
    std::os::unix::fs::symlink("/dev/zero", folder.join("suspect")).unwrap();
    read(&folder, "cat", Stdio::null()).exited(2);
}

#[test]
fn polls_at_the_end_of_time_or_of_the_numbers_overflow_nothing() {
    // Where a chunk's head has its first number, and its anchor's monotonic time.
    for (offset, value) in [(72, u64::MAX - 3), (104, u64::MAX)] {
        let mut bytes = include_bytes!("../samples/v1/crashed.rtape").to_vec();
        let pages = bytes[layout::BLOCKS..].chunks_mut(layout::block::ALIGN);
        for chunk in pages.filter(|page| page.starts_with(b"CHNK")) {
            chunk[offset..][..8].copy_from_slice(&value.to_le_bytes());
        }
        read_every_way(&Folder::new(), &bytes);
    }
}
