"""Checks that docs/format.md is enough to read a ring file.

This folder is written from that page alone: when it fails, mend the page first, and do not copy
from the decoder. Usage: read_ring.py [FOLDER], where the folder holds the killed.* samples.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ring import Ring, Row

SAMPLES = Path(__file__).resolve().parents[2] / "decoder/tests/samples/v1"
TOLERANCE_NS = 1000


def compare(what: str, ours: list[Row], theirs: list[Row]) -> Iterator[str]:
    if len(ours) != len(theirs):
        yield f"{what}: read {len(ours)}, expected {len(theirs)}"
    for i, (row, frozen) in enumerate(zip(ours, theirs, strict=False)):
        for key, value in row.items():
            expected = frozen.get(key, "(absent)")
            if key in ("time_ns", "start_ns") and key in frozen:
                same = abs(value - int(expected)) <= TOLERANCE_NS
            else:
                same = value == expected
            if not same:
                yield f"{what}, item {i}, {key}: read {value!r}, expected {expected!r}"


def check_cat(ring: Ring, lines: list[Row]) -> Iterator[str]:
    # Threads are compared apart, since the tolerance allows more than one merged order.
    ours = ring.rows()
    theirs = [line for line in lines if line["kind"] in ("event", "span")]
    for tid in sorted({row["tid"] for row in ours + theirs}):
        mine, frozen = ([row for row in rows if row["tid"] == tid] for rows in (ours, theirs))
        yield from compare(f"records of tid {tid}", mine, frozen)


def check_info(ring: Ring, info: Row) -> Iterator[str]:
    threads: list[Row] = [
        {
            "tid": thread.tid,
            "name": thread.name,
            "events": thread.kept,
            "overwritten": thread.written - thread.kept,
            "dropped": thread.dropped,
        }
        for _, thread in sorted(ring.threads.items())
    ]
    kept = sum(thread.kept for thread in ring.threads.values())
    if ring.ending:
        raise NotImplementedError(f"ending {ring.ending}")
    run: Row = {
        "run_id": ring.id.hex(),
        "pid": ring.pid,
        "ended": "killed",
        "events": kept,
        "overwritten": ring.written - kept,
        "dropped": ring.dropped,
    }
    for key in ("program", "host", "platform", "clock", "storage"):
        run[key] = ring.facts[key].decode()
    yield from compare("run", [run], [info])
    yield from compare("threads", threads, info["threads"])


def check_stats(ring: Ring, stats: Row) -> Iterator[str]:
    def identity(row: Row) -> tuple[str, list[tuple[str, str]]]:
        return row["name"], sorted(row.get("labels", {}).items())

    for kind, rows in ring.totals().items():
        yield from compare(kind, sorted(rows, key=identity), sorted(stats[kind], key=identity))


def main() -> int:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else SAMPLES

    def load(name: str) -> Any:
        return json.loads((folder / name).read_bytes())

    ring = Ring((folder / "killed.rtape").read_bytes())
    lines = [json.loads(line) for line in (folder / "killed.cat.json").read_bytes().splitlines()]
    differences = [
        *check_cat(ring, lines),
        *check_info(ring, load("killed.info.json")),
        *check_stats(ring, load("killed.stats.json")),
    ]
    # One missing record shifts all after it, so the first few say the most.
    for difference in differences[:20]:
        print(difference, file=sys.stderr)
    print(f"killed.rtape: {len(lines)} lines, {len(differences)} differences")
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main())
