//! Times as text.

use jiff::tz::TimeZone;
use ringtape_decoder::stream::timestamp;
use ringtape_format::print::eight_digits;
use std::io::Write;

const SECOND: u64 = 1_000_000_000;

/// Writes times to the nanosecond, and works out the date once a second.
pub struct Stamps {
    zone: TimeZone,
    is_rfc_3339: bool,
    second: u64,
    /// `2026-01-31 09:15:02.`
    date: [u8; 20],
}

impl Stamps {
    /// `2026-01-31 09:15:02.280000000`, in the local zone.
    pub fn local() -> Self {
        Self { zone: TimeZone::system(), is_rfc_3339: false, second: u64::MAX, date: [0; 20] }
    }

    /// `2026-01-31T09:15:02.280000000Z`
    pub fn rfc_3339() -> Self {
        Self { zone: TimeZone::UTC, is_rfc_3339: true, second: u64::MAX, date: [0; 20] }
    }

    #[inline(always)]
    pub fn write(&mut self, time: u64, out: &mut Vec<u8>) {
        if time / SECOND != self.second {
            self.set_second(time / SECOND);
        }
        let (tenths, rest) = (time % SECOND / (SECOND / 10), time % (SECOND / 10));
        out.extend_from_slice(&self.date);
        out.push(b'0' + tenths as u8);
        out.extend_from_slice(&eight_digits(rest));
        if self.is_rfc_3339 {
            out.push(b'Z');
        }
    }

    #[cold]
    fn set_second(&mut self, second: u64) {
        let date = self.zone.to_datetime(timestamp(second * SECOND));
        let pattern = if self.is_rfc_3339 { "%Y-%m-%dT%H:%M:%S." } else { "%Y-%m-%d %H:%M:%S." };
        let _ = write!(&mut self.date[..], "{}", date.strftime(pattern));
        self.second = second;
    }

    pub fn text(&mut self, time: u64) -> String {
        let mut text = Vec::new();
        self.write(time, &mut text);
        String::from_utf8_lossy(&text).into_owned()
    }
}

/// One time in the local zone.
pub fn local(time: u64) -> String {
    Stamps::local().text(time)
}

/// One time in the local zone, to the second.
pub fn local_seconds(time: u64) -> String {
    local(time)[..19].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_are_padded() {
        for nanos in (0..SECOND).step_by(79_193).chain([999_999_999]) {
            assert_eq!(Stamps::rfc_3339().text(nanos), format!("1970-01-01T00:00:00.{nanos:09}Z"));
        }
    }
}
