//! The public reading library.

use crate::{SMALL_RING, support::*, traced};
use ringtape::{info, span};
use ringtape_decoder::{Ended, Kind, Loss, Trace, Value};

#[derive(Debug, ringtape::Record)]
struct Fill {
    price: Option<f64>,
}

#[test]
fn it_yields_runs_records_and_typed_fields() {
    let program = program(|| {
        ringtape::init().unwrap();
        (0..10_000).for_each(|number| info!("filler {number}"));
        let (name, fill) = ("ann", Fill { price: Some(1.5) });
        let span = span!("match", "for {name}");
        std::thread::sleep(std::time::Duration::from_millis(1));
        info!(target: "book", "{} {name} {size} {fill:?}", -2i64, size = 9u64);
        drop(span);
        die();
    });
    let folder = traced(&program, &[SMALL_RING]);
    let trace = Trace::open(folder.path()).unwrap();
    assert_eq!(Vec::from_iter(trace.runs().map(|run| run.ended())), [Ended::Killed]);
    let records: Vec<_> = trace.records().collect();
    let [first, .., span, event] = &records[..] else { panic!("{records:?}") };
    let Kind::Lost { count, cause: Loss::Overwritten, .. } = first.kind() else {
        panic!("{first:?}")
    };
    assert_eq!(count + records.len() as u64, 10_003);
    assert!(
        matches!(span.kind(), Kind::Span { duration: Some(time), .. } if time.as_micros() > 990)
    );
    assert_eq!(
        (span.site().unwrap().name, event.site().unwrap().target, event.depth()),
        ("match", "book", 1)
    );

    assert_eq!(event.message(), "-2 ann 9 Fill { price: Some(1.5) }");
    assert!(
        event.fields().contains(&("name", Value::Text("ann".into()))) && event.fields().len() == 3
    );
    let fields = ["0", "size", "fill.price", "fill.size"].map(|name| event.field(name));
    assert_eq!(
        fields,
        [Some(Value::Signed(-2)), Some(Value::Unsigned(9)), Some(Value::Float(1.5)), None]
    );
    assert_eq!(trace.records_in(event.time()..).count(), 1);
    assert_eq!(trace.records_in(..event.time()).count(), records.len() - 1);
    assert!(!trace.is_damaged() && trace.take_remarks().is_empty());
    assert!(Trace::open(folder.join("absent")).unwrap_err().to_string().contains("absent"));
}
