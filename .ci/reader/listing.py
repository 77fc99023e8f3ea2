"""Events and scopes, where `ringtape cat` places them, as docs/format.md gives it."""

import struct
from collections.abc import Iterator

from records import ASYNC_BEGIN, ASYNC_END, BEGIN, CONTROL, END, EVENT, OPEN, Id, link_at
from run import Run
from sites import Row
from values import padded, uint

OUTCOMES = {0: "ok", 2: "cancelled", 3: "panicked", 4: "unknown"}


def spelled(span: Id | None) -> str | None:
    return span and f"{span[0]}-{span[1]}"


def rows(run: Run) -> list[Row]:
    """Thread by thread."""
    ends: dict[Id, Row] = {}
    for thread in run.threads.values():
        for record in (record for chunk in thread.chunks for record in chunk.records):
            if record.role in (END, ASYNC_END):
                serial, number = struct.unpack_from("<IQ", record.payload)
                ends[serial, number] = read_end(record.payload[12:])
    return [row for serial in [*run.threads] for row in Listing(run, serial, ends).rows()]


def read_end(payload: bytes) -> Row:
    payload = payload.ljust(112, b"\0")
    duration, outcome, polls, busy, longest = struct.unpack_from("<QIIQQ", payload)
    row: Row = {"duration_ns": duration, "outcome": OUTCOMES.get(outcome & 0xFFFF, "error")}
    if outcome >> 16 & 1:
        row["missed"] = True
    if polls:
        row |= {"polls": polls, "busy_ns": busy, "longest_poll_ns": longest}
    if parent := link_at(payload, 32):
        row["parent_id"] = spelled(parent)
    return row | breakdown(payload[48:], duration)


def breakdown(data: bytes, duration: int) -> Row:
    total, *times, faulting = struct.unpack_from("<6Q", data)
    *counts, _source, flags = struct.unpack_from("<3IH2B", data, 48)
    if not total:
        return {}
    running, runnable, blocked, _unaccounted = times
    shares = {"lock": total * (flags >> 1) // 127, "page_faults": faulting}
    shares |= {"blocked": blocked, "preempted": runnable}
    shares["running"] = 0 if flags & 1 else running - faulting
    keys = ["running_ns", "runnable_ns", "blocked_ns", "unaccounted_ns"]
    keys += ["page_faults", "major_faults", "switches", "core_changes"]
    return dict(zip(keys, times + counts, strict=True)) | {
        "cause": next((key for key, time in shares.items() if 2 * time > duration), "unknown"),
        "uncertain_ns": total - sum(times),
    }


class Listing:
    def __init__(self, run: Run, serial: int, ends: dict[Id, Row]) -> None:
        self.run, self.serial, self.ends = run, serial, ends
        self.thread = run.threads[serial]
        self.name, self.now, self.depth = self.thread.name, 0, 0
        self.entered: Id | None = None
        self.since = 0
        # The numbers of the spans of role 1 that are open.
        self.spans: set[int] = set()

    def innermost(self) -> Id | None:
        numbers = [number for number in self.spans if number >= self.since]
        return (self.serial, max(numbers)) if numbers else self.entered

    def row(self, site: int, values: bytes, scope: Id, inside: Id | None, start: int) -> Row:
        row = self.run.sites[site].row(values, self.run.modules)
        if row["kind"] == "span":
            row |= {"span_id": spelled(scope), "parent_id": spelled(inside)}
            row |= self.ends.get(scope, {"duration_ns": None, "outcome": None})
            row["start_ns"] = self.run.clock.wall(start) - row.get("before_ns", 0)
            if "deadline_ns" in row and scope in self.ends:
                row.setdefault("missed", False)
        elif inside:
            row["span_id"] = spelled(inside)
        where = {"tid": self.thread.tid, "thread": self.name, "depth": self.depth}
        return row | where | {"time_ns": self.run.clock.wall(self.now)}

    def rows(self) -> list[Row]:
        return sorted([*self.outside_chunks(), *self.in_chunks()], key=lambda row: row["time_ns"])

    def outside_chunks(self) -> Iterator[Row]:
        """Open async spans and severe events that the ring has overwritten."""
        for (serial, number), slot in sorted(self.run.slots.items()):
            if serial == self.serial and number not in self.thread.numbers:
                self.now = slot.began
                yield self.row(slot.site, slot.values, (serial, number), slot.parent, self.now)
        for number, (event, name, span, depth) in sorted(self.thread.copies.items()):
            self.now = self.run.clock.mono(event.ticks, event.anchor)
            self.name, self.depth = name, depth
            yield self.row(event.site, event.payload, (self.serial, number), span, self.now)

    def in_chunks(self) -> Iterator[Row]:
        self.now = 0
        clock, sites = self.run.clock, self.run.sites
        restated: dict[int, tuple[bytes, Id | None]] = {}
        # Excerpts may overlap. The records before this number have been listed.
        reach = 0
        for chunk in self.thread.chunks:
            if chunk.count and chunk.first + chunk.count <= reach:
                continue
            self.now = max(self.now, clock.mono(chunk.ticks, chunk.anchors[0]))
            self.name, self.entered, self.since, self.spans = chunk.name, None, 0, set()
            opens = sorted((uint(r.payload, 0), r) for r in chunk.records if r.role == OPEN)
            for depth, (number, record) in enumerate(opens):
                self.depth = depth
                scope, values, inside = (self.serial, number), record.payload[16:], self.innermost()
                is_lost = number not in restated and number not in self.thread.numbers
                if is_lost and scope not in self.ends:
                    yield self.row(record.site, values, scope, inside, uint(record.payload, 8))
                restated[number] = values, inside
                if sites[record.site].kind == 2:
                    self.spans.add(number)
            self.depth = len(opens) + chunk.unlisted
            for site, role, number, ticks, anchor, payload in chunk.records:
                if role == CONTROL:
                    self.control(site, payload, number)
                if role in (OPEN, CONTROL):
                    continue
                self.now = max(self.now, clock.mono(ticks, anchor))
                if role in (EVENT, BEGIN, ASYNC_BEGIN):
                    if number >= reach:
                        scope = self.serial, number
                        yield self.row(site, payload, scope, self.innermost(), self.now)
                    self.depth += role == BEGIN
                    if role == BEGIN and sites[site].kind == 2:
                        self.spans.add(number)
                elif role in (END, ASYNC_END):
                    owner, began, duration = struct.unpack_from("<IQQ", payload)
                    if role == END:
                        self.depth -= 1
                        self.spans.discard(began)
                    if number >= reach and began not in self.run.threads[owner].numbers:
                        values, inside = restated[began] if role == END else (b"", None)
                        yield self.row(site, values, (owner, began), inside, self.now - duration)
            reach = max(reach, chunk.first + chunk.count)

    def control(self, kind: int, payload: bytes, next_number: int) -> None:
        if kind == 4:
            self.name = padded(payload)
        elif kind == 8:
            self.entered, self.since = link_at(payload, 0), next_number
        elif kind in (9, 10):
            payload = payload.ljust(24, b"\0")
            self.entered, self.since = link_at(payload, 0), uint(payload, 16)
