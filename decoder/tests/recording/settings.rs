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
fn each_default_of_off_or_none_in_the_manual_can_be_set() {
    let writer = program(|| {
        let rotating = ringtape::Config::new().rotate_size(1).archive_max_size(1);
        rotating.trigger("off").debug_counter("off").init().unwrap();
        ringtape::debug_counter::configure("off").unwrap();
        for event in 0..3 {
            ringtape::info!("{event}");
            ringtape::flush().unwrap();
        }
    });
    let manual =
        [include_str!("../../../docs/configuration.md"), include_str!("../../../docs/archives.md")];
    let (mut variables, mut options) = (Vec::new(), Vec::new());
    for row in manual.iter().flat_map(|page| page.lines()).filter(|it| it.starts_with("| `RING")) {
        let cells = Vec::from_iter(row.split('|').map(|cell| cell.trim().trim_matches('`')));
        if let Some(&default) = cells.iter().find(|cell| ["off", "none"].contains(cell)) {
            variables.push((cells[1], default));
            options.extend(cells[2].starts_with("--").then(|| format!("{}={default}", cells[2])));
        }
    }
    assert!(variables.len() >= 12 && options.len() >= 3, "{variables:?} {options:?}");
    let folder = Folder::new();
    assert_eq!(folder.run(&writer, &variables).succeeded().stderr, "");
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);

    // A variable wins over the program's setting, and an option over a variable.
    variables.push(("RINGTAPE_ARCHIVE", "own.rtar"));
    folder.run(&writer, &variables).succeeded();
    for (options, rotate_size) in [(&options[..], "1"), (&[], "off")] {
        let mut record = folder.ringtape_command(&["record", "-o", "outside.rtar"]);
        record.envs(variables.clone()).env("RINGTAPE_ROTATE_SIZE", rotate_size);
        finish(record.args(options).arg("--").args(writer.words())).succeeded();
    }
    assert_eq!(folder.files("rtar"), [folder.join("outside.rtar"), folder.join("own.rtar")]);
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
        ("RINGTAPE_FILTER", "net[request]=debug", "by span or field"),
        ("RINGTAPE_FILTER", "info/timeout", "by message"),
        ("RINGTAPE_ROTATE_SIZE", "0", "or off"),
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
    assert_eq!(locked("off"), 0);
    assert!(skips("TEST_SANITIZER", "`mlock` does nothing") || locked("on") >= 512);
}
