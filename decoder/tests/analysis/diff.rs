use crate::{support::*, *};
use ringtape::{count, gauge, histogram};
use serde_json::json;
use std::time::Duration;

/// Makes `old.rtape`; `slow.rtape`, whose tail is half as long again; and `other.rtape`.
fn record(recorder: &Program) -> Folder {
    let folder = Folder::new();
    for name in ["old", "slow", "other"] {
        folder
            .run(recorder, &[("RINGTAPE_FILE", &format!("{name}.rtape")), ("KIND", name)])
            .succeeded();
    }
    folder
}

fn record_by_kind() {
    ringtape::init().unwrap();
    let kind = std::env::var("KIND").unwrap();
    let tail = if kind == "slow" { 120 } else { 80 };
    for index in 0..500 {
        histogram!("match", Duration::from_nanos(if index < 10 { tail } else { 50 }));
        if kind != "other" {
            histogram!("depth", 7);
        }
    }
    count!("orders", tail);
    gauge!("level", 2);
}

#[test]
fn runs_stand_side_by_side() {
    let folder = record(&program(record_by_kind));
    let both = ["diff", "old.rtape", "slow.rtape"];
    let shown = text(&folder, &both);
    for words in [
        "match count 500 500 same",
        "p99 80 ns 120 ns +50.0%",
        "orders total 80 120 +50.0%",
        "level last 2 2",
    ] {
        has(&shown, words);
    }
    let all = object(&folder, &both);
    let matching = named(&all["histograms"], "match");
    assert_eq!([&matching["old"]["p99"], &matching["new"]["p99"]], [80, 120]);
    let all = rows(&folder, &[&both[..], &["--name", "match"]].concat());
    assert_eq!(all.len(), 9);
    assert_eq!(
        [&all[6]["figure"], &all[6]["new"], &all[6]["change_percent"]],
        ["p99", "120", "50.0"]
    );
    has(&text(&folder, &["diff", "old.rtape", "other.rtape"]), "depth count 500 -");
    has(&refusal(&folder, &[&both[..], &["--name", "mach"]].concat()), "did you mean `match`");
    has(&refusal(&folder, &["diff", "old.rtape", "absent.rtape"]), "absent.rtape");
}

#[test]
fn checks_fail_on_growth_missing_names_and_few_samples() {
    let folder = record(&program(record_by_kind));
    let cases: [(&str, &[&str], i32, &str); 15] = [
        ("slow", &["p99=10%"], 1, "FAILED match: p99 went from 80 ns to 120 ns (+50.0%)"),
        ("slow", &["p99=50%"], 0, "2 of 2 checks passed"),
        ("slow", &["P50 = 0 %, depth:p99=1%,"], 0, "3 of 3 checks passed"),
        ("slow", &["p50=1%", "--fail-above", "mean=1%"], 1, "3 of 4 checks passed"),
        ("slow", &["max=100ns"], 1, "max is 120 ns; the limit is 100 ns"),
        ("slow", &["match:max=1us"], 0, "1 of 1 check passed"),
        ("slow", &["depth:max=1us"], 1, "no histogram of times"),
        ("slow", &["mach:p99=90%"], 1, "did you mean `match`"),
        ("slow", &["p99=90%", "--name", "mach"], 1, "did you mean `match`"),
        (
            "old",
            &["p99.9=10%"],
            1,
            "too few samples for p99.9: the old run has 500, and it takes 1,000",
        ),
        ("old", &["p999=10%", "--min-samples", "500"], 0, "passed"),
        ("old", &["p50=10%", "--min-samples", "501"], 1, "too few samples"),
        ("other", &["p99=10%"], 1, "FAILED depth: it is missing from the new run"),
        ("other", &["p99=10%", "--name", "match"], 0, "1 of 1 check passed"),
        ("old", &["p99=10"], 2, "such as 10%"),
    ];
    for (new, options, status, words) in cases {
        let new = format!("{new}.rtape");
        let output = folder
            .ringtape(&[&["diff", "old.rtape", &new, "--fail-above"], options].concat())
            .exited(status);
        has(&(output.stdout + &output.stderr), words);
    }
    let check = |old, new, format| {
        folder.ringtape(&["diff", old, new, "--fail-above", "match:p99=10%", "--format", format])
    };
    check("slow.rtape", "old.rtape", "text").succeeded();
    let all = &check("old.rtape", "slow.rtape", "json").exited(1).json()[0];
    assert_eq!([&all["passed"], &all["checks"][0]["new"]], [&json!(false), &json!(120.0)]);
    has(
        &check("old.rtape", "slow.rtape", "csv").exited(1).stdout,
        "check,match,,ns,p99,80.0,120.0,50.0,",
    );
}
