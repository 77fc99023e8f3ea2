//! The name, labels and unit of a total.

use crate::amount::unit_name;
use ringtape_format::catalog::{Metric, Unit};
use serde::{Serialize, Serializer};
use std::fmt;

/// What totals add up under. It prints as `name` or `name{label=value,…}`, not escaped.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Key {
    /// The name, as the program gave it.
    pub name: String,
    /// The labels, sorted.
    #[serde(serialize_with = "as_map")]
    pub labels: Vec<(String, String)>,
    /// The unit is a part of the key, as two programs may use one name for different things.
    #[serde(serialize_with = "as_word")]
    pub unit: Unit,
}

impl Key {
    /// The key of a metric in a catalog.
    pub fn of(metric: &Metric) -> Self {
        Self { name: metric.name.clone(), labels: metric.labels.clone(), unit: metric.unit }
    }

    /// A key without labels.
    pub fn new(name: impl Into<String>, unit: Unit) -> Self {
        Self { name: name.into(), labels: Vec::new(), unit }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels = Vec::from_iter(self.labels.iter().map(|(key, it)| format!("{key}={it}")));
        match labels.is_empty() {
            true => f.write_str(&self.name),
            false => write!(f, "{}{{{}}}", self.name, labels.join(",")),
        }
    }
}

fn as_map<S: Serializer>(labels: &[(String, String)], to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(labels.iter().map(|(key, value)| (key, value)))
}

fn as_word<S: Serializer>(unit: &Unit, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(unit_name(*unit))
}
