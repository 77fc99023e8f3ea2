//! Settings, good and bad.

use crate::support::*;

fn report_init() {
    match ringtape::Config::new().ring_size(64 << 10).filter("error").init() {
        Ok(()) => say(format!(
            "{} {}",
            ringtape::buffer_size(),
            ringtape::enabled!(ringtape::Level::Info)
        )),
        Err(error) => say(format!("{:?}: {error}", error.kind())),
    }
}

#[test]
fn variables_win_and_are_read_as_people_type_them() {
    let writer = program(report_init);
    let said =
        |variables: &[_]| Folder::new().run(&writer, variables).succeeded().said()[0].to_owned();
    assert_eq!(said(&[("RINGTAPE_RING_SIZE", ""), ("RINGTAPE_FILTER", " ")]), "65536 false");
    for size in ["4M", "4MiB", " 4 mb ", "4194304"] {
        let loose = [
            ("RINGTAPE_FILTER", " INFO , "),
            ("RINGTAPE_CLOCK", "Monotonic"),
            ("RINGTAPE", "YES"),
            ("RINGTAPE_ARCHIVE", "off"),
        ];
        assert_eq!(said(&[&[("RINGTAPE_RING_SIZE", size)], &loose[..]].concat()), "4194304 true");
    }
}

#[test]
fn a_bad_setting_is_an_error_that_says_what_is_accepted() {
    let writer = program(report_init);
    for (name, value, says) in [
        ("RINGTAPE", "maybe", "off"),
        ("RINGTAPE_RING_SIZE", "lots", "4M"),
        ("RINGTAPE_RING_SIZE", "12", "32 KiB"),
        ("RINGTAPE_KEEP", "-1", "number"),
        ("RINGTAPE_FILTER", "net=loud", "trace_poll"),
        ("RINGTAPE_ECHO", "inof", "did you mean info"),
        ("RINGTAPE_CLOCK", "sundial", "coarse"),
        ("RINGTAPE_ARCHIVE", "on", "path"),
        ("RINGTAPE_WHEN_FULL", "block", "wait"),
        ("RINGTAPE_TRIGGER", "match<2ms", "match>200us"),
        ("RINGTAPE_DEBUG_COUNTER", "x=1", "-skip"),
    ] {
        let folder = Folder::new();
        let run = folder.run(&writer, &[(name, value)]).succeeded();
        let error = run.said()[0];
        assert!(
            error.starts_with(&format!("InvalidSetting: {name}={value:?}")) && error.contains(says),
            "{error}"
        );
        assert!(folder.files("rtape").is_empty());
    }
    for (name, value, says) in [
        ("RINGTAPE_DIR", "missing", "create the folder"),
        ("RINGTAPE_FILE", "missing/x.rtape", "create the folder"),
        ("RINGTAPE_MAX_SIZE", "100k", "RINGTAPE_MAX_SIZE"),
    ] {
        let run = Folder::new().run(&writer, &[(name, value)]).succeeded();
        assert!(
            run.said()[0].starts_with("Io: ") && run.said()[0].contains(says),
            "{}",
            run.stdout
        );
    }
}

#[test]
fn init_or_warn_never_fails_and_init_starts_no_thread() {
    let writer = program(|| {
        let threads = || std::fs::read_dir("/proc/self/task").map_or(0, Iterator::count);
        let before = threads();
        ringtape::init_or_warn();
        ringtape::init_or_warn();
        assert_eq!(threads(), before);
    });
    assert_eq!(Folder::new().run(&writer, &[]).succeeded().stderr, "");
    let failed = Folder::new().run(&writer, &[("RINGTAPE_DIR", "missing")]).succeeded();
    assert!(failed.stderr.starts_with("ringtape: not recording: "));
}

#[test]
fn turning_it_off_works_whatever_else_is_set() {
    let (starting, folder) = (program(report_init), Folder::new());
    let run = folder.run(&starting, &[("RINGTAPE", "off"), ("RINGTAPE_RING_SIZE", "1")]);
    assert_eq!(run.succeeded().said(), ["0 false"]);
}

#[test]
#[cfg(target_os = "linux")]
fn rings_are_locked_in_memory_on_request() {
    let locking = program(|| {
        ringtape::Config::new().ring_size(512 << 10).init().unwrap();
        ringtape::warm_thread();
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        say(status.split("VmLck:").nth(1).unwrap().split_whitespace().next().unwrap());
    });
    let locked = |setting| {
        let run = Folder::new().run(&locking, &[("RINGTAPE_MLOCK", setting)]).succeeded();
        run.said()[0].parse::<u64>().unwrap()
    };
    // Sanitizers ignore the call.
    assert!(
        locked("off") == 0 && (locked("on") >= 512 || std::env::var_os("TEST_SANITIZER").is_some())
    );
}
