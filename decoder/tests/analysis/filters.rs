//! `cat`'s filters in the commands that compute figures.

use crate::{support::*, *};
use ringtape::{async_span, debug, info, span};

fn recorded() -> Folder {
    let program = program(|| {
        ringtape::init().unwrap();
        let padding = "p".repeat(100);
        for (name, ids) in [("first", 0..40u64), ("second", 40..60)] {
            on_thread(name, || {
                for id in ids {
                    let _task = async_span!("task", "job {id}");
                    let _span = span!("match", "{padding} job {id}");
                    info!("filled {qty}", qty = id);
                    debug!("filled {qty} more", qty = id + 1000);
                }
            });
        }
    });
    let folder = Folder::new();
    folder.run(&program, &[]).succeeded();
    folder
}

#[test]
fn hist_and_slowest_take_the_spans_that_cat_shows() {
    let folder = recorded();
    let filters: [&[&str]; 6] = [
        &["--where", "id>=55"],
        &["--grep", "job 1.$"],
        &["--thread", "second"],
        &["--thread", "first", "--where", "id>30", "--last", "4"],
        &["--filter", "analysis=info", "--where", "duration>0", "--where", "id=7"],
        &["--level", "warn"],
    ];
    for (options, count) in filters.into_iter().zip([5, 10, 20, 4, 1, 0]) {
        for name in ["match", "task"] {
            let others = Vec::from_iter(options.iter().copied().take_while(|&it| it != "--last"));
            let mut spans = folder.json(&[&["cat"], &others[..]].concat());
            spans.retain(|it| it["name"] == name);
            let durations = spans.iter().map(|it| it["duration_ns"].as_u64().unwrap());
            let mut durations = Vec::from_iter(durations.skip(spans.len() - count));
            let found = object(&folder, &[&["hist", name], options].concat());
            assert_eq!(found["count"], count, "{name} {options:?}");
            if count > 0 {
                assert_summarises(&found, durations.clone());
            }
            durations.sort_by(|a, b| b.cmp(a));
            durations.truncate(6);
            let slowest =
                folder.json(&[&["slowest", name, "-n", "6", "--events", "0"], options].concat());
            let listed =
                Vec::from_iter(slowest.iter().map(|it| it["duration_ns"].as_u64().unwrap()));
            assert_eq!(listed, durations, "{name} {options:?}");
        }
    }
    for command in ["hist", "slowest"] {
        has(&refusal(&folder, &[command, "match", "--where", "qty=1"]), "no field `qty`");
    }
    let of_field = |options: &[&str]| object(&folder, &[&["hist", "qty"], options].concat());
    assert_summarises(&of_field(&["--level", "info", "--last", "3"]), vec![57, 58, 59]);
    assert_summarises(&of_field(&["--grep", "more", "--where", "qty<1002"]), vec![1000, 1001]);
}

#[test]
fn stats_and_the_report_take_conditions() {
    let folder = recorded();
    let stats = object(&folder, &["stats", "--where", "id<3"]);
    let sites = stats["sites"].as_array().unwrap();
    assert_eq!(Vec::from_iter(sites.iter().map(|it| &it["events"])), [3, 3], "{stats}");
    for name in ["match", "task"] {
        assert_eq!(named(&stats["histograms"], name)["count"], 3);
    }
    let page = text(&folder, &["report", "-o", "-", "--where", "qty=1007"]);
    let (_, listed) = page.split_once("Only events with <code>qty=1007</code>").unwrap();
    assert!(listed.contains("filled 1007 more") && !listed.contains("filled 1008"), "{listed}");
}
