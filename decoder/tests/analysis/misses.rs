//! `start:` and `deadline:` in `slowest` and `why`.

use crate::{
    SMALL_RING, has, object,
    support::{Folder, die, program, undisturbed_program},
    text,
};
use ringtape::{async_span, span};
use serde_json::{Value, json};
use std::{
    thread::sleep,
    time::{Duration, Instant},
};

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

#[test]
fn a_late_start_is_told_from_a_slow_cycle_after_the_wrap() {
    let program = undisturbed_program(|| {
        ringtape::init().unwrap();
        for n in 0..6000 {
            // Twenty that meet their deadline are longer than the first and the last miss.
            let (late, deadline) = match n {
                10 | 3000 => (ms(2), ms(1)),
                100..120 => (ms(100), ms(60_000)),
                200 | 300 => (ms(400), ms(1)),
                400 => (ms(0), ms(1)),
                _ => (ms(0), ms(60_000)),
            };
            let _cycle = span!("cycle", start: Instant::now() - late, deadline: deadline, "{n}");
            let _filter = span!("filter");
            sleep(ms(if n == 400 { 300 } else { 0 }));
        }
        die();
    });
    let folder = Folder::new();
    folder.run(&program, &[SMALL_RING]);

    let misses = folder.json(&["slowest", "cycle", "-n", "3", "--where", "missed=true"]);
    let of = |n: u64| misses.iter().find(|it| it["fields"]["n"] == n).unwrap();
    assert!(misses.len() == 5 && misses.iter().all(|it| it["missed"] == true), "{misses:?}");
    assert_eq!([&of(10)["miss"], &of(3000)["miss"]], ["first", "last"]);
    assert_eq!(
        (&of(200)["miss"], &of(10)["children"][0]["name"]),
        (&Value::Null, &json!("filter"))
    );
    let [before, all] = ["before_ns", "duration_ns"].map(|key| of(200)[key].as_u64().unwrap());
    assert!((399_000_000..=all).contains(&before), "{}", of(200));
    assert!(of(400)["children"][0]["total_ns"].as_u64() > Some(299_000_000));
    let shown = text(&folder, &["slowest", "cycle", "--where", "missed=true"]);
    for words in
        ["the first miss", "the last miss", "missed its 1.00 ms deadline by", "began late:"]
    {
        has(&shown, words);
    }

    for arguments in [&["why", "cycle"][..], &["why", "cycle", "--where", "missed=true"]] {
        let why = object(&folder, arguments);
        assert_eq!(
            [&why["tail_of"], &why["tail"], &why["missed"]],
            [&json!("misses"), &json!(5), &json!(5)]
        );
        let part =
            |name| why["parts"].as_array().unwrap().iter().find(|it| it["path"] == json!([name]));
        assert!(part("[before the call]").unwrap()["spans"].as_u64() >= Some(2), "{why}");
        assert!(part("filter").unwrap()["spans"].as_u64() >= Some(1), "{why}");
        assert!(why["spans"].as_u64() > Some(100), "{why}");
    }
    let shown = text(&folder, &["why", "cycle"]);
    has(&shown, "5 of 6,000 missed the deadline; they take");
    has(&shown, "is before the call");
    assert_eq!(object(&folder, &["why", "cycle", "--above", "worst"])["tail_of"], "run");
}

#[test]
fn the_time_before_a_childs_call_takes_none_from_its_siblings() {
    let program = program(|| {
        ringtape::init().unwrap();
        for is_told in [false, true] {
            let batch = async_span!("batch", "{is_told}");
            let (_entered, start) = (batch.enter(), Instant::now());
            let earlier = (!is_told).then(|| span!("earlier"));
            sleep(ms(150));
            drop(earlier);
            drop(span!("query", start: start));
        }
    });
    let folder = Folder::new();
    folder.run(&program, &[]).succeeded();
    let decided = |condition| {
        object(&folder, &["slowest", "batch", "--where", condition])["decided_by"].clone()
    };
    assert_eq!(decided("is_told=false")["path"], json!(["batch", "earlier"]));
    let told = decided("is_told=true");
    assert_eq!(
        [&told["path"], &told["leg"]["kind"]],
        [&json!(["batch", "query"]), &json!("before")]
    );
    for (condition, path) in [
        ("is_told=false", json!(["earlier"])),
        ("is_told=true", json!(["query", "[before the call]"])),
    ] {
        assert_eq!(object(&folder, &["why", "batch", "--where", condition])["slowest_in"], path);
    }
}
