//! HdrHistogram interval logs. The intervals of a tag add up to its histogram of the whole run.

use crate::{Error, Result};
use hdrhistogram::serialization::{
    V2DeflateSerializer,
    interval_log::{IntervalLogWriterBuilder, IntervalLogWriterError, Tag},
};
use ringtape_decoder::{
    source::{Run, Trace},
    stats::{Distribution, Key, Metrics, intervals},
    stream::{Filter, Merge, RawKind, is_span},
};
use ringtape_format::{text, totals::bucket};
use std::{
    collections::{BTreeMap, BTreeSet},
    io::Write,
    time::{Duration, SystemTime},
};

/// The log's times have no finer digits.
const MILLISECOND: u64 = 1_000_000;
/// The spans of a run without samples are cut into about this many intervals, or fewer.
const MAX_STEPS: u64 = 200;
/// Other implementations count in signed integers, and double their range as they size it.
const MAX_VALUE: u64 = (1 << 62) - 1;

/// Counts by the recorder's bucket.
type Buckets = BTreeMap<u16, u64>;

/// One histogram in one stretch of time.
struct LogLine {
    since: u64,
    until: u64,
    tag: String,
    values: Distribution,
}

/// Writes the intervals that touch the window, whole: of all histograms with tags, or of `only`
/// some without. `progress` hears how many of how many milliseconds of the trace are done.
pub fn write(
    trace: &Trace,
    window: &Filter,
    only: Option<&[Key]>,
    progress: impl Fn(usize, usize),
    out: &mut impl Write,
) -> Result<()> {
    let base = trace.start() / MILLISECOND * MILLISECOND;
    let base_time = SystemTime::UNIX_EPOCH + Duration::from_nanos(base);
    let mut serializer = V2DeflateSerializer::new();
    let mut builder = IntervalLogWriterBuilder::new();
    builder.add_comment("[Histogram log format version 1.3]");
    for run in &trace.runs {
        let (build, tags) = (run.build_id().unwrap_or("none".into()), run.info.tags_text());
        let comment = format!("[Run {}: build id {build}; tags: {tags}]", run.id);
        builder.add_comment(&text::escape(&comment));
    }
    let histograms = Metrics::of(trace).histograms.into_iter();
    let unfit = histograms
        .filter(|(key, it)| !it.all.is_whole() && only.is_none_or(|only| only.contains(key)));
    let unfit = BTreeSet::from_iter(unfit.map(|(key, _)| tag(&key.name, &key.labels)));
    for tag in &unfit {
        let remark = format!(
            "left out {tag}: the format holds no value that is negative, fractional or beyond 64 bits"
        );
        builder.add_comment(&format!("[{remark}]"));
        trace.notes.remark(remark);
    }
    let mut log = builder
        .with_start_time(base_time)
        .with_base_time(base_time)
        .begin_log_with(out, &mut serializer)?;

    let only =
        only.map(|keys| BTreeSet::from_iter(keys.iter().map(|it| tag(&it.name, &it.labels))));
    // Readers stop at the first line after their range, so the runs are merged by time.
    let mut runs = Vec::from_iter(trace.runs.iter().map(|run| lines(trace, run)));
    let mut next = BTreeMap::new();
    for (index, lines) in runs.iter_mut().enumerate() {
        next.extend(lines.next().map(|line| ((line.since, index), line)));
    }
    let milliseconds = |time: u64| (time.saturating_sub(base) / MILLISECOND) as usize;
    let total = milliseconds(trace.end()) + 1;
    while let Some(((since, index), line)) =
        next.pop_first().filter(|it| it.1.since <= window.until)
    {
        next.extend(runs[index].next().map(|line| ((line.since, index), line)));
        progress(milliseconds(since).min(total), total);
        let is_wanted =
            only.as_ref().is_none_or(|tags| tags.contains(&line.tag)) && !unfit.contains(&line.tag);
        let is_due = is_wanted && line.until >= window.since && line.values.bucketed() > 0;
        let Some(hdr) = is_due.then(|| line.values.to_hdr(MAX_VALUE)).flatten() else { continue };
        let [start, length] = [since.saturating_sub(base), line.until.saturating_sub(since)]
            .map(Duration::from_nanos);
        let tag = Tag::new(&line.tag).filter(|_| only.is_none());
        log.write_histogram(&hdr, start, length, tag).map_err(|error| match error {
            IntervalLogWriterError::IoError(error) => error.into(),
            other => Error::new(other),
        })?;
    }
    Ok(())
}

/// A run's lines, by their starts.
fn lines<'t>(trace: &'t Trace, run: &'t Run) -> Box<dyn Iterator<Item = LogLine> + 't> {
    if run.samples.len() < 2 {
        return Box::new(lines_from_spans(trace, run).into_iter());
    }
    Box::new(intervals(trace, run).flat_map(|interval| {
        let (since, until) = interval.coverage.times();
        let all = interval.histograms.into_iter();
        all.map(move |(key, it)| LogLine {
            since,
            until,
            tag: tag(&key.name, &key.labels),
            values: it.all,
        })
    }))
}

/// Without samples, only the spans that survive tell when values came. Whatever else the totals
/// hold goes in one long interval.
fn lines_from_spans(trace: &Trace, run: &Run) -> Vec<LogLine> {
    let (start, end) = (run.start(), trace.end_of(run));
    let histograms = Metrics::of_runs(trace, [run]).histograms;
    let (step, mut steps) = count_spans(trace, run);
    // Steps go by name alone, so they would count a labelled span again under another tag.
    let labelled = histograms.keys().filter(|it| !it.labels.is_empty());
    let labelled = BTreeSet::from_iter(labelled.map(|it| it.name.clone()));
    steps.retain(|(_, name), _| !labelled.contains(*name));
    let mut placed = BTreeMap::<&str, Buckets>::new();
    for ((_, name), buckets) in &steps {
        add(placed.entry(name).or_default(), buckets);
    }

    let mut lines = Vec::new();
    for (Key { name, labels, .. }, histogram) in histograms {
        let placed = placed.remove(&*name);
        let until = match run.all_whole_since() {
            whole @ 1.. if placed.is_some() => whole.min(end),
            _ => end,
        };
        let (mut placed, mut values) = (placed.unwrap_or_default(), histogram.all);
        values.values.retain_mut(|(value, count)| {
            let placed = placed.entry(bucket::index(value.as_u64()) as u16).or_default();
            (*count, *placed) = (count.saturating_sub(*placed), placed.saturating_sub(*count));
            *count > 0
        });
        lines.push(LogLine { since: start, until, tag: tag(&name, &labels), values });
    }
    lines.extend(steps.into_iter().map(|((index, name), buckets)| LogLine {
        since: (index * step).max(start),
        until: (index * step).saturating_add(step),
        tag: tag(name, &[]),
        values: Distribution::new(
            buckets.into_iter().map(|(at, it)| (bucket::middle(at), it)),
            (0, u64::MAX),
            0,
        ),
    }));
    lines
}

/// A length of time that suits the run's spans, and their durations by step since 1970 and name.
fn count_spans<'t>(trace: &'t Trace, run: &Run) -> (u64, BTreeMap<(u64, &'t str), Buckets>) {
    let filter = Filter::all().in_run(run).sites(|_, site| is_span(site));
    let (mut step, mut steps) = (MILLISECOND, BTreeMap::<_, Buckets>::new());
    let (mut first, mut last) = (u64::MAX, 0);
    let mut merge = Merge::unordered(trace, &filter);
    while let Some(record) = merge.next() {
        let (RawKind::End { duration, .. }, Some(site)) = (record.kind, record.site) else {
            continue;
        };
        // Alone in an interval, the kept spans would pass for all of that time.
        if record.thread.is_in_excerpt(record.number) {
            continue;
        }
        (first, last) = (first.min(record.time), last.max(record.time));
        while (last - first) / step >= MAX_STEPS {
            step *= 10;
            for ((index, name), buckets) in std::mem::take(&mut steps) {
                add(steps.entry((index / 10, name)).or_default(), &buckets);
            }
        }
        let buckets = steps.entry((record.time / step, &*site.name)).or_default();
        *buckets.entry(bucket::index(duration) as u16).or_default() += 1;
    }
    (step, steps)
}

fn add(total: &mut Buckets, part: &Buckets) {
    part.iter().for_each(|(&at, count)| *total.entry(at).or_default() += count);
}

/// `name` or `name{label=value;…}`. A tag ends at a comma or a space, so those are percent-encoded.
fn tag(name: &str, labels: &[(String, String)]) -> String {
    let encode = |part: &str| {
        let encoded = |c: char| match c.is_whitespace() || text::is_control(c) || ",;%".contains(c)
        {
            true => c.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect(),
            false => c.to_string(),
        };
        part.chars().map(encoded).collect::<String>()
    };
    let labels = Vec::from_iter(labels.iter().map(|(key, it)| encode(&format!("{key}={it}"))));
    match labels.is_empty() {
        true => encode(name),
        false => format!("{}{{{}}}", encode(name), labels.join(";")),
    }
}
