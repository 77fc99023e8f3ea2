//! `set_thread_name`.

use crate::{column, support::*};
use ringtape::{info, set_thread_name, span};

#[test]
fn each_record_has_the_name_of_its_time_in_every_kind_of_file() {
    let writer = program(|| {
        set_thread_name("early");
        ringtape::init().unwrap();
        info!("one");
        let outer = span!("outer");
        set_thread_name("md-feed");
        ringtape::warm_thread();
        info!("two");
        drop(outer);
        // The drain takes the rest of the chunk later.
        ringtape::flush().unwrap();
        let _inner = span!("inner");
        ringtape::count!("orders");
        set_thread_name("é".repeat(40));
        info!("three");
        set_thread_name("last\0ignored");
        info!("four");
        ringtape::flush().unwrap();
        die();
    });
    let folder = Folder::new();
    let files = folder.run_into_each_kind_of_file(&writer);
    let files @ [ring, ..] = files.each_ref().map(String::as_str);
    for file in files {
        let names = ["early", "early", "md-feed", "md-feed", &"é".repeat(32), "last"];
        assert_eq!(column(&folder.json(&["cat", file]), "thread"), names, "{file}");
        let early = folder.json(&["cat", file, "--thread", "early"]);
        assert_eq!(column(&early, "message"), ["one", ""], "{file}");
        assert!(early[1]["duration_ns"].is_u64());
        assert_eq!(
            column(&folder.json(&["cat", file, "--thread", "md-*"]), "message"),
            ["two", ""]
        );
        assert_eq!(folder.json(&["info", file])[0]["threads"][0]["name"], "last");
        assert_eq!(folder.json(&["stats", file])[0]["counters"][0]["threads"][0]["thread"], "last");
        assert_eq!(
            column(&folder.json(&["count", file, "--by", "thread"]), "count"),
            ["2", "2", "1", "1"]
        );
        assert_eq!(folder.json(&["hist", "outer", file, "--thread", "early"])[0]["count"], 1);
    }
    let text = folder.ringtape(&["cat", ring]).succeeded().stdout;
    assert!(text.lines().nth(2).is_some_and(|it| it.contains(" md-feed ") && it.ends_with("two")));
    folder.ringtape(&["snapshot", ring, "-o", "part.rtar", "--thread", "md-feed"]).succeeded();
    assert_eq!(column(&folder.json(&["cat", "part.rtar"]), "thread"), ["md-feed"; 2]);
}

#[test]
fn an_error_that_outlives_its_ring_keeps_the_name_of_its_time() {
    fn work() {
        for name in ["first", "second"] {
            (0..500).for_each(|turn| (set_thread_name(format!("idle-{turn}")), info!("idle")).0);
            set_thread_name(name);
            (0..2).for_each(|_| ringtape::error!("{name}"));
        }
        set_thread_name("last");
        (0..5000).for_each(|step: u64| info!("chatter {step}"));
        ringtape::error!("last");
    }
    let writer = program(|| {
        ringtape::Config::new().ring_size(32 << 10).init().unwrap();
        std::thread::spawn(work).join().unwrap();
        work();
        die();
    });
    let folder = Folder::new();
    folder.run(&writer, &[("RINGTAPE_FILE", "run.rtape")]);
    folder.ringtape(&["snapshot", "run.rtape", "-o", "copy.rtar"]).succeeded();
    for file in ["run.rtape", "copy.rtar"] {
        let errors = |options: &[&str]| {
            let mut all = folder.json(&[&["cat", file, "--level", "error"], options].concat());
            all.retain(|it| it["kind"] == "event");
            assert_eq!(column(&all, "thread"), column(&all, "message"), "{file}");
            column(&all, "thread")
        };
        assert_eq!(errors(&[]), ["first", "first", "second", "second", "last"].repeat(2));
        assert_eq!(errors(&["--thread", "second"]), ["second"; 4]);
        let threads = folder.json(&["info", file])[0]["threads"].clone();
        assert_eq!(column(threads.as_array().unwrap(), "name"), ["last"; 2]);
    }
}

#[test]
fn renaming_often_evicts_nothing() {
    let writer = program(|| {
        ringtape::init().unwrap();
        for task in 0..10_000 {
            (0..20).for_each(|turn| set_thread_name(format!("idle-{turn}")));
            set_thread_name(format!("task-{task}"));
            info!("task-{task}");
        }
    });
    let folder = Folder::new();
    folder.run(&writer, &[("RINGTAPE_ARCHIVE", "run.rtar")]).succeeded();
    let mut files = vec![folder.join("run.rtar")];
    let plain = Folder::new();
    plain.run(&writer, &[]).succeeded();
    files.extend(plain.files("rtape"));
    for file in files.iter().map(|it| it.to_str().unwrap()) {
        let events = folder.json(&["cat", file]);
        assert_eq!(events.len(), 10_000);
        assert_eq!(column(&events, "thread"), column(&events, "message"));
        let one = folder.json(&["cat", file, "--thread", "task-4711"]);
        assert_eq!(column(&one, "message"), ["task-4711"]);
    }
}
