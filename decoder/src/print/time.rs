//! Times and durations as text.

use jiff::{Timestamp, tz::TimeZone};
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

    #[inline]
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

pub fn timestamp(time: u64) -> Timestamp {
    Timestamp::from_nanosecond(time.into()).unwrap_or(Timestamp::MAX)
}

/// One time in the local zone.
pub fn local(time: u64) -> String {
    Stamps::local().text(time)
}

/// One time in the local zone, to the second.
pub fn local_seconds(time: u64) -> String {
    local(time)[..19].to_owned()
}

/// One time in RFC 3339.
pub fn rfc_3339(time: u64) -> String {
    Stamps::rfc_3339().text(time)
}

/// Appends what [`nanoseconds`](ringtape_format::units::nanoseconds) prints, many times faster.
/// Returns how many columns that takes.
pub fn write_duration(nanos: u64, out: &mut Vec<u8>) -> usize {
    let start = out.len();
    if nanos < 1000 {
        out.extend_from_slice(itoa::Buffer::new().format(nanos).as_bytes());
        out.extend_from_slice(b" ns");
        return out.len() - start;
    }
    let mut magnitude = nanos.ilog10();
    let unit = 10u64.pow(magnitude - 2);
    let (mut digits, twice_rest) = (nanos / unit, nanos % unit * 2);
    digits += u64::from(twice_rest > unit || twice_rest == unit && digits % 2 == 1);
    if digits == 1000 {
        (digits, magnitude) = (100, magnitude + 1);
    }
    let Some(name) = [" µs", " ms", " s"].get(magnitude as usize / 3 - 1) else {
        let _ = write!(out, "{}", ringtape_format::units::nanoseconds(nanos as f64));
        return out.len() - start;
    };
    let [a, b, c] = [digits / 100, digits / 10 % 10, digits % 10].map(|digit| b'0' + digit as u8);
    match magnitude % 3 {
        0 => out.extend_from_slice(&[a, b'.', b, c]),
        1 => out.extend_from_slice(&[a, b, b'.', c]),
        _ => out.extend_from_slice(&[a, b, c]),
    }
    out.extend_from_slice(name.as_bytes());
    out.len() - start - usize::from(magnitude < 6)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Values of every size, with those at which rounding turns.
    fn samples() -> impl Iterator<Item = u64> {
        let leading = (0..3000).chain(9900..10_001);
        leading.flat_map(|lead| {
            (0..13).flat_map(move |it| [0, 1].map(|odd| lead * 10u64.pow(it) + odd))
        })
    }

    #[test]
    fn durations_print_as_the_recorder_prints_them() {
        for nanos in samples() {
            let (mut out, expected) =
                (Vec::new(), ringtape_format::units::nanoseconds(nanos as f64));
            let columns = write_duration(nanos, &mut out);
            let expected = expected.to_string();
            assert_eq!(
                (columns, out),
                (expected.chars().count(), expected.into_bytes()),
                "{nanos}"
            );
        }
    }

    #[test]
    fn digits_are_padded() {
        for nanos in samples().map(|it| it.wrapping_mul(7919) % SECOND).chain([999_999_999]) {
            assert_eq!(rfc_3339(nanos), format!("1970-01-01T00:00:00.{nanos:09}Z"));
        }
    }
}
