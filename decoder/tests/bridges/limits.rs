//! Records that are too large, and programs that make up names without end.

use crate::{install, recorded, series, support::*, total};
use serde_json::json;

#[test]
fn a_large_value_is_cut_and_its_neighbours_stay() {
    let large = program(|| {
        install();
        let text = "é".repeat(50_000);
        log::info!(first = 1, text = &*text, last = 2; "{text}");
        tracing::info!(first = 1, text, last = 2, "{text}");
        tracing::info_span!("span", first = 1, text = %text, last = 2);
        tracing::info!(first = 1, text, last = 2, "constant");
        tracing::info_span!("late", first = 1, text = "", last = 2).record("text", &text);
    });
    let records = recorded(&large, &[]).json(&["cat"]);
    assert_eq!(records.len(), 5);
    for record in records {
        let (fields, text) = (&record["fields"], record["fields"]["text"].as_str().unwrap());
        assert_eq!([&fields["first"], &fields["last"]], [1, 2]);
        assert!(
            text.split('…').count() > 1
                && text.starts_with(&"é".repeat(400))
                && text.ends_with('é'),
            "{text}"
        );
    }
}

#[test]
fn endless_targets_lose_no_record_and_crowd_out_no_other_line() {
    let endless = program(|| {
        install();
        for n in 0..2100 {
            for part in ["kept", "muted"].into_iter().take(if n < 2050 { 1 } else { 2 }) {
                log::info!(target: &format!("{part}::{n}"), n, word = "a b"; "number {n}");
            }
        }
        log::info!(target: "later", n = 1; "a line of its own");
        let key = "k".repeat(70_000);
        log::logger().log(&log::Record::builder().key_values(&[(&*key, 1)]).build());
    });
    let folder = recorded(&endless, &[("RINGTAPE_FILTER", "info,muted=off")]);
    let events = folder.json(&["cat"]);
    assert_eq!(events.len(), 2102);
    assert_eq!(events[1999]["target"], "kept::1999");
    assert_eq!(events[2099]["target"], "ringtape::bridge");
    assert_eq!(events[2099]["message"], r#"kept::2099: number 2099 n=2099 word="a b""#);
    assert_eq!(
        events[2099]["fields"],
        json!({"target": "kept::2099", "file": file!(), "line": events[0]["line"]})
    );
    assert_eq!(json!([events[2100]["target"], events[2100]["fields"]]), json!(["later", {"n": 1}]));
    assert!(events[2101]["message"].as_str().unwrap().contains("kkkk"));
}

#[test]
fn endless_lines_leave_room_for_the_programs_own_sites() {
    let endless = program(|| {
        install();
        ringtape::set_filter("off").unwrap();
        for line in 0..70_000 {
            log::logger().log(&log::Record::builder().line(Some(line)).build());
        }
        ringtape::set_filter("info").unwrap();
        ringtape::info!("native");
        tracing::info_span!("job", id = 7).in_scope(|| tracing::info!(n = 1, "step"));
    });
    let folder = recorded(&endless, &[]);
    let target = module_path!();
    let degraded = ["job: id=7", "step n=1"].map(|it| format!("{target}: {it}"));
    assert_eq!(folder.messages(), ["native", &degraded[0], &degraded[1]]);
    assert_eq!(total(&folder.json(&["stats"]), "histograms", "job")["count"], 1);
}

#[test]
fn endless_labels_add_up_in_one_series_and_endless_names_are_counted() {
    let endless = program(|| {
        install();
        (0..2500).for_each(|n| metrics::counter!("hits", "user" => n.to_string()).increment(1));
        (0..8000).for_each(|n| metrics::counter!(format!("name{n}")).increment(1));
        ringtape::count!("native");
    });
    let folder = recorded(&endless, &[]);
    let stats = folder.json(&["stats"]);
    let hits = series(&stats, "counters", "hits");
    let overflow = hits.iter().find(|it| it["labels"] == json!({"overflow": "true"})).unwrap();
    assert_eq!((hits.len(), &overflow["total"]), (2001, &json!(500)));
    assert_eq!(total(&stats, "counters", "native")["total"], 1);
    let all = stats[0]["counters"].as_array().unwrap().iter();
    let kept: u64 = all.map(|it| it["total"].as_u64().unwrap()).sum();
    let dropped = folder.json(&["info"])[0]["dropped_updates"].as_u64().unwrap();
    assert!(dropped > 0);
    assert_eq!(kept + dropped, 2500 + 8000 + 1);
}
