use crate::{support::*, *};
use ringtape::{
    Bytes, count, debug_counter, gauge, histogram, info,
    totals::{Counter, Unit},
};
use serde_json::json;
use std::{io::BufRead, time::Duration};

fn record_some_of_each() {
    ringtape::init().unwrap();
    on_thread("feed", || count!("orders", 3000));
    on_thread("admin", || count!("orders", 1000));
    count!("sent", Bytes(1536));
    Counter::with_labels("=fills\x1b[2J", &[("venue", "XNYS")], Unit::Plain).add(2);
    [5, -2, 3].into_iter().for_each(|depth| gauge!("depth", depth));
    gauge!("ratio", 0.25);
    histogram!("wait", Duration::from_micros(80));
    (0..3).for_each(|index| info!("often {index}"));
    info!("once");
    debug_counter::add("rewrite", 1, 2).unwrap();
    (0..7).for_each(|_| _ = debug_counter::should_execute("rewrite"));
}

#[test]
fn json_has_every_kind_of_total() {
    let recorder = program(record_some_of_each);
    let folder = Folder::new();
    folder.run(&recorder, &[]).succeeded();
    let stats = object(&folder, &["stats"]);
    let pick =
        |item: &Value, keys: &[&str]| Value::from_iter(keys.iter().map(|&key| item[key].clone()));
    let orders = named(&stats["counters"], "orders");
    assert_eq!(pick(orders, &["labels", "total", "covers"]), json!([{}, 4000, "run"]));
    assert_eq!(find(&orders["threads"], "thread", "feed")["total"], 3000);
    let time = |key: &str| stats[key].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    let seconds = time("until").duration_since(time("since")).as_secs_f64();
    assert!((orders["rate"].as_f64().unwrap() * seconds - 4000.0).abs() < 0.01, "{stats}");
    assert_eq!(stats["counters"][0]["labels"], json!({ "venue": "XNYS" }));
    assert_eq!(pick(named(&stats["gauges"], "depth"), &["last", "min", "max"]), json!([3, -2, 5]));
    assert_eq!(
        pick(&stats["histograms"][0], &["name", "unit", "p99"]),
        json!(["wait", "ns", 80_000])
    );
    let debug = pick(&stats["debug_counters"][0], &["name", "count", "skip", "limit"]);
    assert_eq!(debug, json!(["rewrite", 7, 1, 2]));
    assert_eq!(
        pick(&stats["sites"][0], &["name", "events", "covers"]),
        json!(["often {index}", 3, "run"])
    );
    for (count, listed) in [("0", 0), ("1", 1), ("9", 2)] {
        assert_eq!(
            object(&folder, &["stats", "--sites", count])["sites"].as_array().unwrap().len(),
            listed
        );
    }

    folder.run(&recorder, &[]).succeeded();
    assert_eq!(named(&object(&folder, &["stats", "."])["counters"], "orders")["total"], 8000);
}

#[test]
fn text_and_csv_have_the_same_figures_and_harmless_names() {
    let recorder = program(record_some_of_each);
    let folder = Folder::new();
    folder.run(&recorder, &[]).succeeded();
    let shown = text(&folder, &["stats"]);
    for words in [
        "orders 4,000",
        "whole run feed 75%, admin 25%",
        "sent 1.5 KiB",
        "depth 3 -2 5 whole run",
        "ratio 0.25",
        "wait 1 80.0 µs",
        "rewrite 7 1 2",
        r"=fills\u{1b}[2J{venue=XNYS} 2",
    ] {
        has(&shown, words);
    }
    has(&text(&folder, &["stats", "--by=thread"]), ") 3,000");

    let all = rows(&folder, &["stats"]);
    let kinds = Vec::from_iter(all.iter().map(|row| &row["kind"][..1])).concat();
    assert_eq!(kinds, "cccgghdss");
    assert_eq!([&all[0]["name"], &all[0]["labels"]], [r"'=fills\u{1b}[2J", r#"{"venue":"XNYS"}"#]);
    assert_eq!([&all[3]["min"], &all[5]["p50"]], ["-2", "80000"]);
    let parts = rows(&folder, &["stats", "--by=thread"]);
    assert!(parts.iter().any(|row| row["thread"] == "admin" && row["total"] == "1000"));
}

#[test]
fn watching_follows_a_program_to_its_end() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        for _ in 0..2 {
            count!("ticks");
            say("counted");
            pause();
        }
        count!("ticks");
    });
    let folder = Folder::new();
    let mut running = folder.start(&recorder, &[]);
    running.hear();
    let watch = |format| {
        Running::new(&mut folder.ringtape_command(&[
            "stats",
            "--watch",
            "--interval",
            "20ms",
            "--format",
            format,
        ]))
    };
    let mut as_text = watch("text");
    assert!((&mut as_text.stdout).lines().any(|line| line.unwrap().contains("rate now")));
    as_text.kill();

    let mut watcher = watch("json");
    let mut totals = (&mut watcher.stdout).lines().map(|line| {
        serde_json::from_str::<Value>(&line.unwrap()).unwrap()["counters"][0]["total"]
            .as_u64()
            .unwrap()
    });
    assert_eq!(totals.next(), Some(1));
    running.go_on();
    assert!(totals.any(|total| total == 2));
    running.go_on();
    assert_eq!(totals.last(), Some(3));
    assert!(watcher.wait().success());
}

#[test]
fn a_steady_counter_has_a_rate_in_every_refresh() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        count!("ticks");
        say("counting");
        loop {
            count!("ticks");
            info!("tick");
            std::thread::sleep(Duration::from_micros(500));
        }
    });
    let folder = Folder::new();
    let mut running = folder.start(&recorder, &[]);
    running.hear();
    for window in ["--sites=0", "--since=50ms"] {
        let watch = ["stats", "--watch", "--interval", "20ms", window];
        let mut watcher = Running::new(&mut folder.ringtape_command(&watch));
        let lines = (&mut watcher.stdout).lines().map(Result::unwrap);
        for row in lines.filter(|line| line.starts_with("ticks")).skip(1).take(15) {
            assert_eq!(row.matches("/s").count(), 2, "{row}");
        }
    }
}

#[test]
fn long_names_do_not_widen_the_tables_and_hist_takes_them_as_shown() {
    struct LimitOrderBookOfOneVenue<Price, Quantity>(Price, Quantity);
    impl<Price, Quantity> LimitOrderBookOfOneVenue<Price, Quantity> {
        #[ringtape::timed]
        fn add(&self) {}
        #[ringtape::timed]
        fn cancel_all(&self) {}
    }
    let recorder = program(|| {
        ringtape::init().unwrap();
        LimitOrderBookOfOneVenue(1, 2).add();
        LimitOrderBookOfOneVenue(1, 2).cancel_all();
        histogram!("first::and_this_is_what_they_share::size", 1);
        histogram!("second::and_this_is_what_they_share::size", 2);
    });
    let folder = Folder::new();
    folder.run(&recorder, &[]).succeeded();
    let shown = folder.ringtape(&["stats"]).succeeded().stdout;
    assert!(shown.lines().all(|line| line.chars().count() <= 120), "{shown}");
    let rows = shown.lines().skip_while(|line| !line.starts_with("histogram")).skip(1);
    let names = rows.take_while(|row| !row.is_empty()).filter_map(|row| row.split(' ').next());
    let names = Vec::from_iter(names.filter(|name| !name.is_empty()));
    let shared = ["first", "second"].map(|it| format!("{it}::and_this_is_what_they_share::size"));
    assert_eq!(names, ["LimitOrderBookOfOneVenue::add", "cancel_all", &shared[0], &shared[1]]);
    for name in names {
        assert_eq!(object(&folder, &["hist", name])["count"], 1);
    }
}

#[test]
fn fields_show_without_their_placeholders() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        ringtape::warn!(id = 7, peer = %"a", "rejected");
    });
    let folder = Folder::new();
    folder.run(&recorder, &[]).succeeded();
    for command in [&["info"][..], &["stats"], &["count", "--by", "site"], &["report", "-o", "-"]] {
        has(&text(&folder, command), "rejected id=… peer=…");
    }
}
