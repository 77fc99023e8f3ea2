//! A run's build id and tags.
#![cfg(target_os = "linux")]

use crate::{support::*, *};
use serde_json::json;
use std::fs;

fn tagged() {
    ringtape::Config::new().tag("version", 1.2).tag("region", "us").init_or_warn();
    (0..5000).for_each(|step| drop(ringtape::span!("step", "{step}")));
    say(std::process::id());
    die();
}

#[test]
fn every_view_shows_them_and_arguments_are_not_recorded() {
    let program = program(tagged);
    let (folder, id) = (Folder::new(), own_build_id());
    let mut command = folder.program(&program);
    command.args(["--skip", "hunter2"]).envs([SMALL_RING]);
    finish(command.env("RINGTAPE_TAGS", " region = eu, note='<b>, \x1b[2J',"));
    let ring = fs::read(&folder.files("rtape")[0]).unwrap();
    assert!(!ring.windows(7).any(|it| it == b"hunter2"));
    folder.ringtape(&["snapshot", "-o", "a.rtar"]).succeeded();

    let tags = json!({ "note": "<b>, \x1b[2J", "region": "eu", "version": "1.2" });
    let diff = folder.json(&["diff", "a.rtar", "a.rtar"])[0]["runs"]["new"][0].clone();
    for run in [folder.json(&["info"]), folder.json(&["ls", "."]), vec![diff]].concat() {
        assert_eq!((&run["tags"], &run["build_id"]), (&tags, &json!(id)), "{run}");
    }
    let export = |format| vec!["export", "-o", "-", "--format", format];
    for (words, tag) in [
        (vec!["info"], "region=eu, version=1.2"),
        (vec!["ls"], "region=eu, version=1.2"),
        (vec!["diff", "a.rtar", "a.rtar"], "region=eu, version=1.2"),
        (vec!["report", "-o", "-"], "&lt;b&gt;"),
        (export("hlog"), "region=eu, version=1.2"),
        (export("openmetrics"), "region=\"eu\",version=\"1.2\"} 1"),
        (export("perfetto"), "region=eu"),
        (export("parquet"), "\"region\":\"eu\""),
    ] {
        let text = folder.ringtape(&words).succeeded().stdout;
        assert!(text.contains(tag) && text.contains(&id[..12]), "{words:?}: {text}");
        assert!(!text.contains("\x1b[2J") || words.contains(&"perfetto"), "{words:?}");
    }

    folder.ringtape(&["snapshot", "-o", "redacted.rtar", "--redact"]).succeeded();
    let redacted = folder.json(&["info", "redacted.rtar"]).remove(0);
    assert_eq!((&redacted["tags"], &redacted["build_id"]), (&json!({}), &json!(id)));
}

#[test]
fn a_tag_chooses_runs() {
    let program = program(tagged);
    let folder = Folder::new();
    let run = |tags| folder.run(&program, &[SMALL_RING, ("RINGTAPE_TAGS", tags)]);
    let pids =
        ["region=eu canary=yes", "region=eu", "off"].map(|tags| run(tags).said()[0].to_owned());
    let chosen =
        |words: &[&str]| Vec::from_iter(folder.json(words).iter().map(|it| it["pid"].to_string()));
    assert_eq!(chosen(&["ls", "--tag", "region=eu"]), pids[..2]);
    assert_eq!(chosen(&["info", "--tag", " Region = EU "]), pids[1..2]);
    assert_eq!(chosen(&["info", ".", "--tag", "version=1.2,region=us"]), pids[2..]);
    assert_eq!(chosen(&["info", ".", "--tag", "canary", "--tag", "version:1.2"]), pids[..1]);
    for (tag, says) in
        [("region=e", "tagged region=e"), ("region!=eu", "only with ="), (",", "expected a tag")]
    {
        assert!(folder.ringtape(&["cat", "--tag", tag]).exited(2).stderr.contains(says), "{tag}");
    }
    let long = format!("a={}", "x".repeat(5000));
    for (tags, says) in [("a=1,canary", "`canary` has no value"), (&*long, "4096 bytes")] {
        let stderr = run(tags).stderr;
        assert!(stderr.contains("RINGTAPE_TAGS") && stderr.contains(says), "{stderr}");
    }
}
