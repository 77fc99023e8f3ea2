//! Files that no recorder would write, and reading them within bounds.

use crate::support::*;
use ringtape_format::{
    archive::{
        frame::{self, Head, kind, packing},
        parts::Opening,
    },
    batch::{BatchHead, Thread},
    catalog::{SiteKind, SiteSource},
    chunk::{self, Chunk, ONE_RECORD, Place},
    layout::block,
    level::Level,
    record::{self, Anchor, Role},
    run::{RunInfo, fact},
    word,
};
use ringtape_store::ring_writer::RingWriter;
use std::{fs, process::Stdio};
use zerocopy::IntoBytes;

const START: Anchor = Anchor { ticks: 1, mono: 1, wall: 1_800_000_000_000_000_000 };

fn run_info(id: u32) -> RunInfo {
    let facts = [(fact::PROGRAM.into(), b"forged".into())].into();
    RunInfo { id: u128::from(id).to_le_bytes(), pid: 1, start: START, facts }
}

/// The catalog entry of a site with one value, whose type is whatever `schema` says.
pub fn site(id: u16, format: &str, schema: &[u8]) -> Vec<u8> {
    site_of(SiteKind::Event, id, format, schema)
}

/// The same of an async span, as version 1 has it: without notes after the types.
pub fn async_site(id: u16, format: &str, schema: &[u8]) -> Vec<u8> {
    let (mut entry, other) =
        (site(id, format, schema), site_of(SiteKind::Context, id, format, schema));
    let kind = entry.iter().zip(other).position(|(&ours, theirs)| ours != theirs).unwrap();
    entry[kind] = SiteKind::AsyncSpan as u8;
    entry
}

fn site_of(kind: SiteKind, id: u16, format: &str, schema: &[u8]) -> Vec<u8> {
    let (level, fields) = (Level::Info, "value\n");
    let site =
        SiteSource { kind, level, line: 1, target: "t", file: "f", name: "", format, fields };
    let mut buffer = vec![0; format.len() + 64];
    let start = site.write(id, "main", &|_| {}, &mut [0; _], &mut buffer).unwrap();
    [&((start.len() - 4 + schema.len()) as u32).to_le_bytes(), &start[4..], schema].concat()
}

/// A ring file with one chunk. It has an event of site 1 with `payload`, and then one of a sound
/// site that reads `sound 7`. `change` may falsify the chunk's head and its commit word.
pub fn ring(
    site_1: &[u8],
    payload: &[u8],
    change: impl FnOnce(&mut BatchHead, &mut u64),
) -> Vec<u8> {
    let mut records = Vec::new();
    record::push(&mut records, 1, Role::Event, 2, &[payload]);
    record::push(&mut records, 2, Role::Event, 3, &[&[7]]);
    let (mut head, mut commit) = (first_head(1, 1), 2 * ONE_RECORD + records.len() as u64);
    change(&mut head, &mut commit);
    rings(site_1, &[(head, commit, records)])
}

/// The head of the first chunk of the thread with this serial number.
pub fn first_head(serial: u32, start_ticks: u64) -> BatchHead {
    let (thread, anchor) = (Thread::new(serial.into(), b"main"), START);
    BatchHead { thread, first: 0, count: 0, dropped: 0, unlisted: 0, anchor, start_ticks }
}

/// A ring file with those two sites, and a ring for each head, commit word and records.
pub fn rings(site_1: &[u8], chunks: &[(BatchHead, u64, Vec<u8>)]) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut writer =
        RingWriter::create(file.reopen().unwrap(), file.path(), &run_info(1), 0, 1 << 20).unwrap();
    let run_tag = writer.shared().run_tag();
    let catalog = writer.add_block(64 << 10, |words| block::format(words, block::CATALOG, run_tag));
    block::append(catalog.unwrap(), 0, &[&site(2, "sound {}", &[3]), site_1].concat());
    for (ring, (head, commit, records)) in (0..).zip(chunks) {
        let chunk = Chunk::new(writer.add_block(chunk::MIN_LEN, |_| {}).unwrap()).unwrap();
        chunk.format(run_tag, Place { ring, chunks: 1, index: 0 });
        chunk.open(1, head.first, head, || 0);
        word::store_bytes(chunk.body(), records);
        chunk::commit(chunk.commit_word(), *commit);
    }
    fs::read(file.path()).unwrap()
}

/// A frame of run `id` with true checksums, whose `body` is compressed and said to be `body_len`
/// bytes. If `is_padded`, it is as long as the format asks for that.
pub fn frame((id, kind): (u32, u8), body: &[u8], body_len: usize, is_padded: bool) -> Vec<u8> {
    let stored = zstd::bulk::compress(body, 1).unwrap();
    let least = if is_padded { body_len.div_ceil(frame::MAX_EXPANSION) } else { 0 };
    let summary = vec![0; least.saturating_sub(Head::LEN + stored.len())];
    let mut head = Head {
        sync: frame::SYNC,
        kind,
        packing: packing::ZSTD,
        run: id.into(),
        summary_len: summary.len() as u32,
        stored_len: stored.len() as u32,
        body_len: body_len as u32,
        summary_checksum: crc32fast::hash(&summary),
        body_checksum: crc32fast::hash(&stored),
        checksum: 0,
    };
    head.checksum = crc32fast::hash(head.checked_bytes());
    [head.as_bytes(), &summary, &stored].concat()
}

/// The start of an archive of run `id`.
pub fn archive(id: u32) -> Vec<u8> {
    let mut body = Vec::new();
    Opening { info: run_info(id), is_snapshot: true, ..Opening::default() }.write(&mut body);
    [&frame::SIGNATURE[..], &frame((id, kind::RUN), &body, body.len(), true)].concat()
}

/// Runs a command on the file `suspect`, with half a gigabyte and a minute of CPU time. It must
/// end by itself.
#[track_caller]
pub fn read(folder: &Folder, command: &str, stdout: Stdio) -> Finished {
    let words: Vec<_> = command.split(' ').chain(["suspect"]).collect();
    let inner = folder.ringtape_command(&words);
    // Emulators and sanitizers reserve far more than they use.
    let limits = match ["TEST_EMULATOR", "TEST_SANITIZER"].into_iter().find_map(std::env::var_os) {
        None => "ulimit -d 524288 && ulimit -t 60 && exec \"$@\"",
        Some(_) => "exec \"$@\"",
    };
    let mut limited = folder.command(["sh", "-c", limits, "sh"]);
    let ended = finish(limited.arg(inner.get_program()).args(inner.get_args()).stdout(stdout));
    assert!(matches!(ended.status.code(), Some(0 | 2 | 3)), "{command}: {ended:?}");
    assert!(!ended.stderr.contains("panicked at src"), "{command}: {ended:?}");
    ended
}

/// Has every reading command [`read`] a file with these bytes.
#[track_caller]
pub fn read_every_way(folder: &Folder, bytes: &[u8]) {
    fs::write(folder.join("suspect"), bytes).unwrap();
    for command in include_str!("commands.txt").lines() {
        let ended = read(folder, command, Stdio::null());
        assert!(!ended.stderr.contains("--help"), "{command}: {ended:?}");
    }
}
