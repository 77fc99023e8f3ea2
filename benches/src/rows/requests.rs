//! Reading a service's async requests: many that are open at once, and many in all.

use crate::{
    job,
    measure::{Figures, figures, time},
    plan::Plan,
    programs,
    system::peak_memory,
};
use ringtape::{info, timed};
use std::{
    future::poll_fn,
    task::{Context, Poll, Waker},
};
use tempfile::TempDir;

/// The first request, which is small. It is the first record of the first thread.
const PING: &str = "1-0";

/// Each with the most memory that it may take, in MB.
const WITH_MANY_OPEN: [(&str, &[&str], f64); 4] = [
    ("`cat --span` for one small request", &["cat", "--span", PING], 150.0),
    ("`why`", &["why", "request"], 400.0),
    ("`slowest`", &["slowest", "request"], 400.0),
    ("folded stacks", &["export", "--format", "folded", "-o", "-"], 400.0),
];

pub fn plan(plan: &mut Plan) {
    programs::build();
    let open = archived(500_000, 500_000);
    let memory = move || {
        let of = |words| peak_memory(&mut programs::ringtape(words, open.path())) / 1e6;
        figures(WITH_MANY_OPEN.map(|(work, words, _)| (work, of(words))))
    };
    plan.add(1, memory, |runs| {
        for (work, _, limit) in WITH_MANY_OPEN {
            let title = format!("memory of {work}, with 500,000 requests open");
            runs.amount(title, work, "MB").at_most(limit);
        }
    });

    let many = archived(2_000_000, 100);
    let times = move || {
        let of = |words| time(|| programs::run(&mut programs::ringtape(words, many.path())));
        let within = of(&["cat", "--within", "id=1234567"]);
        figures([
            ("`cat`", of(&["cat"])),
            ("report", of(&["report", "-o", "-"])),
            ("within", within),
        ])
    };
    plan.add(2, times, |runs| {
        runs.nanos("`report` of 2 million requests", "report").against("`cat`").at_most(3.0);
        runs.nanos("`--within` one of them", "within").against("`cat`").print();
    });
}

fn archived(count: u64, at_once: u64) -> TempDir {
    let disk = job::disk_folder();
    job::run_archived(&format!("requests {count} {at_once}"), &disk.path().join("run.rtar"));
    disk
}

#[timed("auth", "user {user}")]
async fn auth(user: u64) {}

#[timed("reply")]
async fn reply() {}

#[timed("ping")]
async fn ping() {
    reply().await;
}

#[timed("request", "{id}")]
async fn request(id: u64) {
    auth(id % 1000).await;
    info!("order {id}");
    let mut has_waited = false;
    let wait = |_: &mut Context<'_>| match std::mem::replace(&mut has_waited, true) {
        true => Poll::Ready(()),
        false => Poll::Pending,
    };
    poll_fn(wait).await;
    reply().await;
}

/// Takes how many requests to serve, and how many of them are open at once.
pub fn serve(argument: &str) -> Figures {
    let (count, at_once) = argument.split_once(' ').unwrap();
    let [count, at_once]: [u64; 2] = [count, at_once].map(|it| it.parse().unwrap());
    ringtape::init().unwrap();
    let context = &mut Context::from_waker(Waker::noop());
    assert!(Box::pin(ping()).as_mut().poll(context).is_ready());
    for first in (0..count).step_by(at_once as usize) {
        let mut open = Vec::from_iter((first..first + at_once).map(|id| Box::pin(request(id))));
        while !open.is_empty() {
            open.retain_mut(|request| request.as_mut().poll(context).is_pending());
        }
    }
    Figures::new()
}
