"""Three runs of decoder/tests/exports/gateway.rs, and what they are known to have recorded."""

import json
import os
import resource
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]

PEER = 'a "b",\n\\c'
ODD_TEXT = '引号"\n'


@dataclass
class Shard:
    number: int
    orders: int
    file: Path
    info: Json
    # What `cat` prints, for the times that cannot be known beforehand.
    lines: list[Json]

    @property
    def is_whole(self) -> bool:
        return bool(self.info["lost"] == 0)

    @property
    def has_stories(self) -> bool:
        return bool(self.info.get("stories"))

    def spans(self, name: str) -> list[Json]:
        return [line for line in self.lines if line.get("name") == name]

    def kept_ids(self) -> list[int]:
        """The orders whose events are still there: the last ones, and those of the worst spans."""
        fills = [line for line in self.events() if line["message"].startswith("shard ")]
        kept: list[int] = [line["fields"]["order"]["id"] for line in fills]
        assert kept == sorted(set(kept)) and kept[-1] == self.orders - 1
        assert (len(kept) == self.orders) == self.is_whole
        is_unbroken = kept == list(range(kept[0], self.orders))
        assert is_unbroken == (self.is_whole or not self.has_stories)
        return kept

    def events(self) -> list[Json]:
        return [line for line in self.lines if line["kind"] == "event"]

    def fill(self, order: int) -> Json:
        """The fields of an order's event."""
        return {
            "shard": self.number,
            "order.id": order,
            "order.symbol": ["ACME", "BOLT", "CRUX"][order % 3],
            "order.quantity": order % 100 + 1,
            "price": 100 + order / 4,
        }

    def histograms(self) -> dict[str, list[int]]:
        """The values that went straight into histograms, sorted."""
        return {
            "quantity": sorted(order % 100 + 1 for order in range(self.orders)),
            "delay": [(order + 1) * 1000 for order in range(self.orders)],
        }


class Fleet:
    def __init__(self, binaries: Path, folder: Path) -> None:
        self.binaries, self.folder = binaries, folder
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        # Where it is allowed, two runs are both pid 1, as in containers.
        contained = ["unshare", "--pid", "--fork"]
        if subprocess.run([*contained, "true"], capture_output=True, check=False).returncode:
            print("no pid namespaces here: runs with equal pids are not checked")
            contained = []
        archive = {"ARCHIVE": str(folder / "2.rtar"), "TOTALS_INTERVAL": "1ms", "WHEN_FULL": "wait"}
        self.shards = [
            self.record(1, 600, "1.rtape", {}, contained),
            self.record(2, 3000, "2.rtar", archive, contained),
            self.record(3, 1500, "3.rtape", {"RING_SIZE": "64K"}, [], "abort"),
        ]
        assert [shard.is_whole for shard in self.shards] == [True, True, False]

    def record(
        self, number: int, orders: int, name: str, settings: Json, wrapper: list[str], *more: str
    ) -> Shard:
        settings = {**settings, "FILE": str(self.folder / f"{number}.rtape")}
        inherited = {key: it for key, it in os.environ.items() if not key.startswith("RINGTAPE")}
        ended = subprocess.run(
            [*wrapper, self.binaries / "examples/gateway", str(number), str(orders), *more],
            env=inherited | {f"RINGTAPE_{key}": value for key, value in settings.items()},
            timeout=60,
            check=False,
        )
        assert (ended.returncode != 0) == bool(more), ended
        file = self.folder / name
        (info,) = self.json("info", file)
        return Shard(number, orders, file, info, self.json("cat", file))

    def ringtape(self, *words: str | Path) -> bytes:
        return subprocess.check_output([self.binaries / "ringtape", *words], timeout=60)

    def json(self, *words: str | Path) -> list[Json]:
        return [json.loads(it) for it in self.ringtape(*words, "--format", "json").splitlines()]

    def export(self, kind: str, name: str, shards: list[Shard]) -> Path:
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        self.ringtape("export", "--format", kind, "-o", path, *(shard.file for shard in shards))
        return path


def is_near(found: float, expected: float, part: float, slack: float = 0) -> bool:
    return abs(found - expected) <= expected * part + slack
