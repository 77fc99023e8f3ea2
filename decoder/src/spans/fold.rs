//! Marks of loss, folded so that they do not bury the records among them.

use super::Parcel;
use crate::{
    amount::{counted, duration},
    stream::{Counts, Entry, RawKind, RecordRef},
};
use foldhash::HashSet;

/// In a timeline without a filter, more marks in a row are folded.
const MAX_IN_A_ROW: usize = 3;

/// The same parcels with fewer marks of loss, which count as many records. A long row of marks becomes
/// one mark. If the timeline `is_filtered` there are at most two marks: one for the first row, and a
/// last one for all others.
pub fn fold_loss<'t>(
    mut parcels: impl Iterator<Item = Parcel<'t>>,
    is_filtered: bool,
) -> impl Iterator<Item = Parcel<'t>> {
    let (mut marks, mut waits_for_end) = (LossMarks::default(), false);
    let most = if is_filtered { 1 } else { MAX_IN_A_ROW };
    std::iter::from_fn(move || {
        let mut folded = Parcel::default();
        let Some(parcel) = parcels.next() else {
            return std::mem::take(&mut marks).write(most, &mut folded).then_some(folded);
        };
        let may_pass = marks.first.is_empty() || waits_for_end;
        if may_pass && parcel.iter().all(|record| record.lost().is_none()) {
            if let Some(last) = parcel.iter().next_back() {
                marks.pass(&last);
            }
            return Some(parcel);
        }
        for record in parcel.iter() {
            if record.lost().is_some() {
                marks.add(&record);
                continue;
            } else if !waits_for_end && !marks.first.is_empty() {
                std::mem::take(&mut marks).write(most, &mut folded);
                waits_for_end = is_filtered;
            }
            marks.pass(&record);
            folded.push(&record);
        }
        Some(folded)
    })
}

/// Marks that have not been shown.
#[derive(Default)]
struct LossMarks<'t> {
    /// The first marks: one more than may be shown as they are.
    first: Vec<Entry<'t>>,
    counts: Counts,
    /// The threads of the marks, by run index and serial number.
    threads: HashSet<(usize, u32)>,
    last_time: u64,
    /// The time of the last record that went ahead of the marks.
    passed: Option<u64>,
}

impl<'t> LossMarks<'t> {
    fn add(&mut self, mark: &Entry<'t>) {
        if self.first.len() <= MAX_IN_A_ROW {
            self.first.push(*mark);
        }
        self.counts.add(mark);
        self.threads.insert((mark.run.index, mark.thread.serial));
        self.last_time = mark.time;
    }

    fn pass(&mut self, record: &Entry<'_>) {
        self.passed = (!self.first.is_empty()).then_some(record.time);
    }

    /// Adds the marks to `parcel`, as one if they are more than `most`. Returns whether there are any.
    fn write(self, most: usize, parcel: &mut Parcel<'t>) -> bool {
        let Some(&first @ Entry { kind: RawKind::Lost { cause, .. }, run, .. }) =
            self.first.first()
        else {
            return false;
        };
        if self.first.len() <= most && self.passed.is_none() {
            self.first.iter().for_each(|entry| parcel.push(&RecordRef { entry, payload: &[] }));
            return true;
        }
        let (count, known) =
            (self.counts.lost(), self.threads.iter().filter(|it| it.1 != 0).count());
        let whose = match (known, self.threads.len()) {
            (0, _) => " of unknown threads".to_owned(),
            (1, 1) => String::new(),
            (_, all) if all == known => format!(" of {known} threads"),
            _ => format!(" of more than {}", counted(known as u64, "thread")),
        };
        let (events, were) = if count == 1 { ("event", "was") } else { ("events", "were") };
        let causes = self.counts.by_cause().filter(|it| it.1 > 0);
        let fate = match &Vec::from_iter(causes.map(|it| format!("{} {}", it.1, it.0.fate())))[..] {
            [_] => format!("{were} {}", cause.fate()),
            each => format!("are missing: {}", each.join(", ")),
        };
        let time = self.last_time.max(self.passed.unwrap_or(0));
        let mut words = format!("up to here, {count} {events}{whose} {fate}");
        if time > self.last_time {
            words += &format!(
                "; the last gap ended {} before this line",
                duration(time - self.last_time)
            );
        }
        let thread = if self.threads.len() == 1 { first.thread } else { &run.nobody };
        let note = Entry::note(RawKind::Lost { count, cause }, run, thread, first.mono);
        parcel.push(&RecordRef { entry: &Entry { time, ..note }, payload: words.as_bytes() });
        true
    }
}
