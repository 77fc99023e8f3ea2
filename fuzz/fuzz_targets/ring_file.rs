//! A byte that picks a command, then a ring file. As that is mostly zeros, it comes in stretches:
//! an offset in pairs of words (two bytes), a length in words (one byte), and those words.
#![no_main]

use ringtape_format::{
    layout::{CONTROL, control},
    wire::Reader,
};
use std::{cmp::Reverse, fs, path::Path};

fn expand(input: &[u8]) -> Vec<u8> {
    let (mut input, mut file) = (Reader(input), Vec::new());
    while let (Ok(offset), Ok(len)) = (input.u16(), input.u8()) {
        let start = usize::from(offset) * 16;
        let bytes = input.take(input.0.len().min(usize::from(len) * 8)).unwrap();
        file.resize(file.len().max(start + bytes.len()), 0);
        file[start..][..bytes.len()].copy_from_slice(bytes);
    }
    file
}

/// Offsets reach 1 MiB. A file with compact cells is longer, as thousands of full ones come first: so
/// this takes out the largest blocks of totals, from the first on, until it fits.
fn shortened(mut file: Vec<u8>) -> Vec<u8> {
    const LENGTH: usize = CONTROL.start + 8 * control::LENGTH;
    while file.len() >= 1 << 20 {
        let starts =
            (0..file.len() - 8).step_by(4096).filter(|&at| file[at..].starts_with(b"TOTL"));
        let blocks = starts.map(|at| (Reader(&file[at + 4..]).u32().unwrap() as usize, at));
        let (len, at) = blocks.min_by_key(|&(len, _)| Reverse(len)).unwrap();
        file.drain(at..at + len);
        let length = Reader(&file[LENGTH..]).u64().unwrap() - len as u64;
        file[LENGTH..][..8].copy_from_slice(&length.to_le_bytes());
    }
    file
}

fn condense(ring: &Path) -> Vec<u8> {
    const WORDS: usize = 8;
    let (file, mut input) = (shortened(fs::read(ring).unwrap()), Vec::new());
    let offset = |bytes: usize| u16::try_from(bytes / 16).unwrap().to_le_bytes();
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
