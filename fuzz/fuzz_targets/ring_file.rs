//! A byte that picks a command, then a ring file. As that is mostly zeros, it comes in stretches:
//! an offset in pairs of words (four bytes), a length in words (one byte), and those words.
#![no_main]

use ringtape_format::wire::Reader;
use std::{fs, path::Path};

/// Offsets wrap around at this many bytes, which hold the largest sample.
const MAX_LEN: usize = 4 << 20;

fn expand(input: &[u8]) -> Vec<u8> {
    let (mut input, mut file) = (Reader(input), Vec::new());
    while let (Ok(offset), Ok(len)) = (input.u32(), input.u8()) {
        let start = offset as usize * 16 % MAX_LEN;
        let bytes = input.take(input.0.len().min(usize::from(len) * 8)).unwrap();
        file.resize(file.len().max(start + bytes.len()), 0);
        file[start..][..bytes.len()].copy_from_slice(bytes);
    }
    file
}

fn condense(ring: &Path) -> Vec<u8> {
    const WORDS: usize = 8;
    let (file, mut input) = (fs::read(ring).unwrap(), Vec::new());
    assert!(file.len() < MAX_LEN);
    let offset = |bytes: usize| (bytes as u32 / 16).to_le_bytes();
    for (index, stretch) in file.chunks(WORDS * 8).enumerate() {
        if stretch.iter().any(|&byte| byte != 0) {
            input.extend([&offset(index * WORDS * 8)[..], &[WORDS as u8], stretch].concat());
        }
    }
    [&input[..], &offset(file.len()), &[0]].concat()
}

libfuzzer_sys::fuzz_target!(init: ringtape_fuzz::seed("rtape", condense), |input: &[u8]| {
    if let Some((&choice, stretches)) = input.split_first() {
        ringtape_fuzz::read(choice, &expand(stretches));
    }
});
