//! `cat -A`, `-B` and `-C`.

use crate::{support::*, *};
use ringtape::{debug, info, warn};

#[test]
fn the_records_around_matches_are_those_that_grep_would_show() {
    const COUNT: usize = 7000;
    // Some are at the ends, some touch, and some are where the reader cuts its parcels.
    const MATCHES: [usize; 9] = [0, 3, 4, 10, 2047, 2049, 4096, 6990, 6999];
    let program = program(|| {
        ringtape::init().unwrap();
        (0..COUNT).for_each(|number| info!("{number} {hit}", hit = MATCHES.contains(&number)));
    });
    let folder = traced(&program, &[]);
    let expected = |matches: &[usize], before: usize, after: usize| {
        let is_near = |at: &usize| matches.iter().any(|&it| it <= at + before && *at <= it + after);
        let (mut lines, mut last) = (Vec::new(), None);
        for at in (0..COUNT).filter(is_near) {
            lines.extend(last.replace(at).filter(|last| last + 1 < at).map(|_| "--".to_owned()));
            lines.push(at.to_string());
        }
        lines
    };
    let shown = |options: &str| {
        let number = |line: &str| line.rsplit(' ').nth(1).unwrap_or(line).to_owned();
        Vec::from_iter(
            cat(&folder, &Vec::from_iter(options.split(' '))).iter().map(|it| number(it)),
        )
    };
    let cases =
        [("-C 2", 2, 2), ("-A3", 0, 3), ("-B 2100", 2100, 0), ("-C 5 -A 1", 5, 1), ("-C0", 0, 0)];
    for (options, before, after) in cases {
        let expected = expected(&MATCHES, before, after);
        assert_eq!(shown(&format!("--where hit=true {options}")), expected, "{options}");
    }
    assert_eq!(shown("--grep true -C 1"), expected(&MATCHES, 1, 1));
    assert_eq!(shown("--where hit=true -n 2 -B 3000"), expected(&MATCHES[7..], 3000, 0));
    assert_eq!(shown("--grep true -n 1 -C 1"), ["6998", "6999"]);
    assert_eq!(folder.json(&["cat", "--where", "number=10", "-C", "1"]).len(), 3);
    assert_eq!(cat(&folder, &["--where", "number=10", "-A", "1", "--format", "csv"]).len(), 3);
}

#[test]
fn levels_pick_the_matches_unless_values_do() {
    let program = program(|| {
        ringtape::init().unwrap();
        info!("first");
        debug!("detail");
        on_thread("other", || info!("elsewhere"));
        warn!("trouble {code}", code = 5);
        info!("last");
    });
    let folder = traced(&program, &[]);
    let around = |options: &[&str]| messages(&folder, &[options, &["-B", "2"]].concat());
    assert_eq!(around(&["--level", "warn"]), ["detail", "elsewhere", "trouble 5"]);
    assert_eq!(
        around(&["--level", "info", "--where", "code=5"]),
        ["first", "elsewhere", "trouble 5"]
    );
    assert_eq!(
        around(&["--thread", "context*", "--grep", "trou"]),
        ["first", "detail", "trouble 5"]
    );
}
