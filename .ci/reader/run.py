"""What both kinds of file hold of a run, as docs/format.md gives it."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from clock import Clock, anchor_at, widen
from figures import Figures
from records import (
    ASYNC_BEGIN,
    ASYNC_END,
    BEGIN,
    CONTROL,
    END,
    EVENT,
    LATE,
    OPEN,
    Chunk,
    Id,
    Record,
    link_at,
    read_record,
)
from sites import Site
from values import Cursor, padded, uint


class Copy(NamedTuple):
    event: Record
    thread: str
    span: Id | None
    depth: int


class Slot(NamedTuple):
    site: int
    began: int
    parent: Id | None
    values: bytes


class Stack(NamedTuple):
    span: Id | None
    state: int
    last: int
    samples: int
    time: int
    call: str
    file: str


class Story(NamedTuple):
    span: Id | None
    site: int
    duration: int


@dataclass
class Thread:
    tid: int = 0
    name: str = ""
    written: int = 0
    dropped: int = 0
    chunks: list[Chunk] = field(default_factory=list)
    # The role of each numbered record in those.
    numbers: dict[int, int] = field(default_factory=dict)
    # The numbers that a snapshot's filter left out.
    skipped: set[int] = field(default_factory=set)
    # Those that no chunk has, by number.
    copies: dict[int, Copy] = field(default_factory=dict)

    @property
    def kept(self) -> int:
        return len(self.numbers) + len(self.copies)

    @property
    def events(self) -> int:
        return self.kept - sum(role == LATE for role in self.numbers.values())

    @property
    def overwritten(self) -> int:
        return self.written - self.kept - len(self.skipped)


class Metric(NamedTuple):
    kind: int
    name: str
    labels: dict[str, str]


class Run:
    def __init__(self, description: Cursor) -> None:
        self.id, self.pid = description.take(16), description.packed()
        self.anchors = [anchor_at(description.take(24), 0)]
        self.facts = {description.text(): description.blob() for _ in range(description.packed())}
        self.sites: dict[int, Site] = {}
        self.modules: dict[int, str] = {}
        self.build_ids: dict[int, str] = {}
        self.metrics: dict[int, Metric] = {}
        self.threads: defaultdict[int, Thread] = defaultdict(Thread)
        self.figures = Figures()
        self.slots: dict[Id, Slot] = {}
        self.severe_counts: Counter[int] = Counter()
        self.stacks: list[Stack] = []
        self.stories: list[Story] = []
        self.written = self.dropped = self.open_unlisted = 0
        self.is_alive, self.ending, self.ending_tid, self.ending_text = False, 0, 0, ""
        self.fatal_stack, self.has_names = b"", False

    def add_records(self, chunks: list[Chunk], pages_of_copies: list[bytes]) -> None:
        """It needs the whole catalog, and all other anchors."""
        for chunk in sorted(chunks, key=lambda chunk: (chunk.first, -chunk.count, chunk.ticks)):
            thread = self.threads[chunk.serial]
            names = (padded(r.payload) for r in chunk.records if (r.role, r.site) == (CONTROL, 4))
            thread.tid, thread.name = chunk.tid, [chunk.name, *names][-1]
            thread.written = max(thread.written, chunk.first + chunk.count)
            thread.dropped = max(thread.dropped, chunk.dropped)
            thread.chunks.append(chunk)
            thread.numbers |= {r.number: r.role for r in chunk.records if r.role <= LATE}
            thread.skipped |= chunk.skipped
            self.anchors += chunk.anchors
        self.add_late_fields(chunks)
        for page in pages_of_copies:
            self.read_copies(Cursor(page))
        self.clock = Clock(self.anchors)

    def add_late_fields(self, chunks: list[Chunk]) -> None:
        """Rewrites the records of each span that gained fields."""
        late: defaultdict[Id | None, list[Record]] = defaultdict(list)
        for record in (record for chunk in chunks for record in chunk.records):
            if record.role == LATE:
                late[link_at(record.payload, 0)].append(record)
        for chunk in chunks:
            for i, record in enumerate(chunk.records):
                role, payload = record.role, record.payload
                if role in (BEGIN, ASYNC_BEGIN, OPEN):
                    span = chunk.serial, uint(payload, 0) if role == OPEN else record.number
                    lead = 16 if role == OPEN else 0
                elif role in (END, ASYNC_END):
                    span, lead = (uint(payload, 0, 4), uint(payload, 4)), len(payload)
                else:
                    span, lead = (0, 0), 0
                if found := sorted(late.get(span, []), key=lambda it: uint(it.payload, 16)):
                    site, values = uint(found[-1].payload, 12, 4), b""
                    latest = {it.site: it.payload[24:] for it in found}
                    for part, _count in self.sites[site].parts:
                        if part not in latest:
                            break
                        values += latest[part]
                    else:
                        values += payload[lead:]
                    payload = payload if role in (END, ASYNC_END) else payload[:lead] + values
                    chunk.records[i] = record._replace(site=site, payload=payload)

    def read_catalog(self, entries: Cursor) -> None:
        while entries.more():
            src = Cursor(entries.take(entries.uint(4)))
            match src.uint(1):
                case 1:
                    key = src.uint(2)
                    self.sites[key] = Site(src, "redacted" in self.facts)
                case 2:
                    key, _unit, kind, name = src.uint(2), src.uint(1), src.uint(1), src.text()
                    labels = {src.text(): src.text() for _ in range(src.packed())}
                    self.metrics[key] = Metric(kind, name, labels)
                case 3:
                    key, _bias, _first, _end = src.uint(2), src.packed(), src.packed(), src.packed()
                    self.build_ids[key], path = src.blob().hex(), src.blob()
                    self.modules[key] = path.rpartition(b"/")[2].decode(errors="replace")
                case 4:
                    thread = self.threads[src.uint(4)]
                    thread.tid, thread.name = src.uint(4), src.text()
                    thread.written, thread.dropped = src.packed(), src.packed()
                case 9:
                    self.has_names = True

    def read_copies(self, src: Cursor) -> None:
        thread, name = Thread(), ""
        while src.more():
            site, role, low, payload = read_record(src)
            src.take(-src.at % 8)
            if (role, site) == (CONTROL, 6):
                thread, name = self.threads[uint(payload, 0, 4)], padded(payload[8:72])
                thread.tid, thread.name = uint(payload, 4, 4), thread.name or name
            elif role == EVENT:
                rest = src.take(56)
                number, anchor = uint(rest, 0), anchor_at(rest, 8)
                thread.written = max(thread.written, number + 1)
                if not site:
                    thread.skipped.add(number)
                elif number not in thread.numbers:
                    event = Record(site, role, number, widen(low, anchor), anchor, payload)
                    thread.copies[number] = Copy(event, name, link_at(rest, 40), uint(rest, 52, 4))
                self.anchors.append(anchor)
