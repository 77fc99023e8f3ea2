//! The commands in the docs, run as they are written. Their Rust code runs as doc tests, and
//! `.ci/install` follows the README's first screen.
#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

use std::{
    env, fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::Command,
};
use support::*;

fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn page(name: &str) -> String {
    fs::read_to_string(workspace().join(name)).unwrap()
}

/// `cargo test` builds the examples, unless it is asked for one test alone.
fn examples() -> PathBuf {
    let built = Path::new(env!("CARGO_BIN_EXE_ringtape")).with_file_name("examples");
    if !["broker", "engine", "optimizer", "periodic", "service"]
        .iter()
        .all(|name| built.join(name).exists())
    {
        let build = ["build", "--examples", "--features", "log,metrics,tracing"];
        finish(Command::new(env!("CARGO")).args(build).current_dir(workspace())).succeeded();
    }
    built
}

/// The lines of a page's `sh` blocks, and those that start with `$` in its `console` blocks.
fn commands(page: &str) -> Vec<&str> {
    let blocks = page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
    blocks
        .flat_map(|(language, text)| {
            text.lines().filter_map(move |line| match language {
                "sh" => Some(line),
                "console" => line.strip_prefix("$ "),
                _ => None,
            })
        })
        .collect()
}

/// A folder in which `script` finds the command and the examples. Debug builds stand in for
/// release builds, and `cat` for other people's programs.
fn run(script: &str) -> (Folder, String) {
    let folder = Folder::new();
    let tools = folder.join("target/release");
    fs::create_dir_all(&tools).unwrap();
    symlink(examples(), tools.join("examples")).unwrap();
    symlink(env!("CARGO_BIN_EXE_ringtape"), tools.join("ringtape")).unwrap();
    for (name, body) in [("cargo", ""), ("java", ""), ("jq", "cat"), ("inferno-flamegraph", "cat")]
    {
        fs::write(tools.join(name), format!("#!/bin/sh\n{body}\n")).unwrap();
        fs::set_permissions(tools.join(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let path = format!("{}:{}", tools.display(), env::var("PATH").unwrap());
    let script = format!("exec 2>&1\n{script}");
    let mut shell = folder.command(["bash", "-e", "-o", "pipefail", "-c", &script]);
    let shown = finish(shell.env("PATH", path)).succeeded().stdout;
    (folder, shown)
}

/// Runs `before` and then a page's commands. Both the page and their output must have `words`.
#[track_caller]
fn follow(name: &str, before: &str, words: &[&str]) -> Folder {
    let page = page(name);
    let mut script = before.to_owned();
    for command in commands(&page) {
        // Whether a check of times passes depends on the machine.
        let lenient = if command.contains("--fail-above") { " || [ $? = 1 ]" } else { "" };
        script += &format!("\n{}{lenient}", command.replace(" /var/", " var/"));
    }
    let (folder, shown) = run(&script);
    for words in words {
        assert!(page.contains(words), "{name} does not have {words:?}");
        assert!(shown.contains(words), "its commands did not print {words:?}:\n{shown}");
    }
    folder
}

const ENGINE: &str = "target/release/examples/engine 2000";

#[test]
fn the_latency_guide_finds_the_slow_path() {
    let words = [
        "match: 100,000 values in the whole run",
        "its own thread",
        "of 750 missed the deadline",
        "(in the queue to matcher)",
        "missed its 2.00 ms deadline",
        "of 1 check passed",
        "check: 10,000 values in the whole run",
        "sent order 4711",
        "TooLarge",
        "their time by cause",
        "all of it: ringtape cat --span",
        "it blocked its thread",
    ];
    let folder = follow("docs/latency.md", "", &words);
    let rings = folder.files("rtape");
    let engine =
        rings.iter().map(|it| it.to_str().unwrap()).find(|it| it.contains("/engine.")).unwrap();
    // On a busy machine, any number of spans that lost their core rank above it.
    let compact =
        folder.json(&["slowest", "compact", engine, "-n", "1", "--events", "0"]).remove(0);
    let around = compact["threads"][0]["inside"].as_array().unwrap();
    let id = &around.iter().find(|it| it["name"] == "match").unwrap()["fields"]["id"];
    let spans =
        folder.json(&["slowest", "match", engine, &format!("--where=id={id}"), "--events=1"]);
    let compacting = spans.iter().find(|it| it["children"][0]["name"] == "compact").unwrap();
    assert_eq!(compacting["threads"][0]["events"][0]["name"], "compact");
}

#[test]
fn the_debugging_guide_reads_a_crash_and_bisects_the_optimizer() {
    let words = [
        "the first failing execution of rewrite is 36",
        "rewrite                         : {71,35,1}\nringtape: to read this run: ringtape info",
        "\nwrong\n",
        "43,Divide(2),ShiftRight(1)",
        "cannot save the counts",
        "open async spans, oldest first",
    ];
    follow("docs/debugging.md", "", &words);
}

#[test]
fn the_other_pages_commands_work() {
    follow("docs/commands.md", ENGINE, &["INFO  matcher", r#""name":"match""#]);
    follow("docs/archives.md", "", &["20000 orders", "none lost"]);
    follow("docs/migrating.md", ENGINE, &[]);
    let traces = "mkdir -p fleet traces var/log/traces var/lib/node_exporter";
    let before = format!(
        "{traces}\nRINGTAPE_FILE=engine.rtape {ENGINE}\nringtape snapshot -o run.rtar
         cp engine.rtape traces && cp engine.rtape var/log/traces"
    );
    follow("docs/exports.md", &before, &[]);
}

#[test]
fn the_readmes_demonstration_shows_a_kill_and_a_cause() {
    const DEMO: &str = "recorder/examples/kill-demo.sh";
    assert!(commands(&page("README.md")).iter().any(|command| command.starts_with(DEMO)));
    let built = examples().ancestors().nth(2).unwrap().to_owned();
    let settings = format!("PROFILE=dev CARGO_TARGET_DIR='{}'", built.display());
    let (_, shown) = run(&format!("{settings} '{}'", workspace().join(DEMO).display()));
    assert!(shown.contains("it was killed") && shown.contains("#  duration  cause"), "{shown}");
}

#[test]
fn every_link_leads_somewhere_and_the_readme_lists_every_page() {
    let docs = fs::read_dir(workspace().join("docs")).unwrap();
    let names = docs.map(|entry| format!("docs/{}", entry.unwrap().file_name().display()));
    let readme = page("README.md");
    for name in names.filter(|name| name.ends_with(".md")).chain(["README.md".into()]) {
        assert!(name == "README.md" || readme.contains(&format!("]({name})")), "{name}");
        for link in page(&name).split("](").skip(1).map(|rest| rest.split([')', '#']).next()) {
            let target = workspace().join(&name).with_file_name(link.unwrap());
            assert!(target.exists(), "{name} links to {}", target.display());
        }
    }
}
