//! Points in time as people type them.

use jiff::{
    Timestamp,
    civil::{Date, DateTime, Time},
    tz::TimeZone,
};
use ringtape_decoder::stream::timestamp;
use ringtape_format::typed;
use std::{ops::RangeInclusive, str::FromStr};

const ACCEPTED: &str = "write a date and time (2026-01-31T09:15:02Z, 2026-01-31 09:15), \
    a time of day (09:15:02.5), a time before the end (5s, 2 min) or after the start (+1.5ms)";

const SECOND: u64 = 1_000_000_000;
const DAY: u64 = 86_400 * SECOND;

/// A time as it was typed. `09:15` stands for a whole minute, and a date for a whole day.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    start: Point,
    /// The nanoseconds in the last unit that was typed.
    length: u64,
}

/// A time that may need the trace to make sense of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Point {
    At(Timestamp),
    Local(DateTime),
    /// A time of day, and whether it is in UTC.
    OfDay(Time, bool),
    AfterStart(u64),
    BeforeEnd(u64),
    BeforeNow(u64),
}

impl FromStr for Moment {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let lower = typed.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
        let nanos = |text: &str| typed::duration(text).ok().map(|it| it.as_nanos() as u64);
        let back = |text: &str| nanos(text.strip_prefix('-').unwrap_or(text));
        let relative = (lower.strip_prefix('+').and_then(nanos).map(Point::AfterStart))
            .or(lower.strip_suffix("ago").and_then(back).map(Point::BeforeNow))
            .or((lower == "now").then_some(Point::BeforeNow(0)))
            .or(back(&lower).map(Point::BeforeEnd));
        if let Some(start) = relative {
            return Ok(Self { start, length: 1 });
        }
        let zoneless = ["z", "utc", "gmt"].iter().find_map(|zone| lower.strip_suffix(zone));
        let (text, is_utc) = (zoneless.unwrap_or(&lower).trim_end(), zoneless.is_some());
        let year_first =
            text.get(..4).is_some_and(|year| year.bytes().all(|it| it.is_ascii_digit()));
        if text
            .trim_start_matches(['+', '-', '@'])
            .bytes()
            .all(|it| it.is_ascii_digit() || it == b'.')
        {
            unix_time(text).ok_or(format!("a number needs its unit: {ACCEPTED}"))
        } else if year_first {
            date_and_time(text, is_utc).ok_or(format!("that is no valid date and time: {ACCEPTED}"))
        } else if text.contains('/') {
            Err(format!("the day and the month could be either way round: {ACCEPTED}"))
        } else {
            let (time, length) = time_of_day(text).ok_or(ACCEPTED)?;
            Ok(Self { start: Point::OfDay(time, is_utc), length })
        }
    }
}

/// Seconds, or milli-, micro- or nanoseconds, since 1970. Since 2001 their lengths tell them apart.
fn unix_time(text: &str) -> Option<Moment> {
    let (whole, fraction) =
        text.trim_start_matches('@').split_once('.').unwrap_or((text.trim_start_matches('@'), ""));
    let is_known = whole.len() == 10 || matches!(whole.len(), 13 | 16 | 19) && fraction.is_empty();
    let digits = format!("{:0<19}", [whole, fraction].concat());
    let nanos = digits[..19].parse().ok().filter(|_| is_known && !whole.starts_with('+'))?;
    let length = 10u64.pow(19usize.saturating_sub(whole.len() + fraction.len()) as u32);
    Some(Moment { start: Point::At(timestamp(nanos)), length })
}

fn date_and_time(text: &str, is_utc: bool) -> Option<Moment> {
    let (date, time) = text.split_once([' ', 't', '_']).unwrap_or((text, ""));
    let date =
        Date::strptime("%Y-%m-%d", date.trim_end_matches(',').replace(['/', '.'], "-")).ok()?;
    let (time, offset) = time.split_at(time.find(['+', '-']).unwrap_or(time.len()));
    let (time, length) = match time.trim() {
        "" => (Time::midnight(), DAY),
        time => time_of_day(time)?,
    };
    let civil = date.to_datetime(time);
    let start = match (offset, is_utc) {
        ("", false) => Point::Local(civil),
        ("", true) => Point::At(format!("{civil}Z").parse().ok()?),
        _ => Point::At(format!("{civil}{}", offset.trim()).parse().ok()?),
    };
    Some(Moment { start, length })
}

/// Parses a time of day, with the nanoseconds in its last unit.
fn time_of_day(text: &str) -> Option<(Time, u64)> {
    let text = text.replace(' ', "").replace(',', ".");
    let patterns = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p", "%I%p"];
    let time = patterns.iter().find_map(|pattern| Time::strptime(pattern, &text).ok())?;
    let decimals = text.split_once('.').map_or(0, |it| it.1.matches(char::is_numeric).count());
    let length = match text.matches(':').count() {
        0 => 3600 * SECOND,
        1 => 60 * SECOND,
        _ => 10u64.pow(9usize.saturating_sub(decimals) as u32),
    };
    Some((time, length))
}

impl Moment {
    pub fn counts_from_end(&self) -> bool {
        matches!(self.start, Point::BeforeEnd(_))
    }

    /// The moment's first and its last nanosecond since 1970, given the trace's start, a way to find
    /// its end, and the present.
    pub fn resolve(
        self,
        zone: &TimeZone,
        start: u64,
        end: impl Fn() -> u64,
        now: u64,
    ) -> Result<RangeInclusive<u64>, String> {
        let first = self.start.resolve(zone, start, end, now)?;
        let next = match self.start {
            // A day on which the clocks change has 23 or 25 hours.
            Point::Local(civil) if self.length == DAY => {
                let next = civil.tomorrow().and_then(|it| zone.to_timestamp(it));
                next.map_or(u64::MAX, nanos)
            }
            _ => first.saturating_add(self.length),
        };
        Ok(first..=next.saturating_sub(1).max(first))
    }
}

fn nanos(time: Timestamp) -> u64 {
    time.as_nanosecond().clamp(0, i64::MAX.into()) as u64
}

impl Point {
    fn resolve(
        self,
        zone: &TimeZone,
        start: u64,
        end: impl Fn() -> u64,
        now: u64,
    ) -> Result<u64, String> {
        let local = |zone: &TimeZone, civil: DateTime| {
            zone.to_ambiguous_timestamp(civil).unambiguous().map(nanos).map_err(|_| {
                format!("{civil} is ambiguous, as the clocks changed then: add an offset, such as +01:00")
            })
        };
        match self {
            Self::At(time) => Ok(nanos(time)),
            Self::Local(civil) => local(zone, civil),
            Self::AfterStart(nanos) => Ok(start.saturating_add(nanos)),
            Self::BeforeEnd(nanos) => Ok(end().saturating_sub(nanos)),
            Self::BeforeNow(nanos) => Ok(now.saturating_sub(nanos)),
            Self::OfDay(time, is_utc) => {
                let (zone, end) = (if is_utc { &TimeZone::UTC } else { zone }, end());
                let [first, last] = [start, end].map(|it| zone.to_datetime(timestamp(it)));
                let days = first.date().series(jiff::Span::new().days(1));
                let all =
                    days.take_while(|&day| day <= last.date()).map(|day| day.to_datetime(time));
                let distance = |&civil: &DateTime| {
                    civil.duration_since(civil.clamp(first, last.max(first))).abs()
                };
                let mut inside = all.clone().filter(|civil| distance(civil).is_zero());
                if let (Some(one), Some(other)) = (inside.next(), inside.next()) {
                    let (one, other) = (one.date(), other.date());
                    return Err(format!(
                        "{time} is ambiguous: the trace has it on {one} and on {other}; add the date"
                    ));
                }
                local(zone, all.min_by_key(distance).unwrap_or(first))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In a trace from 22:00 on 24 October 2026 in Berlin, where the clocks go back that night.
    /// It is now an hour after its end.
    fn stretch(typed: &str, hours: u64) -> Result<[String; 2], String> {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let start = nanos("2026-10-24T20:00:00Z".parse().unwrap());
        let after = |hours: u64| start + hours * 3600 * SECOND;
        let times =
            typed.parse::<Moment>()?.resolve(&zone, start, || after(hours), after(hours + 1))?;
        Ok([times.start(), times.end()].map(|&time| timestamp(time).to_string()))
    }

    fn resolve(typed: &str, hours: u64) -> Result<String, String> {
        stretch(typed, hours).map(|[first, _]| first)
    }

    #[test]
    fn a_moment_lasts_for_its_last_unit() {
        for (typed, last) in [
            ("2026-10-24", "24T21:59:59.999999999Z"),
            ("2026-10-25", "25T22:59:59.999999999Z"),
            ("2026-10-25 UTC", "25T23:59:59.999999999Z"),
            ("11pm", "24T21:59:59.999999999Z"),
            ("23:30", "24T21:30:59.999999999Z"),
            ("2026-10-24T21:30:02Z", "24T21:30:02.999999999Z"),
            ("11:30:02.28 PM", "24T21:30:02.289999999Z"),
            ("23:30:02.280000001", "24T21:30:02.280000001Z"),
            ("1792877400", "24T21:30:00.999999999Z"),
            ("1792877400001", "24T21:30:00.001999999Z"),
            ("+1.5h", "24T21:30:00Z"),
        ] {
            assert_eq!(stretch(typed, 10).unwrap()[1], format!("2026-10-{last}"), "{typed}");
        }
    }

    #[test]
    fn one_moment_in_many_spellings() {
        for typed in [
            "2026-10-24T21:30:00Z",
            "2026-10-24t21:30:00.000z",
            "2026-10-24 21:30 UTC",
            "2026-10-24T23:30:00+02:00",
            "2026-10-24 16:30:00 -0500",
            " 2026/10/24  23:30:00,0 ",
            "23:30",
            "11:30 PM",
            "21:30:00Z",
            "+1.5h",
            "+1h 30min",
            "8.5h",
            "-510 min",
            "570 minutes ago",
            "1792877400",
            "@1792877400.0",
            "1792877400000000000",
        ] {
            assert_eq!(resolve(typed, 10).as_deref(), Ok("2026-10-24T21:30:00Z"), "{typed}");
        }
        assert_eq!(resolve("5:00", 10).unwrap(), "2026-10-25T04:00:00Z");
        assert_eq!(resolve("2026-10-25", 10).unwrap(), "2026-10-24T22:00:00Z");
    }

    #[test]
    fn what_could_mean_two_things_is_refused() {
        for (typed, says) in [
            ("5", "needs its unit"),
            ("01/02/2026", "either way round"),
            ("2026-10-25 02:30", "clocks changed"),
            ("23:00", "on 2026-10-24 and on 2026-10-25"),
            ("2026-02-30", "no valid date"),
            ("soon", "write a date"),
            ("", "needs its unit"),
        ] {
            assert!(resolve(typed, 30).unwrap_err().contains(says), "{typed}");
        }
    }
}
