//! Saving the window around a marked moment.

use crate::{common::*, support::*};
use ringtape::{error, span};
use std::{path::PathBuf, thread, time::Duration};

fn saved(folder: impl AsRef<std::path::Path>) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().map(|it| it.unwrap().path());
    let mut files: Vec<_> = entries.filter(|path| name(path).contains(".trigger-")).collect();
    files.sort();
    files
}

#[test]
fn a_slow_span_is_saved_with_its_surroundings_and_every_command_finds_them() {
    let sometimes_slow = program(|| {
        ringtape::init().unwrap();
        count(0..10_000);
        drop(span!("other"));
        let slow = span!("match", "the slow one");
        count(10_000..10_001);
        thread::sleep(Duration::from_millis(20));
        drop(slow);
        count(10_001..10_100);
        eventually(|| !saved(".").is_empty());
        count(10_100..30_000);
    });
    let folder = Folder::new();
    folder
        .run(&sometimes_slow, &[SMALL_RING, NO_STORIES, ("RINGTAPE_TRIGGER", "match>10ms")])
        .succeeded();
    let [file] = &saved(folder.path())[..] else { panic!() };
    assert!(name(file).ends_with("-match.rtar"));
    let window = counted(&folder, &[name(file), "--grep", "^[0-9]"]);
    assert!(matches!(window[..], [(..9000, 10_001..)]), "{window:?}");
    let with_ring = counted(&folder, &[name(&folder.files("rtape")[0]), "--grep", "^[0-9]"]);
    assert!(with_ring[0] == window[0] && with_ring[1].0 > 20_000, "{with_ring:?}");
    let slowest = folder.ringtape(&["slowest", "match"]).succeeded().stdout;
    assert!(slowest.contains("the slow one") && slowest.contains("10000 "), "{slowest}");
    let endings = || Vec::from_iter(folder.json(&["ls", "."]).iter().map(|it| it["ended"].clone()));
    assert_eq!(endings(), ["exit", "exit"]);
    std::fs::remove_file(&folder.files("rtape")[0]).unwrap();
    assert_eq!(endings(), ["unknown"]);
}

#[test]
fn a_storm_of_errors_is_rate_limited_and_the_oldest_files_go() {
    let stormy = program(|| {
        ringtape::init().unwrap();
        let start = std::time::Instant::now();
        while !saved("kept").iter().any(|file| name(file).contains("trigger-0003")) {
            error!("again");
            thread::sleep(Duration::from_millis(1));
        }
        assert!(start.elapsed() >= Duration::from_secs(2));
    });
    let folder = Folder::new();
    let trigger = [("RINGTAPE_TRIGGER", "error"), ("RINGTAPE_TRIGGER_DIR", "kept")];
    folder.run(&stormy, &[&trigger[..], &[("RINGTAPE_TRIGGER_FILES", "2")]].concat()).succeeded();
    let files = saved(folder.join("kept"));
    assert_eq!(files.len(), 2);
    assert!(
        files.iter().all(|it| name(it).ends_with("-error.rtar") && !name(it).contains("-0001"))
    );
}

#[test]
fn the_mildest_file_goes_first_and_that_is_said() {
    let slower = program(|| {
        ringtape::init().unwrap();
        for (number, millis) in [(1, 2), (2, 400), (3, 2)] {
            let slow = span!("match", "{millis} ms");
            thread::sleep(Duration::from_millis(millis));
            drop(slow);
            let is_saved = |file: &PathBuf| name(file).contains(&format!("trigger-000{number}"));
            eventually(|| number == 3 || saved(".").iter().any(is_saved));
        }
    });
    let folder = Folder::new();
    let settings = [("RINGTAPE_TRIGGER", "match>1ms"), ("RINGTAPE_TRIGGER_FILES", "1")];
    let said = folder.run(&slower, &settings).succeeded().stderr;
    let [file] = &saved(folder.path())[..] else { panic!() };
    assert!(name(file).contains("trigger-0002-"), "{file:?}");
    assert!(said.contains("trigger-0001-") && said.contains("saved 3 trigger files and deleted 2"));
    assert!(folder.ringtape(&["info"]).stderr.contains("trigger files of pid"));
}

#[test]
fn a_call_just_before_the_exit_is_saved_and_no_mark_saves_nothing() {
    let caller = program(|| {
        ringtape::init().unwrap();
        count(0..50);
        if std::env::var_os("CALL").is_some() {
            ringtape::trigger();
        }
    });
    let folder = Folder::new();
    folder.run(&caller, &[("RINGTAPE_TRIGGER", "call")]).succeeded();
    assert!(folder.files("rtar").is_empty());
    folder.run(&caller, &[("RINGTAPE_TRIGGER", "call"), ("CALL", "1"), ARCHIVE]).succeeded();
    let [file] = &saved(folder.path())[..] else { panic!() };
    assert_eq!([name(file), OUT].map(|file| counted(&folder, &[file])), [[(0, 50)]; 2]);
}

#[test]
fn triggers_take_the_names_that_hist_takes_and_info_names_those_that_miss() {
    struct Map<K, V>(K, V);
    impl<K, V> Map<K, V> {
        #[ringtape::timed]
        fn commit(&self) {
            thread::sleep(Duration::from_millis(2));
        }
    }
    let committing = program(|| {
        ringtape::init().unwrap();
        Map(1, 2).commit();
        drop(ringtape::timer!("quick"));
        ringtape::histogram!("plain", Duration::from_secs(1));
    });
    let folder = Folder::new();
    let missing = [("RINGTAPE_TRIGGER", "comit>1ms, mit>1ms, quick>1h, plain>1ms, commit>1h")];
    folder.run(&committing, &missing).succeeded();
    assert!(saved(folder.path()).is_empty());
    let unmatched = &folder.json(&["info"])[0]["unmatched_triggers"];
    assert_eq!(*unmatched, serde_json::json!(["comit", "mit", "plain"]));
    let info = folder.ringtape(&["info"]).stdout;
    assert!(info.contains("no span or timer `comit`; did you mean `archives::"), "{info}");

    let path = folder.json(&["hist", "commit"])[0]["name"].as_str().unwrap().to_owned();
    assert!(path.contains(','), "{path}");
    for name in ["commit", "Map::commit", &path] {
        let folder = Folder::new();
        folder.run(&committing, &[("RINGTAPE_TRIGGER", &format!("{name}>1ms"))]).succeeded();
        folder.ringtape(&["hist", name]).succeeded();
        assert_eq!(saved(folder.path()).len(), 1, "{name}");
        assert_eq!(folder.json(&["info"])[0]["unmatched_triggers"], serde_json::json!([]));
    }
}
