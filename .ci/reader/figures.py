"""A run's totals as either kind of file gives them, before lanes and bands are merged."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from records import Id


def factor_of(band: int) -> Fraction:
    return Fraction(2) ** (band & ~1) * (-1 if band & 1 else 1)


class Worst(NamedTuple):
    duration: int
    serial: int
    tid: int
    thread: str
    site: int
    span: Id
    values: bytes
    breakdown: bytes


@dataclass
class Part:
    """One lane's magnitudes of one histogram in one band, which multiplies them by `factor`."""

    factor: Fraction
    least: int = 0
    greatest: int = 0
    total: int = 0
    unbucketed: int = 0
    buckets: Counter[int] = field(default_factory=Counter)
    worst: list[Worst] = field(default_factory=list)


class Peak(NamedTuple):
    value: Fraction
    mono: int
    tid: int


def peak_of(mono: int, band: int, magnitude: int, ids: int) -> Peak:
    return Peak(factor_of((band + 2**15) % 2**16 - 2**15) * magnitude, mono, ids >> 32)


class Figures:
    """Each by the metric's id."""

    def __init__(self) -> None:
        self.counters: defaultdict[int, Fraction] = defaultdict(Fraction)
        self.histograms: defaultdict[int, list[Part]] = defaultdict(list)
        self.peaks: defaultdict[int, list[Peak]] = defaultdict(list)
        # The last value, the least and the greatest.
        self.gauges: dict[int, tuple[float, ...]] = {}
        # Count, skip and limit.
        self.debug_counters: dict[int, tuple[int, ...]] = {}
        self.dropped: Counter[int] = Counter()
