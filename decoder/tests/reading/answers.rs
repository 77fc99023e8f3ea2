//! Questions that once got a wrong answer, or none: about loss, times, and the names of fields.

use crate::{support::*, *};
use ringtape::{info, span, warn};
use std::time::Duration;

fn marks(lines: &[String]) -> Vec<&String> {
    lines.iter().filter(|line| line.contains(" LOST ")).collect()
}

#[test]
fn marks_of_loss_are_folded_and_still_count_all() {
    let program = program(|| {
        ringtape::init().unwrap();
        let all_done = std::sync::Barrier::new(6);
        let work = || {
            (0..5000).for_each(|id| info!("order {id}"));
            all_done.wait();
        };
        std::thread::scope(|scope| (0..6).for_each(|_| drop(scope.spawn(work))));
        (0..40).for_each(|_| on_thread("short", || (0..1000).for_each(|id| info!("item {id}"))));
    });
    let folder = traced(&program, &[SMALL_RING]);
    let records = folder.json(&["cat", "--where", "id=4999"]);
    let each = of_kind(&records, "lost");
    let lost: u64 = each.iter().map(|mark| mark["count"].as_u64().unwrap()).sum();
    assert!(each.len() > 6, "{each:?}");

    let count = |line: &&String| -> u64 {
        line.split(' ')
            .rev()
            .skip_while(|&word| word != "events")
            .find_map(|it| it.parse().ok())
            .unwrap()
    };
    for options in
        [&["--where", "id=4999"][..], &["--grep", "order 4999", "-C", "1"], &["--level", "warn"]]
    {
        let lines = cat(&folder, options);
        assert!(marks(&lines).len() <= 2, "{lines:#?}");
        assert_eq!(marks(&lines).iter().map(count).sum::<u64>(), lost, "{lines:#?}");
        assert!(
            lines.iter().filter(|it| *it != "--").map(|it| &it[..29]).is_sorted(),
            "{lines:#?}"
        );
    }
    let lines = cat(&folder, &[]);
    assert_eq!(marks(&lines).iter().map(count).sum::<u64>(), lost);
    assert!(lines.windows(4).all(|row| marks(row).len() < 4));
}

#[test]
fn history_begins_when_it_does_whatever_the_window() {
    let program = program(|| {
        ringtape::init().unwrap();
        info!("first");
        std::thread::sleep(Duration::from_millis(20));
        (0..10_000).for_each(|id| info!("order {id}"));
    });
    let folder = traced(&program, &[SMALL_RING]);
    let (whole, early) = (folder.json(&["cat"]), folder.json(&["cat", "--until", "+10ms"]));
    assert!(whole[0]["message"].as_str().unwrap().starts_with("history begins"));
    assert_eq!(early, whole[..1]);
}

#[test]
fn a_window_covers_what_was_typed_and_says_where_the_trace_lies() {
    let program = program(|| {
        ringtape::init().unwrap();
        info!("once");
    });
    let folder = traced(&program, &[]);
    let time = folder.json(&["cat"])[0]["time"].as_str().unwrap().to_owned();
    for typed in [&time[..10], &time[..16], &time[..19], &time[..22], &time[11..16], &time] {
        assert_eq!(messages(&folder, &["--since", typed, "--until", typed]), ["once"], "{typed}");
    }
    std::thread::sleep(Duration::from_millis(50));
    assert_eq!(messages(&folder, &["--since", "40ms"]), ["once"]);
    for window in [["--since", "40ms ago"], ["--until", "2020-01-01"], ["--since", "2200-01-01"]] {
        let missed = folder.ringtape(&[&["cat"], &window[..]].concat()).succeeded();
        let place = format!("the trace is from {} ", &time[..10]);
        assert!(missed.stdout.is_empty() && missed.stderr.contains(&place), "{missed:?}");
        assert!(
            missed.stderr.contains(&format!("{} is", window[0])) && missed.stderr.contains("UTC")
        );
    }
    assert!(!folder.ringtape(&["cat", "--since", "1h ago"]).stderr.contains("window"));
}

#[test]
fn a_users_field_never_hides_ours() {
    let program = program(|| {
        ringtape::init().unwrap();
        let mut call = span!("call", "{duration} {outcome}", duration = 7, outcome = "fine");
        call.fail();
        drop(call);
        on_thread("io-1", || warn!("{level} {thread}", level = 3, thread = "mine"));
        on_thread("io-2", || info!("{duration:?}", duration = Duration::from_secs(9)));
    });
    let folder = traced(&program, &[]);
    let (span, warning, event) = ("7 fine", "3 mine", "9s");
    for (condition, expected) in [
        ("outcome=error", &[span][..]),
        ("fields.outcome=fine", &[span]),
        ("duration>0s", &[span]),
        ("fields.duration=7", &[span]),
        ("fields.duration>8s", &[event]),
        ("level=WARN", &[warning]),
        ("level>=warn", &[warning]),
        ("level<warn", &[span, event]),
        ("fields.level=3", &[warning]),
        ("thread=io-*", &[warning, event]),
        ("thread!=io-1", &[span, event]),
        ("thread~-2$", &[event]),
        ("thread=mine", &[]),
        ("fields.thread=mine", &[warning]),
    ] {
        let found =
            folder.ringtape(&["cat", "--format", "message", "--where", condition]).succeeded();
        assert_eq!(Vec::from_iter(found.stdout.lines()), expected, "{condition}");
        let says_so = found.stderr.contains("your field of that name is `fields.");
        assert_eq!(says_so, !condition.starts_with("fields."), "{condition}: {}", found.stderr);
    }
    for (condition, hint) in [
        ("duration=7", "fields.duration"),
        ("outcome=fine", "fields.outcome"),
        ("level=3", "fields.level"),
    ] {
        let refused = folder.ringtape(&["cat", "--where", condition]).exited(2).stderr;
        assert!(refused.contains(hint), "{refused}");
    }
    assert_eq!(folder.json(&["slowest", "call", "--where", "outcome=error"]).len(), 1);
    assert_eq!(folder.json(&["hist", "call", "--where", "duration>0s"])[0]["count"], 1);
}

#[test]
fn two_conditions_in_one_get_a_hint() {
    let program = program(|| {
        ringtape::init().unwrap();
        info!("{user} {n}", user = "Alice", n = 500);
        info!("{user} {n}", user = "Alice and Bob", n = 1);
    });
    let folder = traced(&program, &[]);
    let ask = |condition| folder.ringtape(&["cat", "--where", condition]).succeeded();
    for condition in [
        "user=Alice and n=500",
        "user=Alice && n>1",
        "user=Alice,n=500",
        "user='Alice' AND user='x'",
    ] {
        assert!(ask(condition).stderr.contains("give each condition on its own"), "{condition}");
    }
    assert!(ask("user=Alice or user=Bob").stderr.contains("use ~"));
    for condition in ["user=Alice and Bob", "user='a and n=5'", "user=a b=c"] {
        assert!(!ask(condition).stderr.contains("is compared"), "{condition}");
    }
}

#[test]
fn every_command_takes_color() {
    let program = program(|| {
        ringtape::init().unwrap();
        warn!("careful");
    });
    let folder = traced(&program, &[]);
    let has_color = |words: &[&str], variable: &str| {
        let output = finish(folder.ringtape_command(words).env(variable, "1")).succeeded();
        output.stdout.contains('\u{1b}')
    };
    assert!(has_color(&["cat", "--color", "always"], "NO_COLOR"));
    assert!(has_color(&["--color=auto", "cat"], "CLICOLOR_FORCE"));
    assert!(!has_color(&["cat", "--color", "NEVER"], "CLICOLOR_FORCE"));
    assert!(!has_color(&["cat", "--color", "always", "--format", "json"], "CLICOLOR_FORCE"));
    for command in ["info", "stats", "ls", "clean"] {
        assert!(!has_color(&[command, "--color", "never"], "CLICOLOR_FORCE"));
    }
}

/// Opening a pipe that nobody reads stands for any work that reports nothing.
#[test]
#[cfg(target_os = "linux")]
fn a_silent_command_shows_on_a_terminal_that_it_is_at_work() {
    use rustix::{fs::*, pty::*};
    use std::io::Read;
    let program = program(|| {
        ringtape::init().unwrap();
        drop(span!("step"));
    });
    let folder = traced(&program, &[]);
    mkfifoat(CWD, folder.join("pipe"), Mode::RWXU).unwrap();
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = openpt(flags).unwrap();
    unlockpt(&master).unwrap();
    let mut command = folder.ringtape_command(&["export", "--format", "folded", "-o", "pipe"]);
    command.arg(&folder.files("rtape")[0]).env("TERM", "xterm");
    let mut running = Running::new(command.stderr(ioctl_tiocgptpeer(&master, flags).unwrap()));
    drop(command);

    let (mut screen, mut first) = (std::fs::File::from(master), [0; 7]);
    screen.read_exact(&mut first).unwrap();
    assert_eq!(&first, b"reading");
    assert!(std::fs::read_to_string(folder.join("pipe")).unwrap().starts_with("step "));
    assert!(running.wait().success());
    let mut rest = Vec::new();
    // It ends with an error, once all is read and the other side is closed.
    let _ = screen.read_to_end(&mut rest);
    assert!(rest.ends_with(b"\x1b[2K"), "the line is left: {rest:?}");
}

#[test]
fn a_key_that_is_given_twice_keeps_both_values() {
    let program = program(|| {
        ringtape::init().unwrap();
        ringtape::bridge::install_log().unwrap();
        log::info!(peer = "a", peer = "b"; "bridged");
        info!(id = 1, id = 2, id = 3, "native");
        info!("{id} {id:?}", id = 7);
    });
    let folder = traced(&program, &[]);
    let fields = Vec::from_iter(folder.json(&["cat"]).iter().map(|it| it["fields"].to_string()));
    assert_eq!(
        fields,
        [r#"{"peer":"a","peer#2":"b"}"#, r#"{"id":1,"id#2":2,"id#3":3}"#, r#"{"id":7}"#]
    );
    assert_eq!(messages(&folder, &["--where", "id#3=3"]), ["native id=1 id=2 id=3"]);
    assert_eq!(messages(&folder, &["--where", "peer=b"]), [r#"bridged peer="a" peer="b""#]);
    assert_eq!(messages(&folder, &["--where", "id!=2"]), ["7 7"]);
}

#[test]
fn a_span_whose_end_is_gone_is_no_hang() {
    let program = program(|| {
        ringtape::init().unwrap();
        let work = |is_first: bool| {
            for id in 0..1500 {
                let _job = span!("job", "{id}");
                if is_first && id == 5 {
                    std::thread::sleep(Duration::from_millis(50));
                }
            }
        };
        // The later threads take the ring of the first.
        (0..40).for_each(|turn| {
            on_thread(if turn == 0 { "first" } else { "later" }, || work(turn == 0))
        });
        let _stuck = span!("stuck");
        die();
    });
    let folder = traced(&program, &[SMALL_RING]);
    let lines = cat(&folder, &[]);
    let unended = Vec::from_iter(lines.iter().filter(|line| line.contains("never ended")));
    assert!(unended.len() == 1 && unended[0].contains("stuck"), "{unended:#?}");
    assert!(lines.iter().any(|line| line.ends_with("job: 6 (end lost)")), "{:#?}", &lines[..20]);
    assert!(folder.json(&["cat", "--where", "id=6"]).iter().any(|it| it["end_lost"] == true));

    let threads = folder.json(&["info"]).remove(0)["threads"].take();
    let first = threads.as_array().unwrap().iter().find(|it| it["name"] == "first").unwrap();
    assert!(first["open"].as_array().unwrap().is_empty(), "{first}");
    let last = &first["last_event"];
    assert!(last.is_null() || last["message"] == "1499", "{first}");
    assert!(!folder.ringtape(&["hist", "job"]).stderr.contains("without an end"));
}

#[test]
fn figures_use_the_kept_stories_only_if_nothing_else_is_left() {
    let program = program(|| {
        ringtape::init().unwrap();
        for id in 0..4000 {
            let _put = span!("put", "{table}", table = "users");
            if id < 3 {
                let _stall = span!("stall", "{key}", key = "hot");
                std::thread::sleep(Duration::from_millis(60));
            }
        }
    });
    let folder = traced(&program, &[SMALL_RING]);
    let rare = &folder.json(&["hist", "stall", "--where", "duration>1ms"])[0];
    assert!(rare["count"] == 3 && rare["covers"] == "window", "{rare}");
    assert!(rare["warnings"].to_string().contains("kept as warnings or with the worst spans"));
    assert_eq!(folder.json(&["count", "--by", "key"])[0]["count"], 3);
    let common = &folder.json(&["hist", "put", "--by", "table"])[0];
    assert!(common["warnings"].to_string().contains("the longest took"), "{common}");

    // The time between two runs is covered by neither.
    let seen = |hist: &Value| Vec::from_iter(hist["stretches"].as_array().unwrap().iter().cloned());
    folder.run(&program, &[SMALL_RING]);
    let both = seen(&folder.json(&["hist", "put", "--by", "table", "."])[0]);
    let first_end = folder.json(&["info", "."])[0]["last_seen"].clone();
    assert!(both[0]["until"].as_str() <= first_end.as_str(), "{both:?} {first_end}");
}
