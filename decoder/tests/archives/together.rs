//! One old outlier with a story, late fields, a deadline and a stack, beside signed and fractional
//! totals: each kind of file, each export, the report and the viewer must keep all of that.

#[path = "../support/pty.rs"]
mod pty;

use crate::support::*;
use ringtape::{annotate, count, gauge, histogram, info, span};
use ringtape_decoder::Trace;
use serde_json::json;
use std::{fs, hint::black_box, time::Duration, time::Instant};

const SECRET: &str = "hunter2";
const OUTLIER: u32 = 300;
const SPANS: u32 = 1200;

#[inline(never)]
fn await_reply() {
    pause();
    black_box(());
}

fn put(id: u32) {
    let user = SECRET.to_owned();
    // No disturbance can make another span miss its deadline, or take longer than the outlier.
    let early = Duration::from_secs(if id == OUTLIER { 3000 } else { 0 });
    let (start, deadline) = (Instant::now() - early, Duration::from_secs(2000));
    let put = span!("put", labels: (shard = &*user), start: start, deadline: deadline, "{id}");
    if id == OUTLIER {
        let _fetch = span!("fetch", "for {user}");
        say("waiting");
        await_reply();
    }
    annotate!(put, status = if id == OUTLIER { 503 } else { 200 }, user);
    count!("position", -3);
    count!("fees", 0.25);
    histogram!("jitter", f64::from(id % 2) - 1.5);
    gauge!("spread", -0.125);
}

#[track_caller]
fn check_answers(folder: &Folder, file: &str, is_redacted: bool) {
    let worst = &folder.json(&["slowest", "put", "-n", "1", file])[0];
    assert_eq!((&worst["missed"], &worst["children"][0]["name"]), (&json!(true), &json!("fetch")));
    assert_eq!(worst["history"], "whole", "{file}");
    assert!(worst["stacks"].to_string().contains("await_reply"), "{file}: {worst}");
    assert_eq!(worst["fields"]["status"], if is_redacted { json!(null) } else { json!(503) });
    assert_eq!(worst.to_string().contains(SECRET), !is_redacted);
    let why = &folder.json(&["why", "put", file])[0];
    assert_eq!((&why["tail_of"], &why["tail"]), (&json!("misses"), &json!(1)), "{file}");
    let stats = folder.ringtape(&["stats", file]).succeeded().stdout;
    for total in [" -3,600 ", " 300 ", " -0.125 ", " -1.5 ", " 1 (0.0833%)"] {
        assert!(stats.contains(total), "{file} lacks {total}: {stats}");
    }
}

#[track_caller]
fn check_exports(folder: &Folder, file: &str, is_redacted: bool) {
    let export = |format: &str| {
        folder.ringtape(&["export", "--format", format, "-o", "out", file]).succeeded();
        folder.join("out")
    };
    let text = |format| fs::read_to_string(export(format)).unwrap();
    let has = |text: &str, parts: &[&str], secret_parts: &[&str]| {
        parts.iter().for_each(|part| assert!(text.contains(part), "{file} lacks {part}"));
        for part in secret_parts {
            assert_eq!(text.contains(part), !is_redacted, "{file}: {part}");
        }
    };
    let timeline = format!("{:?}", perfetto::events(&export("perfetto")));
    let late_field = r#"("status", "503")"#;
    has(&timeline, &["ringtape.missed", "await_reply"], &[late_field, SECRET]);
    has(&text("folded"), &["[earlier outliers];put;fetch;", "await_reply"], &[]);
    has(&text("textfile"), &["} -3600\n", "} -0.125\n", "put_missed_total"], &[SECRET]);
    let log = text("hlog");
    has(&log, &["Tag=put{shard="], &[SECRET]);
    assert!(!log.contains("Tag=put,"), "a labelled span is counted again without its labels");
    folder.ringtape(&["report", "-o", "out.html", file]).succeeded();
    let page = fs::read_to_string(folder.join("out.html")).unwrap();
    has(&page, &["await_reply", "deadline by", "-3,600", "-0.125"], &["status=503", SECRET]);
}

#[test]
fn the_features_of_one_old_outlier_survive_each_way_out() {
    let program = program(|| {
        ringtape::init().unwrap();
        (0..SPANS - 100).for_each(put);
        // Bytes that do not compress take the archive past its cap several times.
        for _ in 0..400 {
            info!("{:?}", std::array::from_fn::<_, 250, _>(|_| fastrand::u64(..)));
        }
        (SPANS - 100..SPANS).for_each(put);
        ringtape::flush().unwrap();
        say("done");
        pause();
    });
    if skips_blocked_stacks() {
        return;
    }
    let folder = Folder::new();
    fs::create_dir(folder.join("rotated")).unwrap();
    let settings = [
        ("RINGTAPE_CAUSES", "on"),
        ("RINGTAPE_RING_SIZE", "64K"),
        ("RINGTAPE_ARCHIVE", "rotated/run.rtar"),
        ("RINGTAPE_ARCHIVE_MAX_SIZE", "320K"),
    ];
    let mut running = folder.start(&program, &settings);
    running.hear();
    let ring = folder.files("rtape").remove(0);
    eventually(|| {
        let trace = Trace::open(&ring).unwrap();
        trace.info()[0].overdue.iter().any(|it| it.stack.folded(3).contains("await_reply"))
    });
    running.go_on();
    running.hear();
    running.kill();
    // As after a reboot, the archive no longer finds its ring file.
    fs::rename(ring, folder.join("ring")).unwrap();
    assert!(!folder.join("rotated/run.part000002.rtar").exists());
    folder.ringtape(&["snapshot", "ring", "-o", "copy"]).succeeded();
    folder.ringtape(&["snapshot", "rotated", "--redact", "-o", "redacted"]).succeeded();

    for file in ["ring", "rotated", "copy", "redacted"] {
        check_answers(&folder, file, file == "redacted");
    }
    assert!(folder.ringtape(&["info", "redacted"]).stdout.contains("\nthread (tid "));
    check_exports(&folder, "copy", false);
    check_exports(&folder, "redacted", true);

    for file in ["copy", "redacted"] {
        let view = pty::Pty::start(&folder.ringtape_command(&["view", file]));
        // How many lines the worst spans and their causes take depends on what disturbed them.
        view.resize(100, 60);
        view.shows("-3,600");
        view.press("t").chooses("put{shard=");
        view.press("\r").chooses("> 30");
        view.until(|it| file == "redacted" || it.text.contains("it has status=503"));
        view.press("\r")
            .until(|it| it.text.contains("await_reply") && it.text.contains("missed its"));
    }
}

#[test]
fn a_span_whose_late_fields_fell_between_two_stories_keeps_its_own_values() {
    let program = program(|| {
        ringtape::init().unwrap();
        let put = |id: u32, early| {
            let put = span!("put", start: Instant::now() - Duration::from_secs(early), "{id}");
            annotate!(put, status = 200u32);
        };
        // These take all the stories of their name.
        (100..120).for_each(|id| put(id, 3000));
        let flood = |count| (0..count).for_each(|_| info!("filler"));
        flood(10);
        // One story ends with the record after its span, and the next starts four before its own.
        drop(span!("other"));
        put(7, 0);
        flood(3);
        drop(span!("other"));
        flood(20_000);
    });
    let folder = Folder::new();
    folder.run(&program, &[("RINGTAPE_RING_SIZE", "64K")]).succeeded();
    let records = folder.json(&["cat", "--grep", "^put"]);
    let last = records.iter().rfind(|it| it["kind"] == "span").unwrap();
    assert_eq!(last["fields"], json!({"id": 7}), "{last}");
}

#[test]
fn a_capped_archive_keeps_the_story_of_a_thread_whose_ring_never_wraps() {
    let program = program(|| {
        ringtape::init().unwrap();
        let quiet = std::thread::spawn(|| {
            let _flush = span!("flush");
            drop(span!("fsync"));
        });
        quiet.join().unwrap();
        ringtape::flush().unwrap();
        for _ in 0..400 {
            info!("{:?}", std::array::from_fn::<_, 250, _>(|_| fastrand::u64(..)));
        }
    });
    let folder = Folder::new();
    fs::create_dir(folder.join("rotated")).unwrap();
    let settings = [
        ("RINGTAPE_RING_SIZE", "64K"),
        ("RINGTAPE_ARCHIVE", "rotated/run.rtar"),
        ("RINGTAPE_ARCHIVE_MAX_SIZE", "320K"),
    ];
    folder.run(&program, &settings).succeeded();
    folder.files("rtape").iter().for_each(|ring| fs::remove_file(ring).unwrap());
    assert!(!folder.join("rotated/run.part000001.rtar").exists());
    let worst = &folder.json(&["slowest", "flush", "-n", "1", "rotated"])[0];
    assert_eq!(
        (&worst["history"], &worst["children"][0]["name"]),
        (&json!("whole"), &json!("fsync"))
    );
}
