"""From ticks to times, as docs/format.md gives it."""

import struct
from bisect import bisect_right
from statistics import median, median_high
from typing import NamedTuple


class Anchor(NamedTuple):
    ticks: int
    mono: int
    wall: int


def anchor_at(data: bytes, offset: int) -> Anchor:
    return Anchor(*struct.unpack_from("<3Q", data, offset))


def widen(low: int, anchor: Anchor) -> int:
    return anchor.ticks + (low - anchor.ticks + 2**31) % 2**32 - 2**31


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
