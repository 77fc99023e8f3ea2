//! Holds the product to `commands.txt`, `variables.txt` and `json.txt`, by running each of their
//! lines.

use crate::support::*;
use ringtape::{debug_counter::should_execute, totals};
use serde_json::Value;
use std::{collections::BTreeSet, env, fs, path::Path, thread, time::Duration};

/// The program that the lists are about. `THEN` says how it ends.
fn shop() {
    if let Err(error) = ringtape::init() {
        return say(format_args!("refused {error}"));
    }
    let then = env::var("THEN").unwrap_or_default();
    if then == "overflow" {
        ringtape::warm_thread_with(32 << 10);
        (0..10_000u64).for_each(|i| ringtape::info!("noise {i}"));
    }
    let _context = ringtape::context!("session");
    for id in 0..40u64 {
        let _span = ringtape::span!("match", "order {id} of {}", 40);
        ringtape::info!("received {id}");
        drop(ringtape::span!("insert"));
        ringtape::warn!(target: "book", "filled {id} qty {qty} at {}", 1.5, qty = 100 + id);
        ringtape::count!("orders");
        ringtape::gauge!("depth", id);
        ringtape::debug!(every: 20, "polled");
    }
    if then == "overflow" {
        serve_a_request();
    }
    totals::Counter::with_labels("fills", &[("venue", "x")], totals::Unit::Plain).add(1);
    ringtape::row!("trades", side = "buy", size = 3);
    ringtape::trace!("fine detail");
    ringtape::debug_print!("printed");
    let folds = (0..5).filter(|_| should_execute("fold")).count();
    say(format_args!("{folds} folds"));
    match &*then {
        "overflow" => {
            let _open = ringtape::span!("closing");
            ringtape::set_filter("info").unwrap();
            thread::spawn(|| panic!("out of stock")).join().unwrap_err();
            std::process::abort();
        }
        "abort" => std::process::abort(),
        "fail" => std::process::exit((folds >= 3).into()),
        "pause" => pause(),
        "trigger" => {
            ringtape::trigger();
            eventually(|| file_names(Path::new(".")).contains("-0001-"));
        }
        _ => {}
    }
}

/// One async span, whose child waits for a lock.
fn serve_a_request() {
    use ringtape::{InSpan, async_span};
    let (lock, is_held) = (ringtape::sync::Mutex::new(()), std::sync::Barrier::new(2));
    let child = async { drop(lock.lock()) };
    let request = async { child.in_span(async_span!("lookup")).await };
    thread::scope(|scope| {
        scope.spawn(|| {
            let _held = lock.lock();
            is_held.wait();
            thread::sleep(Duration::from_millis(300));
        });
        is_held.wait();
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(request.in_span(async_span!("request", "key {key}", key = 7)));
    });
}

/// A list's lines, without comments and empty ones.
fn lines(list: &str) -> impl Iterator<Item = &str> {
    list.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// Fails unless `output` has each text of `expected`, and none that has `!` in front.
fn expect(line: &str, expected: &str, output: &str) {
    for text in expected.split(" & ").map(str::trim) {
        let holds = text.strip_prefix('!').map_or(output.contains(text), |it| !output.contains(it));
        assert!(holds, "{line}\n{text:?} does not hold for:\n{output}");
    }
}

fn file_names(folder: &Path) -> String {
    let name = |path: &Path| match path.is_dir() {
        true => file_names(path),
        false => format!("{}\n", path.display()),
    };
    fs::read_dir(folder).unwrap().map(|entry| name(&entry.unwrap().path())).collect()
}

/// A folder with `run.rtape`, `run.rtar` and `crash.rtape`, and the pid of the first two.
fn traces(shop: &Program) -> (Folder, String) {
    let folder = Folder::new();
    let both = [("RINGTAPE_DEBUG_COUNTER", "fold-skip=0"), ("RINGTAPE_CPU_TIME", "1")];
    let crash =
        [("RINGTAPE_FILE", "crash.rtape"), ("THEN", "overflow"), ("RINGTAPE_CAUSES", "usage")];
    folder.run(shop, &[&both[..], &crash].concat());
    let run = [
        ("RINGTAPE_FILE", "run.rtape"),
        ("RINGTAPE_ARCHIVE", "run.rtar"),
        ("RINGTAPE_TAGS", "region=eu"),
    ];
    folder.run(shop, &[&both[..], &run].concat()).succeeded();
    let pid = folder.json(&["info", "run.rtar"])[0]["pid"].to_string();
    (folder, pid)
}

#[test]
fn commands_and_flags() {
    let shop = program(shop);
    let (folder, pid) = traces(&shop);
    let program = folder.json(&["info"])[0]["program"].as_str().unwrap().to_owned();
    fs::create_dir(folder.join("live")).unwrap();
    let mut live = folder.start(&shop, &[("RINGTAPE_DIR", "live"), ("THEN", "pause")]);
    live.hear();
    for line in lines(include_str!("commands.txt")) {
        let (words, expected) = line.split_once(" => ").unwrap();
        let words = words.split_whitespace().flat_map(|word| match word {
            "SHOP" => shop.words(),
            "PROGRAM" => vec![program.clone()],
            "PID" => vec![pid.clone()],
            "LIVE" => vec![live.child.id().to_string()],
            _ => vec![word.to_owned()],
        });
        let mut command = folder.ringtape_command(&[]);
        let Finished { status, stdout, stderr } = finish(command.args(words).env("THEN", "fail"));
        let (code, files) = (status.code().unwrap(), file_names(folder.path()));
        assert_eq!(code != 0, expected.contains("status "), "{line}\n{stdout}{stderr}");
        expect(line, expected, &format!("{stdout}{stderr}status {code}\n{files}"));
    }
}

/// This form runs until it is told to end, so no line of `commands.txt` can hold it.
#[test]
fn record_with_dir_and_keep() {
    let shop = program(shop);
    let folder = Folder::new();
    fs::create_dir(folder.join("watched")).unwrap();
    folder.run(&shop, &[("RINGTAPE_DIR", "watched")]).succeeded();
    let words = ["record", "-o", "all.rtar", "--dir", "watched", "--keep", "0"];
    let _record = Running::new(&mut folder.ringtape_command(&words));
    eventually(|| folder.ringtape(&["cat", "all.rtar"]).stdout.contains("filled 39"));
    eventually(|| !file_names(&folder.join("watched")).contains(".rtape"));
}

#[test]
fn variables() {
    let shop = program(shop);
    for line in lines(include_str!("variables.txt")) {
        let (settings, expected) = line.split_once(" => ").unwrap();
        let settings = settings.split_whitespace().map(|it| it.split_once('=').unwrap());
        let folder = Folder::new();
        fs::create_dir(folder.join("sub")).unwrap();
        let mut command = folder.program(&shop);
        let Finished { stdout, stderr, .. } = finish(command.envs(settings));
        assert_eq!(stdout.contains("refused"), expected.contains("refused"), "{line}\n{stdout}");
        let mut output = stdout + &stderr + &file_names(folder.path());
        if !folder.files("rtape").is_empty() {
            output += &folder.ringtape(&["info", "--format", "json"]).stdout;
        }
        expect(line, expected, &output);
    }
}

#[test]
fn debug_counters_leave_their_marks() {
    let shop = program(shop);
    let folder = Folder::new();
    fs::write(folder.join("marks"), "").unwrap();
    let counter = ("RINGTAPE_DEBUG_COUNTER", "fold-skip=0");
    folder.run(&shop, &[counter, ("RINGTAPE_DEBUG_COUNTER_MARK", "marks")]).succeeded();
    let marks = fs::read_to_string(folder.join("marks")).unwrap();
    assert_eq!(marks, "1 fold\n2 fold\n4 fold\n5 fold\n");
}

#[test]
fn the_runtime_directory_holds_the_default_folder() {
    let shop = program(shop);
    let folder = Folder::new();
    let mut command = folder.program(&shop);
    finish(command.env_remove("RINGTAPE_DIR").env("RUNTIME_DIRECTORY", folder.path())).succeeded();
    assert!(file_names(&folder.join("ringtape")).contains(".rtape"));
}

/// Adds each key below `value` as `path.key`, and as `path.key:type`. Lists add nothing to a path.
fn collect_keys(path: &str, value: &Value, keys: &mut BTreeSet<String>) {
    for item in value.as_array().into_iter().flatten() {
        collect_keys(path, item, keys);
    }
    for (key, value) in value.as_object().into_iter().flatten() {
        let kind = match value {
            Value::Null => "null",
            Value::Bool(_) => "bool",
            Value::Number(_) => "number",
            Value::String(_) => "string",
            Value::Array(_) => "list",
            Value::Object(_) => "object",
        };
        keys.extend([format!("{path}{key}"), format!("{path}{key}:{kind}")]);
        collect_keys(&format!("{path}{key}."), value, keys);
    }
}

#[test]
fn json_keys() {
    let shop = program(shop);
    let (folder, _) = traces(&shop);
    let (mut command, mut keys) = ("", BTreeSet::new());
    for line in lines(include_str!("json.txt")) {
        if line.starts_with(' ') {
            let missing = Vec::from_iter(line.split_whitespace().filter(|it| !keys.contains(*it)));
            assert!(missing.is_empty(), "`{command}` lacks {missing:?}; it has {keys:?}");
        } else {
            (command, keys) = (line, BTreeSet::new());
            let words = Vec::from_iter(line.split(' ').chain(["--format", "json"]));
            folder.ringtape(&words).json().iter().for_each(|it| collect_keys("", it, &mut keys));
        }
    }
}
