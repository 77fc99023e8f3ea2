//! Prints one percentile of a span, timer, histogram or field.
//!
//! Usage: `percentile TRACE NAME PERCENT [CONDITION...]`, as in `percentile engine.rtape match 99.9`.

use ringtape_decoder::{Filter, Trace, Unit};
use std::{error::Error, time::Duration};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [path, name, percent, conditions @ ..] = &arguments[..] else {
        return Err("usage: percentile TRACE NAME PERCENT [CONDITION...]".into());
    };
    let percent = percent.parse().ok().filter(|it| (0.0..=100.0).contains(it));
    let percent = percent.ok_or("PERCENT is a number from 0 to 100")?;
    let filter = conditions.iter().try_fold(Filter::all(), |filter, it| filter.matching(it))?;

    let trace = Trace::open(path)?;
    let histogram = trace.histogram(name, &filter)?;
    let value = histogram.percentile(percent).ok_or("there is no such value")?;
    let shown = match histogram.key.unit {
        Unit::Nanoseconds => format!("{:?}", Duration::from_nanos(value as u64)),
        _ => value.to_string(),
    };
    let among =
        if histogram.coverage.is_whole_run() { "the whole run" } else { "the events that survive" };
    println!("p{percent} of {name} is {shown}, among {} values of {among}", histogram.all.count);
    histogram.warnings.iter().chain(&trace.take_remarks()).for_each(|remark| eprintln!("{remark}"));
    Ok(())
}
