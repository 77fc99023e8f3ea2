"""An archive's sample of totals, as docs/archive-format.md gives it."""

import struct
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction

from columns import unzigzag
from figures import Figures, Part, Worst, factor_of, peak_of
from values import Cursor


def keys(src: Cursor) -> Iterator[int]:
    """Those of a map. The caller reads each value."""
    key = 0
    for _ in range(src.packed()):
        key += src.packed()
        yield key


def read_thread(src: Cursor) -> tuple[int, int, str]:
    return src.uint(4), src.uint(4), src.text()


def read_sample(src: Cursor) -> Figures:
    figures, lanes = Figures(), 0
    whole: list[Part] = []
    for _lane in keys(src):
        lanes += 1
        _thread, _threads = read_thread(src), src.packed()
        for metric in keys(src):
            figures.counters[metric] += src.packed()
        for metric in keys(src):
            whole.append(histogram(src, Fraction(1)))
            figures.histograms[metric].append(whole[-1])
    for metric in keys(src):
        figures.gauges[metric] = tuple(gauge_value(src) for _ in range(3))
    for metric in keys(src):
        figures.debug_counters[metric] = tuple(unzigzag(src.packed()) for _ in range(3))
    for part in whole if src.more() else ():
        for i, worst in enumerate(part.worst):
            words = (struct.pack("<Q", src.packed()) for _ in range(src.packed()))
            part.worst[i] = worst._replace(breakdown=b"".join(words))
    if src.more():
        for _ in range(lanes):
            for _ in range(src.packed()):
                metric, factor = band(src)
                figures.counters[metric] += factor * wide(src)
            for _ in range(src.packed()):
                metric, factor = band(src)
                figures.histograms[metric].append(histogram(src, factor))
        figures.dropped.update({metric: src.packed() for metric in keys(src)})
    for _ in range(lanes if src.more() else 0):
        for metric in keys(src):
            figures.peaks[metric].append(peak_of(*(src.packed() for _ in range(4))))
    for _ in range(lanes if src.more() else 0):
        _bounds = {metric: src.packed() for metric in keys(src)}
    if src.more():
        raise ValueError("a sample goes on after its bounds")
    return figures


def wide(src: Cursor) -> int:
    return src.packed() + (src.packed() << 64)


def band(src: Cursor) -> tuple[int, Fraction]:
    return src.packed(), factor_of(*struct.unpack("<h", struct.pack("<H", src.packed())))


def gauge_value(src: Cursor) -> float:
    is_float, bits = src.uint(1), src.packed()
    return struct.unpack("<d", struct.pack("<Q", bits))[0] if is_float else unzigzag(bits)


def histogram(src: Cursor, factor: Fraction) -> Part:
    part = Part(factor, src.packed(), src.packed(), wide(src), src.packed())
    part.buckets = Counter({bucket: src.packed() for bucket in keys(src)})
    for _ in range(src.packed()):
        duration, _end, thread, site = src.packed(), src.packed(), read_thread(src), src.packed()
        span, values = (src.packed(), src.packed()), src.blob()
        part.worst.append(Worst(duration, *thread, site, span, values, b""))
    return part
