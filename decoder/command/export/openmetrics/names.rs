//! Recorded names and labels as ones that Prometheus's tools accept, and keep apart.

use super::Type;
use foldhash::{HashMap, HashSet};
use ringtape_format::{catalog::Unit, text};

/// The node exporter drops a series that is named as one of its own. These are its names that follow
/// `process_`.
const OF_PROCESS: &str = "cpu_seconds_total max_fds network_receive_bytes_total \
    network_transmit_bytes_total open_fds resident_memory_bytes start_time_seconds \
    virtual_memory_bytes virtual_memory_max_bytes";
/// The words that follow `go_` in the node exporter's names.
const AFTER_GO: &str = "gc goroutines info memstats sched threads";
/// The words that follow `node_`.
const AFTER_NODE: &str = "arp bcache bonding boot btrfs buddyinfo cgroups context cooling cpu disk \
    dmi drbd drm edac entropy ethtool exporter fibrechannel filefd filesystem forks hwmon \
    infiniband interrupts intr ipvs ksmd lnstat load1 load15 load5 logind md memory mountstats \
    netstat network nf nfs nfsd ntp nvme os perf power pressure processes procs qdisc rapl \
    schedstat scrape selinux service slabinfo sockstat softirqs softnet supervisord sysctl systemd \
    tape tcp textfile thermal time timex udp uname vmstat wifi xfs zfs zoneinfo";

/// Words for units, which would be wrong once the values are in seconds or bytes.
const TIME_WORDS: &str = "ns nanos nanoseconds us micros microseconds ms millis milliseconds s sec \
    secs seconds";
const SIZE_WORDS: &str = "b bytes kb kib kilobytes kibibytes mb mib megabytes mebibytes gb gib \
    gigabytes gibibytes tb tib";

fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|it| it == word)
}

fn is_node_exporters(name: &str) -> bool {
    let (first, rest) = name.split_once('_').unwrap_or((name, ""));
    let second = rest.split('_').next().unwrap_or_default();
    match first {
        "process" => is_among(OF_PROCESS, rest),
        "promhttp" => true,
        "go" => is_among(AFTER_GO, second),
        "node" => is_among(AFTER_NODE, second),
        _ => false,
    }
}

pub fn unit_name(unit: Unit) -> Option<&'static str> {
    match unit {
        Unit::Nanoseconds => Some("seconds"),
        Unit::Bytes => Some("bytes"),
        _ => None,
    }
}

/// A valid name that ends with the unit, and none of whose samples' names is `taken`.
pub fn family_name(recorded: &str, unit: Unit, kind: Type, taken: &mut HashSet<String>) -> String {
    let whole = identifier(recorded);
    let is_counter = matches!(kind, Type::Counter | Type::UpDownCounter);
    let stem = whole.strip_suffix("_total").filter(|it| is_counter && !it.is_empty());
    let mut stem = without_units(stem.unwrap_or(&whole), unit);
    stem += kind.beside_histogram().unwrap_or_default();
    let unit = unit_name(unit).map(|name| format!("_{name}")).unwrap_or_default();
    let endings = kind.describe().1;
    if endings.iter().any(|ending| is_node_exporters(&format!("{stem}{unit}{ending}"))) {
        stem.insert_str(0, "exported_");
    }
    let mut name = format!("{stem}{unit}");
    for number in 2.. {
        if endings.iter().all(|ending| !taken.contains(&format!("{name}{ending}"))) {
            break;
        }
        name = format!("{stem}_{number}{unit}");
    }
    taken.extend(endings.iter().map(|ending| format!("{name}{ending}")));
    name
}

/// `wait` for a time that is called `wait_ms`.
fn without_units(name: &str, unit: Unit) -> String {
    let units = match unit {
        Unit::Nanoseconds => TIME_WORDS,
        Unit::Bytes => SIZE_WORDS,
        _ => return name.to_owned(),
    };
    match name.rsplit_once('_') {
        Some((stem, last)) if !stem.is_empty() && is_among(units, &last.to_lowercase()) => {
            stem.to_owned()
        }
        _ => name.to_owned(),
    }
}

/// `name`, with `_` for `::` and for each character that the format does not allow.
fn identifier(name: &str) -> String {
    let name = name.replace("::", "_").replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if name.starts_with(|c: char| !c.is_ascii_digit()) { name } else { format!("_{name}") }
}

/// Spells the label sets of one family in one run.
#[derive(Default)]
pub struct LabelSets(HashMap<Vec<String>, usize>);

impl LabelSets {
    /// Each label after a comma. A set that Prometheus would take for an earlier set is numbered: to
    /// Prometheus, the order of labels does not matter, and an empty label is none.
    pub fn add(&mut self, labels: &[(String, String)]) -> String {
        let mut taken = ["program", "pid", "run_id", "le", "quantile"].map(String::from).to_vec();
        let (mut text, mut identity) = (String::new(), Vec::new());
        for (name, value) in labels {
            let mut name = identifier(name);
            // Names that start so are reserved.
            while taken.contains(&name) || name.starts_with('_') || name == "ringtape_series" {
                name.insert_str(0, "exported_");
            }
            let label = format!(",{name}={}", quote(value));
            text += &label;
            identity.extend((!value.is_empty()).then_some(label));
            taken.push(name);
        }
        identity.sort();
        match self.0.entry(identity).and_modify(|count| *count += 1).or_insert(1) {
            1 => text,
            number => format!("{text},ringtape_series=\"{number}\""),
        }
    }
}

/// A label's value. Control characters that the format has no escape for are spelled out.
pub fn quote(value: &str) -> String {
    let line = |line: &str| text::escape(line).replace('\\', r"\\").replace('"', "\\\"");
    format!("\"{}\"", Vec::from_iter(value.split('\n').map(line)).join(r"\n"))
}
