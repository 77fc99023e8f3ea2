"""A dead ring file's catalog, records, times and totals, as docs/format.md gives them."""

import struct
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import median, median_high
from typing import Any, NamedTuple

from values import Cursor, Type, message, read_type, read_value

Row = dict[str, Any]

LEVELS = ["fatal", "error", "warn", "info", "debug", "trace"]
LEVELS += [f"trace_{name}" for name in ("req", "data", "async", "func", "poll")]
EVENT, BEGIN, END, ASYNC_BEGIN, ASYNC_END, RESERVED, OPEN, CONTROL = range(8)


class Anchor(NamedTuple):
    ticks: int
    mono: int
    wall: int


def anchor_at(data: bytes, offset: int) -> Anchor:
    return Anchor(*struct.unpack_from("<3Q", data, offset))


def uint(data: bytes, offset: int, size: int = 8) -> int:
    return Cursor(data[offset : offset + size]).uint(size)


def padded(data: bytes) -> str:
    return data.partition(b"\0")[0].decode()


class Clock:
    def __init__(self, anchors: list[Anchor]) -> None:
        ordered = sorted(set(anchors), key=lambda anchor: anchor.mono)
        self.kept = kept = ordered[:1]
        for anchor in ordered[1:]:
            if anchor.mono - kept[-1].mono >= 1_000_000 or anchor == ordered[-1]:
                kept.append(anchor)
        pairs = [
            (b.mono - a.mono, b.ticks - a.ticks)
            for i, a in enumerate(kept)
            for b in kept[i + 1 : i + 3]
            if b.mono > a.mono and b.ticks > a.ticks
        ]
        self.rate = 1.0
        if pairs:
            middle = median_high(ns / ticks for ns, ticks in pairs)
            near = [(ns, ticks) for ns, ticks in pairs if abs(ns / ticks / middle - 1) <= 0.002]
            self.rate = sum(ns for ns, _ in near) / sum(ticks for _, ticks in near)
        raw = [anchor.wall - anchor.mono for anchor in kept]
        self.offsets = raw[:]
        for i in reversed(range(len(raw) - 1)):
            own, later = int(median(raw[i - 1 : i + 2])) if i else raw[0], self.offsets[i + 1]
            self.offsets[i] = own if own < later - 20_000 else later

    def mono(self, ticks: int, own: Anchor) -> int:
        distance = (ticks - own.ticks) * self.rate
        direct = own.mono + round(distance)
        i = max(bisect_right(self.kept, ticks, key=lambda anchor: anchor.ticks) - 1, 0)
        start, slope = self.kept[i], self.rate
        if i + 1 < len(self.kept):
            end = self.kept[i + 1]
            slope = (end.mono - start.mono) / max(end.ticks - start.ticks, 1)
        linear = start.mono + round((ticks - start.ticks) * slope)
        jumped = abs(linear - direct) > 20_000 + 0.002 * abs(distance)
        return direct if jumped or abs(slope / self.rate - 1) > 0.002 else linear

    def wall(self, mono: int) -> int:
        i = max(bisect_right(self.kept, mono, key=lambda anchor: anchor.mono) - 1, 0)
        return mono + self.offsets[i]


class Site:
    def __init__(self, src: Cursor) -> None:
        self.kind, self.level, self.line = src.uint(1), LEVELS[src.uint(1) - 1], src.packed()
        self.target, self.file, self.function, self.name, self.format = (
            src.text() for _ in range(5)
        )
        self.names = [src.text() for _ in range(src.packed())]
        named: list[Type] = []
        self.types = [read_type(src, named) for _ in self.names]

    def row(self, payload: bytes, modules: dict[int, str]) -> Row:
        src = Cursor(payload)
        values = [read_value(src, kind) for kind in self.types]
        text = message(self.format, self.names, values, modules)
        row: Row = {key: getattr(self, key) for key in ("level", "target", "file", "line")}
        if self.kind == 1:
            text = f"{self.function.rpartition('::')[2]}({text})"
        row |= {"kind": "event", "function": self.function, "message": text}
        if self.kind in (2, 3):
            row |= {"kind": "span", "name": self.name}
        return row


class Record(NamedTuple):
    site: int
    role: int
    ticks: int
    anchor: Anchor
    payload: bytes


class Chunk:
    def __init__(self, block: bytes) -> None:
        self.ring, self.generation = uint(block, 16, 4), uint(block, 32)
        length, self.count, self.dropped = struct.unpack_from("<IIQ", block, 40)
        self.serial, self.tid, self.first = struct.unpack_from("<IIQ", block, 64)
        self.ring_first, self.unlisted = uint(block, 80), uint(block, 88)
        self.anchors, self.ticks = [anchor_at(block, 96)], uint(block, 120)
        self.name = padded(block[128:192])
        self.records: list[Record] = []
        src = Cursor(Cursor(block[192:]).take(length))
        while src.more():
            site, shape, low = src.uint(2), src.uint(2), src.uint(4)
            if shape & 0x1FFF < 8:
                raise ValueError("a record shorter than its head")
            role, payload, anchor = shape >> 13, src.take((shape & 0x1FFF) - 8), self.anchors[-1]
            if role == CONTROL and site == 1:
                self.anchors.append(anchor_at(payload, 0))
            elif role != CONTROL:
                ticks = anchor.ticks + (low - anchor.ticks + 2**31) % 2**32 - 2**31
                self.records.append(Record(site, role, ticks, anchor, payload))
        if sum(record.role <= RESERVED for record in self.records) != self.count:
            raise ValueError("a chunk's count is not that of its records")


@dataclass
class Thread:
    tid: int = 0
    name: str = ""
    written: int = 0
    dropped: int = 0
    chunks: list[Chunk] = field(default_factory=list)

    @property
    def kept(self) -> int:
        return sum(chunk.count for chunk in self.chunks)


class Metric(NamedTuple):
    kind: int
    name: str
    labels: dict[str, str]


class Ring:
    def __init__(self, data: bytes) -> None:
        if data[:8] != b"RINGTAPE" or uint(data, 8, 4) != 1:
            raise ValueError("not a ring file of version 1")
        src = Cursor(data[8192 : 8192 + uint(data, 12, 4)])
        self.id, self.pid, anchors = src.take(16), src.packed(), [anchor_at(src.take(24), 0)]
        self.facts = {src.text(): src.blob() for _ in range(src.packed())}
        self.dropped, self.ending = uint(data, 4160), uint(data, 4224)
        anchors += [anchor_at(data, 4120)] if uint(data, 4112) else []
        anchors += [anchor_at(data, 4264)] if self.ending else []
        self.sites: dict[int, Site] = {}
        self.modules: dict[int, str] = {}
        self.metrics: dict[int, Metric] = {}
        self.threads: defaultdict[int, Thread] = defaultdict(Thread)
        # By metric and lane, then by kind of cell and page.
        self.cells: defaultdict[int, dict[int, dict[tuple[int, int], bytes]]] = defaultdict(dict)
        chunks = []
        for block in blocks(data):
            if block[:4] == b"CTLG":
                self.read_catalog(Cursor(block[64 : 64 + uint(block, 16)]))
            elif block[:4] == b"TOTL":
                self.read_cells(uint(block, 24), Cursor(block[64 : 64 + uint(block, 16)]))
            elif block[:4] == b"CHNK" and uint(block, 32):
                chunks.append(Chunk(block))
        for chunk in sorted(chunks, key=lambda chunk: chunk.first):
            thread = self.threads[chunk.serial]
            thread.tid, thread.name = chunk.tid, chunk.name
            thread.written = max(thread.written, chunk.first + chunk.count)
            thread.dropped = max(thread.dropped, chunk.dropped)
            thread.chunks.append(chunk)
            anchors += chunk.anchors
        chunks.sort(key=lambda chunk: chunk.generation)
        self.written = sum({c.ring: c.ring_first + c.count for c in chunks}.values())
        self.clock = Clock(anchors)

    def read_catalog(self, entries: Cursor) -> None:
        while entries.more():
            src = Cursor(entries.take(entries.uint(4)))
            match src.uint(1):
                case 1:
                    key = src.uint(2)
                    self.sites[key] = Site(src)
                case 2:
                    key, _unit, kind, name = src.uint(2), src.uint(1), src.uint(1), src.text()
                    labels = {src.text(): src.text() for _ in range(src.packed())}
                    self.metrics[key] = Metric(kind, name, labels)
                case 3:
                    key, _bias, _first, _end = src.uint(2), src.packed(), src.packed(), src.packed()
                    _build_id, path = src.blob(), src.blob()
                    self.modules[key] = path.rpartition(b"/")[2].decode(errors="replace")
                case 4:
                    thread = self.threads[src.uint(4)]
                    thread.tid, thread.name = src.uint(4), src.text()
                    thread.written, thread.dropped = src.packed(), src.packed()

    def read_cells(self, lane: int, src: Cursor) -> None:
        while src.more():
            kind, page, words, metric = struct.unpack("<BBHH2x", src.take(8))
            self.cells[metric].setdefault(lane, {})[kind, page] = src.take(8 * words)

    def rows(self) -> list[Row]:
        """Events and scopes, thread by thread, where `ringtape cat` places them."""
        durations = {}
        for thread in self.threads.values():
            for record in (record for chunk in thread.chunks for record in chunk.records):
                if record.role in (END, ASYNC_END):
                    serial, number, duration = struct.unpack_from("<IQQ", record.payload)
                    durations[serial, number] = duration
        return [row for serial in self.threads for row in self.thread_rows(serial, durations)]

    def thread_rows(self, serial: int, durations: dict[tuple[int, int], int]) -> Iterator[Row]:
        thread, now = self.threads[serial], 0
        restated: dict[int, bytes] = {}

        def row(site: int, values: bytes, depth: int, scope: tuple[int, int], start: int) -> Row:
            made = self.sites[site].row(values, self.modules)
            if made["kind"] == "span":
                made |= {"duration_ns": durations.get(scope), "start_ns": self.clock.wall(start)}
            where = {"tid": thread.tid, "thread": thread.name, "depth": depth}
            return made | where | {"time_ns": self.clock.wall(now)}

        for chunk in thread.chunks:
            now = max(now, self.clock.mono(chunk.ticks, chunk.anchors[0]))
            opens = sorted((uint(r.payload, 0), r) for r in chunk.records if r.role == OPEN)
            for depth, (number, record) in enumerate(opens):
                scope, values = (serial, number), record.payload[16:]
                if number not in restated and scope not in durations and not self.keeps(*scope):
                    yield row(record.site, values, depth, scope, uint(record.payload, 8))
                restated[number] = values
            depth = len(opens) + chunk.unlisted
            numbered = (record for record in chunk.records if record.role <= RESERVED)
            for number, (site, role, ticks, anchor, payload) in enumerate(numbered, chunk.first):
                now = max(now, self.clock.mono(ticks, anchor))
                if role in (EVENT, BEGIN, ASYNC_BEGIN):
                    yield row(site, payload, depth, (serial, number), now)
                    depth += role == BEGIN
                elif role in (END, ASYNC_END):
                    depth -= role == END
                    owner, began, duration = struct.unpack_from("<IQQ", payload)
                    if not self.keeps(owner, began):
                        if role == ASYNC_END or self.sites[site].kind != 2 or began not in restated:
                            raise NotImplementedError("a lost beginning, not of a restated span")
                        yield row(site, restated[began], depth, (owner, began), now - duration)

    def keeps(self, serial: int, number: int) -> bool:
        chunks = self.threads.get(serial, Thread()).chunks
        return any(0 <= number - chunk.first < chunk.count for chunk in chunks)

    def totals(self) -> dict[str, list[Row]]:
        kinds = ("counters", "gauges", "histograms", "debug_counters")
        result: dict[str, list[Row]] = {kind: [] for kind in kinds}
        for key, metric in self.metrics.items():
            lanes = list(self.cells[key].values())
            row: Row = {"name": metric.name, "labels": metric.labels}
            match metric.kind:
                case 0:
                    row["total"] = sum(uint(lane[2, 0], 0) for lane in lanes) % 2**64
                case 1:
                    row |= gauge(self.cells[key][0][6, 0])
                case 2:
                    row |= histogram(lanes)
                case 3:
                    count, skip, limit = struct.unpack_from("<3q", self.cells[key][0][7, 0])
                    row = {"name": metric.name, "count": count, "skip": skip, "limit": limit}
                case _:
                    continue
            result[kinds[metric.kind]].append(row)
        return result


def blocks(data: bytes) -> Iterator[bytes]:
    at = 131072
    while at + 4096 <= len(data):
        size = uint(data, at + 4, 4)
        if size and size % 4096 == 0 and data[at + 8 : at + 16] == data[16:24]:
            yield data[at : at + size]
            at += size
        elif at < uint(data, 4096):
            raise ValueError(f"a damaged block at {at}")
        else:
            at += 4096


def gauge(body: bytes) -> Row:
    state, *numbers = struct.unpack_from("<Q3q3d", body)
    used = [three for three in (numbers[:3], numbers[3:]) if three[1] <= three[2]]
    return {
        "last": {0: None, 1: numbers[0], 4: numbers[3]}[state],
        "min": min((three[1] for three in used), default=None),
        "max": max((three[2] for three in used), default=None),
    }


def histogram(lanes: list[dict[tuple[int, int], bytes]]) -> Row:
    buckets: Counter[int] = Counter()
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
            buckets += own
            extremes += [least, greatest]
            count += own.total() + unbucketed
            total += low + (high << 64)
    row: Row = {"count": count, "sum": total, "min": min(extremes), "max": max(extremes)}
    for name, share in (("p50", 50), ("p90", 90), ("p99", 99)):
        rank = -(-buckets.total() * share // 100)
        if buckets.total() == count and rank in (1, count):
            row[name] = row["min" if rank == 1 else "max"]
            continue
        for i in sorted(buckets):
            rank -= buckets[i]
            if rank <= 0:
                shift = max(i // 64 - 1, 0)
                value = ((i - 64 * shift) << shift) + (1 << shift) // 2
                row[name] = min(max(value, row["min"]), row["max"])
                break
    return row
