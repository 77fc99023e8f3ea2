//! A byte that picks a command, then one condition for `--where` on each line. Those that parse are
//! applied to a trace.
#![no_main]

use ringtape_decoder::{Filter, Trace};
use ringtape_fuzz::{record_varied, scratch};
use std::{env, fs, sync::LazyLock};

const COMMANDS: [&[&str]; 5] = [
    &["cat", "-C", "1"],
    &["count", "--by", "id"],
    &["hist", "work"],
    &["slowest", "request"],
    &["why", "work"],
];
const SEEDS: &str = "id=1 id!=1 id>=0x1 duration>2us took<=2ms path~^/a path!~i$ price<1e3 ok=true \
    peer=127.0.0.1 range.start=1 map~a none=None venue=0 outcome=cancelled 0.1=Dot 'id'=\"1\"";

static SNAPSHOT: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let (ring, snapshot) = record_varied();
    let bytes = fs::read(&snapshot).unwrap();
    fs::remove_file(ring).and(fs::remove_file(snapshot)).unwrap();
    bytes
});

fn seed() {
    let Ok(corpus) = env::var("FUZZ_SEEDS") else { return };
    for (index, condition) in SEEDS.split(' ').enumerate() {
        let input = [&[index as u8], condition.as_bytes()].concat();
        fs::write(format!("{corpus}/seed-{index}"), input).unwrap();
    }
}

fn count(trace: &Trace, filter: &Filter) -> Option<usize> {
    trace.select(filter).ok().map(Iterator::count)
}

libfuzzer_sys::fuzz_target!(init: seed(), |input: &[u8]| {
    let Some((&choice, text)) = input.split_first() else { return };
    let Ok(text) = str::from_utf8(text) else { return };
    let conditions = Vec::from_iter(text.lines().take(3));
    let Ok(filter) = conditions.iter().copied().try_fold(Filter::all(), Filter::matching) else {
        return;
    };

    let path = scratch("where.rtar");
    fs::write(&path, &*SNAPSHOT).unwrap();
    let trace = Trace::open(&path).unwrap();
    let reversed = conditions.iter().copied().try_rfold(Filter::all(), Filter::matching).unwrap();
    assert_eq!(count(&trace, &filter), count(&trace, &reversed));

    // The command also checks each against the types in the trace, and explains a refusal.
    let options = Vec::from_iter(conditions.iter().map(|it| format!("--where={it}")));
    let command = COMMANDS[usize::from(choice) % COMMANDS.len()].iter().copied();
    let words = command.chain(options.iter().map(|it| &**it)).chain([&*path]);
    ringtape_fuzz::command_line(["ringtape"].into_iter().chain(words));
    fs::remove_file(path).unwrap();
});
