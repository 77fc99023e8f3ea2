//! What all formats share: options, and output that is whole or absent.

use crate::support::{Folder, finish, program};
use std::{fs, os::unix::fs::PermissionsExt, process::Stdio};

const FORMATS: [&str; 5] = ["perfetto", "parquet", "hlog", "folded", "openmetrics"];

fn record_spans() {
    ringtape::init().unwrap();
    for number in 0..5000 {
        let _span = ringtape::span!("step", "{number}");
    }
}

#[test]
fn the_extension_tells_the_format_and_only_totals_are_public() {
    let (program, folder) = (program(record_spans), Folder::new());
    folder.run(&program, &[]).succeeded();
    for (format, name) in FORMATS.iter().zip(["pftrace", "PARQUET", "hlog", "folded", "prom"]) {
        let name = format!("out.{name}");
        folder.ringtape(&["export", "-o", &name]).succeeded();
        folder.ringtape(&["export", "-o", "named", "--format", &format.to_uppercase()]).succeeded();
        assert!(fs::read(folder.join(&name)).unwrap() == fs::read(folder.join("named")).unwrap());
        let mode = fs::metadata(folder.join(&name)).unwrap().permissions().mode() & 0o777;
        assert_eq!(mode, if *format == "openmetrics" { 0o644 } else { 0o600 });
    }
    assert!(folder.ringtape(&["export", "-o", "out.txt"]).exited(2).stderr.contains("--format"));
}

#[test]
fn an_option_that_cannot_apply_is_refused() {
    let folder = Folder::new();
    for words in [
        ["out.hlog", "--level=warn"],
        ["out.hlog", "--filter=warn"],
        ["out.hlog", "--grep=a"],
        ["out.prom", "--thread=main"],
        ["out.prom", "--since=1s"],
        ["out.parquet", "--by=thread"],
    ] {
        let said = folder.ringtape(&["export", "-o", words[0], words[1]]).exited(2).stderr;
        assert!(said.contains(words[1].split('=').next().unwrap()), "{words:?}: {said}");
    }
}

#[test]
fn a_failed_write_leaves_the_older_file_and_nothing_else() {
    let (program, folder) = (program(record_spans), Folder::new());
    folder.run(&program, &[]).succeeded();
    fs::write(folder.join("out"), "older").unwrap();
    let count = || fs::read_dir(folder.path()).unwrap().count();
    let before = count();
    for format in FORMATS {
        let export = folder.ringtape_command(&["export", "--format", format, "-o", "out"]);
        let mut limited =
            folder.command(["sh", "-c", "trap '' XFSZ; ulimit -f 0; exec \"$@\"", "-"]);
        let said =
            finish(limited.arg(export.get_program()).args(export.get_args())).exited(2).stderr;
        assert!(said.contains("cannot write the output: File too large"), "{format}: {said}");
        assert_eq!((fs::read(folder.join("out")).unwrap(), count()), (b"older".into(), before));
    }
}

#[test]
fn a_closed_pipe_is_quiet() {
    let (program, folder) = (program(record_spans), Folder::new());
    folder.run(&program, &[]).succeeded();
    for format in FORMATS {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut export = folder.ringtape_command(&["export", "--format", format, "-o", "-", "."]);
        assert_eq!(finish(export.stdout(Stdio::from(writer))).succeeded().stderr, "", "{format}");
    }
}

#[test]
fn an_empty_trace_exports_and_is_never_replaced() {
    let (program, folder) = (program(|| ringtape::init().unwrap()), Folder::new());
    folder.run(&program, &[]).succeeded();
    let trace = folder.files("rtape").remove(0);
    for format in FORMATS {
        assert_eq!(folder.export(format, &[]).is_empty(), format == "folded");
        folder.ringtape(&["export", "--format", format, "-o", trace.to_str().unwrap()]).exited(2);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn an_export_that_a_signal_ends_leaves_nothing() {
    let (program, folder) = (program(record_spans), Folder::new());
    folder.run(&program, &[]).succeeded();
    let export = folder.ringtape_command(&["export", "-o", "out.pftrace"]);
    // SIGXFSZ comes in the middle of the writing.
    let mut limited = folder.command(["sh", "-c", "ulimit -c 0; ulimit -f 8; exec \"$@\"", "-"]);
    let ended = finish(limited.arg(export.get_program()).args(export.get_args()));
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&ended.status), Some(libc::SIGXFSZ));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}
