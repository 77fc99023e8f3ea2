//! What `info` and the page lead with after a crash, from whole files and from those that are cut off.

use crate::{
    page::Html,
    support::{Folder, die, program, skips},
};
use ringtape::{info, timed};
use serde_json::json;
use std::{
    fs,
    future::poll_fn,
    task::{Context, Poll, Waker},
};

#[inline(never)]
fn settle_the_books() {
    std::process::abort();
}

/// It crashes when it is polled a second time.
#[timed("charge", "id={id}")]
async fn charge(id: u64) {
    let mut is_first = true;
    poll_fn(|_| if std::mem::take(&mut is_first) { Poll::Pending } else { Poll::Ready(()) }).await;
    settle_the_books();
}

#[timed("checkout", "id={id}")]
async fn checkout(id: u64) {
    charge(id).await;
}

/// Twenty requests are in flight, and the ring has wrapped since they began. Number 13 crashes.
fn shop() {
    ringtape::Config::new().ring_size(64 << 10).init().unwrap();
    let _connection = ringtape::async_span!("connection");
    let mut context = Context::from_waker(Waker::noop());
    let mut requests = Vec::from_iter((0..20).map(|id| Box::pin(checkout(id))));
    requests.iter_mut().for_each(|request| _ = request.as_mut().poll(&mut context));
    (0..20_000).for_each(|_| info!("noise {}", fastrand::u64(..)));
    _ = requests[13].as_mut().poll(&mut context);
}

fn page(folder: &Folder, file: &str) -> Html {
    Html(folder.ringtape(&["report", "-o", "-", file]).stdout)
}

#[test]
fn a_crash_names_the_programs_function_and_the_request() {
    let crashing = program(shop);
    if skips("TEST_STATIC", "musl has no unwind tables") {
        return;
    }
    let folder = Folder::new();
    folder.run(&crashing, &[]);
    folder.ringtape(&["snapshot", "-o", "copy.rtar"]).succeeded();
    let info = &folder.json(&["info", "copy.rtar"])[0];
    let names = [("charge", 20), ("checkout", 20), ("connection", 1)];
    assert_eq!(
        info["open_async_names"],
        json!(names.map(|(name, count)| json!({ "name": name, "count": count })))
    );
    let open = info["open_async"].as_array().unwrap().iter();
    let ids = Vec::from_iter(
        open.filter(|it| it["fields"]["id"] == 13).map(|it| it["span_id"].as_str().unwrap()),
    );
    assert_eq!((ids.len(), &info["ended_in"]), (2, &json!(ids)));

    let text = folder.ringtape(&["info", "copy.rtar"]).succeeded().stdout;
    let screen = Vec::from_iter(text.lines().take(24).flat_map(str::split_whitespace)).join(" ");
    let screen = Html(screen.replace('<', "&lt;"));
    let ending = ", in report::crashes::settle_the_books at ";
    screen.says(ending).never_says("pthread_kill");
    screen.says("in flight 41 async spans: 20 charge, 20 checkout, 1 connection");
    screen.says(&format!("crashed in checkout: id=13 [{}] charge: id=13 [{}]", ids[0], ids[1]));
    assert!(text.contains("id=13  <- crashed in this") && text.contains("and 32 more"), "{text}");
    let all = folder.ringtape(&["info", "--all-spans", "copy.rtar"]).succeeded().stdout;
    assert!((0..20).all(|id| all.contains(&format!("checkout: id={id}"))), "{all}");
    let last = folder.ringtape(&["cat", "--last", "1", "copy.rtar"]).succeeded().stdout;
    assert!(last.lines().any(|line| line.contains("DEATH") && line.contains(ending)), "{last}");

    let page = page(&folder, folder.files("rtape")[0].to_str().unwrap());
    let run = page.section("runs");
    run.all("h3")[0].says(ending);
    run.never_says("pthread_kill").says("In flight: 41 async spans: 20 charge, 20 checkout");
    run.says(&format!("crashed in checkout: id=13 {}", ids[0]));
    let lists = run.all("details class=\"in-flight\"");
    lists[1].says("20 checkout").says("crashed in one").says("id=0").says("id=19");
    lists[2].says("1 connection").never_says("crashed");
    page.section("events").says(&format!("id=13 (never ended) {}", ids[1]));
}

#[test]
fn a_snapshot_that_is_cut_off_keeps_its_ending_and_claims_no_counts() {
    let failing = program(|| {
        ringtape::init().unwrap();
        (0..20_000).for_each(|_| info!("noise {}", fastrand::u64(..)));
        ringtape::fatal!("the key is {}", 4711);
    });
    let killed = program(|| {
        ringtape::init().unwrap();
        (0..20_000).for_each(|_| info!("noise {}", fastrand::u64(..)));
        die();
    });
    let cut = |folder: &Folder, options: &[&str], length: fn(usize) -> usize| {
        folder.ringtape(&[&["snapshot", "-o", "cut.rtar"], options].concat()).succeeded();
        let bytes = fs::read(folder.join("cut.rtar")).unwrap();
        fs::write(folder.join("cut.rtar"), &bytes[..length(bytes.len())]).unwrap();
        let text = folder.ringtape(&["info", "cut.rtar"]).exited(3).stdout;
        let run = page(folder, "cut.rtar").section("runs");
        run.says("Events lost unknown").says("is cut off").never_says("still running");
        assert!(text.contains("an unknown number lost") && text.contains("is cut off"), "{text}");
        assert!(!text.contains("none lost") && !text.contains("still running"), "{text}");
        let info = folder.ringtape(&["info", "--format", "json", "cut.rtar"]).json().remove(0);
        assert_eq!((&info["cut_off"], &info["covers"]), (&json!(true), &json!("window")));
        fs::remove_file(folder.join("cut.rtar")).unwrap();
        info["ending"].as_str().unwrap().to_owned()
    };
    let folder = Folder::new();
    folder.run(&failing, &[]);
    let ending = cut(&folder, &[], |length| length / 2);
    assert!(
        ending.starts_with("aborted by fatal!") && ending.ends_with("the key is 4711"),
        "{ending}"
    );
    for options in [&["--redact"][..], &["--grep", "noise"]] {
        let ending = cut(&folder, options, |length| length - 1);
        assert!(ending.starts_with("aborted by fatal!") && !ending.contains("key"), "{ending}");
    }
    let folder = Folder::new();
    folder.run(&killed, &[]);
    assert!(cut(&folder, &[], |length| length / 2).starts_with("was killed"));
}

#[test]
fn an_archive_that_is_cut_off_leaves_the_ending_unknown() {
    let failing = program(|| {
        ringtape::init().unwrap();
        for _ in 0..4 {
            (0..1000).for_each(|_| info!("noise {}", fastrand::u64(..)));
            ringtape::flush().unwrap();
        }
        std::process::exit(1);
    });
    let folder = Folder::new();
    folder.run(&failing, &[("RINGTAPE_ARCHIVE", "run.rtar")]);
    folder.files("rtape").iter().for_each(|ring| fs::remove_file(ring).unwrap());
    let bytes = fs::read(folder.join("run.rtar")).unwrap();
    fs::write(folder.join("run.rtar"), &bytes[..bytes.len() * 5 / 8]).unwrap();
    let text = folder.ringtape(&["info", "run.rtar"]).exited(3).stdout;
    assert!(text.contains("it may have ended, but the file is cut off"), "{text}");
    assert!(!text.contains("none lost"), "{text}");
}

#[test]
fn the_time_zone_is_named() {
    let plain = program(|| ringtape::init().unwrap());
    let folder = Folder::new();
    folder.run(&plain, &[]).succeeded();
    for (zone, name) in [("UTC", "UTC"), ("IST-5:30", "UTC+05:30")] {
        let run = |words: &[&str]| {
            Html(crate::support::finish(folder.ringtape_command(words).env("TZ", zone)).stdout)
        };
        run(&["info"]).says(&format!("time zone {name} "));
        run(&["report", "-o", "-"]).says(&format!("times are in {name} "));
    }
}

#[test]
fn an_open_span_of_tracing_has_one_id_everywhere() {
    use tracing_subscriber::layer::SubscriberExt;
    let hung = program(|| {
        ringtape::init().unwrap();
        let subscriber = tracing_subscriber::registry().with(ringtape::bridge::tracing_layer());
        tracing::subscriber::set_global_default(subscriber).unwrap();
        let _request = tracing::info_span!("request").entered();
        tracing::info!("waiting");
        die();
    });
    let folder = Folder::new();
    folder.run(&hung, &[]);
    let id = folder.json(&["cat"]).pop().unwrap()["span_id"].take();
    assert_eq!(folder.json(&["info"])[0]["open_async"][0]["span_id"], id);
    let page = page(&folder, ".");
    let id = id.as_str().unwrap();
    page.section("runs").all("details class=\"in-flight\"")[0].says(&format!("{id} request"));
    let cells = page.section("events").all("td class=\"id");
    assert_eq!(Vec::from_iter(cells.iter().map(Html::text)), [id, id]);
}
