//! `cat --follow`, and `set` on a running program.

use crate::{support::*, *};
use ringtape::{debug, info, span, trace};
use std::io::BufRead;

fn follow(folder: &Folder, options: &[&str]) -> Running {
    Running::new(&mut folder.ringtape_command(&[&["cat", "--follow"], options].concat()))
}

fn next_line(running: &mut Running) -> Option<String> {
    (&mut running.stdout).lines().next().map(Result::unwrap)
}

#[test]
fn it_prints_events_as_they_come_and_ends_with_the_program() {
    let program = program(|| {
        ringtape::init().unwrap();
        (0..3).for_each(|number| info!("old {number}"));
        let span = span!("wait", "for input");
        say("ready");
        pause();
        on_thread("late", || info!("from a new thread and site"));
        drop(span);
        pause();
        info!("last");
        die();
    });
    let folder = Folder::new();
    let mut running = folder.start(&program, &[]);
    running.hear();
    let mut cat = follow(&folder, &["--format", "message", "--last", "1"]);
    assert_eq!(next_line(&mut cat).unwrap(), "old 2");
    running.go_on();
    assert_eq!(next_line(&mut cat).unwrap(), "from a new thread and site");
    assert_eq!(next_line(&mut cat).unwrap(), "for input");
    running.go_on();
    assert_eq!((next_line(&mut cat).unwrap(), next_line(&mut cat)), ("last".to_owned(), None));
    assert!(cat.wait().success());
    assert_eq!(messages(&folder, &["--follow"]), messages(&folder, &[]));
}

#[test]
fn spans_have_their_last_values_when_their_records_are_gone() {
    let program = program(|| {
        ringtape::init().unwrap();
        let tasks = [1, 2].map(|id| ringtape::async_span!("task", id, status = 200));
        let plain = span!("plain", id = 3, status = 200);
        ringtape::annotate!(tasks[0], status = 500);
        ringtape::annotate!(plain, status = 500);
        info!(status = 500, "seen");
        say("ready");
        pause();
        (0..20_000).for_each(|number| info!("{number}"));
        ringtape::annotate!(tasks[0], rows = 7);
        drop((tasks, plain));
        drop(ringtape::async_span!("task", id = 4, status = 500));
    });
    let folder = Folder::new();
    let mut running = folder.start(&program, &[SMALL_RING]);
    running.hear();
    let mut cat = follow(&folder, &["--format", "json", "--where", "status=500"]);
    next_line(&mut cat).unwrap();
    running.go_on();
    let lines = std::iter::from_fn(|| next_line(&mut cat));
    let records = lines.map(|line| serde_json::from_str::<Value>(&line).unwrap());
    assert_eq!(
        Vec::from_iter(records.filter(|it| it["kind"] == "span").map(|it| it["message"].clone())),
        ["id=1 status=500 rows=7", "id=3 status=500", "id=4 status=500"]
    );
}

#[test]
fn nothing_is_repeated_and_all_loss_is_marked_while_rings_wrap() {
    const EACH: u64 = 40_000;
    let program = program(|| {
        ringtape::init().unwrap();
        info!("start");
        say("ready");
        pause();
        let work = || {
            for number in 0..EACH {
                info!("{number}");
                if number % 500 == 0 && number < EACH / 2 {
                    std::thread::sleep(std::time::Duration::from_millis(3));
                }
            }
        };
        std::thread::scope(|scope| (0..2).for_each(|_| drop(scope.spawn(work))));
    });
    let folder = Folder::new();
    let mut running = folder.start(&program, &[SMALL_RING]);
    running.hear();
    let mut cat = follow(&folder, &["--format", "json"]);
    next_line(&mut cat).unwrap();
    running.go_on();
    let mut next = std::collections::HashMap::new();
    while let Some(line) = next_line(&mut cat) {
        let record: Value = serde_json::from_str(&line).unwrap();
        let next = next.entry(record["tid"].as_u64()).or_insert(0);
        assert!(record["kind"] == "lost" || record["fields"]["number"] == *next, "{next} {line}");
        *next += record["count"].as_u64().unwrap_or(1);
    }
    assert_eq!(Vec::from_iter(next.into_values()), [EACH; 2]);
    assert!(cat.wait().success());
}

fn switched() {
    ringtape::init().unwrap();
    let reached = |round: u32| {
        debug!(target: "db", "db {round}");
        trace!(target: "net", "net {round}");
    };
    reached(1);
    say(std::process::id());
    pause();
    reached(2);
    trace!(target: "net::poll", "first reached now");
}

#[test]
fn set_switches_a_running_program_and_shows_in_the_trace() {
    let program = program(switched);
    let folder = Folder::new();
    let mut running = folder.start(&program, &[]);
    running.hear();
    assert!(folder.ringtape(&["set", "net=loud"]).exited(2).stderr.contains("not a level"));
    assert!(folder.ringtape(&["set", "info,net=trace"]).succeeded().stdout.contains("was debug"));
    running.go_on();
    running.wait();
    assert_eq!(folder.messages(), ["db 1", "net 2", "first reached now"]);
    assert_eq!(folder.json(&["cat"])[1]["filter"], "info,net=trace");
    assert!(cat(&folder, &[])[1].ends_with("the filter is now info,net=trace"));

    assert!(folder.ringtape(&["set", "info"]).exited(2).stderr.contains("no running program"));
    let file = folder.files("rtape").remove(0);
    assert!(
        folder
            .ringtape(&["set", "info", file.to_str().unwrap()])
            .exited(2)
            .stderr
            .contains("not running")
    );
}

#[test]
fn set_does_not_guess_among_several_programs() {
    let program = program(switched);
    let folder = Folder::new();
    let mut both = [(); 2].map(|()| folder.start(&program, &[]));
    let pids = both.each_mut().map(Running::hear);
    let filters =
        || pids.each_ref().map(|pid| folder.json(&["info", "--pid", pid])[0]["filter"].clone());
    assert!(folder.ringtape(&["set", "warn"]).exited(2).stderr.contains("several programs"));
    folder.ringtape(&["set", "warn", "--pid", &pids[0]]).succeeded();
    assert_eq!(filters(), ["warn", "debug"]);
    folder.ringtape(&["set", "error", "."]).succeeded();
    assert_eq!(filters(), ["error", "error"]);
}
