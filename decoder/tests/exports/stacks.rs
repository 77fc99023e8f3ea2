//! Folded stacks, and through them the pairing of spans that Perfetto's slices share.

use crate::support::{Folder, die, program};
use ringtape::{async_span, context, info, span};
use std::{collections::BTreeMap, thread, time::Duration};

const NAP: u64 = 20_000_000;

fn nap() {
    thread::sleep(Duration::from_nanos(NAP + NAP / 10));
}

fn on_thread<T: Send>(name: &str, body: impl FnOnce() -> T + Send) -> T {
    let builder = thread::Builder::new().name(name.into());
    thread::scope(|scope| builder.spawn_scoped(scope, body).unwrap().join().unwrap())
}

fn stacks(folder: &Folder, options: &[&str]) -> BTreeMap<String, u64> {
    let text = folder.export("folded", options);
    let lines = text.lines().map(|line| line.rsplit_once(' ').unwrap());
    lines.map(|(stack, time)| (stack.to_owned(), time.parse().unwrap())).collect()
}

fn names(folder: &Folder, options: &[&str]) -> Vec<String> {
    stacks(folder, options).into_keys().collect()
}

#[test]
fn self_times_add_up_to_the_outer_span() {
    let program = program(|| {
        ringtape::init().unwrap();
        on_thread("worker", || {
            let _outer = span!("outer");
            let _context = context!("not a frame");
            for _ in 0..2 {
                let _inner = span!(target: "deep", "a;b\n 7");
                nap();
            }
        });
    });
    let folder = Folder::new();
    folder.run(&program, &[]).succeeded();
    let whole = folder.json(&["cat"])[0]["duration_ns"].as_u64().unwrap();
    let (found, inner) = (stacks(&folder, &[]), r"outer;a:b\n_7");
    assert_eq!(Vec::from_iter(found.keys()), ["outer", inner]);
    assert!(found[inner] >= 2 * NAP);
    let total: u64 = found.values().sum();
    assert!(total.abs_diff(whole) < whole / 50, "{found:?} {whole}");
    assert_eq!(stacks(&folder, &["--filter", "info,deep=off"]), [("outer".into(), total)].into());
    assert_eq!(names(&folder, &["--grep", "a;b"]), [inner]);
    assert!(names(&folder, &["--by=thread"])[0].ends_with(";worker;outer"));
}

#[test]
fn guards_may_end_in_any_order_on_any_thread_or_never() {
    let program = program(|| {
        ringtape::init().unwrap();
        let (first, second) = (span!("first"), span!("second"));
        drop(first);
        nap();
        drop(second);
        let request = on_thread("begins", || async_span!("request"));
        nap();
        on_thread("ends", || drop(request));
        let _hung = span!("hung");
        nap();
        on_thread("last", || info!("still alive"));
        die()
    });
    let folder = Folder::new();
    folder.run(&program, &[]);
    let found = stacks(&folder, &[]);
    assert_eq!(Vec::from_iter(found.keys()), ["[async];request", "first", "first;second", "hung"]);
    assert!(
        ["[async];request", "hung", "first;second"].iter().all(|&it| found[it] >= NAP),
        "{found:?}"
    );
    let request = found.into_iter().take(1).collect();
    assert_eq!(stacks(&folder, &["--thread", "begins"]), request);
    assert!(names(&folder, &["--thread", "ends"]).is_empty());
}

#[test]
fn a_window_cuts_the_spans_that_cross_it() {
    let program = program(|| {
        ringtape::init().unwrap();
        let _outer = span!("outer");
        for _ in 0..3 {
            nap();
            info!("mark");
        }
        drop(span!("late"));
    });
    let folder = Folder::new();
    folder.run(&program, &[]).succeeded();
    let marks = folder.json(&["cat", "--grep", "mark"]);
    let time = |at: usize| marks[at]["time"].as_str().unwrap();
    let nanos = |at: usize| marks[at]["time_ns"].as_str().unwrap().parse::<u64>().unwrap();
    let found = stacks(&folder, &["--since", time(0), "--until", time(1)]);
    assert_eq!(found, [("outer".into(), nanos(1) - nanos(0))].into());
}

#[test]
fn a_span_whose_start_was_overwritten_still_holds_its_children() {
    let program = program(|| {
        ringtape::init().unwrap();
        let _outer = span!("outer");
        (0..20_000).for_each(|_| drop(span!("inner")));
    });
    let folder = Folder::new();
    folder.run(&program, &[("RINGTAPE_RING_SIZE", "64K")]).succeeded();
    assert_eq!(names(&folder, &[]), ["outer", "outer;inner"]);
    let said = folder.ringtape(&["export", "-o", "out.folded"]).succeeded().stderr;
    assert!(said.contains("records that are gone"), "{said}");
}
