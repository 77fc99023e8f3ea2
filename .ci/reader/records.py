"""Records, and a thread's stretch of them, as docs/format.md gives them."""

import struct
from dataclasses import dataclass, field
from typing import NamedTuple

from clock import Anchor, anchor_at, widen
from values import Cursor, uint

# A thread's serial and the number of a record of it. A beginning's identifies its scope.
Id = tuple[int, int]

EVENT, BEGIN, END, ASYNC_BEGIN, ASYNC_END, LATE, OPEN, CONTROL = range(8)


def link_at(data: bytes, offset: int) -> Id | None:
    number, serial = struct.unpack_from("<QI", data, offset)
    return (serial, number) if serial else None


class Record(NamedTuple):
    """`site` is the kind of a control record. One without a number has that of the next."""

    site: int
    role: int
    number: int
    ticks: int
    anchor: Anchor
    payload: bytes


def read_record(src: Cursor) -> tuple[int, int, int, bytes]:
    site, shape, low = src.uint(2), src.uint(2), src.uint(4)
    if shape & 0x1FFF < 8:
        raise ValueError("a record shorter than its head")
    return site, shape >> 13, low, src.take((shape & 0x1FFF) - 8)


@dataclass
class Chunk:
    """A chunk, an excerpt or a frame of events."""

    serial: int
    tid: int
    name: str
    first: int
    count: int
    dropped: int
    unlisted: int
    ticks: int
    anchors: list[Anchor]
    records: list[Record] = field(default_factory=list)
    skipped: set[int] = field(default_factory=set)

    def with_records(self, data: bytes) -> "Chunk":
        src, number = Cursor(data), self.first
        while src.more():
            site, role, low, payload = read_record(src)
            anchor = self.anchors[-1]
            if (role, site) == (CONTROL, 1):
                self.anchors.append(anchor_at(payload, 0))
            elif (role, site) == (CONTROL, 3):
                self.skipped.update(range(number, number := number + uint(payload, 0)))
            else:
                self.records.append(Record(site, role, number, widen(low, anchor), anchor, payload))
                number += role <= LATE
        if number != self.first + self.count:
            raise ValueError("a chunk's count is not that of its records")
        return self
