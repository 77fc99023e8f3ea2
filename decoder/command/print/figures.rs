//! What the commands that print figures share: formats, the names of threads, and rows of percentiles.

use ringtape_decoder::{
    amount::{self, Amount},
    source::Trace,
    stats::{Distribution, Owner, Statistic},
};
use ringtape_format::catalog::Unit;
use serde_json::{Map, Value};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Csv,
}

/// One object with the members of all `parts`, in order.
pub fn object(parts: impl IntoIterator<Item = Value>) -> Value {
    let members = |part| if let Value::Object(members) = part { members } else { Map::new() };
    Value::Object(parts.into_iter().flat_map(members).collect())
}

/// A thread's name and id, with its process if the trace has several.
pub fn owner_text(trace: &Trace, owner: &Owner) -> String {
    let Owner { pid, tid, name, .. } = owner;
    let thread =
        if *name == tid.to_string() { format!("thread {tid}") } else { format!("{name} ({tid})") };
    let process = if trace.runs.len() > 1 { format!(" of pid {pid}") } else { String::new() };
    match owner.earlier_threads {
        0 => thread + &process,
        earlier => format!("{thread}{process} and {earlier} before it"),
    }
}

/// The headings of [`summary_cells`].
pub fn summary_headings() -> Vec<String> {
    [">count".to_owned()].into_iter().chain(Statistic::usual().map(|it| format!(">{it}"))).collect()
}

/// What values measure, and how finely they are known.
#[derive(Clone, Copy)]
pub struct Scale {
    pub unit: Unit,
    /// In nanoseconds, if the values are times that are not exact.
    pub resolution: Option<u64>,
}

impl From<Unit> for Scale {
    fn from(unit: Unit) -> Self {
        Self { unit, resolution: None }
    }
}

impl Scale {
    pub fn text(self, value: impl Into<Amount>) -> String {
        match self.resolution {
            Some(resolution) => amount::rough_duration(value.into().as_f64(), resolution),
            None => amount::of(value, self.unit),
        }
    }
}

pub fn summary_cells(values: &Distribution, scale: impl Into<Scale>) -> Vec<String> {
    let scale = scale.into();
    let cell = |it| values.figure(it).map_or("-".to_owned(), |figure| scale.text(figure));
    let cells = Statistic::usual().map(cell);
    [amount::count(values.count)].into_iter().chain(cells).collect()
}
