//! `fork`, daemons and `exec`.

use crate::{info, messages, messages_by_run, os, support::*};
use ringtape::{count, info, span};
use std::{
    fs::{self, File},
    io::Write,
    os::{fd::AsRawFd, unix::process::CommandExt},
    process::{self, Command},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
};

fn step(who: &str) {
    info!("step of {who}");
    count!("steps");
}

#[test]
fn a_child_records_old_and_new_sites_into_its_own_file() {
    let forking = program(|| {
        ringtape::init().unwrap();
        step("parent");
        os::reap(os::fork(|| {
            step("child");
            info!("new in the child");
        }));
        os::reap(os::fork(|| {}));
        info!("new in the parent");
    });
    let folder = Folder::new();
    folder.run(&forking, &[]).succeeded();
    let expected = [["step of child", "new in the child"], ["step of parent", "new in the parent"]];
    assert_eq!(messages_by_run(&folder), expected);
    for file in folder.files("rtape") {
        assert_eq!(folder.json(&["stats", file.to_str().unwrap()])[0]["counters"][0]["total"], 1);
    }
}

#[test]
fn a_childs_end_is_not_its_parents() {
    let forking = program(|| {
        ringtape::init().unwrap();
        let mut open = Some(span!("open across the fork"));
        os::reap(os::fork(|| drop(open.take())));
        os::fork(|| process::abort());
        // SAFETY: it is given no place to write to.
        unsafe { libc::wait(std::ptr::null_mut()) };
        say(ringtape::path().unwrap().display());
        die();
    });
    let folder = Folder::new();
    let ended = folder.run(&forking, &[]);
    let parent = ended.said()[0];
    assert_eq!(info(&folder, parent.as_ref())["ended"], "killed");
    assert!(folder.json(&["cat", parent])[0]["duration_ns"].is_null());
}

#[test]
fn a_child_that_outlives_its_parent_does_not_keep_that_run_alive() {
    let forking = program(|| {
        ringtape::init().unwrap();
        step("parent");
        let path = ringtape::path().unwrap();
        os::fork(|| {
            say(path.display());
            pause();
        });
        die();
    });
    let folder = Folder::new();
    let mut running = folder.start(&forking, &[]);
    let (path, _keeps_the_child) = (running.hear(), running.child.stdin.take());
    running.wait();
    assert_eq!(info(&folder, path.as_ref())["ended"], "killed");
}

/// A site of its own for each `N`.
fn generic_site<const N: usize>() {
    info!("{:?}", [0u8; N]);
}

#[test]
fn forking_while_other_threads_record_register_and_come_and_go() {
    const CHILDREN: usize = 40;
    let forking = program(|| {
        static DONE: AtomicBool = AtomicBool::new(false);
        os::watchdog();
        ringtape::init().unwrap();
        let busy: [fn(); 3] = [
            || step("a busy thread"),
            || thread::spawn(|| step("a short thread")).join().unwrap(),
            || {
                ringtape::set_filter("info").unwrap();
                generic_site::<1>();
                generic_site::<2>();
            },
        ];
        let threads = busy.map(|work| {
            thread::spawn(move || {
                while !DONE.load(Relaxed) {
                    work()
                }
            })
        });
        for child in 0..CHILDREN {
            os::reap(os::fork(|| {
                os::watchdog();
                info!("child {child}");
                generic_site::<2>();
            }));
        }
        DONE.store(true, Relaxed);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
    if skips("TEST_EMULATOR", "qemu can hang when it forks beside a thread that is starting") {
        return;
    }
    let folder = Folder::new();
    folder.run(&forking, &[("RINGTAPE_KEEP", "99"), ("RINGTAPE_RING_SIZE", "32K")]).succeeded();
    let (mut children, parent): (Vec<_>, Vec<_>) =
        messages_by_run(&folder).into_iter().partition(|run| run[0].starts_with("child"));
    children.sort_by_key(|run| run[0][6..].parse::<usize>().unwrap());
    let expected = (0..CHILDREN).map(|child| [format!("child {child}"), "[0, 0]".into()]);
    assert_eq!(children, expected.collect::<Vec<_>>());
    assert!(parent.len() == 1 && !parent[0].iter().any(|line| line.starts_with("child")));
}

#[test]
fn a_daemon_records_after_two_forks_and_a_change_of_folder() {
    let daemon = program(|| {
        ringtape::init().unwrap();
        step("starter");
        os::reap(os::fork(|| {
            // SAFETY: it takes no pointer.
            unsafe { libc::setsid() };
            os::fork(|| {
                std::env::set_current_dir("/").unwrap();
                step("daemon");
            });
        }));
    });
    for setting in [("RINGTAPE_DIR", "."), ("RINGTAPE_FILE", "fixed.rtape")] {
        let folder = Folder::new();
        // It returns when the daemon, too, has closed its output.
        folder.run(&daemon, &[setting]).succeeded();
        assert_eq!(messages_by_run(&folder), [["step of daemon"], ["step of starter"]]);
    }
}

#[test]
fn a_descriptor_that_the_program_closed_and_reused_is_left_alone() {
    let closing = program(|| {
        ringtape::init().unwrap();
        step("the first thread");
        crate::use_up_reserved_room();
        let [ours] = os::ring_descriptors()[..] else { panic!("one descriptor is kept") };
        let mut theirs = File::create("theirs").unwrap();
        // SAFETY: it takes no pointer.
        unsafe { libc::dup2(theirs.as_raw_fd(), ours) };
        thread::spawn(|| step("a later thread")).join().unwrap();
        step("the first thread");
        ringtape::shutdown();
        theirs.write_all(b"theirs").unwrap();
        assert_eq!(fs::read(format!("/proc/self/fd/{ours}")).unwrap(), b"theirs");
    });
    let folder = Folder::new();
    folder.run(&closing, &[]).succeeded();
    assert_eq!(crate::kept_and_lost(&folder, folder.path()), (3, 0));
}

/// Closes every descriptor as a daemon does, after `meddle`, and then starts threads.
fn close_all_and_start_threads(meddle: fn()) {
    ringtape::init().unwrap();
    step("the first thread");
    crate::use_up_reserved_room();
    meddle();
    // SAFETY: nothing in the program uses them again.
    (3..1024).for_each(|number| _ = unsafe { libc::close(number) });
    let _reused = File::open(ringtape::path().unwrap());
    let all_have = std::sync::Barrier::new(30);
    thread::scope(|scope| {
        (0..30).for_each(|_| _ = scope.spawn(|| (step("a later thread"), all_have.wait())));
    });
    say("started");
    pause();
}

#[test]
fn new_threads_record_after_all_descriptors_are_closed() {
    let closing = program(|| close_all_and_start_threads(|| {}));
    let folder = Folder::new();
    let mut running = folder.start(&closing, &[]);
    running.hear();
    assert_eq!(info(&folder, folder.path())["ended"], "running");
    assert_eq!(crate::kept_and_lost(&folder, folder.path()), (31, 0));
}

#[test]
fn a_file_that_cannot_be_opened_again_says_so_and_spares_the_one_in_its_place() {
    let closing = program(|| {
        close_all_and_start_threads(|| {
            fs::rename("trace.rtape", "moved.rtape").unwrap();
            fs::write("trace.rtape", "theirs").unwrap();
        })
    });
    let folder = Folder::new();
    folder.run(&closing, &[("RINGTAPE_FILE", "trace.rtape")]).succeeded();
    assert_eq!(fs::read(folder.join("trace.rtape")).unwrap(), b"theirs");
    let (kept, lost) = crate::kept_and_lost(&folder, &folder.join("moved.rtape"));
    assert!(kept + lost == 31 && lost > 0);
    let told = info(&folder, &folder.join("moved.rtape"))["limits_reached"].to_string();
    assert!(
        told.contains("closed its descriptor")
            && !told.contains("full")
            && !told.contains("MAX_SIZE"),
        "{told}"
    );
}

#[test]
fn exec_keeps_no_descriptor_and_no_lock() {
    let execing = program(|| {
        ringtape::init().unwrap();
        step("the old image");
        let script = "echo; echo said: $(ls -l /proc/$$/fd | grep -c rtape); read line";
        panic!("{}", Command::new("sh").args(["-c", script]).exec());
    });
    let folder = Folder::new();
    let mut running = folder.start(&execing, &[]);
    assert_eq!(running.hear(), "0");
    assert_ne!(info(&folder, folder.path())["ended"], "running");
    assert_eq!(messages(&folder, folder.path()), ["step of the old image"]);
}

#[test]
fn closed_standard_streams_do_not_become_the_trace() {
    let closing = program(|| {
        // SAFETY: nothing in the program owns them.
        (0..3).for_each(|stream| _ = unsafe { libc::close(stream) });
        ringtape::init().unwrap();
        step("one without streams");
        (0..9000).for_each(|_| eprintln!("stray output"));
    });
    let folder = Folder::new();
    folder.run(&closing, &[("RINGTAPE_ECHO", "info")]).succeeded();
    assert_eq!(folder.messages(), ["step of one without streams"]);
}

#[test]
fn an_unnamed_thread_is_not_shown_under_its_spawners_name() {
    fn spawning(name: &str, body: fn()) {
        thread::Builder::new().name(name.into()).spawn(body).unwrap().join().unwrap();
    }
    let writer = program(|| {
        ringtape::init().unwrap();
        os::on_foreign_thread(|| info!("foreign, from the thread that called init"));
        spawning("silent", || thread::spawn(|| info!("from a silent thread")).join().unwrap());
        spawning("feed", || {
            info!("named");
            os::on_foreign_thread(|| info!("foreign"));
            os::on_foreign_thread(|| {
                // SAFETY: the name ends in a zero.
                unsafe { libc::prctl(libc::PR_SET_NAME, c"audio".as_ptr()) };
                info!("foreign, and named");
            });
        });
    });
    if crate::skips("TEST_SANITIZER", "it hides which threads `std` started") {
        return;
    }
    let folder = Folder::new();
    folder.run(&writer, &[]).succeeded();
    let names = Vec::from_iter(folder.json(&["cat"]).into_iter().map(|it| it["thread"].clone()));
    assert_eq!(names, ["", "", "feed", "", "audio"]);
}
