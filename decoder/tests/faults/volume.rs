//! A container's shared memory: a small file system on `/dev/shm`, in a mount namespace of its own.

use crate::{os, support::*};
use std::{
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
    process::Command,
};

pub struct Volume {
    /// It keeps the namespace alive.
    holder: Running,
    folder: Folder,
}

impl Volume {
    /// One of `size`, such as `64m`. `None`, and the test is skipped, if the system forbids it.
    pub fn new(size: &str) -> Option<Self> {
        let unshare = ["unshare", if os::is_root() { "-m" } else { "-rm" }, "sh", "-c"];
        let mount = format!("mount -t tmpfs -o size={size} tmpfs /dev/shm");
        let folder = Folder::new();
        let tried = folder.command(unshare).arg(format!("{mount} && unshare -pf true")).output();
        if !tried.is_ok_and(|tried| tried.status.success()) {
            skip(Need::MountAndPidNamespaces);
            return None;
        }
        let script = format!("{mount} && echo said: ready && read line");
        let mut holder = Running::new(folder.command(unshare).arg(script));
        holder.hear();
        Some(Self { holder, folder })
    }

    /// A command line that runs there, with no setting at all.
    pub fn command(&self, before: &[&str], words: Vec<String>) -> Command {
        let mut command = self.folder.command(["nsenter", "-m", "-t"]);
        command.arg(self.holder.child.id().to_string());
        if !os::is_root() {
            command.args(["-U", "--preserve-credentials"]);
        }
        command.args(before).args(words).env_remove("RINGTAPE_DIR").env_remove("RUNTIME_DIRECTORY");
        command
    }

    /// Where its `/dev/shm/name` is seen from outside.
    pub fn join(&self, name: &str) -> PathBuf {
        format!("/proc/{}/root/dev/shm/{name}", self.holder.child.id()).into()
    }

    /// Its default trace folder.
    pub fn traces(&self) -> PathBuf {
        self.join("ringtape-0")
    }

    /// Takes all the space that is left.
    pub fn fill(&self) {
        let mut filler = File::create(self.join("filler")).unwrap();
        let full = std::iter::repeat_with(|| filler.write_all(&[1; 4096])).find_map(Result::err);
        assert_eq!(full.unwrap().kind(), io::ErrorKind::StorageFull);
    }

    pub fn free(&self) {
        fs::remove_file(self.join("filler")).unwrap();
    }
}
