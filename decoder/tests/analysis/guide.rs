//! The commands of docs/latency.md, on the example engine.

use crate::{support::*, *};
use std::process::Command;

const GUIDE: &str = include_str!("../../../docs/latency.md");
const ENGINE: &str = "target/release/examples/engine";

/// A debug build stands in for the guide's release build.
fn build_engine() -> String {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "-p", "ringtape", "--example", "engine", "--message-format", "json"]);
    let messages = finish(cargo.current_dir(env!("CARGO_MANIFEST_DIR"))).succeeded().json();
    messages.iter().find_map(|it| it["executable"].as_str()).unwrap().to_owned()
}

#[test]
fn the_guide_finds_the_slow_path() {
    let (engine, folder) = (build_engine(), Folder::new());
    let mut shown = String::new();
    for line in GUIDE.lines().filter_map(|line| line.strip_prefix("$ ")) {
        match &Vec::from_iter(line.split_whitespace())[..] {
            ["cargo", "build", ..] => {}
            // Whether the check passes depends on the machine.
            ["ringtape", arguments @ ..] if arguments[0] == "diff" => {
                shown += &folder.ringtape(arguments).stdout;
            }
            ["ringtape", arguments @ ..] => shown += &text(&folder, arguments),
            words => {
                let words = words.iter().map(|word| word.replace(ENGINE, &engine));
                finish(&mut folder.command(["env".to_owned()].into_iter().chain(words)))
                    .succeeded();
            }
        }
    }
    for words in [
        "match: 100,000 values in the whole run",
        "its own thread",
        "pid,tid,thread,count",
        "of 1 check passed",
    ] {
        has(GUIDE, words);
        has(&shown, words);
    }
    // On a busy machine, spans that lost their core rank above it.
    let spans = folder.json(&["slowest", "match", ".", "-n", "200", "--events", "1"]);
    let compacting = spans.iter().find(|it| it["children"][0]["name"] == "compact").unwrap();
    assert_eq!(compacting["threads"][0]["events"][0]["name"], "compact");
}
