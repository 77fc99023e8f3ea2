use crate::{support::*, *};
use ringtape::{Bytes, row};
use serde_json::json;
use std::time::Duration;

#[test]
fn rows_come_out_typed_and_harmless() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        row!("intervals", register = "r1", start = 4, end = Some(9));
        on_thread("allocator", || {
            row!("intervals", register = "=a,\"b\"\x1b", start = -20, end = None::<u8>)
        });
        row!("intervals", start = 1.5, spill = Bytes(2048), took = Duration::from_micros(3));
        row!("other", value = 1);
    });
    let folder = Folder::new();
    folder.run(&recorder, &[]).succeeded();
    let expected = "register,start,end,spill,took\nr1,4,9,,\n\"'=a,\"\"b\"\"\\u{1b}\",-20,,,\n,1.5,,2048,3000\n";
    assert_eq!(text(&folder, &["table", "intervals"]), expected);
    let aligned = text(&folder, &["table", "intervals", "--format", "text"]);
    assert_eq!(
        Vec::from_iter(aligned.lines().take(2)),
        ["register      start  end  spill  took", "r1                4    9"]
    );
    let first = &folder.json(&["table", "intervals"])[0];
    assert_eq!(
        *first,
        json!({ "register": "r1", "start": 4, "end": 9, "spill": null, "took": null })
    );

    let only = rows(&folder, &["table", "intervals", "--origin", "--thread", "allocator"]);
    assert_eq!(
        Vec::from_iter(only.iter().map(|row| [&row["row.thread"], &row["start"]])),
        [["allocator", "-20"]]
    );
    assert_eq!(rows(&folder, &["table", "intervals", "--grep", "r1"]).len(), 1);
    has(&refusal(&folder, &["table", "interval"]), "did you mean `intervals`?");
}

#[test]
fn long_tables_keep_every_row_and_own_up_to_loss() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        (0..20_001).for_each(|index| row!("steps", index));
    });
    let folder = Folder::new();
    folder.run(&recorder, &[]).succeeded();
    let output = folder.ringtape(&["table", "steps", "--format", "text"]).succeeded();
    assert!(output.stdout.lines().filter_map(|line| line.trim().parse::<u32>().ok()).eq(0..20_001));
    assert!(!output.stderr.contains("missing"));

    folder.run(&recorder, &[SMALL_RING]).succeeded();
    let output = folder.ringtape(&["table", "steps"]).succeeded();
    let lost = 20_001 - (output.stdout.lines().count() - 1);
    has(
        &output.stderr.replace(',', ""),
        &format!("rows may be missing: the trace has lost {lost} events"),
    );
}
