"""A dead ring file, as docs/format.md gives it."""

import struct
from collections import Counter
from collections.abc import Iterator

from cells import read_cells
from clock import anchor_at
from records import Chunk, link_at
from run import Run, Slot, Stack, Story
from values import Cursor, padded, uint


def read_ring(data: bytes, uses: set[str]) -> Run:
    """It adds the name of each kind of cell that it meets to `uses`."""
    if data[:8] != b"RINGTAPE" or uint(data, 8, 4) not in (1, 2):
        raise ValueError("not a ring file of version 1 or 2")
    run = Run(Cursor(data[8192 : 8192 + uint(data, 12, 4)]))
    read_control_words(run, data)
    chunks, pages, totals = [], [], []
    # By ring: its greatest generation, and how many records it had taken by the end of that chunk.
    newest: dict[int, tuple[int, int]] = {}
    for block in blocks(data):
        contents, use, generation = (
            block[64 : 64 + uint(block, 16)],
            uint(block, 24),
            uint(block, 32),
        )
        match block[:4]:
            case b"CTLG":
                run.read_catalog(Cursor(contents))
            case b"TOTL":
                totals.append((use, contents))
            case b"CHNK" if generation:
                chunks.append(chunk(block))
                ring, position = (
                    uint(block, 16, 4),
                    (generation, uint(block, 80) + chunks[-1].count),
                )
                newest[ring] = max(position, newest.get(ring, position))
            case b"KEPT" if use in (1, 2) and generation:
                pages.append(contents)
            case b"KEPT" if use == 3:
                for (word,) in struct.iter_unpack("<Q", block[64:]):
                    run.severe_counts += Counter({word & 0xFFFF: word >> 16})
            case b"KEPT" if use == 4:
                for at in range(0, len(block), 5120):
                    chunks += excerpts(block[at : at + 5120])
            case b"KEPT" if use == 5:
                for slot in slots(block, 22, 176):
                    if uint(slot, 0) < 2**64 - 1 and uint(slot, 24):
                        run.stories.append(
                            Story(link_at(slot, 8), uint(slot, 20, 4), uint(slot, 24))
                        )
            case b"KEPT" if use == 6:
                run.stacks += map(stack, slots(block, 63, 1024))
            case b"OPEN":
                for slot in slots(block, 63, 256):
                    if span := link_at(slot, 8):
                        site, values = uint(slot, 20, 4), slot[48:][: uint(slot, 40)]
                        run.slots[span] = Slot(site, uint(slot, 0), link_at(slot, 24), values)
    run.written = sum(count for _generation, count in newest.values())
    run.figures = read_cells(totals, uses)
    run.add_records(chunks, pages)
    return run


def read_control_words(run: Run, data: bytes) -> None:
    run.dropped = sum(uint(data, at) for at in (4160, *range(2048, 4096, 128)))
    run.open_unlisted, run.ending = uint(data, 4216), uint(data, 4224)
    run.ending_tid, run.ending_text = uint(data, 4240), padded(data[4608:5120])
    run.anchors += [anchor_at(data, 4120)] if uint(data, 4112) else []
    run.anchors += [anchor_at(data, 4264)] if run.ending else []
    if run.ending == 4 and uint(data, 5120) and uint(data, 5128, 4) == run.ending_tid:
        run.fatal_stack = data[5136:][: 10 * uint(data, 5132, 4)]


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


def slots(block: bytes, count: int, size: int) -> list[bytes]:
    """Those whose guard is not 0."""
    return [slot for i in range(count) if uint(slot := block[64 + size * i :][:size], 0)]


def chunk(block: bytes) -> Chunk:
    length, count, dropped = struct.unpack_from("<IIQ", block, 40)
    serial, tid, first, _ring_first, unlisted = struct.unpack_from("<II3Q", block, 64)
    name, ticks, anchors = padded(block[128:192]), uint(block, 120), [anchor_at(block, 96)]
    head = Chunk(serial, tid, name, first, count, dropped, unlisted, ticks, anchors)
    return head.with_records(Cursor(block[192:]).take(length))


def excerpts(page: bytes) -> Iterator[Chunk]:
    src = Cursor(page[64 : 64 + uint(page, 16)] if uint(page, 32) else b"")
    while src.more():
        length, name_length, count, serial, tid = struct.unpack("<HH3I", src.take(16))
        first, dropped, unlisted = struct.unpack("<3Q", src.take(24))
        anchors, ticks = [anchor_at(src.take(24), 0)], src.uint(8)
        name = src.take(name_length).decode()
        head = Chunk(serial, tid, name, first, count, dropped, unlisted, ticks, anchors)
        yield head.with_records(src.take(length))
        src.take(-src.at % 8)


def stack(slot: bytes) -> Stack:
    last, samples, time = struct.unpack_from("<3Q", slot, 48)
    call, file = padded(slot[72:96]), padded(slot[96:224])
    return Stack(link_at(slot, 8), slot[32], last, samples, time, call, file)
