//! `bisect`

use crate::support::*;
use ringtape::debug_counter::should_execute;
use std::env;

/// Makes 100 rewrites, of which number `BAD` goes wrong in the way that `HOW` says.
fn optimiser() {
    let bad: u32 = env::var("BAD").unwrap().parse().unwrap();
    let mut is_wrong = bad == 0;
    assert!(!should_execute("other") || env::var("OTHER_IS_OFF").is_err());
    for number in 1..=100 {
        if should_execute("fold-add") && number == bad {
            match &*env::var("HOW").unwrap() {
                "crash" => die(),
                "hang" => std::thread::sleep(std::time::Duration::from_secs(600)),
                _ => is_wrong = true,
            }
        }
    }
    std::process::exit(is_wrong.into());
}

fn bisect(program: &Program, options: &[&str], variables: &[(&str, &str)]) -> Finished {
    let folder = Folder::new();
    let mut command = folder.ringtape_command(&[&["bisect"], options, &["--"]].concat());
    finish(command.args(program.words()).envs(variables.iter().copied()))
}

#[test]
fn it_finds_the_first_bad_execution_in_few_runs() {
    let program = program(optimiser);
    for (bad, how) in [
        ("1", "exit"),
        ("37", "exit"),
        ("100", "exit"),
        ("1", "crash"),
        ("63", "crash"),
        ("64", "crash"),
    ] {
        let found = bisect(&program, &["fold-add"], &[("BAD", bad), ("HOW", how)]).succeeded();
        assert!(found.stdout.ends_with(&format!(" {bad}\n")), "{found:?}");
        assert!(found.stderr.lines().count() <= 10, "{found:?}");
    }
}

#[test]
fn the_setting_that_it_prints_reproduces_the_failure_and_keeps_other_tags() {
    let program = program(optimiser);
    let failing = [("BAD", "5"), ("HOW", "exit"), ("OTHER_IS_OFF", "1")];
    let given = ("RINGTAPE_DEBUG_COUNTER", "fold-add-skip=50, other-count=0");
    let found = bisect(&program, &["fold-add"], &[&failing[..], &[given]].concat()).succeeded();
    let setting = found.stdout.split('\'').nth(1).unwrap();
    assert_eq!(setting, "other-count=0,fold-add-skip=0,fold-add-count=5");
    Folder::new().run(&program, &[&failing[..], &[(given.0, setting)]].concat()).exited(1);
}

#[test]
fn a_hang_counts_as_failure_after_the_timeout() {
    let program = program(optimiser);
    let found = bisect(&program, &["fold-add", "--timeout", "5"], &[("BAD", "3"), ("HOW", "hang")]);
    assert!(found.stdout.ends_with(" 3\n") && found.stderr.contains("timed out"), "{found:?}");
}

#[test]
fn it_says_why_there_is_nothing_to_find() {
    let program = program(optimiser);
    for (tag, bad, says) in [
        ("fold-add", "0", "always fails"),
        ("fold-add", "101", "never fails"),
        ("fold", "5", "never reaches"),
    ] {
        let verdict = bisect(&program, &[tag], &[("BAD", bad), ("HOW", "exit")]).exited(1);
        assert!(verdict.stdout.contains(says), "{verdict:?}");
    }
    let absent = Folder::new().ringtape(&["bisect", "tag", "--", "./absent"]).exited(2);
    assert!(absent.stderr.contains("cannot run ./absent"));
}
