//! The bound on series, each a name with one set of labels. The macros and the `metrics` bridge share it.

use crate::base::quota::Quota;

/// With the next, this leaves a good part of the ids to totals and spans without labels.
static OWN_SERIES: Quota<8192> = Quota::new();
static OVERFLOW_SERIES: Quota<1024> = Quota::new();

/// What a new series needs room as.
#[derive(Clone, Copy, PartialEq)]
pub enum SeriesRoom {
    Own,
    Overflow,
}

impl SeriesRoom {
    /// Takes room for one series, if there is any.
    pub fn admits<'a>(self, name: &str, labels: impl Iterator<Item = (&'a str, &'a str)>) -> bool {
        let text = text_len(name, labels);
        match self {
            SeriesRoom::Own => OWN_SERIES.admits(name, text),
            SeriesRoom::Overflow => OVERFLOW_SERIES.admits(name, text),
        }
    }
}

/// The bytes that a series counts for.
pub fn text_len<'a>(name: &str, labels: impl Iterator<Item = (&'a str, &'a str)>) -> usize {
    labels.fold(name.len(), |sum, (key, value)| sum + key.len() + value.len() + 1)
}
