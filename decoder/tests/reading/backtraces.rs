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
        assert!(bare.ends_with(&format!("the engine with build id {}", own_build_id())), "{bare}");
    }
    let said = folder.ringtape(&["cat", "--symbols", link.to_str().unwrap()]).stderr;
    assert!(said.contains(&format!("--symbols {} is of no use", link.display())), "{said}");
    assert!(
        !folder
            .ringtape(&["cat", "--symbols", original.to_str().unwrap()])
            .stderr
            .contains("no use")
    );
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

#[test]
fn names_are_found_by_a_debug_link_after_the_loader_and_in_a_live_process() {
    let program = program(|| {
        ringtape::init().unwrap();
        where_it_went_wrong();
        say("recorded");
        pause();
    });
    if ["TEST_EMULATOR", "TEST_STATIC"].iter().any(|it| skips(it, "it needs this system's loader"))
    {
        return;
    }
    let disk = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (original, engine) = (std::env::current_exe().unwrap(), disk.path().join("engine"));
    let start = |folder: &Folder, start: &[&std::path::Path]| {
        let words = program.words().into_iter().flat_map(|word| match *word == *original {
            true => Vec::from_iter(start.iter().map(|it| it.as_os_str().to_owned())),
            false => vec![word.into()],
        });
        let mut running = Running::new(&mut folder.command(words));
        running.hear();
        running
    };
    let has_names = |folder: &Folder| cat(folder, &[]).concat().contains("backtraces.rs:9");

    let folder = Folder::new();
    fs::hard_link(&original, &engine).unwrap();
    let running = start(&folder, &[&engine]);
    fs::remove_file(&engine).unwrap();
    assert!(has_names(&folder), "in a live process");
    drop(running);
    assert!(!has_names(&folder));

    fs::create_dir(disk.path().join(".debug")).unwrap();
    let debug = disk.path().join(".debug/engine.dbg");
    fs::hard_link(&original, &debug).unwrap();
    let mut strip = folder.command(["objcopy", "--strip-all", "--add-gnu-debuglink"]);
    finish(strip.args([&debug, &original, &engine])).succeeded();
    assert!(has_names(&folder), "by a debug link");

    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let loader = maps.split_whitespace().find(|word| word.contains("/ld-")).unwrap();
    let folder = Folder::new();
    drop(start(&folder, &[loader.as_ref(), &original]));
    assert!(has_names(&folder), "after a start through the loader");
    assert_eq!(folder.json(&["ls"])[0]["program"], original.file_name().unwrap().to_str().unwrap());
}

#[test]
fn a_panic_leads_with_the_programs_frame_and_a_flag_shows_all() {
    #[inline(never)]
    fn price_of(item: Option<u32>) -> u32 {
        item.unwrap()
    }
    let program = program(|| {
        ringtape::Config::new().ring_size(32 << 10).init().unwrap();
        (0..5000).for_each(|step| ringtape::info!("step {step}"));
        let worker = std::thread::spawn(|| [None].into_iter().map(price_of).sum::<u32>());
        worker.join().unwrap_err();
        die();
    });
    let folder = Folder::new();
    folder.run(&program, &[]);
    let lines = cat(&folder, &["--level", "error", "--last", "1"]);
    let lines = &lines[lines.iter().position(|it| it.contains("panicked at")).unwrap() + 1..];
    println!("{lines:#?}");
    assert!(lines[0].ends_with("frames of std, the runtime or ringtape"));
    assert!(lines[1].contains("::price_of at ") && lines.len() <= 7);
    assert!(lines.iter().all(|line| line.len() - line.trim_start().len() <= 10));
    assert!(!lines.concat().contains("/library/") && !lines.concat().contains("ringtape::"));

    let all = cat(&folder, &["--level", "error", "--full-backtraces"]).join("\n");
    let panic =
        folder.json(&["cat", "--level", "error"]).into_iter().find(|it| it["panic"] == true);
    let panic = panic.unwrap();
    for (number, frame) in panic["fields"]["backtrace"].as_array().unwrap().iter().enumerate() {
        assert!(all.contains(&format!("{number}: {}", frame.as_str().unwrap())), "{all}");
    }
    // Programs, and searches, still get the frames that people are spared.
    assert!(panic["message"].as_str().unwrap().contains("unwrap_failed"));
    assert!(cat(&folder, &["--grep", "unwrap_failed"]).concat().contains("price_of"));
}
