//! What a thousand call sites cost in machine code and compile time.

use crate::{
    measure::{Figures, figures, time},
    plan::Plan,
    programs::{self, workspace},
};
use object::{Object, ObjectSection};
use std::{fs, path::Path};

const SITES: usize = 1000;
/// A program with so few sites has all the code that does not grow with their number.
const FEW: usize = 10;

pub fn plan(plan: &mut Plan) {
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join("sites");
    let manifest = format!(
        "[package]\nname = \"sites\"\nedition = \"2024\"\n[workspace]\n[dependencies]\n\
         ringtape = {{ path = {:?} }}\ntracing = {{ version = \"0.1\", default-features = false, features = [\"std\"] }}\n",
        workspace().join("recorder")
    );
    fs::create_dir_all(root.join("src")).unwrap();
    fs::write(root.join("Cargo.toml"), manifest).unwrap();
    fs::copy(workspace().join("Cargo.lock"), root.join("Cargo.lock")).unwrap();
    // The dependencies are built now, and not while it is timed.
    ["release", "dev"].iter().for_each(|profile| _ = build(&root, "ringtape", FEW, profile));

    let run =
        move || ["ringtape", "tracing"].into_iter().flat_map(|it| measure(&root, it)).collect();
    plan.add(1, run, |runs| {
        let work = "machine code of a site with three arguments";
        runs.amount(work, "ringtape code", "bytes").at_most(200.0);
        runs.amount("beside it: a `tracing` site", "tracing code", "bytes").print();
        for profile in ["release", "dev"] {
            let work = format!("compiling 1,000 such sites, `{profile}` profile");
            let [ours, theirs] = ["ringtape", "tracing"].map(|it| format!("{it} {profile}"));
            runs.nanos(work, &ours).against_as(&theirs, "`tracing`").at_most(1.0);
        }
    });
}

fn measure(root: &Path, library: &str) -> Figures {
    let code = || {
        let binary = fs::read(root.join("target/release/sites")).unwrap();
        object::File::parse(&*binary).unwrap().section_by_name(".text").unwrap().size() as f64
    };
    build(root, library, FEW, "release");
    let few = code();
    let [release, dev] = ["release", "dev"].map(|profile| build(root, library, SITES, profile));
    let all = [("code", (code() - few) / (SITES - FEW) as f64), ("release", release), ("dev", dev)];
    figures(all.map(|(name, figure)| (format!("{library} {name}"), figure)))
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
    let mut cargo = programs::cargo("build");
    cargo.args(["--profile", profile, "--target-dir", "target"]).current_dir(root);
    time(|| programs::run(cargo.env("CARGO_INCREMENTAL", "0")))
}
