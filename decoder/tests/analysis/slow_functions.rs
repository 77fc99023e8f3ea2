//! The stacks of overdue spans in `slowest` and `why`.

use crate::{
    SMALL_RING, has, object,
    support::{Folder, die, program, skips_blocked_stacks},
    text,
};
use ringtape::{async_span, span};
use std::{sync::mpsc, thread, time::Duration};

#[inline(never)]
fn nap() {
    thread::sleep(Duration::from_millis(400));
    std::hint::black_box(());
}

#[test]
fn the_function_is_named_for_a_span_and_for_the_queue_behind_it() {
    let program = program(|| {
        ringtape::init().unwrap();
        let (orders, input) = mpsc::channel::<(u32, ringtape::AsyncSpan)>();
        let (sender, done) = mpsc::channel();
        let write = move || {
            for (id, order) in input {
                let (entered, put) = (order.enter(), span!("put", "{id}"));
                (id == 600).then(nap);
                drop((put, entered));
                order.finish();
                sender.send(()).unwrap();
            }
        };
        thread::Builder::new().name("writer".into()).spawn(write).unwrap();
        for first in (0..2400).step_by(3) {
            (first..first + 3)
                .for_each(|id| orders.send((id, async_span!("order", "{id}"))).unwrap());
            done.iter().take(3).for_each(drop);
        }
        die();
    });
    if skips_blocked_stacks() {
        return;
    }
    let folder = Folder::new();
    folder.run(&program, &[SMALL_RING, ("RINGTAPE_CAUSES", "on")]);

    let stack = &object(&folder, &["slowest", "put", "-n", "1"])["stacks"][0];
    assert_eq!([&stack["state"], &stack["call"]], ["blocked", "clock_nanosleep"], "{stack}");
    let shown = text(&folder, &["slowest", "put"]);
    let lead = shown.lines().skip_while(|it| !it.starts_with("#1")).nth(1).unwrap();
    assert!(lead.starts_with("  blocked ") && lead.ends_with("nap"), "{shown}");
    assert!(shown.lines().count() <= 40, "{shown}");

    let function = &object(&folder, &["why", "put"])["functions"][0];
    assert!(function["function"].as_str().unwrap().ends_with("::nap"), "{function}");
    assert!(function["state"] == "blocked" && function["share"].as_f64() > Some(0.3), "{function}");
    has(&text(&folder, &["why", "put"]), "of the extra time is blocked in clock_nanosleep, from");

    let held = object(&folder, &["slowest", "order", "--where", "id=600"]);
    assert_eq!(held["tree"][0]["legs"][1]["cause"], "blocked", "{held}");
    let queued = text(&folder, &["slowest", "order", "--where", "id=602"]);
    has(&queued, "in order > put: 600 [");
    has(&queued, "], blocked in clock_nanosleep, from");
    has(&text(&folder, &["why", "order"]), "nap) for");
}
