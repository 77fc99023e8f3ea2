//! Shared libraries that come and go, each with a copy of ringtape beside the program's.

use crate::{messages_by_run, os, support::*};
use ringtape::info;
use std::{
    ffi::{CStr, CString, c_void},
    fs::File,
    os::unix::ffi::OsStringExt,
    sync::Barrier,
    thread,
};

struct Plugin(*mut c_void);

impl Plugin {
    fn load() -> Self {
        let path = std::env::current_exe().unwrap().with_file_name("libringtape_test_plugin.so");
        let path = CString::new(path.into_os_string().into_vec()).unwrap();
        // SAFETY: the library is ours.
        let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW) };
        assert!(!handle.is_null(), "cannot load {path:?}");
        Self(handle)
    }

    fn function(&self, name: &CStr) -> extern "C" fn(u32) {
        // SAFETY: all its functions have this type, and no test calls one after unloading it.
        let found: Option<_> = unsafe {
            std::mem::transmute::<*mut c_void, Option<extern "C" fn(u32)>>(libc::dlsym(
                self.0,
                name.as_ptr(),
            ))
        };
        found.unwrap()
    }
}

impl Drop for Plugin {
    fn drop(&mut self) {
        // SAFETY: it is open.
        assert_eq!(unsafe { libc::dlclose(self.0) }, 0);
    }
}

fn cannot_load() -> bool {
    skips("TEST_SANITIZER", "it changes what a library needs to load")
        || skips("TEST_STATIC", "it loads no library")
}

#[test]
fn after_dlclose_threads_end_and_the_program_forks_panics_and_exits() {
    if cannot_load() {
        return;
    }
    let loading = program(|| {
        os::watchdog();
        for round in 0..3 {
            let (plugin, both) = (Plugin::load(), Barrier::new(2));
            plugin.function(c"plugin_start")(0);
            let work = plugin.function(c"plugin_work");
            thread::scope(|scope| {
                let outliving = scope.spawn(|| {
                    work(round);
                    both.wait();
                    both.wait();
                });
                both.wait();
                (round == 1).then(|| plugin.function(c"plugin_stop")(0));
                drop(plugin);
                both.wait();
                outliving.join().unwrap();
            });
            os::reap(os::fork(|| {}));
            std::panic::catch_unwind(|| panic!("in the host")).unwrap_err();
        }
    });
    let folder = Folder::new();
    folder.run(&loading, &[]).succeeded();
    assert_eq!(messages_by_run(&folder), [&["plugin 0", "plugin 1"][..], &["plugin 2"]]);
}

#[test]
fn a_library_that_never_starts_recording_can_be_unloaded_at_will() {
    if cannot_load() {
        return;
    }
    let loading = program(|| {
        ringtape::init().unwrap();
        for round in 0..3 {
            thread::spawn(move || Plugin::load().function(c"plugin_work")(round)).join().unwrap();
            os::reap(os::fork(|| {}));
            info!("host {round}");
        }
    });
    let folder = Folder::new();
    folder.run(&loading, &[]).succeeded();
    assert_eq!(messages_by_run(&folder), [["host 0", "host 1", "host 2"]]);
}

fn start_both() -> (Plugin, extern "C" fn(u32)) {
    os::watchdog();
    ringtape::init().unwrap();
    let plugin = Plugin::load();
    plugin.function(c"plugin_start")(0);
    let work = plugin.function(c"plugin_work");
    (plugin, work)
}

#[test]
fn two_copies_keep_a_file_each_and_both_see_the_crash() {
    if cannot_load() {
        return;
    }
    let crashing = program(|| {
        let (_plugin, work) = start_both();
        info!("host 1");
        work(1);
        std::process::abort();
    });
    for setting in [("RINGTAPE_DIR", "."), ("RINGTAPE_FILE", "one.rtape")] {
        let folder = Folder::new();
        assert!(!folder.run(&crashing, &[setting]).status.success());
        let firsts: Vec<_> =
            messages_by_run(&folder).into_iter().map(|run| run[0].clone()).collect();
        assert_eq!(firsts, ["host 1", "plugin 1"]);
        assert!(folder.json(&["info", "."]).iter().all(|run| run["ended"] == "signal"));
    }
}

#[test]
fn one_copys_truncated_file_does_not_end_the_others_run() {
    if cannot_load() {
        return;
    }
    let truncating = program(|| {
        let (_plugin, work) = start_both();
        info!("host 1");
        // The fault goes to the plugin's handler first.
        File::create(ringtape::path().unwrap()).unwrap();
        info!("host 2");
        work(1);
        die();
    });
    let folder = Folder::new();
    folder.run(&truncating, &[]);
    let whole = folder.files("rtape").into_iter().find(|file| file.metadata().unwrap().len() > 0);
    assert_eq!(crate::info(&folder, whole.as_ref().unwrap())["ended"], "killed");
    assert_eq!(crate::messages(&folder, &whole.unwrap()), ["plugin 1"]);
}
