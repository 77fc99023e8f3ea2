"""Encodings, types, values and messages, as docs/format.md gives them."""

import ipaddress
import math
import re
import struct
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

CUT = "…[cut]"
WIDTHS = {3: 1, 4: 2, 5: 4, 7: 16, 8: 1, 9: 2, 10: 4, 12: 16}
ESCAPES = {"\0": "\\0", "\t": "\\t", "\n": "\\n", "\r": "\\r", "\\": "\\\\"}
PIECE = re.compile(r"\{\{|\}\}|\{([^{}:]*)(?::([^{}]*))?\}|[{}]")
SPEC = re.compile(r"(?:(.)?([<^>]))?(\+)?(#)?(0)?(\d+|\w+\$)?(?:\.(\d+|\w+\$))?([?xboep]?)")


class Short(Exception):
    """The bytes stopped inside a field."""


class Cursor:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.at = 0

    def more(self) -> bool:
        return self.at < len(self.data)

    def up_to(self, size: int) -> bytes:
        taken = self.data[self.at : self.at + size]
        self.at += len(taken)
        return taken

    def take(self, size: int) -> bytes:
        taken = self.up_to(size)
        if len(taken) < size:
            raise Short
        return taken

    def uint(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def packed(self) -> int:
        size = self.uint(1)
        if not 1 <= size <= 8:
            raise ValueError(f"a packed number of {size} bytes")
        return self.uint(size)

    def blob(self) -> bytes:
        return self.take(self.packed())

    def text(self) -> str:
        return self.blob().decode()

    def head(self) -> tuple[int, tuple[int, int] | None]:
        """The head of a run or a sequence, and the place and the size of its gap."""
        head = self.uint(2)
        if head < 0xC000:
            return head, None
        gap = head & 0x3FFF, self.packed()
        return self.uint(2), gap

    def run(self, is_text: bool = False) -> tuple[bytes, bool]:
        """Text gets the mark of its gap. Any other run ends at that."""
        head, gap = self.head()
        taken = self.up_to(head & 0x7FFF)
        # With bit 15 set, the head exceeds any length too.
        cut = len(taken) < head
        if gap is None or gap[0] > len(taken):
            return taken, cut
        at, gone = gap
        mark = f"…[{gone} byte{'s' * (gone != 1)} cut]…".encode()
        return (taken[:at] + mark + taken[at:], cut) if is_text else (taken[:at], True)


def uint(data: bytes, offset: int, size: int = 8) -> int:
    return Cursor(data[offset : offset + size]).uint(size)


def padded(data: bytes) -> str:
    return data.partition(b"\0")[0].decode()


@dataclass
class Type:
    tag: int
    parts: list["Type"] = field(default_factory=list)
    variants: list[tuple[str, list[tuple[str, "Type"]]]] = field(default_factory=list)


@dataclass
class Value:
    """A missing value is None instead."""

    tag: int
    data: Any
    cut: bool = False


def read_type(src: Cursor, named: list[Type]) -> Type:
    kind = Type(src.uint(1))
    if kind.tag == 68:
        return named[src.packed()]
    if kind.tag in (64, 65):
        kind.parts = [read_type(src, named) for _ in range(1 if kind.tag == 64 else src.packed())]
    elif kind.tag in (66, 67):
        named.append(kind)
        for _ in range(1 if kind.tag == 66 else src.packed()):
            name = src.text()
            fields = [(src.text(), read_type(src, named)) for _ in range(src.packed())]
            kind.variants.append((name, fields))
    elif kind.tag > 29:
        raise ValueError(f"type tag {kind.tag}")
    return kind


def is_option(kind: Type) -> bool:
    return [(name, len(fields)) for name, fields in kind.variants] == [("None", 0), ("Some", 1)]


def read_value(src: Cursor, kind: Type) -> Value | None:
    tag = kind.tag
    try:
        if tag == 64:
            head, gap = src.head()
            items: list[Value | None] = []
            while len(items) < head & 0x7FFF and (src.more() or kind.parts[0].tag == 0):
                if (item := read_value(src, kind.parts[0])) is None:
                    break
                items.append(item)
            cut = len(items) < head
            if gap is not None and gap[0] <= len(items):
                items.insert(gap[0], Value(17, f"…[{gap[1]} cut]…"))
            return Value(tag, items, cut)
        if tag == 65:
            return Value(tag, ("", [("", read_value(src, part)) for part in kind.parts]))
        if tag in (66, 67):
            size = 0 if tag == 66 else 1 if len(kind.variants) < 256 else 2
            index = src.uint(size)
            if size and index == 256**size - 1:
                return None
            name, fields = kind.variants[index]
            return Value(tag, (name, [(key, read_value(src, part)) for key, part in fields]))
        return read_leaf(src, src.uint(1) if tag == 29 else tag)
    except Short:
        return None


def read_leaf(src: Cursor, tag: int) -> Value:
    if tag in WIDTHS:
        return Value(tag, int.from_bytes(src.take(WIDTHS[tag]), "little", signed=tag >= 8))
    match tag:
        case 0:
            return Value(tag, "()")
        case 1:
            return Value(tag, ("false", "true")[src.uint(1)])
        case 2:
            return Value(tag, chr(src.uint(4)))
        case 6 | 25:
            return Value(tag, src.packed())
        case 11:
            zigzag = src.packed()
            return Value(tag, (zigzag >> 1) ^ -(zigzag & 1))
        case 13:
            return Value(tag, struct.unpack("<f", src.take(4))[0])
        case 14 | 24:
            return Value(tag, struct.unpack("<d", src.take(8))[0])
        case 15 | 17:
            raw, cut = src.run(is_text=True)
            return Value(tag, raw.decode(errors="ignore" if cut else "strict"), cut)
        case 16 | 27 | 28:
            return Value(tag, *src.run(is_text=tag == 16))
        case 18:
            return Value(tag, src.packed() * 10**9 + src.uint(4))
        case 19 | 20:
            return Value(tag, str(ipaddress.ip_address(src.take(4 if tag == 19 else 16))))
        case 21:
            return Value(tag, f"{ipaddress.ip_address(src.take(4))}:{src.uint(2)}")
        case 22:
            host, port, scope = ipaddress.ip_address(src.take(16)), src.uint(2), src.uint(4)
            return Value(tag, f"[{host}%{scope}]:{port}" if scope else f"[{host}]:{port}")
        case 23:
            return Value(tag, src.uint(8))
        case 26:
            offset, count = src.packed(), src.packed()
            raw, cut = src.run()
            bits = int.from_bytes(raw, "little")
            found = [offset + i for i in range(min(count, 8 * len(raw))) if bits >> i & 1]
            return Value(tag, found, cut)
    raise ValueError(f"value tag {tag}")


@dataclass
class Spec:
    fill: str
    align: str
    plus: bool
    alt: bool
    zero: bool
    width: int
    precision: int | None
    trait: str

    def pad(self, text: str, default: str) -> str:
        return format(text, f"{self.fill}{self.align or default}{self.width or ''}")

    def number(self, digits: str, prefix: str = "") -> str:
        prefix = ("-" if digits.startswith("-") else "+" if self.plus else "") + prefix
        digits = digits.removeprefix("-")
        if self.zero:
            digits = digits.rjust(self.width - len(prefix), "0")
        return self.pad(prefix + digits, ">")


def message(
    template: str,
    names: list[str],
    values: list[Value | None],
    optional: set[int],
    modules: dict[int, str],
) -> str:
    implicit = iter(range(len(values)))

    def find(key: str) -> int:
        return next(implicit) if not key else int(key) if key.isdigit() else names.index(key)

    def count(text: str | None) -> int | None:
        if text is None or text.isdigit():
            return None if text is None else int(text)
        value = values[find(text[:-1])]
        return None if value is None else min(int(value.data), 65535)

    def piece(found: re.Match[str]) -> str | None:
        """None for a value that is left out."""
        if found[0] in ("{{", "}}"):
            return found[0][0]
        options = SPEC.fullmatch(found[2] or "")
        if found[1] is None or options is None:
            raise NotImplementedError(f"{found[0]!r} in {template!r}")
        fill, align, plus, alt, zero, width, precision, trait = options.groups()
        flags = bool(plus), bool(alt), bool(zero)
        spec = Spec(fill or " ", align or "", *flags, count(width) or 0, count(precision), trait)
        value = values[index := find(found[1])]
        if index in optional and value is not None:
            variant, fields = value.data
            if variant == "None":
                return None
            value = fields[0][1]
        if value is not None and value.tag == 28:
            frames = enumerate(struct.iter_unpack("<HQ", value.data))
            lines = (f"\n{i:4}: {modules[module]}+{at:#x}" for i, (module, at) in frames)
            return "".join(lines) + CUT * value.cut
        return show(value, spec)

    text, at, owes_space = "", 0, False
    for found in PIECE.finditer(template):
        text += template[at : found.start()].removeprefix(" " * owes_space)
        shown, at, owes_space = piece(found), found.end(), False
        if shown is None:
            text, space, _name = text.rpartition(" ")
            owes_space = not space
        else:
            text += shown
    return text + template[at:].removeprefix(" " * owes_space)


def show(value: Value | None, spec: Spec) -> str:
    if value is None:
        return CUT
    if value.tag < 64:
        return show_leaf(value.tag, value.data, spec) + (CUT if value.cut else "")
    spec = replace(spec, trait="?")
    if value.tag == 64:
        parts = [show(item, spec) for item in value.data] + [CUT] * value.cut
        return enclose("[", parts, "]", spec)
    name, fields = value.data
    if name.startswith("std::"):
        return show_std(name.removeprefix("std::"), dict(fields), spec)
    parts = [(f"{key}: " if key else "") + show(item, spec) for key, item in fields]
    if not parts:
        return str(name)
    if fields[0][0]:
        gap = "" if spec.alt else " "
        return enclose(f"{name} {{{gap}", parts, gap + "}", spec)
    lone = not name and len(parts) == 1 and not spec.alt
    return enclose(f"{name}(", parts, ",)" if lone else ")", spec)


def show_std(name: str, fields: dict[str, Value | None], spec: Spec) -> str:
    if name in ("Range", "RangeInclusive"):
        start, end = (show(fields[key], spec) if key in fields else "" for key in ("start", "end"))
        exhausted = fields.get("exhausted")
        note = " (exhausted)" if exhausted and exhausted.data == "true" else ""
        return start + (".." if name == "Range" else "..=") + end + note
    (inner,) = fields.values()
    if inner is None:
        return CUT
    if name == "CStr":
        text = quote(inner.data.decode(errors="surrogateescape"), '"')
        return re.sub(r"\\u\{dc(..)\}", r"\\x\1", text) + CUT * inner.cut
    entries = ([part for _, part in it.data[1]] if name == "Map" else [it] for it in inner.data)
    parts = [": ".join(show(part, spec) for part in entry) for entry in entries]
    return enclose("{", parts + [CUT] * inner.cut, "}", spec)


def enclose(start: str, parts: list[str], end: str, spec: Spec) -> str:
    if not (spec.alt and parts):
        return start + ", ".join(parts) + end
    body = "".join(f"\n{part}," for part in parts).replace("\n", "\n    ")
    return f"{start}{body}\n{end}"


def show_leaf(tag: int, data: Any, spec: Spec) -> str:
    plain = spec.trait in ("", "?")
    if 3 <= tag <= 12 and plain:
        return spec.number(str(data))
    if 3 <= tag <= 12 and spec.trait in ("x", "b", "o"):
        unsigned = data % 256 ** WIDTHS.get(tag, 8)
        return spec.number(format(unsigned, spec.trait), f"0{spec.trait}" if spec.alt else "")
    if tag in (13, 14) and (plain or spec.trait == "e"):
        return spec.number(show_float(data, tag == 13, spec))
    if tag == 23 and not spec.alt:
        return spec.number(f"{data:x}", "0x")
    if tag == 17:
        return str(data)
    if not plain:
        raise NotImplementedError(f"type {tag} under {spec}")
    match tag:
        case 2 | 15 | 16 if spec.trait == "?":
            return quote(data.decode() if tag == 16 else data, "'" if tag == 2 else '"')
        case 0 | 1 | 2 | 15 | 16 | 19 | 20 | 21 | 22:
            text = data.decode(errors="replace") if tag == 16 else data
            return spec.pad(text[: spec.precision], "<")
        case 18 if spec.precision is None and not spec.plus:
            step = min((len(str(data)) - 1) // 3, 3)
            digits = f"{Decimal(data).scaleb(-3 * step).normalize():f}"
            return spec.pad(digits + ("ns", "µs", "ms", "s")[step], "<")
        case 24:
            for power, prefix in zip(range(-12, 13, 3), [*"pnµm", "", *"kMGT"], strict=True):
                scaled = data * 10.0**-power if power < 0 else data / 10.0**power
                digits = show_float(scaled, False, replace(spec, trait=""))
                if 1 <= abs(float(digits)) < 1000:
                    return spec.pad(f"{digits} {prefix}", ">")
        case 25 if spec.precision is None:
            for step, unit in enumerate(("B", "KiB", "MiB", "GiB", "TiB")):
                digits = f"{data / 1024**step:.2f}".rstrip("0").rstrip(".")
                if float(digits) < 1024:
                    return spec.pad(f"{digits} {unit}", ">")
        case 26:
            starts = [bit for bit in data if bit - 1 not in data]
            ends = [bit for bit in data if bit + 1 not in data]
            ranges = (f"{a}-{b}" if a < b else str(a) for a, b in zip(starts, ends, strict=True))
            return spec.pad(",".join(ranges), ">")
        case 27:
            return spec.pad(data.hex(" ") if spec.alt else data.hex(), ">")
    raise NotImplementedError(f"{data!r} of type {tag} under {spec}")


def show_float(number: float, single: bool, spec: Spec) -> str:
    if not math.isfinite(number):
        return str(number).replace("nan", "NaN")
    if spec.precision is not None:
        if spec.trait == "e":
            raise NotImplementedError("{:e} with a precision")
        return f"{number:.{spec.precision}f}"
    shortest = repr(number)
    if single:
        # Python has no f32, so search for the fewest digits that give the same bits.
        tries = (f"{number:.{places}e}" for places in range(9))
        shortest = next(t for t in tries if struct.pack("f", float(t)) == struct.pack("f", number))
    exact = Decimal(shortest).normalize()
    if spec.trait == "e" or (spec.trait == "?" and number and not 1e-4 <= abs(number) < 1e16):
        return f"{exact:e}".replace("e+", "e")
    digits = f"{exact:f}"
    return digits + ".0" if spec.trait == "?" and "." not in digits else digits


def quote(text: str, mark: str) -> str:
    escapes = ESCAPES | {mark: "\\" + mark}
    shown = (escapes.get(c, c if c.isprintable() else f"\\u{{{ord(c):x}}}") for c in text)
    return mark + "".join(shown) + mark
