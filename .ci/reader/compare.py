"""Checks that docs/format.md and docs/archive-format.md are enough to read each kind of file.

This folder is written from those pages alone: when it fails, mend the page first, and do not copy
from the decoder. It compares what it reads with what the command prints.

Usage: compare.py COMMAND [FILE...], where the files are the frozen samples unless others are given.
"""

import json
import struct
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path

from archive import read_archive
from listing import rows, spelled
from ring import read_ring
from run import Run
from sites import Row
from slowest import slowest
from totals import number, totals

SAMPLES = Path(__file__).resolve().parents[2] / "decoder/tests/samples"
TOLERANCE_NS = 1000
# Where the command prints one of these keys, it must be read here too.
OPTIONAL = ("skipped", "span_id", "polls", "cause", "before_ns", "deadline_ns", "missed")
# The samples of version 2 must have each.
CODINGS = {f"column {kind}" for kind in range(8, 14)}
CODINGS |= {f"mode {mode}" for mode in (10, 20, 40, 80, 81, 82)}
CODINGS |= {"no piece", "piece of bits", "piece of bytes", "compressed piece"}
CODINGS |= {f"cell {kind}" for kind in range(8, 14)} | {"cell 3 of 7 words", "cell 10 of 8 words"}
CODINGS |= {f"cell 4 of {words} words" for words in (8, 16, 64)}

# Runs the command on the file that is being checked.
Ask = Callable[..., list[Row]]


def compare(what: str, ours: list[Row], theirs: list[Row]) -> Iterator[str]:
    if len(ours) != len(theirs):
        yield f"{what}: read {len(ours)}, expected {len(theirs)}"
    for i, (row, printed) in enumerate(zip(ours, theirs, strict=False)):
        for key in sorted({*row, *(key for key in OPTIONAL if printed.get(key))}):
            value, expected = row.get(key, "(absent)"), printed.get(key, "(absent)")
            if key in ("time_ns", "start_ns") and key in printed:
                same = abs(value - int(expected)) <= TOLERANCE_NS
            elif key in ("off_core", "stacks") and key in printed and key in row:
                same = not any(compare(key, value, expected))
            elif key == "longest_poll" and key in printed:
                same = value.items() <= expected.items()
            elif key == "message" and "\n   0: " in value:
                # A backtrace is in the reader's own words.
                same = expected.startswith(value.partition("\n")[0] + "\n")
            else:
                same = value == expected
            if not same:
                yield f"{what}, item {i}, {key}: read {value!r}, expected {expected!r}"


def nanoseconds(time: str) -> int:
    seconds, _, fraction = time.removesuffix("Z").partition(".")
    return int(datetime.fromisoformat(seconds + "Z").timestamp()) * 10**9 + int(fraction)


def check_cat(ours: list[Row], ask: Ask) -> Iterator[str]:
    # Threads are compared apart, since the tolerance allows more than one merged order.
    theirs = [line for line in ask("cat") if line["kind"] in ("event", "span")]
    for tid in sorted({row["tid"] for row in ours + theirs}):
        mine, printed = ([row for row in both if row["tid"] == tid] for both in (ours, theirs))
        yield from compare(f"records of tid {tid}", mine, printed)


def check_run(run: Run, info: Row) -> Iterator[str]:
    threads: list[Row] = [
        {"tid": thread.tid, "name": thread.name, "events": thread.events}
        | {"overwritten": thread.overwritten, "dropped": thread.dropped}
        for _, thread in sorted(run.threads.items())
    ]
    yield from compare("threads", threads, info["threads"])
    facts = {key: value.decode() for key, value in run.facts.items()}
    unknown = max(run.written - sum(thread.written for thread in run.threads.values()), 0)
    endings = ["unknown" if run.is_alive else "killed", "exit", "shutdown", "panic", "signal"]
    row: Row = {
        "run_id": run.id.hex(),
        "pid": run.pid,
        "ended": endings[run.ending],
        "events": sum(thread["events"] for thread in threads),
        "overwritten": unknown + sum(thread["overwritten"] for thread in threads),
        "dropped": run.dropped,
        "tags": {key[4:]: value for key, value in facts.items() if key.startswith("tag.")},
        "open_async_unlisted": run.open_unlisted,
    }
    for key in ("program", "host", "platform", "clock", "storage"):
        row[key] = facts.get(key)
    row["build_id"] = facts.get("build_id", run.build_ids.get(0))
    row["causes"] = facts.get("causes", "off")
    for key in ("causes_above", "stacks_above"):
        row[f"{key}_ns"] = int(facts[key]) if key in facts else None
    if run.ending == 4:
        row |= {"signal": run.ending_text, "ending_tid": run.ending_tid}
        frames = struct.iter_unpack("<HQ", run.fatal_stack)
        # A frame that has a name is in the reader's own words.
        if not run.has_names:
            row["backtrace"] = [f"{run.modules[module]}+{at:#x}" for module, at in frames]
    yield from compare("run", [row], [info])


def check_kept(run: Run, info: Row) -> Iterator[str]:
    """What lies outside the rings."""
    spans = [
        run.sites[slot.site].row(slot.values, run.modules)
        | {"span_id": spelled(span), "parent_id": spelled(slot.parent)}
        for span, slot in sorted(run.slots.items(), key=lambda item: item[1].began)
    ]
    yield from compare("open async spans", spans, info["open_async"])
    counts = sorted((run.sites[site].line, count) for site, count in run.severe_counts.items())
    severe = [{"line": line, "events": count} for line, count in counts]
    printed = sorted(info["severe_sites"], key=lambda row: row["line"])
    yield from compare("counts of severe events", severe, printed)
    stories = Counter(run.sites[story.site].name for story in {*run.stories})
    yield from compare("stories", [stories], [{it["name"]: it["count"] for it in info["stories"]}])


def as_stored(span: Row) -> Row:
    """Without what the command merges, or adds from before the span's call."""
    called = int(span["time_ns"]) + (span["before_ns"] or 0)
    return span | {
        "stacks": [it for it in span["stacks"] if it["state"] == "blocked"],
        "off_core": [it for it in span.get("off_core", ()) if int(it["time_ns"]) >= called],
    }


def check_totals(run: Run, listed: list[Row], ask: Ask) -> Iterator[str]:
    def identity(row: Row) -> tuple[str, list[tuple[str, str]]]:
        return row["name"], sorted(row.get("labels", {}).items())

    (stats,) = ask("stats")
    for kind, ours in totals(run).items():
        yield from compare(kind, sorted(ours, key=identity), sorted(stats[kind], key=identity))
    for name in sorted({it.name for it in run.metrics.values() if it.kind == 2}):
        if worst := slowest(run, name, listed)[:4]:
            spans = ask("slowest", name, "-n", f"{len(worst)}")
            yield from compare(f"slowest {name}", worst, [*map(as_stored, spans)])
        keys = (key for key, metric in run.metrics.items() if metric[:2] == (2, name))
        if peaks := [peak for key in keys for peak in run.figures.peaks[key]]:
            peak = max(peaks, key=lambda it: (it.value, -it.mono))
            row = {"value": number(peak.value), "tid": peak.tid}
            row["time_ns"] = run.clock.wall(peak.mono)
            (printed, *_) = ask("hist", name)[0]["worst"]
            printed["time_ns"] = nanoseconds(printed["time"])
            yield from compare(f"peak of {name}", [row], [printed])


def check(command: str, file: Path, uses: set[str]) -> bool:
    def ask(*words: str) -> list[Row]:
        done = subprocess.run(
            [command, *words, file, "--format", "json"], capture_output=True, check=False
        )
        if done.returncode:
            raise RuntimeError(f"{words}: {done.stderr.decode()}")
        return [json.loads(line) for line in done.stdout.splitlines()]

    data = file.read_bytes()
    uses = uses if data[8] == 2 else set()
    run = (read_archive if file.suffix == ".rtar" else read_ring)(data, uses)
    listed, (info,) = rows(run), ask("info")
    differences = [
        *check_cat(listed, ask),
        *check_run(run, info),
        *check_kept(run, info),
        *check_totals(run, listed, ask),
    ]
    # One missing record shifts all after it, so the first few say the most.
    for difference in differences[:20]:
        print(difference, file=sys.stderr)
    print(f"{file.parent.name}/{file.name}: {len(listed)} lines, {len(differences)} differences")
    return not differences


def main() -> int:
    command, *given = sys.argv[1:]
    samples = sorted(it for it in SAMPLES.glob("v*/*") if it.suffix in (".rtape", ".rtar"))
    uses: set[str] = set()
    results = [check(command, file, uses) for file in [*map(Path, given)] or samples]
    if lacking := not given and sorted(CODINGS - uses):
        print(f"no sample has: {', '.join(lacking)}", file=sys.stderr)
    return 0 if all(results) and not lacking else 1


if __name__ == "__main__":
    sys.exit(main())
