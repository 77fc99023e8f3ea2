//! Tight loops that have no yardstick, timed by `criterion` in `micro.rs`.

use crate::{job, measure::figures, plan::Plan, programs};
use std::{fs, path::Path};

pub fn plan(plan: &mut Plan) {
    programs::run(programs::cargo("bench").args(["--bench", "micro", "--no-run"]));
    let run = || {
        let results = job::disk_folder();
        let mut micro = programs::cargo("bench");
        micro.args(["--bench", "micro", "--", "--noplot", "--nresamples", "2000"]);
        micro.args(["--warm-up-time", "0.05", "--measurement-time", "0.2"]);
        let output = micro.env("CRITERION_HOME", results.path()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        figures(fs::read_dir(&results).unwrap().filter_map(|entry| median(&entry.unwrap().path())))
    };
    plan.add(4, run, |runs| {
        runs.names()
            .for_each(|name| runs.nanos(format!("under `criterion`: {name}"), name).print());
    });
}

/// The name and the median nanoseconds of the benchmark whose results are in `folder`.
fn median(folder: &Path) -> Option<(String, f64)> {
    let estimates = fs::read(folder.join("new/estimates.json")).ok()?;
    let estimates: serde_json::Value = serde_json::from_slice(&estimates).unwrap();
    let nanos = estimates["median"]["point_estimate"].as_f64().unwrap();
    Some((folder.file_name()?.to_str()?.to_owned(), nanos))
}
