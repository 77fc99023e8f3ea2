//! Contexts indent, live and decoded.

use crate::support::*;
use ringtape::{context, info};

/// Each line from the column where the first one's message starts.
fn indented(text: &str, first: &str) -> Vec<String> {
    let column = text.find(first).unwrap();
    text.lines().map(|line| line[column..].to_owned()).collect()
}

#[test]
fn contexts_indent_and_later_lines_align() {
    let work = || {
        ringtape::init().unwrap();
        let outer = context!(level: ringtape::Level::Info, "outer");
        let inner = context!(level: ringtape::Level::Info, "inner");
        info!("two\nlines");
        std::thread::spawn(|| info!("elsewhere")).join().unwrap();
        drop(outer);
        info!("one left");
        drop(inner);
        info!("none");
    };
    // The test's own thread has a name too long for its column.
    let named = std::thread::Builder::new().name("short".into());
    let writer = program(|| named.spawn(work).unwrap().join().unwrap());
    let folder = Folder::new();
    let run = folder
        .run(&writer, &[("RINGTAPE_ECHO", "info"), ("RINGTAPE_ECHO_STYLE", "plain")])
        .succeeded();
    let expected = ["outer", "  inner", "    two", "    lines", "elsewhere", "  one left", "none"];
    assert_eq!(indented(&run.stderr, "outer"), expected);
    assert_eq!(indented(&folder.ringtape(&["cat"]).succeeded().stdout, "outer"), expected);
}

#[test]
fn the_depth_is_right_when_the_opening_was_overwritten() {
    let writer = program(|| {
        ringtape::Config::new().ring_size(32 << 10).init().unwrap();
        let guards: Vec<_> = (0..3).map(|depth| context!("{depth}")).collect();
        (0..20_000).for_each(|_| info!("deep"));
        drop(guards);
        info!("top");
    });
    let folder = Folder::new();
    folder.run(&writer, &[]).succeeded();
    let text = folder.ringtape(&["cat", "--last", "2"]).succeeded().stdout;
    let column = |word| text.lines().find_map(|line| line.strip_suffix(word)).unwrap().len();
    assert_eq!(column("deep"), column("top") + 6);
}
