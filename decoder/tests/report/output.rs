//! The file that is written, and those that must not be.

use crate::support::{Folder, program};
use std::fs;

#[test]
fn a_page_appears_whole_or_not_at_all() {
    let plain = program(|| {
        ringtape::init().unwrap();
        ringtape::info!("hello");
    });
    let folder = Folder::new();
    folder.run(&plain, &[]).succeeded();
    let trace = &folder.files("rtape")[0];
    let recorded = fs::read(trace).unwrap();
    fs::copy(trace, folder.join("copy")).unwrap();
    fs::write(folder.join("page.html"), "older").unwrap();

    let refusals: [(&[&str], &str); 4] = [
        (&["page.html", "missing.rtape"], "missing.rtape"),
        (&["nowhere/page.html"], "nowhere/page.html"),
        (&["copy", "copy"], "is one of the traces being read"),
        (&[trace.to_str().unwrap()], "-o names the page"),
    ];
    for (words, cause) in refusals {
        let finished = folder.ringtape(&[&["report", "-o"], words].concat()).exited(2);
        assert!(finished.stderr.contains(cause), "{}", finished.stderr);
    }
    assert_eq!(fs::read_to_string(folder.join("page.html")).unwrap(), "older");
    assert!(fs::read(trace).unwrap() == recorded);

    assert_eq!(folder.ringtape(&["report", "-o", "page.html"]).succeeded().stdout, "");
    let page = fs::read_to_string(folder.join("page.html")).unwrap();
    assert!(page.contains("hello") && page.ends_with("</html>"));
    assert_eq!(folder.files("part").len(), 0);
}
