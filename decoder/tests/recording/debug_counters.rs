//! Debug counters.

use crate::support::*;
use ringtape::debug_counter::{add, configure, is_active, report, run, should_execute};

fn pattern(tag: &str) -> String {
    (0..6).map(|_| if should_execute(tag) { '1' } else { '0' }).collect()
}

#[test]
fn skip_and_count_choose_the_executions() {
    let writer = program(|| {
        assert!(!is_active());
        configure("a-b-skip=0x2, a-b-count=0b11,, only-count=02,negative-skip=-1,negative-count=0")
            .unwrap();
        add("huge", 1, i64::MAX).unwrap();
        assert!(is_active() && add("a-b", 0, 0).unwrap_err().to_string().contains("\"a-b\""));
        assert_eq!(
            ["a-b", "only", "negative", "huge", "unknown"].map(pattern),
            ["001110", "110000", "111111", "011111", "111111"]
        );
        assert_eq!((run("only", || 1), run("unknown", || 2)), (None, Some(2)));
        let lines = [
            ("a-b", "6,2,3"),
            ("huge", "6,1,9223372036854775807"),
            ("negative", "6,-1,0"),
            ("only", "7,0,2"),
        ];
        let lines = lines.map(|(tag, figures)| format!("{tag:32}: {{{figures}}}\n"));
        assert_eq!(report(), format!("DebugCounter counters:\n{}", lines.concat()));
    });
    Folder::new().run(&writer, &[]).succeeded();
}

#[test]
fn each_mistake_has_its_own_error() {
    for (item, says) in [
        ("t-skip", "no value"),
        ("t-skip=", "no value"),
        ("t-skip=x", "not a number"),
        ("t=1", "`-skip` or `-count`"),
    ] {
        let error = configure(&format!("fine-skip=1,{item}")).unwrap_err().to_string();
        assert!(error.contains(&format!("{item:?}")) && error.contains(says), "{error}");
    }
    assert!(should_execute("fine"));
}

#[test]
fn counts_are_exact_under_threads_and_survive_a_crash() {
    let writer = program(|| {
        assert!(!should_execute("t"));
        let crashes = std::env::var_os("CRASH").is_some();
        if crashes {
            ringtape::init().unwrap();
        }
        let count = || (0..1000).filter(|_| should_execute("t")).count();
        let executed: usize = std::thread::scope(|scope| {
            [(); 4].map(|()| scope.spawn(count)).map(|t| t.join().unwrap())
        })
        .iter()
        .sum();
        assert_eq!(executed, 1500);
        if crashes {
            die();
        }
    });
    let (folder, setting) = (Folder::new(), ("RINGTAPE_DEBUG_COUNTER", "t-skip=100,t-count=1500"));
    let stderr =
        folder.run(&writer, &[setting, ("RINGTAPE_PRINT_DEBUG_COUNTER", "yes")]).succeeded().stderr;
    assert_eq!(stderr, format!("DebugCounter counters:\n{:32}: {{4001,100,1500}}\n", "t"));
    assert_eq!(folder.run(&writer, &[setting, ("CRASH", "1")]).stderr, "");
    assert_eq!(folder.json(&["stats"])[0]["debug_counters"][0]["count"], 4001);
}

#[test]
fn a_program_can_ask_for_the_report_at_exit() {
    let asking = program(|| {
        ringtape::debug_counter::add("t", 1, 2).unwrap();
        ringtape::debug_counter::print_at_exit();
        should_execute("t");
    });
    let stderr = Folder::new().run(&asking, &[]).succeeded().stderr;
    assert_eq!(stderr, format!("DebugCounter counters:\n{:32}: {{1,1,2}}\n", "t"));
}
