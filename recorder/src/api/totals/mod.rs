//! Counters, gauges and histograms that cover the whole run.
//!
//! [`count!`](crate::count), [`gauge!`](crate::gauge) and [`histogram!`](crate::histogram) need a
//! constant name. The handles here take any name, and can read the totals back.
//! Handles and macros with the same name add up.
//!
//! ```
//! use ringtape::totals::{Counter, Histogram, Unit};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # ringtape::Config::new().dir(folder.path()).init().unwrap();
//! let orders = Counter::with_labels("orders", &[("venue", "XNYS")], Unit::Plain);
//! orders.add(2);
//! assert_eq!(orders.total(), 2);
//!
//! ringtape::histogram!("depth", 40);
//! assert_eq!(Histogram::new("depth").read().percentile(99.0), Some(40));
//! ```

mod amount;
pub(crate) mod handles;
#[doc(hidden)]
pub mod label;
pub(crate) mod labelled;
pub(crate) mod parts;
pub(crate) mod site;
pub(crate) mod update;

pub use amount::{Amount, Reading};
pub use handles::{Counter, Distribution, Gauge, Histogram};
pub use ringtape_format::catalog::Unit;

#[doc(hidden)]
pub use site::MetricSite;

use ringtape_format::units::Bytes;

/// Samples the process's memory into the gauges `memory.resident`, `memory.peak`,
/// `memory.minor_faults` and `memory.major_faults`. It makes a few system calls.
pub fn sample_memory() {
    if crate::base::levels::ENABLED && crate::control::prepare_run().is_some() {
        let memory = ringtape_store::sys::memory_use();
        crate::gauge!("memory.resident", Bytes(memory.resident));
        crate::gauge!("memory.peak", Bytes(memory.peak));
        crate::gauge!("memory.minor_faults", memory.minor_faults);
        crate::gauge!("memory.major_faults", memory.major_faults);
    }
}
