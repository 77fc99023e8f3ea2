//! The async spans that are open when a program hangs or dies.

use crate::{SMALL_RING, has, object, support::*, text};
use ringtape::{async_span, info};
use serde_json::Value;

fn open_ids(info: &Value) -> Vec<u64> {
    let open = info["open_async"].as_array().unwrap().iter();
    open.filter_map(|it| it["fields"]["id"].as_u64()).collect()
}

#[test]
fn a_hung_request_outlives_the_ring_and_its_thread() {
    let service = program(|| {
        ringtape::init().unwrap();
        let _connections = Vec::from_iter((0..30).map(|peer| async_span!("connection", "{peer}")));
        let _hung =
            std::thread::spawn(|| async_span!("request", "id={id} {path}", id = 7, path = "/slow"))
                .join();
        for id in 100..20_000 {
            drop(async_span!("request", "id={id}"));
            info!("chatter");
        }
        say("hanging");
        pause();
    });
    let folder = Folder::new();
    let mut running = folder.start(&service, &[SMALL_RING]);
    running.hear();
    let check = |files: &[&str]| {
        let info = object(&folder, &[&["info"], files].concat());
        assert_eq!((open_ids(&info), info["open_async"].as_array().unwrap().len()), (vec![7], 31));
        assert_eq!(info["open_async"][0]["message"], "0");
        let printed = text(&folder, &[&["info"], files].concat());
        has(&printed, "31 async spans: 30 connection, 1 request");
        has(&printed, "request: id=7 /slow and 27 more");
        has(&text(&folder, &[&["cat", "--where", "id=7"], files].concat()), "request: id=7 /slow");
        let id = info["open_async"][30]["span_id"].as_str().unwrap();
        has(&text(&folder, &[&["cat", "--span", id], files].concat()), "request: id=7 /slow");
    };
    check(&[]);
    running.kill();
    check(&[]);
    has(&folder.ringtape(&["hist", "request"]).stderr, "not counted: 1 span without an end");
    folder.ringtape(&["snapshot", "--redact", "-o", "bare.rtar"]).succeeded();
    let bare = object(&folder, &["info", "bare.rtar"]);
    assert!(
        bare["open_async"].as_array().unwrap().len() == 31 && !bare.to_string().contains("/slow")
    );
    folder
        .ringtape(&["snapshot", "-o", "copy.rtar", folder.files("rtape")[0].to_str().unwrap()])
        .succeeded();
    check(&["copy.rtar"]);
}

#[test]
fn beyond_the_room_the_oldest_are_kept_and_the_rest_counted() {
    let service = program(|| {
        ringtape::init().unwrap();
        let mut open = Vec::from_iter((0..6000).map(|id| async_span!("request", "{id}")));
        open.truncate(5500);
        die();
    });
    let folder = Folder::new();
    folder.run(&service, &[SMALL_RING]);
    let info = object(&folder, &["info"]);
    let (ids, unlisted) = (open_ids(&info), info["open_async_unlisted"].as_u64().unwrap());
    assert!(
        ids.len() >= 4096 && ids.iter().copied().eq(0..5500 - unlisted),
        "{} and {unlisted}",
        ids.len()
    );
    has(&text(&folder, &["info"]), "that there was no room to keep");
}

#[test]
fn an_archive_of_a_killed_program_has_them() {
    let service = program(|| {
        ringtape::init().unwrap();
        let _hung = async_span!("request", "{id}", id = 7);
        die();
    });
    let folder = Folder::new();
    let words = service.words();
    folder.ringtape(&Vec::from_iter(
        ["record", "-o", "run.rtar", "--"].into_iter().chain(words.iter().map(|it| &**it)),
    ));
    assert_eq!(open_ids(&object(&folder, &["info", "run.rtar"])), [7]);
}
