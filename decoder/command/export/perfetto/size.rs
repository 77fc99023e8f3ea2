//! Whether a timeline is more than a browser can load.
//!
//! The limits are those of <https://perfetto.dev/docs/visualization/large-traces>: a site typically
//! gets 2 GB, and a trace takes 2 to 4 times its uncompressed size.

use ringtape_decoder::amount::duration;

const BROWSER_MEMORY: u64 = 2_000_000_000;
const INFLATION: [u64; 2] = [2, 4];

#[derive(Default)]
pub struct Size {
    /// The bytes of the timeline, uncompressed and with each interned text spelled out: interning
    /// spares the viewer no row.
    pub bytes: u64,
    /// The earliest and the latest time of an event.
    times: Option<(u64, u64)>,
}

impl Size {
    pub fn include(&mut self, time: u64) {
        let (first, last) = self.times.unwrap_or((time, time));
        self.times = Some((first.min(time), last.max(time)));
    }

    /// What to tell the user, if the timeline in the file `path` may be too large.
    pub fn warning(&self, path: &str) -> Option<String> {
        let [least, most] = INFLATION.map(|factor| self.bytes.saturating_mul(factor));
        let (first, last) = self.times.filter(|_| most > BROWSER_MEMORY)?;
        let verdict = if least > BROWSER_MEMORY { "is" } else { "may be" };
        let [least, most, limit] = [least, most, BROWSER_MEMORY].map(|it| it as f64 / 1e9);
        let (whole, fits) = (duration(last - first), ((last - first) as f64 * limit / most) as u64);
        Some(format!(
            "this timeline {verdict} too large for ui.perfetto.dev: it needs about {least:.1} to {most:.1} GB there, \
             and a browser typically allows {limit} GB. On average {} of its {whole} fit: narrow it with --since and \
             --until, --thread or --within. Or run Perfetto's `trace_processor --httpd {path}`, which the page then uses",
            duration(fits),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_large_timeline_gets_a_warning_with_the_time_that_fits() {
        let times = Some((5, 5 + 60_000_000_000));
        let warning = |bytes| Size { bytes, times }.warning("big.pftrace").unwrap_or_default();
        assert_eq!(warning(500_000_000), "");
        assert!(warning(600_000_000).contains("may be too large for ui.perfetto.dev"));
        let said = warning(3_000_000_000);
        let fits = format!("{} of its {}", duration(10_000_000_000), duration(60_000_000_000));
        for part in ["is too large", "6.0 to 12.0 GB", &fits, "--httpd big.pftrace"] {
            assert!(said.contains(part), "{said}");
        }
    }
}
