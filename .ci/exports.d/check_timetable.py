"""Late starts, misses, stages and sampled stacks: in the exports, and by the independent reader."""

import os
import subprocess
import sys
from pathlib import Path

import duckdb
from check_perfetto import load
from fleet import Fleet
from prometheus_client.openmetrics import parser

READER = Path(__file__).resolve().parents[1] / "reader/compare.py"
SECOND = 10**9


def record(fleet: Fleet, name: str) -> Path:
    file = fleet.folder / name
    inherited = {key: it for key, it in os.environ.items() if not key.startswith("RINGTAPE")}
    settings = {"RINGTAPE_FILE": str(file), "RINGTAPE_CAUSES": "on"}
    gateway = fleet.binaries / "examples/gateway"
    subprocess.run([gateway, "timed"], env=inherited | settings, timeout=60, check=True)
    return file


def check_perfetto(data: bytes) -> None:
    (process,) = load(data).values()
    (late,) = [it for it in process.named("cycle") if it.arguments["ringtape.missed"]]
    (before,) = [it for it in process.named("before the call") if it.span_id == late.span_id]
    assert before.track.name == "cycle: before the call" and before.end == late.start
    assert late.start - before.start == late.arguments["ringtape.before_ns"] >= 200 * SECOND
    assert late.arguments["ringtape.deadline_ns"] == 100 * SECOND
    order, stage = process.named("order")
    assert (stage.track.name, stage.span_id) == ("stages", order.span_id)
    assert order.end and stage.end and order.start <= stage.start <= stage.end <= order.end
    (stack,) = [it for it in process.slices if it.arguments.get("call") == "clock_nanosleep"]
    assert stack.track.name == "flush: stacks" and stack.arguments["state"] == "blocked"
    assert stack.name.endswith(" in clock_nanosleep, from gateway::stall")
    (flush,) = [it for it in process.named("flush") if it.span_id == stack.span_id]
    assert flush.end and stack.end and flush.start <= stack.start <= stack.end <= flush.end


def timetable(fleet: Fleet) -> None:
    file = record(fleet, "timed.rtape")

    def export(kind: str) -> Path:
        path = fleet.folder / f"timed.{kind}"
        fleet.ringtape("export", "--format", kind, "-o", path, file)
        return path

    check_perfetto(export("perfetto").read_bytes())
    query = "SELECT kind, name, missed, before_ns >= deadline_ns FROM read_parquet(?) WHERE "
    query += "kind = 'stage' OR missed IS NOT NULL ORDER BY time_ns"
    rows = duckdb.execute(query, [str(export("parquet"))]).fetchall()
    cycles = [("span", "cycle", missed, missed) for missed in (True, False)]
    assert rows == [*cycles, ("stage", "order", None, None)], rows
    text = export("openmetrics").read_text()
    families = parser.text_string_to_metric_families(text)  # type: ignore[no-untyped-call]
    values = {sample.name: sample.value for family in families for sample in family.samples}
    assert (values["cycle_missed_total"], values["cycle_deadline_seconds"]) == (1, 100)

    # The frozen samples show what earlier builds wrote, and these what this one writes.
    snapshot, command = fleet.folder / "timed.rtar", fleet.binaries / "ringtape"
    fleet.ringtape("snapshot", file, "-o", snapshot)
    subprocess.run([sys.executable, "-B", READER, command, file, snapshot], timeout=60, check=True)
