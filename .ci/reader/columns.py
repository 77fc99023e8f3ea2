"""From the body of a frame of events back to its records, as docs/archive-format.md gives it."""

import struct
import zlib
from collections.abc import Callable
from itertools import accumulate

import zstandard
from records import ASYNC_END, END, LATE
from values import Cursor, uint

WORD = 2**64


def signed(word: int) -> int:
    return word - WORD * (word >> 63)


def unzigzag(number: int) -> int:
    return (number >> 1) ^ -(number & 1)


def decompress(packed: bytes, length: int) -> bytes:
    data = zstandard.ZstdDecompressor().decompress(packed, max_output_size=length)
    if len(data) != length:
        raise ValueError(f"{len(data)} bytes were packed, not {length}")
    return data


def expand(codes: list[int], fresh_count: int) -> list[int]:
    """The index of each row's value among the fresh ones."""
    fresh = iter(range(fresh_count))
    return [code - 1 if code else next(fresh) for code in codes]


class Columns:
    def __init__(self, front: bytes, pieces: bytes, uses: set[str]) -> None:
        """It adds the name of each coding that it meets to `uses`."""
        self.data, self.pieces, self.uses = Cursor(front), Cursor(pieces), uses
        self.version = self.data.uint(1)
        if self.version not in (1, 2):
            raise ValueError(f"a body that starts with {self.version}")
        self.outline, self.apart = Cursor(self.data.blob()), WORD

    def records(self, serial: int, first: int, start_ticks: int) -> bytes:
        src = self.outline
        tick, count, group_count = src.packed(), src.packed(), src.packed()
        if self.version == 2:
            self.apart = src.packed()
        order, groups = self.numbers(count), []
        for group in range(group_count):
            site, role, rows = src.uint(2), src.uint(1), self.stated(order.count(group))
            steps = self.numbers(rows)
            groups.append((site, role, zip(steps, self.columns(rows), strict=True)))
        if src.more() or self.data.more() or self.pieces.more():
            raise ValueError("bytes that no column has")
        records, ticks = bytearray(), start_ticks
        numbered: list[int] = []
        for group in order:
            site, role, rest = groups[group]
            step, payload = next(rest)
            ticks = (ticks + step) % 2**32
            if role in (END, ASYNC_END) and len(payload) >= 20 and uint(payload, 0, 4) == serial:
                back, duration = struct.unpack_from("<2Q", payload, 4)
                elapsed = (ticks - numbered[-back]) % 2**32 if 1 <= back <= len(numbered) else 0
                offset = (elapsed * tick >> 24) - 2**40
                if duration:
                    duration = (duration + offset) % WORD or offset % WORD
                begin = (first + len(numbered) - back) % WORD
                payload = payload[:4] + struct.pack("<2Q", begin, duration) + payload[20:]
            if role <= LATE:
                numbered.append(ticks)
            records += struct.pack("<HHI", site, role << 13 | len(payload) + 8, ticks) + payload
        return bytes(records)

    def stated(self, count: int) -> int:
        """A count that follows from earlier numbers, and that version 2 repeats."""
        if self.version == 2 and self.outline.packed() != count:
            raise ValueError("the outline disagrees with the numbers")
        return count

    def columns(self, rows: int) -> list[bytes]:
        payloads = [b""] * rows
        while kind := self.outline.uint(1):
            self.uses.add(f"column {max(kind, 8)}")
            parts = self.column(kind, self.numbers(rows))
            payloads = [before + part for before, part in zip(payloads, parts, strict=True)]
        return payloads

    def column(self, kind: int, numbers: list[int]) -> list[bytes]:
        match kind:
            case _ if kind <= 8:
                return [it.to_bytes(8, "little")[:kind] for it in numbers]
            case 9:
                sizes = ((it, max((it.bit_length() + 7) // 8, 1)) for it in numbers)
                return [bytes([size]) + it.to_bytes(size, "little") for it, size in sizes]
            case 10 | 11:
                heads = self.numbers(self.stated(numbers.count(0)))
                src = Cursor(self.stretch(self.stated(sum(head & 0x7FFF for head in heads))))
                lead = 2 if kind == 10 else 0
                fresh = [it.to_bytes(2, "little")[:lead] + src.take(it & 0x7FFF) for it in heads]
                return [fresh[i] for i in expand(numbers, len(fresh))]
            case 12:
                tags = [it & 0xFF for it in numbers]
                counts = [(tag, tags.count(tag)) for tag in sorted({*tags})]
                self.stated(len(counts))
                for count in counts if self.version == 2 else ():
                    if (self.outline.uint(1), self.outline.packed()) != count:
                        raise ValueError("a choice's list disagrees with its numbers")
                choices = {tag: iter(self.columns(rows)) for tag, rows in counts}
                return [bytes([tag]) + next(choices[tag]) for tag in tags]
            case 13:
                ends = [0, *accumulate(it & 0x7FFF for it in numbers)]
                elements = self.columns(self.stated(ends[-1]))
                return [
                    struct.pack("<H", head) + b"".join(elements[ends[i] : ends[i + 1]])
                    for i, head in enumerate(numbers)
                ]
        raise ValueError(f"column {kind}")

    def numbers(self, count: int) -> list[int]:
        if not count:
            return []
        src = self.outline
        mode = src.uint(1)
        self.uses.update([f"mode {mode:x}"] if mode >= 0x80 else [])
        match mode:
            case 0x82:
                least, greatest, numbers = src.packed(), src.packed(), self.numbers(count)
                check_range(least, greatest, numbers)
                return numbers
            case 0x81:
                scale = 10.0 ** src.uint(1)
                return [
                    uint(struct.pack("<d", signed(it) / scale), 0) for it in self.numbers(count)
                ]
            case 0x80:
                codes = self.numbers(count)
                fresh = self.numbers(self.stated(codes.count(0)))
                return [fresh[i] for i in expand(codes, len(fresh))]
        self.uses.update(f"mode {bit:x}" for bit in (0x10, 0x20, 0x40) if mode & bit)
        center = unzigzag(src.packed()) if mode & 0x10 else 0
        first = [src.packed()] if mode & 0x20 else []
        step = src.packed() if mode & 0x40 else 1
        planes = [self.stretch(count - len(first)) for _ in range(mode & 0x0F)]
        misses = (
            uint(bytes(it[i] for it in planes), 0, len(planes)) for i in range(count - len(first))
        )
        numbers = [center + step * (unzigzag(it) if mode & 0x10 else it) for it in misses]
        return [it % WORD for it in (accumulate(first + numbers) if first else numbers)]

    def stretch(self, length: int) -> bytes:
        if length < self.apart:
            return self.data.take(length)
        src = self.outline
        bits = src.uint(1)
        self.uses.add(
            {0: "no piece", 8: "piece of bytes", 9: "compressed piece"}.get(bits, "piece of bits")
        )
        if bits == 9:
            return decompress(self.piece(src.packed()), length)
        base = src.uint(1)
        packed = int.from_bytes(self.piece((length * bits + 7) // 8), "little") if bits else 0
        return bytes((base + (packed >> bits * i) % 2**bits) % 256 for i in range(length))

    def piece(self, length: int) -> bytes:
        piece = self.pieces.take(length)
        if zlib.crc32(piece) != self.outline.uint(4):
            raise ValueError("a piece's checksum is wrong")
        return piece


def check_range(least: int, greatest: int, numbers: list[int]) -> None:
    """Queries pass a column over by its range. It must hold for some type that the value may have."""

    def of_float(bits: int) -> int:
        return signed(bits) ^ (2**63 - 1) * (bits >> 63)

    def of_f32(bits: int) -> int:
        return of_float(uint(struct.pack("<d", *struct.unpack("<f", struct.pack("<I", bits))), 0))

    def narrow(bits: int) -> Callable[[int], int]:
        return lambda it: (it + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)

    # How to order the range's ends, and the numbers.
    orders: list[tuple[Callable[[int], int], Callable[[int], int]]] = [
        (int, int),
        (signed, unzigzag),
        *((signed, narrow(bits)) for bits in (8, 16, 32, 64)),
        (of_float, of_float),
        (of_float, lambda it: of_f32(it % 2**32)),
    ]
    if not any(
        (of_end(least), of_end(greatest)) == (min(map(key, numbers)), max(map(key, numbers)))
        for of_end, key in orders
    ):
        raise ValueError(f"the range {least} to {greatest} is not that of its column")
