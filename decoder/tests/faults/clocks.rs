//! Clocks that step, jump, disagree or are not looked at for days.

use crate::support::*;
use ringtape::{info, span};
use ringtape_format::record::Anchor;
use std::{
    cell::Cell,
    sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed},
    thread,
};

const MILLISECOND: u64 = 1_000_000;
const SECOND: u64 = 1000 * MILLISECOND;
const DAY: u64 = 86_400 * SECOND;
const BOOT: u64 = 1_800_000_000 * SECOND;
/// How near to the system clock times stay.
const TOLERANCE: u64 = 100_000;

static MONO: AtomicU64 = AtomicU64::new(1000 * SECOND);
static WALL_STEP: AtomicI64 = AtomicI64::new(0);
static COUNTER_JUMP: AtomicI64 = AtomicI64::new(0);

thread_local! {
    /// How far the counter of the thread's core is ahead.
    static SKEW: Cell<i64> = const { Cell::new(0) };
}

/// A 2.5 GHz machine on which a reading takes 100 ns, and time passes only when told to.
fn clock() -> Anchor {
    let mono = MONO.fetch_add(100, Relaxed);
    let ticks = (mono / 2 * 5).wrapping_add_signed(COUNTER_JUMP.load(Relaxed) + SKEW.get());
    Anchor { ticks, mono, wall: (BOOT + mono).wrapping_add_signed(WALL_STEP.load(Relaxed)) }
}

fn start() {
    ringtape::__private::inject_clock(clock);
    ringtape::init().unwrap();
}

/// Records the true time after each of `count` waits.
fn tick(count: u64, wait: u64) {
    for _ in 0..count {
        MONO.fetch_add(wait, Relaxed);
        info!("{}", clock().wall);
    }
}

/// Each event's true time and decoded time. The decoded ones must be in order.
fn times(folder: &Folder) -> Vec<(u64, u64)> {
    let number = |text: &serde_json::Value| text.as_str().unwrap().parse::<u64>().unwrap();
    let events = folder.json(&["cat"]).into_iter().filter(|it| it["kind"] == "event");
    let times: Vec<_> = events.map(|it| (number(&it["message"]), number(&it["time_ns"]))).collect();
    assert!(times.is_sorted_by_key(|(_, decoded)| decoded), "{times:?}");
    times
}

#[track_caller]
fn assert_true_to(times: &[(u64, u64)], tolerance: u64) {
    let errors: Vec<_> = times.iter().map(|(real, decoded)| real.abs_diff(*decoded)).collect();
    assert!(!errors.is_empty() && errors.iter().all(|&error| error <= tolerance), "{errors:?}");
}

fn amount() -> i64 {
    std::env::var("AMOUNT").unwrap().parse().unwrap()
}

fn run_with(program: &Program, amount: i64) -> Folder {
    let folder = Folder::new();
    folder.run(program, &[("AMOUNT", &amount.to_string())]).succeeded();
    folder
}

#[test]
fn days_of_silence_cost_no_accuracy() {
    let silent = program(|| {
        start();
        tick(3, 1000);
        let _long = span!("long");
        // The last brings the low half of the counter back to where it was.
        for silence in [2 * SECOND, 3 * DAY, 400 * DAY, (1 << 33) / 5 * 7] {
            tick(1, silence);
            tick(3, 100 * MILLISECOND);
        }
    });
    let folder = run_with(&silent, 0);
    assert_eq!(times(&folder).len(), 19);
    assert_true_to(&times(&folder), TOLERANCE);
    let expected = 403 * DAY + 3200 * MILLISECOND + (1 << 33) / 5 * 7;
    let longest = folder.json(&["stats"])[0]["histograms"][0]["max"].as_u64().unwrap();
    assert!(longest.abs_diff(expected) < expected / 1_000_000, "{longest} for {expected}");
}

#[test]
fn a_step_of_the_wall_clock_changes_no_order_and_no_duration() {
    let stepping = program(|| {
        start();
        tick(20, 200 * MILLISECOND);
        let _across = span!("across");
        WALL_STEP.store(amount(), Relaxed);
        tick(20, 200 * MILLISECOND);
    });
    for step in [3600 * SECOND as i64, -3600 * SECOND as i64] {
        let folder = run_with(&stepping, step);
        let times = times(&folder);
        // The step is noticed with the next anchor, within a second.
        assert_true_to(&times[25..], TOLERANCE);
        let before: Vec<_> =
            times[..20].iter().map(|it| (it.0.saturating_add_signed(step.min(0)), it.1)).collect();
        assert_true_to(&before, TOLERANCE);
        let span = folder.json(&["cat"]).into_iter().find(|it| it["kind"] == "span").unwrap();
        assert!(span["duration_ns"].as_u64().unwrap().abs_diff(4 * SECOND) < TOLERANCE, "{span}");
    }
}

#[test]
fn a_counter_that_jumps_misleads_only_until_the_next_anchor() {
    let jumping = program(|| {
        start();
        tick(40, 100 * MILLISECOND);
        COUNTER_JUMP.store(amount(), Relaxed);
        tick(40, 100 * MILLISECOND);
        let _after = span!("after");
        tick(1, SECOND);
    });
    // The last takes it back to about zero, as a reset does.
    for jump in [1 << 50, 1 << 32, 1 << 28, -1 << 28, -1 << 32, -2505 * SECOND as i64] {
        let folder = run_with(&jumping, jump);
        let times = times(&folder);
        assert_true_to(&times[..40], TOLERANCE);
        assert_true_to(&times[40..50], if jump.abs() > 1 << 31 { TOLERANCE } else { SECOND });
        assert_true_to(&times[50..], TOLERANCE);
        let duration = folder.json(&["stats"])[0]["histograms"][0]["max"].as_u64().unwrap();
        assert!(duration.abs_diff(SECOND) < SECOND / 100, "{duration} after a jump of {jump}");
    }
}

#[test]
fn a_span_across_a_jump_back_does_not_last_for_ever() {
    let jumping = program(|| {
        start();
        tick(20, 100 * MILLISECOND);
        let _across = span!("across");
        COUNTER_JUMP.store(amount(), Relaxed);
    });
    let stats = &run_with(&jumping, -1 << 33).json(&["stats"])[0];
    assert_eq!(stats["histograms"][0]["max"], 0);
}

#[test]
fn threads_on_cores_whose_counters_differ_keep_their_times() {
    let skewed = program(|| {
        start();
        let (ping, pong) = (std::sync::Barrier::new(2), std::sync::Barrier::new(2));
        thread::scope(|scope| {
            scope.spawn(|| {
                SKEW.set(amount());
                for _ in 0..40 {
                    ping.wait();
                    tick(1, 70 * MILLISECOND);
                    pong.wait();
                }
            });
            for _ in 0..40 {
                tick(1, 70 * MILLISECOND);
                ping.wait();
                pong.wait();
            }
        });
    });
    // A difference that could also be the system clock's slewing is not removed, nor made worse.
    for (skew, tolerance) in
        [(2000, TOLERANCE), (-1 << 22, (1 << 22) * 2 / 5), (1 << 40, TOLERANCE)]
    {
        assert_true_to(&times(&run_with(&skewed, skew)), tolerance);
    }
}

#[test]
fn a_thread_that_moves_between_such_cores_keeps_its_order() {
    let moving = program(|| {
        start();
        for round in 0..60 {
            SKEW.set(round % 2 * amount());
            tick(3, 10 * MILLISECOND);
        }
    });
    for (skew, tolerance) in [(1 << 22, 4 * MILLISECOND), (1 << 40, TOLERANCE)] {
        let times = times(&run_with(&moving, skew));
        assert!(times.len() == 180 && times.is_sorted());
        assert_true_to(&times, tolerance);
    }
}

#[test]
fn a_record_never_comes_before_the_span_that_another_core_began_for_it() {
    use crate::forged::{async_site, first_head, rings};
    use ringtape_format::{
        chunk::ONE_RECORD,
        link::{Entered, Link},
        record::{End, Role, control, push},
    };
    use zerocopy::IntoBytes;
    // The second thread's counter is behind. The span may be the first record of its own thread.
    for has_earlier_record in [true, false] {
        let (mut first, mut second, begin) =
            (Vec::new(), Vec::new(), u64::from(has_earlier_record));
        if has_earlier_record {
            push(&mut first, 2, Role::Event, 100, &[&[1]]);
        }
        push(&mut first, 1, Role::AsyncBegin, 1000, &[&[2]]);
        push(&mut first, 2, Role::Event, 2000, &[&[5]]);
        push(&mut second, control::ENTER, Role::Control, 900, &[Link::new(1, begin, 1).as_bytes()]);
        push(&mut second, 2, Role::Event, 950, &[&[3]]);
        push(&mut second, control::LEAVE, Role::Control, 960, &[Entered::default().as_bytes()]);
        push(
            &mut second,
            1,
            Role::AsyncEnd,
            970,
            &[End { thread: 1, begin, duration: 40 }.as_bytes()],
        );
        push(&mut second, 2, Role::Event, 980, &[&[4]]);
        let chunks = [
            (
                first_head(1, 1000 - 900 * begin),
                (begin + 2) * ONE_RECORD + first.len() as u64,
                first,
            ),
            (first_head(2, 900), 3 * ONE_RECORD + second.len() as u64, second),
        ];
        let folder = Folder::new();
        let bytes = rings(&async_site(1, "task {}", &[3]), &chunks);
        std::fs::write(folder.join("skewed.rtape"), bytes).unwrap();
        let records = folder.json(&["cat", "skewed.rtape"]);
        let messages = Vec::from_iter(records.iter().map(|it| it["message"].as_str().unwrap()));
        assert_eq!(messages[begin as usize..], ["task 2", "sound 3", "sound 4", "sound 5"]);
        assert!(records.iter().map(|it| it["time_ns"].as_str().unwrap()).is_sorted());
        assert_eq!(records[begin as usize]["duration_ns"], 40);
    }
}
