"""A site's entry in the catalog, and its values as a message, as docs/format.md gives them."""

import struct
from typing import Any

from values import CUT, Cursor, Type, is_option, message, read_type, read_value

Row = dict[str, Any]

LEVELS = ["fatal", "error", "warn", "info", "debug", "trace"]
LEVELS += [f"trace_{name}" for name in ("req", "data", "async", "func", "poll")]


class Site:
    def __init__(self, src: Cursor, is_redacted: bool) -> None:
        self.missing = "[redacted]" if is_redacted else CUT
        self.kind, self.level, self.line = src.uint(1), LEVELS[src.uint(1) - 1], src.packed()
        self.target, self.file, self.function, self.name, self.format = (
            src.text() for _ in range(5)
        )
        self.names = [src.text() for _ in range(src.packed())]
        named: list[Type] = []
        self.types = [read_type(src, named) for _ in self.names]
        notes = [(src.uint(1), src.text()) for _ in self.names] if src.more() else []
        bare = (i for i, (flags, _source) in enumerate(notes) if flags & 1)
        self.optional = {i for i in bare if is_option(self.types[i])}
        # How many values came late; and each site of late fields, with its number of values.
        self.late = 0
        self.parts: list[tuple[int, int]] = []
        if src.more():
            self.late, _base = src.packed(), src.uint(2)
            self.parts += struct.iter_unpack("<HB", src.blob())

    def shown(self) -> tuple[str, list[int]]:
        """The format string with the late names, and the index of the value at each position."""
        late, own = self.names[: self.late], self.names[self.late :]
        order = [late.index(name) if name in late else self.late + i for i, name in enumerate(own)]
        text, end = self.format, self.late
        for _site, count in reversed(self.parts):
            end -= count
            for name in late[end : end + count]:
                if late.index(name) not in order:
                    label = name.replace("{", "{{").replace("}", "}}")
                    text += f"{' ' if text else ''}{label}={{{len(order)}:?}}"
                    order.append(late.index(name))
        return text, order

    def row(self, payload: bytes, modules: dict[int, str]) -> Row:
        src = Cursor(payload)
        values = [read_value(src, kind) for kind in self.types]
        template, order = self.shown()
        optional = {place for place, i in enumerate(order) if i in self.optional}
        names, shown = [self.names[i] for i in order], [values[i] for i in order]
        text = message(template, names, shown, optional, modules).replace(CUT, self.missing)
        row: Row = {key: getattr(self, key) for key in ("level", "target", "file", "line")}
        if self.kind == 1:
            text = f"{self.function.rpartition('::')[2]}({text})"
        row |= {"kind": "event", "function": self.function, "message": text}
        if self.kind in (2, 3):
            row |= {"kind": "span", "name": self.name, "async": self.kind == 3}
        if self.names[-1:] == ["ringtape.skipped"] and values[-1]:
            row["skipped"] = values[-1].data
        for name, value in zip(self.names, values, strict=True):
            if (
                name in ("ringtape.before", "ringtape.deadline")
                and value
                and value.data < 2**64 - 1
            ):
                row[name.removeprefix("ringtape.") + "_ns"] = value.data
        return row
