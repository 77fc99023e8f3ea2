//! Addresses become names only through the binary that ran.
#![cfg(target_os = "linux")]

use crate::{support::*, *};
use std::fs;

#[inline(never)]
fn where_it_went_wrong() {
    ringtape::backtrace!(ringtape::Level::Warn);
}

#[test]
fn frames_resolve_with_the_matching_binary_and_never_with_another() {
    let program = program(|| {
        ringtape::init().unwrap();
        where_it_went_wrong();
    });
    let (folder, disk) =
        (Folder::new(), tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
    let (original, link) = (std::env::current_exe().unwrap(), disk.path().join("engine"));
    fs::hard_link(&original, &link).unwrap();
    let words = program
        .words()
        .into_iter()
        .map(|word| if *word == *original { link.clone() } else { word.into() });
    finish(&mut folder.command(words)).succeeded();

    let resolved = cat(&folder, &[]).join("\n");
    let line = "reading::backtraces::where_it_went_wrong";
    let line =
        resolved.lines().find(|it| it.contains(line)).unwrap_or_else(|| panic!("{resolved}"));
    assert!(line.starts_with("     ") && line.ends_with("tests/reading/backtraces.rs:9"), "{line}");

    // The program has been rebuilt since.
    fs::remove_file(&link).unwrap();
    fs::hard_link(env!("CARGO_BIN_EXE_ringtape"), &link).unwrap();
    for options in [&[][..], &["--symbols", link.to_str().unwrap()]] {
        let bare = cat(&folder, options).join("\n");
        assert!(bare.contains("engine+0x") && !bare.contains(".rs:"), "{bare}");
    }
    fs::hard_link(&original, disk.path().join("saved")).unwrap();
    for place in [&original, disk.path()] {
        assert_eq!(cat(&folder, &["--symbols", place.to_str().unwrap()]).join("\n"), resolved);
    }
    assert!(
        folder
            .ringtape(&["cat", "--symbols", "absent"])
            .exited(2)
            .stderr
            .contains("does not exist")
    );
}
