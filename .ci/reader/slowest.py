"""The longest spans that the totals keep, with their causes and stacks, by docs/format.md."""

import struct
from collections.abc import Iterator

from figures import Worst
from listing import breakdown, spelled
from records import CONTROL
from run import Run
from sites import Row
from values import uint


def slowest(run: Run, name: str, listed: list[Row]) -> list[Row]:
    """`listed` is the run's listing."""
    keys = (key for key, metric in run.metrics.items() if metric[:2] == (2, name))
    worst = (
        it for key in keys for part in run.figures.histograms.get(key, ()) for it in part.worst
    )
    return [span(run, it, listed) for it in sorted(worst, reverse=True)]


def span(run: Run, worst: Worst, listed: list[Row]) -> Row:
    row: Row = {
        "duration_ns": worst.duration,
        "tid": worst.tid,
        "thread": worst.thread or str(worst.tid),
    }
    if worst.site:
        shown = run.sites[worst.site].row(worst.values, run.modules)
        row |= {key: shown[key] for key in ("message", "before_ns", "deadline_ns") if key in shown}
        row["span_id"] = spelled(worst.span)
    if "deadline_ns" in row:
        row["missed"] = worst.duration > row["deadline_ns"]
    if worst.breakdown and uint(worst.breakdown, 0):
        row |= breakdown(worst.breakdown, worst.duration)
        row["cause_source"] = {1: "usage", 2: "kernel"}[worst.breakdown[62] & 3]
    own = next((it for it in listed if "name" in it and it["span_id"] == row.get("span_id")), {})
    if "polls" in own:
        row["polls"] = own["polls"]
    # A slot's values may be shortened, and a beginning's are whole.
    if own and worst.span[1] in run.threads[worst.span[0]].numbers:
        row["message"] = own["message"]
    if own and not own["async"]:
        # The slot's own time is too rough to tell what lies in it from what lies beside it.
        during = range(own["time_ns"], own["start_ns"] + worst.duration)
        waits = (it for it in listed if it["target"] == "ringtape::sync" and "name" in it)
        waits = (it for it in waits if it["tid"] == worst.tid and it["time_ns"] in during)
        if 2 * sum(it["duration_ns"] or 0 for it in waits) > worst.duration:
            row["cause"] = "lock"
        if row.get("cause_source") == "kernel":
            row["off_core"] = list(off_core(run, worst.serial, during))
    blocked = (it for it in run.stacks if (it.span, it.state) == (worst.span, 2))
    row["stacks"] = [
        {"samples": it.samples, "duration_ns": it.time}
        | {"call": it.call or None, "file": it.file or None}
        for it in sorted(blocked, key=lambda it: -it.time)
    ]
    return row


def off_core(run: Run, serial: int, during: range) -> Iterator[Row]:
    records = (record for chunk in run.threads[serial].chunks for record in chunk.records)
    # Excerpts that overlap repeat a record.
    for payload in dict.fromkeys(
        it.payload for it in records if (it.role, it.site) == (CONTROL, 12)
    ):
        for start, word in struct.iter_unpack("<2Q", payload):
            if (time := run.clock.wall(start)) in during:
                cause = "unknown" if word >> 63 else "preempted" if word & 1 else "blocked"
                yield {"cause": cause, "time_ns": time, "duration_ns": word % 2**63 >> 1}
