//! What the compiler says about mistakes. `TRYBUILD=overwrite` renews the snapshots.

#[test]
fn mistakes_are_explained() {
    let cases = trybuild::TestCases::new();
    cases.pass("tests/ui/strict_crate.rs");
    cases.compile_fail("tests/ui/wrong_*.rs");
}
