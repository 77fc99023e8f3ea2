"""Interval logs through HdrHistogram, and OpenMetrics through the Prometheus client's parsers."""

import bisect
import math
from collections import defaultdict
from typing import Any

from fleet import PEER, Fleet, Shard, is_near
from hdrh.histogram import HdrHistogram
from hdrh.log import HistogramLogReader
from prometheus_client import parser as classic
from prometheus_client.openmetrics import parser as strict
from prometheus_client.samples import Sample


def read_log(fleet: Fleet, shards: list[Shard]) -> dict[str, list[Any]]:
    reader = HistogramLogReader(str(fleet.export("hlog", "log", shards)), HdrHistogram(1, 2, 3))
    intervals = list(iter(reader.get_next_interval_histogram, None))
    reader.close()
    starts = [it.get_start_time_stamp() for it in intervals]
    assert starts == sorted(starts)
    by_tag = defaultdict(list)
    for interval in intervals:
        by_tag[interval.get_tag()].append(interval)
    return by_tag


def values_of(intervals: list[Any]) -> list[int]:
    steps = (step for it in intervals for step in it.get_recorded_iterator())
    return sorted(
        value
        for step in steps
        for value in [step.value_iterated_to] * step.count_added_in_this_iter_step
    )


def hlog(fleet: Fleet) -> None:
    for shard in fleet.shards:
        log = read_log(fleet, [shard])
        expected = shard.histograms()
        if shard.is_whole:
            expected["match"] = sorted(line["duration_ns"] for line in shard.spans("match"))
        for tag, values in expected.items():
            pairs = zip(values_of(log[tag]), values, strict=True)
            wrong = [(found, value) for found, value in pairs if not is_near(found, value, 0.01)]
            assert not wrong, (tag, wrong[:5])
        # Also for a ring file, and also when it has wrapped: change over time, and nothing left out.
        assert len(log["match"]) > 2
        assert sum(it.get_total_count() for it in log["match"]) == shard.orders
        last = shard.spans("match")[-1]
        ended = (int(last["time_ns"]) + last["duration_ns"]) / 1e6
        assert log["match"][-1].get_start_time_stamp() - 2 <= ended
        assert ended <= log["match"][-1].get_end_time_stamp() + 2
    together = read_log(fleet, fleet.shards)["match"]
    assert sum(it.get_total_count() for it in together) == sum(it.orders for it in fleet.shards)


def check_samples(shard: Shard, everyone: list[Sample]) -> None:
    mine = [it for it in everyone if it.labels["pid"] == str(shard.info["pid"])]
    mine = [it for it in mine if it.labels.get("run_id") in [None, shard.info["run_id"]]]
    assert {it.labels["program"] for it in mine} == {"gateway"}

    def value(name: str, **labels: str) -> float:
        (found,) = [it for it in mine if it.name == name and labels.items() <= it.labels.items()]
        return found.value

    assert value("orders_total") == value("match_seconds_count") == shard.orders
    assert value("net_sent_bytes_total", peer=PEER) == 64 * shard.orders
    assert (value("backlog"), value("spread"), value("ringtape_running")) == (1, 0.25, 0)
    assert value("ringtape_lost_records_total") == shard.info["lost"]
    for name, unit, scale in [("quantity", "", 1), ("delay", "_seconds", 1e9)]:
        values = shard.histograms()[name]
        assert value(f"{name}{unit}_sum") == sum(values) / scale
        assert value(f"{name}_max{unit}") == values[-1] / scale
        buckets = [it for it in mine if it.name == f"{name}{unit}_bucket"]
        assert len(buckets) > 20
        for bucket in buckets:
            bound = float(bucket.labels["le"]) * scale
            bound = round(bound) if math.isfinite(bound) else bound
            least, most = (bisect.bisect(values, it) for it in [bound, bound * (1 + 1 / 64)])
            assert least <= bucket.value <= most, bucket


def openmetrics(fleet: Fleet) -> None:
    text = fleet.export("openmetrics", "all.prom", fleet.shards).read_text()
    families = list(strict.text_string_to_metric_families(text))  # type: ignore[no-untyped-call]
    kinds = {family.name: (family.type, family.unit) for family in families}
    assert kinds["orders"] == ("counter", "") and kinds["backlog"] == ("gauge", "")
    assert kinds["match_seconds"] == ("histogram", "seconds")
    for parsed in [families, classic.text_string_to_metric_families(text)]:
        samples = [sample for family in parsed for sample in family.samples]
        for shard in fleet.shards:
            check_samples(shard, samples)
