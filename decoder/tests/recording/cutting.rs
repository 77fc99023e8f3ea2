//! Events that are larger than `max_event_size()`.

use crate::{messages_of, support::*};
use ringtape::{Record, display, info, max_event_size};

const MARK: &str = "…[cut]";

#[test]
fn a_long_value_is_cut_between_characters_and_costs_nothing_after_it() {
    let writer = program(|| {
        ringtape::init().unwrap();
        for lead in 0..4 {
            let long = "x".repeat(lead) + &"🎧".repeat(5000);
            info!("{long}|{}|{}", 42, "short");
            info!("{}|{}|{}", display(&long), 42, "short");
        }
    });
    let folder = Folder::new();
    folder.run(&writer, &[]).succeeded();
    let messages = folder.messages();
    assert_eq!(messages.len(), 8);
    for message in messages {
        let kept = message.strip_suffix(&format!("🎧{MARK}|42|short")).unwrap();
        assert!((max_event_size() - 32..max_event_size()).contains(&kept.len()));
    }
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
        assert!(text.ends_with(MARK) || text.len() == len);
        !text.ends_with(MARK)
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
    assert!(grid.starts_with("[[7, 7, ") && grid.ends_with(&format!("{MARK}]")));
    assert!(long.len() > 1500 && long.ends_with(MARK));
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
    assert!(messages[0].ends_with(") 1") && messages[1].ends_with(&format!("{MARK}] 2")));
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
