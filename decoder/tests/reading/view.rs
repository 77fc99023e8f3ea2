//! `ringtape view`, on a pseudo-terminal.

#[path = "../support/pty.rs"]
mod pty;

use crate::{SMALL_RING, on_thread, support::*, traced};
use pty::{Pty, Screen};
use ringtape::{error, info, span};
use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit};
use std::{fs, os::unix::process::ExitStatusExt, thread, time::Duration};

const ESC: &str = "\x1b[27u";

fn view(folder: &Folder, arguments: &[&str]) -> Pty {
    Pty::start(&folder.ringtape_command(&[&["view"], arguments].concat()))
}

/// A frozen sample, whose screens are the same on every machine.
fn view_sample(name: &str) -> (Folder, Pty) {
    let folder = Folder::new();
    fs::copy(format!("tests/samples/v1/{name}"), folder.join(name)).unwrap();
    let view = view(&folder, &[name]);
    (folder, view)
}

/// Waits for the screen in `screens/NAME.txt`. With `UPDATE_SCREENS` set, it writes that file instead.
#[track_caller]
fn expect_screen(view: &Pty, name: &str) {
    let path = format!("tests/reading/screens/{name}.txt");
    if std::env::var_os("UPDATE_SCREENS").is_some() {
        thread::sleep(Duration::from_secs(1));
        fs::write(&path, view.until(|_| true).text).unwrap();
    }
    let expected = fs::read_to_string(&path).unwrap();
    if let Err(screen) = view.try_until(|it| it.text.trim_end() == expected.trim_end()) {
        panic!("{path} has\n{expected}\nand the screen\n{screen}");
    }
}

#[test]
fn the_screens_are_as_they_were() {
    let (_folder, view) = view_sample("killed.rtape");
    let walk = [
        ("", "overview"),
        ("t", "timings"),
        ("\r", "timing"),
        ("\r", "span"),
        ("e", "events"),
        ("\r", "event"),
        ("?", "help"),
    ];
    for (keys, name) in walk {
        expect_screen(view.press(keys), name);
    }
    view.press(ESC).press(ESC).resize(140, 16);
    expect_screen(&view, "events-wide");
    let (_folder, view) = view_sample("hung.rtape");
    expect_screen(&view, "overview-hung");
}

#[test]
fn an_outlier_is_three_keys_from_the_overview_after_its_ring_has_wrapped() {
    let program = program(|| {
        ringtape::init().unwrap();
        on_thread("matcher", || {
            for id in 0..6000 {
                let _order = span!("match", "order {id}");
                if id == 49 {
                    info!("book is stale");
                    let _reload = span!("reload");
                    thread::sleep(Duration::from_millis(400));
                }
            }
        });
        die();
    });
    let folder = traced(&program, &[SMALL_RING]);
    let mut view = view(&folder, &[]);
    view.until(|it| it.chosen().contains("was killed") && it.text.contains("overwritten"));
    view.press("\t").chooses(">match");
    view.press("\r")
        .until(|it| it.chosen().contains("order 49") && it.text.contains("is in reload"));
    let story = view.press("\r").shows("inside it").text;
    assert!(
        story.lines().any(|line| line.contains(" reload ") && line.contains("████")),
        "{story}"
    );

    let events = view.press("e").until(|it| {
        it.chosen().contains("match: order 49")
            && it.text.contains("reload")
            && it.text.contains("░")
    });
    assert!(
        events.text.contains("book is stale") && events.text.contains("LOST"),
        "{}",
        events.text
    );
    // The foot's command prints what is shown.
    let command = events.text.lines().last().unwrap().strip_prefix("$ ringtape ").unwrap();
    assert!(folder.ringtape(&Vec::from_iter(command.split(' '))).stdout.contains("book is stale"));

    view.press("j").chooses("book is stale");
    view.press("p").chooses("match: order 49");
    view.press("z").shows("match ended just before this line");
    view.press("G").chooses("order 5999");
    view.press(ESC).shows("inside it");
    view.press("q");
    assert!(view.child.wait().unwrap().success());
}

#[test]
fn events_are_searched_filtered_and_scrolled_as_keys_come() {
    let program = program(|| {
        ringtape::init().unwrap();
        on_thread("feed", || {
            for id in 0..3000 {
                info!("tick {id} of {venue}", venue = ["A B", "C"][id % 2]);
                if id == 2000 {
                    error!("注文 \x1b]0;title\x07\x1b[2J refused\nsecond line");
                }
            }
        });
        on_thread("audit", || info!("checked"));
    });
    let folder = traced(&program, &[]);
    let view = view(&folder, &[]);
    view.shows("last errors");
    view.press("e").chooses("checked");
    view.press("g").chooses("tick 0 ");
    // Further than the lines that are held, and back.
    view.press(&" ".repeat(100)).chooses("tick 1700 ");
    view.press(&"b".repeat(99)).chooses("tick 17 ");

    view.press("/TICK").shows("0 matches");
    view.press("\x15tick 1.34 ")
        .until(|it| it.chosen().contains("tick 1034 ") && it.text.contains(" 10 matches "));
    view.press("\rn").chooses("tick 1134 ");
    view.press("N").chooses("tick 1034 ");
    view.press("N")
        .until(|it| it.chosen().contains("tick 1934 ") && it.text.contains("no further match"));
    view.press("&")
        .until(|it| it.text.matches("34 of").count() == 10 && it.text.contains("--grep"));
    view.press("c").shows("tick 1935 ");

    view.press("x").chooses(r"注文 \u{1b}]0;title");
    view.press("\r").shows("second line");
    view.press(ESC).press("m").chooses("+0 ns");
    view.press("mj\r").chooses("venue  C");
    view.press("\r").until(|it| it.text.contains("tick 2003 of C") && !it.text.contains("of A B"));
    view.press(ESC).press(ESC).press("j\r").chooses("venue  A B");
    view.press("\r").until(|it| it.text.contains("tick 2004 of A B") && !it.text.contains("of C"));

    view.press("cwidd=1").shows("no field");
    view.press("\x15id>=7 && id<9")
        .until(|it| it.text.matches("tick").count() == 2 && it.text.contains("tick 8 "));
    view.press(ESC).chooses("tick 2002 ");
    view.press("le").until(|it| it.chosen().contains("refused") && !it.text.contains("tick"));
    view.press(ESC)
        .press("Tau")
        .until(|it| it.chosen().contains("checked") && !it.text.contains("tick"));
    let screen = view.press(ESC).press(":+0s\r").chooses("tick 0 ");
    assert_eq!(screen.unknown, [""; 0]);

    for (columns, rows) in [(1, 1), (12, 5), (200, 60)] {
        view.resize(columns, rows);
        view.press("\rot?e");
    }
    view.until(|it| it.text.lines().count() == 60);
}

#[test]
fn it_follows_a_program_until_that_dies() {
    let program = program(|| {
        ringtape::init().unwrap();
        for round in 1..=3 {
            drop(span!("step", "round {round}"));
            say(round);
            pause();
        }
    });
    let folder = Folder::new();
    let mut running = folder.start(&program, &[]);
    running.hear();
    let view = view(&folder, &[]);
    view.chooses("is running");
    view.press("f").until(|it| it.chosen().contains("round 1") && it.text.contains("following"));
    running.go_on();
    view.chooses("round 2");
    view.press("t").chooses(" 2 ");
    running.go_on();
    view.chooses(" 3 ");
    running.kill();
    view.until(|it| it.text.contains("was killed") && it.text.contains("timing  count"));
}

#[test]
fn damage_shows_as_a_gap() {
    let program = program(|| {
        ringtape::Config::new().archive("run.rtar").init().unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        (0..20_000).for_each(|_| info!("{}", random.u64(..)));
        ringtape::shutdown();
    });
    let folder = Folder::new();
    folder.run(&program, &[("RINGTAPE_WHEN_FULL", "wait"), SMALL_RING]).succeeded();
    folder.files("rtape").iter().for_each(|ring| fs::remove_file(ring).unwrap());
    let mut bytes = fs::read(folder.join("run.rtar")).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle..middle + 3000].fill(0xff);
    fs::write(folder.join("run.rtar"), bytes).unwrap();

    let mut view = view(&folder, &["run.rtar"]);
    view.shows("is damaged");
    view.press("e").shows("░ gap");
    view.press("q");
    assert_eq!(view.child.wait().unwrap().code(), Some(3));
}

#[test]
fn the_terminal_is_restored_on_every_way_out() {
    if skips("TEST_EMULATOR", "the test cannot ask a terminal for its modes") {
        return;
    }
    let is_restored = |it: &Screen| !it.is_alternate && !it.hides_cursor;
    let signal = |view: &Pty, signal| kill_process(Pid::from_child(&view.child), signal).unwrap();
    for (keys, sent) in
        [("q", None), ("\x03", None), ("", Some(Signal::TERM)), ("", Some(Signal::HUP))]
    {
        let (_folder, mut view) = view_sample("archive.rtar");
        assert!(view.chooses("pid").is_alternate && !view.is_cooked());
        view.press(keys);
        sent.inspect(|&sent| signal(&view, sent));
        let status = view.child.wait().unwrap();
        assert_eq!((status.success(), status.signal()), (sent.is_none(), sent.map(Signal::as_raw)));
        view.until(is_restored);
        assert!(view.is_cooked());
    }

    let (_folder, view) = view_sample("archive.rtar");
    view.chooses("pid");
    view.press("\x1a").until(is_restored);
    let state = format!("/proc/{}/status", view.child.id());
    eventually(|| fs::read_to_string(&state).unwrap().contains("(stopped)"));
    assert!(view.is_cooked());
    signal(&view, Signal::CONT);
    view.until(|it| it.is_alternate && it.hides_cursor && it.chosen().contains("pid"));
    assert!(!view.is_cooked());
}

#[test]
fn a_refused_thread_ends_it_with_a_plain_error() {
    let reason = "the limit would also bind its own threads and memory";
    if skips("TEST_EMULATOR", reason) || skips("TEST_SANITIZER", reason) {
        return;
    }
    let folder = Folder::new();
    fs::copy("tests/samples/v1/killed.rtape", folder.join("killed.rtape")).unwrap();
    let mut command = folder.ringtape_command(&["view", "killed.rtape"]);
    let mut view = Pty::start(command.env("GLIBC_TUNABLES", "glibc.pthread.stack_cache_size=0"));
    view.chooses("pid");
    view.press("?").shows("keys on any screen");
    let figure = |name: &str| -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", view.child.id())).unwrap();
        status.split_once(name).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    };
    // The main thread, and those for keys and signals.
    eventually(|| figure("Threads:") == 3);
    // That leaves room for its heap, but not for a reader's stack.
    let limit = Rlimit { current: Some((figure("VmSize:") << 10) + (8 << 20)), maximum: None };
    prlimit(Some(Pid::from_child(&view.child)), Resource::As, limit).unwrap();
    view.press("e")
        .until(|it| !it.is_alternate && it.scrolled.contains("cannot start a thread to read"));
    assert_eq!(view.child.wait().unwrap().code(), Some(2));
    assert!(view.is_cooked());
}

#[test]
fn it_has_colour_unless_told_otherwise() {
    let (folder, colored) = view_sample("killed.rtape");
    assert!(colored.press("e").shows("INFO").has_had_color);
    let plain = Pty::start(folder.ringtape_command(&["view", "killed.rtape"]).env("NO_COLOR", "1"));
    assert!(!plain.press("e").shows("INFO").has_had_color);
}

#[test]
fn without_a_terminal_it_points_to_cat() {
    let finished = Folder::new().ringtape(&["view"]).exited(2);
    assert!(
        finished.stdout.is_empty() && finished.stderr.contains("`ringtape cat`"),
        "{finished:?}"
    );
}
