//! Choosing what of a run goes into a snapshot.

use super::{
    rebuild::{BatchBuilder, Orphans},
    redact::{self, Redactor},
};
use crate::{
    source::{Loss, Run, ThreadLog, Trace},
    spans::{ChosenSpans, Timeline},
    stream::{
        Entry, Filter, Finish, Grep, Matcher, Merge, RawKind, Record, RecordRef, SpanId, Timing,
        is_span,
    },
};
use foldhash::{HashMap, HashSet};
use ringtape_format::{
    archive::{
        entry::{self, EntryKind},
        parts::{FILTERED_FACT, Moment, Opening},
        sample,
    },
    batch::Thread,
    catalog::{self, MAX_ENTRY, SiteKind},
    in_flight::OpenSpan,
    level::Level,
    link::Link,
    names::FrameSet,
    run::{EndingKind, Status},
    severe::Severe,
    stacks::Stacks,
    story::KeptSpan,
    totals::{Totals, WorstSpan},
};
use ringtape_store::snapshot::SnapshotWriter;
use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
};

/// How far outside the window anchors are kept, in nanoseconds, so that its times stay the same.
const ANCHOR_MARGIN: u64 = 10_000_000_000;

/// Copies the records that pass into a snapshot.
pub struct Copier<'t> {
    trace: &'t Trace,
    filter: Filter,
    matcher: Option<Matcher<'t>>,
    /// The durations of the spans that pass, if a condition asks for durations.
    durations: HashMap<SpanId, Timing>,
    is_redacted: bool,
    /// With `--last`: the events at the window's very start that are too many, by run, thread and number.
    surplus: HashSet<(usize, u32, u64)>,
}

/// One run on its way into the file.
struct RunOutput<'a, W> {
    writer: &'a mut SnapshotWriter<W>,
    run: &'a Run,
    redactor: Option<Redactor<'a>>,
    /// The entries of the sites that nothing has used so far. A format string may be a secret too.
    unused: BTreeMap<u16, &'a [u8]>,
    unused_literals: HashSet<&'a str>,
    /// Entries that must come before the next batch.
    entries: Vec<u8>,
    /// The frames of the backtraces that were copied.
    frames: FrameSet,
    /// The spans with stacks of which something was copied, by thread and number.
    sampled_spans: HashSet<(u32, u64)>,
}

/// Takes the message of a panic or of `fatal!` out of the ending, unless it `is_shown`.
fn with_last_words(mut status: Status, is_shown: bool) -> Status {
    if let Some(ending) =
        status.ending.as_mut().filter(|it| it.kind != EndingKind::Signal && !is_shown)
    {
        ending.text.clear();
    }
    status
}

fn identity(entry: &Entry<'_>) -> (usize, u32, u64) {
    (entry.run.index, entry.thread.serial, entry.number)
}

impl<'t> Copier<'t> {
    /// A copier for the records that pass `filter` and `grep`. With `redact`, it keeps none of the
    /// program's values, and numbers stand for labels.
    pub fn new(trace: &'t Trace, filter: Filter, grep: Option<Grep>, redact: bool) -> Self {
        let (mut durations, surplus) = (HashMap::default(), HashSet::default());
        if filter.tests_durations() {
            for parcel in Timeline::new(trace, &filter.clone().sites(|_, site| is_span(site))) {
                durations.extend(parcel.iter().filter_map(|it| it.span_id().zip(it.timing())));
            }
        }
        let filter = filter.with_grep(grep);
        let matcher = Matcher::for_scopes(trace, &filter);
        Self { trace, filter, matcher, durations, is_redacted: redact, surplus }
    }

    fn matches(&self, record: &RecordRef<'_, '_>) -> bool {
        let scope = self.matcher.as_ref().zip(record.span_id());
        scope.is_none_or(|(matcher, id)| {
            let timing = record.timing().or(self.durations.get(&id).copied());
            matcher.matches_ended(record, timing)
        }) && (self.surplus.is_empty() || !self.surplus.contains(&identity(record)))
    }

    /// Narrows the window to its last `count` events.
    pub fn keep_last(&mut self, count: u64) {
        let (part, surplus) =
            self.trace.seek_last(&self.filter, count, |it| self.events(it).count() as u64);
        let (mut since, mut at_start) = (self.filter.since, HashSet::default());
        for entry in self.events(&part).take(surplus as usize) {
            if std::mem::replace(&mut since, entry.time) != entry.time {
                at_start.clear();
            }
            at_start.insert(identity(&entry));
        }
        (self.filter.since, self.surplus) = (since, at_start);
    }

    fn events(&self, filter: &Filter) -> impl Iterator<Item = Entry<'t>> {
        let mut merge = Merge::new(self.trace, filter);
        let is_event = |it: &RecordRef<'_, '_>| {
            matches!(it.kind, RawKind::Event | RawKind::Begin { .. }) && self.matches(it)
        };
        std::iter::from_fn(move || merge.next().map(|it| is_event(&it).then_some(*it.entry)))
            .flatten()
    }

    fn takes_all_of(&self, run: &Run) -> bool {
        let filter = &self.filter;
        (filter.since, filter.until) == (0, u64::MAX)
            && self.matcher.is_none()
            && !run.is_filtered
            && run.catalog.sites().all(|site| filter.has_site(run, site))
            && run
                .threads
                .iter()
                .all(|it| filter.has_thread(run, it) && filter.name_tests(it).is_empty())
    }

    /// Writes one run's records, totals and ending.
    pub fn copy(
        &mut self,
        run: &'t Run,
        writer: &mut SnapshotWriter<impl Write>,
    ) -> io::Result<()> {
        let (since, until) = (self.filter.since, self.filter.until);
        let near = since.saturating_sub(ANCHOR_MARGIN)..=until.saturating_add(ANCHOR_MARGIN);
        let anchors = run.clock.knots.iter().filter(|anchor| near.contains(&run.time(anchor.mono)));
        let mut info = if self.is_redacted { redact::info(&run.info) } else { run.info.clone() };
        if !self.takes_all_of(run) {
            info.facts.insert(FILTERED_FACT.into(), "yes".into());
        }
        writer.begin_run(Opening {
            info,
            is_excerpt: run.cause_of_gaps() == Loss::Elsewhere,
            anchors: anchors.copied().collect(),
            ..Opening::default()
        })?;
        let mut output = RunOutput::new(writer, run, self.is_redacted);
        let status = self.copy_records(&mut output)?;
        self.copy_totals(&mut output)?;
        self.copy_stacks(&mut output)?;
        output
            .entries
            .extend(run.name_entries(std::mem::take(&mut output.frames), self.is_redacted));
        output.write_entries()?;
        writer.end_run(&status)
    }

    fn copy_records(&mut self, output: &mut RunOutput<'_, impl Write>) -> io::Result<Status> {
        let (run, until, index) = (output.run, self.filter.until, output.run.index);
        // Reading goes on after the window, for the ends of the spans that are open then.
        let mut filter = self
            .filter
            .clone()
            .threads_that(move |run, _| run.index == index)
            .with_polls()
            .with_off_core();
        // Each batch of the snapshot must tell which scopes have outlasted the gap before it.
        (filter.until, filter.restates_all) = (u64::MAX, true);
        let mut merge = Merge::new(self.trace, &filter);
        let mut threads = BTreeMap::<u32, BatchBuilder>::new();
        let mut orphans = self.orphans(output);
        let mut spans = ChosenSpans::new(self.trace, &filter);
        let mut status = Status { written: 0, dropped: 0, ..run.status.clone() };
        status.in_flight.spans = self.open_async(output);
        // The stories that stay out of the snapshot, unless a record of their span is copied.
        let mut stories = HashMap::default();
        if !self.takes_all_of(run) {
            stories.extend(
                status.stories.drain(..).map(|it| ((it.span.thread(), it.span.number), it)),
            );
        }
        output.use_sites_of(&status.stories);
        status.filters.retain(|_| !self.is_redacted);
        status.in_flight.holds.retain(|_| !self.is_redacted);
        // Whether the last words pass a filter shows only once the records have been read.
        let may_show_last_words = self.takes_all_of(run) && !self.is_redacted;
        output.entries.extend(run.name_entries(FrameSet::default(), self.is_redacted));
        output.write_entries()?;
        output.writer.foretell(&with_last_words(status.clone(), may_show_last_words))?;
        let mut shows_last_words = false;
        while let Some((record, counter)) = merge.next_with_counter() {
            let is_late = record.time > until;
            if is_late && spans.open == 0 {
                break;
            } else if is_late && matches!(record.kind, RawKind::Open { .. }) {
                // A chosen span that outlasts a later gap would count as a new one.
                continue;
            }
            let alone = match record.kind {
                RawKind::OffCore if spans.surround(&record) => true,
                _ if is_late => false,
                RawKind::Filter { .. } | RawKind::Signal => false,
                RawKind::Enter | RawKind::Leave | RawKind::OffCore => {
                    self.matcher.is_none() && {
                        let site = run.catalog.site(record.around.site());
                        site.is_some_and(|site| filter.has_site(run, site))
                    }
                }
                _ => self.matches(&record),
            };
            let passes = spans.follow(&record, alone);
            match (record.kind, record.thread.serial) {
                _ if !passes => continue,
                (RawKind::Lost { count, cause: Loss::Dropped }, 0) => status.dropped = count,
                (RawKind::Lost { count, .. }, 0) => status.written = count,
                (_, serial) => {
                    let thread = threads.entry(serial).or_insert_with(|| {
                        let orphans = orphans.remove(&serial).unwrap_or_default();
                        self.builder(run, record.thread, record.thread_name, orphans)
                    });
                    let site = record.site.map_or(0, |site| site.id);
                    let redactor = output
                        .redactor
                        .as_ref()
                        .filter(|_| !matches!(record.kind, RawKind::OffCore | RawKind::Enter));
                    let redacted = redactor.map(|it| it.record(site, record.payload));
                    let (site, payload) =
                        redacted.as_ref().map_or((site, record.payload), |it| (it.0, &*it.1));
                    if let Some(site) = record.site {
                        output.frames.add_event(site, payload);
                    }
                    thread.add(&record, site, payload, counter);
                    output.write_batches(thread)?;
                }
            }
            if let Some(id) = record.span_id() {
                output.use_span(id.thread, id.number);
                status.stories.extend(stories.remove(&(id.thread, id.number)));
            }
            if let Some(site) = record.site {
                output.use_site(site.id);
                shows_last_words |= site.kind == SiteKind::Panic || site.level == Level::Fatal;
            }
        }
        output.use_sites_of(&status.stories);
        let mut buffer = vec![0; MAX_ENTRY];
        let mut severe = Severe { counts: run.severe_counts.clone(), copies: Vec::new() };
        for (serial, orphans) in orphans.into_iter().filter(|it| !it.1.fields.is_empty()) {
            let Some(thread) = run.thread(serial) else { continue };
            let may_be_named = self.filter.has_thread_as(run, thread, &thread.name);
            let name = if may_be_named { &thread.name } else { "" };
            threads.insert(serial, self.builder(run, thread, name, orphans));
        }
        for mut thread in threads.into_values() {
            severe.copies.extend(thread.take_copies());
            let counts = thread.finish();
            output.write_batches(&mut thread)?;
            output.entries.extend(counts.write(&mut buffer).unwrap_or_default());
            status.written = status.written.saturating_add(counts.written);
            status.dropped = status.dropped.saturating_add(counts.dropped);
        }
        if self.takes_all_of(run) {
            severe.counts.keys().for_each(|&site| output.use_site(site));
        }
        severe.counts.retain(|site, _| !output.unused.contains_key(site));
        output.write_entries()?;
        output.writer.severe(&severe)?;
        Ok(with_last_words(status, shows_last_words && !self.is_redacted))
    }

    /// A builder for a thread that has this name at its first record in the snapshot.
    fn builder(&self, run: &Run, thread: &ThreadLog, name: &str, orphans: Orphans) -> BatchBuilder {
        BatchBuilder::new(thread, (!self.is_redacted).then_some(name), run.info.start, orphans)
    }

    /// By a thread's serial: what it has of the async spans that pass and have lost their beginnings.
    /// That comes before the end of such a span, which alone tells whether it passes.
    fn orphans(&self, output: &mut RunOutput<'_, impl Write>) -> HashMap<u32, Orphans> {
        let (run, takes_all) = (output.run, self.takes_all_of(output.run));
        let passing = if takes_all { BTreeSet::new() } else { self.ends_of_orphans(run) };
        let mut all = HashMap::<u32, Orphans>::default();
        for &(serial, number) in &passing {
            all.entry(serial).or_default().beginnings.push_back(number);
        }
        for thread in run.threads.iter().filter(|_| !self.is_redacted) {
            let fields = self.trace.orphan_fields(run, thread).into_iter();
            for late in fields.filter(|it| takes_all || passing.contains(&it.span)) {
                output.use_site(late.site);
                output.use_site(late.whole_site);
                all.entry(thread.serial).or_default().fields.push_back(late);
            }
        }
        all
    }

    /// The async spans that have lost their beginnings and whose ends pass, by thread and number.
    fn ends_of_orphans(&self, run: &Run) -> BTreeSet<(u32, u64)> {
        let (index, has_lost) = (run.index, run.lost() > 0);
        let filter = self.filter.clone().threads_that(move |run, _| run.index == index && has_lost);
        let filter = filter.sites(|_, site| site.kind == SiteKind::AsyncSpan);
        let (mut merge, mut all) = (Merge::quiet(self.trace, &filter), BTreeSet::new());
        while let Some(record) = merge.next() {
            let is_end = matches!(record.kind, RawKind::End { .. });
            let id = record.span_id().filter(|id| is_end && !id.has_start_in(run));
            all.extend(id.filter(|_| self.matches(&record)).map(|id| (id.thread, id.number)));
        }
        all
    }

    /// The open async spans that pass the filters, and began before the window ends.
    fn open_async(&self, output: &mut RunOutput<'_, impl Write>) -> Vec<OpenSpan> {
        let (run, filter) = (output.run, &self.filter);
        let passes = |it: &Record<'_>| {
            it.entry.time <= filter.until
                && filter.has_thread(run, it.entry.thread)
                && it.entry.site.is_some_and(|site| filter.has_site(run, site))
                && self.matches(&it.record())
        };
        let keep = |Record { entry, mut payload }| {
            let mut site = entry.site?.id;
            output.use_site(site);
            output.use_span(entry.thread.serial, entry.number);
            if let Some(redactor) = &output.redactor {
                (site, payload) = redactor.record(site, &payload);
            }
            let own = Link::new(entry.thread.serial, entry.number, site);
            Some(OpenSpan { mono: entry.mono, own, parent: entry.around, values: payload })
        };
        run.open_async().filter(passes).filter_map(keep).collect()
    }

    /// The stacks of the spans that were copied, on the threads that pass.
    fn copy_stacks(&self, output: &mut RunOutput<'_, impl Write>) -> io::Result<()> {
        let (run, takes_all) = (output.run, self.takes_all_of(output.run));
        let mut stacks = Stacks { sampled: Vec::new(), obstacles: run.stacks.obstacles.clone() };
        for stack in run.stacks.all() {
            let is_copied =
                output.sampled_spans.contains(&(stack.span.thread(), stack.span.number));
            let thread = run.thread(stack.serial).unwrap_or(&run.nobody);
            if takes_all || is_copied && self.filter.has_thread(run, thread) {
                let mut stack = stack.clone();
                stack.file.retain(|_| !self.is_redacted);
                output.frames.0.extend(&stack.frames);
                stacks.sampled.push(stack);
            }
        }
        output.writer.stacks(&stacks)
    }

    /// The samples in the window, the sample that the window starts from, and the latest totals.
    fn copy_totals(&mut self, output: &mut RunOutput<'_, impl Write>) -> io::Result<()> {
        let (trace, run) = (self.trace, output.run);
        let [first, end] = [self.filter.since, self.filter.until]
            .map(|time| run.samples.partition_point(|sample| run.time(sample.mono) <= time));
        let length = trace.end_of(run).saturating_sub(run.start());
        let last = run.samples.last().map_or(0, |sample| sample.mono);
        let samples = run.samples[first.saturating_sub(1)..end].iter();
        let samples = samples.map(|sample| (sample.mono, trace.totals_at(run, sample)));
        let latest = (last.max(run.info.start.mono.saturating_add(length)), trace.totals(run));
        let (mut bytes, mut previous) = (Vec::new(), (0, Totals::default()));
        for (mono, mut totals) in samples.chain([latest]) {
            self.prune(&mut totals, output);
            if totals != previous.1 {
                let mono = mono.max(previous.0 + 1);
                bytes.clear();
                sample::write(&totals, &mut bytes);
                output.write_entries()?;
                output.writer.totals(Moment { mono, wall: run.time(mono) }, &bytes)?;
                previous = (mono.min(u64::MAX - 1), totals);
            }
        }
        Ok(())
    }

    /// Totals name threads, and keep their worst spans: those must pass the filters too.
    fn prune(&mut self, totals: &mut Totals, output: &mut RunOutput<'_, impl Write>) {
        let run = output.run;
        for lane in totals.lanes.values_mut() {
            if self.is_redacted || !self.has_thread(run, &lane.thread) {
                lane.thread = lane.thread.renamed(b"");
            }
            for worst in lane.histograms.values_mut().map(|histogram| &mut histogram.worst) {
                worst.retain(|span| self.has_span(run, span));
                for span in worst {
                    output.use_site(span.site);
                    output.use_span(span.begin.0, span.begin.1);
                    if let Some(redactor) = &output.redactor {
                        span.thread = span.thread.renamed(b"");
                        (span.site, span.payload) = redactor.record(span.site, &span.payload);
                    }
                }
            }
        }
    }

    fn has_thread(&self, run: &Run, thread: &Thread) -> bool {
        let log = run.thread(thread.serial).unwrap_or(&run.nobody);
        self.filter.has_thread_as(run, log, &thread.name())
    }

    fn has_span(&mut self, run: &Run, span: &WorstSpan) -> bool {
        let (end, site) = (run.time(span.end_mono), run.catalog.site(span.site));
        let (kind, thread) =
            (RawKind::Begin { duration: Some(span.duration) }, run.thread(span.begin.0));
        let mono = span.end_mono.saturating_sub(span.duration);
        let entry = Entry {
            time: end.saturating_sub(span.duration),
            thread_name: "",
            site: site.map(|site| &**site),
            number: span.begin.1,
            finish: Finish { causes: span.causes, ..Finish::default() },
            ..Entry::note(kind, run, thread.unwrap_or(&run.nobody), mono)
        };
        let record = RecordRef { entry: &entry, payload: &span.payload };
        self.has_thread(run, &span.thread)
            && (self.filter.since..=self.filter.until).contains(&entry.time)
            && match site {
                Some(site) => self.filter.has_site(run, site) && self.matches(&record),
                None => self.matcher.is_none(),
            }
    }
}

impl<'a, W: Write> RunOutput<'a, W> {
    fn new(writer: &'a mut SnapshotWriter<W>, run: &'a Run, is_redacted: bool) -> Self {
        let (mut unused, mut entries) = (BTreeMap::new(), Vec::new());
        for entry in &run.entries {
            match entry::kind(entry) {
                EntryKind::Site(id) => _ = unused.insert(id, &**entry),
                EntryKind::Lifetime => entries.extend(&**entry),
                EntryKind::Metric | EntryKind::Module if !is_redacted => entries.extend(&**entry),
                _ => {}
            }
        }
        let mut redactor = is_redacted.then(|| Redactor::new(&run.catalog));
        entries.extend(redactor.iter_mut().flat_map(Redactor::metrics_and_modules));
        let (frames, unused_literals) =
            (FrameSet::default(), run.catalog.literals.iter().map(|it| &**it).collect());
        let sampled_spans = HashSet::default();
        let mut output =
            Self { writer, run, redactor, unused, unused_literals, entries, frames, sampled_spans };
        output.add_literals(run.catalog.metrics.values().flat_map(redact::names_of_metric));
        output
    }

    fn use_span(&mut self, thread: u32, number: u64) {
        if self.run.stacks.of_span(thread, number).next().is_some() {
            self.sampled_spans.insert((thread, number));
        }
    }

    /// A story names the site that its span began with, which no record has after late fields.
    fn use_sites_of(&mut self, stories: &[KeptSpan]) {
        stories.iter().for_each(|story| self.use_site(story.span.site()));
    }

    fn use_site(&mut self, id: u16) {
        let Some((entry, site)) = self.unused.remove(&id).zip(self.run.catalog.site(id)) else {
            return;
        };
        match &mut self.redactor {
            Some(redactor) => self.entries.extend(redactor.site(site, entry)),
            None => {
                self.entries.extend(entry);
                self.add_literals(redact::names_of_site(site));
            }
        }
    }

    /// Says which of these names are from the source, so that the snapshot can be redacted in turn.
    fn add_literals(&mut self, names: impl Iterator<Item = &'a str>) {
        for name in names.filter(|name| self.unused_literals.remove(name)) {
            let buffer = &mut vec![0; name.len() + 16];
            self.entries.extend(catalog::write_literal(name, buffer).unwrap_or_default());
        }
    }

    fn write_entries(&mut self) -> io::Result<()> {
        self.writer.catalog(&std::mem::take(&mut self.entries))
    }

    /// Writes the batches that a thread's builder has ended.
    fn write_batches(&mut self, thread: &mut BatchBuilder) -> io::Result<()> {
        for block in thread.ended.drain(..) {
            self.write_entries()?;
            self.writer.events(block, &self.run.catalog, self.run.clock.rate)?;
        }
        Ok(())
    }
}
