//! Choosing events: by level, target, thread, text, time and count.

use crate::{support::*, *};
use ringtape::{debug, error, info, span, warn};

#[test]
fn by_level_target_thread_and_text() {
    let program = program(|| {
        ringtape::init().unwrap();
        on_thread("io-1", || error!(target: "net::tcp", "read(fd={})", 3));
        on_thread("io-2", || debug!(target: "net", "Polled"));
        on_thread("db", || warn!(target: "network", "slow [{}", 9));
    });
    let folder = traced(&program, &[]);
    let tid = folder.json(&["cat"])[2]["tid"].to_string();
    let (read, polled, slow) = ("read(fd=3)", "Polled", "slow [9");
    for (options, expected) in [
        (&["--level", "WARN"][..], &[read, slow][..]),
        (&["--filter", "net"], &[read, polled]),
        (&["--filter", "warn, net.tcp=off"], &[slow]),
        (&["--thread", "io-*"], &[read, polled]),
        (&["--thread", "db, io-1"], &[read, slow]),
        (&["--thread", &tid], &[slow]),
        (&["--grep", read], &[read]),
        (&["--grep", "slow ["], &[slow]),
        (&["--grep", "^(P|s)"], &[polled, slow]),
        (&["--grep", "polled"], &[]),
        (&["--grep", "polled", "-i"], &[polled]),
        (&["--level", "info", "--thread", "io-*", "--last", "5"], &[read]),
    ] {
        assert_eq!(messages(&folder, options), expected, "{options:?}");
    }
    let unknown = folder.ringtape(&["cat", "--thread", "io"]).succeeded();
    assert!(unknown.stdout.is_empty() && unknown.stderr.contains("db, io-1, io-2"));
    for (options, says) in [
        (["--level", "loud"], "the levels are"),
        (["--filter", "inof"], "did you mean info"),
        (["--since", "5"], "needs its unit"),
        (["--since=1ns", "--until=1s"], "counts back from the end"),
    ] {
        assert!(
            folder.ringtape(&[&["cat"], &options[..]].concat()).exited(2).stderr.contains(says)
        );
    }
}

/// Three threads at once, over many chunks, with spans and a few rare events.
fn busy() {
    ringtape::init().unwrap();
    let work = |worker: u32| {
        for step in 0..4000u32 {
            let _span = (step % 7 == 0).then(|| span!("step", "{worker}.{step}"));
            info!("worker {worker} at {step}");
            if step % 900 == 5 {
                warn!("rare {worker} {step}");
                std::thread::yield_now();
            }
        }
    };
    std::thread::scope(|scope| (0..3).for_each(|worker| drop(scope.spawn(move || work(worker)))));
}

#[test]
fn last_is_the_tail_of_what_passes_the_other_filters() {
    let folder = traced(&program(busy), &[]);
    for filter in [&[][..], &["--level", "warn"], &["--grep", "at \\d*77$"]] {
        let all = cat(&folder, filter);
        for count in [0, 1, 12, 5000, 100_000] {
            let last = cat(&folder, &[filter, &["--last", &count.to_string()]].concat());
            assert!(last == all[all.len().saturating_sub(count)..], "{filter:?} {count}");
        }
    }
}

#[test]
fn a_window_holds_exactly_the_events_between_its_times() {
    let folder = traced(&program(busy), &[]);
    let all = folder.json(&["cat"]);
    assert_eq!(all.len(), 3 * (4000 + 572 + 5));
    assert!(all.iter().map(time_of).is_sorted());
    for (from, to) in [(0, 0), (1, 700), (5000, 5001), (9000, all.len() - 1)] {
        let (since, until) =
            (all[from]["time"].as_str().unwrap(), all[to]["time_ns"].as_str().unwrap());
        let window = time_of(&all[from])..=time_of(&all[to]);
        let expected: Vec<_> =
            all.iter().filter(|it| window.contains(&time_of(it))).cloned().collect();
        assert!(folder.json(&["cat", "--since", since, "--until", until]) == expected, "{from}");
    }
    assert_eq!(messages(&folder, &["--since", "-1h", "--until", "+1 h"]).len(), all.len());
    assert!(messages(&folder, &["--since", "+1h"]).is_empty());
    assert!(messages(&folder, &["--until", "1h ago"]).is_empty());
}
