//! Paths that someone else has prepared: `init` refuses, and destroys nothing.

use crate::{is_hosted, messages, os, support::*, volume::Volume};
use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, chown, lchown, symlink},
    path::Path,
};

const NOBODY: u32 = 65534;

fn try_to_record() {
    os::watchdog();
    match ringtape::init() {
        Ok(()) => say(ringtape::path().unwrap().display()),
        Err(error) => say(error),
    }
    ringtape::info!("recorded");
}

#[track_caller]
fn assert_says(ended: Finished, expected: &str) {
    let ended = ended.succeeded();
    assert!(ended.said()[0].contains(expected), "{ended:?}");
}

fn is_empty(folder: &Path) -> bool {
    fs::read_dir(folder).unwrap().next().is_none()
}

fn needs_root() -> bool {
    (!os::is_root()).then(|| skip(Need::Root)).is_some()
}

#[test]
fn a_link_or_an_unrelated_file_at_the_path_is_refused() {
    let trying = program(try_to_record);
    let folder = Folder::new();
    fs::write(folder.join("thesis"), "years of work").unwrap();
    fs::create_dir(folder.join("folder")).unwrap();
    symlink("thesis", folder.join("link")).unwrap();
    symlink("unborn", folder.join("dangling")).unwrap();
    finish(&mut folder.command(["mkfifo", "pipe"])).succeeded();
    for (name, problem) in [
        ("thesis", "is not a ringtape ring file"),
        ("link", "is a symbolic link"),
        ("dangling", "is a symbolic link"),
        ("folder", "is not a regular file"),
        ("pipe", "is not a regular file"),
    ] {
        assert_says(folder.run(&trying, &[("RINGTAPE_FILE", name)]), problem);
    }
    for name in ["thesis", "pipe"] {
        assert_says(folder.run(&trying, &[("RINGTAPE_DIR", name)]), name);
    }
    assert_eq!(fs::read(folder.join("link")).unwrap(), b"years of work");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 5);
}

#[test]
fn clearing_old_runs_spares_whatever_only_looks_like_one() {
    let trying = program(try_to_record);
    let (folder, elsewhere) = (Folder::new(), Folder::new());
    elsewhere.run(&trying, &[]).succeeded();
    let [other] = &elsewhere.files("rtape")[..] else { panic!("one run makes one file") };
    let name = other.file_name().unwrap().to_str().unwrap();
    let lookalikes = [name.to_owned(), name.replace(".rtape", "0.rtape")];
    symlink(other, folder.join(&lookalikes[0])).unwrap();
    fs::write(folder.join(&lookalikes[1]), "notes").unwrap();
    for _ in 0..3 {
        folder.run(&trying, &[("RINGTAPE_KEEP", "0")]).succeeded();
    }
    folder.ringtape(&["clean"]);
    assert!(lookalikes.iter().all(|name| folder.join(name).exists()));
}

#[test]
fn another_users_folder_link_or_file_is_refused() {
    let trying = program(try_to_record);
    if needs_root() {
        return;
    }
    let folder = Folder::new();
    ["theirs", "ours"].iter().for_each(|name| fs::create_dir(folder.join(name)).unwrap());
    symlink("ours", folder.join("link")).unwrap();
    fs::write(folder.join("file"), "").unwrap();
    for name in ["theirs", "link", "file"] {
        lchown(folder.join(name), Some(NOBODY), None).unwrap();
    }
    for setting in [
        ("RINGTAPE_DIR", "theirs"),
        ("RINGTAPE_DIR", "link"),
        ("RINGTAPE_DIR", "link/"),
        ("RINGTAPE_DIR", "link/."),
        ("RINGTAPE_FILE", "theirs/trace.rtape"),
        ("RINGTAPE_FILE", "link/trace.rtape"),
        ("RINGTAPE_FILE", "file"),
    ] {
        assert_says(folder.run(&trying, &[setting]), "belongs to another user");
    }
    assert!(is_empty(&folder.join("theirs")) && is_empty(&folder.join("ours")));
    assert!(folder.join("file").exists());
}

#[test]
fn a_link_planted_as_the_default_folder_is_refused() {
    let trying = program(try_to_record);
    let Some(volume) = Volume::new("16m") else { return };
    fs::create_dir(volume.join("target")).unwrap();
    symlink("target", volume.traces()).unwrap();
    assert_says(finish(&mut volume.command(&[], trying.words())), "is a symbolic link");
    assert!(is_empty(&volume.join("target")));
}

#[test]
fn a_writable_folder_of_roots_is_fine_for_any_user() {
    let trying = program(|| {
        // SAFETY: it takes no pointer.
        assert_eq!(unsafe { libc::setuid(NOBODY) }, 0);
        try_to_record();
    });
    if needs_root() {
        return;
    }
    let folder = Folder::new();
    fs::set_permissions(folder.path(), Permissions::from_mode(0o777)).unwrap();
    assert_says(folder.run(&trying, &[]), ".rtape");
    assert_eq!(folder.messages(), ["recorded"]);
    assert_eq!(fs::metadata(&folder.files("rtape")[0]).unwrap().permissions().mode() & 0o77, 0);
}

#[test]
fn a_set_uid_program_ignores_the_variables() {
    let trying = program(|| {
        try_to_record();
        ringtape::debug_print!("printed");
        say(ringtape::debug_counter::should_execute("check"));
    });
    if needs_root() || is_hosted("how a program starts") {
        return;
    }
    let Some(volume) = Volume::new("1g") else { return };
    let (original, copy) = (std::env::current_exe().unwrap(), volume.join("program"));
    // A child of another test could inherit a descriptor of ours, and make the file busy.
    finish(Folder::new().command(["cp"]).args([&original, &copy])).succeeded();
    chown(&copy, Some(NOBODY), None).unwrap();
    fs::set_permissions(&copy, Permissions::from_mode(0o4755)).unwrap();
    let mut words = trying.words();
    *words.iter_mut().find(|word| original == **word).unwrap() = "/dev/shm/program".into();
    let variables = [
        ("RINGTAPE", "off"),
        ("RINGTAPE_DIR", "/dev/shm"),
        ("RINGTAPE_FILE", "/dev/shm/chosen"),
        ("RINGTAPE_ARCHIVE", "/dev/shm/chosen"),
        ("RUNTIME_DIRECTORY", "/dev/shm"),
        ("RINGTAPE_FILTER", "off"),
        ("RINGTAPE_RING_SIZE", "nonsense"),
        ("RINGTAPE_ECHO", "info"),
        ("RINGTAPE_PRINT", "on"),
        ("RINGTAPE_DEBUG_COUNTER", "check-count=0"),
        ("RINGTAPE_PRINT_DEBUG_COUNTER", "on"),
    ];
    let ended = finish(volume.command(&[], words).envs(variables)).succeeded();
    assert_eq!((&*ended.stderr, ended.said()[1]), ("", "true"));
    assert_eq!(messages(&Folder::new(), &volume.join("ringtape-65534")), ["recorded"]);
    assert_eq!(fs::read_dir(volume.join("")).unwrap().count(), 2);
}
