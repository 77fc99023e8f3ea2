//! `first:` and `every:`.

use crate::{column, messages_of, support::*};
use ringtape::{Level, debug, event, info, warn};
use serde_json::Value;
use std::{
    sync::Barrier,
    thread,
    time::{Duration, Instant},
};

/// What `stats` has as skipped at the site with this format string.
fn total(stats: &Value, format: &str) -> u64 {
    let sites = stats["sites"].as_array().unwrap();
    sites.iter().find(|it| it["name"] == format).unwrap()["skipped"].as_u64().unwrap()
}

fn skipped(events: &[Value], message: &str) -> Vec<u64> {
    let own = events.iter().filter(|it| it["message"] == message);
    own.map(|it| it["skipped"].as_u64().unwrap()).collect()
}

#[test]
fn skipped_calls_are_told_and_counted_in_every_kind_of_file() {
    let writer = program(|| {
        ringtape::init().unwrap();
        let mut evaluated = 0;
        for i in 0..2500 {
            warn!(first: 2, "no cache {}", { evaluated += 1; i });
            debug!(every: 1000, target: "net", "poll {i}");
            warn!(every: Duration::from_secs(3600), "queue full");
            ringtape::trace!(every: { evaluated += 1; 2 }, "off");
        }
        assert_eq!(evaluated, 2);
        info!("plain");
        ringtape::flush().unwrap();
        die();
    });
    let folder = Folder::new();
    let files = folder.run_into_each_kind_of_file(&writer);
    let files @ [ring, ..] = files.each_ref().map(String::as_str);
    for file in files {
        let events = folder.json(&["cat", file]);
        let messages =
            ["no cache 0", "poll 0", "queue full", "no cache 1", "poll 1000", "poll 2000", "plain"];
        assert_eq!(column(&events, "message"), messages);
        assert_eq!(column(&events, "skipped"), ["0", "0", "0", "0", "999", "999"]);
        assert_eq!(events[4]["fields"], serde_json::json!({ "i": 1000 }));
        let text = folder.ringtape(&["cat", file]).succeeded().stdout;
        assert!(text.contains("poll 0\n") && text.contains("poll 1000 (999 skipped)\n"), "{text}");
        let stats = &folder.json(&["stats", file])[0];
        let totals = ["no cache {}", "poll {i}", "queue full"].map(|it| total(stats, it));
        assert_eq!(totals, [2498, 2497, 2499]);
        assert_eq!(column(stats["counters"].as_array().unwrap(), "total").len(), 3);
    }
    assert_eq!(folder.json(&["cat", ring, "--where", "skipped>0"]).len(), 2);
    assert!(folder.ringtape(&["stats", ring]).stdout.contains("poll {i} (2,497 skipped)"));
}

#[test]
fn many_threads_share_a_limit_and_the_totals_are_exact() {
    const PERIOD: Duration = Duration::from_millis(20);
    fn by_time() {
        info!(every: PERIOD, "time");
    }
    let writer = program(|| {
        ringtape::init().unwrap();
        let barrier = Barrier::new(8);
        let work = || {
            barrier.wait();
            let (start, mut calls) = (Instant::now(), 0);
            while start.elapsed() < 5 * PERIOD || calls % 100 != 0 {
                info!(first: 1, "once");
                info!(every: 100, "count");
                by_time();
                calls += 1;
            }
            barrier.wait();
            calls
        };
        let calls: u64 =
            thread::scope(|it| [(); 8].map(|()| it.spawn(work)).map(|it| it.join().unwrap()))
                .iter()
                .sum();
        thread::sleep(PERIOD);
        by_time();
        // Each of these makes one call.
        (0..200).for_each(|_| thread::spawn(|| info!(every: 50, "brief")).join().unwrap());
        say(calls);
    });
    for clock in ["auto", "monotonic", "coarse"] {
        let folder = Folder::new();
        let ran = folder.run(&writer, &[("RINGTAPE_CLOCK", clock)]).succeeded();
        let calls: u64 = ran.said()[0].parse().unwrap();
        let (events, stats) = (folder.json(&["cat"]), &folder.json(&["stats"])[0]);
        assert_eq!((skipped(&events, "once"), total(stats, "once")), (vec![0], calls - 1));
        assert_eq!(skipped(&events, "count").len() as u64, calls / 100);
        assert_eq!(total(stats, "count"), calls / 100 * 99);
        let timed = skipped(&events, "time");
        assert_eq!(timed.iter().sum::<u64>(), calls + 1 - timed.len() as u64);
        assert_eq!(total(stats, "time"), calls + 1 - timed.len() as u64);
        let times =
            Vec::from_iter(column(&events, "time_ns").iter().map(|it| it.parse::<u128>().unwrap()));
        let lasted = times[times.len() - 1] - times[0];
        assert!((2..=2 + lasted / PERIOD.as_nanos()).contains(&(timed.len() as u128)));
        assert_eq!((skipped(&events, "brief"), total(stats, "brief")), (vec![0, 49, 49, 49], 196));
    }
}

#[test]
fn odd_amounts_and_other_macros() {
    let messages = messages_of(|| {
        for i in 0..3 {
            info!(first: 0, "never");
            info!(first: -1, "never");
            info!(first: 18446744073709551615, "a{i}");
            info!(every: 0, "b{i}");
            info!(every: Duration::ZERO, "c{i}");
            info!(every: u128::MAX, "d{i}");
            info!(every: &Duration::MAX, "e{i}");
            event!(Level::ALL[2 + i], first: 2usize, "f{i}");
            ringtape::row!(every: 2, "g", i);
            assert_eq!(ringtape::tap!(first: 1, "h", i), i);
            info!(every: if i < 2 { Duration::MAX } else { Duration::ZERO }, "j{i}");
        }
    });
    let expected = "a0,b0,c0,d0,e0,f0,g i=0,h = 0,j0,a1,b1,c1,f1,a2,b2,c2,g i=2,j2";
    assert_eq!(messages.join(","), expected);
}

#[test]
fn a_limit_outlives_recordings_and_holds_on_stderr() {
    let writer = program(|| {
        let calls = |count| (0..count).for_each(|_| warn!(every: 10, "busy"));
        calls(15);
        for count in [10, 20] {
            ringtape::init().unwrap();
            calls(count);
            ringtape::shutdown();
        }
    });
    let folder = Folder::new();
    let stderr = folder.run(&writer, &[]).succeeded().stderr;
    assert!(stderr.contains("busy\n") && stderr.contains("busy (9 skipped)\n"), "{stderr}");
    let of_file =
        |it: &std::path::PathBuf| total(&folder.json(&["stats", it.to_str().unwrap()])[0], "busy");
    let mut totals = Vec::from_iter(folder.files("rtape").iter().map(of_file));
    totals.sort();
    // The first recording also has the 13 from before it.
    assert_eq!(totals, [18, 13 + 9]);
}
