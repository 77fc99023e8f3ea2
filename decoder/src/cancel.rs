//! Ending a long read from another thread.

use crate::{ErrorKind, ReadError, Result};
use std::{
    cell::RefCell,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

thread_local!(static IN_FORCE: RefCell<Option<Cancel>> = const { RefCell::new(None) });

/// Lets one thread stop what another reads. Its clones are the same switch. Other reads of the trace
/// go on.
///
/// ```
/// # let trace = ringtape_decoder::Trace::open("tests/samples/v1/archive.rtar")?;
/// use ringtape_decoder::{Cancel, ErrorKind};
///
/// let cancel = Cancel::default();
/// assert!(cancel.run(|| trace.records().count())? > 0);
/// cancel.clone().request();
/// assert_eq!(cancel.run(|| trace.records().count()).unwrap_err().kind(), ErrorKind::Cancelled);
/// # Ok::<(), ringtape_decoder::ReadError>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    /// Has each [`run`](Self::run) of this switch, now or later, stop at its next batch of records.
    pub fn request(&self) {
        self.0.store(true, Relaxed);
    }

    /// The result of `read`, which may ask any question of any trace. After a
    /// [`request`](Self::request) that result would be of only some records, so this fails.
    pub fn run<T>(&self, read: impl FnOnce() -> T) -> Result<T> {
        let result = under(Some(self.clone()), read);
        match self.0.load(Relaxed) {
            true => Err(ReadError::of(ErrorKind::Cancelled, "reading was cancelled")),
            false => Ok(result),
        }
    }
}

/// The switch that this thread reads under, for the threads that help it.
pub(crate) fn in_force() -> Option<Cancel> {
    IN_FORCE.with_borrow(Clone::clone)
}

/// Has this thread read under `cancel` during `read`.
pub(crate) fn under<T>(cancel: Option<Cancel>, read: impl FnOnce() -> T) -> T {
    /// Puts the outer switch back, also after a panic.
    struct Outer(Option<Cancel>);
    impl Drop for Outer {
        fn drop(&mut self) {
            IN_FORCE.set(self.0.take());
        }
    }
    let _outer = Outer(IN_FORCE.replace(cancel));
    read()
}

/// Whether this thread is to stop reading.
pub(crate) fn is_requested() -> bool {
    IN_FORCE.with_borrow(|cancel| cancel.as_ref().is_some_and(|it| it.0.load(Relaxed)))
}
