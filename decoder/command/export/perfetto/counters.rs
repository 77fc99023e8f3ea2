//! Counters and gauges as counter tracks, with a point wherever their values are known to change.

use super::{proto::*, tracks::Tracks};
use crate::Result;
use ringtape_decoder::{
    amount::Amount,
    source::{Run, Trace},
    stats::{Key, intervals},
    stream::Filter,
};
use ringtape_format::{catalog::Unit, totals::Sum};
use std::{collections::BTreeMap, io::Write};

#[derive(Default)]
struct CounterTrack {
    total: Sum,
    /// The track and its last point, once it has a point.
    drawn: Option<(u64, Amount)>,
}

pub fn write(
    trace: &Trace,
    run: &Run,
    filter: &Filter,
    tracks: &mut Tracks<'_, impl Write + Send>,
) -> Result<()> {
    let mut point = |series: &mut CounterTrack, key: &Key, time: u64, value: Amount| {
        let track_uuid = match series.drawn {
            _ if !(filter.since..=filter.until).contains(&time) => return Ok(()),
            Some((_, last)) if last == value => return Ok(()),
            Some((uuid, _)) => uuid,
            None => tracks.declare(describe(key, tracks.process(run)))?,
        };
        series.drawn = Some((track_uuid, value));
        let mut event = TrackEvent { r#type: TYPE_COUNTER, track_uuid, ..Default::default() };
        match value {
            Amount::Integer(value) if i64::try_from(value).is_ok() => {
                event.counter_value = Some(value as i64)
            }
            _ => event.double_counter_value = Some(value.as_f64()),
        }
        tracks.packets.event(time, event, None)
    };
    let [mut counters, mut gauges]: [BTreeMap<Key, CounterTrack>; 2] = Default::default();
    for interval in intervals(trace, run).take_while(|it| it.coverage.times().0 <= filter.until) {
        let (since, until) = interval.coverage.times();
        for (key, counter) in &interval.counters {
            let series = counters.entry(key.clone()).or_default();
            let before = Amount::from(&series.total);
            series.total.add(&counter.total);
            let after = Amount::from(&series.total);
            point(series, key, since, before)?;
            point(series, key, until, after)?;
        }
        for (key, gauge) in &interval.gauges {
            point(gauges.entry(key.clone()).or_default(), key, until, gauge.last)?;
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
