//! What the compiler says about mistakes. `TRYBUILD=overwrite` renews the snapshots.

use std::io::Write;

#[test]
fn mistakes_are_explained() {
    if std::env::var_os("TEST_EMULATOR").is_some() {
        // The harness would hide `eprintln!`.
        let line = b"SKIPPED mistakes_are_explained: the compiler does not run under emulation\n";
        return std::io::stderr().write_all(line).unwrap();
    }
    let cases = trybuild::TestCases::new();
    cases.pass("tests/ui/strict_crate.rs");
    cases.compile_fail("tests/ui/wrong_*.rs");
}
