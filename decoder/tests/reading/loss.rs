//! What is kept plus what is lost is what was written, and how a run ended.

use crate::{support::*, *};
use ringtape::info;

fn lost(records: &[Value]) -> u64 {
    of_kind(records, "lost").iter().map(|mark| mark["count"].as_u64().unwrap()).sum()
}

#[test]
fn each_thread_says_where_its_history_begins() {
    let program = program(|| {
        ringtape::init().unwrap();
        on_thread("quiet", || info!("once"));
        on_thread("chatty", || (0..50_000).for_each(|number| info!("{number}")));
    });
    let folder = traced(&program, &[SMALL_RING]);
    let records = folder.json(&["cat"]);
    assert_eq!(
        [&records[0]["message"], &records[1]["kind"], &records[1]["thread"]],
        ["once", "lost", "chatty"]
    );
    let count = records[1]["count"].as_u64().unwrap();
    assert!(
        records[2..].iter().map(|it| it["fields"]["number"].as_u64().unwrap()).eq(count..50_000)
    );
    let mark = format!("history begins: {count} earlier events were overwritten");
    assert!(cat(&folder, &["--level", "error"])[0].ends_with(&mark));
    let plain = folder.ringtape(&["cat", "--format", "message"]).succeeded();
    assert!(plain.stderr.contains(&format!("{count} events are missing")));

    let info = &folder.json(&["info"])[0];
    assert_eq!([&info["events"], &info["lost"]], [50_001 - count, count]);
    assert_eq!([&info["threads"][0]["lost"], &info["threads"][1]["overwritten"]], [0, count]);
}

#[test]
fn threads_whose_rings_were_reused_are_counted() {
    let program = program(|| {
        ringtape::init().unwrap();
        // More than the catalog lists.
        for thread in 0..4500 {
            on_thread("short", || (0..3).for_each(|number| info!("{thread} {number}")));
        }
    });
    let folder = traced(&program, &[SMALL_RING]);
    let records = folder.json(&["cat"]);
    assert_eq!(of_kind(&records, "event").len() as u64 + lost(&records), 13_500);
    assert!(records.iter().any(|it| it["tid"] == 0) && records.iter().map(time_of).is_sorted());
    assert_eq!(folder.json(&["info"])[0]["lost"], lost(&records));
}

#[test]
fn a_ring_that_is_being_lapped_reads_whole_and_in_order() {
    let program = program(|| {
        ringtape::init().unwrap();
        info!("{}", 0);
        say("started");
        (1..u64::MAX).for_each(|number| info!("{number}"));
    });
    let folder = Folder::new();
    let mut running = folder.start(&program, &[("RINGTAPE_RING_SIZE", "64K")]);
    running.hear();
    for _ in 0..8 {
        let mut next = 0;
        for record in folder.json(&["cat"]) {
            match record["count"].as_u64() {
                Some(count) => next += count,
                None => {
                    assert_eq!(record["message"], next.to_string());
                    next += 1;
                }
            }
        }
    }
    assert_eq!(folder.json(&["info"])[0]["ended"], "running");
}

#[test]
#[allow(unsafe_code)]
fn info_tells_how_a_run_ended() {
    let program = program(|| {
        ringtape::init().unwrap();
        info!("before");
        match &*std::env::var("END").unwrap() {
            "exit" => std::process::exit(7),
            "killed" => die(),
            // SAFETY: none; the fault is what is tested.
            "fault" => unsafe { std::ptr::without_provenance_mut::<u8>(16).write_volatile(1) },
            "fatal" => ringtape::fatal!("no way {}", "on"),
            _ => drop(std::panic::catch_unwind(|| panic!("caught"))),
        }
    });
    for (end, ended, says) in [
        ("exit", "exit", "exited with status 7"),
        ("killed", "killed", "no exit or crash was recorded"),
        ("fault", "signal", "died of SIGSEGV"),
        ("fatal", "signal", "no way on"),
        ("caught", "exit", "exited with status 0"),
    ] {
        let says = if ended == "exit" && !KNOWS_EXIT_STATUS { "it exited\n" } else { says };
        let folder = traced(&program, &[("END", end)]);
        assert_eq!(folder.json(&["info"])[0]["ended"], ended, "{end}");
        assert_eq!(folder.json(&["ls"])[0]["ended"], ended, "{end}");
        assert!(folder.ringtape(&["info"]).stdout.contains(says), "{end}");
        if end == "fault" {
            let last = cat(&folder, &[]).into_iter().rfind(|it| it.contains("DEATH")).unwrap();
            assert!(last.contains("on address 0x10, in reading::loss::"), "{last}");
        }
    }
}
