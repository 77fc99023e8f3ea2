//! What is gone is shown as gone.

use crate::{
    page::{Html, on_thread, report},
    support::{Folder, program},
};
use ringtape::{error, info, span, warn};
use std::{fs, sync::mpsc, thread, time::Duration};

const SMALL_RING: [(&str, &str); 1] = [("RINGTAPE_RING_SIZE", "64K")];

fn flood() {
    (0..20_000).for_each(|it| info!("filler {}", it));
}

#[test]
fn each_chart_says_what_it_covers() {
    let spans = program(|| {
        ringtape::init().unwrap();
        (0..10_000).for_each(|_| drop(span!("step")));
    });
    let (whole, wrapped) = (Folder::new(), Folder::new());
    whole.run(&spans, &[]).succeeded();
    wrapped.run(&spans, &SMALL_RING).succeeded();
    report(&whole).section("timings").says("Over time whole run");

    let page = report(&wrapped);
    let timings = page.section("timings");
    timings.says("step whole run count 10,000").says("Over time surviving window");
    page.section("events").says("surviving window").says("history begins");
    let info = &wrapped.json(&["info"])[0];
    let (kept, lost) = (&info["events"], &info["lost"]);
    let run = Html(page.section("runs").0.replace(',', ""));
    run.says(&format!("Events kept {kept} Events lost {lost} overwritten"));
    assert_eq!(run.all("rect class=\"gone\"").len(), 1);
}

#[test]
fn a_thread_whose_history_is_gone_does_not_look_idle() {
    let stalled = program(|| {
        ringtape::init().unwrap();
        ringtape::warm_thread();
        let ((go, gone), (ready, readied)) = (mpsc::channel(), mpsc::channel());
        let worker = |name: &str, after: fn(), gone: mpsc::Receiver<()>| {
            let ready = ready.clone();
            let body = move || {
                info!("started");
                ready.send(()).unwrap();
                let _ = gone.recv();
                after();
            };
            thread::Builder::new().name(name.to_owned()).spawn(body).unwrap()
        };
        let (_never, forever) = mpsc::channel();
        let (_quiet, chatty) = (worker("quiet", || {}, forever), worker("chatty", flood, gone));
        readied.iter().take(2).for_each(drop);
        thread::sleep(Duration::from_millis(2));
        drop(span!("stall"));
        thread::sleep(Duration::from_millis(2));
        go.send(()).unwrap();
        chatty.join().unwrap();
    });
    let folder = Folder::new();
    folder.run(&stalled, &SMALL_RING).succeeded();
    let lanes = &report(&folder).section("slowest").all("div class=\"lanes\"")[0];
    lanes.says("chatty history gone").says("quiet recorded nothing");
    assert_eq!(lanes.all("rect class=\"gone\"").len(), 1);
}

#[test]
fn when_the_worst_spans_are_overwritten_the_worst_that_survive_are_added() {
    let early = program(|| {
        ringtape::init().unwrap();
        for _ in 0..5 {
            let _span = span!("step", "early");
            thread::sleep(Duration::from_millis(200));
        }
        flood();
        drop(span!("step", "late"));
    });
    let folder = Folder::new();
    folder.run(&early, &SMALL_RING).succeeded();
    let section = report(&folder).section("slowest");
    section.all("details class=\"span\"")[0].says("early").says("history is missing");
    section.all("details class=\"span\" open")[0].says("late");
}

#[test]
fn early_alarms_outlast_the_cap_on_events() {
    let noisy = program(|| {
        ringtape::init().unwrap();
        for number in 0..1000 {
            warn!("retry {}.", number);
            if number == 500 {
                on_thread("disk", || error!("the real cause"));
            }
        }
        flood();
    });
    let folder = Folder::new();
    folder.run(&noisy, &[]).succeeded();
    let events = report(&folder).section("events");
    events
        .says("Only the last 1,500 events")
        .says("Of 1,000 warnings")
        .says("Earlier events are left out");
    events.says("retry 0.").says("retry 999.").never_says("retry 500.").says("the real cause");
    events.says("filler 19999").says("filler 18500").never_says("filler 18499");
}

#[test]
fn damage_is_on_the_page_and_in_the_status() {
    let plain = program(|| {
        ringtape::init().unwrap();
        flood();
    });
    let folder = Folder::new();
    folder.run(&plain, &[]).succeeded();
    fs::write(folder.join("other.rtape"), "not a trace").unwrap();
    let finished = folder.ringtape(&["report", "-o", "-", "."]).exited(3);
    assert!(finished.stderr.contains("other.rtape"), "{}", finished.stderr);
    Html(finished.stdout).says("The trace is damaged").says("other.rtape").says("filler 19999");
}
