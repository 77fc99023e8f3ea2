//! What a thousand call sites cost in machine code and compile time.

use crate::{
    job,
    measure::{median, time},
    table::Row,
};
use object::{Object, ObjectSection};
use std::{fs, path::Path, process::Command};

const SITES: usize = 1000;

pub fn rows() {
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join("sites");
    let manifest = format!(
        "[package]\nname = \"sites\"\nedition = \"2024\"\n[workspace]\n[dependencies]\n\
         ringtape = {{ path = {:?} }}\ntracing = {{ version = \"0.1\", default-features = false, features = [\"std\"] }}\n",
        job::workspace().join("recorder")
    );
    fs::create_dir_all(root.join("src")).unwrap();
    fs::write(root.join("Cargo.toml"), manifest).unwrap();
    fs::copy(job::workspace().join("Cargo.lock"), root.join("Cargo.lock")).unwrap();

    let code_of = |library| {
        let [few, many] = [10, 10 + SITES].map(|sites| {
            build(&root, library, sites, "release");
            let binary = fs::read(root.join("target/release/sites")).unwrap();
            object::File::parse(&*binary).unwrap().section_by_name(".text").unwrap().size() as f64
        });
        (many - few) / SITES as f64
    };
    let (ours, theirs) = (code_of("ringtape"), code_of("tracing"));
    Row::of("machine code of a site with three arguments", ours, "bytes").at_most(200.0);
    Row::of("beside it: a `tracing` site", theirs, "bytes").print();
    for profile in ["release", "dev"] {
        build(&root, "ringtape", 10, profile);
        let [ours, theirs] = ["ringtape", "tracing"]
            .map(|library| median((0..3).map(|_| build(&root, library, SITES, profile))));
        Row::nanos(format!("compiling 1,000 such sites, `{profile}` profile"), ours)
            .against("`tracing`", theirs)
            .at_most(1.0);
    }
}

/// Writes a program with ten sites a function, and returns the nanoseconds that it takes to build.
fn build(root: &Path, library: &str, sites: usize, profile: &str) -> f64 {
    let (mut functions, mut calls) = (String::new(), String::new());
    for function in 0..sites / 10 {
        let site = |site| {
            format!(
                "    {library}::info!(\"{function}.{site} a={{}} b={{}} c={{}}\", a + {site}, b, c);\n"
            )
        };
        let body: String = (0..10).map(site).collect();
        functions +=
            &format!("#[inline(never)]\nfn f{function}(a: u64, b: u64, c: f64) {{\n{body}}}\n");
        calls += &format!("    f{function}(n, 3 * n, n as f64);\n");
    }
    let set_up = match library {
        "ringtape" => "ringtape::init_or_warn()",
        _ => {
            "let _ = tracing::subscriber::set_global_default(tracing::subscriber::NoSubscriber::new())"
        }
    };
    let main = format!(
        "fn main() {{\n    {set_up};\n    let n = std::env::args().count() as u64;\n{calls}}}\n"
    );
    fs::write(root.join("src/main.rs"), functions + &main).unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args(["build", "--quiet", "--profile", profile, "--target-dir", "target"])
        .current_dir(root);
    time(|| assert!(cargo.env("CARGO_INCREMENTAL", "0").status().unwrap().success()))
}
