//! Which runs stay, when many programs and their workers share a folder.

use crate::{messages, os, support::*, volume::Volume};
use ringtape::{count, info};
use ringtape_store::folder;
use std::{env, fs, io::Read, os::unix::fs::MetadataExt, path::Path, process};

/// Records its `LABEL`, and ends as the label's first word says.
fn end_as_labelled() {
    ringtape::init().unwrap();
    let label = env::var("LABEL").unwrap();
    info!(target: "label", "{label}");
    match label.split(' ').next().unwrap() {
        "stop" => os::raise(libc::SIGTERM),
        "panic" if KNOWS_EXIT_STATUS => panic!("on purpose"),
        "panic" | "abort" => process::abort(),
        _ => {}
    }
}

fn labels(traces: &Path) -> Vec<String> {
    let words = ["cat", "--filter", "label", traces.to_str().unwrap()];
    let events = Folder::new().json(&words).into_iter().filter(|it| it["kind"] == "event");
    events.map(|it| it["message"].as_str().unwrap().to_owned()).collect()
}

/// Where the tests' executable can be linked under other paths.
struct Installed(tempfile::TempDir);

impl Installed {
    fn new() -> Self {
        Self(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    /// The command line of `program` in the file `folder/server`.
    fn words(&self, program: &Program, folder: &str) -> Vec<String> {
        let (original, link) = (env::current_exe().unwrap(), self.0.path().join(folder));
        if fs::create_dir(&link).is_ok() {
            fs::hard_link(&original, link.join("server")).unwrap();
        }
        let link = link.join("server").to_str().unwrap().to_owned();
        program
            .words()
            .into_iter()
            .map(|it| if original == *it { link.clone() } else { it })
            .collect()
    }
}

fn bytes_in(folder: &Path) -> u64 {
    fs::read_dir(folder).unwrap().map(|it| it.unwrap().metadata().unwrap().blocks() * 512).sum()
}

#[test]
fn routine_stops_evict_no_crash_and_a_bare_clean_spares_crashes() {
    let (ending, folder) = (program(end_as_labelled), Folder::new());
    let run = |label: &str| folder.run(&ending, &[("LABEL", label)]);
    ["stop", "panic 1", "stop", "abort 2"].into_iter().for_each(|label| _ = run(label));
    (3..=10).for_each(|number| _ = run(&format!("stop {number}")));
    let stops = ["stop 5", "stop 6", "stop 7", "stop 8", "stop 9", "stop 10"];
    assert_eq!(labels(folder.path()), [&["panic 1", "abort 2"][..], &stops].concat());

    (11..=20).for_each(|number| _ = run(&format!("panic {number}")));
    let said = folder.ringtape(&["clean"]).succeeded().stderr;
    assert!(said.contains("keeping 7 runs") && said.contains("--crashes"), "{said}");
    let crashes = [11, 15, 16, 17, 18, 19, 20].map(|number| format!("panic {number}"));
    assert_eq!(labels(folder.path()), crashes);
    folder.ringtape(&["clean", "--crashes"]).succeeded();
    assert!(folder.files("rtape").is_empty());
}

#[test]
fn two_programs_of_one_name_do_not_share_a_quota() {
    let ending = program(end_as_labelled);
    let (folder, installed) = (Folder::new(), Installed::new());
    for name in ["shop"].into_iter().chain(["bank"; 8]) {
        finish(folder.command(installed.words(&ending, name)).env("LABEL", name)).succeeded();
    }
    assert_eq!(labels(folder.path()), [&["shop"][..], &["bank"; 6]].concat());
    folder.ringtape(&["clean", "--keep", "1"]).succeeded();
    assert_eq!(labels(folder.path()), ["shop", "bank"]);
}

/// Forks `WORKERS` that each count one job: in turn, or with `AT_ONCE` all alive together.
fn fork_workers() {
    os::watchdog();
    ringtape::init().unwrap();
    info!("parent");
    let (mut have_recorded, recorded) = std::io::pipe().unwrap();
    let (mut may_end, end) = std::io::pipe().unwrap();
    let (mut ends, mut running) = (Some((recorded, end)), Vec::new());
    let is_at_once = env::var_os("AT_ONCE").is_some();
    for number in 0..env::var("WORKERS").unwrap().parse().unwrap() {
        running.push(os::fork(|| {
            info!("worker {}", number as u32);
            count!("jobs");
            drop(ends.take());
            is_at_once.then(|| may_end.read(&mut [0]));
        }));
        running.pop_if(|_| !is_at_once).inspect(|&worker| os::reap(worker));
    }
    let (recorded, end) = ends.unwrap();
    drop(recorded);
    let _ = have_recorded.read(&mut [0]);
    drop(end);
    running.into_iter().for_each(os::reap);
}

#[test]
fn a_parent_and_its_workers_are_one_run() {
    let (forking, folder) = (program(fork_workers), Folder::new());
    for (runs, kept) in [(1, 21), (2, 42), (3, 42)] {
        folder.run(&forking, &[("WORKERS", "20"), ("RINGTAPE_KEEP", "1")]).succeeded();
        assert_eq!(folder.files("rtape").len(), kept, "after {runs} runs");
        let counter = &folder.json(&["stats"])[0]["counters"][0];
        assert_eq!((&counter["total"], &counter["covers"]), (&20.into(), &"run".into()));
    }
    let said = folder.ringtape(&["clean", "--keep", "1"]).succeeded().stderr;
    assert_eq!(folder.files("rtape").len(), 21, "{said}");
    assert!(folder.ringtape(&["cat"]).succeeded().stderr.contains("and 20 forked workers"));
}

#[test]
fn all_workers_count_in_a_containers_shared_memory() {
    let forking = program(fork_workers);
    for (how, workers) in [("AT_ONCE", 24), ("IN_TURN", 100)] {
        let Some(volume) = Volume::new("64m") else { return };
        let mut command = volume.command(&[], forking.words());
        let ended = finish(command.env(how, "1").env("WORKERS", workers.to_string())).succeeded();
        let stats = Folder::new().json(&["stats", volume.traces().to_str().unwrap()]);
        assert_eq!(stats[0]["counters"][0]["total"], workers, "{}", ended.stderr);
        assert_eq!(messages(&Folder::new(), &volume.traces()).len(), workers + 1);
        assert!(bytes_in(&volume.traces()) <= 32 << 20);
    }
}

#[test]
fn a_start_waits_for_its_turn_while_others_take_theirs() {
    let (ending, folder) = (program(end_as_labelled), Folder::new());
    let settings = |label| [("LABEL", label), ("RINGTAPE_KEEP", "1")];
    ["exit 1", "exit 2"].into_iter().for_each(|label| _ = folder.run(&ending, &settings(label)));
    let queue = fs::File::open(folder.path()).unwrap();
    queue.lock().unwrap();
    let mut last = folder.start(&ending, &settings("exit 3"));
    for turn in 0..30 {
        fs::write(folder.join(&turn.to_string()), "").unwrap();
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    queue.unlock().unwrap();
    last.wait();
    // Only a start that has the folder's lock deletes anything.
    assert_eq!(labels(folder.path()), ["exit 2", "exit 3"]);
}

#[test]
fn a_family_that_never_stops_forking_stays_bounded_and_says_what_is_gone() {
    let (forking, folder) = (program(fork_workers), Folder::new());
    folder.run(&forking, &[("WORKERS", "60"), ("RINGTAPE_MAX_SIZE", "4M")]).succeeded();
    assert!(bytes_in(folder.path()) <= 4 << 20);
    let said = folder.ringtape(&["stats"]).succeeded().stderr;
    assert_eq!(said.matches("earlier forked workers were deleted").count(), 1, "{said}");
    assert_eq!(folder.messages().last().unwrap(), "worker 59");
}

#[test]
fn many_programs_never_fill_the_memory_and_evict_no_crash() {
    let ending = program(end_as_labelled);
    for how in ["exit", "abort"] {
        let (Some(volume), installed) = (Volume::new("64m"), Installed::new()) else { return };
        let run = |label: &str| {
            let ended =
                finish(volume.command(&[], installed.words(&ending, label)).env("LABEL", label));
            assert!(!ended.stderr.contains("not recording"), "{}", ended.stderr);
            assert!(bytes_in(&volume.traces()) <= 32 << 20);
        };
        run("abort first");
        run("stop first");
        (0..50).for_each(|number| run(&format!("{how} {number}")));
        let labels = labels(&volume.traces());
        assert_eq!(labels[..2], ["abort first", "stop first"]);
        assert_eq!(labels.last().unwrap(), &format!("{how} 49"));
        assert_eq!(labels.len() == 52, how == "abort", "{labels:?}");
    }
}

#[test]
fn clean_runs_make_way_on_a_full_file_system_and_without_any_the_program_still_starts() {
    let starting = program(|| {
        end_as_labelled();
        (0..3).for_each(|_| info!("more"));
        say(ringtape::path().is_some());
    });
    let (Some(volume), installed) = (Volume::new("16m"), Installed::new()) else { return };
    let run = |label: &str| {
        finish(volume.command(&[], installed.words(&starting, label)).env("LABEL", label))
            .succeeded()
    };
    volume.fill();
    let refused = run("refused");
    assert_eq!(refused.said(), ["false"]);
    let said = refused.stderr;
    assert!(
        said.starts_with("ringtape: not recording: ") && said.contains("No space left"),
        "{said}"
    );
    assert_eq!(said.lines().count(), 1);
    assert!(folder::list(&volume.traces(), b"").unwrap().is_empty());

    volume.free();
    run("earlier");
    volume.fill();
    assert_eq!(run("later").said(), ["true"]);
    volume.free();
    assert_eq!(labels(&volume.traces()), ["later"]);
}

#[test]
fn advice_names_the_limit_that_was_reached() {
    let crowded = program(|| {
        ringtape::init().unwrap();
        info!("first");
        std::thread::spawn(|| ringtape::warm_thread_with(16 << 20)).join().unwrap();
    });
    let advice = |traces: &Path| crate::info(&Folder::new(), traces)["limits_reached"].to_string();
    for setting in ["RINGTAPE_MAX_SIZE", "RINGTAPE_MAX_FILE_SIZE"] {
        let folder = Folder::new();
        folder.run(&crowded, &[(setting, "8M")]).succeeded();
        assert_eq!(
            advice(folder.path()),
            format!("[\"some threads got a smaller ring; raise {setting}\"]")
        );
    }
    let Some(volume) = Volume::new("64m") else { return };
    finish(&mut volume.command(&[], crowded.words())).succeeded();
    assert!(advice(&volume.traces()).contains("follows the size of its file system"));
}
