//! Events that are larger than `max_event_size()`.

use crate::{messages_of, support::*};
use ringtape::{Record, display, info, max_event_size};
use std::{error::Error, fmt};
use tracing_subscriber::layer::SubscriberExt;

const MARK: &str = "…[cut]";

/// The start, the count and the end of a text with one gap.
#[track_caller]
fn around_gap(text: &str) -> (&str, usize, &str) {
    let (start, rest) = text.split_once("…[").unwrap_or_else(|| panic!("no gap in {text}"));
    let (count, end) = rest.split_once(" cut]…").unwrap_or_else(|| panic!("no gap in {text}"));
    (start, count.split(' ').next().unwrap().parse().unwrap(), end)
}

/// Fails unless `text` is `whole` with a counted gap. Returns how many bytes are left.
#[track_caller]
fn kept_of(whole: &str, text: &str) -> usize {
    let (start, gone, end) = around_gap(text);
    assert!(whole.starts_with(start) && whole.ends_with(end), "{text}");
    assert_eq!(start.len() + gone + end.len(), whole.len());
    assert!(start.len().min(end.len()) * 3 >= start.len() + end.len(), "{text}");
    start.len() + end.len()
}

fn statement(columns: usize) -> String {
    format!("SELECT {} FROM orders WHERE id = 7", "größe, ".repeat(columns))
}

#[test]
fn a_long_value_is_cut_between_characters_and_costs_nothing_after_it() {
    let long = |lead| "x".repeat(lead) + &"🎧".repeat(5000) + &"y".repeat(lead);
    let writer = program(|| {
        ringtape::init().unwrap();
        for long in (0..4).map(long) {
            info!("{long}|{}|{}", 42, "short");
            info!("{}|{}|{}", display(&long), 42, "short");
        }
    });
    let folder = Folder::new();
    folder.run(&writer, &[]).succeeded();
    let messages = folder.messages();
    assert_eq!(messages.len(), 8);
    for (index, message) in messages.iter().enumerate() {
        let kept = kept_of(&long(index / 2), message.strip_suffix("|42|short").unwrap());
        assert!((max_event_size() - 32..max_event_size()).contains(&kept));
    }
}

#[test]
fn every_way_to_record_long_text_keeps_its_end_in_every_kind_of_file() {
    #[derive(Debug)]
    struct Failed(std::io::Error);
    impl fmt::Display for Failed {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str(&statement(600))
        }
    }
    impl Error for Failed {
        fn source(&self) -> Option<&(dyn Error + 'static)> {
            Some(&self.0)
        }
    }

    let sql = statement(600);
    let writer = program(|| {
        ringtape::init().unwrap();
        ringtape::bridge::install_log().unwrap();
        let layered = tracing_subscriber::registry().with(ringtape::bridge::tracing_layer());
        tracing::subscriber::set_global_default(layered).unwrap();
        let by_letters = fmt::from_fn(|f| sql.chars().try_for_each(|c| write!(f, "{c}")));
        let failed = Failed(std::io::Error::other("disk full"));
        info!("{sql}");
        info!("{by_letters}");
        info!("{}", std::path::Path::new(&sql).display());
        log::info!("{by_letters}");
        tracing::info!("{sql}");
        ringtape::error!(error = &failed as &dyn Error);
        info!(id = 7, ids = ?Vec::from_iter(0..5000u64), after = 8);
    });
    let folder = Folder::new();
    for file in folder.run_into_each_kind_of_file(&writer) {
        let events = folder.json(&["cat", &file]);
        let message = |at: usize| events[at]["message"].as_str().unwrap();
        (0..5).for_each(|at| assert!(kept_of(&sql, message(at)) > 3000));
        kept_of(&format!("error={sql}: disk full"), message(5));

        let fields = &events[6]["fields"];
        assert_eq!((&fields["id"], &fields["after"]), (&7.into(), &8.into()));
        let ids = fields["ids"].as_array().unwrap();
        let (_, gone, _) = around_gap(ids.iter().find_map(|it| it.as_str()).unwrap());
        assert_eq!((&ids[0], ids.last().unwrap()), (&0.into(), &4999.into()));
        assert_eq!(ids.len() - 1 + gone, 5000);
        assert_eq!(folder.json(&["cat", &file, "--where", "after=8"]).len(), 1);
        assert_eq!(folder.json(&["cat", &file, "--grep", "WHERE id = 7"]).len(), 6);
        let summary = folder.ringtape(&["info", &file]).succeeded().stdout;
        assert!(summary.contains("WHERE id = 7: disk full\n"), "{summary}");
    }
}

/// With 32 bits, the address after such a value lies beyond the last that there is.
#[test]
fn a_value_of_gigabytes_is_cut_like_any_other() {
    const LEN: usize = 3 << 29;
    let writer = program(|| {
        ringtape::init().unwrap();
        let untouched = vec![0u8; LEN];
        (0..2).for_each(|_| info!("{} {}", ringtape::Hex(&untouched), 42));
    });
    let folder = Folder::new();
    folder.run(&writer, &[]).succeeded();
    let message = folder.messages().remove(1);
    let (start, gone, end) = around_gap(message.strip_suffix(" 42").unwrap());
    assert_eq!((start.len() + end.len()) / 2 + gone, LEN);
}

#[test]
fn the_copies_of_a_span_that_outlive_its_ring_keep_its_numbers_and_both_ends_of_its_text() {
    #[derive(Record)]
    struct Client {
        note: Option<String>,
        ports: Vec<u16>,
        account: Option<u64>,
    }

    let writer = program(|| {
        ringtape::init().unwrap();
        let (sql, id) = (statement(600), 4711u64);
        let client = Client { note: Some(statement(50)), ports: vec![80; 99], account: Some(9) };
        drop(ringtape::span!("query", "{sql}|{id}"));
        drop(ringtape::async_span!("fetch", "{sql}|{id}"));
        drop(ringtape::span!("login", "{client:?}|{id}"));
        let _open = ringtape::span!("open", "{sql}|{id}");
        let _in_flight = ringtape::async_span!("in flight", "{sql}|{id}");
        (0..200_000u64).for_each(|i| info!("noise {i}"));
        die();
    });
    let folder = Folder::new();
    folder.run(&writer, &[NO_STORIES]);
    let all = folder.json(&["cat", "--where", "id=4711"]);
    let open = ["open", "in flight"].map(|name| all.iter().find(|it| it["name"] == name).unwrap());
    let worst = |name| folder.json(&["slowest", name, "--where", "id=4711"]).remove(0);
    for span in [&worst("query"), &worst("fetch"), open[0], open[1]] {
        assert_eq!(span["fields"]["id"], 4711, "{span}");
        let sql = span["fields"]["sql"].as_str().unwrap();
        assert!(kept_of(&statement(600), sql) > 60 && sql.ends_with("WHERE id = 7"), "{sql}");
    }
    let login = &worst("login")["fields"];
    assert_eq!((&login["id"], &login["client"]["account"]), (&4711.into(), &9.into()));
    kept_of(&statement(50), login["client"]["note"].as_str().unwrap());
}

#[test]
fn every_length_around_the_limit_is_whole_or_marked() {
    let writer = program(|| {
        ringtape::init().unwrap();
        (4080..4110).for_each(|len| info!("{} {len}", "a".repeat(len)));
    });
    let folder = Folder::new();
    folder.run(&writer, &[]).succeeded();
    let is_whole = |(len, message): (usize, String)| {
        let text = message.strip_suffix(&format!(" {len}")).unwrap();
        text == "a".repeat(len) || kept_of(&"a".repeat(len), text) == 0
    };
    let whole: Vec<bool> = (4080..).zip(folder.messages()).map(is_whole).collect();
    assert_eq!(whole, (4080..4110).map(|len| len + 2 + 3 <= max_event_size()).collect::<Vec<_>>());
}

#[test]
fn large_values_share_the_room_and_small_ones_stay_whole() {
    let (grid, long, medium) = (vec![vec![7u64; 300]; 300], "b".repeat(9000), "c".repeat(500));
    let message = messages_of(|| info!("{grid:?}|{long}|{medium}")).remove(0);
    let [grid, long, kept] = message.split('|').collect::<Vec<_>>()[..] else {
        panic!("{message}")
    };
    assert!(grid.starts_with("[[7, 7, ") && grid.contains(" cut]…") && grid.ends_with(", 7]]"));
    assert!(kept_of(&"b".repeat(9000), long) > 1500);
    assert_eq!(kept, medium);
}

#[test]
fn deep_and_weightless_values_are_cut_too() {
    #[derive(Record)]
    struct Link(Option<Box<Link>>);

    let chain = (0..1000).fold(Link(None), |next, _| Link(Some(Box::new(next))));
    let messages = messages_of(|| {
        info!("{chain:?} {}", 1);
        info!("{:?} {}", vec![vec![(); 9000]; 9000], 2);
    });
    assert!(messages[0].starts_with("Link(Some(Link(") && messages[0].contains(MARK));
    assert!(messages[0].ends_with(") 1") && messages[1].ends_with(", ()]] 2"));
}

#[test]
fn elements_without_bytes_never_make_an_event_unreadable() {
    let writer = program(|| {
        ringtape::init().unwrap();
        (0..3).for_each(|_| ringtape::info!("{:?}", vec![vec![((), ()); 4000]; 7]));
    });
    let folder = Folder::new();
    folder.run(&writer, &[]).succeeded();
    let messages = folder.messages();
    assert!(messages[0].starts_with("[[((), ()), ") && messages == [&*messages[0]; 3]);
}

#[test]
fn small_numbers_take_little_of_the_room() {
    let writer = program(|| {
        ringtape::init().unwrap();
        (0..3).for_each(|_| info!("{:?}", vec![7u64; 2000]));
    });
    let folder = Folder::new();
    folder.run(&writer, &[]).succeeded();
    assert_eq!(folder.messages(), vec![format!("{:?}", [7; 2000]); 3]);
}
