//! What is gone is shown as gone.

use crate::{
    page::{Html, on_thread, report},
    support::{Folder, NO_STORIES, program},
};
use ringtape::{error, info, span, warn};
use std::{fs, sync::mpsc, thread, time::Duration};

const SMALL_RING: [(&str, &str); 2] = [("RINGTAPE_RING_SIZE", "64K"), NO_STORIES];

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
    timings.says("step whole run count 10,000").says("Over time part of the run");
    page.section("events").says("part of the run").says("history begins");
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
    // The search finds a slow span by its id, though its own records are gone.
    let id = folder.json(&["slowest", "step"])[0]["span_id"].as_str().unwrap().to_owned();
    section.all("code class=\"id\"")[0].says(&id);
    let rows = report(&folder).section("events").all("tr data-level");
    assert!(rows.iter().any(|row| row.text().contains("step: early") && row.text().ends_with(&id)));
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
    events.says("Only the last 1,500 events").says("The last 1,500 events begin here");
    events.says("retry 99. 800 warnings left out, from here to").never_says("retry 100.");
    events.says("retry 0.").says("retry 999.").never_says("retry 500.").says("the real cause");
    events.says("filler 19999").says("filler 18500").never_says("filler 18499");
}

#[test]
fn each_gap_among_kept_warnings_has_its_count() {
    let noisy = program(|| {
        ringtape::init().unwrap();
        for number in 0..309 {
            warn!("retry {number}.");
            (0..10).for_each(|_| info!("filler"));
        }
        flood();
    });
    let folder = Folder::new();
    folder.run(&noisy, &SMALL_RING).succeeded();
    let events = report(&folder).section("events");
    let warnings = events.all("tr class=\"warn\" data-level=\"3\"").len();
    events.says("109 warnings left out").says("109 marks, for 1,090 lost events, left out");
    assert_eq!(warnings, 200);
    // A condition chooses among all warnings, and not among those that the page had room for.
    let chosen = folder.ringtape(&["report", "-o", "-", "--where", "number=150"]).succeeded();
    Html(chosen.stdout).section("events").says("retry 150.").never_says("warnings left out");
}

#[test]
fn a_filtered_snapshot_is_not_called_whole() {
    let mixed = program(|| {
        ringtape::init().unwrap();
        for id in 0..20 {
            let _span = span!("step", "{id}");
            warn!("slow {id}");
        }
        error!("failed");
    });
    let folder = Folder::new();
    folder.run(&mixed, &[]).succeeded();
    folder.ringtape(&["snapshot", "--where", "id=7", "-o", "part.rtar"]).succeeded();
    let page = Html(folder.ringtape(&["report", "-o", "-", "part.rtar"]).succeeded().stdout);
    for section in ["runs", "slowest", "events"] {
        page.section(section).never_says("whole run");
    }
    page.section("timings").says("step whole run count 20").says("Over time part of the run");
    let text = folder.ringtape(&["info", "part.rtar"]).succeeded().stdout;
    assert!(text.contains("a filtered snapshot") && !text.contains("whole run"), "{text}");
}

#[test]
fn a_hole_between_two_snapshots_is_shown() {
    let steady = program(|| {
        ringtape::init().unwrap();
        let steps = |count| (0..count).for_each(|_| drop(span!("step")));
        steps(100);
        ringtape::snapshot("early.rtar").unwrap();
        steps(10_000);
    });
    let folder = Folder::new();
    folder.run(&steady, &SMALL_RING).succeeded();
    let page = report(&folder);
    let lost = folder.json(&["info", "."])[0]["lost"].to_string();
    Html(page.section("events").0.replace(',', ""))
        .says("cover 2 stretches")
        .says(&format!("{lost} records went missing"));
    let timings = page.section("timings");
    assert_eq!(timings.says("Over time part of the run").all("rect class=\"gone\"").len(), 1);
    Html(folder.ringtape(&["info", "."]).succeeded().stdout).says("covers 2 stretches of");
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
