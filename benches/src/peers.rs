//! The standard event through each logger, set up as its own documentation advises for low latency
//! without loss. Those that write text write it to a file on disk.

use crate::{
    bare_ring::{Bare, BareRing},
    job::{self, Job},
    measure::{self, Figures, median, spin, time_short},
    workload::{self, FIRST, Standard, Workload},
};
use std::{fs::File, hint::black_box, io::BufWriter, time::Duration};

pub const PEERS: [&str; 4] = ["ticklog", "backbeat", "inqjet", "tracing"];
pub const JOBS: &[Job] = &[("calls", |name| with_logger(name, Calls)), ("sustained", sustained)];
/// The fractions whose quantiles [`Calls`] reports, each under its own number.
pub const FRACTIONS: [f64; 11] =
    [0.5, 0.75, 0.9, 0.95, 0.99, 0.995, 0.999, 0.9995, 0.9999, 0.99995, 0.99999];
const SUSTAINED_EVENTS: u64 = 1_000_000;

#[derive(backbeat::Event, zerocopy::IntoBytes, zerocopy::Immutable)]
#[event(namespace = "bench")]
#[repr(C)]
struct Ev {
    a: u64,
    b: u64,
    /// A float's bits: it takes no floats.
    c: u64,
}

/// Something to do with a logger, compiled for each so that no call is indirect.
trait Experiment {
    fn run(self, log: impl FnMut(u64)) -> Figures;
}

/// Returns once the logger has written everything.
fn with_logger(name: &str, experiment: impl Experiment) -> Figures {
    let folder = job::disk_folder();
    let path = folder.path().join("log");
    let file = || BufWriter::new(File::create(&path).unwrap());
    match name {
        "ringtape" => {
            ringtape::init().unwrap();
            ringtape::warm_thread();
            experiment.run(workload::standard)
        }
        "bare ring" => {
            let mut ring = BareRing::new();
            experiment.run(|i| Standard::store(Standard.values(i), &mut ring))
        }
        "ticklog" => {
            // Its `configure!` defines macros at the crate's root, which its `info!` needs.
            use crate::*;
            let sink = ticklog::FileSink::new(&path).unwrap();
            let _guard =
                ticklog::configure! { sink: sink, backpressure: ticklog::Backpressure::Block }
                    .unwrap();
            ticklog::warm_up().unwrap();
            experiment.run(|i| ticklog::info!("EV a={} b={} c={}", i, 3 * i, i as f64 * 0.25))
        }
        "backbeat" => {
            let recorder = backbeat::recorder::Recorder::new(2, 1 << 20);
            recorder.set_enabled(true);
            experiment
                .run(|i| recorder.record(&Ev { a: i, b: 3 * i, c: (i as f64 * 0.25).to_bits() }))
        }
        "inqjet" => {
            let builder =
                inqjet::InqJetBuilder::default().with_writer(file()).with_buffer_size(1 << 20);
            let _guard = builder.with_log_level(inqjet::LevelFilter::Info).build().unwrap();
            experiment.run(|i| inqjet::info!("EV a={} b={} c={}", i, 3 * i, i as f64 * 0.25))
        }
        _ => {
            let builder = tracing_appender::non_blocking::NonBlockingBuilder::default();
            let (writer, _guard) = builder.lossy(false).finish(file());
            tracing_subscriber::fmt().with_writer(writer).with_ansi(false).init();
            experiment.run(|i| tracing::info!("EV a={} b={} c={}", i, 3 * i, i as f64 * 0.25))
        }
    }
}

/// What the calling thread pays. Every test leaves the logger time to empty its buffer.
struct Calls;

impl Experiment for Calls {
    fn run(self, mut log: impl FnMut(u64)) -> Figures {
        let mut next = FIRST;
        let mut repeat = |count: u64, pause: u64| {
            let start = black_box(next);
            next += count;
            let nanos = time_short(|| (start..start + count).for_each(&mut log));
            spin(Duration::from_micros(pause));
            nanos / count as f64
        };
        // A lap of every buffer, so that none is still faulting its pages in.
        (0..100).for_each(|_| _ = repeat(1000, 1500));
        let tight = median((0..301).map(|_| repeat(1000, 1500)));
        let burst = median((0..2001).map(|_| repeat(20, 50)));
        let mut sweep = measure::cache_sweeper();
        let cold = median((0..31).map(|_| {
            sweep();
            repeat(1, 0)
        }));
        let mut singles: Vec<f64> = (0..500_000).map(|_| repeat(1, 1)).collect();
        let mut figures = measure::side_by_side([("clock", measure::clock())]);
        figures.extend(measure::figures([("tight", tight), ("burst", burst), ("cold", cold)]));
        figures.extend(FRACTIONS.map(|it| (it.to_string(), measure::quantile(&mut singles, it))));
        figures
    }
}

/// The clock, and the nanoseconds an event until all are in the file.
fn sustained(name: &str) -> Figures {
    struct Flood;

    impl Experiment for Flood {
        fn run(self, log: impl FnMut(u64)) -> Figures {
            (FIRST..FIRST + SUSTAINED_EVENTS).for_each(log);
            Figures::new()
        }
    }

    let mut figures = measure::side_by_side([("clock", measure::clock())]);
    let nanos = measure::time(|| _ = with_logger(name, Flood));
    figures.insert("each".into(), nanos / SUSTAINED_EVENTS as f64);
    figures
}
