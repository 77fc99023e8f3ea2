//! Totals of any sign and size against exact arithmetic, through kills and archives.

use crate::{named, object, support::*};
use num_bigint::BigInt;
use ringtape::{count, histogram};
use serde_json::Value;
use std::{env, thread, time::Duration};

/// Every float is a whole number of units of two to the power of minus this.
const FRACTION_BITS: u32 = 1074;
const NAMES: [&str; 2] = ["first", "second"];
const STEPS: usize = 20_000;

#[derive(Clone, Copy)]
enum Amount {
    Unsigned(u64),
    Signed(i64),
    Float(f64),
}

impl Amount {
    fn exactly(self) -> BigInt {
        match self {
            Self::Unsigned(value) => BigInt::from(value) << FRACTION_BITS,
            Self::Signed(value) => BigInt::from(value) << FRACTION_BITS,
            Self::Float(value) => {
                let (exponent, fraction) =
                    (value.to_bits() >> 52 & 0x7ff, value.to_bits() % (1 << 52));
                let size =
                    BigInt::from(fraction + (exponent.min(1) << 52)) << (exponent.max(1) - 1);
                if value < 0.0 { -size } else { size }
            }
        }
    }
}

/// Each seed mixes its own choice of kinds. A huge float is soon taken back, which leaves a sum
/// that was rounded on the way with nothing right.
fn amounts(seed: u64) -> impl Iterator<Item = Amount> {
    let mut random = fastrand::Rng::with_seed(seed);
    let kinds = [seed % 6, random.u64(..6), random.u64(..6)];
    let mut owed = None;
    std::iter::repeat_with(move || match (owed.take(), kinds[random.usize(..3)]) {
        (Some(amount), _) => Amount::Float(amount),
        (_, 0) => Amount::Unsigned(random.u64(..) >> random.u32(..64)),
        (_, 1) => Amount::Signed(random.i64(..) >> random.u32(..64)),
        (_, 2) => Amount::Signed(random.i64(-100..100)),
        (_, 3) => Amount::Float(random.f64() - 0.3),
        (_, 4) => Amount::Float(-random.f64() * 10f64.powi(random.i32(-320..0))),
        _ => {
            let huge = random.f64() * 10f64.powi(random.i32(0..308));
            owed = Some(-huge);
            Amount::Float(huge)
        }
    })
    .take(STEPS)
}

fn record(seed: u64) {
    let update = |name: &'static str, seed| {
        for (step, amount) in amounts(seed).enumerate() {
            macro_rules! update {
                ($value:expr) => {{
                    histogram!("values", $value, labels: (name));
                    count!("sum", $value, labels: (name));
                }};
            }
            match amount {
                Amount::Unsigned(value) => update!(value),
                Amount::Signed(value) => update!(value),
                Amount::Float(value) => update!(value),
            }
            if step == 100 {
                say("going");
            }
        }
    };
    ringtape::init().unwrap();
    thread::scope(|scope| {
        for (name, seed) in NAMES.into_iter().zip(2 * seed..) {
            scope.spawn(move || update(name, seed));
        }
    });
}

/// Whether a figure differs from `exact` by no more than one part in `parts`. An integer may not
/// differ at all if `parts` is beyond a float's precision.
fn is_close(figure: &Value, exact: &BigInt, parts: u64) -> bool {
    let integer = figure.to_string().trim_matches('"').parse::<BigInt>().ok();
    let is_exact = integer.is_some() && parts == ROUNDED;
    let found = integer.map(|it| it << FRACTION_BITS);
    let found = found.unwrap_or_else(|| Amount::Float(figure.as_f64().unwrap()).exactly());
    let error = (found - exact).magnitude() * parts;
    error.bits() == 0 || !is_exact && error <= *exact.magnitude()
}

/// As close as a float comes after it has been through JSON.
const ROUNDED: u64 = 1 << 50;

/// Returns how many values each thread had recorded.
fn check(stats: &Value, seed: u64) -> [usize; 2] {
    assert_eq!(stats["warnings"], serde_json::json!([]));
    [0, 1].map(|thread| {
        let own = |list: &str| {
            let is_own = |it: &&Value| it["labels"]["name"] == NAMES[thread];
            stats[list].as_array().unwrap().iter().find(is_own).unwrap().clone()
        };
        let (counter, histogram) = (own("counters"), own("histograms"));
        let count = histogram["count"].as_u64().unwrap() as usize;
        let mut all = Vec::from_iter(amounts(2 * seed + thread as u64).map(Amount::exactly));
        // A kill may come between the two updates of a step, or between the stores of one.
        let holds = |figure: &Value, counts: [usize; 2], of: fn(&[BigInt]) -> BigInt| {
            let is_right = |count: usize| is_close(figure, &of(&all[..count.min(STEPS)]), ROUNDED);
            assert!(counts.into_iter().any(is_right), "seed {seed}: {figure} in {histogram}");
        };
        holds(&counter["total"], [count - 1, count], |all| all.iter().sum());
        holds(&histogram["sum"], [count, count + 1], |all| all.iter().sum());
        holds(&histogram["min"], [count, count + 1], |all| all.iter().min().unwrap().clone());
        holds(&histogram["max"], [count, count + 1], |all| all.iter().max().unwrap().clone());
        all[..count].sort();
        for (key, percent) in [("p50", 50), ("p90", 90), ("p99", 99)] {
            let exact = &all[(count * percent).div_ceil(100) - 1];
            assert!(is_close(&histogram[key], exact, 100), "seed {seed}: {key} of {histogram}");
        }
        count
    })
}

fn seeded() -> Program {
    program(|| record(env::var("SEED").unwrap().parse().unwrap()))
}

#[test]
fn a_kill_at_any_moment_leaves_exact_totals() {
    let recorder = seeded();
    for seed in 0..9 {
        let folder = Folder::new();
        let mut running = folder.start(&recorder, &[("SEED", &seed.to_string())]);
        let _ = (running.hear(), running.hear());
        thread::sleep(Duration::from_micros(fastrand::Rng::with_seed(seed).u64(..3000)));
        running.kill();
        let counts = check(&object(&folder, &["stats"]), seed);
        folder.ringtape(&["snapshot", "-o", "copy.rtar"]).succeeded();
        assert_eq!(check(&object(&folder, &["stats", "copy.rtar"]), seed), counts);
    }
}

#[test]
fn an_archive_has_exact_totals_for_every_command() {
    let recorder = seeded();
    for seed in 9..12 {
        let folder = Folder::new();
        let variables = [("SEED", &*seed.to_string()), ("RINGTAPE_ARCHIVE", "run.rtar")];
        folder.run(&recorder, &variables).succeeded();
        folder.files("rtape").iter().for_each(|ring| std::fs::remove_file(ring).unwrap());
        assert_eq!(check(&object(&folder, &["stats", "run.rtar"]), seed), [STEPS; 2]);
        assert_eq!(object(&folder, &["hist", "values", "run.rtar"])["count"], 2 * STEPS);
        let diff = object(&folder, &["diff", "run.rtar", "run.rtar"]);
        assert_eq!(named(&diff["counters"], "sum")["old"], named(&diff["counters"], "sum")["new"]);
        folder.ringtape(&["hist", "values", "run.rtar"]).succeeded();
        folder.ringtape(&["report", "run.rtar", "-o", "page.html"]).succeeded();
        let page = std::fs::read_to_string(folder.join("page.html")).unwrap();
        assert!(!page.contains("NaN"), "seed {seed}");
    }
}
