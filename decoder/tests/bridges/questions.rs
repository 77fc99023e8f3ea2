//! Asking about the fields of bridged records, whose types are known only from their values.

use crate::{install, recorded, support::*};
use std::time::Duration;

#[test]
fn conditions_take_the_type_of_each_value() {
    let events = program(|| {
        install();
        let (took, user) = (Duration::from_micros(1500), Some("ann"));
        tracing::info!(note = "first", id = 7, px = 101.5, http.status = 200u16, "a");
        tracing::info!(id = %7, ?took, ?user, "b");
        log::info!(id = 8, ok = true; "c");
        drop(tracing::info_span!("d", id = 7u64));
    });
    let folder = recorded(&events, &[]);
    let cases = [
        ("id=7", "a b d"),
        ("id>7", "c"),
        ("px>=101.5", "a"),
        ("http.status<300", "a"),
        ("took>1ms", "b"),
        ("user=ann", "b"),
        ("ok=true", "c"),
        ("id~^7$", "b"),
    ];
    for (condition, expected) in cases {
        let found = folder.json(&["cat", "--where", condition]);
        let titles = found.iter().filter_map(|it| it["name"].as_str().or(it["message"].as_str()));
        let names = Vec::from_iter(titles.map(|title| &title[..1]));
        assert_eq!(names.join(" "), expected, "{condition}");
    }
    for (condition, words) in [("px=high", "is a float"), ("note>5", "is text"), ("ok<1", "a bool")]
    {
        let said = folder.ringtape(&["cat", "--where", condition]).exited(2).stderr;
        assert!(said.contains(words), "{said}");
    }
}
