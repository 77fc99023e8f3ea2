//! Fails if a hot path takes more x86-64 instructions than its budget. It needs `valgrind`:
//! `cargo run --release -p ringtape-instructions`.

use ringtape::{AsyncSpan, InSpan, SpanFuture};
use std::{
    cell::RefCell,
    env,
    error::Error,
    fs,
    future::{Pending, pending},
    hint::black_box,
    ops::Range,
    pin::pin,
    process::{Command, ExitCode},
    sync::{Barrier, LazyLock},
    task::{Context, Waker},
    thread,
    time::{Duration, Instant},
};
use tracing_subscriber::layer::SubscriberExt;

const CALLS: u64 = 200_000;
/// Each call of this path follows a pause, so it makes fewer.
const COLD: &str = "cold span";
const COLD_CALLS: u64 = 400;

const HOUR: Duration = Duration::from_secs(3600);

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

thread_local! {
    static ENTERED: RefCell<AsyncSpan> = ringtape::async_span!("queued").into();
    static POLLED: RefCell<SpanFuture<Pending<()>>> = pending().in_span(ringtape::async_span!("wait")).into();
}

/// A name, a budget for one call with its loop, and the loop, which takes a number for each call.
type Path = (&'static str, f64, fn(Range<u64>));

/// Makes paths of the bodies of their loops.
macro_rules! paths {
    ($i:ident; $($name:literal, $budget:literal: $work:expr;)*) => {
        [$(($name, $budget, (|calls| calls.for_each(|#[allow(unused_variables)] $i: u64| $work)) as fn(Range<u64>))),*]
    };
}

/// `span!` in crates of other shapes than this one.
const OTHER_CRATES: [Path; 3] = [
    ("library span", 170.0, library::spans),
    ("generic span", 170.0, library::generic_spans),
    ("many spans", 170.0, many_sites::spans),
];

#[ringtape::timed("match", "order {id}")]
fn timed_function(id: u64) -> u64 {
    black_box(id)
}

#[ringtape::timed("request", "{id}")]
async fn timed_future(id: u64) -> u64 {
    black_box(id)
}

fn main() -> Result<ExitCode, Box<dyn Error + Send + Sync>> {
    let paths = paths! { i;
        "disabled site", 9.0: ringtape::trace!("{i}");
        "standard event", 60.0: ringtape::info!("EV a={} b={} c={}", i, 3 * i, i as f64 * 0.25);
        "standard warning", 186.0: ringtape::warn!("EV a={} b={} c={}", i, 3 * i, i as f64 * 0.25);
        "fixed string", 90.0: ringtape::info!("{} {}", i as u32, black_box("XNYS:ACME-2026-12-C-0105"));
        "three strings", 154.0: ringtape::info!("{i} {} {} {}", black_box("alice"), black_box("/api/orders/recent"), black_box("curl/8.5.0"));
        "count", 19.0: ringtape::count!("orders", i);
        "histogram", 42.0: ringtape::histogram!("size", i % 4096);
        "span", 170.0: drop(ringtape::span!("match", "order {i}"));
        "bare event", 43.0: ringtape::info!("tick");
        "bare span", 165.0: drop(ringtape::span!("tick"));
        "labelled span", 300.0: drop(ringtape::span!("fill", labels: (at = black_box("XNYS")), "{i}"));
        "timed function", 195.0: _ = black_box(timed_function(i));
        "async span", 430.0: ringtape::async_span!("request", "{i}").finish();
        "timed future", 620.0: _ = black_box(pin!(timed_future(i)).poll(&mut Context::from_waker(Waker::noop())));
        "filtered span", 149.0: drop(ringtape::span!(level: ringtape::Level::Trace, "tick"));
        "deadline span", 370.0: drop(ringtape::span!("cycle", start: *START, deadline: HOUR, "order {i}"));
        "polled span", 205.0: POLLED.with_borrow_mut(|it| _ = black_box(pin!(it).poll(&mut Context::from_waker(Waker::noop()))));
        "entered span", 306.0: ENTERED.with_borrow_mut(|span| drop(span.enter()));
        "function span", 185.0: library::one_span(i);
        "cold span", 340.0: { thread::sleep(std::time::Duration::from_millis(1)); drop(ringtape::span!("match", "order {i}")) };
        "tracing event", 425.0: tracing::info!(a = i, b = 3 * i, "filled");
        "log record", 660.0: log::info!("order {i}");
        "ringless event", 220.0: ringtape::info!("EV a={} b={} c={}", i, 3 * i, i as f64 * 0.25);
        "refused count", 130.0: ringtape::count!("orders", i);
        "unlisted span", 610.0: drop(ringtape::async_span!("request", "{i}"));
    };
    let paths = [&paths[..], &OTHER_CRATES].concat();
    if let [index, calls] = &env::args().skip(1).collect::<Vec<_>>()[..] {
        let (name, _, path) = paths[index.parse::<usize>()?];
        start_for(name)?;
        path(1_000_000..1_000_000 + calls.parse::<u64>()?);
        return Ok(ExitCode::SUCCESS);
    }
    let mut status = ExitCode::SUCCESS;
    for (index, (name, budget, _)) in paths.into_iter().enumerate() {
        let calls = if name == COLD { COLD_CALLS } else { CALLS };
        let twice = thread::spawn(move || count(index, 2 * calls));
        let (once, twice) = (count(index, calls), twice.join().expect("counting does not panic"));
        // The difference leaves out all that is done once.
        let each = (twice? - once?) / calls as f64;
        println!("{name:<16}{each:>7.1} instructions, of {budget}");
        if each > budget {
            status = ExitCode::FAILURE;
        }
    }
    Ok(status)
}

/// The instructions of a whole process that takes one path `calls` times.
fn count(index: usize, calls: u64) -> Result<f64, Box<dyn Error + Send + Sync>> {
    let folder =
        env::temp_dir().join(format!("ringtape-instructions-{}-{calls}", std::process::id()));
    fs::create_dir(&folder)?;
    let status = Command::new("valgrind")
        .args(["--quiet", "--tool=callgrind", "--callgrind-out-file=counts"])
        .arg(env::current_exe()?)
        .args([index.to_string(), calls.to_string()])
        .current_dir(&folder)
        .env("RINGTAPE_DIR", &folder)
        .status();
    let counts = fs::read_to_string(folder.join("counts"));
    fs::remove_dir_all(&folder)?;
    if !status.map_err(|cause| format!("cannot run valgrind: {cause}"))?.success() {
        return Err("the measured process failed".into());
    }
    let counts = counts?;
    let total = counts.lines().find_map(|line| line.strip_prefix("summary: "));
    Ok(total.ok_or("callgrind wrote no summary")?.trim().parse()?)
}

/// Starts recording. For a path that finds no room, it uses that room up.
fn start_for(path: &str) -> Result<(), ringtape::Error> {
    let config = ringtape::Config::new();
    match path {
        "ringless event" => {
            config.ring_size(32 << 10).max_file_size(512 << 10).init()?;
            let warmed = &*Box::leak(Box::new(Barrier::new(2)));
            for _ in 0..16 {
                thread::spawn(|| (ringtape::warm_thread(), warmed.wait(), thread::park()));
                warmed.wait();
            }
        }
        "tracing event" => {
            config.init()?;
            let subscriber = tracing_subscriber::registry().with(ringtape::bridge::tracing_layer());
            tracing::subscriber::set_global_default(subscriber).expect("it is the first");
        }
        "log record" => config.init().and_then(|()| ringtape::bridge::install_log())?,
        "refused count" => config.totals_size(0).init()?,
        "unlisted span" => {
            config.init()?;
            plant_outliers();
            (0..5000).for_each(|_| std::mem::forget(ringtape::async_span!("open")));
        }
        _ => {
            config.init()?;
            if path.contains("span") || path.contains("timed") {
                plant_outliers();
            }
        }
    }
    Ok(())
}

/// Gives each name its worst spans, so that those which are counted are quick ones. Otherwise a few
/// of them, as chance has it, would be among the worst and have their stories saved.
fn plant_outliers() {
    use ringtape::span;
    // Longer than any span that begins at `START`.
    let long_ago = *START - HOUR / 2;
    let one_of_each = |_| {
        (
            span!("match"),
            span!("cycle", start: long_ago),
            span!("tick"),
            span!("fill"),
            span!("request"),
        )
    };
    let _open = Vec::from_iter((0..18).map(one_of_each));
    thread::sleep(Duration::from_millis(100));
}
