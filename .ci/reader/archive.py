"""An undamaged archive or snapshot of one run, as docs/archive-format.md gives it."""

import struct
import zlib
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from archived_totals import read_sample, read_thread
from clock import Anchor, anchor_at
from columns import Columns, decompress
from records import Chunk, Id, link_at
from run import Run, Slot, Stack, Story
from values import Cursor, uint

RUN, CATALOG, EVENTS, STATUS, TOTALS, SEVERE, STACKS = 1, 2, 3, 4, 5, 9, 10


class Frame(NamedTuple):
    kind: int
    packing: int
    summary: bytes
    stored: bytes
    length: int
    checksum: int

    def front(self, pieces: int = 0) -> bytes:
        stored = self.stored[: len(self.stored) - pieces]
        if zlib.crc32(stored) != self.checksum:
            raise ValueError("a body's checksum is wrong")
        return decompress(stored, self.length) if self.packing else stored


def frames(data: bytes) -> Iterator[Frame]:
    src = Cursor(data)
    if src.take(8) != b"RINGTARC" or src.uint(4) not in (1, 2):
        raise ValueError("not an archive of version 1 or 2")
    while src.more():
        head = src.take(38)
        sync, kind, packing, _tag, *sizes = struct.unpack_from("<4sBBQ3I", head)
        summary, stored = src.take(sizes[0]), src.take(sizes[1])
        checksums = zlib.crc32(summary), zlib.crc32(head[:34])
        if sync != b"\xffRTF" or checksums != (uint(head, 26, 4), uint(head, 34, 4)):
            raise ValueError("a frame's head is wrong")
        yield Frame(kind, packing, summary, stored, sizes[2], uint(head, 30, 4))


def read_archive(data: bytes, uses: set[str]) -> Run:
    """It adds the name of each coding that it meets to `uses`."""
    every = [*frames(data)]

    def bodies(kind: int) -> list[Cursor]:
        return [Cursor(frame.front()) for frame in every if frame.kind == kind]

    description = bodies(RUN)[0]
    run, _flags = Run(description), description.uint(1)
    run.anchors += anchors(description)
    for body in bodies(CATALOG):
        run.read_catalog(body)
    for body in bodies(STATUS)[-1:]:
        read_status(run, body)
    for body in bodies(TOTALS)[-1:]:
        run.figures = read_sample(body)
    pages = []
    for body in bodies(SEVERE):
        run.severe_counts |= Counter({body.packed(): body.packed() for _ in range(body.packed())})
        pages.append(body.blob())
    entries = (entry for body in bodies(STACKS) for entry in stacks(body))
    run.stacks += dict(sorted(entries, key=lambda entry: entry[1].last)).values()
    run.add_records([events(frame, uses) for frame in every if frame.kind == EVENTS], pages)
    return run


def anchors(src: Cursor) -> list[Anchor]:
    return [anchor_at(src.take(24), 0) for _ in range(src.packed())]


def events(frame: Frame, uses: set[str]) -> Chunk:
    src = Cursor(frame.summary)
    thread, anchor = read_thread(src), anchor_at(src.take(24), 0)
    first, count, dropped, unlisted, start, *_, length, _end = (src.packed() for _ in range(9))
    _others, sites = anchors(src), {src.packed() for _ in range(src.packed())}

    def has_more() -> bool:
        return any(src.data[src.at :])

    _names = [src.text() for _ in range(src.packed())] if has_more() else []
    pieces = src.packed() if has_more() else 0
    front, ticks = frame.front(pieces), (anchor.ticks + start) % 2**64
    if front[0]:
        columns = Columns(front, frame.stored[len(frame.stored) - pieces :], uses)
        data = columns.records(thread[0], first, ticks)
    else:
        data = front[1:]
    chunk = Chunk(*thread, first, count, dropped, unlisted, ticks, [anchor]).with_records(data)
    named = {record.site for record in chunk.records if record.role < 7}
    if len(data) != length or sites and not named <= sites:
        raise ValueError("a summary disagrees with its records")
    return chunk


def read_status(run: Run, src: Cursor) -> None:
    run.is_alive, run.written, run.dropped = bool(src.uint(1)), src.packed(), src.packed()
    _dropped_updates, _limits = src.packed(), src.packed()
    _filters = [(src.packed(), src.packed(), src.text()) for _ in range(src.packed())]
    # The ending, and the open signal, which counts only without one.
    for _ in range(2):
        if src.more() and (ending := src.uint(1)):
            _code, tid, _address, _instruction = src.uint(4), *(src.packed() for _ in range(3))
            anchor, text = anchor_at(src.take(24), 0), src.text()
            if not run.ending:
                run.ending, run.ending_tid, run.ending_text = ending, tid, text
                run.anchors.append(anchor)
    if src.more():
        _why_it_ends, run.fatal_stack = src.uint(1), src.blob()
    if src.more():
        _passed_on, _stopped_by = src.text(), src.text()
    if src.more():
        run.open_unlisted = src.packed()
        for _ in range(src.packed()):
            began, own, parent, values = src.packed(), src.take(16), src.take(16), src.blob()
            if span := link_at(own, 0):
                run.slots[span] = Slot(uint(own, 12, 4), began, link_at(parent, 0), values)
    for _ in range(src.packed() if src.more() else 0):
        own, duration, _until, _thinned = src.take(16), src.packed(), src.packed(), src.uint(1)
        run.stories.append(Story(link_at(own, 0), uint(own, 12, 4), duration))


def stacks(src: Cursor) -> Iterator[tuple[tuple[Id | None, int], Stack]]:
    """Each with its span and its stamp."""
    _obstacles = src.packed()
    for _ in range(src.packed()):
        span = link_at(src.take(16), 0)
        stamp, _serial, _tid, _first, last, samples, time = (src.packed() for _ in range(7))
        state, _end, call, file = src.uint(1), src.uint(1), src.text(), src.text()
        _frames = src.blob()
        yield (span, stamp), Stack(span, state, last, samples, time, call, file)
