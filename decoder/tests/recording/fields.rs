//! Fields beside the message: what becomes of them in a trace.

use crate::{column, support::*};
use ringtape::{Level, info};
use serde_json::json;
use std::net::Ipv4Addr;

#[derive(ringtape::Record)]
struct Frame {
    len: u16,
}

#[ringtape::timed("settle", id, %peer, "step {}", 1)]
fn settle(id: u64, peer: Ipv4Addr) {}

#[ringtape::timed(level = Level::Warn, id, half = id / 2)]
fn unnamed(id: u64) {}

#[test]
fn fields_are_typed() {
    let writer = program(|| {
        ringtape::init().unwrap();
        let (peer, frame) = (Ipv4Addr::LOCALHOST, Frame { len: 9 });
        for id in 0..3u64 {
            let px = 100.5 + id as f64;
            info!(id, order.qty = id * 2, %peer, ?frame, limit = id.checked_sub(2), "filled {px}");
            info!(px, id; "quote");
            info!(id = "field", "argument {id}");
            drop(ringtape::span!("match", id, side = "buy"));
            drop(ringtape::async_span!(Level::DEBUG, "wait", id:% = id; "for {}", 1));
            settle(id, peer);
            unnamed(id);
        }
    });
    let folder = Folder::new();
    folder.run(&writer, &[]).succeeded();
    let found = folder.json(&["cat", "--where", "id=2"]);
    assert_eq!(
        column(&found, "message"),
        [
            "filled 102.5 id=2 order.qty=4 peer=127.0.0.1 frame=Frame { len: 9 } limit=0",
            "quote px=102.5 id=2",
            "id=2 side=\"buy\"",
            "for 1 id=2",
            "step 1 id=2 peer=127.0.0.1",
            "id=2 half=1",
        ]
    );
    assert_eq!(column(&found, "level"), ["info", "info", "info", "debug", "info", "warn"]);
    let fields = json!({
        "px": 102.5, "id": 2, "order.qty": 4, "peer": "127.0.0.1", "frame": { "len": 9 }, "limit": 0,
    });
    assert_eq!(found[0]["fields"], fields);
    let first = folder.json(&["cat", "--where", "order.qty<1", "--where", "frame.len=9"]);
    assert!(column(&first, "message").concat().ends_with("Frame { len: 9 }"), "{first:?}");
    let clashing = folder.json(&["cat", "--where", "id=field"]);
    assert_eq!(column(&clashing, "message")[1], "argument 1 id=\"field\"");
    assert_eq!(folder.json(&["hist", "quote", "--field", "px"])[0]["count"], 3);
}

#[test]
fn a_target_from_a_variable_is_filtered_and_bounded() {
    let writer = program(|| {
        ringtape::Config::new().filter("info,peer::1=off,peer::2=trace").init().unwrap();
        for peer in (0..3).chain(0..3) {
            ringtape::debug!(target: &format!("peer::{peer}"), "debug");
            ringtape::log!(target: &format!("peer::{peer}"), std::hint::black_box(Level::Warn), "warn");
        }
        (0..300).for_each(|index| info!(target: &index.to_string(), "many"));
    });
    let folder = Folder::new();
    folder.run(&writer, &[]).succeeded();
    let targets = column(&folder.json(&["cat"]), "target");
    assert_eq!(targets[..6], ["peer::0", "peer::2", "peer::2"].repeat(2));
    assert_eq!(targets[6..262], Vec::from_iter((0..256).map(|index| index.to_string())));
    assert_eq!(targets[262..], [module_path!(); 44]);
}
