"""Counters, gauges and histograms as `ringtape stats` has them, by the rules of docs/format.md."""

from collections import Counter
from fractions import Fraction

from figures import Part
from run import Run
from sites import Row

KINDS = ("counters", "gauges", "histograms", "debug_counters")


def number(value: Fraction) -> int | float | str:
    if value.denominator > 1 or abs(value) >= 2**127:
        return float(value)
    return int(value) if -(2**63) <= value < 2**64 else str(value)


def totals(run: Run) -> dict[str, list[Row]]:
    figures = run.figures
    result: dict[str, list[Row]] = {kind: [] for kind in KINDS}
    for key, metric in run.metrics.items():
        row: Row = {"name": metric.name, "labels": metric.labels}
        if figures.dropped[key]:
            row["dropped"] = figures.dropped[key]
        match metric.kind:
            case 0 if key in figures.counters:
                row["total"] = number(figures.counters[key])
            case 1 if key in figures.gauges:
                row.update(zip(("last", "min", "max"), figures.gauges[key], strict=True))
            case 2 if key in figures.histograms:
                row |= histogram(figures.histograms[key]) | span_totals(run, key)
            case 3 if key in figures.debug_counters:
                row = {"name": metric.name}
                row.update(
                    zip(("count", "skip", "limit"), figures.debug_counters[key], strict=True)
                )
            case _:
                continue
        result[KINDS[metric.kind]].append(row)
    return result


def span_totals(run: Run, of: int) -> Row:
    """What the metrics say that share the name and the labels of a span's histogram."""
    row: Row = {}
    figures = run.figures
    for key, metric in run.metrics.items():
        if metric._replace(kind=2) != run.metrics[of]:
            continue
        match metric.kind:
            case 4 | 8 if key in figures.histograms:
                name = "cancelled" if metric.kind == 4 else "missed"
                row.setdefault(name, histogram(figures.histograms[key])["count"])
            case 5 if key in figures.histograms:
                row["longest_poll"] = histogram(figures.histograms[key])
            case 6 | 10 | 11 if key in figures.counters:
                name = {6: "busy_ns", 10: "refused_starts", 11: "failed"}[metric.kind]
                row[name] = number(figures.counters[key])
            case 7:
                row["cancelled"] = None
            case 9 if key in figures.gauges:
                _last, least, greatest = figures.gauges[key]
                row["deadline_ns"] = least if least == greatest else None
    return row


def histogram(parts: list[Part]) -> Row:
    values: Counter[Fraction] = Counter()
    extremes: list[Fraction] = []
    count, total = 0, Fraction()
    for part in parts:
        if part.buckets.total() + part.unbucketed:
            for i, hits in part.buckets.items():
                shift = max(i // 64 - 1, 0)
                middle = ((i - 64 * shift) << shift) + (1 << shift) // 2
                values[part.factor * min(max(middle, part.least), part.greatest)] += hits
            extremes += [part.factor * part.least, part.factor * part.greatest]
            count += part.buckets.total() + part.unbucketed
            total += part.factor * part.total
    row: Row = {"count": count, "sum": number(total)}
    row |= {"min": number(min(extremes)), "max": number(max(extremes))}
    for name, share in (("p50", 50), ("p90", 90), ("p99", 99)):
        rank = -(-values.total() * share // 100)
        if values.total() == count and rank in (1, count):
            row[name] = row["min" if rank == 1 else "max"]
            continue
        for value in sorted(values):
            rank -= values[value]
            if rank <= 0:
                row[name] = number(value)
                break
    return row
