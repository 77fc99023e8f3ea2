//! Counters and gauges as counter tracks, with a point wherever their values are known to change.

use super::{proto::*, tracks::Tracks};
use crate::Result;
use ringtape_decoder::{
    source::{Run, Trace},
    stats::{Key, intervals},
    stream::Filter,
};
use ringtape_format::{
    catalog::Unit,
    totals::{Number, Sum},
};
use std::{collections::BTreeMap, io::Write};

#[derive(Default)]
struct CounterTrack {
    total: Sum,
    /// Its track and its last point, once it has one.
    drawn: Option<(u64, Number)>,
}

pub fn write(
    trace: &Trace,
    run: &Run,
    filter: &Filter,
    tracks: &mut Tracks<'_, impl Write>,
) -> Result<()> {
    let mut point = |series: &mut CounterTrack, key: &Key, time: u64, value: Number| {
        let track_uuid = match series.drawn {
            _ if !(filter.since..=filter.until).contains(&time) => return Ok(()),
            Some((_, last)) if last == value => return Ok(()),
            Some((uuid, _)) => uuid,
            None => tracks.declare(describe(key, tracks.process(run)))?,
        };
        series.drawn = Some((track_uuid, value));
        let mut event = TrackEvent { r#type: TYPE_COUNTER, track_uuid, ..Default::default() };
        match value {
            Number::Integer(value) => event.counter_value = Some(value),
            Number::Float(value) => event.double_counter_value = Some(value),
        }
        tracks.event(time, event, None)
    };
    let number = |total: &Sum| {
        let integer = total.as_integer().and_then(|total| total.try_into().ok());
        integer.map_or(Number::Float(total.as_f64()), Number::Integer)
    };
    let [mut counters, mut gauges]: [BTreeMap<Key, CounterTrack>; 2] = Default::default();
    for interval in intervals(trace, run).take_while(|it| it.since <= filter.until) {
        for (key, counter) in &interval.metrics.counters {
            let series = counters.entry(key.clone()).or_default();
            let before = number(&series.total);
            series.total.add(&counter.total);
            let after = number(&series.total);
            point(series, key, interval.since, before)?;
            point(series, key, interval.until, after)?;
        }
        for (key, gauge) in &interval.metrics.gauges {
            point(gauges.entry(key.clone()).or_default(), key, interval.until, gauge.last)?;
        }
    }
    Ok(())
}

fn describe(key: &Key, parent_uuid: u64) -> TrackDescriptor {
    let unit = match key.unit {
        Unit::Nanoseconds => UNIT_TIME_NS,
        Unit::Bytes => UNIT_SIZE_BYTES,
        _ => UNIT_COUNT,
    };
    let counter = Some(CounterDescriptor { unit });
    TrackDescriptor { name: key.to_string(), parent_uuid, counter, ..Default::default() }
}
