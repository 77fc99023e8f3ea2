//! Warnings and errors from before `init`.

use crate::{
    column,
    severe::{CHATTER, chatter, counts, of_level, on_thread, read_exactly},
    support::*,
};
use ringtape::{debug, error, warn};
use std::thread;

#[test]
fn warnings_from_before_init_keep_their_threads_and_times() {
    let writer = program(|| {
        let port = 80;
        warn!("no config, using port {port}");
        debug!("not recorded yet");
        warn!(target: "muted", "left out by the filter");
        on_thread("loader", || error!("cannot read the cache"));
        thread::sleep(std::time::Duration::from_millis(300));
        ringtape::Config::new().ring_size(32 << 10).filter("debug,muted=off").init().unwrap();
        warn!("started");
        chatter();
    });
    for clock in ["auto", "monotonic", "coarse"] {
        let folder = Folder::new();
        let run = folder.run(&writer, &[("RINGTAPE_CLOCK", clock)]).succeeded();
        assert!(run.stderr.contains("no config"), "{}", run.stderr);
        let records =
            read_exactly(&folder, folder.files("rtape")[0].to_str().unwrap(), 3 + CHATTER);
        let expected = ["no config, using port 80", "cannot read the cache", "started"];
        assert_eq!(column(&records[..3], "message"), expected);
        assert_eq!(
            (&records[0]["tid"], &records[1]["thread"]),
            (&records[2]["tid"], &"loader".into())
        );
        let time = |at: usize| records[at]["time_ns"].as_str().unwrap().parse::<u64>().unwrap();
        assert!(time(2) - time(1) > 295_000_000, "{records:?}");
        assert_eq!(counts(&folder.json(&["info"])[0]).into_values().sum::<u64>(), 3);
    }
}

#[test]
fn after_a_flood_each_site_has_its_count_its_first_and_its_last() {
    let writer = program(|| {
        (0..5000u64).for_each(|id| warn!("retry {id}"));
        (0..3).for_each(|id| error!("giving up {id}"));
        ringtape::init().unwrap();
    });
    let folder = Folder::new();
    folder.run(&writer, &[]).succeeded();
    let records = read_exactly(&folder, folder.files("rtape")[0].to_str().unwrap(), 5003);
    let messages =
        |level| Vec::from_iter(of_level(&records, level).iter().map(|it| &it["message"]));
    let warnings = messages("warn");
    assert!((2000..5000).contains(&warnings.len()));
    assert_eq!([warnings[0], warnings[warnings.len() - 1]], ["retry 0", "retry 4999"]);
    assert_eq!(messages("error"), ["giving up 0", "giving up 2"]);
    assert_eq!(Vec::from_iter(counts(&folder.json(&["info"])[0]).into_values()), [3, 5000]);
}

#[test]
#[allow(unsafe_code)]
fn of_processes_that_fork_the_first_to_record_takes_them() {
    let master = program(|| {
        warn!("before the forks");
        for worker in 0..3 {
            // SAFETY: the child has this thread alone, and the harness's other thread holds no lock.
            if unsafe { libc::fork() } == 0 {
                warn!("worker {worker}");
                ringtape::init().unwrap();
                die();
            }
            // SAFETY: it may be given no place for the status.
            unsafe { libc::wait(std::ptr::null_mut()) };
        }
        warn!("after the forks");
        ringtape::init().unwrap();
    });
    let folder = Folder::new();
    folder.run(&master, &[]).succeeded();
    let all = folder.ringtape(&["cat", ".", "--format", "message"]).succeeded().stdout;
    assert_eq!(all, "before the forks\nworker 0\nworker 1\nworker 2\nafter the forks\n");
}
