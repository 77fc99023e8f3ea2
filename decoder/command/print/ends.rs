//! How many spans missed their deadlines or failed, in words and in columns.

use ringtape_decoder::{
    amount,
    stats::{Checked, SpanEnds},
};

/// The columns of CSV for misses and failures.
pub const KEYS: [&str; 4] = ["missed", "deadline_ns", "failed", "refused_starts"];

/// `1,801 (0.42%)`, for one of the counts of `ends`.
pub fn count_text(count: u64, ends: &SpanEnds) -> String {
    match ends.percent(count).filter(|_| count > 0) {
        Some(percent) => format!("{} ({})", amount::count(count), amount::percent(percent)),
        None => amount::count(count),
    }
}

/// `1 ms`, or `1 ms to 5 ms` if the deadlines differ.
pub fn deadline_text(ends: &SpanEnds) -> Option<String> {
    let (least, greatest) =
        ends.deadline.map(|it| (amount::duration(it.0), amount::duration(it.1)))?;
    Some(if least == greatest { least } else { format!("{least} to {greatest}") })
}

/// A sentence each for the misses, the failures and the refused starts, if there is anything to say.
pub fn sentences(ends: &SpanEnds) -> Vec<String> {
    let missed = ends.missed.map(|missed| {
        let length = deadline_text(ends).map(|it| format!(" of {it}")).unwrap_or_default();
        let count = if missed == 0 { "none".to_owned() } else { count_text(missed, ends) };
        format!("{count} missed the deadline{length}")
    });
    let failed = ends.failed.filter(|&it| it > 0).map(|it| count_text(it, ends) + " failed");
    [missed, failed, refused_text(ends)].into_iter().flatten().collect()
}

pub fn refused_text(ends: &SpanEnds) -> Option<String> {
    let spans = amount::counted(ends.refused_starts, "span");
    let why = "had a `start:` in the future or implausibly long ago";
    (ends.refused_starts > 0).then(|| format!("{spans} {why}: timed from the call instead"))
}

/// The columns that a table needs for the misses and the failures in its rows.
pub struct EndColumns(Vec<Checked>);

impl EndColumns {
    pub fn of<'e>(rows: impl IntoIterator<Item = &'e SpanEnds>) -> Self {
        let (mut has_deadline, mut has_failure) = (false, false);
        for ends in rows {
            has_deadline |= ends.missed.is_some();
            has_failure |= ends.failed > Some(0);
        }
        let all = [(Checked::Missed, has_deadline), (Checked::Failed, has_failure)];
        Self(all.into_iter().filter(|it| it.1).map(|it| it.0).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = Checked> {
        self.0.iter().copied()
    }

    pub fn headings(&self) -> Vec<String> {
        self.iter().map(|it| format!(">{it}")).collect()
    }

    pub fn cells(&self, ends: &SpanEnds) -> Vec<String> {
        let cell = |it: Checked| it.count(ends).map_or("-".to_owned(), |it| count_text(it, ends));
        self.iter().map(cell).collect()
    }
}
