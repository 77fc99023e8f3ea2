//! What `RINGTAPE_CAUSES` costs: a quick span, a slow one, a context switch, and the example engine.

use crate::{
    job,
    measure::{Figures, figures, median, spin, time},
    plan::Plan,
    programs, system,
};
use ringtape::{Causes, Config};
use std::{
    fs,
    sync::Barrier,
    thread,
    time::{Duration, Instant},
};

/// The last is a control: it shows how far two measurements of the same thing differ.
const MODES: [(&str, Causes); 4] = [
    ("off", Causes::Off),
    ("kernel", Causes::Kernel),
    ("usage", Causes::Usage),
    ("off", Causes::Off),
];
/// Enough to last several of the milliseconds at which a thread leaves a mark.
const QUICK_SPANS: u64 = 100_000;
const SLOW_SPANS: u64 = 100;
const SLOW: Duration = Duration::from_micros(60);
const SWITCHES: u64 = 2000;
const ROUNDS: usize = 7;
const ORDERS: u64 = 200_000;
const ENGINE_ROUNDS: usize = 31;

pub fn plan(plan: &mut Plan) {
    programs::build();
    plan.add(
        4,
        || job::run("causes"),
        |runs| {
            for source in ["kernel", "usage"] {
                let (work, name) =
                    (format!("a quick span, causes from `{source}`"), format!("quick {source}"));
                runs.nanos(work, &name).against_as("quick off", "without").at_most(1.1);
                let (work, name) =
                    (format!("what a slow span costs more, `{source}`"), format!("slow {source}"));
                runs.nanos(work, &name).print();
            }
            runs.nanos("a context switch", "switch off").print();
            runs.nanos("what it costs more, `kernel`", "switch more").print();
        },
    );
    for (is_pinned, how) in [(true, ", matcher on a core of its own"), (false, "")] {
        plan.add(
            1,
            move || engine(is_pinned),
            move |runs| {
                for (source, target) in [
                    ("kernel", is_pinned.then_some(0.97)),
                    ("usage", Some(0.98)),
                    ("off again", None),
                ] {
                    let work = format!("the example engine, causes {source}{how}");
                    let row = runs.amount(work, source, "M orders/s").against_as("off", "without");
                    match target {
                        Some(target) => row.at_least(target),
                        None => row.print(),
                    }
                }
            },
        );
    }
}

/// Each mode's median. They take turns, in changing order, so all meet the same noise.
fn in_turns<const N: usize>(
    rounds: usize,
    mut measure: impl FnMut(usize) -> [f64; N],
) -> [[f64; N]; 4] {
    let mut all = MODES.map(|_| Vec::new());
    for turn in 0..rounds * MODES.len() {
        let mode = (turn + turn / MODES.len()) % MODES.len();
        all[mode].push(measure(mode));
    }
    all.map(|rounds| std::array::from_fn(|at| median(rounds.iter().map(|round| round[at]))))
}

pub fn spans_and_switches(_: &str) -> Figures {
    let core = system::cores()[0];
    let [off, kernel, usage, _] = in_turns(ROUNDS, |mode| {
        Config::new().causes(MODES[mode].1).keep(0).init().unwrap();
        let has_records = || fs::read_to_string("/proc/self/maps").unwrap().contains("perf_event");
        assert_eq!(has_records(), MODES[mode].1 == Causes::Kernel, "perf_event_open is denied");
        let quick = || (0..QUICK_SPANS).for_each(|i| drop(ringtape::span!("match", "order {i}")));
        quick();
        let measured = [time(quick) / QUICK_SPANS as f64, end_of_slow_span(), switch(core)];
        ringtape::shutdown();
        measured
    });
    figures([
        ("quick off", off[0]),
        ("quick kernel", kernel[0]),
        ("quick usage", usage[0]),
        ("slow kernel", kernel[1] - off[1]),
        ("slow usage", usage[1] - off[1]),
        ("switch off", off[2]),
        ("switch more", kernel[2] - off[2]),
    ])
}

fn end_of_slow_span() -> f64 {
    median((0..SLOW_SPANS).map(|_| {
        let span = ringtape::span!("slow");
        spin(SLOW);
        time(|| drop(span))
    }))
}

/// Two threads that record give one core to each other.
fn switch(core: usize) -> f64 {
    let both = Barrier::new(2);
    let take_turns = || {
        system::pin(0, &[core]);
        drop(ringtape::span!("first"));
        both.wait();
        let before = system::context_switches();
        let nanos = time(|| (0..SWITCHES).for_each(|_| _ = both.wait()));
        nanos / (system::context_switches() - before) as f64
    };
    let [first, _] =
        thread::scope(|scope| [(); 2].map(|()| scope.spawn(take_turns)).map(|it| it.join()));
    first.unwrap()
}

fn engine(is_pinned: bool) -> Figures {
    let cores = system::cores();
    let rates = in_turns(ENGINE_ROUNDS, |mode| {
        let memory = job::memory_folder();
        let mut engine = programs::engine(ORDERS, memory.path());
        let mut engine = engine.env("RINGTAPE_CAUSES", MODES[mode].0).spawn().unwrap();
        // The time starts once `init` is over.
        let threads = engine_threads(engine.id());
        let start = Instant::now();
        if let [own, others @ ..] = &cores[..]
            && is_pinned
        {
            for (tid, is_matcher) in threads {
                system::pin(tid, if is_matcher { std::slice::from_ref(own) } else { others });
            }
        }
        assert!(engine.wait().unwrap().success());
        [ORDERS as f64 / 1e6 / start.elapsed().as_secs_f64()]
    });
    figures(["off", "kernel", "usage", "off again"].into_iter().zip(rates.map(|[rate]| rate)))
}

/// Waits until they have all started. Each comes with whether it is the matcher.
fn engine_threads(pid: u32) -> Vec<(u32, bool)> {
    let start = Instant::now();
    loop {
        let tasks = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
        let named = Vec::from_iter(tasks.filter_map(|task| {
            let name = fs::read_to_string(task.path().join("comm")).ok()?;
            Some((task.file_name().to_str()?.parse().ok()?, name))
        }));
        if ["matcher", "publisher"]
            .iter()
            .all(|it| named.iter().any(|(_, name)| name.trim() == *it))
        {
            return named.into_iter().map(|(tid, name)| (tid, name.trim() == "matcher")).collect();
        }
        assert!(start.elapsed().as_secs() < 10, "the engine has not started");
        thread::sleep(Duration::from_micros(100));
    }
}
