//! `--within`: some spans, and all that lies in them.

use crate::{support::*, *};
use ringtape::{InSpan, async_span, context, info, span, warn};

/// Orders 48 to 50, each with a child, a grandchild, and a task on another thread that outlives it.
fn orders() {
    ringtape::init().unwrap();
    let runtime = || tokio::runtime::Builder::new_current_thread().build().unwrap();
    for id in 48..=50u64 {
        let task = {
            let _order = span!("order", "{id}");
            let _context = context!("checking");
            let _risk = span!("risk");
            let limit = span!("limit", "{n}", n = id * 10);
            std::thread::sleep(std::time::Duration::from_millis(if id == 50 { 300 } else { 0 }));
            warn!("near {level}", level = id + 100);
            drop(limit);
            async_span!("audit")
        };
        info!("between {id}");
        let audit = async move {
            let _write = span!("write");
            info!("audited {rows}", rows = id + 200);
        };
        on_thread("auditor", || runtime().block_on(audit.in_span(task)));
    }
}

const ORDER_49: [&str; 8] =
    ["49", "checking", "risk", "490", "near 149", "audit", "write", "audited 249"];

#[test]
fn it_takes_a_span_and_all_in_it_on_any_thread() {
    let program = program(orders);
    let folder = Folder::new();
    for file in folder.run_into_each_kind_of_file(&program) {
        assert_eq!(messages(&folder, &[&file, "--within", "id=49"]), ORDER_49);
    }
    let with = |options: &[&str]| messages(&folder, &[&["--within"], options].concat());
    assert_eq!(with(&["n=490"]), ["490", "near 149"]);
    assert_eq!(with(&["id>48", "--within", "id<50", "--level", "warn"]), ["near 149"]);
    assert_eq!(with(&["id=49", "--thread", "auditor"]), ["write", "audited 249"]);
    assert_eq!(with(&["id=49", "--where", "rows>0", "--last", "5"]), ["audited 249"]);
    assert_eq!(
        with(&["duration>290ms", "--within", "id=50", "--grep", "audited"]),
        ["audited 250"]
    );
    let none = folder.ringtape(&["cat", "--within", "id=7"]).succeeded();
    assert!(none.stdout.is_empty() && none.stderr.contains("no span that the trace holds"));

    let refused = folder.ringtape(&["cat", "--within", "rows=249"]).exited(2).stderr;
    assert!(refused.contains("--within rows=249: among the spans"), "{refused}");
}

#[test]
fn every_command_that_has_where_has_it() {
    let program = program(orders);
    let folder = traced(&program, &[]);
    let ask = |words: &[&str]| folder.json(&[words, &["--within", "id=49"]].concat());
    assert_eq!(ask(&["hist", "write"])[0]["count"], 1);
    assert_eq!(ask(&["hist", "rows"])[0]["max"], 249);
    assert_eq!(ask(&["why", "limit"])[0]["spans"], 1);
    assert_eq!(ask(&["count", "--by", "rows"]).len(), 1);
    let slowest = ask(&["slowest", "limit"]);
    assert!(slowest.len() == 1 && slowest[0]["fields"]["n"] == 490, "{slowest:?}");
    let stats = ask(&["stats"]);
    assert!(
        stats[0]["histograms"].as_array().unwrap().iter().all(|it| it["count"] == 1),
        "{stats:?}"
    );

    let write =
        |words: &[&str]| folder.ringtape(&[words, &["--within", "id=49"]].concat()).succeeded();
    write(&["snapshot", "-o", "one.rtar"]);
    assert_eq!(messages(&folder, &["one.rtar"]), ORDER_49);
    assert_eq!(folder.json(&["slowest", "limit", "one.rtar"]).len(), 1);
    assert!(
        write(&["export", "--format", "folded", "-o", "-"]).stdout.contains("order;risk;limit")
    );
    assert!(write(&["report", "-o", "-"]).stdout.contains("audited 249"));
    for command in
        ["cat", "stats", "hist", "count", "why", "slowest", "table", "snapshot", "report", "export"]
    {
        assert!(folder.ringtape(&[command, "-h"]).stdout.contains("--within"), "{command}");
    }
}

#[test]
fn a_span_whose_beginning_is_overwritten_still_holds_its_records() {
    let program = program(|| {
        ringtape::init().unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let _job = span!("job", "{id}", id = 7);
        let task = async_span!("task");
        (0..10_000).for_each(|_| info!("filler"));
        let body = async { async { info!("deep") }.in_span(async_span!("step")).await };
        on_thread("worker", || (runtime.block_on(body.in_span(task)), info!("outside")).0);
    });
    let folder = traced(&program, &[SMALL_RING]);
    let found =
        messages(&folder, &["--within", "id=7", "--thread", "worker", "--grep", "deep|outside"]);
    assert_eq!(found, ["deep"]);
    assert_eq!(messages(&folder, &["--within", "id=7", "--grep", "filler", "-n", "1"]), ["filler"]);
}

#[test]
fn it_follows_a_live_program() {
    let program = program(|| {
        ringtape::init().unwrap();
        let first = span!("order", "{id}", id = 1);
        info!("early");
        say("ready");
        pause();
        drop((span!("child"), first));
        for id in [2, 1] {
            let _order = span!("order", "{id}");
            info!("late {id}");
        }
    });
    let folder = Folder::new();
    let mut running = folder.start(&program, &[]);
    running.hear();
    let refused = folder.ringtape(&["cat", "-f", "--within", "duration>1ms"]).exited(2).stderr;
    assert!(refused.contains("before it ends"), "{refused}");
    let words = ["cat", "-f", "--within", "id=1", "--format", "message"];
    let mut follower = Running::new(&mut folder.ringtape_command(&words));
    let mut lines = std::io::BufRead::lines(&mut follower.stdout).map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "early");
    running.go_on();
    assert_eq!(Vec::from_iter(lines), ["child", "1", "late 1", "1"]);
}
