"""Counters, gauges and histograms, as docs/format.md gives them."""

import struct
from collections import Counter

from ring import Lane, Ring, Row
from values import uint

KINDS = ("counters", "gauges", "histograms", "debug_counters")


def totals(ring: Ring) -> dict[str, list[Row]]:
    result: dict[str, list[Row]] = {kind: [] for kind in KINDS}
    for key, metric in ring.metrics.items():
        lanes = list(ring.cells[key].values())
        row: Row = {"name": metric.name, "labels": metric.labels}
        match metric.kind:
            case 0:
                row["total"] = counter(lanes)
            case 1:
                row |= gauge(ring.cells[key][0][6, 0])
            case 2:
                row |= histogram(lanes) | async_totals(ring, key)
            case 3:
                count, skip, limit = struct.unpack_from("<3q", ring.cells[key][0][7, 0])
                row = {"name": metric.name, "count": count, "skip": skip, "limit": limit}
            case _:
                continue
        result[KINDS[metric.kind]].append(row)
    return result


def async_totals(ring: Ring, of: int) -> Row:
    row: Row = {}
    for key, metric in ring.metrics.items():
        lanes = list(ring.cells[key].values())
        if not lanes or metric._replace(kind=2) != ring.metrics[of]:
            continue
        match metric.kind:
            case 4:
                row["cancelled"] = histogram(lanes)["count"]
            case 5:
                row["longest_poll"] = {k: v for k, v in histogram(lanes).items() if k != "sum"}
            case 6:
                row["busy_ns"] = counter(lanes)
    return row


def counter(lanes: list[Lane]) -> int:
    return sum(uint(lane[2, 0], 0) for lane in lanes) % 2**64


def gauge(body: bytes) -> Row:
    state, *numbers = struct.unpack_from("<Q3q3d", body)
    used = [three for three in (numbers[:3], numbers[3:]) if three[1] <= three[2]]
    return {
        "last": {0: None, 1: numbers[0], 4: numbers[3]}[state],
        "min": min((three[1] for three in used), default=None),
        "max": max((three[2] for three in used), default=None),
    }


def histogram(lanes: list[Lane]) -> Row:
    values: Counter[int] = Counter()
    extremes: list[int] = []
    count = total = 0
    for lane in lanes:
        least, greatest, low, high, unbucketed, latest = struct.unpack_from("<6Q", lane[3, 0])
        own: Counter[int] = Counter()
        for (kind, page), body in lane.items():
            if kind == 4:
                own.update(dict(enumerate(struct.unpack_from("<64Q", body), 64 * page)))
        if latest:
            shift = max((latest - 1).bit_length() - 7, 0)
            own[64 * shift + ((latest - 1) >> shift)] += 1
        if own.total() + unbucketed:
            for i, hits in own.items():
                shift = max(i // 64 - 1, 0)
                middle = ((i - 64 * shift) << shift) + (1 << shift) // 2
                values[min(max(middle, least), greatest)] += hits
            extremes += [least, greatest]
            count += own.total() + unbucketed
            total += low + (high << 64)
    row: Row = {"count": count, "sum": total, "min": min(extremes), "max": max(extremes)}
    for name, share in (("p50", 50), ("p90", 90), ("p99", 99)):
        rank = -(-values.total() * share // 100)
        if values.total() == count and rank in (1, count):
            row[name] = row["min" if rank == 1 else "max"]
            continue
        for value in sorted(values):
            rank -= values[value]
            if rank <= 0:
                row[name] = value
                break
    return row
