"""The cells of a ring file's totals, as docs/format.md gives them."""

import struct
from collections.abc import Iterator

from figures import Figures, Part, Worst, factor_of, peak_of
from values import Cursor, padded, uint

HISTOGRAM_KINDS = (3, 4, 5, 9, 10, 13)


def read_cells(blocks: list[tuple[int, bytes]], uses: set[str]) -> Figures:
    """Each block comes as its lane and its contents. It adds each kind of cell to `uses`."""
    figures = Figures()
    parts: dict[tuple[int, int, int, bool], Part] = {}
    for lane, contents in blocks:
        src = Cursor(contents)
        while src.more():
            kind, page, words, metric, band = struct.unpack("<BBHHh", src.take(8))
            body = src.take(8 * words)
            uses.update([f"cell {kind}", f"cell {kind} of {words} words"])
            match kind:
                case 2:
                    figures.counters[metric] += uint(body, 0)
                case 8:
                    figures.counters[metric] += factor_of(band) * wide_sum(body)
                case 6 if uint(body, 0):
                    figures.gauges[metric] = gauge(body)
                case 7:
                    figures.debug_counters[metric] = struct.unpack_from("<3q", body)
                case 11:
                    figures.dropped.update(dict(enumerate(struct.unpack("<254Q", body), metric)))
                case 12 if uint(body, 0):
                    figures.peaks[metric].append(peak_of(*struct.unpack_from("<4Q", body)))
                case _ if kind in HISTOGRAM_KINDS:
                    # Whole values may have the band 0 too, beside the cells that have none.
                    key = lane, metric, band, kind in (9, 10)
                    if key not in parts:
                        parts[key] = Part(factor_of(band))
                        figures.histograms[metric].append(parts[key])
                    add_cell(parts[key], kind, page, body)
    return figures


def wide_sum(body: bytes) -> int:
    return uint(body, 8 + 16 * (uint(body, 0) & 1), 16)


def gauge(body: bytes) -> tuple[float, ...]:
    state, *numbers = struct.unpack_from("<Q3q3d", body)
    used = [three for three in (numbers[:3], numbers[3:]) if three[1] <= three[2]]
    last = {1: numbers[0], 4: numbers[3]}[state]
    return last, min(three[1] for three in used), max(three[2] for three in used)


def add_cell(part: Part, kind: int, page: int, body: bytes) -> None:
    match kind:
        case 3:
            part.least, part.greatest, part.total = uint(body, 0), uint(body, 8), uint(body, 16, 16)
            part.unbucketed, latest = uint(body, 32), uint(body, 40)
            if latest:
                shift = max((latest - 1).bit_length() - 7, 0)
                part.buckets[64 * shift + ((latest - 1) >> shift)] += 1
        case 9:
            part.total = wide_sum(body)
            part.least, part.greatest, part.unbucketed = struct.unpack_from("<3Q", body, 40)
        case 4 | 10:
            width = min(len(body) // 64, 8)
            counts = {64 * page + i: uint(body, width * i, width) for i in range(64)}
            part.buckets.update({bucket: count for bucket, count in counts.items() if count})
        case 5:
            part.worst += worst(body, 8)
        case 13:
            part.worst += worst(body, 1)


def worst(cell: bytes, slots: int) -> Iterator[Worst]:
    extra = len(cell) // slots - 144
    for i in range(slots):
        slot, breakdown = cell[144 * i :], cell[144 * slots + extra * i :][:extra]
        duration, _end, serial, tid, site, size, *span = struct.unpack_from("<2Q2I2HIQ", slot)
        if duration:
            name, values = padded(slot[40:64]), slot[64:][:size]
            yield Worst(duration, serial, tid, name, site, (span[0], span[1]), values, breakdown)
