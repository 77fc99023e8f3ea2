//! The stages of spans: each stay of a thread in a span, by `enter()` or `in_current_span`.

use foldhash::{HashMap, HashSet};
use ringtape_decoder::{
    Loss, Site, Trace,
    spans::Timeline,
    stream::{Entry, Filter, RawKind, RecordRef, SpanId, is_span},
};

/// A stay that has ended.
pub struct Stage<'t> {
    /// The record of the stay's start. That record's parent is the span.
    pub entry: Entry<'t>,
    pub site: &'t Site,
    pub end: u64,
}

/// Pairs the records of entering and leaving, which a filter has only [`with_polls`](Filter::with_polls).
pub struct Stages<'t> {
    filter: Filter,
    /// The spans that pass, if the filter picks some spans of a site and not others.
    chosen: Option<HashSet<SpanId>>,
    /// By run index and serial number: what a thread is in, innermost last, and whether that is a stage.
    entered: HashMap<(usize, u32), Vec<(Entry<'t>, bool)>>,
}

impl<'t> Stages<'t> {
    pub fn new(trace: &'t Trace, filter: &Filter) -> Self {
        let chosen = filter.tests_values().then(|| {
            let spans = filter.on_any_thread().sites(|_, site| is_span(site));
            let mut chosen = HashSet::default();
            for parcel in Timeline::new(trace, &spans) {
                chosen.extend(parcel.iter().filter_map(|it| it.span_id()));
            }
            chosen
        });
        Self { filter: filter.clone(), chosen, entered: HashMap::default() }
    }

    /// Whether a record is only for [`follow`](Self::follow), and is not exported itself.
    pub fn is_mark(record: &RecordRef<'_, '_>) -> bool {
        matches!(record.kind, RawKind::Enter | RawKind::Leave)
    }

    /// Takes in any record. Returns the stage that it ends, if the filter has its span.
    #[inline]
    pub fn follow(&mut self, record: &RecordRef<'t, '_>) -> Option<Stage<'t>> {
        let thread = (record.run.index, record.thread.serial);
        match record.kind {
            RawKind::Enter => {
                self.entered.entry(thread).or_default().push((*record.entry, record.is_stage()));
            }
            RawKind::Leave => return self.leave(thread, record),
            // The end of a stay may be among the records that are gone.
            RawKind::Lost { cause, .. } if cause != Loss::Dropped => {
                _ = self.entered.remove(&thread)
            }
            _ => {}
        }
        None
    }

    fn leave(&mut self, thread: (usize, u32), record: &RecordRef<'t, '_>) -> Option<Stage<'t>> {
        let entered = self.entered.get_mut(&thread)?;
        let at = entered.iter().rposition(|(entry, _)| entry.around.is_same_span(record.around))?;
        let (entry, is_stage) = entered.drain(at..).next()?;
        let (site, id) = (entry.run.catalog.site(entry.around.site())?, entry.parent_id()?);
        let passes = || match &self.chosen {
            Some(chosen) => chosen.contains(&id),
            None => self.filter.has_site(entry.run, site),
        };
        (is_stage && passes()).then_some(Stage { entry, site, end: record.time })
    }
}
