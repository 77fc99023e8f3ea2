//! Which child decided a request's total, when some were cancelled.

use crate::{has, object, support::*, text};
use ringtape::{InSpan, async_span, timed};
use serde_json::json;
use std::{future::pending, time::Duration};
use tokio::{
    runtime::Builder,
    select,
    time::{sleep, timeout},
};

/// Far longer than a thread loses when it is preempted.
const SLOW: Duration = Duration::from_millis(400);

#[timed("work")]
async fn work(time: Duration) {
    sleep(time).await;
}

#[timed("shutdown")]
async fn shutdown() {
    pending().await
}

#[timed("deadline")]
async fn deadline(time: Duration) {
    sleep(time).await;
}

/// Takes its time to be dropped, as if its thread were preempted then.
struct SlowToDrop(Duration);

impl Drop for SlowToDrop {
    fn drop(&mut self) {
        std::thread::sleep(self.0);
    }
}

#[timed("held up")]
async fn held_up(time: Duration) {
    let winner = async {
        let _delay = SlowToDrop(time);
        work(Duration::from_millis(1)).await;
    };
    select! { biased; () = shutdown() => {}, () = winner => {} }
}

/// Each kind of request takes `time`.
async fn requests(time: Duration) {
    let race = async {
        select! { () = work(time) => {}, () = shutdown() => {} }
    };
    let fired = async {
        select! { () = work(SLOW * 100) => {}, () = deadline(time) => {} }
    };
    let timed_out = async { timeout(time, work(SLOW * 100)).await.is_ok() };
    let late = async {
        let mostly_unnamed = async {
            sleep(time).await;
            work(Duration::ZERO).await;
        };
        select! { () = mostly_unnamed => {}, () = shutdown() => {} }
    };
    tokio::join!(
        race.in_span(async_span!("race")),
        fired.in_span(async_span!("fired")),
        timed_out.in_span(async_span!("timed out")),
        late.in_span(async_span!("late")),
    );
}

#[test]
fn the_loser_of_a_select_did_not_decide_and_a_timeout_that_fired_did() {
    let service = undisturbed_program(|| {
        ringtape::init().unwrap();
        Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
            for _ in 0..30 {
                requests(Duration::from_millis(1)).await;
            }
            // As many as the report shows: a quick one that was preempted may have any chain.
            tokio::join!(requests(SLOW), requests(SLOW), requests(SLOW), requests(SLOW));
            for time in [Duration::ZERO; 30].into_iter().chain([SLOW; 4]) {
                held_up(time).await;
            }
        });
    });
    let folder = Folder::new();
    folder.run(&service, &[]).succeeded();
    let expected: [&[&str]; 5] = [
        &["race", "work"],
        &["fired", "deadline"],
        &["timed out", "work"],
        &["late"],
        &["held up"],
    ];
    for path in expected {
        for span in folder.json(&["slowest", path[0], "-n", "3"]) {
            assert_eq!(span["decided_by"]["path"], json!(path), "{span}");
        }
        let why = object(&folder, &["why", path[0], "--above", "300ms"]);
        assert_eq!(why["parts"][0]["path"], json!(path[1..]), "{why}");
    }
    has(&text(&folder, &["slowest", "race"]), "* race > work: ");
    let page = text(&folder, &["report", "-o", "-"]);
    assert!(page.contains("race &gt; work: ") && !page.contains("&gt; shutdown"), "{page}");
}
