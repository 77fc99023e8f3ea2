//! Filters as users of other loggers write them, and what is said of those that miss.

use crate::support::*;
use ringtape::{debug, error, info, trace, trace_poll, warn};
use serde_json::json;

/// Where the exit status is unknown, as with musl, a recent error would be printed.
const NO_LAST_WORDS: (&str, &str) = ("RINGTAPE_LAST_WORDS", "off");

fn at_each_level() {
    ringtape::init().unwrap();
    error!(target: "app", "e");
    warn!(target: "app", "w");
    info!(target: "app", "i");
    debug!(target: "app", "d");
    trace!(target: "app", "t");
    trace_poll!(target: "my_crate::net", "P");
    debug!(target: "my_crate::net", "D");
    info!(target: "http/server", "H");
    info!(target: "net::trace", "N");
}

#[test]
fn numbers_empty_levels_and_dashes_are_read() {
    let writer = program(at_each_level);
    for (filter, recorded) in [
        ("0", ""),
        ("1", "e"),
        ("2", "ew"),
        ("3", "ewiHN"),
        ("4", "ewidDHN"),
        ("5", "ewidtDHN"),
        ("3,app=1,net=0", "eH"),
        ("my_crate=", "PD"),
        ("my-crate=debug", "D"),
        ("my-crate.net", "PD"),
        ("http/server=info", "H"),
        ("app", "ewidt"),
    ] {
        let folder = Folder::new();
        let run = folder.run(&writer, &[("RINGTAPE_FILTER", filter), NO_LAST_WORDS]).succeeded();
        assert_eq!((&*folder.messages().concat(), &*run.stderr), (recorded, ""), "{filter}");
        assert_eq!(folder.json(&["info"])[0]["unmatched_targets"], json!([]), "{filter}");
    }
}

#[test]
fn a_bare_word_that_misses_gets_one_remark() {
    let writer = program(at_each_level);
    for (name, filter, says, recorded) in [
        ("RINGTAPE_FILTER", "all", "did you mean `trace`?", ""),
        ("RINGTAPE_FILTER", "9", "did you mean `trace`?", ""),
        ("RINGTAPE_FILTER", "evrything", "`evrything` turned every site off", ""),
        ("RINGTAPE_FILTER", "app:debug", "did you mean `app=debug`?", ""),
        // It is still the target `net::trace`.
        ("RINGTAPE_FILTER", "error,net:trace", "did you mean `net=trace`?", "eN"),
        ("RINGTAPE_ECHO", "verbose", "did you mean `trace`?", "ewidDHN"),
    ] {
        let folder = Folder::new();
        let said = folder.run(&writer, &[(name, filter), NO_LAST_WORDS]).succeeded().stderr;
        assert!(said.contains(says) && said.lines().count() == 1, "{filter}: {said}");
        assert_eq!(folder.messages().concat(), recorded, "{filter}");
    }
}

#[test]
fn set_filter_and_the_command_make_the_same_remarks() {
    let writer = program(|| {
        at_each_level();
        ringtape::set_filter("all").unwrap();
        say("set");
        pause();
    });
    let folder = Folder::new();
    assert!(folder.run(&writer, &[]).succeeded().stderr.contains("`all` in the filter"));
    let mut running = folder.start(&writer, &[("RINGTAPE_FILTER", "off")]);
    running.hear();
    let set = |filter| folder.ringtape(&["set", filter]).succeeded().stderr;
    assert_eq!(set("3,my-crate=trace"), "");
    assert!(set("info,app:debug").contains("did you mean `app=debug`?"));
    assert!(set("info,ap=debug").contains("no target `ap`; did you mean `app`?"));
}

#[test]
fn info_names_the_targets_that_no_site_has_but_not_those_that_are_off() {
    let (writer, folder) = (program(at_each_level), Folder::new());
    let filter = ("RINGTAPE_FILTER", "info,my_crate=off,my_crat=trace,net=error");
    folder.run(&writer, &[filter, ("RINGTAPE_ARCHIVE", "run.rtar")]).succeeded();
    let info = folder.ringtape(&["info"]).succeeded().stdout;
    assert!(info.contains("no target `my_crat`; did you mean `my_crate::net`?"), "{info}");
    // A snapshot does not list the targets, so nothing can be said there.
    folder.ringtape(&["snapshot", "-o", "errors.rtar", "--level", "error"]).succeeded();
    std::fs::remove_file(&folder.files("rtape")[0]).unwrap();
    let unmatched = |file| folder.json(&["info", file])[0]["unmatched_targets"].clone();
    assert_eq!(["run.rtar", "errors.rtar"].map(unmatched), [json!(["my_crat"]), json!([])]);
}
