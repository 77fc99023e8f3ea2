//! The standard event through each logger, set up as its own documentation advises for low latency
//! without loss. Those that write text write it to a file on disk.

use crate::{
    floor::BareRing,
    job::{self, Job},
    measure::{self, FIRST, median, spin, time_short},
    workload,
};
use std::{fs::File, hint::black_box, io::BufWriter, time::Duration};

pub const PEERS: [&str; 4] = ["ticklog", "backbeat", "inqjet", "tracing"];
pub const JOBS: &[Job] = &[("calls", |name| with_logger(name, Calls)), ("sustained", sustained)];
pub const SUSTAINED_EVENTS: u64 = 10_000_000;
/// The fractions whose quantiles [`Calls`] reports, after its first four figures.
pub const FRACTIONS: [f64; 11] =
    [0.5, 0.75, 0.9, 0.95, 0.99, 0.995, 0.999, 0.9995, 0.9999, 0.99995, 0.99999];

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
    fn run(self, log: impl FnMut(u64)) -> Vec<f64>;
}

/// Returns once the logger has written everything.
fn with_logger(name: &str, experiment: impl Experiment) -> Vec<f64> {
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
            let mut ring = BareRing::new(&BareRing::file());
            experiment.run(|i| ring.record(i))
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
    /// The clock; a call in a tight loop, in a burst, and with cold caches; then single calls' quantiles.
    fn run(self, mut log: impl FnMut(u64)) -> Vec<f64> {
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
        let mut junk = vec![1u8; 128 << 20];
        let cold = median((0..101).map(|_| {
            black_box(&mut junk).iter_mut().step_by(64).for_each(|byte| *byte ^= 1);
            repeat(1, 0)
        }));
        let mut singles: Vec<f64> = (0..500_000).map(|_| repeat(1, 2)).collect();
        let [clock] = measure::side_by_side([measure::clock()]);
        let quantiles = FRACTIONS.map(|fraction| measure::quantile(&mut singles, fraction));
        [&[clock, tight, burst, cold][..], &quantiles].concat()
    }
}

/// The clock, and the nanoseconds an event until all are in the file.
fn sustained(name: &str) -> Vec<f64> {
    struct Flood;

    impl Experiment for Flood {
        fn run(self, log: impl FnMut(u64)) -> Vec<f64> {
            (FIRST..FIRST + SUSTAINED_EVENTS).for_each(log);
            Vec::new()
        }
    }

    let [clock] = measure::side_by_side([measure::clock()]);
    vec![clock, measure::time(|| _ = with_logger(name, Flood)) / SUSTAINED_EVENTS as f64]
}
