//! The Rust code of the released README and manual, and the calls that their text names.

use crate::support::*;
use ringtape::{
    Bytes, Config, Flow, Hex, InSpan, Level, Record, Si, async_span, backtrace, context, count,
    debug, error, gauge, histogram, info, row, span, tap, timer, warn,
};
use std::{os::unix::process::ExitStatusExt, time::Duration};
use tracing_subscriber::layer::SubscriberExt;

/// Runs a program, which must succeed, and returns the folder with its trace.
#[track_caller]
fn recorded(program: &Program) -> Folder {
    let folder = Folder::new();
    folder.run(program, &[]).succeeded();
    folder
}

#[test]
fn the_readme_and_reading_from_rust() {
    use ringtape_decoder::{Filter, ReadError, Trace};
    let readme = program(|| {
        let main = || -> Result<(), ringtape::Error> {
            ringtape::init()?;
            for id in 0..5000u64 {
                let _span = span!("match", "order {id}");
                info!("filled {} at {price:.2}", id % 500, price = 101.25);
                count!("orders");
            }
            std::process::abort()
        };
        main().unwrap();
    });
    let folder = Folder::new();
    folder.run(&readme, &[("RINGTAPE_FILE", "engine.rtape")]);
    let read = || -> Result<_, ReadError> {
        let trace = Trace::open(folder.join("engine.rtape"))?;
        assert!(trace.histogram("match", &Filter::all())?.percentile(99.0).is_some());
        let found = trace.select(&Filter::all().matching("id=4711")?)?.take(1);
        Ok(Vec::from_iter(found.map(|it| format!("{} {:?}", it.message(), it.field("price")))))
    };
    assert_eq!(read().unwrap(), ["order 4711 None"]);
}

#[test]
fn events() {
    let program = program(|| {
        Config::new().ring_size(8 << 20).filter("debug,net=trace").tag("shard", 3).init().unwrap();
        ringtape::warm_thread();
        ringtape::set_thread_name("md-feed");
        let (id, price, late) = (7u64, 101.25, true);
        info!("order {id} filled at {price:.2}");
        info!(id, qty = 3, ?late, "filled");
        ringtape::trace!(target: "net::tcp", "{} retries left", 2);
        for _ in 0..2 {
            warn!(first: 1, "no cache");
            debug!(every: 1000, "poll");
            warn!(every: Duration::from_secs(100), "queue full");
        }
        error!(some = Some(1), none = None::<u8>, empty = ringtape::field::Empty, shown = %"x");
        ringtape::strict::info!("{id}");
        ringtape::set_filter("warn").unwrap();
        info!("filtered");
        ringtape::flush().and_then(|()| ringtape::sync()).unwrap();
        ringtape::snapshot("now.rtar").unwrap();
        ringtape::fatal!("{} free", 0);
    });
    let folder = Folder::new();
    assert_eq!(folder.run(&program, &[]).status.signal(), Some(libc::SIGABRT));
    let events = folder.json(&["cat", "now.rtar", "--thread", "md-feed"]);
    let events = events.iter().filter(|it| it["kind"] == "event");
    assert_eq!(
        Vec::from_iter(events.map(|it| it["message"].as_str().unwrap())).join("|"),
        "order 7 filled at 101.25|filled id=7 qty=3 late=true|2 retries left|no cache|poll|\
         queue full|some=1 shown=x|7"
    );
}

#[test]
fn values() {
    #[derive(Record)]
    struct Order<'a> {
        id: u64,
        #[record(skip)]
        #[expect(dead_code)]
        password: &'a str,
    }

    fn generic<T: Record>(value: T) {
        ringtape::strict::info!("{value:?}");
    }

    let program = program(|| {
        let events = ringtape::test::capture(|| {
            generic(Order { id: 7, password: "secret" });
            info!("{:.1}Hz, {}, {}", Si(48e3), Bytes(1536), Hex(b"\x01\xff"));
        });
        assert_eq!(events[0].message, "Order { id: 7 }");
        assert_eq!(events[1].message, "48.0 kHz, 1.5 KiB, 01ff");
    });
    recorded(&program);
}

#[ringtape::timed]
fn settle(id: u64) {
    let _span = span!("match", "order {id}");
    let _timer = timer!("lookup");
    count!("orders", labels: (venue = "XNYS", shard = id % 4));
    count!("sent", Bytes(1500));
    histogram!("queue depth", 12);
    gauge!("spread", 0.25);
}

#[ringtape::timed("request", "order {id}", err)]
async fn serve(id: u64) -> Result<(), tokio::task::JoinError> {
    let audit = async move { info!("audited {id}") };
    tokio::spawn(audit.in_span(async_span!("audit"))).await
}

#[test]
fn spans_totals_async_code_and_locks() {
    let program = program(|| {
        ringtape::init().unwrap();
        settle(7);
        tokio::runtime::Runtime::new().unwrap().block_on(serve(8)).unwrap();
        span!("parse").fail();
        async_span!("fetch").fail();
        let book = ringtape::sync::Mutex::new(1).named("book");
        let (routes, changed) = (ringtape::sync::RwLock::new(2), ringtape::sync::Condvar::new());
        changed.notify_all();
        assert_eq!(*book.lock().unwrap() + *routes.read().unwrap(), 3);
    });
    let folder = recorded(&program);
    let spans = folder.json(&["cat"]).into_iter().filter(|it| it["kind"] == "span");
    let spans = spans.map(|it| format!("{} {}", it["name"], it["outcome"]).replace('"', ""));
    assert_eq!(
        Vec::from_iter(spans).join("|"),
        "released::programs::settle ok|match ok|request ok|audit ok|parse error|fetch error"
    );
    for name in ["settle", "lookup", "queue depth"] {
        assert_eq!(folder.json(&["hist", name])[0]["count"], 1);
    }
    let stats = folder.ringtape(&["stats"]).succeeded().stdout;
    assert!(
        ["orders{shard=3,venue=XNYS}", "KiB", "0.25"].iter().all(|it| stats.contains(it)),
        "{stats}"
    );
}

#[test]
fn debugging() {
    let program = program(|| {
        ringtape::init().unwrap();
        let _context = context!("allocating registers for {}", "main");
        assert_eq!(tap!("spills", 2 + 1), 3);
        row!("intervals", register = "r1", start = 4, end = 9);
        backtrace!(Level::Debug);
        ringtape::push_handler(|event| {
            say(format_args!("{}: {}", event.line() > 0, event.message()));
            Flow::Continue
        });
        ringtape::enable_debug_logging("a::b");
        debug!(target: "a::b", "echoed");
        ringtape::debug_print!("off");
        assert!(ringtape::debug_counter::should_execute("tag"));
    });
    let folder = Folder::new();
    let run = folder.run(&program, &[]).succeeded();
    assert!(run.said() == ["true: echoed"] && run.stderr.ends_with("echoed\n"), "{run:?}");
    assert_eq!(folder.messages()[..2], ["allocating registers for main", "spills = 3"]);
    let table = folder.ringtape(&["table", "intervals", "--format", "csv"]).succeeded().stdout;
    assert_eq!(table, "register,start,end\nr1,4,9\n");
}

#[test]
fn bridges() {
    let program = program(|| {
        let main = || -> Result<(), Box<dyn std::error::Error>> {
            ringtape::init()?;
            ringtape::bridge::install_log()?;
            ringtape::bridge::install_metrics()?;
            let subscriber = tracing_subscriber::registry().with(ringtape::bridge::tracing_layer());
            tracing::subscriber::set_global_default(subscriber)?;
            Ok(())
        };
        main().unwrap();
        log::warn!(port = 80; "listening");
        tracing::info_span!("query", id = 7).in_scope(|| tracing::debug!(rows = 2, "read"));
        metrics::counter!("requests").increment(3);
    });
    let folder = recorded(&program);
    assert_eq!(folder.messages(), ["listening port=80", "id=7", "read rows=2"]);
    assert_eq!(folder.json(&["stats"])[0]["counters"][0]["total"], 3);
}
