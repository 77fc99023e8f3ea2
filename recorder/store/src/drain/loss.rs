//! Saying on stderr that an archive lacks records: when that is first seen, and in all at the end.

use crate::{source::RingSource, sys};
use ringtape_format::{
    layout::control::LIMITS,
    run::{Limit, fact},
    word::Word,
};

#[derive(Default)]
pub(super) struct LossReporter {
    /// How many records have been reported as missing.
    reported: u64,
}

impl LossReporter {
    /// Reports the first loss: `overwritten` records were gone before the drain came to them.
    pub fn report_first(&mut self, source: &RingSource, overwritten: u64) {
        if self.reported == 0 {
            self.report(source, overwritten, " so far");
        }
    }

    pub fn report_total(&mut self, source: &RingSource, overwritten: u64) {
        self.report(source, overwritten, "");
    }

    fn report(&mut self, source: &RingSource, overwritten: u64, when: &str) {
        let (control, info) = (source.reader.control(), source.reader.info());
        let dropped = control.dropped();
        let missing = overwritten.saturating_add(dropped);
        if missing <= std::mem::replace(&mut self.reported, missing) {
            return;
        }
        let has_stalled = control.word(LIMITS).get() & 1 << Limit::DrainStalled as u8 != 0;
        let why = match info.facts.get(fact::WHEN_FULL).map(Vec::as_slice) {
            Some(b"overwrite") => "before they were saved, as RINGTAPE_WHEN_FULL=overwrite allows",
            _ if has_stalled => {
                "while the archive could not be written, or not within RINGTAPE_WAIT_LIMIT"
            }
            _ => "while no drain that the program waits for was at work",
        };
        let parts = [
            (overwritten > 0).then(|| format!("{overwritten} overwritten {why}")),
            (dropped > 0).then(|| format!("{dropped} that it could not record")),
        ];
        let (pid, parts) = (info.pid, Vec::from_iter(parts.into_iter().flatten()).join("; "));
        let line = format!("ringtape: the archive lacks events of pid {pid}{when}: {parts}\n");
        sys::write_stderr(line.as_bytes());
    }
}
