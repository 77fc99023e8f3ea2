//! `ls` and `clean`.

use crate::support::*;
use std::fs;

#[test]
fn clean_deletes_finished_ring_files_and_nothing_else() {
    let program = program(|| {
        ringtape::init().unwrap();
        say(std::process::id());
        pause();
    });
    let folder = Folder::new();
    assert!(folder.ringtape(&["ls"]).succeeded().stdout.is_empty());
    let mut live = folder.start(&program, &[]);
    let mut pids = vec![live.hear()];
    pids.extend((0..3).map(|_| folder.run(&program, &[]).said()[0].to_owned()));
    fs::write(folder.join("notes.rtape"), "not a trace").unwrap();
    let listed = || Vec::from_iter(folder.json(&["ls"]).iter().map(|run| run["pid"].to_string()));
    assert_eq!(listed(), pids);
    let table = folder.ringtape(&["ls", "."]).succeeded().stdout;
    assert!(table.lines().nth(1).unwrap().contains(" running ") && table.lines().count() == 5);

    assert_eq!(folder.ringtape(&["clean", "--dry-run"]).succeeded().stdout.lines().count(), 3);
    folder.ringtape(&["clean", "--older-than", "1 hour"]).succeeded();
    assert_eq!(listed(), pids);
    folder.ringtape(&["clean", "--pid", &pids.remove(2)]).succeeded();
    assert_eq!(listed(), pids);
    folder.ringtape(&["clean", "--keep", "1"]).succeeded();
    assert_eq!(listed(), [&*pids[0], &pids[2]]);
    folder.ringtape(&["clean", "."]).succeeded();
    assert_eq!(listed(), pids[..1]);
    assert!(folder.join("notes.rtape").exists());
}
