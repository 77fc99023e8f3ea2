//! A program that starts as root, and gives up its rights after `init`.

use crate::{counting::*, messages, os, support::*, volume::Volume};
use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, chown},
};

const NOBODY: u32 = 65534;
const ROTATING: (&str, &str) = ("RINGTAPE_ROTATE_SIZE", "16K");

fn become_nobody() {
    // SAFETY: it takes no pointer.
    assert_eq!(unsafe { libc::setuid(NOBODY) }, 0);
}

fn roots_folder(mode: u32) -> Option<Folder> {
    if !os::is_root() {
        skip(Need::Root);
        return None;
    }
    let folder = Folder::new();
    fs::set_permissions(folder.path(), Permissions::from_mode(mode)).unwrap();
    Some(folder)
}

#[test]
fn a_forked_child_records_in_its_own_users_folder() {
    let server = program(|| {
        ringtape::init().unwrap();
        ringtape::info!("parent");
        os::reap(os::fork(|| {
            become_nobody();
            ringtape::info!("child");
        }));
    });
    if skips("TEST_EMULATOR", "qemu aborts when a forked child starts a thread") {
        return;
    }
    let (closed, open) = ("/dev/shm/closed", "/dev/shm/open.rtar");
    let cases: [(&[_], &[&str]); 6] = [
        (&[], &[]),
        (&[("RUNTIME_DIRECTORY", closed)], &[]),
        (&[("RINGTAPE_DIR", closed), ("RINGTAPE_ARCHIVE", open)], &["user's default folder"]),
        (&[("RINGTAPE_FILE", "/dev/shm/closed/a.rtape")], &["user's default folder"]),
        (&[("RINGTAPE_ARCHIVE", "/dev/shm/closed/a.rtar"), WAIT], &["has no archive"]),
        (&[("RINGTAPE_TRIGGER", "call"), ("RINGTAPE_TRIGGER_DIR", closed)], &["TRIGGER_DIR"]),
    ];
    let Some(folder) = roots_folder(0o700) else { return };
    for (variables, remarks) in cases {
        let Some(volume) = Volume::new("64m") else { return };
        fs::create_dir(volume.join("closed")).unwrap();
        let mut command = volume.command(&[], server.words());
        let said = finish(command.envs(variables.iter().copied())).succeeded().stderr;
        assert_eq!(said.lines().count(), remarks.len(), "{said}");
        for remark in remarks {
            assert!(said.contains(remark) && said.contains("Permission denied"), "{said}");
        }
        let childs = volume.join("ringtape-65534");
        assert_eq!(messages(&folder, &childs), ["child"], "{variables:?}");
        let archives = fs::read_dir(volume.join("")).unwrap().flatten();
        let archives = archives.filter(|it| it.path().extension().is_some_and(|it| it == "rtar"));
        assert_eq!(archives.count(), if variables.iter().any(|it| it.1 == open) { 2 } else { 0 });
    }
}

fn count_as_nobody() {
    ringtape::init().unwrap();
    count(0..5000);
    ringtape::flush().unwrap();
    become_nobody();
    // The drain looks at its archive's name four times a second.
    std::thread::sleep(std::time::Duration::from_millis(300));
    count(5000..25_000);
}

#[test]
fn an_archive_that_may_not_rotate_says_so_once_and_grows() {
    let server = program(count_as_nobody);
    for mode in [0o700, 0o755] {
        let Some(folder) = roots_folder(mode) else { return };
        let said = folder.run(&server, &[&LOSSLESS[..], &[ROTATING]].concat()).succeeded().stderr;
        assert_eq!(said.lines().count(), 1, "{said}");
        assert!(said.contains("without rotating until user 65534 may write"), "{said}");
        remove_ring_files(&folder);
        assert_eq!(counted(&folder, &["."]), [(0, 25_000)]);
    }
}

#[test]
fn an_archive_that_may_not_rotate_stops_at_its_cap() {
    let server = program(count_as_nobody);
    let Some(folder) = roots_folder(0o700) else { return };
    let capped = [&LOSSLESS[..], &[("RINGTAPE_ARCHIVE_MAX_SIZE", "128K")]].concat();
    let said = folder.run(&server, &capped).succeeded().stderr;
    assert!(said.contains("has reached its cap") && said.lines().count() == 2, "{said}");
    let total: u64 = folder.files("rtar").iter().map(size).sum();
    assert!((128 << 10..160 << 10).contains(&total), "{total}");
}

#[test]
fn in_a_folder_that_the_new_user_may_write_to_rotation_and_the_cap_go_on() {
    let server = program(count_as_nobody);
    let Some(folder) = roots_folder(0o755) else { return };
    fs::create_dir(folder.join("logs")).unwrap();
    chown(folder.join("logs"), Some(NOBODY), None).unwrap();
    let settings = [("RINGTAPE_ARCHIVE", "logs/run.rtar"), ("RINGTAPE_ARCHIVE_MAX_SIZE", "64K")];
    assert_eq!(folder.run(&server, &[&LOSSLESS[..], &settings].concat()).succeeded().stderr, "");
    remove_ring_files(&folder);
    assert!(matches!(counted(&folder, &["logs"])[..], [(10_000.., 25_000)]));
}

#[test]
fn an_archive_that_cannot_be_opened_again_says_why() {
    let server = program(|| {
        ringtape::init().unwrap();
        become_nobody();
        // SAFETY: nothing in the program uses them again.
        (3..2048).for_each(|number| _ = unsafe { libc::close(number) });
        count(0..10);
        assert!(ringtape::flush().is_err());
    });
    let Some(folder) = roots_folder(0o755) else { return };
    let said = folder.run(&server, &LOSSLESS).succeeded().stderr;
    assert!(said.contains("closed its descriptor") && said.contains("Permission denied"), "{said}");
    assert_eq!(counted(&folder, &[OUT]), [(0, 10)], "from the ring file");
}
